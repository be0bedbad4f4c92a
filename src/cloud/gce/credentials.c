#include "cloud/gce/credentials.h"

#include "base/clock.h"
#include "base/each.h"
#include "base/environment.h"
#include "base/text.h"
#include "cloud/gce/json.h"

#define METADATA_HOST "metadata.google.internal"
#define METADATA_TOKEN_PATH "computeMetadata/v1/instance/service-accounts/default/token"
#define METADATA_TIMEOUT_MS (5 * SECOND_MS)
#define EXCHANGE_TIMEOUT_MS (30 * SECOND_MS)
#define MAX_REPLY_BYTES 65536
#define MAX_TOKEN_LIFE_S 43200
#define REFRESH_AHEAD_MS (5 * MINUTE_MS)

static void fail_look_up(struct gce_credentials *credentials, enum cause cause, char *message)
{
    struct cloud_error error = token_error(cause, message);
    gce_grant_clear(&credentials->grant);
    token_cache_failed(credentials->cache, &error);
}

static void take_token(struct gce_credentials *credentials, const json_t *reply)
{
    json_int_t life_s = json_integer_value(json_object_get(reply, "expires_in"));
    text_replace(&credentials->token, gce_text(reply, "access_token"));
    text_replace(&credentials->quota_project, credentials->grant.quota_project);
    gce_grant_clear(&credentials->grant);
    token_cache_renewed(credentials->cache,
                        life_s > 0 ? MIN(life_s, MAX_TOKEN_LIFE_S) * SECOND_MS : 1);
}

/* The caller frees it. */
static char *explain_failure(const struct gce_credentials *credentials,
                             const struct http_response *response, const json_t *reply)
{
    g_autoptr(GString) why = g_string_new(response->problem);
    if (!response->problem)
        g_string_printf(why, "HTTP %ld with no token", response->status);
    if (!credentials->grant.url)
        return g_strconcat(
            "no Google credentials file, and no token from the metadata server: ", why->str, NULL);
    if (*gce_text(reply, "error"))
        g_string_printf(why, "%s: %s", gce_text(reply, "error"),
                        gce_text(reply, "error_description"));
    EACH (const char, secret, credentials->grant.secrets)
        g_string_replace(why, secret, "(hidden)", 0);
    return g_strconcat("asking Google for a token: ", why->str, NULL);
}

static void on_token(const struct http_response *response, void *arg)
{
    struct gce_credentials *credentials = arg;
    json_auto_t *reply = json_loads(response->body, 0, NULL);
    bool fits_header = g_regex_match_simple("^[!-~]+\\z", gce_text(reply, "access_token"), 0, 0);
    if (response->outcome == HTTP_ANSWERED && response->status == 200 && fits_header) {
        take_token(credentials, reply);
        return;
    }
    g_autofree char *message = explain_failure(credentials, response, reply);
    bool known = credentials->grant.url || credentials->token;
    fail_look_up(credentials, token_failure_cause(response, known), message);
}

static void ask_metadata_server(struct gce_credentials *credentials)
{
    const char *host = environment_get("GCE_METADATA_HOST");
    const char *endpoint = credentials->cloud->metadata_endpoint;
    g_autofree char *usual = g_strconcat("http://", host ? host : METADATA_HOST, NULL);
    g_autofree char *url =
        g_build_path("/", endpoint ? endpoint : usual, METADATA_TOKEN_PATH, NULL);
    struct http_request request = {
        .method = "GET",
        .url = url,
        .headers = (const char *[]){"Metadata-Flavor: Google", NULL},
        .timeout_ms = METADATA_TIMEOUT_MS,
        .max_reply_bytes = MAX_REPLY_BYTES,
        .direct = true,
    };
    http_send(credentials->http, &request, on_token, credentials);
}

static void exchange_grant(struct gce_credentials *credentials)
{
    struct http_request request = {
        .method = "POST",
        .url = credentials->grant.url,
        .headers = (const char *[]){"Content-Type: application/x-www-form-urlencoded", NULL},
        .body = credentials->grant.form,
        .timeout_ms = EXCHANGE_TIMEOUT_MS,
        .max_reply_bytes = MAX_REPLY_BYTES,
    };
    http_send(credentials->http, &request, on_token, credentials);
}

static void look_up(void *owner)
{
    struct gce_credentials *credentials = owner;
    struct error err;
    int found = gce_grant_find(credentials->cloud, &credentials->grant, &err);
    if (found < 0)
        fail_look_up(credentials, CAUSE_AUTH, err.text);
    else if (found)
        exchange_grant(credentials);
    else
        ask_metadata_server(credentials);
}

struct gce_credentials *gce_credentials_new(const struct cloud_config *cloud,
                                            struct http_client *http)
{
    struct gce_credentials *credentials = g_new(struct gce_credentials, 1);
    *credentials = (struct gce_credentials){token_cache_new(REFRESH_AHEAD_MS, look_up, credentials),
                                            .cloud = cloud, .http = http};
    return credentials;
}

void gce_credentials_free(struct gce_credentials *credentials)
{
    if (!credentials)
        return;
    token_cache_free(credentials->cache);
    g_free(credentials->token);
    g_free(credentials->quota_project);
    gce_grant_clear(&credentials->grant);
    g_free(credentials);
}
