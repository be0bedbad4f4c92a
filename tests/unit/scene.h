/* Shorthand for directed scenarios in a simulated world. SCENE_TRACE=1 prints their traces. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "base/each.h"
#include "base/hostlist.h"
#include "sim/faults/invariants.h"

#define CLUSTER_OF(clouds, settings) \
    "cluster: lab\nstate_dir: /var/lib/freshet\nslurm: {conf: /etc/slurm/slurm.conf}\n" \
    "boot: {listen: '127.0.0.1:6830'}\n" settings "\nclouds: {" clouds "}\nnodesets:\n"
#define AWS(settings) "aws: {provider: ec2, region: us-east-1" settings "}"
#define CLUSTER_WITH(cloud, settings) CLUSTER_OF(AWS(cloud), settings)
#define CLUSTER CLUSTER_WITH("", "")
#define NODESET(name, count, settings, pools) \
    "  " name ": {nodes: '" name "[1-" #count "]', cpus: 4, memory: 1G, " settings \
    "pools: [" pools "]}\n"
/* A pool is named after its type. */
#define POOL_WITH(type, settings) \
    "{name: " type ", cloud: aws, template: t, type: " type ", " settings "},"
#define POOL(type) POOL_WITH(type, "subnet: s")

#define STOCKOUT "InsufficientInstanceCapacity"
#define TEST(name) static void name(G_GNUC_UNUSED void **state)

static inline struct world *scene_open(const char *yaml)
{
    struct world *world =
        world_new(yaml, 1, &invariants, g_getenv("SCENE_TRACE") ? g_string_new(NULL) : NULL);
    world_start(world);
    return world;
}

static inline void scene_close(struct world *world)
{
    GString *trace = world->timeline->trace;
    world_free(world);
    if (trace)
        g_string_free(trace, TRUE);
}

static inline void run_for(struct world *world, int64_t duration_ms)
{
    world_run(world, duration_ms);
    if (world->timeline->trace) {
        fputs(world->timeline->trace->str, stderr);
        g_string_truncate(world->timeline->trace, 0);
    }
    if (world->timeline->violation)
        fail_msg("%s", world->timeline->violation);
}

/* In place of a check whose premise the scene breaks on purpose. */
static inline void ignore_rows(struct world *world G_GNUC_UNUSED,
                               const GPtrArray *rows G_GNUC_UNUSED)
{
}

static inline int64_t now_ms(const struct world *world)
{
    return world->timeline->now_ms;
}

#define RUN_UNTIL(world, condition, limit_ms) \
    for (int64_t end_ms = now_ms(world) + (limit_ms); !(condition); run_for(world, 100)) \
        if (now_ms(world) >= end_ms) \
    fail_msg("not in time: %s", #condition)

#define RUN_WHILE(world, condition, duration_ms) \
    for (int64_t end_ms = now_ms(world) + (duration_ms); now_ms(world) < end_ms; \
         run_for(world, 100)) \
    assert_true(condition)

#define SUBMIT(world, ...) model_jobs_submit((world)->slurm, &(struct job_spec){__VA_ARGS__})

static inline struct model_node *node(struct world *world, const char *name)
{
    struct model_node *found = model_slurm_node(world->slurm, name);
    assert_non_null(found);
    return found;
}

static inline void set_capacity(struct world *world, const char *type, int capacity)
{
    model_cloud_stock(world->cloud, type, "s")->capacity = capacity;
}

static inline int launch_calls(const struct world *world)
{
    return (int)world->cloud->launches->len;
}

static inline const struct model_launch *last_launch(const struct world *world)
{
    assert_true(launch_calls(world) > 0);
    return world->cloud->launches->pdata[launch_calls(world) - 1];
}

static inline int instances_left(const struct world *world)
{
    int count = 0;
    EACH (const struct model_instance, instance, world->cloud->instances)
        count += model_instance_exists(instance);
    return count;
}

static inline int instances_terminated(const struct world *world)
{
    int count = 0;
    EACH (const struct model_instance, instance, world->cloud->instances)
        count += instance->terminated;
    return count;
}

static inline int nodes_in_service(const struct world *world, const char *nodeset)
{
    int count = 0;
    EACH (const struct model_node, each, world->slurm->nodes)
        count += g_strcmp0(each->nodeset, nodeset) == 0 && model_node_in_service(each);
    return count;
}

static inline bool is_ready_for_a_job(const struct model_node *each)
{
    return model_node_in_service(each) && each->flags & NODE_POWERED_DOWN;
}

static inline bool has_text(const char *text, const char *part)
{
    return text && strstr(text, part);
}

static inline bool was_told(const struct world *world, const char *part)
{
    EACH (const struct row, row, world->store->rows[ROW_EVENT])
        if (has_text(row->as.event.summary, part))
            return true;
    return false;
}

static inline int nodes_of_type(const struct model_job *job, const char *type)
{
    int count = 0;
    EACH (const struct model_node, each, job->nodes)
        count += each->instance && g_str_equal(each->instance->stock->type, type);
    return count;
}

static inline struct model_job *start_job(struct world *world, const char *nodes)
{
    struct model_job *job = SUBMIT(world, .nodes = nodes);
    RUN_UNTIL(world, job->state == JOB_RUNNING, MINUTE_MS);
    run_for(world, 2 * MINUTE_MS);
    return job;
}

static inline bool is_warned_of(struct world *world, const char *part)
{
    json_auto_t *status = engine_status(world->engine, timeline_moment(world->timeline));
    g_autofree char *warnings = json_dumps(json_object_get(status, "warnings"), 0);
    return has_text(warnings, part);
}

static inline double budget_figure(struct world *world, const char *key)
{
    json_auto_t *status = engine_status(world->engine, timeline_moment(world->timeline));
    return json_number_value(json_object_get(json_object_get(status, "budget"), key));
}

static inline void runs_without_a_requeue(struct world *world, const struct model_job *job)
{
    RUN_UNTIL(world, job->state == JOB_RUNNING, world->slurm->resume_timeout_ms);
    assert_int_equal(job->restarts, 0);
}

static inline void requeue_as_a_watcher(struct world *world, const struct model_job *job)
{
    GPtrArray targets = {(void *[]){(char *)job->label}, 1};
    model_slurm_change(world->slurm, &(struct slurm_change){CHANGE_JOB_EVICT, &targets}, 0);
}

/* Stops while the change is on its way to Slurm. */
static inline void run_until_sent(struct world *world, enum slurm_change_kind kind)
{
    for (int waited_ms = 0; waited_ms < MINUTE_MS; waited_ms++) {
        EACH (const struct flight, flight, world->flights) {
            if (flight->call->kind == CALL_SLURM_CHANGE && flight->call->change.kind == kind)
                return;
        }
        run_for(world, 1);
    }
    fail_msg("no change of kind %d was sent", kind);
}
