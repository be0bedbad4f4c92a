/* Falling back to other pools, and the circuit breaker, on the virtual clock. */
#include "scene.h"

#define COOLDOWN_MS (5 * MINUTE_MS)
#define ONLY_A(count) NODESET("a", count, "", POOL("a"))
#define A_AND_B ONLY_A(8) NODESET("b", 8, "", POOL("b"))
#define TWO_POOLS(settings) CLUSTER NODESET("a", 8, settings, POOL("a") POOL("a2"))

static const struct breaker *breaker(const struct world *world)
{
    static const struct breaker untroubled;
    const struct pool_row *row = model_store_pool(world->store, "a", "a");
    return row ? &row->breaker : &untroubled;
}

static struct world *open_stocked_out(const char *yaml)
{
    struct world *world = scene_open(yaml);
    set_capacity(world, "a", 0);
    return world;
}

/* Leaves the nodeset closed by the refusal of one node, with no job waiting. */
static struct world *open_tripped(const char *yaml)
{
    struct world *world = open_stocked_out(yaml);
    struct model_job *job = SUBMIT(world, .parts = {{"a", 1}});
    RUN_UNTIL(world, job->restarts == 1, 10 * SECOND_MS);
    model_job_cancel(world->slurm, job);
    run_for(world, MINUTE_MS);
    assert_int_equal(breaker(world)->state, BREAKER_UNAVAILABLE);
    assert_int_equal(nodes_in_service(world, "a"), 0);
    return world;
}

TEST(the_next_pool_serves_the_same_nodes)
{
    struct world *world = open_stocked_out(TWO_POOLS(""));
    struct model_job *job = SUBMIT(world, .parts = {{"a", 3}});
    runs_without_a_requeue(world, job);
    assert_int_equal(nodes_of_type(job, "a2"), 3);
    assert_int_equal(nodes_in_service(world, "a"), 8);
    scene_close(world);
}

TEST(a_pool_with_after_waits_its_time)
{
    struct world *world = open_stocked_out(
        CLUSTER NODESET("a", 4, "", POOL("a") POOL_WITH("a2", "subnet: s, after: 15m")));
    struct model_job *job = SUBMIT(world, .parts = {{"a", 2}});
    RUN_WHILE(world, instances_left(world) == 0, 15 * MINUTE_MS);
    RUN_UNTIL(world, job->state == JOB_RUNNING, 2 * MINUTE_MS);
    assert_int_equal(nodes_of_type(job, "a2"), 2);
    scene_close(world);
}

TEST(single_pool_keeps_a_job_in_one_pool)
{
    struct world *world = scene_open(TWO_POOLS("strategy: greedy-all-or-nothing, "));
    set_capacity(world, "a", 2);
    struct model_job *job = SUBMIT(world, .parts = {{"a", 3}});
    runs_without_a_requeue(world, job);
    assert_int_equal(nodes_of_type(job, "a2"), 3);
    assert_int_equal(instances_left(world), 3);
    scene_close(world);
}

TEST(without_single_pool_a_job_mixes_pools)
{
    struct world *world = scene_open(TWO_POOLS("strategy: best-effort, single_pool: false, "));
    set_capacity(world, "a", 2);
    set_capacity(world, "a2", 2);
    struct model_job *job = SUBMIT(world, .parts = {{"a", 3}});
    runs_without_a_requeue(world, job);
    assert_int_equal(nodes_of_type(job, "a"), 2);
    scene_close(world);
}

TEST(single_pool_follows_the_live_nodes)
{
    struct world *world =
        scene_open(CLUSTER NODESET("a", 4, "", POOL_WITH("a", "subnet: [s, s2]")));
    set_capacity(world, "a", 0);
    runs_without_a_requeue(world, SUBMIT(world, .nodes = "a1", .cpus_per_node = 1));
    set_capacity(world, "a", MODEL_AMPLE);
    runs_without_a_requeue(world, SUBMIT(world, .nodes = "a[1-3]", .cpus_per_node = 1));
    assert_string_equal(node(world, "a3")->instance->stock->subnet, "s2");
    scene_close(world);
}

TEST(a_displaced_job_lands_on_the_other_nodeset_at_once)
{
    struct world *world = open_stocked_out(CLUSTER A_AND_B);
    struct model_job *job = SUBMIT(world, .parts = {{NULL, 4}});
    RUN_UNTIL(world, job->restarts == 1, 10 * SECOND_MS);
    assert_false(model_node_in_service(node(world, "a8")));
    assert_true(has_text(node(world, "a8")->reason, "(Code:" STOCKOUT ")freshet: "));
    RUN_UNTIL(world, job->state == JOB_CONFIGURING, 8 * SECOND_MS);
    assert_string_equal(job->node_list, "b[1-4]");
    RUN_UNTIL(world, nodes_in_service(world, "a") == 2, 20 * SECOND_MS);
    scene_close(world);
}

TEST(a_refused_large_job_does_not_shut_out_small_ones)
{
    struct world *world = scene_open(CLUSTER ONLY_A(8));
    set_capacity(world, "a", 3);
    struct model_job *large = SUBMIT(world, .parts = {{"a", 8}});
    RUN_UNTIL(world, large->restarts == 1, 10 * SECOND_MS);
    struct model_job *small = SUBMIT(world, .parts = {{"a", 2}});
    RUN_UNTIL(world, small->state == JOB_RUNNING, 70 * SECOND_MS);
    assert_int_equal(breaker(world)->state, BREAKER_LIMITED);
    assert_int_equal(large->restarts, 1);
    scene_close(world);
}

TEST(a_job_that_fits_nowhere_blocks_nobody)
{
    struct world *world = open_stocked_out(CLUSTER A_AND_B);
    struct model_job *pinned = SUBMIT(world, .parts = {{"a", 2}});
    run_for(world, 35 * SECOND_MS);
    struct model_job *other = SUBMIT(world, .parts = {{"b", 2}});
    RUN_UNTIL(world, other->state == JOB_CONFIGURING, 2 * SECOND_MS);
    assert_true(has_text(pinned->admin_comment, STOCKOUT));
    RUN_WHILE(world, pinned->restarts == 1, 3 * MINUTE_MS);
    scene_close(world);
}

TEST(a_job_submitted_during_a_stockout_is_not_parked_and_backfill_passes_it)
{
    struct world *world = open_tripped(CLUSTER A_AND_B);
    struct model_job *pinned = SUBMIT(world, .parts = {{"a", 2}});
    struct model_job *other = SUBMIT(world, .parts = {{"b", 2}});
    int64_t eligible_s = pinned->eligible_s;
    RUN_UNTIL(world, other->state == JOB_CONFIGURING, 31 * SECOND_MS);
    RUN_UNTIL(world, has_text(pinned->admin_comment, STOCKOUT), 20 * SECOND_MS);
    assert_int_equal(pinned->eligible_s, eligible_s);
    scene_close(world);
}

TEST(a_held_job_is_not_released)
{
    struct world *world = open_stocked_out(CLUSTER A_AND_B);
    struct model_job *job = SUBMIT(world, .parts = {{NULL, 2}});
    RUN_UNTIL(world, job->state == JOB_CONFIGURING, 2 * SECOND_MS);
    model_job_hold(world->slurm, job, true);
    run_for(world, 10 * MINUTE_MS);
    assert_int_equal(job->state, JOB_PENDING);
    set_capacity(world, "a", MODEL_AMPLE);
    model_job_hold(world->slurm, job, false);
    RUN_UNTIL(world, job->state == JOB_RUNNING, MINUTE_MS);
    scene_close(world);
}

TEST(the_cooldown_doubles_up_to_its_limit)
{
    static const int64_t waits_min[] = {5, 10, 20, 30, 30};
    struct world *world = open_stocked_out(CLUSTER ONLY_A(4));
    SUBMIT(world, .parts = {{"a", 1}});
    RUN_UNTIL(world, launch_calls(world) == 1, 10 * SECOND_MS);
    bool jittered = false;
    for (int i = 0; i < (int)G_N_ELEMENTS(waits_min); i++) {
        int64_t refused_ms = now_ms(world), wait_ms = waits_min[i] * MINUTE_MS;
        RUN_UNTIL(world, launch_calls(world) == i + 2, HOUR_MS);
        int64_t waited_ms = now_ms(world) - refused_ms;
        assert_in_range(waited_ms, wait_ms * 8 / 10,
                        MIN(wait_ms * 12 / 10, 30 * MINUTE_MS) + 35 * SECOND_MS);
        jittered |= ABS(waited_ms - wait_ms) > 40 * SECOND_MS;
    }
    assert_true(jittered);
    scene_close(world);
}

TEST(the_probe_fits_the_first_job_and_reopening_is_gradual)
{
    struct world *world = open_tripped(CLUSTER ONLY_A(32));
    set_capacity(world, "a", MODEL_AMPLE);
    struct model_job *first = SUBMIT(world, .parts = {{"a", 3}});
    struct model_job *second = SUBMIT(world, .parts = {{"a", 20}});
    RUN_UNTIL(world, launch_calls(world) == 2, 2 * COOLDOWN_MS);
    assert_int_equal(last_launch(world)->count, 3);
    assert_int_equal(nodes_in_service(world, "a"), 3);
    RUN_UNTIL(world, breaker(world)->state == BREAKER_RECOVERING, MINUTE_MS);
    assert_int_equal(breaker(world)->allowance, 6);
    RUN_UNTIL(world, first->state == JOB_RUNNING && second->state == JOB_RUNNING, 2 * MINUTE_MS);
    RUN_UNTIL(world, nodes_in_service(world, "a") == 32, MINUTE_MS);
    scene_close(world);
}

TEST(a_probe_in_flight_lasts_until_its_deadline)
{
    struct world *world = open_tripped(CLUSTER ONLY_A(4));
    set_capacity(world, "a", MODEL_AMPLE);
    world->cloud->pending_ms = 10 * HOUR_MS;
    world->timeline->faults[FAULT_LAUNCH_PENDING].next = 1;
    struct model_job *job = SUBMIT(world, .parts = {{"a", 2}});
    RUN_UNTIL(world, launch_calls(world) == 2, 2 * COOLDOWN_MS);
    RUN_WHILE(world, breaker(world)->state == BREAKER_PROBING,
              world->slurm->resume_timeout_ms * 8 / 10);
    RUN_UNTIL(world, job->state == JOB_RUNNING, HOUR_MS);
    RUN_UNTIL(world, instances_left(world) == 2, 10 * MINUTE_MS);
    scene_close(world);
}

TEST(with_no_demand_the_nodeset_reopens_on_its_timer)
{
    struct world *world = open_tripped(CLUSTER ONLY_A(4));
    RUN_UNTIL(world, nodes_in_service(world, "a") == 4, 40 * MINUTE_MS);
    assert_int_equal(launch_calls(world), 1);
    scene_close(world);
}

TEST(retry_ends_the_wait)
{
    struct world *world = open_tripped(CLUSTER ONLY_A(4));
    set_capacity(world, "a", MODEL_AMPLE);
    struct model_job *job = SUBMIT(world, .parts = {{"a", 2}});
    struct moment now = timeline_moment(world->timeline);
    assert_int_equal(engine_retry(world->engine, "nowhere", now, NULL), -1);
    assert_int_equal(engine_retry(world->engine, "a", now, NULL), 0);
    world_wake(world);
    RUN_UNTIL(world, job->state == JOB_RUNNING, MINUTE_MS);
    scene_close(world);
}

TEST(a_quota_covers_every_zone_and_does_not_escalate)
{
    struct world *world = scene_open(CLUSTER NODESET(
        "a", 4, "", POOL("a") "{name: far, cloud: aws, template: t, type: a, subnet: s2}"));
    model_cloud_type(world->cloud, "a")->quota = 0;
    SUBMIT(world, .parts = {{"a", 1}});
    run_for(world, MINUTE_MS);
    assert_int_equal(launch_calls(world), 1);
    assert_int_equal(breaker(world)->cause, CAUSE_QUOTA);
    assert_true(has_text(node(world, "a4")->reason, "(Code:VcpuLimitExceeded)"));
    run_for(world, 44 * MINUTE_MS);
    assert_int_equal(launch_calls(world), 5);
    scene_close(world);
}

TEST(throttling_drains_nothing)
{
    struct world *world = scene_open(CLUSTER ONLY_A(4));
    model_cloud_type(world->cloud, "a")->refusal = CAUSE_THROTTLED;
    struct model_job *job = SUBMIT(world, .parts = {{"a", 2}});
    RUN_WHILE(world, nodes_in_service(world, "a") == 4 && job->restarts == 0, 7 * MINUTE_MS);
    assert_in_range(launch_calls(world), 3, 40);
    RUN_WHILE(world, !(node(world, "a4")->flags & NODE_DRAIN), 5 * MINUTE_MS);
    assert_true(has_text(node(world, "a1")->failure, "(Code:RequestLimitExceeded)"));
    model_cloud_type(world->cloud, "a")->refusal = CAUSE_NONE;
    RUN_UNTIL(world, job->state == JOB_RUNNING, 3 * MINUTE_MS);
    scene_close(world);
}

static void is_held_until_a_reload(enum cause cause, bool with_whole_cloud)
{
    struct world *world = scene_open(CLUSTER A_AND_B);
    model_cloud_type(world->cloud, "a")->refusal = cause;
    world->cloud->rejects_credentials = with_whole_cloud;
    struct model_job *job = SUBMIT(world, .parts = {{"a", 4}});
    run_for(world, 10 * MINUTE_MS);
    assert_int_equal(breaker(world)->state, BREAKER_HELD);
    assert_int_equal(breaker(world)->cause, cause);
    assert_int_equal(launch_calls(world), 1);
    assert_int_equal(nodes_in_service(world, "a"), 0);
    assert_int_equal(nodes_in_service(world, "b"), with_whole_cloud ? 0 : 8);
    world->cloud->rejects_credentials = false;
    model_cloud_type(world->cloud, "a")->refusal = CAUSE_NONE;
    world_reload(world, CLUSTER A_AND_B);
    RUN_UNTIL(world, job->state == JOB_RUNNING, MINUTE_MS);
    scene_close(world);
}

TEST(bad_credentials_hold_the_whole_cloud)
{
    is_held_until_a_reload(CAUSE_AUTH, true);
}

TEST(a_bad_configuration_holds_only_its_pool)
{
    is_held_until_a_reload(CAUSE_BAD_CONFIG, false);
    is_held_until_a_reload(CAUSE_AUTH, false);
}

TEST(repeated_boot_failures_close_the_pool)
{
    struct world *world = scene_open(TWO_POOLS("boot_timeout: 1m, "));
    world->timeline->faults[FAULT_NEVER_BOOTS].next = 3;
    struct model_job *job = SUBMIT(world, .parts = {{"a", 1}});
    RUN_UNTIL(world, job->state == JOB_RUNNING, 6 * MINUTE_MS);
    assert_int_equal(breaker(world)->cause, CAUSE_BOOT_FAILURE);
    assert_int_equal(nodes_of_type(job, "a2"), 1);
    assert_int_equal(instances_left(world), 1);
    scene_close(world);
}

static void end_before_registering(enum mishap mishap, enum cause blamed)
{
    struct world *world = scene_open(TWO_POOLS(""));
    world->timeline->faults[FAULT_NEVER_BOOTS].next = 3;
    struct model_job *job = SUBMIT(world, .parts = {{"a", 1}});
    for (guint i = 0; i < 3; i++) {
        RUN_UNTIL(world, world->cloud->instances->len > i, 2 * MINUTE_MS);
        model_cloud_strike(world->cloud, world->cloud->instances->pdata[i], mishap);
    }
    RUN_UNTIL(world, job->state == JOB_RUNNING, 3 * MINUTE_MS);
    assert_int_equal(breaker(world)->cause, blamed);
    assert_int_equal(nodes_of_type(job, "a2"), 1);
    assert_int_equal(was_told(world, "fail to boot"), blamed == CAUSE_BOOT_FAILURE);
    scene_close(world);
}

TEST(instances_that_end_before_they_register_close_the_pool)
{
    end_before_registering(MISHAP_STOPPED, CAUSE_BOOT_FAILURE);
    end_before_registering(MISHAP_PREEMPTED, CAUSE_NO_CAPACITY);
}

TEST(a_job_placed_just_before_the_drain_is_released_too)
{
    struct world *world = scene_open(CLUSTER A_AND_B);
    set_capacity(world, "a", 0);
    SUBMIT(world, .nodes = "a1");
    run_until_sent(world, CHANGE_DRAIN);
    struct model_job *job = SUBMIT(world, .parts = {{NULL, 1}});
    model_jobs_advance(world->slurm);
    RUN_UNTIL(world, job->restarts == 1 && job->state == JOB_CONFIGURING, 20 * SECOND_MS);
    scene_close(world);
}

TEST(running_and_booting_nodes_are_not_drained)
{
    struct world *world = scene_open(CLUSTER ONLY_A(6));
    set_capacity(world, "a", 2);
    runs_without_a_requeue(world, SUBMIT(world, .nodes = "a1"));
    struct model_job *booting = SUBMIT(world, .nodes = "a2");
    RUN_UNTIL(world, instances_left(world) == 2, 5 * SECOND_MS);
    SUBMIT(world, .nodes = "a3");
    runs_without_a_requeue(world, booting);
    assert_int_equal(nodes_in_service(world, "a"), 2);
    scene_close(world);
}

TEST(an_administrators_drain_and_down_outlast_the_breaker)
{
    struct world *world = open_tripped(CLUSTER ONLY_A(4));
    model_slurm_administer(world->slurm, node(world, "a1"), CHANGE_DRAIN);
    model_slurm_administer(world->slurm, node(world, "a2"), CHANGE_DOWN);
    run_for(world, HOUR_MS);
    assert_int_equal(nodes_in_service(world, "a"), 2);
    assert_string_equal(node(world, "a1")->reason, ADMIN_REASON);
    assert_string_equal(node(world, "a2")->reason, ADMIN_REASON);
    scene_close(world);
}

TEST(a_job_that_cannot_be_requeued_waits_and_others_move_off)
{
    struct world *world = open_stocked_out(CLUSTER A_AND_B);
    struct model_job *srun = SUBMIT(world, .nodes = "a1", .cpus_per_node = 1, .no_requeue = true);
    struct model_job *batch = SUBMIT(world, .parts = {{NULL, 1}}, .cpus_per_node = 1);
    RUN_UNTIL(world, batch->state == JOB_RUNNING, MINUTE_MS);
    assert_string_equal(batch->node_list, "b1");
    RUN_WHILE(world, srun->state == JOB_CONFIGURING, 5 * MINUTE_MS);
    set_capacity(world, "a", MODEL_AMPLE);
    runs_without_a_requeue(world, srun);
    scene_close(world);
}

TEST(the_breaker_survives_a_restart)
{
    struct world *world = open_tripped(CLUSTER ONLY_A(4));
    int64_t next_try_ms = breaker(world)->next_try_ms;
    SUBMIT(world, .parts = {{"a", 1}});
    world_start(world);
    RUN_WHILE(world, nodes_in_service(world, "a") == 0, 2 * MINUTE_MS);
    assert_int_equal(breaker(world)->next_try_ms, next_try_ms);
    RUN_UNTIL(world, launch_calls(world) == 2, COOLDOWN_MS);
    scene_close(world);
}

TEST(a_resize_covers_added_nodes_and_forgets_removed_ones)
{
    struct world *world = open_tripped(CLUSTER ONLY_A(4));
    world_reload(world, CLUSTER ONLY_A(6));
    RUN_UNTIL(world, nodes_in_service(world, "a") == 0, 5 * SECOND_MS);
    world_reload(world, CLUSTER ONLY_A(2));
    RUN_UNTIL(world, nodes_in_service(world, "a") == 2, 40 * MINUTE_MS);
    int changes = world->changes;
    RUN_WHILE(world, world->changes == changes, 5 * MINUTE_MS);
    scene_close(world);
}

TEST(switching_the_breaker_off_releases_its_nodes)
{
    struct world *world = open_tripped(CLUSTER ONLY_A(4));
    world_reload(world, CLUSTER_WITH("", "breaker: {enabled: false}") ONLY_A(4));
    RUN_UNTIL(world, nodes_in_service(world, "a") == 4, 5 * SECOND_MS);
    struct model_job *job = SUBMIT(world, .nodes = "a1");
    RUN_WHILE(world, model_node_in_service(node(world, "a4")), 10 * MINUTE_MS);
    assert_in_range(job->restarts, 1, 20);
    scene_close(world);
}

static void set_paused(struct world *world, bool paused)
{
    engine_set_paused(world->engine, paused, timeline_moment(world->timeline));
    world_wake(world);
    run_for(world, 5 * SECOND_MS);
}

TEST(a_pause_stops_launches_and_survives_a_restart)
{
    struct world *world = scene_open(CLUSTER ONLY_A(4));
    struct model_job *running = SUBMIT(world, .nodes = "a1");
    runs_without_a_requeue(world, running);
    set_paused(world, true);
    struct model_job *job = SUBMIT(world, .parts = {{"a", 2}});
    world_start(world);
    RUN_WHILE(world, job->state == JOB_PENDING && running->state == JOB_RUNNING, 40 * MINUTE_MS);
    assert_int_equal(launch_calls(world), 1);
    set_paused(world, false);
    RUN_UNTIL(world, job->state == JOB_RUNNING, MINUTE_MS);
    scene_close(world);
}

TEST(slurm_is_updated_in_batches)
{
    struct world *world = open_tripped(CLUSTER ONLY_A(2000));
    assert_in_range(world->changes, 1, 12);
    scene_close(world);
}

TEST(a_drain_that_lands_during_a_slow_read_is_not_undone)
{
    struct world *world = open_tripped(CLUSTER ONLY_A(4));
    world->slow_read_ms = 10 * SECOND_MS;
    world->timeline->faults[FAULT_READ_SLOW].next = 1;
    world_reload(world, CLUSTER_WITH("", "breaker: {enabled: false}") ONLY_A(4));
    run_for(world, 5 * SECOND_MS);
    model_slurm_administer(world->slurm, node(world, "a1"), CHANGE_DRAIN);
    run_for(world, MINUTE_MS);
    assert_int_equal(nodes_in_service(world, "a"), 3);
    scene_close(world);
}

TEST(a_controller_that_is_always_slow_still_gets_its_updates)
{
    struct world *world = open_stocked_out(CLUSTER A_AND_B);
    world->slow_read_ms = 5 * SECOND_MS;
    world->timeline->faults[FAULT_READ_SLOW].percent = 100;
    struct model_job *job = SUBMIT(world, .parts = {{NULL, 2}});
    RUN_UNTIL(world, job->state == JOB_RUNNING, 3 * MINUTE_MS);
    scene_close(world);
}

TEST(a_job_that_turns_out_to_be_tied_to_a_zone_is_not_launched_twice)
{
    struct world *world =
        scene_open(CLUSTER NODESET("a", 2, "", POOL_WITH("a", "subnet: [s, s2]")));
    runs_without_a_requeue(world, SUBMIT(world, .nodes = "a1", .cpus_per_node = 1));
    world->timeline->faults[FAULT_READ_WITHOUT_JOBS].percent = 100;
    struct model_job *job = SUBMIT(world, .nodes = "a[1-2]", .cpus_per_node = 1);
    RUN_UNTIL(world, node(world, "a2")->flags & NODE_POWERING_UP, 5 * SECOND_MS);
    world->launch_ms = 20 * SECOND_MS;
    RUN_UNTIL(world, launch_calls(world) == 2, 20 * SECOND_MS);
    world->timeline->faults[FAULT_READ_WITHOUT_JOBS].percent = 0;
    runs_without_a_requeue(world, job);
    assert_int_equal(launch_calls(world), 2);
    scene_close(world);
}

TEST(a_job_with_live_nodes_from_a_pool_need_not_wait_for_its_after)
{
    struct world *world = open_stocked_out(
        CLUSTER NODESET("a", 3, "", POOL("a") POOL_WITH("a2", "subnet: s, after: 20s")));
    runs_without_a_requeue(world, SUBMIT(world, .nodes = "a1", .cpus_per_node = 1));
    set_capacity(world, "a", MODEL_AMPLE);
    run_for(world, HOUR_MS);
    struct model_job *tied = SUBMIT(world, .nodes = "a[1-2]", .cpus_per_node = 1);
    struct model_job *untied = SUBMIT(world, .nodes = "a3");
    runs_without_a_requeue(world, tied);
    runs_without_a_requeue(world, untied);
    assert_int_equal(nodes_of_type(tied, "a2"), 2);
    assert_int_equal(nodes_of_type(untied, "a"), 1);
    scene_close(world);
}

/* Leaves a job running that was moved off a1, and still has that in its ExcNodeList. */
static struct model_job *move_a_job(struct world *world)
{
    struct model_job *srun = SUBMIT(world, .nodes = "a1", .cpus_per_node = 1, .no_requeue = true);
    struct model_job *batch = SUBMIT(world, .parts = {{NULL, 1}}, .cpus_per_node = 1);
    RUN_UNTIL(world, batch->state == JOB_RUNNING, MINUTE_MS);
    assert_string_equal(batch->request.excluded_nodes, "a1");
    model_job_cancel(world->slurm, srun);
    run_for(world, 5 * MINUTE_MS);
    return batch;
}

TEST(a_moved_job_gets_its_own_exclusions_back_even_after_it_has_run)
{
    static const char *const configurations[] = {
        CLUSTER A_AND_B, CLUSTER_WITH("", "breaker: {enabled: false}") A_AND_B};
    for (size_t i = 0; i < G_N_ELEMENTS(configurations); i++) {
        struct world *world = open_stocked_out(CLUSTER A_AND_B);
        struct model_job *job = move_a_job(world);
        world_reload(world, configurations[i]);
        model_cloud_strike(world->cloud, node(world, "b1")->instance, MISHAP_PREEMPTED);
        RUN_UNTIL(world, !*job->request.excluded_nodes, 3 * MINUTE_MS);
        scene_close(world);
    }
}

TEST(a_crash_does_not_leave_our_exclusions_on_a_job)
{
    for (int step = 1; step <= 10; step++) {
        struct world *world = open_stocked_out(CLUSTER A_AND_B);
        struct model_job *job = move_a_job(world);
        model_cloud_strike(world->cloud, node(world, "b1")->instance, MISHAP_PREEMPTED);
        RUN_UNTIL(world, job->state == JOB_PENDING, MINUTE_MS);
        world->crash = (struct crash_plan){step, CRASH_AFTER_COMMIT, SECOND_MS};
        RUN_UNTIL(world, !*job->request.excluded_nodes, MINUTE_MS);
        scene_close(world);
    }
}

TEST(the_way_to_a_nodeset_with_no_feature_is_to_exclude_the_one_that_is_out)
{
    struct world *world = open_stocked_out(CLUSTER_WITH("", "breaker: {enabled: false}") A_AND_B);
    EACH (struct model_node, each, world->slurm->nodes)
        each->shape.features = "";
    struct model_job *job = SUBMIT(world, .parts = {{NULL, 1}}, .no_requeue = true);
    run_for(world, 5 * SECOND_MS);
    struct explanation why = {0};
    engine_explain(world->engine, engine_job(world->engine, job->id),
                   timeline_moment(world->timeline), &why);
    assert_string_equal(why.alternative, "b");
    assert_string_equal(why.option, "--exclude=a[1-8]");
    explanation_clear(&why);
    scene_close(world);
}

TEST(a_job_placed_just_before_several_nodesets_are_drained_blames_its_own)
{
    static const char *const nodesets[] = {"a", "b"};
    for (size_t i = 0; i < G_N_ELEMENTS(nodesets); i++) {
        struct world *world = scene_open(CLUSTER A_AND_B);
        run_for(world, 5 * SECOND_MS);
        engine_set_paused(world->engine, true, timeline_moment(world->timeline));
        world_wake(world);
        run_until_sent(world, CHANGE_DRAIN);
        SUBMIT(world, .parts = {{nodesets[i], 1}});
        model_jobs_advance(world->slurm);
        const GPtrArray *rows = world->store->rows[ROW_DISPLACED];
        RUN_UNTIL(world, rows->len == 1, 20 * SECOND_MS);
        assert_string_equal(((struct row *)rows->pdata[0])->as.displaced.nodeset, nodesets[i]);
        scene_close(world);
    }
}

TEST(every_part_of_a_job_placed_just_before_the_drain_is_looked_after)
{
    struct world *world = open_stocked_out(CLUSTER A_AND_B);
    SUBMIT(world, .nodes = "a1");
    run_until_sent(world, CHANGE_DRAIN);
    struct model_job *first = SUBMIT(world, .parts = {{"a", 1}});
    struct model_job *second = SUBMIT(world, .parts = {{"b", 1}});
    first->label = "2+0";
    second->label = "2+1";
    model_jobs_advance(world->slurm);
    /* The model does not requeue parts together. */
    assert_true(model_job_change(world->slurm, second, &(struct slurm_change){CHANGE_JOB_REQUEUE}));
    RUN_UNTIL(world, was_told(world, "letting job 2+1 start at once"), 20 * SECOND_MS);
    scene_close(world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_next_pool_serves_the_same_nodes),
        cmocka_unit_test(a_pool_with_after_waits_its_time),
        cmocka_unit_test(single_pool_keeps_a_job_in_one_pool),
        cmocka_unit_test(without_single_pool_a_job_mixes_pools),
        cmocka_unit_test(single_pool_follows_the_live_nodes),
        cmocka_unit_test(a_displaced_job_lands_on_the_other_nodeset_at_once),
        cmocka_unit_test(a_refused_large_job_does_not_shut_out_small_ones),
        cmocka_unit_test(a_job_that_fits_nowhere_blocks_nobody),
        cmocka_unit_test(a_job_submitted_during_a_stockout_is_not_parked_and_backfill_passes_it),
        cmocka_unit_test(a_held_job_is_not_released),
        cmocka_unit_test(the_cooldown_doubles_up_to_its_limit),
        cmocka_unit_test(the_probe_fits_the_first_job_and_reopening_is_gradual),
        cmocka_unit_test(a_probe_in_flight_lasts_until_its_deadline),
        cmocka_unit_test(with_no_demand_the_nodeset_reopens_on_its_timer),
        cmocka_unit_test(retry_ends_the_wait),
        cmocka_unit_test(a_quota_covers_every_zone_and_does_not_escalate),
        cmocka_unit_test(throttling_drains_nothing),
        cmocka_unit_test(bad_credentials_hold_the_whole_cloud),
        cmocka_unit_test(a_bad_configuration_holds_only_its_pool),
        cmocka_unit_test(repeated_boot_failures_close_the_pool),
        cmocka_unit_test(instances_that_end_before_they_register_close_the_pool),
        cmocka_unit_test(a_job_placed_just_before_the_drain_is_released_too),
        cmocka_unit_test(running_and_booting_nodes_are_not_drained),
        cmocka_unit_test(an_administrators_drain_and_down_outlast_the_breaker),
        cmocka_unit_test(a_job_that_cannot_be_requeued_waits_and_others_move_off),
        cmocka_unit_test(the_breaker_survives_a_restart),
        cmocka_unit_test(a_resize_covers_added_nodes_and_forgets_removed_ones),
        cmocka_unit_test(switching_the_breaker_off_releases_its_nodes),
        cmocka_unit_test(a_pause_stops_launches_and_survives_a_restart),
        cmocka_unit_test(slurm_is_updated_in_batches),
        cmocka_unit_test(a_drain_that_lands_during_a_slow_read_is_not_undone),
        cmocka_unit_test(a_controller_that_is_always_slow_still_gets_its_updates),
        cmocka_unit_test(a_job_that_turns_out_to_be_tied_to_a_zone_is_not_launched_twice),
        cmocka_unit_test(a_job_with_live_nodes_from_a_pool_need_not_wait_for_its_after),
        cmocka_unit_test(a_moved_job_gets_its_own_exclusions_back_even_after_it_has_run),
        cmocka_unit_test(a_crash_does_not_leave_our_exclusions_on_a_job),
        cmocka_unit_test(the_way_to_a_nodeset_with_no_feature_is_to_exclude_the_one_that_is_out),
        cmocka_unit_test(a_job_placed_just_before_several_nodesets_are_drained_blames_its_own),
        cmocka_unit_test(every_part_of_a_job_placed_just_before_the_drain_is_looked_after),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
