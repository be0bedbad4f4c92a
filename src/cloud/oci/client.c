/* Requests wait in line for credentials and for the rate budget, and are signed as they leave.
 * Reads and writes have a line each, so that a large launch holds up no listing. */
#include "cloud/oci/client.h"

#include <string.h>

#include "base/text.h"
#include "cloud/oci/endpoint.h"
#include "cloud/oci/pace.h"
#include "cloud/oci/principal.h"
#include "cloud/oci/profile.h"
#include "cloud/token.h"

#define CORE_VERSION "/20160918"
#define LIMITS_VERSION "/20190729"
#define TIMEOUT_MS MINUTE_MS
#define LONGEST_WAIT_MS MINUTE_MS
#define MAX_REPLY_BYTES ((size_t)16 << 20)
#define RENEW_AHEAD_MS (10 * MINUTE_MS) /* half the life of an instance's token */

struct line {
    GQueue waiting; /* struct exchange * */
    struct oci_pace pace;
};

struct oci_client {
    const struct cloud_config *cloud;
    char *url;
    char *limits_url;
    struct http_client *http;
    struct event *wake;
    struct line lines[2];
    GHashTable *exchanges; /* a set of struct exchange *, waiting or sent */

    struct oci_principal *principal;
    struct token_cache *cache;
    bool awaits_identity;
    struct oci_identity identity;
};

struct exchange {
    struct oci_client *client;
    struct line *line;
    char *method;
    char *url;
    char *body;
    char *header;
    char *key_id;                  /* that it was last signed with */
    struct cloud_reply *rejection; /* of its first attempt, if that was rejected */
    GString *bytes;                /* of the answer, if it is wanted so */
    guint index;
    const bool *withdrawn;
    int64_t queued_ms;
    oci_response_fn done;
    void *arg;
};

static void exchange_free(void *data)
{
    struct exchange *exchange = data;
    g_free(exchange->method);
    g_free(exchange->url);
    g_free(exchange->body);
    g_free(exchange->header);
    g_free(exchange->key_id);
    cloud_reply_free(exchange->rejection);
    if (exchange->bytes)
        g_string_free(exchange->bytes, TRUE);
    g_free(exchange);
}

static void exchange_finish(struct exchange *exchange, struct oci_response response)
{
    response.index = exchange->index;
    exchange->done(&response, exchange->arg);
    g_hash_table_remove(exchange->client->exchanges, exchange);
}

/* A rejected identity cannot outlast a failed renewal. */
static void doubt_identity(struct oci_client *client, const char *key_id, bool rejected)
{
    if (strcmp(key_id, client->identity.key_id) == 0)
        token_cache_doubt(client->cache, rejected);
}

static void on_bytes(const char *data, size_t size, void *arg)
{
    const struct exchange *exchange = arg;
    g_string_append_len(exchange->bytes, data, (gssize)size);
}

static json_t *read_answer(const struct exchange *exchange, struct http_response http,
                           struct cloud_reply *outcome)
{
    if (exchange->bytes && http.outcome == HTTP_ANSWERED && http.status / 100 == 2)
        return NULL;
    if (exchange->bytes)
        http.body = exchange->bytes->str;
    bool has_token = g_str_has_prefix(exchange->key_id, OCI_TOKEN_PREFIX);
    return oci_response_read(&http, has_token ? exchange->key_id + strlen(OCI_TOKEN_PREFIX) : NULL,
                             outcome);
}

static void on_answer(const struct http_response *http, void *arg)
{
    struct exchange *exchange = arg;
    struct cloud_reply *outcome = cloud_reply_new();
    json_auto_t *json = read_answer(exchange, *http, outcome);
    enum cause cause = outcome->error.cause;
    bool rejected = cause == CAUSE_AUTH && http->status == 401;
    if (cause == CAUSE_THROTTLED)
        oci_pace_throttled(&exchange->line->pace, clock_now().mono_ms);
    else if (cause == CAUSE_AUTH)
        doubt_identity(exchange->client, exchange->key_id, rejected);
    else if (cause == CAUSE_NONE)
        oci_pace_served(&exchange->line->pace);
    if (rejected && !exchange->rejection) {
        exchange->rejection = outcome;
        g_queue_push_head(&exchange->line->waiting, exchange);
        event_active(exchange->client->wake, EV_TIMEOUT, 0);
        return;
    }
    exchange_finish(exchange,
                    (struct oci_response){cause ? &outcome->error : NULL, json, http->headers,
                                          .bytes = cause ? NULL : exchange->bytes});
    cloud_reply_free(outcome);
}

static void exchange_send(struct exchange *exchange)
{
    const struct oci_client *client = exchange->client;
    if (exchange->rejection && strcmp(exchange->key_id, client->identity.key_id) == 0) {
        exchange_finish(exchange, (struct oci_response){&exchange->rejection->error});
        return;
    }
    const char *headers[] = {exchange->header, NULL};
    struct http_request request = {exchange->method, exchange->url, headers,
                                   exchange->body,   TIMEOUT_MS,    MAX_REPLY_BYTES};
    if (exchange->bytes) {
        g_string_truncate(exchange->bytes, 0);
        request.on_data = on_bytes;
    }
    text_replace(&exchange->key_id, client->identity.key_id);
    struct error err;
    if (oci_send_signed(client->http, &client->identity, &request, on_answer, exchange, &err) < 0) {
        struct cloud_error error = token_error(CAUSE_AUTH, err.text);
        exchange_finish(exchange, (struct oci_response){&error});
    }
}

/* Returns how long until the line can move again. */
static int64_t line_advance(struct line *line, int64_t now_ms)
{
    static const struct cloud_error not_sent = {CAUSE_THROTTLED, .code = "NotSent",
                                                .message =
                                                    "held back, to keep within OCI's rate limit"};
    for (struct exchange *next; (next = g_queue_peek_head(&line->waiting));) {
        bool dropped =
            (next->withdrawn && *next->withdrawn) || now_ms > next->queued_ms + LONGEST_WAIT_MS;
        int64_t wait_ms = dropped ? 0 : oci_pace_take(&line->pace, now_ms);
        if (wait_ms > 0)
            return wait_ms;
        g_queue_pop_head(&line->waiting);
        if (dropped)
            exchange_finish(next, (struct oci_response){&not_sent});
        else
            exchange_send(next);
    }
    return NEVER_MS;
}

static void advance(struct oci_client *client)
{
    int64_t wait_ms = NEVER_MS;
    for (size_t i = 0; i < G_N_ELEMENTS(client->lines); i++) {
        int64_t its_ms = line_advance(&client->lines[i], clock_now().mono_ms);
        wait_ms = MIN(wait_ms, its_ms);
    }
    if (wait_ms != NEVER_MS) {
        struct timeval wait = clock_timeval(wait_ms);
        evtimer_add(client->wake, &wait);
    }
}

static void fail_waiting(struct oci_client *client, const struct cloud_error *error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(client->lines); i++) {
        for (struct exchange *next; (next = g_queue_pop_head(&client->lines[i].waiting));)
            exchange_finish(next, (struct oci_response){error});
    }
}

static void on_identity(struct oci_identity *identity, const struct cloud_error *error, void *arg)
{
    struct oci_client *client = arg;
    if (!identity) {
        token_cache_failed(client->cache, error);
        return;
    }
    oci_identity_clear(&client->identity);
    client->identity = *identity;
    token_cache_renewed(client->cache, identity->lifetime_ms);
}

static void renew_identity(void *owner)
{
    struct oci_client *client = owner;
    struct error err;
    struct oci_identity identity = {0};
    int found = oci_profile_find(client->cloud, &identity, &err);
    if (found == 0) {
        oci_principal_fetch(client->principal);
        return;
    }
    struct cloud_error error = token_error(CAUSE_AUTH, err.text);
    on_identity(found > 0 ? &identity : NULL, &error, client);
}

static void with_identity(bool usable, const struct cloud_error *error, void *arg)
{
    struct oci_client *client = arg;
    client->awaits_identity = false;
    if (usable)
        advance(client);
    else
        fail_waiting(client, error);
}

static void on_wake(evutil_socket_t socket G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *arg)
{
    struct oci_client *client = arg;
    if (client->awaits_identity ||
        client->lines[0].waiting.length + client->lines[1].waiting.length == 0)
        return;
    client->awaits_identity = true;
    token_cache_get(client->cache, with_identity, client);
}

void oci_client_send(struct oci_client *client, const struct oci_request *request,
                     oci_response_fn done, void *arg)
{
    struct exchange *exchange = g_new(struct exchange, 1);
    *exchange = (struct exchange){
        .client = client,
        .line = &client->lines[strcmp(request->method, "GET") != 0],
        .method = g_strdup(request->method),
        .url = request->to_limits
                   ? g_strconcat(client->limits_url, LIMITS_VERSION, request->path, NULL)
                   : g_strconcat(client->url, CORE_VERSION, request->path, NULL),
        .body = request->body ? json_dumps(request->body, JSON_COMPACT | JSON_SORT_KEYS) : NULL,
        .header = g_strdup(request->header),
        .bytes = request->wants_bytes ? g_string_new(NULL) : NULL,
        .index = request->index,
        .withdrawn = request->withdrawn,
        .queued_ms = clock_now().mono_ms,
        .done = done,
        .arg = arg,
    };
    g_hash_table_add(client->exchanges, exchange);
    g_queue_push_tail(&exchange->line->waiting, exchange);
    event_active(client->wake, EV_TIMEOUT, 0);
}

struct oci_client *oci_client_new(const struct provider_context *context, struct error *err)
{
    char *url = oci_endpoint(context->cloud, "iaas", err);
    if (!url)
        return NULL;
    struct oci_client *client = g_new0(struct oci_client, 1);
    client->cloud = context->cloud;
    client->url = url;
    client->limits_url = oci_endpoint(context->cloud, "limits", NULL);
    client->http = http_client_new(context->events, NULL);
    client->wake = evtimer_new(context->events, on_wake, client);
    client->exchanges = g_hash_table_new_full(NULL, NULL, exchange_free, NULL);
    client->cache = token_cache_new(RENEW_AHEAD_MS, renew_identity, client);
    client->principal = oci_principal_new(client->http, context->cloud, on_identity, client);
    for (size_t i = 0; i < G_N_ELEMENTS(client->lines); i++)
        client->lines[i].pace = oci_pace_new(clock_now().mono_ms);
    return client;
}

void oci_client_free(struct oci_client *client)
{
    if (!client)
        return;
    http_client_free(client->http);
    oci_principal_free(client->principal);
    for (size_t i = 0; i < G_N_ELEMENTS(client->lines); i++)
        g_queue_clear(&client->lines[i].waiting);
    g_hash_table_unref(client->exchanges);
    token_cache_free(client->cache);
    oci_identity_clear(&client->identity);
    event_free(client->wake);
    g_free(client->url);
    g_free(client->limits_url);
    g_free(client);
}
