#include "cloud/gce/grant.h"

#include "base/clock.h"
#include "base/environment.h"
#include "base/file.h"
#include "base/json_text.h"
#include "cloud/gce/json.h"
#include "cloud/rsa.h"

#define TOKEN_URL "https://oauth2.googleapis.com/token"
#define SCOPE "https://www.googleapis.com/auth/compute"
#define ASSERTION_LIFE_S 3600
#define MAX_FILE_BYTES (1 << 20)

void gce_grant_clear(struct gce_grant *grant)
{
    g_clear_pointer(&grant->url, g_free);
    g_clear_pointer(&grant->form, g_free);
    g_clear_pointer(&grant->secrets, g_ptr_array_unref);
    g_clear_pointer(&grant->quota_project, g_free);
}

static char *make_url_safe(char *base64)
{
    base64[strcspn(base64, "=")] = '\0';
    return g_strdelimit(g_strdelimit(base64, "+", '-'), "/", '_');
}

/* Takes `json`. */
static char *encode_part(json_t *json)
{
    g_autofree char *text = json_dumps(json, JSON_COMPACT);
    json_decref(json);
    return make_url_safe(g_base64_encode((const guchar *)text, strlen(text)));
}

static char *unsigned_assertion(const json_t *file)
{
    json_int_t now_s = clock_now().wall_ms / SECOND_MS;
    g_autofree char *header =
        encode_part(json_pack("{ss ss ss*}", "alg", "RS256", "typ", "JWT", "kid",
                              json_string_value(json_object_get(file, "private_key_id"))));
    g_autofree char *claims = encode_part(
        json_pack("{ss ss ss sI sI}", "iss", gce_text(file, "client_email"), "scope", SCOPE, "aud",
                  TOKEN_URL, "iat", now_s, "exp", now_s + ASSERTION_LIFE_S));
    return g_strconcat(header, ".", claims, NULL);
}

static int require(const json_t *file, const char *key, struct error *err)
{
    return *gce_text(file, key) ? 0 : error_set(err, ERROR_INVALID, "it has no %s", key);
}

static int grant_service_account(const json_t *file, struct gce_grant *grant, struct error *err)
{
    if (require(file, "client_email", err) < 0 || require(file, "private_key", err) < 0)
        return -1;
    g_autofree char *text = unsigned_assertion(file);
    EVP_PKEY *key = rsa_key_read(gce_text(file, "private_key"), NULL, err);
    char *signature = key ? rsa_sign_base64(key, text, err) : NULL;
    EVP_PKEY_free(key);
    if (!signature)
        return error_wrap(err, "private_key");
    g_ptr_array_add(grant->secrets, make_url_safe(signature));
    grant->form = g_strconcat("grant_type=urn%3Aietf%3Aparams%3Aoauth%3Agrant-type%3Ajwt-bearer"
                              "&assertion=",
                              text, ".", signature, NULL);
    return 0;
}

static int grant_user(const json_t *file, struct gce_grant *grant, struct error *err)
{
    static const char *const keys[] = {"client_id", "client_secret", "refresh_token"};
    g_autoptr(GString) form = g_string_new("grant_type=refresh_token");
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        if (require(file, keys[i], err) < 0)
            return -1;
        char *escaped = g_uri_escape_string(gce_text(file, keys[i]), NULL, FALSE);
        g_string_append_printf(form, "&%s=%s", keys[i], escaped);
        g_ptr_array_add(grant->secrets, escaped);
        g_ptr_array_add(grant->secrets, g_strdup(gce_text(file, keys[i])));
    }
    grant->form = g_strdup(form->str);
    if (*gce_text(file, "quota_project_id"))
        grant->quota_project = g_uri_escape_string(gce_text(file, "quota_project_id"), ":", FALSE);
    return 0;
}

static char *token_url(const struct cloud_config *cloud, const json_t *file)
{
    const char *url = *gce_text(file, "token_uri") ? gce_text(file, "token_uri") : TOKEN_URL;
    if (!cloud->endpoint)
        return g_strdup(url);
    g_autoptr(GUri) parts = g_uri_parse(url, G_URI_FLAGS_ENCODED, NULL);
    return g_build_path("/", cloud->endpoint, parts ? g_uri_get_path(parts) : "token", NULL);
}

static int read_grant(const struct cloud_config *cloud, const char *path, struct gce_grant *grant,
                      struct error *err)
{
    g_autoptr(GString) text = file_read_text(path, MAX_FILE_BYTES, err);
    json_auto_t *file = text ? json_text_parse(span_of(text->str), JSON_REQUEST_VALUES, err) : NULL;
    if (!file)
        return -1;
    grant->url = token_url(cloud, file);
    grant->secrets = g_ptr_array_new_with_free_func(g_free);
    if (require(file, "type", err) < 0)
        return -1;
    if (gce_text_is(file, "type", "service_account"))
        return grant_service_account(file, grant, err);
    if (gce_text_is(file, "type", "authorized_user"))
        return grant_user(file, grant, err);
    return error_set(err, ERROR_INVALID,
                     "its type is %.40s; only service_account and authorized_user are supported",
                     gce_text(file, "type"));
}

static char *find_file(const struct cloud_config *cloud)
{
    const char *named =
        cloud->credentials ? cloud->credentials : environment_get("GOOGLE_APPLICATION_CREDENTIALS");
    if (named)
        return g_strdup(named);
    const char *folder = environment_get("CLOUDSDK_CONFIG");
    g_autofree char *usual = g_build_filename(g_get_home_dir(), ".config", "gcloud", NULL);
    g_autofree char *path =
        g_build_filename(folder ? folder : usual, "application_default_credentials.json", NULL);
    return g_file_test(path, G_FILE_TEST_EXISTS) ? g_steal_pointer(&path) : NULL;
}

int gce_grant_find(const struct cloud_config *cloud, struct gce_grant *grant, struct error *err)
{
    g_autofree char *path = find_file(cloud);
    if (!path)
        return 0;
    return read_grant(cloud, path, grant, err) < 0 ? error_wrap(err, "%s", path) : 1;
}
