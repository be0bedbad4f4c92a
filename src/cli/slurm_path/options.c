#include "cli/slurm_path/options.h"

#include <getopt.h>
#include <stdio.h>

#include "base/each.h"
#include "queue/request.h"

#define FIRST_LONG_CODE 256

GHashTable *options_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
}

static GPtrArray *flatten(const struct tool_option *const *tables)
{
    GPtrArray *all = g_ptr_array_new();
    for (; *tables; tables++) {
        for (const struct tool_option *option = *tables; option->name; option++)
            g_ptr_array_add(all, (void *)option);
    }
    return all;
}

static int code_of(const struct tool_option *option, guint position)
{
    return option->letter ? option->letter : FIRST_LONG_CODE + (int)position;
}

static const struct tool_option *find(const GPtrArray *all, int code)
{
    EACH (const struct tool_option, option, all) {
        if (code_of(option, option_at) == code)
            return option;
    }
    return NULL;
}

static void keep(GHashTable *given, const struct tool_option *option, const char *value)
{
    const char *earlier = option->form == FORM_LIST ? option_text(given, option->name) : NULL;
    g_hash_table_insert(given, (void *)option->name,
                        earlier ? g_strjoin(",", earlier, value, NULL) : g_strdup(value));
}

static void complain(const GPtrArray *all, int code, const char *word, struct error *err)
{
    const struct tool_option *option = find(all, optopt);
    if (option)
        error_set(err, ERROR_INVALID, "--%s %s", option->name,
                  code == ':' ? "needs a value" : "takes no value");
    else if (optopt)
        error_set(err, ERROR_INVALID, "unrecognized option '-%c'", optopt);
    else
        error_set(err, ERROR_INVALID, "unrecognized or ambiguous option '%.*s'",
                  (int)MIN(strcspn(word, "="), 80), word);
}

char **options_read(const struct tool_option *const *tables, char **words, bool in_order,
                    GHashTable *given, struct error *err)
{
    g_autoptr(GPtrArray) all = flatten(tables);
    g_autoptr(GArray) longs = g_array_new(TRUE, TRUE, sizeof(struct option));
    g_autoptr(GString) letters = g_string_new(in_order ? "+:" : ":");
    EACH (const struct tool_option, option, all) {
        int takes = option->form == FORM_FLAG       ? no_argument
                    : option->form == FORM_OPTIONAL ? optional_argument
                                                    : required_argument;
        struct option entry = {option->name, takes, NULL, code_of(option, option_at)};
        g_array_append_val(longs, entry);
        if (option->letter)
            g_string_append_printf(letters, "%c%.*s", option->letter, takes, "::");
    }
    g_autoptr(GArray) line = g_array_new(TRUE, FALSE, sizeof(char *));
    g_array_append_vals(line, (const char *[]){""}, 1);
    g_array_append_vals(line, words, g_strv_length(words));
    char **argv = (char **)(void *)line->data;
    optind = 0;
    for (int code; (code = getopt_long((int)line->len, argv, letters->str, (void *)longs->data,
                                       NULL)) != -1;) {
        const struct tool_option *option = find(all, code);
        if (!option) {
            complain(all, code, argv[optind - 1], err);
            return NULL;
        }
        keep(given, option, optarg ? optarg : "");
    }
    return g_strdupv(argv + optind);
}

void options_read_variables(const struct tool_option *const *tables, const char *prefix,
                            GHashTable *given)
{
    g_autoptr(GPtrArray) all = flatten(tables);
    EACH (const struct tool_option, option, all) {
        g_autofree char *name = g_strconcat(prefix, option->variable, NULL);
        const char *value = option->variable ? g_getenv(name) : NULL;
        if (!value)
            continue;
        if (option->form != FORM_FLAG)
            keep(given, option, value);
        else if (!*value || g_ascii_strcasecmp(value, "yes") == 0 ||
                 g_ascii_strtoll(value, NULL, 10))
            keep(given, option, "");
    }
}

int options_judge(const struct tool_option *const *tables, GHashTable *given, GPtrArray *notes,
                  struct error *err)
{
    g_autoptr(GPtrArray) all = flatten(tables);
    EACH (const struct tool_option, option, all) {
        bool asked = option->form == FORM_VALUE || option->form == FORM_LIST
                         ? option_text(given, option->name) != NULL
                         : option_has(given, option->name);
        const char *colon = option->reason ? ": " : "", *why = option->reason ? option->reason : "";
        if (asked && option->fate == FATE_REFUSED)
            return error_set(err, ERROR_INVALID, "--%s is not supported by Freshet's queue%s%s",
                             option->name, colon, why);
        if (asked && option->fate == FATE_NOTED)
            g_ptr_array_add(notes,
                            g_strdup_printf("--%s is ignored%s%s", option->name, colon, why));
    }
    return 0;
}

void options_print_help(const struct tool_option *const *tables)
{
    g_autoptr(GPtrArray) all = flatten(tables);
    EACH (const struct tool_option, option, all) {
        if (option->fate != FATE_USED)
            continue;
        printf("  %s --%s%s\n", option->letter ? (char[]){'-', option->letter, ',', '\0'} : "   ",
               option->name,
               option->form == FORM_FLAG       ? ""
               : option->form == FORM_OPTIONAL ? "[=VALUE]"
                                               : "=VALUE");
    }
}

bool option_has(GHashTable *given, const char *name)
{
    return g_hash_table_contains(given, name);
}

const char *option_text(GHashTable *given, const char *name)
{
    const char *value = g_hash_table_lookup(given, name);
    return value && *value ? value : NULL;
}

int option_count(GHashTable *given, const char *name, int least, int *count, struct error *err)
{
    const char *text = g_hash_table_lookup(given, name);
    gint64 number = *count;
    if (text && !g_ascii_string_to_signed(text, 10, least, MAX_REQUESTED_COUNT, &number, NULL))
        return error_set(err, ERROR_INVALID, "--%s: \"%.80s\" is not a whole number from %d to %d",
                         name, text, least, MAX_REQUESTED_COUNT);
    *count = (int)number;
    return 0;
}

bool option_admits(GHashTable *given, const char *name, const char *value)
{
    if (!option_text(given, name))
        return true;
    g_auto(GStrv) values = g_strsplit(option_text(given, name), ",", -1);
    return value && g_strv_contains((const char *const *)values, value);
}
