#include "sim/world/transcript.h"

#include "base/each.h"
#include "engine/overview.h"
#include "sim/world/model_store.h"

#define MOST_JOBS_EXPLAINED 100

static const char *or_none(const char *text)
{
    return text ? text : "-";
}

static char *join(const GPtrArray *words)
{
    GString *text = g_string_new(NULL);
    for (guint i = 0; words && i < words->len; i++)
        g_string_append_printf(text, "%s%s", i ? "," : "", (char *)words->pdata[i]);
    return g_string_free(text, FALSE);
}

void transcript_change(struct timeline *timeline, const struct slurm_change *change, guint applied)
{
    static const char *const names[] = {
        "address",      "drain",        "down",        "power-down", "force",    "undrain",
        "resume",       "power-up",     "idle",        "keep-warm",  "instance", "uncomment",
        "fence",        "refence",      "unfence",     "requeue",    "start",    "exclude",
        "message",      "comment",      "may-requeue", "priority",   "freeze",   "signal",
        "signal-steps", "signal-shell", "evict",       "cancel"};
    G_STATIC_ASSERT(G_N_ELEMENTS(names) == CHANGE_JOB_CANCEL + 1);
    if (!timeline->trace)
        return;
    g_autofree char *targets = join(change->targets);
    g_autofree char *addresses = join(change->addresses);
    int64_t wait_s = change->start_s ? change->start_s - timeline_wall_s(timeline) : 0;
    timeline_note(timeline, "scontrol: %s %s (%u applied) %s%s +%d s", names[change->kind], targets,
                  applied, addresses, change->text ? change->text : "", (int)wait_s);
}

void transcript_reply(struct timeline *timeline, const struct cloud_request *request,
                      const struct cloud_reply *reply)
{
    if (!timeline->trace)
        return;
    g_autofree char *asked =
        request->op != CLOUD_LAUNCH
            ? join(request->ids)
            : g_strdup_printf("%s/%s %d-%d %.8s", request->pool->nodeset->name, request->pool->name,
                              request->minimum, request->count, request->token);
    g_autoptr(GString) told = g_string_new(reply->pending   ? " pending"
                                           : request->brief ? " in brief"
                                                            : "");
    EACH (const struct cloud_instance, instance, reply->instances)
        if (request->op != CLOUD_LIST || instance->state < CLOUD_STATE_ENDED)
            g_string_append_printf(told, " %s:%d", instance->id, instance->state);
    timeline_note(timeline, "cloud: %s %s ->%s %s", cloud_op_name(request->op), asked, told->str,
                  reply->error.cause ? reply->error.code : "");
}

void transcript_rows(struct timeline *timeline, const GPtrArray *rows)
{
    for (guint i = 0; timeline->trace && i < rows->len; i++) {
        const struct row *row = rows->pdata[i];
        bool event = row->kind == ROW_EVENT;
        g_autofree char *text =
            event && !timeline->whole ? g_strdup(row->as.event.summary) : model_store_describe(row);
        timeline_note(timeline, "%s: %s",
                      event          ? "event"
                      : row->deleted ? "delete"
                                     : "store",
                      text);
    }
}

static char *describe_request(const struct cloud_request *request)
{
    const struct cloud_tags *tags = &request->tags;
    g_autofree char *ids = join(request->ids);
    g_autofree char *names = join(request->names);
    g_autofree char *addresses = join(request->addresses);
    return g_strdup_printf(
        "op=%d cloud=%s tags=%s,%s,%s,%s,%s ids=%s pool=%s token=%s count=%d minimum=%d zone=%s "
        "one_zone=%d names=%s addresses=%s handle=%s",
        request->op, request->cloud->name, or_none(tags->cluster), or_none(tags->owner),
        or_none(tags->nodeset), or_none(tags->pool), or_none(tags->launch), ids,
        or_none(request->pool ? request->pool->name : NULL), or_none(request->token),
        request->count, request->minimum, or_none(request->zone), request->one_zone, names,
        addresses, or_none(request->handle));
}

static char *describe_change(const struct slurm_change *change)
{
    g_autofree char *targets = join(change->targets);
    g_autofree char *addresses = join(change->addresses);
    return g_strdup_printf("kind=%d targets=%s addresses=%s text=%s start_s=%" G_GINT64_FORMAT,
                           change->kind, targets, addresses, or_none(change->text),
                           change->start_s);
}

void transcript_call(struct timeline *timeline, const struct call *call)
{
    if (!timeline->whole)
        return;
    g_autofree char *fields = call->kind == CALL_CLOUD          ? describe_request(&call->cloud)
                              : call->kind == CALL_SLURM_CHANGE ? describe_change(&call->change)
                                                                : NULL;
    timeline_note(timeline, "call %u of kind %d: %s", (unsigned)call->id, call->kind,
                  or_none(fields));
}

void transcript_wake(struct timeline *timeline, int64_t wake_mono_ms)
{
    if (timeline->whole)
        timeline_note(timeline, "step: wakes in %" G_GINT64_FORMAT " ms",
                      wake_mono_ms - timeline->now_ms);
}

/* Takes the answer. */
static void note_answer(struct timeline *timeline, const char *question, json_t *answer)
{
    g_autofree char *text = timeline->whole ? json_dumps(answer, JSON_COMPACT) : NULL;
    if (text)
        timeline_note(timeline, "%s: %s", question, text);
    json_decref(answer);
}

void transcript_questions(struct timeline *timeline, struct engine *engine)
{
    struct moment now = timeline_moment(timeline);
    note_answer(timeline, "status", engine_status(engine, now));
    note_answer(timeline, "why", engine_overview(engine, MOST_JOBS_EXPLAINED, now));
}
