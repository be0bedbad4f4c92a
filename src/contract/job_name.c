#include "contract/job_name.h"

#include <inttypes.h>

#include "base/span.h"

struct job_range job_range_of(struct job_name name)
{
    return (struct job_range){name, {name.id, name.task == NO_TASK ? INT_MAX : name.task}};
}

void job_range_skip(struct job_range *range, struct job_name name)
{
    range->first = name.task < INT_MAX ? (struct job_name){name.id, name.task + 1}
                                       : (struct job_name){name.id + 1, NO_TASK};
}

bool job_range_is_empty(struct job_range range)
{
    return job_name_compare(range.first, range.last) > 0;
}

int job_name_compare(struct job_name a, struct job_name b)
{
    return a.id != b.id ? (a.id > b.id) - (a.id < b.id) : (a.task > b.task) - (a.task < b.task);
}

struct job_label job_label(struct job_name name)
{
    struct job_label label;
    if (name.task == NO_TASK)
        g_snprintf(label.text, sizeof label.text, "f%" PRId64, name.id);
    else
        g_snprintf(label.text, sizeof label.text, "f%" PRId64 "_%d", name.id, name.task);
    return label;
}

int job_name_parse(const char *text, struct job_name *name, struct error *err)
{
    struct span rest = span_of(text ? text : "");
    int64_t task = NO_TASK;
    if (!span_skip(&rest, "f") || !span_take_number(&rest, &name->id) ||
        (span_skip(&rest, "_") && !span_take_number(&rest, &task)) || span_length(rest) > 0 ||
        task > INT_MAX)
        return error_set(err, ERROR_INVALID,
                         "'%.80s' is no job of the queue; one looks like f7 or f7_3",
                         text ? text : "");
    name->task = (int)task;
    return 0;
}

int job_name_parse_start(const char *text, struct job_name *name)
{
    g_autofree char *label = g_strndup(text, strcspn(text, "."));
    return job_name_parse(label, name, NULL);
}

bool job_name_is_valid(const char *text)
{
    return job_name_parse(text, &(struct job_name){0}, NULL) == 0;
}

GArray *job_names_parse(const char *list, struct error *err)
{
    g_autoptr(GArray) names = g_array_new(FALSE, FALSE, sizeof(struct job_name));
    g_auto(GStrv) words = g_strsplit(list ? list : "", ",", -1);
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (char **word = words; *word; word++) {
        struct job_name name = {0};
        if (job_name_parse(*word, &name, err) < 0)
            return NULL;
        /* Each mention of an array would cost a walk over its tasks. */
        if (g_hash_table_add(seen, g_strdup(job_label(name).text)))
            g_array_append_val(names, name);
    }
    return g_steal_pointer(&names);
}

const char *job_state_name(enum job_state state)
{
    static const char *const names[] = {"pending", "running", "completed",
                                        "failed",  "timeout", "cancelled"};
    return names[MIN((unsigned)state, JOB_STATE_CANCELLED)];
}
