#include "cli/queue/submit_lines.h"

#include "base/file.h"
#include "base/protocol.h"
#include "base/words.h"
#include "contract/each_line.h"
#include "queue/array.h"

#define MAX_FILE_BYTES (10 << 20) /* in base64, it fits the largest request */
#define MAX_LINE_BYTES (64 << 10) /* half of what Linux allows in one argument */

int submit_lines_place(char ***arguments, struct error *err)
{
    char **words = *arguments;
    int script = each_line_find_script((const char *const *)words), count = 0;
    for (; words[count]; count++) {
        if (count != script && strstr(words[count], LINE_PLACE))
            return 0;
    }
    if (script >= 0 && strstr(words[script], LINE_PLACE) && !strstr(words[script], LINE_VARIABLE))
        return error_set(err, ERROR_INVALID,
                         "--each-line: a shell would take the line for code, so write \"$%s\" for "
                         "{} in a script",
                         LINE_VARIABLE);
    if (script < 0) {
        *arguments = words = g_renew(char *, words, count + 2);
        words[count] = g_strdup(LINE_PLACE);
        words[count + 1] = NULL;
    }
    return 0;
}

/* Cuts `text` into its lines (char *), with a NULL after them. Those that make no task are empty.
 */
static GPtrArray *split(GString *text, bool are_commands, struct error *err)
{
    g_autoptr(GPtrArray) lines = g_ptr_array_new();
    for (char *rest = text->str; rest && *rest;) {
        char *line = strsep(&rest, "\n");
        for (char *end = line + strlen(line); end > line && end[-1] == ' '; end--)
            end[-1] = '\0';
        char first = line[strspn(line, " \t\r")];
        if (strlen(line) > MAX_LINE_BYTES) {
            error_set(err, ERROR_INVALID, "line %u is longer than %d KiB", lines->len + 1,
                      MAX_LINE_BYTES >> 10);
            return NULL;
        }
        g_ptr_array_add(lines, !first || (are_commands && first == '#') ? "" : line);
    }
    g_ptr_array_add(lines, NULL);
    return g_steal_pointer(&lines);
}

/* The numbers (int) of the lines that make tasks. */
static GArray *pick(const GPtrArray *lines, const char *array, struct error *err)
{
    int line_count = (int)lines->len - 1;
    bool picks = array && *array != '%';
    g_autoptr(GArray) wanted = picks ? array_parse(array, &(int){0}, err) : NULL;
    g_autoptr(GArray) tasks = g_array_new(FALSE, FALSE, sizeof(int));
    if (picks && !wanted)
        return NULL;
    for (int i = 0; i < (picks ? (int)wanted->len : line_count); i++) {
        int number = picks ? g_array_index(wanted, int, i) : i + 1;
        if (number < 1 || number > line_count) {
            error_set(err, ERROR_INVALID, "--array names line %d, and its lines are 1 to %d",
                      number, line_count);
            return NULL;
        }
        if (*(const char *)lines->pdata[number - 1])
            g_array_append_val(tasks, number);
    }
    if (tasks->len == 0)
        error_set(err, ERROR_INVALID, "it has no line to run");
    else if (tasks->len > MAX_ARRAY_TASKS)
        error_set(err, ERROR_INVALID, "it has %u lines, and an array may have at most %d tasks",
                  tasks->len, MAX_ARRAY_TASKS);
    else
        return g_steal_pointer(&tasks);
    return NULL;
}

static char *as_ranges(const GArray *tasks, const char *limit)
{
    const int *numbers = (const int *)(void *)tasks->data;
    GString *text = g_string_new(NULL);
    for (guint first = 0, last = 0; first < tasks->len; first = ++last) {
        while (last + 1 < tasks->len && numbers[last + 1] == numbers[last] + 1)
            last++;
        g_string_append_printf(text, "%s%d", first ? "," : "", numbers[first]);
        if (last > first)
            g_string_append_printf(text, "-%d", numbers[last]);
    }
    return g_string_free(g_string_append(text, limit ? limit : ""), FALSE);
}

int submit_lines_read(json_t *request, const char *path, bool are_commands, struct error *err)
{
    const char *array = protocol_get_text(request, "array");
    g_autoptr(GString) text =
        file_read_text(g_str_equal(path, "-") ? "/dev/stdin" : path, MAX_FILE_BYTES, err);
    g_autoptr(GPtrArray) lines = text ? split(text, are_commands, err) : NULL;
    g_autoptr(GArray) tasks = lines ? pick(lines, array, err) : NULL;
    if (!tasks)
        return error_wrap(err, "--each-line %s", path);
    g_autofree char *ranges = as_ranges(tasks, array ? strchr(array, '%') : NULL);
    g_autofree char *packed = words_pack((const char *const *)lines->pdata);
    json_object_set_new(request, "array", json_string(ranges));
    return json_object_set_new(request, "lines", json_string_nocheck(packed));
}
