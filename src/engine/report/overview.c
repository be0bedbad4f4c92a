/* What the page and the metrics show beyond the status: who waits, and what may be leaking. */
#include "engine/overview.h"
#include "base/protocol.h"
#include "engine/incidents/incidents.h"
#include "engine/instances/instances.h"
#include "engine/jobs/jobs.h"
#include "engine/nodes/nodes.h"
#include "engine/report/report.h"
#include "engine/slurm/slurm.h"

static json_t *time_json(const struct engine *engine, int64_t time_ms)
{
    return protocol_time(time_ms ? time_ms + engine->skew_ms : 0);
}

static json_t *strays_json(const struct cloud *cloud)
{
    int orphans = 0, doubtful = 0, foreign = 0;
    GHashTableIter iter;
    const struct stray *stray;
    g_hash_table_iter_init(&iter, cloud->strays);
    while (g_hash_table_iter_next(&iter, NULL, (void **)&stray))
        ++*(stray->foreign ? &foreign : stray->doubtful ? &doubtful : &orphans);
    return json_pack("{s:i, s:i, s:i}", "orphan", orphans, "doubtful", doubtful, "foreign",
                     foreign);
}

static json_t *cloud_json(const struct engine *engine, const struct cloud *cloud)
{
    int counts[INSTANCE_GONE + 1] = {0}, kept = 0;
    int64_t oldest_discard_ms = engine->now_ms;
    GHashTableIter iter;
    const struct instance *instance;
    g_hash_table_iter_init(&iter, cloud->instances);
    while (g_hash_table_iter_next(&iter, NULL, (void **)&instance)) {
        if (instance_is_kept(&instance->row)) {
            kept++;
            continue;
        }
        counts[instance->row.state]++;
        if (instance->row.state == INSTANCE_TERMINATING)
            oldest_discard_ms =
                MIN(oldest_discard_ms, MAX(instance->discarded_ms, engine->started_ms));
    }
    json_t *instances = json_pack("{s:i}", "kept", kept);
    for (enum instance_state state = 0; state < INSTANCE_GONE; state++)
        json_object_set_new(instances, instance_state_name(state), json_integer(counts[state]));
    return json_pack("{s:o, s:o, s:o, s:o, s:I}", "name", protocol_text(cloud->config->name),
                     "listed", time_json(engine, cloud->listed_ms), "instances", instances,
                     "strays", strays_json(cloud), "longest_termination_s",
                     (json_int_t)((engine->now_ms - oldest_discard_ms) / SECOND_MS));
}

static json_t *counts_json(const int *counts)
{
    return json_pack("{s:i, s:i, s:i}", "pending", counts[JOB_PENDING], "booting",
                     counts[JOB_CONFIGURING], "running",
                     counts[JOB_RUNNING] + counts[JOB_COMPLETING]);
}

/* The queue lists and counts the jobs that it has given to Slurm. */
static json_t *waiting_json(struct engine *engine, int most_jobs, struct moment now)
{
    int records[JOB_ENDED + 1] = {0}, tasks[JOB_ENDED + 1] = {0}, outside[JOB_ENDED + 1] = {0};
    if (engine->slurm->view) {
        EACH_JOB (job, engine->slurm->view) {
            records[job->state]++;
            tasks[job->state] += slurm_job_tasks(job);
            if (!job_is_from_queue(engine, job))
                outside[job->state] += slurm_job_tasks(job);
        }
    }
    json_auto_t *found =
        most_jobs ? engine_search(engine, &(struct job_query){.most = most_jobs}, now) : NULL;
    return json_pack("{s:o, s:o, s:o, s:o}", "counts", counts_json(records), "tasks",
                     counts_json(tasks), "outside_queue", counts_json(outside), "waiting",
                     found ? json_incref(json_object_get(found, "jobs")) : json_array());
}

struct last_read engine_last_read(struct engine *engine, const char *cloud, struct moment now)
{
    engine_set_time(engine, now);
    const struct slurm_link *slurm = engine->slurm;
    if (!cloud)
        return (struct last_read){
            slurm->view && !slurm->view->job_error ? slurm->good_read_ms + engine->skew_ms : 0,
            !slurm->error && slurm_has_answered(engine)};
    const struct cloud *found = engine_cloud(engine, cloud);
    return (struct last_read){engine_wall_ms(engine, found->listed_ms),
                              !found->list_error && cloud_has_answered(engine, found)};
}

json_t *engine_overview(struct engine *engine, int most_jobs, struct moment now)
{
    engine_set_time(engine, now);
    json_t *clouds = json_array();
    EACH (struct cloud, cloud, engine->clouds)
        json_array_append_new(clouds, cloud_json(engine, cloud));
    json_t *slurm = waiting_json(engine, most_jobs, now);
    json_object_set_new(slurm, "read", time_json(engine, engine->slurm->good_read_ms));
    json_t *idle = json_object(), *outdated = json_object();
    EACH (const struct nodeset, nodeset, engine->nodesets) {
        g_autoptr(GPtrArray) names = nodes_idle_too_long(engine, nodeset);
        json_object_set_new(idle, nodeset->config->name, json_integer(names->len));
        g_autoptr(GPtrArray) old = outdated_nodes(engine, nodeset, NULL);
        json_object_set_new(outdated, nodeset->config->name, json_integer(old->len));
    }
    return json_pack("{s:o, s:o, s:o, s:o}", "clouds", clouds, "slurm", slurm, "idle_too_long",
                     idle, "outdated", outdated);
}
