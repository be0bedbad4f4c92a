#include "cli/simulate/variants.h"

#include "base/each.h"
#include "base/units.h"
#include "config/edit.h"
#include "config/load.h"

/* In freshet.yaml `boot` is a section, so a duration for it can mean nothing else. */
#define BOOT_KEY "boot"

/* They say how to reach things, or what only Freshet's own queue does. */
#define UNREAD_KEYS \
    "^((cluster|state_dir|host|user|slurm|web|queue|notify|boot\\.(listen|url|setup))\\b" \
    "|clouds\\..*\\.(credentials|profile|endpoint|metadata_endpoint)$" \
    "|.*\\.(pools|pool_defaults)\\b.*\\.(image|user_data|tags|extra)(\\.|$))"

static void varied_key_free(void *data)
{
    struct varied_key *key = data;
    g_free(key->key);
    g_ptr_array_unref(key->values);
    g_free(key);
}

void variants_free(struct variants *variants)
{
    if (variants)
        g_ptr_array_unref(variants->keys);
    g_free(variants);
}

/* A comma within brackets belongs to its value, as in [spot,on-demand] or gpu-[1,3]. */
static GPtrArray *split_values(const char *text)
{
    GPtrArray *values = g_ptr_array_new_with_free_func(g_free);
    int depth = 0;
    for (const char *at = text;; at++) {
        depth += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
        if (*at && (*at != ',' || depth > 0))
            continue;
        g_ptr_array_add(values, g_strstrip(g_strndup(text, at - text)));
        if (!*at)
            return values;
        text = at + 1;
    }
}

static int check_key(const struct variants *variants, const struct varied_key *key,
                     struct error *err)
{
    EACH (const struct varied_key, other, variants->keys) {
        if (other != key && g_str_equal(other->key, key->key))
            return error_set(err, ERROR_INVALID, "it is given twice; list its values with commas");
    }
    bool sets_it = false;
    EACH (const char, value, key->values) {
        int64_t boot_ms;
        if (!*value)
            return error_set(err, ERROR_INVALID,
                             "a value is empty; " EDIT_REMOVES " leaves the key out");
        if (g_str_equal(key->key, BOOT_KEY) && units_parse_duration(value, &boot_ms, err) < 0)
            return -1;
        sets_it |= !g_str_equal(value, EDIT_REMOVES);
    }
    /* The loader would never see a misspelt key. */
    return sets_it ? 0 : error_set(err, ERROR_INVALID, "give a value beside " EDIT_REMOVES);
}

static int add_key(struct variants *variants, const char *word, struct error *err)
{
    const char *equals = strchr(word, '=');
    if (!equals || equals == word)
        return error_set(err, ERROR_INVALID,
                         "--vary takes a key and its values, such as nodesets.gpu.idle=2m,10m, not "
                         "'%s'",
                         word);
    struct varied_key *key = g_new(struct varied_key, 1);
    *key = (struct varied_key){g_strstrip(g_strndup(word, equals - word)), split_values(equals + 1),
                               1};
    if (key->values->len > MAX_VARIANTS / (guint)variants->count) {
        varied_key_free(key);
        return error_set(err, ERROR_INVALID, "--vary gives more than the limit of %d combinations",
                         MAX_VARIANTS);
    }
    variants->count *= (int)key->values->len;
    EACH (struct varied_key, earlier, variants->keys)
        earlier->stride *= (int)key->values->len;
    g_ptr_array_add(variants->keys, key);
    return check_key(variants, key, err) < 0 ? error_wrap(err, "--vary %s", key->key) : 0;
}

struct variants *variants_parse(char **words, struct error *err)
{
    struct variants *variants = g_new(struct variants, 1);
    *variants = (struct variants){g_ptr_array_new_with_free_func(varied_key_free), 1};
    for (; variants && words && *words; words++) {
        if (add_key(variants, *words, err) < 0)
            g_clear_pointer(&variants, variants_free);
    }
    return variants;
}

int varied_key_index(const struct varied_key *key, int run)
{
    return run / key->stride % (int)key->values->len;
}

const char *varied_key_value(const struct varied_key *key, int run)
{
    return key->values->pdata[varied_key_index(key, run)];
}

const char *variants_brief_key(const struct variants *variants, const struct varied_key *key)
{
    for (size_t at = strlen(key->key); at-- > 0;) {
        bool is_own = key->key[at] == '.';
        EACH (const struct varied_key, other, variants->keys)
            is_own = is_own && (other == key || !g_str_has_suffix(other->key, key->key + at));
        if (is_own)
            return key->key + at + 1;
    }
    return key->key;
}

char *variants_describe(const struct variants *variants, int run, bool brief)
{
    GString *text = g_string_new(NULL);
    EACH (const struct varied_key, key, variants->keys)
        g_string_append_printf(text, "%s%s=%s", key_at ? ", " : "",
                               brief ? variants_brief_key(variants, key) : key->key,
                               varied_key_value(key, run));
    return g_string_free(text, FALSE);
}

struct config *variants_load(const struct variants *variants, int run,
                             const struct config *original, struct error *err)
{
    g_autoptr(GArray) edits = g_array_new(FALSE, FALSE, sizeof(struct config_edit));
    EACH (const struct varied_key, key, variants->keys) {
        if (g_regex_match_simple(UNREAD_KEYS, key->key, 0, 0)) {
            error_set(err, ERROR_INVALID, "%s cannot affect a replay", key->key);
            return NULL;
        }
        struct config_edit edit = {key->key, varied_key_value(key, run)};
        if (!g_str_equal(key->key, BOOT_KEY))
            g_array_append_val(edits, edit);
    }
    return config_load_edited(original, (const struct config_edit *)edits->data, edits->len, err);
}

int64_t variants_boot_ms(const struct variants *variants, int run)
{
    int64_t boot_ms = -1;
    EACH (const struct varied_key, key, variants->keys) {
        if (g_str_equal(key->key, BOOT_KEY))
            units_parse_duration(varied_key_value(key, run), &boot_ms, NULL);
    }
    return boot_ms;
}
