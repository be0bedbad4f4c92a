/* No error text here quotes a file's contents: `key_file` itself may be a key pasted by mistake. */
#include "cloud/oci/profile.h"

#include <string.h>

#include "base/environment.h"
#include "base/file.h"
#include "cloud/ini.h"

#define DEFAULT_PROFILE "DEFAULT"
#define MAX_FILE_BYTES ((size_t)1 << 20)

struct profile {
    GHashTable *own;
    GHashTable *inherited; /* may be NULL */
};

static const char *setting(const struct profile *profile, const char *key)
{
    const char *value = g_hash_table_lookup(profile->own, key);
    if (!value && profile->inherited)
        value = g_hash_table_lookup(profile->inherited, key);
    return value && *value ? value : NULL;
}

static char *read_text(const char *path, struct error *err)
{
    g_autofree char *expanded = g_str_has_prefix(path, "~/")
                                    ? g_build_filename(g_get_home_dir(), path + 2, NULL)
                                    : g_strdup(path);
    g_autoptr(GString) text = file_read_text(expanded, MAX_FILE_BYTES, err);
    return text ? g_strdup(text->str) : NULL;
}

static char *read_key_id(const struct profile *profile, struct error *err)
{
    const char *token_file = setting(profile, "security_token_file");
    if (token_file) {
        g_autofree char *token = read_text(token_file, err);
        if (!token)
            error_wrap(err, "security_token_file");
        return token ? g_strconcat(OCI_TOKEN_PREFIX, g_strstrip(token), NULL) : NULL;
    }
    static const char *const parts[] = {"tenancy", "user", "fingerprint"};
    g_autoptr(GString) id = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        const char *value = setting(profile, parts[i]);
        if (!value || strpbrk(value, "\"' \t")) {
            error_set(err, ERROR_INVALID, "%s %s", parts[i],
                      value ? "must be one word, with no quotes or comment" : "is missing");
            return NULL;
        }
        g_string_append_printf(id, "%s%s", i ? "/" : "", value);
    }
    return g_strdup(id->str);
}

static int read_identity(const struct profile *profile, struct oci_identity *identity,
                         struct error *err)
{
    const char *type = setting(profile, "authentication_type");
    if (g_strcmp0(type, "instance_principal") == 0)
        return 0;
    if (type)
        return error_set(err, ERROR_INVALID, "authentication_type can only be instance_principal");
    if (!setting(profile, "key_file"))
        return error_set(err, ERROR_INVALID, "key_file is missing");
    g_autofree char *pem = read_text(setting(profile, "key_file"), err);
    identity->key = pem ? rsa_key_read(pem, setting(profile, "pass_phrase"), err) : NULL;
    if (!identity->key)
        return error_wrap(err, "key_file");
    identity->key_id = read_key_id(profile, err);
    if (identity->key_id)
        return 1;
    oci_identity_clear(identity);
    return -1;
}

/* In the order of Oracle's SDK. A file that is named must exist, so that a slip never has us act
 * under another identity. */
static char *find_file(const struct cloud_config *cloud)
{
    if (cloud->credentials)
        return g_strdup(cloud->credentials);
    g_autofree char *usual = g_build_filename(g_get_home_dir(), ".oci", "config", NULL);
    g_autofree char *older = g_build_filename(g_get_home_dir(), ".oraclebmc", "config", NULL);
    const char *named = environment_get("OCI_CONFIG_FILE");
    if (g_file_test(usual, G_FILE_TEST_EXISTS))
        return g_strdup(usual);
    if (named)
        return g_strdup(named);
    if (g_file_test(older, G_FILE_TEST_EXISTS))
        return g_strdup(older);
    return cloud->profile ? g_strdup(usual) : NULL;
}

int oci_profile_find(const struct cloud_config *cloud, struct oci_identity *identity,
                     struct error *err)
{
    g_autofree char *path = find_file(cloud);
    if (!path)
        return 0;
    g_autofree char *text = read_text(path, err);
    if (!text)
        return error_wrap(err, "%s", path);
    const char *name = cloud->profile ? cloud->profile : DEFAULT_PROFILE;
    g_autoptr(GHashTable) own = NULL;
    g_autoptr(GHashTable) inherited = NULL;
    if (ini_profile(text, name, &own, err) < 0 ||
        ini_profile(text, DEFAULT_PROFILE, &inherited, err) < 0)
        return error_wrap(err, "%s", path);
    if (!own)
        return error_set(err, ERROR_NOT_FOUND, "%s has no profile %s", path, name);
    int found = read_identity(&(struct profile){own, inherited}, identity, err);
    return found < 0 ? error_wrap(err, "%s: profile %s", path, name) : found;
}
