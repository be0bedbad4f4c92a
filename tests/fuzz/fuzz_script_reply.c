/* A line as in cloud_case.h, and then what the script printed. */
#include "cloud/script/reply.h"
#include "cloud_case.h"

static struct config *config;

int LLVMFuzzerInitialize(int *argc G_GNUC_UNUSED, char ***argv G_GNUC_UNUSED)
{
    config = fuzz_config("cluster: lab\n"
                         "clouds: {it: {provider: script, program: none}}\n"
                         "nodesets:\n"
                         "  cpu: {nodes: 'cpu-[1-4]', cpus: 2, memory: 1G, pools: [\n"
                         "    {name: a, cloud: it, subnet: [s1, s2]},\n"
                         "    {name: b, cloud: it, naming: node},\n"
                         "    {name: c, cloud: it, type: big, zone: north}]}\n");
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span input = fuzz_span(data, size);
    struct cloud_request request;
    if (cloud_case_take(&input, config, &request)) {
        g_autoptr(GString) text = g_string_new_len(input.start, (gssize)span_length(input));
        struct error err;
        struct cloud_reply *reply = script_reply_read(&request, text, &err);
        if (reply)
            cloud_case_check(&request, reply);
        cloud_reply_free(reply);
    }
    cloud_request_clear(&request);
    return 0;
}
