#include "daemon/event_json.h"

#include "base/protocol.h"
#include "queue/queue.h"

char *without_queue_jobs(const char *text)
{
    g_autoptr(GRegex) ids =
        g_regex_new("(?<![\\w./-])f\\d+(_\\d+)?(?![\\w\\[-]|\\.\\w)", G_REGEX_RAW, 0, NULL);
    return g_regex_replace_literal(ids, text, -1, 0, "(hidden)", 0, NULL);
}

/* An event outlives Slurm's record of whose job it was, so every job's number goes. Slurm's and the
 * hooks' own messages name jobs in any form, so there every bare number does. */
static char *without_job_numbers(const struct event_row *event)
{
    bool quotes_slurm = g_str_has_prefix(event->kind, "slurm") || g_str_equal(event->kind, "hook");
    g_autoptr(GRegex) numbers =
        g_regex_new(quotes_slurm ? "(?<![\\w.\\[-])\\d[\\d_+]*(?![\\w\\]])"
                                 : "\\bjob(s? |_?id[= ])\\K\\d[\\d_+]*(, ?\\d[\\d_+]*)*",
                    G_REGEX_CASELESS | G_REGEX_RAW, 0, NULL);
    g_autofree char *summary =
        g_regex_replace_literal(numbers, event->summary, -1, 0, "(hidden)", 0, NULL);
    /* Only in these, since elsewhere "f1" is a node. */
    static const char *const of_queue[] = {"job-retried", "machine-fault", HOLD_EVENT, "withdrawn",
                                           NULL};
    return g_strv_contains(of_queue, event->kind) ? without_queue_jobs(summary)
                                                  : g_steal_pointer(&summary);
}

static void add_job(json_t *item, const struct event_row *event, bool hidden)
{
    json_object_set_new(item, "job", protocol_text(hidden ? NULL : event->job));
    json_object_set_new(item, "name", protocol_text(hidden ? NULL : event->job_name));
    json_object_set_new(item, "user", protocol_text(hidden ? NULL : event->user));
    json_object_set_new(item, "outcome", protocol_text(event->outcome));
    json_object_set_new(item, "exit_code",
                        event->exit_code >= 0 ? json_integer(event->exit_code) : json_null());
    if (hidden)
        json_object_set_new(item, "summary", json_sprintf("%s: (hidden)", event->kind));
}

json_t *event_to_json(const struct event_row *event, bool hide_jobs)
{
    g_autofree char *summary = hide_jobs ? without_job_numbers(event) : g_strdup(event->summary);
    json_t *item = json_object();
    json_object_set_new(item, "time", protocol_time(event->time_ms));
    json_object_set_new(item, "kind", protocol_text(event->kind));
    json_object_set_new(item, "summary", protocol_text(summary));
    json_object_set_new(item, "nodeset", protocol_text(event->nodeset));
    json_object_set_new(item, "pool", protocol_text(event->pool));
    json_object_set_new(item, "code", protocol_text(event->code));
    json_object_set_new(item, "count", event->count ? json_integer(event->count) : json_null());
    json_object_set_new(item, "warning", json_boolean(event->warning));
    json_object_set_new(item, "incident", protocol_text(event->incident));
    if (event->job)
        add_job(item, event, hide_jobs);
    return item;
}
