#include "cloud/ec2/sigv4.h"

#include <string.h>

#define ALGORITHM "AWS4-HMAC-SHA256"
#define DIGEST_BYTES 32

static char *hash_hex(const char *text)
{
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
}

/* The key is the secret, hashed with each part of the scope in turn. */
static char *signature(const char *secret, const char *scope, const char *text)
{
    g_autofree char *first_key = g_strconcat("AWS4", secret, NULL);
    g_auto(GStrv) parts = g_strsplit(scope, "/", -1);
    guint8 digest[DIGEST_BYTES];
    const guint8 *key = (const guint8 *)first_key;
    gsize key_bytes = strlen(first_key);
    for (char **part = parts; *part; part++) {
        g_autoptr(GHmac) hmac = g_hmac_new(G_CHECKSUM_SHA256, key, key_bytes);
        g_hmac_update(hmac, (const guint8 *)*part, -1);
        key = digest;
        key_bytes = sizeof digest;
        g_hmac_get_digest(hmac, digest, &key_bytes);
    }
    return g_compute_hmac_for_string(G_CHECKSUM_SHA256, key, key_bytes, text, -1);
}

static char *authorization(const struct sigv4_request *request, const struct aws_keys *keys,
                           const char *time, const char *header_lines, const char *header_names)
{
    g_autofree char *body_hash = hash_hex(request->body ? request->body : "");
    g_autofree char *canonical =
        g_strdup_printf("%s\n%s\n\n%s\n%s\n%s", request->body ? "POST" : "GET", request->path,
                        header_lines, header_names, body_hash);
    g_autofree char *canonical_hash = hash_hex(canonical);
    g_autofree char *scope =
        g_strdup_printf("%.8s/%s/%s/aws4_request", time, request->region, request->service);
    g_autofree char *text = g_strdup_printf(ALGORITHM "\n%s\n%s\n%s", time, scope, canonical_hash);
    g_autofree char *hex = signature(keys->secret, scope, text);
    return g_strdup_printf("authorization: " ALGORITHM
                           " Credential=%s/%s, SignedHeaders=%s, Signature=%s",
                           keys->id, scope, header_names, hex);
}

char **sigv4_sign(const struct sigv4_request *request, const struct aws_keys *keys, int64_t wall_ms)
{
    g_autoptr(GDateTime) now = g_date_time_new_from_unix_utc(wall_ms / 1000);
    g_autofree char *time = g_date_time_format(now, "%Y%m%dT%H%M%SZ");
    const char *sorted[][2] = {
        {"content-type", request->content_type},
        {"host", request->host},
        {"x-amz-date", time},
        {"x-amz-security-token", keys->token},
        {"x-amz-target", request->target},
    };
    GPtrArray *headers = g_ptr_array_new();
    g_autoptr(GString) lines = g_string_new(NULL);
    g_autoptr(GString) names = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(sorted); i++) {
        const char *name = sorted[i][0], *value = sorted[i][1];
        if (!value)
            continue;
        g_ptr_array_add(headers, g_strconcat(name, ": ", value, NULL));
        g_string_append_printf(lines, "%s:%s\n", name, value);
        g_string_append_printf(names, "%s%s", names->len ? ";" : "", name);
    }
    g_ptr_array_add(headers, authorization(request, keys, time, lines->str, names->str));
    g_ptr_array_add(headers, NULL);
    return (char **)g_ptr_array_free(headers, FALSE);
}
