#include "base/secrets.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

#include "base/each.h"

#define REMOVED "(removed)"
/* A shorter value, such as "true", would blank innocent text. */
#define SHORTEST_SECRET 8
#define SECRET_VARIABLE "SECRET|TOKEN|PASS|CREDENTIAL|KEY|JWT"

static const char *const secret_patterns[] = {
    "://\\K\\S*(?=@)",           /* a URL's user and password */
    "://[^\\s?]*\\?\\K\\S+",     /* its query */
    "\\bA[KS]IA[A-Z0-9]{16}\\b", /* an AWS access key's id */
};

/* What a script that traces its commands tends to show. */
static const char *const output_patterns[] = {
    "(?:" SECRET_VARIABLE ")\\w{0,40}(?:=|\" ?: ?(?=\"))\\K(?:'[^'\\n]+|\"[^\"\\n]+|[^\\s,'\"]+)",
    "(?:Authorization: \\w+|Bearer|-token:|--password) \\K[^\\s'\"]+",
    "(?s)-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----\\K.+?(?=-----END|\\z)",
};

struct secrets {
    GPtrArray *values;
    GRegex *patterns[G_N_ELEMENTS(secret_patterns)];
};

void secrets_remember(struct secrets *secrets, const char *value)
{
    if (value && strlen(value) >= SHORTEST_SECRET && g_utf8_validate(value, -1, NULL))
        g_ptr_array_add(secrets->values, g_strdup(value));
}

struct secrets *secrets_new(void)
{
    struct secrets *secrets = g_new(struct secrets, 1);
    secrets->values = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < G_N_ELEMENTS(secret_patterns); i++)
        secrets->patterns[i] = g_regex_new(secret_patterns[i], 0, 0, NULL);
    g_auto(GStrv) names = g_listenv();
    for (char **name = names; *name; name++) {
        if (g_regex_match_simple(SECRET_VARIABLE, *name, G_REGEX_CASELESS | G_REGEX_RAW, 0))
            secrets_remember(secrets, g_getenv(*name));
    }
    return secrets;
}

void secrets_free(struct secrets *secrets)
{
    g_ptr_array_unref(secrets->values);
    for (size_t i = 0; i < G_N_ELEMENTS(secret_patterns); i++)
        g_regex_unref(secrets->patterns[i]);
    g_free(secrets);
}

/* The depth of both walks is bounded by the configuration's, which has been loaded. */
static void take(struct secrets *secrets, json_t *value, bool private)
{
    static const char *const private_keys[] = {"extra", "tags", "user_data", NULL};
    if (private && json_is_string(value)) {
        secrets_remember(secrets, json_string_value(value));
        json_string_set(value, REMOVED);
    }
    size_t i;
    const char *key;
    json_t *child;
    json_array_foreach (value, i, child)
        take(secrets, child, private);
    json_object_foreach (value, key, child)
        take(secrets, child, private || g_strv_contains(private_keys, key));
}

void secrets_take_from_config(struct secrets *secrets, json_t *config)
{
    take(secrets, config, false);
}

static void blank_matches(GString *text, const GRegex *pattern)
{
    g_autofree char *clean = g_regex_replace_literal(pattern, text->str, -1, 0, REMOVED, 0, NULL);
    g_string_assign(text, clean ? clean : REMOVED);
}

static void scrub_text(const struct secrets *secrets, GString *text)
{
    EACH (char, secret, secrets->values)
        g_string_replace(text, secret, REMOVED, 0);
    for (size_t i = 0; i < G_N_ELEMENTS(secret_patterns); i++)
        blank_matches(text, secrets->patterns[i]);
}

static void scrub_string(const struct secrets *secrets, json_t *value)
{
    g_autoptr(GString) text = g_string_new(json_string_value(value));
    scrub_text(secrets, text);
    json_string_set(value, text->str);
}

void secrets_scrub_output(const struct secrets *secrets, GString *text)
{
    for (size_t i = 0; i < G_N_ELEMENTS(output_patterns); i++) {
        g_autoptr(GRegex) pattern = g_regex_new(output_patterns[i], G_REGEX_CASELESS, 0, NULL);
        blank_matches(text, pattern);
    }
    scrub_text(secrets, text);
}

void secrets_scrub(const struct secrets *secrets, json_t *value)
{
    if (json_is_string(value))
        scrub_string(secrets, value);
    size_t i;
    const char *key;
    json_t *child;
    json_array_foreach (value, i, child)
        secrets_scrub(secrets, child);
    json_object_foreach (value, key, child)
        secrets_scrub(secrets, child);
}
