#include "queue/array.h"

#include <string.h>

#include "base/span.h"

static bool take_int(struct span *text, int64_t *number)
{
    return span_take_number(text, number) && *number <= INT_MAX;
}

/* Stops just past the limit, however large the range is. */
static bool take_range(struct span *text, GArray *tasks)
{
    int64_t first, step = 1;
    if (!take_int(text, &first))
        return false;
    int64_t last = first;
    if (span_skip(text, "-") &&
        (!take_int(text, &last) || (span_skip(text, ":") && !take_int(text, &step))))
        return false;
    if (last < first || step < 1)
        return false;
    for (int64_t task = first; task <= last && tasks->len <= MAX_ARRAY_TASKS; task += step)
        g_array_append_vals(tasks, &(int){(int)task}, 1);
    return true;
}

static int compare_tasks(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static void sort_uniquely(GArray *tasks)
{
    g_array_sort(tasks, compare_tasks);
    guint kept = 1;
    for (guint i = 1; i < tasks->len; i++) {
        if (g_array_index(tasks, int, i) != g_array_index(tasks, int, kept - 1))
            g_array_index(tasks, int, kept++) = g_array_index(tasks, int, i);
    }
    g_array_set_size(tasks, kept);
}

GArray *array_parse(const char *text, int *limit, struct error *err)
{
    g_autoptr(GArray) tasks = g_array_new(FALSE, FALSE, sizeof(int));
    struct span rest = span_of(text);
    int64_t most = 0;
    bool valid;
    do {
        valid = take_range(&rest, tasks);
    } while (valid && span_skip(&rest, ","));
    if (valid && span_skip(&rest, "%"))
        valid = take_int(&rest, &most) && most > 0;
    if (!valid || span_length(rest) > 0) {
        error_set(err, ERROR_INVALID,
                  "\"%.80s\" is not a range such as 0-15, 1,3,8-20:4 or 1-500%%8", text);
        return NULL;
    }
    if (tasks->len > MAX_ARRAY_TASKS) {
        error_set(err, ERROR_INVALID, "an array may have at most %d tasks", MAX_ARRAY_TASKS);
        return NULL;
    }
    if (strchr(text, ','))
        sort_uniquely(tasks);
    *limit = (int)most;
    return g_steal_pointer(&tasks);
}
