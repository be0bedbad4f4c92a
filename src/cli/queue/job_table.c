#include "cli/queue/job_table.h"

#include "base/clock.h"
#include "base/protocol.h"
#include "base/units.h"
#include "cli/table.h"

#define MOST_NODES_SHOWN 4

enum column { JOB, USER, STATE, EXIT, PLACE, TIME, NEEDS, NAME, NOTE, COLUMNS };

static void G_GNUC_PRINTF(3, 4)
    append_part(GString *text, const char *separator, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_string_append(text, text->len ? separator : "");
    g_string_append_vprintf(text, format, args);
    va_end(args);
}

/* "n1:gpu0,1 n2:gpu2,3" */
static void append_allocation(GString *text, const json_t *allocation)
{
    size_t i, k;
    const json_t *share, *gpu;
    json_array_foreach (allocation, i, share) {
        if (i == MOST_NODES_SHOWN) {
            g_string_append_printf(text, " and %zu more", json_array_size(allocation) - i);
            break;
        }
        append_part(text, i ? " " : ", ", "%s%s", i ? "" : "on ", protocol_get_text(share, "node"));
        json_array_foreach (json_object_get(share, "gpus"), k, gpu)
            g_string_append_printf(text, "%s%lld", k ? "," : ":gpu", json_integer_value(gpu));
    }
}

static void append_size(GString *text, const char *separator, const char *label,
                        char *(*format)(int64_t), const json_t *object, const char *key)
{
    json_int_t size_mib = protocol_get_integer(object, key);
    g_autofree char *size = size_mib ? format(size_mib) : NULL;
    if (size)
        append_part(text, separator, "%s%s", label, size);
}

static void append_use(GString *text, const json_t *job)
{
    int64_t cpu_ms = (int64_t)(json_number_value(json_object_get(job, "cpu_seconds")) * SECOND_MS);
    g_autofree char *cpu = units_format_duration(cpu_ms);
    if (cpu_ms)
        append_part(text, ", ", "CPU %s", cpu);
    append_size(text, ", ", "RAM ", units_format_rough_size, job, "max_rss_mib");
    append_size(text, ", ", "GPU ", units_format_rough_size, job, "max_gpu_memory_mib");
}

/* "2gpu:a100,8cpu,30G", and on several nodes "2x(8cpu)" */
static char *format_needs(const json_t *needs)
{
    g_autoptr(GString) text = g_string_new(NULL);
    json_int_t gpus = protocol_get_integer(needs, "gpus"),
               cpus = protocol_get_integer(needs, "cpus");
    if (gpus)
        append_part(text, ",", "%lldgpu", gpus);
    if (protocol_get_text(needs, "gpu_type"))
        append_part(text, ":", "%s", protocol_get_text(needs, "gpu_type"));
    append_size(text, ":", "", units_format_size, needs, "gpu_memory_mib");
    if (cpus > 1 || !gpus)
        append_part(text, ",", "%lldcpu", cpus);
    append_size(text, ",", "", units_format_size, needs, "memory_mib");
    append_size(text, ",", "scratch:", units_format_size, needs, "scratch_mib");
    if (json_is_true(json_object_get(needs, "exclusive")))
        append_part(text, ",", "exclusive");
    json_int_t nodes = protocol_get_integer(needs, "nodes");
    return nodes > 1 ? g_strdup_printf("%lldx(%s)", nodes, text->str) : g_strdup(text->str);
}

/* "12m3s", and until the job has ended "12m3s/2h" */
static char *format_time(const json_t *job, bool folded)
{
    int64_t started_ms = clock_parse_rfc3339(protocol_get_text(job, "started"));
    int64_t ended_ms = clock_parse_rfc3339(protocol_get_text(job, "ended"));
    int64_t run_ms = MAX((ended_ms ? ended_ms : clock_now().wall_ms) - started_ms, 0);
    int64_t limit_ms = protocol_get_integer(json_object_get(job, "needs"), "time_s") * SECOND_MS;
    g_autofree char *run =
        started_ms && !folded ? units_format_duration(run_ms - run_ms % SECOND_MS) : g_strdup("-");
    g_autofree char *limit = limit_ms && !ended_ms ? units_format_duration(limit_ms) : NULL;
    return g_strjoin("/", run, limit, NULL);
}

static char *format_exit(const json_t *job)
{
    const json_t *signal = json_object_get(job, "signal");
    const json_t *code = json_object_get(job, "exit_code");
    if (json_is_integer(signal))
        return g_strdup_printf("signal %lld", json_integer_value(signal));
    return json_is_integer(code) ? g_strdup_printf("%lld", json_integer_value(code)) : NULL;
}

/* The most telling comes first, since the end may be cut off. */
static char *format_note(const json_t *job, bool with_exit, bool with_place)
{
    GString *text = g_string_new(NULL);
    const char *reason = protocol_get_text(json_object_get(job, "reason"), "text");
    bool has_ended = protocol_get_text(job, "ended") != NULL;
    if (with_place && protocol_get_integer(job, "place"))
        g_string_append_printf(text, "#%lld", protocol_get_integer(job, "place"));
    if (reason && with_place && g_str_has_prefix(reason, "waits for "))
        reason += strlen("waits ");
    if (reason)
        append_part(text, " ", "%s", reason);
    if (with_exit && protocol_get_integer(job, "signal"))
        append_part(text, ", ", "signal %lld", protocol_get_integer(job, "signal"));
    else if (with_exit && protocol_get_integer(job, "exit_code"))
        append_part(text, ", ", "exit %lld", protocol_get_integer(job, "exit_code"));
    if (protocol_get_text(job, "detail"))
        append_part(text, ", ", "%s", protocol_get_text(job, "detail"));
    if (has_ended)
        append_use(text, job);
    append_allocation(text, json_object_get(job, "allocation"));
    if (!has_ended && protocol_get_integer(job, "priority"))
        append_part(text, ", ", "priority %lld", protocol_get_integer(job, "priority"));
    json_int_t attempt = protocol_get_integer(job, "attempts") + (reason != NULL);
    if (attempt > 1)
        append_part(text, ", ", "attempt %lld", attempt);
    return g_string_free(text, text->len == 0);
}

static bool is_shown(struct job_layout layout, enum column column)
{
    return column == USER ? layout.with_users
                          : !layout.compact || (column != EXIT && column != PLACE);
}

/* Closes the gaps of the columns that are not shown, and ends the list with NULL. */
static void keep_shown(struct job_layout layout, const char *cells[COLUMNS + 1])
{
    int kept = 0;
    for (enum column column = 0; column < COLUMNS; column++) {
        if (is_shown(layout, column))
            cells[kept++] = cells[column];
    }
    cells[kept] = NULL;
}

struct table *job_table_new(struct job_layout layout)
{
    const char *headings[COLUMNS + 1] = {"JOB",  "USER",  "STATE", "EXIT", "PLACE",
                                         "TIME", "NEEDS", "NAME",  "NOTE"};
    keep_shown(layout, headings);
    struct table *table = table_new(headings);
    table_let_shrink(table, "USER", 6);
    table_let_shrink(table, "NEEDS", 13);
    table_let_shrink(table, "NAME", 8);
    table_let_shrink(table, "NOTE", 24);
    return table;
}

void job_table_add(struct table *table, struct job_layout layout, const json_t *job)
{
    const char *id = protocol_get_text(job, "id"), *state = protocol_get_text(job, "state");
    const char *tasks = protocol_get_text(job, "tasks");
    json_int_t place = protocol_get_integer(job, "place");
    g_autofree char *name =
        tasks ? g_strdup_printf("%.*s_[%s]", (int)strcspn(id, "_"), id, tasks) : g_strdup(id);
    g_autofree char *counted =
        tasks ? g_strdup_printf("%lld %s", protocol_get_integer(job, "count"), state) : NULL;
    g_autofree char *exit_text = tasks ? NULL : format_exit(job);
    g_autofree char *place_text = place ? g_strdup_printf("%lld", place) : NULL;
    g_autofree char *time = format_time(job, tasks != NULL);
    g_autofree char *needs = format_needs(json_object_get(job, "needs"));
    g_autofree char *note = format_note(job, layout.compact || tasks, layout.compact);
    /* What is known of a folded row is its first task's. */
    g_autofree char *of_first = tasks && note && g_strcmp0(state, "pending") != 0
                                    ? g_strconcat(id, ": ", note, NULL)
                                    : NULL;
    const char *cells[COLUMNS + 1] = {name,
                                      protocol_get_text(job, "user"),
                                      counted ? counted : state,
                                      exit_text,
                                      place_text,
                                      time,
                                      needs,
                                      protocol_get_text(job, "name"),
                                      of_first ? of_first : note};
    keep_shown(layout, cells);
    table_add_row(table, cells);
}
