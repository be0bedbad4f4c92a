#include "cloud/ec2/client.h"

#include <string.h>

#include "base/each.h"
#include "base/environment.h"
#include "cloud/ec2/credentials.h"
#include "cloud/ec2/descriptor.h"
#include "cloud/ec2/endpoints.h"
#include "cloud/ec2/errors.h"
#include "cloud/ec2/sigv4.h"
#include "cloud/unanswered.h"

#define REQUEST_TIMEOUT_MS (60 * SECOND_MS)
#define ADDRESSES_TIMEOUT_MS (10 * SECOND_MS) /* a launch's answer waits for them */
#define MAX_REPLY_BYTES (64 << 20) /* a page of 1,000 instances with many network cards */

static const struct {
    const char *content_type;
    const char *target; /* what an action's name follows, in a service that speaks JSON */
} protocols[AWS_SERVICES] = {
    [AWS_EC2] = {"application/x-www-form-urlencoded; charset=utf-8"},
    [AWS_DYNAMODB] = {"application/x-amz-json-1.0", "DynamoDB_20120810."},
    [AWS_ROUTE53] = {"application/xml"},
    [AWS_PRICING] = {"application/x-amz-json-1.1", "AWSPriceListService."},
    [AWS_QUOTAS] = {"application/x-amz-json-1.1", "ServiceQuotasV20190624."},
};

struct ec2_client {
    const struct cloud_config *cloud;
    struct aws_endpoint endpoints[AWS_SERVICES];
    struct http_client *http;
    struct aws_credentials *credentials;
    GHashTable *queries; /* a set of struct query * */
};

struct query {
    struct ec2_client *client;
    enum aws_service service;
    const char *action;
    bool for_addresses;
    char *path;
    char *target;         /* the action's name, in a service that speaks JSON */
    GString *body;        /* NULL for a GET */
    struct aws_keys keys; /* that it was last signed with */
    bool may_renew;       /* they came from the cache, so there may be newer ones */
    struct ec2_response *response;
    struct cloud_reply *outcome;
    ec2_answer_fn answer;
    void *arg;
};

static void query_free(void *data)
{
    struct query *query = data;
    if (query->body)
        g_string_free(query->body, TRUE);
    g_free(query->path);
    g_free(query->target);
    aws_keys_clear(&query->keys);
    ec2_response_free(query->response);
    cloud_reply_free(query->outcome);
    g_free(query);
}

static void query_finish(struct query *query)
{
    if (query->outcome->error.cause == CAUSE_AUTH)
        token_cache_doubt(query->client->credentials->cache, false);
    query->answer(query->outcome, query->response, query->arg);
    g_hash_table_remove(query->client->queries, query);
}

/* A complaint about a signature may quote the request's headers. */
static void hide_session_token(const struct query *query)
{
    EACH (struct ec2_error, error, query->response->errors) {
        GString *message = g_string_new(error->message);
        g_string_replace(message, query->keys.token, "(hidden)", 0);
        g_free(error->message);
        error->message = g_string_free(message, FALSE);
    }
}

/* Drops what an earlier attempt has left. */
static void query_reset(struct query *query)
{
    ec2_response_free(query->response);
    query->response = query->target          ? ec2_response_new_json()
                      : query->for_addresses ? ec2_response_new_addresses()
                                             : ec2_response_new(query->action);
    cloud_reply_free(query->outcome);
    query->outcome = cloud_reply_new();
}

static void on_keys(bool usable, const struct cloud_error *error, void *arg);

static void on_response(const struct http_response *http, void *arg)
{
    struct query *query = arg;
    struct cloud_reply *outcome = query->outcome;
    bool whole = ec2_response_finish(query->response);
    const GPtrArray *errors = query->response->errors;
    if (query->keys.token)
        hide_session_token(query);
    if (http->outcome != HTTP_ANSWERED) {
        cloud_reply_fail_unanswered(outcome, http, SCOPE_CLOUD);
    } else if (http->status != 200) {
        ec2_fail_request(outcome, http->status, errors->len ? errors->pdata[0] : NULL);
    } else if (!whole) {
        cloud_reply_fail(outcome, CAUSE_CLOUD_ERROR, "MalformedReply",
                         "the reply is not a whole answer, or is too large");
        outcome->error.outcome_unknown = true;
    }
    bool rejected = outcome->error.cause == CAUSE_AUTH && outcome->error.scope == SCOPE_CLOUD;
    if (!rejected || !query->may_renew) {
        query_finish(query);
        return;
    }
    query->may_renew = false;
    token_cache_doubt(query->client->credentials->cache, false);
    token_cache_get(query->client->credentials->cache, on_keys, query);
}

static void on_data(const char *data, size_t size, void *arg)
{
    const struct query *query = arg;
    ec2_response_feed(query->response, data, size);
}

static void on_keys(bool usable, const struct cloud_error *error, void *arg)
{
    struct query *query = arg;
    const struct ec2_client *client = query->client;
    const struct aws_keys *keys = &client->credentials->keys;
    if (!usable || aws_keys_equal(keys, &query->keys)) {
        if (error)
            cloud_reply_set_error(query->outcome, error);
        query_finish(query);
        return;
    }
    if (query->keys.id)
        query_reset(query);
    const struct aws_endpoint *service = &client->endpoints[query->service];
    struct sigv4_request signing = {
        .service = service->signing_name,
        .region = service->signing_region,
        .host = service->host,
        .path = query->path,
        .content_type = query->body ? protocols[query->service].content_type : NULL,
        .target = query->target,
        .body = query->body ? query->body->str : NULL,
    };
    g_autofree char *url = g_strconcat(service->scheme, service->host, query->path, NULL);
    g_auto(GStrv) headers = sigv4_sign(&signing, keys, clock_now().wall_ms);
    struct http_request request = {
        .method = query->body ? "POST" : "GET",
        .url = url,
        .headers = (const char *const *)headers,
        .body = signing.body,
        .timeout_ms = query->for_addresses ? ADDRESSES_TIMEOUT_MS : REQUEST_TIMEOUT_MS,
        .max_reply_bytes = MAX_REPLY_BYTES,
        .on_data = on_data,
    };
    aws_keys_set(&query->keys, keys->id, keys->secret, keys->token, NULL);
    http_send(client->http, &request, on_response, query);
}

static void send_query(struct ec2_client *client, struct query draft, ec2_answer_fn answer,
                       void *arg)
{
    struct query *query = g_memdup2(&draft, sizeof draft);
    query->client = client;
    query->answer = answer;
    query->arg = arg;
    query->may_renew = token_cache_is_fresh(client->credentials->cache);
    query_reset(query);
    g_hash_table_add(client->queries, query);
    if (client->endpoints[query->service].host) {
        token_cache_get(client->credentials->cache, on_keys, query);
        return;
    }
    cloud_reply_fail(query->outcome, CAUSE_BAD_CONFIG, CODE_UNSUPPORTED,
                     "AWS has no such service for this region");
    query_finish(query);
}

void ec2_client_send(struct ec2_client *client, const char *action, GString *form,
                     ec2_answer_fn answer, void *arg)
{
    struct query draft = {
        .service = AWS_EC2, .path = g_strdup("/"), .body = form, .action = action};
    send_query(client, draft, answer, arg);
}

void ec2_client_ask_addresses(struct ec2_client *client, GString *form, ec2_answer_fn answer,
                              void *arg)
{
    struct query draft = {
        .service = AWS_EC2, .path = g_strdup("/"), .body = form, .for_addresses = true};
    send_query(client, draft, answer, arg);
}

void ec2_client_send_json(struct ec2_client *client, enum aws_service service, const char *action,
                          json_t *input, ec2_answer_fn answer, void *arg)
{
    char *text = json_dumps(input, JSON_COMPACT);
    struct query draft = {.service = service,
                          .path = g_strdup("/"),
                          .target = g_strconcat(protocols[service].target, action, NULL),
                          .body = g_string_new(text)};
    free(text);
    json_decref(input);
    send_query(client, draft, answer, arg);
}

/* Route 53 itself gives an id as /hostedzone/ID. */
static const char *zone_id(const struct cloud_config *cloud)
{
    const char *slash = strrchr(ec2_cloud(cloud)->hosted_zone, '/');
    return slash ? slash + 1 : ec2_cloud(cloud)->hosted_zone;
}

void ec2_client_send_route53(struct ec2_client *client, const char *action, const char *subpath,
                             GString *body, ec2_answer_fn answer, void *arg)
{
    struct query draft = {.service = AWS_ROUTE53,
                          .path = g_strconcat("/" ROUTE53_VERSION "/hostedzone/",
                                              zone_id(client->cloud), subpath, NULL),
                          .body = body,
                          .action = action};
    send_query(client, draft, answer, arg);
}

struct ec2_client *ec2_client_new(const struct provider_context *context, struct error *err)
{
    const struct cloud_config *cloud = context->cloud;
    if (ec2_cloud(cloud)->hosted_zone &&
        !g_regex_match_simple("^[A-Za-z0-9]+\\z", zone_id(cloud), 0, 0)) {
        error_set(err, ERROR_INVALID, "hosted_zone must be the zone's id, such as Z0123456789ABC");
        return NULL;
    }
    struct ec2_client *client = g_new0(struct ec2_client, 1);
    client->cloud = cloud;
    client->http = http_client_new(context->events, environment_get("AWS_CA_BUNDLE"));
    client->credentials = aws_credentials_new(context->cloud, client->http);
    client->queries = g_hash_table_new_full(NULL, NULL, query_free, NULL);
    for (enum aws_service service = 0; service < AWS_SERVICES; service++) {
        if (aws_endpoint_find(cloud, service, &client->endpoints[service], err) < 0) {
            ec2_client_free(client);
            return NULL;
        }
    }
    return client;
}

void ec2_client_free(struct ec2_client *client)
{
    if (!client)
        return;
    http_client_free(client->http);
    aws_credentials_free(client->credentials);
    g_hash_table_unref(client->queries);
    for (int service = 0; service < AWS_SERVICES; service++)
        g_free(client->endpoints[service].host);
    g_free(client);
}
