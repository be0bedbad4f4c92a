#include "cli/slurm_path/directives.h"

#include "base/file.h"

int directives_check_script(const GString *script, struct error *err)
{
    struct span text = {script->str, script->str + script->len};
    const char *problem = NULL;
    if (strspn(script->str, " \t\r\n") == script->len)
        problem = "is empty";
    else if (file_is_utf16(text))
        problem = "is in UTF-16; save it as UTF-8";
    else if (file_without_mark(text).start != text.start)
        problem = "starts with a byte order mark (BOM), which hides its #! line; save it without";
    else if (memchr(script->str, '\0', script->len))
        problem = "has a NUL byte, so it is no batch script; for a program, use --wrap";
    else if (!g_str_has_prefix(script->str, "#!"))
        problem = "does not look like a batch script. The first line must start with #! and the "
                  "path of an interpreter, such as #!/bin/sh";
    else if (strstr(script->str, "\r\n"))
        problem = "contains DOS line breaks (\\r\\n); convert them, as with dos2unix";
    else if (strchr(script->str, '\r') && !strchr(script->str, '\n'))
        problem = "has carriage returns (\\r) for line breaks; convert them, as with mac2unix";
    return problem ? error_set(err, ERROR_INVALID, "it %s", problem) : 0;
}

static void skip_spaces(struct span *line)
{
    while (line->start < line->end && g_ascii_isspace(*line->start))
        line->start++;
}

/* Not a shell's rules: a backslash works in both kinds of quote, and a # ends the line even inside
 * a word. Returns the quote that is still open, or 0. */
static char take_word(struct span *line, GString *word)
{
    char quote = 0;
    bool escaped = false;
    for (; line->start < line->end; line->start++) {
        char letter = *line->start;
        if (!escaped && !quote && g_ascii_isspace(letter))
            break;
        if (!escaped && !quote && letter == '#') {
            line->start = line->end;
            break;
        }
        if (!escaped && (quote ? letter == quote : letter == '"' || letter == '\''))
            quote = (char)(quote ? 0 : letter);
        else if (escaped || letter != '\\')
            g_string_append_c(word, letter);
        escaped = !escaped && letter == '\\';
    }
    return quote;
}

static int split(struct span line, GPtrArray *words, struct error *err)
{
    for (skip_spaces(&line); line.start < line.end && *line.start != '#'; skip_spaces(&line)) {
        GString *word = g_string_new(NULL);
        char quote = take_word(&line, word);
        g_ptr_array_add(words, g_string_free(word, FALSE));
        if (quote)
            return error_set(err, ERROR_INVALID, "unmatched %c", quote);
    }
    return 0;
}

static void keep_first(int *first, int number)
{
    if (!*first)
        *first = number;
}

int directives_read(const char *script, struct directives *found, struct error *err)
{
    *found = (struct directives){g_ptr_array_new_with_free_func(g_free)};
    struct span rest = span_of(script), line;
    bool in_header = true;
    for (int number = 1; !found->late_line && span_next(&rest, "\n", &line); number++) {
        if (span_skip(&line, "#SBATCH")) {
            if (!in_header)
                found->late_line = number;
            else if (split(line, found->words, err) < 0)
                return error_wrap(err, "line %d", number);
        } else if (in_header && (span_skip(&line, "#PBS ") || span_skip(&line, "#BSUB "))) {
            keep_first(&found->foreign_line, number);
        } else if (in_header) {
            skip_spaces(&line);
            in_header = line.start == line.end || *line.start == '#';
            if (span_skip(&line, "#SBATCH"))
                keep_first(&found->indented_line, number);
        }
    }
    g_ptr_array_add(found->words, NULL);
    return 0;
}
