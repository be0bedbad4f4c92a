/* Reads options as Slurm's commands do, with getopt_long() and so with its abbreviations. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

enum option_form {
    FORM_FLAG,
    FORM_VALUE,    /* the last one counts */
    FORM_LIST,     /* repeats add up, with commas */
    FORM_OPTIONAL, /* --name or --name=VALUE */
};

enum option_fate {
    FATE_USED,
    FATE_MOOT,    /* what it asks for holds anyway */
    FATE_NOTED,   /* harmless, and ignored with a note */
    FATE_REFUSED, /* ignoring it would change the result */
};

struct tool_option {
    const char *name; /* NULL ends a table */
    char letter;
    enum option_form form;
    enum option_fate fate;
    const char *reason;   /* for the note or the refusal; may be NULL */
    const char *variable; /* how the name of its environment variable ends, or NULL */
};

/* Options by their long names. A flag's value is "". */
GHashTable *options_new(void);
/* Reads `words` into `given`, by the tables in `tables`, which ends with NULL. Returns the
 * operands, for g_strfreev(), or NULL. With `in_order`, the first operand ends the options. */
char **options_read(const struct tool_option *const *tables, char **words, bool in_order,
                    GHashTable *given, struct error *err);
void options_read_variables(const struct tool_option *const *tables, const char *prefix,
                            GHashTable *given);
/* Fails on the first that is refused. Otherwise appends a note for each that is ignored. An empty
 * value takes an option back. */
int options_judge(const struct tool_option *const *tables, GHashTable *given, GPtrArray *notes,
                  struct error *err);
void options_print_help(const struct tool_option *const *tables);

bool option_has(GHashTable *given, const char *name);
/* NULL if it was not given, or is empty. */
const char *option_text(GHashTable *given, const char *name);
/* Leaves `*count` as it is if the option was not given. */
int option_count(GHashTable *given, const char *name, int least, int *count, struct error *err);
/* Whether `value` is among the option's values, or the option was not given. */
bool option_admits(GHashTable *given, const char *name, const char *value);
