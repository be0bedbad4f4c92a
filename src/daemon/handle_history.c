/* Sends what `freshet simulate --history` replays, a batch at a time. It names no job and no user.
 */
#include "base/each.h"
#include "daemon/current_usage.h"
#include "daemon/handlers.h"

#define ROWS_PER_BATCH 512

struct history_report {
    struct moment asked;
    int64_t since_ms;
    bool begun;
    bool stale;
    struct history_cursor cursor;
    int64_t event;          /* the number of the last that was read */
    int64_t first_event_ms; /* of those that are not of the queue's jobs */
    int64_t cluster_events; /* how many of those there are */
};

static json_t *pack_use(const struct use_row *use)
{
    return json_pack("{s:I, s:o, s:I, s:I, s:I, s:I, s:I, s:i, s:I, s:I, s:I, s:o, s:o, s:o}",
                     "job_id", (json_int_t)use->job_id, "label", protocol_text(use->label),
                     "slurm_start_s", (json_int_t)use->slurm_start_s, "queued_ms",
                     (json_int_t)use->queued_ms, "start_ms", (json_int_t)use->start_ms, "end_ms",
                     (json_int_t)use->end_ms, "limit_s", (json_int_t)use->limit_s, "share",
                     use->share, "millicores", (json_int_t)use->millicores, "milligpus",
                     (json_int_t)use->milligpus, "memory_mib", (json_int_t)use->memory_mib,
                     "partition", protocol_text(use->partition), "features",
                     protocol_text(use->features), "gpu_type", protocol_text(use->gpu_type));
}

static json_t *pack_instance(const struct instance_row *instance)
{
    return json_pack(
        "{s:o, s:o, s:I, s:I, s:I, s:b, s:b, s:[]}", "nodeset", protocol_text(instance->nodeset),
        "pool", protocol_text(instance->pool), "launched_ms", (json_int_t)instance->launched_ms,
        "ready_ms", (json_int_t)instance->ready_ms, "ended_ms", (json_int_t)instance->ended_ms,
        "own_launch", instance->launch != NULL, "reclaimed", instance->reclaim_counted, "uses");
}

static int send_instances(struct request *request, struct error *err)
{
    struct history_report *report = request->state;
    g_autoptr(GPtrArray) rows = store_read_history(
        request->daemon->store, (struct period){report->since_ms, report->asked.wall_ms},
        &report->cursor, ROWS_PER_BATCH, err);
    if (!rows)
        return -1;
    json_t *instance = NULL;
    EACH (const struct row, row, rows) {
        if (row->kind == ROW_USE) {
            json_array_append_new(json_object_get(instance, "uses"), pack_use(&row->as.use));
            continue;
        }
        if (instance)
            request_send_item(request, instance);
        instance = pack_instance(&row->as.instance);
    }
    request_send_item(request, instance ? instance : json_object());
    return 0;
}

static void take_event(struct request *request, const struct event_row *event)
{
    struct history_report *report = request->state;
    if (!event->job && report->cluster_events++ == 0)
        report->first_event_ms = event->time_ms;
    if (g_strcmp0(event->kind, "refused") == 0 && event->time_ms >= report->since_ms)
        request_send_item(request, json_pack("{s:o, s:o, s:I, s:i}", "nodeset",
                                             protocol_text(event->nodeset), "pool",
                                             protocol_text(event->pool), "time_ms",
                                             (json_int_t)event->time_ms, "cause", event->cause));
}

static int send_refusals(struct request *request, struct error *err)
{
    struct history_report *report = request->state;
    g_autoptr(GPtrArray) rows =
        store_read_events(request->daemon->store, &report->event, ROWS_PER_BATCH, err);
    if (!rows)
        return -1;
    EACH (const struct row, row, rows)
        take_event(request, &row->as.event);
    bool dropped_some = report->cluster_events >= STORE_EVENTS_KEPT;
    if (rows->len == ROWS_PER_BATCH)
        request_send_item(request, json_object()); /* so that the next batch is called for */
    else
        request_reply(request, json_pack("{s:I, s:I, s:b}", "until_ms",
                                         (json_int_t)report->asked.wall_ms, "events_since_ms",
                                         (json_int_t)(dropped_some ? report->first_event_ms : 0),
                                         "stale", report->stale));
    return 0;
}

static void send_batch(struct request *request)
{
    const struct history_report *report = request->state;
    struct error err;
    if ((report->cursor.finished ? send_refusals : send_instances)(request, &err) < 0)
        request_fail(request, &err);
}

static void begin_once_current(struct request *request, const struct error *failure)
{
    struct history_report *report = request->state;
    if (report->begun || !current_usage_is_settled(request, report->asked, failure, &report->stale))
        return;
    report->begun = true;
    send_batch(request);
}

static void history_report_free(struct request *request)
{
    history_cursor_clear(&((struct history_report *)request->state)->cursor);
    request_free_state(request);
}

int handle_history(struct request *request, struct error *err)
{
    json_int_t since_ms = 0;
    if (json_unpack(request->body, "{s:I}", "since_ms", &since_ms) < 0)
        return error_set(err, ERROR_INVALID, "`since_ms` is needed");
    if (request_sees_only_own_jobs(request))
        return error_set(err, ERROR_DENIED,
                         "the history has every user's jobs, which Slurm's PrivateData hides from "
                         "you; ask an administrator");
    struct history_report *report = g_new(struct history_report, 1);
    *report = (struct history_report){clock_now(), since_ms};
    request->state = report;
    request_defer(request, &(struct deferral){begin_once_current, send_batch, history_report_free});
    current_usage_ask(request, report->asked);
    return 0;
}
