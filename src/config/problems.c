#include "config/problems.h"

#include <string.h>

#include "base/each.h"
#include "base/protocol.h"
#include "base/text.h"

#define MAX_MESSAGE_BYTES 1000
#define MAX_COMPARED_BYTES 64

static void problem_free(void *data)
{
    struct problem *problem = data;
    g_free(problem->file);
    g_free(problem->message);
    g_free(problem);
}

struct problems *problems_new(void)
{
    struct problems *problems = g_new0(struct problems, 1);
    problems->list = g_ptr_array_new_with_free_func(problem_free);
    return problems;
}

void problems_free(struct problems *problems)
{
    if (problems)
        g_ptr_array_unref(problems->list);
    g_free(problems);
}

/* One line may be read many times, as a cloud's pool_defaults are. */
static bool is_repeat(const struct problems *problems, int line, const char *message)
{
    EACH (const struct problem, problem, problems->list) {
        if (problem->line == line && strcmp(problem->message, message) == 0 &&
            g_strcmp0(problem->file, problems->file) == 0)
            return true;
    }
    return false;
}

G_GNUC_PRINTF(4, 0)
static void add(struct problems *problems, enum severity severity, int line, const char *format,
                va_list args)
{
    int *count = severity == SEVERITY_ERROR ? &problems->error_count : &problems->warning_count;
    problems->reports++;
    if (*count >= PROBLEMS_MAX) {
        ++*count;
        return;
    }
    g_autofree char *text = g_strdup_vprintf(format, args);
    g_autofree char *message = text_printable(text, MAX_MESSAGE_BYTES);
    if (is_repeat(problems, line, message))
        return;
    ++*count;
    struct problem problem = {severity, g_strdup(problems->file), line, g_steal_pointer(&message)};
    g_ptr_array_add(problems->list, g_memdup2(&problem, sizeof problem));
}

void problems_error(struct problems *problems, int line, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    add(problems, SEVERITY_ERROR, line, format, args);
    va_end(args);
}

void problems_warning(struct problems *problems, int line, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    add(problems, SEVERITY_WARNING, line, format, args);
    va_end(args);
}

void problems_advice(struct problems *problems, int line, const char *format, ...)
{
    guint index = problems->list->len;
    va_list args;
    va_start(args, format);
    add(problems, SEVERITY_WARNING, line, format, args);
    va_end(args);
    if (index < problems->list->len)
        ((struct problem *)problems->list->pdata[index])->is_advice = true;
}

bool problems_mention(const struct problems *problems, const char *file, int line)
{
    EACH (const struct problem, problem, problems->list) {
        if (problem->line == line && g_strcmp0(problem->file, file) == 0)
            return true;
    }
    return false;
}

static int compare_problems(const void *left, const void *right)
{
    const struct problem *a = *(struct problem *const *)left, *b = *(struct problem *const *)right;
    int by_file = g_strcmp0(a->file, b->file);
    return by_file ? by_file : a->line - b->line;
}

void problems_sort(struct problems *problems)
{
    g_ptr_array_sort(problems->list, compare_problems);
}

char *problem_place(const struct problem *problem)
{
    g_autofree char *file = text_printable(problem->file, PATH_MAX);
    return problem->line > 0 ? g_strdup_printf("%s:%d", file, problem->line)
                             : g_steal_pointer(&file);
}

const char *severity_name(enum severity severity)
{
    return severity == SEVERITY_ERROR ? "error" : "warning";
}

json_t *problems_json(const struct problems *problems)
{
    json_t *list = json_array();
    EACH (const struct problem, problem, problems->list)
        json_array_append_new(list, json_pack("{ss so so? ss}", "severity",
                                              severity_name(problem->severity), "file",
                                              protocol_text(problem->file), "line",
                                              problem->line ? json_integer(problem->line) : NULL,
                                              "message", problem->message));
    return json_pack("{so}", "problems", list);
}

/* Levenshtein's, ignoring letter case. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t length = strnlen(b, MAX_COMPARED_BYTES), row[MAX_COMPARED_BYTES + 1];
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (size_t i = 0; a[i] && i < MAX_COMPARED_BYTES; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replaced = diagonal + (g_ascii_tolower(a[i]) != g_ascii_tolower(b[j - 1]));
            diagonal = row[j];
            row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

char *problems_suggest(const char *word, const GPtrArray *choices)
{
    const char *closest = NULL;
    size_t least = strlen(word) < 4 ? 2 : 3;
    EACH (const char, choice, choices) {
        size_t distance = edit_distance(word, choice);
        if (distance < least) {
            least = distance;
            closest = choice;
        }
    }
    if (closest)
        return g_strdup_printf("did you mean %s?", closest);
    GString *text = g_string_new(choices->len ? "use " : "none is defined");
    for (guint i = 0; i < choices->len && text->len < MAX_MESSAGE_BYTES; i++) {
        const char *joint = i + 1 == choices->len ? " or " : ", ";
        g_string_append_printf(text, "%s%s", i ? joint : "", (char *)choices->pdata[i]);
    }
    return g_string_free(text, FALSE);
}
