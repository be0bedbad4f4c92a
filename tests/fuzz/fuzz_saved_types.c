/* freshet.types.json gives only shapes that slurm.conf can hold, and is saved again as it was read.
 */
#include "base/each.h"
#include "config/load.h"
#include "config/saved_types.h"
#include "support.h"

static const char CONFIG[] =
    "cluster: lab\n"
    "budget: {per_hour: 50}\n"
    "clouds: {aws: {provider: ec2, region: us-east-1, pool_defaults: {template: node}}}\n"
    "nodesets:\n"
    "  gpu: {max: 2, pools: [{cloud: aws, type: [g5.xlarge, g4dn.xlarge], market: spot}]}\n"
    "  cpu: {max: 2, pools: [{cloud: aws}, {cloud: aws, type: c5.large, template: cores}]}\n";

static json_t *saved_again(const char *text)
{
    struct saved_types *saved = saved_types_parse(text, NULL);
    json_t *json = saved ? saved_types_to_json(saved, 0) : NULL;
    saved_types_free(saved);
    return json;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = fuzz_text(fuzz_span(data, size));
    json_auto_t *once = saved_again(text);
    g_autofree char *written = once ? json_dumps(once, 0) : NULL;
    json_auto_t *twice = once ? saved_again(written) : NULL;
    g_assert(!once || json_equal(once, twice));

    struct error err;
    struct config *config = config_parse_with_types(CONFIG, text, "/freshet.yaml", &err);
    if (!config) {
        fuzz_assert_printable(err.text);
        return 0;
    }
    EACH (const struct nodeset_config, nodeset, config->nodesets) {
        g_assert(nodeset->cpus > 0 && nodeset->memory_mib > 0 && nodeset->gpus >= 0);
        g_assert(nodeset->cpus % MAX(nodeset->threads_per_core, 1) == 0);
        g_assert(!nodeset->gpu_type || !strpbrk(nodeset->gpu_type, " \n:,=#"));
    }
    config_free(config);
    return 0;
}
