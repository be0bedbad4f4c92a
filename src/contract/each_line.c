#include "contract/each_line.h"

#include <string.h>

#include "base/words.h"

bool is_shell(const char *program)
{
    static const char *const shells[] = {"sh",  "bash", "dash", "zsh",  "ksh",
                                         "ash", "csh",  "tcsh", "fish", NULL};
    const char *slash = strrchr(program, '/');
    return g_strv_contains(shells, slash ? slash + 1 : program);
}

/* `words` follow a shell's name. */
static int find_after_options(const char *const *words)
{
    bool takes_script = false;
    int at = 0;
    for (; words[at] && (*words[at] == '-' || *words[at] == '+'); at++) {
        bool is_short = words[at][1] != '-';
        takes_script |= is_short && strchr(words[at], 'c');
        if (is_short && strpbrk(words[at], "oO") && words[at + 1])
            at++; /* as in -euo pipefail */
    }
    return takes_script && words[at] ? at : -1;
}

int each_line_find_script(const char *const *arguments)
{
    for (int i = 0; arguments[i]; i++) {
        int script = is_shell(arguments[i]) ? find_after_options(arguments + i + 1) : -1;
        if (script >= 0)
            return i + 1 + script;
    }
    return -1;
}

static void repack(char **field, char **words)
{
    g_free(*field);
    *field = words_pack((const char *const *)words);
    g_strfreev(words);
}

void each_line_apply(struct command_row *command, const char *line)
{
    char **arguments = words_unpack(command->arguments);
    int script = each_line_find_script((const char *const *)arguments);
    for (int i = 0; arguments[i]; i++) {
        if (i == script)
            continue;
        g_auto(GStrv) parts = g_strsplit(arguments[i], LINE_PLACE, -1);
        g_free(arguments[i]);
        arguments[i] = g_strjoinv(line, parts);
    }
    repack(&command->arguments, arguments);
    repack(&command->environment,
           g_environ_setenv(words_unpack(command->environment), LINE_VARIABLE, line, TRUE));
}
