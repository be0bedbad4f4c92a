#include "conversation.h"

#include "base/text.h"
#include "cloud/http.h"
#include "cloud/provider.h"

#define MAX_POLLS 4
#define MAX_EXCHANGES 1000

struct exchange {
    void (*on_data)(const char *data, size_t size, void *arg);
    http_done_fn done;
    void *arg;
};

static struct config *config;
static struct event_base *events;
static GQueue exchanges;

#pragma GCC diagnostic ignored "-Wmissing-prototypes"

struct http_client *__wrap_http_client_new(void)
{
    return NULL;
}

void __wrap_http_client_free(void)
{
    g_queue_clear_full(&exchanges, g_free);
}

void __wrap_http_send(struct http_client *client G_GNUC_UNUSED, const struct http_request *request,
                      http_done_fn done, void *arg)
{
    /* No reply may add a line to a later request. */
    g_assert(!strpbrk(request->url, " \r\n"));
    for (const char *const *header = request->headers; header && *header; header++)
        g_assert(!strpbrk(*header, "\r\n"));
    struct exchange exchange = {request->on_data, done, arg};
    g_queue_push_tail(&exchanges, g_memdup2(&exchange, sizeof exchange));
}

char *__wrap_rsa_sign_base64(void)
{
    return g_strdup("c2lnbmVk");
}

struct moment __wrap_clock_now(void)
{
    return (struct moment){1800000000 * SECOND_MS, HOUR_MS};
}

static GHashTable *read_headers(struct span words)
{
    GHashTable *headers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    for (struct span value, name; span_next(&words, " ", &value);) {
        span_cut(&value, "=", &name);
        g_hash_table_insert(headers, fuzz_text(name), fuzz_text(value));
    }
    return headers;
}

static void answer(const struct exchange *exchange, struct span *input)
{
    struct span line = span_of(""), head, status;
    bool reached = span_next(input, "\n", &line);
    span_cut(&line, "\t", &head);
    span_cut(&head, " ", &status);
    g_autoptr(GHashTable) headers = read_headers(head);
    g_autofree char *body = g_strdelimit(fuzz_text(line), "\r", '\n');
    struct http_response response = {HTTP_ANSWERED, span_number(status) % 1000,
                                     exchange->on_data ? "" : body, NULL, headers};
    if (!response.status) {
        response.outcome = reached ? HTTP_BROKEN_OFF : HTTP_NEVER_SENT;
        response.problem = "no answer";
    }
    if (exchange->on_data) {
        size_t length = strlen(body), half = length / 2;
        exchange->on_data(body, half, exchange->arg);
        exchange->on_data(body + half, length - half, exchange->arg);
    }
    exchange->done(&response, exchange->arg);
}

static void on_reply(struct cloud_reply *reply, void *arg)
{
    struct cloud_reply **slot = arg;
    g_assert(!*slot);
    *slot = reply;
}

/* Whatever the cloud says, a call ends, once, and with none of its requests left in flight. */
static struct cloud_reply *call(struct provider *provider, const struct cloud_request *request,
                                struct span *input)
{
    struct cloud_reply *reply = NULL;
    provider_call(provider, request, on_reply, &reply);
    g_assert(!reply);
    for (int count = 0; event_base_loop(events, EVLOOP_NONBLOCK), !reply; count++) {
        g_autofree struct exchange *exchange = g_queue_pop_head(&exchanges);
        g_assert(exchange && count < MAX_EXCHANGES);
        answer(exchange, input);
    }
    g_assert(exchanges.length == 0);
    return reply;
}

static void converse(struct cloud_request *request, struct span input)
{
    struct provider_context context = {events, config, request->cloud, "head(127.0.0.1)"};
    struct error err;
    struct provider *provider = provider_create(&context, &err);
    g_assert(provider);
    bool pending = true;
    for (int poll = 0; pending && poll < MAX_POLLS; poll++) {
        struct cloud_reply *reply = call(provider, request, &input);
        cloud_case_check(request, reply);
        pending = reply->pending;
        if (reply->handle)
            text_replace(&request->handle, reply->handle);
        cloud_reply_free(reply);
    }
    provider_destroy(provider);
}

void conversation_prepare(const char *clouds, const char *pools)
{
    fuzz_forget_environment();
    g_autofree char *yaml =
        g_strdup_printf("{cluster: lab, boot: {listen: '127.0.0.1:6830'}, clouds: {%s}, nodesets: "
                        "{cpu: {nodes: 'cpu-[1-4]', cpus: 2, memory: 1G, pools: [%s]}}}",
                        clouds, pools);
    config = fuzz_config(yaml);
    events = event_base_new();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span input = fuzz_span(data, size);
    struct cloud_request request;
    g_random_set_seed(1);
    if (cloud_case_take(&input, config, &request))
        converse(&request, input);
    cloud_request_clear(&request);
    return 0;
}
