#include "cloud/oci/signature.h"

#include <openssl/sha.h>
#include <string.h>

void oci_identity_clear(struct oci_identity *identity)
{
    g_free(identity->key_id);
    EVP_PKEY_free(identity->key);
    *identity = (struct oci_identity){0};
}

/* The lines that are signed, in the order of Oracle's SDK. All but the second are also headers. */
static GPtrArray *signed_lines(const struct http_request *request)
{
    GPtrArray *lines = g_ptr_array_new_with_free_func(g_free);
    const char *host = strstr(request->url, "://") + strlen("://");
    const char *target = strchr(host, '/');
    g_autofree char *method = g_ascii_strdown(request->method, -1);
    char date[64];
    evutil_date_rfc1123(date, sizeof date, NULL);
    g_ptr_array_add(lines, g_strconcat("x-date: ", date, NULL));
    g_ptr_array_add(lines, g_strdup_printf("(request-target): %s %s", method, target));
    g_ptr_array_add(lines, g_strdup_printf("host: %.*s", (int)(target - host), host));
    if (!request->body)
        return lines;
    size_t size = strlen(request->body);
    unsigned char digest[SHA256_DIGEST_LENGTH];
    SHA256((const unsigned char *)request->body, size, digest);
    g_autofree char *base64 = g_base64_encode(digest, sizeof digest);
    g_ptr_array_add(lines, g_strdup("content-type: application/json"));
    g_ptr_array_add(lines, g_strdup_printf("content-length: %zu", size));
    g_ptr_array_add(lines, g_strconcat("x-content-sha256: ", base64, NULL));
    return lines;
}

static char *authorization(const struct oci_identity *identity, const GPtrArray *lines,
                           struct error *err)
{
    g_autoptr(GString) text = g_string_new(NULL);
    g_autoptr(GString) names = g_string_new(NULL);
    for (guint i = 0; i < lines->len; i++) {
        const char *line = lines->pdata[i];
        g_string_append_printf(text, "%s%s", i ? "\n" : "", line);
        g_string_append_printf(names, "%s%.*s", i ? " " : "", (int)strcspn(line, ":"), line);
    }
    g_autofree char *signature = rsa_sign_base64(identity->key, text->str, err);
    if (!signature)
        return NULL;
    return g_strdup_printf("Authorization: Signature version=\"1\",keyId=\"%s\","
                           "algorithm=\"rsa-sha256\",headers=\"%s\",signature=\"%s\"",
                           identity->key_id, names->str, signature);
}

static bool fits_in_quotes(const char *text)
{
    while (g_ascii_isgraph(*text) && *text != '"' && *text != '\\')
        text++;
    return !*text;
}

int oci_send_signed(struct http_client *http, const struct oci_identity *identity,
                    const struct http_request *request, http_done_fn done, void *arg,
                    struct error *err)
{
    if (!fits_in_quotes(identity->key_id))
        return error_set(err, ERROR_INVALID,
                         "the tenancy, user, fingerprint or token holds a quote, a space or a "
                         "character that is not ASCII");
    g_autoptr(GPtrArray) headers = signed_lines(request);
    char *signature = authorization(identity, headers, err);
    if (!signature)
        return -1;
    g_ptr_array_remove_index(headers, 1);
    g_ptr_array_add(headers, signature);
    for (const char *const *header = request->headers; header && *header; header++)
        g_ptr_array_add(headers, g_strdup(*header));
    g_ptr_array_add(headers, NULL);
    struct http_request signed_request = *request;
    signed_request.headers = (const char *const *)headers->pdata;
    http_send(http, &signed_request, done, arg);
    return 0;
}
