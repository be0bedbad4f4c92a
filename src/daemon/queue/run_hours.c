#include "daemon/queue/run_hours.h"

#include "base/each.h"
#include "daemon/queue/queue_request.h"
#include "queue/runs.h"
#include "store/runs.h"

#define RUNS_PER_BATCH 1024

static void add_to(json_t *object, const char *key, json_int_t more)
{
    json_object_set_new(object, key, json_integer(protocol_get_integer(object, key) + more));
}

void hours_pack(json_t *charge, struct period held, struct period within, int64_t millicores,
                int64_t milligpus)
{
    double length_ms =
        (double)MAX(MIN(held.end_ms, within.end_ms) - MAX(held.start_ms, within.start_ms), 0);
    add_to(charge, "core_ms", (json_int_t)(length_ms * (double)millicores / 1000));
    add_to(charge, "gpu_ms", (json_int_t)(length_ms * (double)milligpus / 1000));
}

/* `charges` is an object, in which runs that need not be told apart have one key. */
static void add_run(const struct run_hours *hours, const struct request *request, json_t *charges,
                    const struct run_row *run)
{
    if (run->started_ms >= hours->within.end_ms ||
        g_hash_table_contains(hours->counted, GUINT_TO_POINTER(run->slurm_id)))
        return;
    struct job_label label = job_label((struct job_name){run->id, run->task});
    g_autofree char *key =
        g_strjoin("\n", hours->each_job ? label.text : "", run->user, run->account, NULL);
    json_t *charge = json_object_get(charges, key);
    if (!charge) {
        charge = request_sees_only_own_jobs(request) && run->uid != request->uid
                     ? json_pack("{s:b}", "hidden", true)
                     : json_pack("{s:s, s:o, s:o, s:o, s:I}", "job", label.text, "name",
                                 protocol_text(run->name), "user", protocol_text(run->user),
                                 "account", protocol_text(run->account), "start_s",
                                 (json_int_t)(run->started_ms / SECOND_MS));
        json_object_set_new_nocheck(charges, key, charge);
    }
    hours_pack(charge, (struct period){run->started_ms, run->ended_ms}, hours->within,
               run->cores * 1000, run->milligpus);
}

json_t *run_hours_next(struct run_hours *hours, const struct request *request, struct error *err)
{
    const struct queue_io *queue_io = queue_for(request, err);
    hours->finished = !queue_io && request->access != ACCESS_ADMIN;
    if (hours->finished)
        return json_array();
    hours->cursor.ended_ms = MAX(hours->cursor.ended_ms, hours->within.start_ms);
    g_autoptr(GPtrArray) rows =
        store_read_runs(request->daemon->store, &hours->cursor, RUNS_PER_BATCH, err);
    if (!rows)
        return NULL;
    /* Those under way go with the last batch, so that none can be in an earlier one too. */
    hours->finished = rows->len < RUNS_PER_BATCH;
    if (hours->finished && queue_io)
        g_ptr_array_extend_and_steal(rows, runs_under_way(queue_io->queue, hours->within.end_ms));
    json_auto_t *by_key = json_object();
    EACH (const struct row, row, rows)
        add_run(hours, request, by_key, &row->as.run);
    json_t *charges = json_array(), *charge;
    const char *key;
    json_object_foreach (by_key, key, charge)
        json_array_append(charges, charge);
    return charges;
}
