#include "cli/simulate/boot_times.h"

#include "base/clock.h"
#include "base/each.h"
#include "base/units.h"
#include "cli/simulate/waits.h"
#include "config/problems.h"

#define DEFAULT_BOOT_MS (3 * MINUTE_MS)

static int add_word(struct boot_times *times, const char *word, struct error *err)
{
    const char *equals = strchr(word, '=');
    int64_t boot_ms;
    if (units_parse_duration(equals ? equals + 1 : word, &boot_ms, err) < 0)
        return error_wrap(
            err, strchr(word, ',') ? "--boot (to compare times, use --vary boot=1m,5m)" : "--boot");
    if (equals)
        g_hash_table_insert(times->given, g_strndup(word, equals - word),
                            g_memdup2(&boot_ms, sizeof boot_ms));
    else
        times->for_all_ms = boot_ms;
    return 0;
}

struct boot_times *boot_times_parse(char **words, struct error *err)
{
    struct boot_times *times = g_new(struct boot_times, 1);
    *times = (struct boot_times){
        -1, g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_array_unref)};
    for (; times && words && *words; words++) {
        if (add_word(times, *words, err) < 0)
            g_clear_pointer(&times, boot_times_free);
    }
    return times;
}

void boot_times_free(struct boot_times *times)
{
    if (!times)
        return;
    g_hash_table_unref(times->given);
    g_hash_table_unref(times->measured);
    g_free(times);
}

void boot_times_measure(struct boot_times *times, const char *nodeset, int64_t boot_ms)
{
    GArray *boots = g_hash_table_lookup(times->measured, nodeset);
    if (!boots) {
        boots = g_array_new(FALSE, FALSE, sizeof boot_ms);
        g_hash_table_insert(times->measured, g_strdup(nodeset), boots);
    }
    g_array_append_val(boots, boot_ms);
}

int boot_times_check(const struct boot_times *times, const struct config *config, struct error *err)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    EACH (const struct nodeset_config, nodeset, config->nodesets)
        g_ptr_array_add(names, nodeset->name);
    g_autofree const char **given =
        (const char **)g_hash_table_get_keys_as_array(times->given, NULL);
    for (const char **name = given; *name; name++) {
        if (g_ptr_array_find_with_equal_func(names, *name, g_str_equal, NULL))
            continue;
        g_autofree char *cure = problems_suggest(*name, names);
        return error_set(err, ERROR_INVALID, "--boot: unknown nodeset \"%.80s\"; %s", *name, cure);
    }
    return 0;
}

static int64_t given_ms(const struct boot_times *times, const char *nodeset)
{
    const int64_t *own_ms = g_hash_table_lookup(times->given, nodeset);
    return own_ms ? *own_ms : times->for_all_ms;
}

int64_t boot_times_of(const struct boot_times *times, const char *nodeset)
{
    if (given_ms(times, nodeset) >= 0)
        return given_ms(times, nodeset);
    GArray *boots = g_hash_table_lookup(times->measured, nodeset);
    return boots ? percentile_of(boots, 50) : DEFAULT_BOOT_MS;
}

void boot_times_note(const struct boot_times *times, const struct config *config, GPtrArray *notes)
{
    g_autoptr(GString) assumed = g_string_new(NULL);
    EACH (const struct nodeset_config, nodeset, config->nodesets) {
        if (given_ms(times, nodeset->name) >= 0)
            continue;
        const GArray *boots = g_hash_table_lookup(times->measured, nodeset->name);
        g_autofree char *time = units_format_duration(boot_times_of(times, nodeset->name));
        if (boots)
            g_ptr_array_add(notes, g_strdup_printf("%s boots in %s, the median of %u on record",
                                                   nodeset->name, time, boots->len));
        else
            g_string_append_printf(assumed, "%s%s", assumed->len ? ", " : "", nodeset->name);
    }
    g_autofree char *usual = units_format_duration(DEFAULT_BOOT_MS);
    if (assumed->len)
        g_ptr_array_add(notes, g_strdup_printf("a boot is assumed to take %s in %s; give --boot",
                                               usual, assumed->str));
}
