#include "daemon/web/metrics.h"

#include <glib.h>
#include <stdbool.h>

#include "base/clock.h"
#include "base/each.h"
#include "base/protocol.h"
#include "base/text.h"
#include "engine/tally.h"

#define MAX_LABEL_BYTES 256

enum scope { DAEMON, BUDGET, SLURM, QUEUE, CLOUD, NODESET, POOL, RECEIVER, SCOPES };

/* An object of the snapshot, and the labels that name it. */
struct subject {
    const json_t *object;
    char *labels;
};

/* The value under `key` gives the samples: a number, a boolean or a time gives one; null gives
 * none; an object of numbers gives one for each, told apart by `label`. */
struct metric {
    enum scope scope;
    const char *name;
    const char *key;
    const char *help;
    const char *label;
    /* Instead: writes the subject's samples. */
    void (*write)(GString *out, const struct metric *metric, const struct subject *subject);
};

/* `labels` with one more. The caller frees it. */
static char *with_label(const char *labels, const char *name, const char *value)
{
    g_autofree char *printable = text_printable(value, MAX_LABEL_BYTES);
    GString *out = g_string_new(labels);
    g_string_append_printf(out, "%s%s=\"", *labels ? "," : "", name);
    for (const char *at = printable; *at; at++) {
        if (*at == '"' || *at == '\\')
            g_string_append_c(out, '\\');
        g_string_append_c(out, *at);
    }
    g_string_append_c(out, '"');
    return g_string_free(out, FALSE);
}

static void write_sample(GString *out, const struct metric *metric, const char *labels,
                         double value)
{
    char number[G_ASCII_DTOSTR_BUF_SIZE];
    g_string_append_printf(out, *labels ? "freshet_%s{%s} %s\n" : "freshet_%s%s %s\n", metric->name,
                           labels, g_ascii_formatd(number, sizeof number, "%.15g", value));
}

static void write_labelled(GString *out, const struct metric *metric, const char *labels,
                           const char *label_value, double value)
{
    g_autofree char *all = with_label(labels, metric->label, label_value);
    write_sample(out, metric, all, value);
}

static const json_t *find(const json_t *object, const char *path)
{
    g_auto(GStrv) keys = g_strsplit(path, ".", -1);
    for (char **key = keys; *key; key++)
        object = json_object_get(object, *key);
    return object;
}

static void write_value(GString *out, const struct metric *metric, const struct subject *subject)
{
    const json_t *value = find(subject->object, metric->key), *part;
    if (json_is_number(value) || json_is_boolean(value))
        write_sample(out, metric, subject->labels, json_number_value(value) + json_is_true(value));
    else if (json_is_string(value))
        write_sample(out, metric, subject->labels,
                     (double)clock_parse_rfc3339(json_string_value(value)) / SECOND_MS);
    const char *name;
    json_object_foreach ((json_t *)value, name, part)
        write_labelled(out, metric, subject->labels, name, json_number_value(part));
}

static void write_text(GString *out, const struct metric *metric, const struct subject *subject)
{
    write_labelled(out, metric, subject->labels, protocol_get_text(subject->object, metric->key),
                   1);
}

static void write_nodes(GString *out, const struct metric *metric, const struct subject *nodeset)
{
    for (enum node_tally tally = 0; tally < TALLY_COUNT; tally++)
        write_labelled(out, metric, nodeset->labels, tally_name(tally),
                       (double)protocol_get_integer(nodeset->object, tally_name(tally)));
}

static void write_pool_state(GString *out, const struct metric *metric, const struct subject *pool)
{
    static const char *const states[] = {"ok",      "limited",    "unavailable",
                                         "probing", "recovering", "held"};
    const char *state = protocol_get_text(pool->object, "state");
    for (size_t i = 0; i < G_N_ELEMENTS(states); i++)
        write_labelled(out, metric, pool->labels, states[i], g_strcmp0(state, states[i]) == 0);
}

static void write_pool_cause(GString *out, const struct metric *metric, const struct subject *pool)
{
    const char *cause = protocol_get_text(pool->object, "cause");
    g_autofree char *labels = with_label(pool->labels, "cause", cause);
    if (g_strcmp0(cause, "none") != 0)
        write_labelled(out, metric, labels, protocol_get_text(pool->object, "code"), 1);
}

static void write_incidents(GString *out, const struct metric *metric, const struct subject *daemon)
{
    size_t i;
    const json_t *incident;
    json_array_foreach (json_object_get(daemon->object, metric->key), i, incident) {
        g_autofree char *labels =
            with_label(daemon->labels, "kind", protocol_get_text(incident, "kind"));
        write_labelled(out, metric, labels, protocol_get_text(incident, "incident"), 1);
    }
}

static const struct metric metrics[] = {
    {DAEMON, "build_info", "version", "Freshet's version.", "version", write_text},
    {DAEMON, "stale", "stale", "1 while Slurm or a cloud cannot be read."},
    {DAEMON, "storage_failing", "storage_failing", "1 while the database cannot be written."},
    {DAEMON, "paused", "paused", "1 while an administrator has stopped launches."},
    {DAEMON, "observing", "observing", "1 if freshetd runs with --observe."},
    {DAEMON, "cost_per_hour", "cost_per_hour", "The instances' configured prices, added up."},
    {DAEMON, "incident", "incidents", "1 while a trouble needs a person.", "incident",
     write_incidents},
    {DAEMON, "nodes_idle_too_long", "idle_too_long",
     "Nodes that are still up after twice their idle time.", "nodeset"},
    {DAEMON, "outdated_instances", "outdated",
     "Nodes whose instance differs from its pool's settings.", "nodeset"},
    {BUDGET, "budget_per_hour", "per_hour", "The hourly cap."},
    {BUDGET, "budget_committed_per_hour", "committed_per_hour",
     "What counts against the hourly cap."},
    {BUDGET, "budget_per_month", "per_month", "The monthly cap."},
    {BUDGET, "budget_month_spent", "month_spent", "Estimated spending in this month (UTC)."},
    {BUDGET, "budget_month_forecast", "month_forecast",
     "The month's spending if what runs now stays up."},
    {SLURM, "slurm_jobs", "counts", "Slurm's jobs; an array's pending tasks count as one.",
     "state"},
    {SLURM, "slurm_tasks", "tasks", "Slurm's jobs; each task of an array counts.", "state"},
    {SLURM, "slurm_last_read_timestamp_seconds", "read", "When Slurm was last read."},
    {QUEUE, "queue_pending_jobs", "pending", "The queue's waiting jobs."},
    {QUEUE, "queue_running_jobs", "running", "The queue's running jobs."},
    {QUEUE, "queue_cpus", "cpus", "The cores that the queue schedules."},
    {QUEUE, "queue_cpus_in_use", "cpus_in_use", "The cores that jobs hold."},
    {QUEUE, "queue_gpus", "gpus", "The GPUs that the queue schedules."},
    {QUEUE, "queue_gpus_in_use", "gpus_in_use", "The GPUs that jobs hold."},
    {CLOUD, "cloud_last_listed_timestamp_seconds", "listed",
     "When the cloud's instances were last listed in full."},
    {CLOUD, "instances", "instances", "Instances in Freshet's books.", "state"},
    {CLOUD, "stray_instances", "strays", "Instances with the cluster's tag and no known node.",
     "kind"},
    {CLOUD, "longest_termination_seconds", "longest_termination_s",
     "How long the oldest unconfirmed termination has taken."},
    {NODESET, "nodes", NULL, "A nodeset's nodes.", "state", write_nodes},
    {NODESET, "nodes_floor", "floor", "The static or warm nodes that are to be up now."},
    {POOL, "pool_state", NULL, "1 for the state that the pool is in.", "state", write_pool_state},
    {POOL, "pool_cause", NULL, "Why the pool refuses, with the cloud's code.", "code",
     write_pool_cause},
    {POOL, "pool_next_try_timestamp_seconds", "next_try", "When the pool is asked again."},
    {POOL, "pool_instances", "instances", "The pool's instances."},
    {POOL, "pool_launched_instances_total", "totals.launched", "Instances that the pool gave."},
    {POOL, "pool_refused_instances_total", "totals.refused", "Instances that the pool refused."},
    {POOL, "pool_boot_failures_total", "totals.boot-failed", "Instances that never became a node."},
    {POOL, "pool_lost_instances_total", "totals.instance-lost",
     "Instances lost under a live node."},
    {POOL, "pool_notices_total", "totals.notice", "Notices that an instance will be taken back."},
    {RECEIVER, "notify_failing", "failing", "1 while the receiver cannot be told."},
    {RECEIVER, "notify_waiting_messages", "waiting", "Messages that it has yet to take."},
    {RECEIVER, "notify_delivered_messages_total", "delivered", "Messages that it took."},
    {RECEIVER, "notify_dropped_messages_total", "dropped", "Messages that were given up."},
};

static void subject_free(void *arg)
{
    struct subject *subject = arg;
    g_free(subject->labels);
    g_free(subject);
}

/* Takes `labels`. */
static const char *add_subject(GPtrArray *subjects, const json_t *object, char *labels)
{
    struct subject *subject = g_new(struct subject, 1);
    *subject = (struct subject){object, labels};
    g_ptr_array_add(subjects, subject);
    return labels;
}

static const char *add_named(GPtrArray *subjects, const json_t *object, const char *labels,
                             const char *label)
{
    return add_subject(subjects, object,
                       with_label(labels, label, protocol_get_text(object, "name")));
}

static void find_subjects(const json_t *snapshot, GPtrArray **subjects)
{
    add_subject(subjects[DAEMON], snapshot, g_strdup(""));
    add_subject(subjects[BUDGET], json_object_get(snapshot, "budget"), g_strdup(""));
    add_subject(subjects[SLURM], json_object_get(snapshot, "slurm"), g_strdup(""));
    add_subject(subjects[QUEUE], json_object_get(snapshot, "queue"), g_strdup(""));
    size_t i, k;
    const json_t *cloud, *nodeset, *pool, *receiver;
    json_array_foreach (json_object_get(snapshot, "receivers"), i, receiver) {
        /* One path may be listed twice. */
        g_autofree char *item = g_strdup_printf("item=\"%zu\"", i + 1);
        add_named(subjects[RECEIVER], receiver, item, "receiver");
    }
    json_array_foreach (json_object_get(snapshot, "clouds"), i, cloud)
        add_named(subjects[CLOUD], cloud, "", "cloud");
    json_array_foreach (json_object_get(snapshot, "nodesets"), i, nodeset) {
        const char *labels = add_named(subjects[NODESET], nodeset, "", "nodeset");
        json_array_foreach (json_object_get(nodeset, "pools"), k, pool)
            add_named(subjects[POOL], pool, labels, "pool");
    }
}

static void write_metric(GString *out, const struct metric *metric, const GPtrArray *subjects)
{
    gsize start = out->len;
    g_string_append_printf(out, "# HELP freshet_%s %s\n# TYPE freshet_%s %s\n", metric->name,
                           metric->help, metric->name,
                           g_str_has_suffix(metric->name, "_total") ? "counter" : "gauge");
    gsize first_sample = out->len;
    EACH (const struct subject, subject, subjects)
        (metric->write ? metric->write : write_value)(out, metric, subject);
    if (out->len == first_sample)
        g_string_truncate(out, start);
}

char *metrics_format(const json_t *snapshot)
{
    GPtrArray *subjects[SCOPES];
    for (enum scope scope = 0; scope < SCOPES; scope++)
        subjects[scope] = g_ptr_array_new_with_free_func(subject_free);
    find_subjects(snapshot, subjects);
    GString *out = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(metrics); i++)
        write_metric(out, &metrics[i], subjects[metrics[i].scope]);
    for (enum scope scope = 0; scope < SCOPES; scope++)
        g_ptr_array_unref(subjects[scope]);
    return g_string_free(out, FALSE);
}
