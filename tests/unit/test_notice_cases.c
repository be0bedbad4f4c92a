/* The cloud says that it will take an instance back. */
#include "scene.h"
#include "sim/world/model_notice.h"
#include "sim/world/model_reboot.h"

#define PLAIN CLUSTER NODESET("a", 3, "", POOL("a"))
#define SIGNALLED CLUSTER NODESET("a", 3, "notice_signal: USR1,", POOL("a"))

static struct model_instance *give_notice(struct world *world, const char *name,
                                          enum notice_kind kind, int64_t lead_ms)
{
    struct model_instance *instance = node(world, name)->instance;
    model_notice_give(world, instance, kind, lead_ms);
    return instance;
}

static void assert_why(struct world *world, const struct model_job *job, const char *part)
{
    struct explanation why = {0};
    engine_explain(world->engine, engine_job(world->engine, job->id),
                   timeline_moment(world->timeline), &why);
    if (!has_text(why.summary, part))
        fail_msg("%s", why.summary);
    explanation_clear(&why);
}

static void runs_again(struct world *world, const struct model_job *job, int64_t within_ms)
{
    RUN_UNTIL(world, job->state == JOB_RUNNING && job->restarts == 1, within_ms);
}

TEST(a_spot_notice_signals_the_job_and_it_runs_again_at_once)
{
    struct world *world = scene_open(SIGNALLED);
    struct model_job *job = start_job(world, "a[1-2]"), *other = start_job(world, "a3");
    struct model_instance *instance = give_notice(world, "a1", NOTICE_SPOT, 2 * MINUTE_MS);
    RUN_UNTIL(world, !model_node_in_service(node(world, "a1")), 3 * SECOND_MS);
    RUN_UNTIL(world, job->state == JOB_COMPLETING, 7 * SECOND_MS);
    assert_int_equal(job->signals, 1);
    runs_again(world, job, 90 * SECOND_MS);
    run_for(world, MINUTE_MS);
    assert_why(world, job, "the cloud took the instance back");
    assert_true(instance->terminated && was_told(world, "the cloud takes the instance back at"));
    assert_int_equal(node(world, "a1")->notice.kind, NOTICE_NONE);
    assert_int_equal(other->restarts + other->signals, 0);
    scene_close(world);
}

static struct model_job *start_saving_step(struct world *world, int64_t saves_ms)
{
    struct model_job *job = SUBMIT(world, .nodes = "a1", .step_saves_ms = saves_ms);
    runs_without_a_requeue(world, job);
    give_notice(world, "a1", NOTICE_SPOT, 2 * MINUTE_MS);
    RUN_UNTIL(world, job->step_ends_ms, 5 * SECOND_MS);
    return job;
}

TEST(term_waits_for_a_step_that_saves_but_only_for_half_of_the_notice)
{
    const int64_t saves_s[] = {20, 600}, waits_s[] = {20, 57};
    for (size_t i = 0; i < G_N_ELEMENTS(saves_s); i++) {
        struct world *world = scene_open(SIGNALLED);
        struct model_job *job = start_saving_step(world, saves_s[i] * SECOND_MS);
        RUN_WHILE(world, job->restarts == 0 && job->signals == 1, (waits_s[i] - 1) * SECOND_MS);
        RUN_UNTIL(world, job->restarts == 1, 10 * SECOND_MS);
        assert_int_equal(job->signals, 2);
        runs_again(world, job, 90 * SECOND_MS);
        scene_close(world);
    }
}

TEST(the_watcher_requeues_a_job_that_a_dead_daemon_left_stopped)
{
    struct world *world = scene_open(SIGNALLED);
    struct model_job *job = start_saving_step(world, HOUR_MS);
    RUN_WHILE(world, job->stopped_ms, 30 * SECOND_MS);
    world_kill(world);
    RUN_UNTIL(world, job->restarts == 1, 3 * SECOND_MS);
    scene_close(world);
}

TEST(a_notice_takes_a_warm_node_and_another_instance_keeps_it_warm)
{
    struct world *world = scene_open(CLUSTER NODESET(
        "a", 1, "warm: [{days: mon-sun, from: '00:00', to: '24:00', count: 1}],", POOL("a")));
    struct model_job *job = start_job(world, "a1");
    struct model_instance *instance = give_notice(world, "a1", NOTICE_SPOT, 2 * MINUTE_MS);
    runs_again(world, job, 90 * SECOND_MS);
    assert_true(instance->terminated && node(world, "a1")->instance != instance);
    scene_close(world);
}

TEST(three_notices_close_the_pool_before_the_reruns_start)
{
    struct world *world = scene_open(
        CLUSTER NODESET("a", 6, "", POOL_WITH("a", "subnet: s, market: spot") POOL("b")));
    struct model_job *job = SUBMIT(world, .parts = {{"a", 3}});
    runs_without_a_requeue(world, job);
    assert_int_equal(nodes_of_type(job, "a"), 3);
    EACH (struct model_node, each, job->nodes)
        give_notice(world, each->name, NOTICE_SPOT, 2 * MINUTE_MS);
    RUN_UNTIL(world, was_told(world, "3 instances were taken back"), 5 * SECOND_MS);
    runs_again(world, job, 90 * SECOND_MS);
    assert_int_equal(nodes_of_type(job, "b"), 3);
    scene_close(world);
}

TEST(one_notice_counts_once_through_restarts)
{
    struct world *world = scene_open(
        CLUSTER NODESET("a", 1, "", POOL_WITH("a", "subnet: s, market: spot") POOL("b")));
    struct model_job *job = start_job(world, "a1");
    give_notice(world, "a1", NOTICE_SPOT, 2 * MINUTE_MS);
    for (int i = 0; i < 4; i++) {
        run_for(world, 4 * SECOND_MS);
        world_start(world);
    }
    runs_again(world, job, 90 * SECOND_MS);
    assert_int_equal(nodes_of_type(job, "a"), 1);
    scene_close(world);
}

TEST(a_rerun_that_needs_the_same_node_does_not_wait_out_suspend_timeout)
{
    struct world *world = scene_open(PLAIN);
    world->slurm->suspend_timeout_ms = 10 * MINUTE_MS;
    struct model_job *job = start_job(world, "a1");
    give_notice(world, "a1", NOTICE_SPOT, 2 * MINUTE_MS);
    runs_again(world, job, 90 * SECOND_MS);
    assert_int_equal(node(world, "a1")->notice.kind, NOTICE_NONE);
    scene_close(world);
}

TEST(why_tells_of_a_reclaim_that_came_with_no_notice)
{
    struct world *world =
        scene_open(CLUSTER_WITH("", "breaker: {enabled: false}") NODESET("a", 1, "", POOL("a")));
    struct model_job *job = start_job(world, "a1");
    model_cloud_strike(world->cloud, node(world, "a1")->instance, MISHAP_PREEMPTED);
    runs_again(world, job, 100 * SECOND_MS);
    assert_why(world, job, "the cloud took the instance back");
    scene_close(world);
}

TEST(a_restart_at_any_moment_loses_no_run)
{
    for (int64_t after_ms = 0; after_ms < 8 * SECOND_MS; after_ms += 400) {
        struct world *world = scene_open(SIGNALLED);
        struct model_job *job = start_job(world, "a1");
        give_notice(world, "a1", NOTICE_SPOT, 30 * SECOND_MS);
        run_for(world, after_ms);
        world_start(world);
        runs_again(world, job, 100 * SECOND_MS);
        scene_close(world);
    }
}

TEST(with_the_daemon_down_the_watcher_requeues)
{
    struct world *world = scene_open(SIGNALLED);
    struct model_job *job = start_job(world, "a1");
    world_kill(world);
    give_notice(world, "a1", NOTICE_SPOT, 30 * SECOND_MS);
    RUN_UNTIL(world, job->restarts == 1, 15 * SECOND_MS);
    run_for(world, MINUTE_MS);
    world_start(world);
    runs_again(world, job, 3 * MINUTE_MS);
    scene_close(world);
}

TEST(an_administrators_drain_outlasts_a_notice)
{
    struct world *world = scene_open(PLAIN);
    struct model_job *job = SUBMIT(world, .parts = {{"a", 1}});
    runs_without_a_requeue(world, job);
    model_slurm_administer(world->slurm, node(world, "a1"), CHANGE_DRAIN);
    give_notice(world, "a1", NOTICE_SPOT, 2 * MINUTE_MS);
    runs_again(world, job, MINUTE_MS);
    RUN_WHILE(world, has_text(node(world, "a1")->reason, ADMIN_REASON), 10 * MINUTE_MS);
    assert_false(model_node_in_service(node(world, "a1")));
    scene_close(world);
}

TEST(a_notice_does_not_wait_for_a_rolled_nodes_job)
{
    struct world *world = scene_open(PLAIN);
    struct model_job *job = start_job(world, "a1");
    g_ptr_array_unref(
        engine_roll(world->engine, NULL, ROLL_ALL, timeline_moment(world->timeline), NULL));
    world_wake(world);
    RUN_UNTIL(world, !model_node_in_service(node(world, "a1")), 5 * SECOND_MS);
    give_notice(world, "a1", NOTICE_SPOT, 2 * MINUTE_MS);
    runs_again(world, job, 90 * SECOND_MS);
    assert_why(world, job, "the cloud took the instance back");
    scene_close(world);
}

TEST(a_notice_for_an_earlier_instance_is_ignored)
{
    struct world *world = scene_open(PLAIN);
    struct model_job *job = start_job(world, "a1");
    node(world, "a1")->notice = (struct node_notice){NOTICE_SPOT, true, 1, "i-earlier"};
    RUN_WHILE(world, job->state == JOB_RUNNING && model_node_in_service(node(world, "a1")),
              5 * MINUTE_MS);
    scene_close(world);
}

TEST(a_job_that_cannot_be_requeued_runs_for_as_long_as_it_may)
{
    struct world *world = scene_open(SIGNALLED);
    struct model_job *jobs[] = {
        SUBMIT(world, .nodes = "a1", .cpus_per_node = 1, .no_requeue = true,
               .run_ms = 30 * SECOND_MS),
        SUBMIT(world, .nodes = "a1", .cpus_per_node = 1, .no_requeue = true),
        SUBMIT(world, .nodes = "a1", .cpus_per_node = 1, .no_requeue = true, .interactive = true)};
    runs_without_a_requeue(world, jobs[0]);
    give_notice(world, "a1", NOTICE_SPOT, 2 * MINUTE_MS);
    RUN_UNTIL(world, jobs[1]->end && jobs[2]->end, 2 * MINUTE_MS - MODEL_KILL_WAIT_MS);
    assert_int_equal(jobs[0]->end, END_COMPLETED);
    for (int i = 1; i <= 2; i++)
        assert_true(jobs[i]->end == END_CANCELLED && jobs[i]->signals == 1);
    scene_close(world);
}

TEST(a_node_that_boots_gets_another_instance)
{
    struct world *world = scene_open(PLAIN);
    struct model_job *job = SUBMIT(world, .nodes = "a1", .no_requeue = true);
    run_for(world, 10 * SECOND_MS);
    struct model_instance *first = world->cloud->instances->pdata[0];
    node(world, "a1")->notice = (struct node_notice){NOTICE_SPOT, true, 1, first->id};
    engine_hint(world->engine);
    world_wake(world);
    runs_without_a_requeue(world, job);
    assert_true(first->terminated && node(world, "a1")->instance != first);
    scene_close(world);
}

TEST(before_maintenance_only_jobs_that_end_in_time_start_and_the_rest_leave_late)
{
    struct world *world = scene_open(SIGNALLED);
    struct model_job *job = SUBMIT(world, .nodes = "a1", .cpus_per_node = 1);
    runs_without_a_requeue(world, job);
    int64_t due_ms = now_ms(world) + 2 * HOUR_MS;
    give_notice(world, "a1", NOTICE_MAINTENANCE, 2 * HOUR_MS);
    RUN_UNTIL(world, node(world, "a1")->fenced_s, 5 * SECOND_MS);
    struct model_job *brief = SUBMIT(world, .nodes = "a1", .cpus_per_node = 1, .run_ms = MINUTE_MS,
                                     .time_limit_ms = HOUR_MS);
    struct model_job *endless = SUBMIT(world, .nodes = "a1", .cpus_per_node = 1);
    world_start(world);
    RUN_WHILE(world, job->state == JOB_RUNNING && endless->state == JOB_PENDING,
              due_ms - now_ms(world) - 80 * SECOND_MS);
    assert_int_equal(brief->end, END_COMPLETED);
    RUN_UNTIL(world, job->restarts == 1, 15 * SECOND_MS);
    runs_again(world, job, 90 * SECOND_MS);
    assert_why(world, job, "took the instance back for maintenance");
    runs_without_a_requeue(world, endless);
    scene_close(world);
}

TEST(maintenance_that_is_called_off_disturbs_nothing)
{
    struct world *world = scene_open(PLAIN);
    struct model_job *job = start_job(world, "a1");
    struct model_instance *instance = give_notice(world, "a1", NOTICE_MAINTENANCE, 10 * MINUTE_MS);
    run_for(world, 5 * MINUTE_MS);
    model_notice_withdraw(world, instance);
    RUN_WHILE(world, job->state == JOB_RUNNING, 20 * MINUTE_MS);
    assert_int_equal(node(world, "a1")->fenced_s, 0);
    assert_true(was_told(world, "has taken its notice back"));
    scene_close(world);
}

TEST(a_stopped_job_is_not_left_so_when_its_notice_and_the_daemon_go)
{
    struct world *world = scene_open(SIGNALLED);
    struct model_job *job = start_job(world, "a1");
    struct model_instance *instance = give_notice(world, "a1", NOTICE_MAINTENANCE, 2 * MINUTE_MS);
    RUN_UNTIL(world, job->stopped_ms, MINUTE_MS);
    world_kill(world);
    model_notice_withdraw(world, instance);
    run_for(world, 10 * MINUTE_MS);
    world_start(world);
    RUN_UNTIL(world, job->restarts == 1, 5 * SECOND_MS);
    runs_again(world, job, 90 * SECOND_MS);
    scene_close(world);
}

TEST(an_idle_static_node_is_replaced_ahead_of_its_maintenance)
{
    struct world *world = scene_open(CLUSTER NODESET("a", 1, "static: 1,", POOL("a")));
    run_for(world, 2 * MINUTE_MS);
    struct model_instance *instance = give_notice(world, "a1", NOTICE_MAINTENANCE, 48 * HOUR_MS);
    run_for(world, 2 * MINUTE_MS);
    assert_true(instance->terminated && model_node_works(node(world, "a1")));
    assert_int_equal(node(world, "a1")->fenced_s, 0);
    scene_close(world);
}

TEST(a_job_that_outlasts_its_block_leaves_in_time)
{
    struct world *world = scene_open(CLUSTER NODESET(
        "a", 1, "", POOL_WITH("a", "subnet: s, market: capacity-block, reservation: r") POOL("b")));
    int64_t wall_ms = timeline_moment(world->timeline).wall_ms;
    model_cloud_type(world->cloud, "a")->reservation =
        (struct cloud_reservation){.start_ms = wall_ms,
                                   .end_ms = wall_ms + 2 * HOUR_MS,
                                   .reclaim_ms = wall_ms + HOUR_MS,
                                   .total = 1};
    /* The model enforces no time limit, like a site whose administrator has raised it. */
    struct model_job *job = SUBMIT(world, .nodes = "a1", .time_limit_ms = MINUTE_MS);
    RUN_WHILE(world, job->restarts == 0, HOUR_MS - 80 * SECOND_MS);
    assert_int_equal(nodes_of_type(job, "a"), 1);
    RUN_UNTIL(world, job->restarts == 1, 10 * SECOND_MS);
    runs_again(world, job, 2 * MINUTE_MS);
    assert_int_equal(nodes_of_type(job, "b"), 1);
    assert_why(world, job, "at the end of its reservation");
    scene_close(world);
}

TEST(a_flood_of_hints_brings_a_read_a_second)
{
    struct world *world = scene_open(PLAIN);
    run_for(world, MINUTE_MS);
    int reads = world->reads;
    for (int i = 0; i < 1000; i++, run_for(world, 10)) {
        if (engine_hint(world->engine))
            world_wake(world);
    }
    assert_in_range(world->reads - reads, 5, 11);
    scene_close(world);
}

TEST(an_observer_only_tells)
{
    struct world *world = scene_open(SIGNALLED);
    struct model_job *job = start_job(world, "a1");
    world->observe = true;
    world_start(world);
    run_for(world, MINUTE_MS);
    give_notice(world, "a1", NOTICE_SPOT, 2 * MINUTE_MS);
    RUN_WHILE(world, job->state == JOB_RUNNING && !job->stopped_ms, 9 * SECOND_MS);
    assert_true(was_told(world, "the cloud takes the instance back at"));
    scene_close(world);
}

/* a1 registers while the power-down that its spot notice has led to is on its way to Slurm. */
static struct model_instance *register_at_the_last_moment(struct world *world)
{
    struct model_instance *instance = world->cloud->instances->pdata[0];
    instance->notice = (struct model_notice){NOTICE_SPOT};
    node(world, "a1")->notice = (struct node_notice){NOTICE_SPOT, true, 1, instance->id};
    engine_hint(world->engine);
    world_wake(world);
    run_until_sent(world, CHANGE_POWER_DOWN_FORCE);
    model_slurm_register(world->slurm, node(world, "a1"), instance);
    return instance;
}

TEST(a_boot_that_ends_between_the_read_and_the_power_down_is_an_excused_race)
{
    struct world *world = scene_open(PLAIN);
    world->slurm->modern = world->slurm->requeues_at_boot = true;
    world->max_boot_ms = world->min_boot_ms = MINUTE_MS;
    /* Or the instance would be gone before the power-down. */
    world->timeline->faults[FAULT_TERMINATE_IGNORED].next = 1;
    SUBMIT(world, .nodes = "a1", .no_requeue = true);
    run_for(world, 30 * SECOND_MS);
    register_at_the_last_moment(world);
    RUN_UNTIL(world, instances_left(world) == 0, 10 * MINUTE_MS);
    scene_close(world);
}

TEST(no_reboot_is_waited_for_on_an_instance_that_was_let_go_as_it_booted)
{
    struct world *world = scene_open(PLAIN);
    world->max_boot_ms = world->min_boot_ms = MINUTE_MS;
    struct model_job *job = SUBMIT(world, .nodes = "a[1-2]");
    run_for(world, 30 * SECOND_MS);
    world->timeline->faults[FAULT_TERMINATE_IGNORED].next = 1;
    world->timeline->faults[FAULT_CHANGE_HALF_APPLIED].next = 1;
    model_reboot_request(world->slurm, node(world, "a1"), true, MINUTE_MS);
    struct model_instance *first = register_at_the_last_moment(world);
    runs_again(world, job, 5 * MINUTE_MS);
    assert_true(first->terminated);
    scene_close(world);
}

TEST(a_dead_node_is_drained_for_the_notice_of_the_instance_that_has_its_address)
{
    struct world *world = scene_open(PLAIN);
    struct model_job *job = start_job(world, "a1");
    world_kill(world);
    model_cloud_strike(world->cloud, node(world, "a1")->instance, MISHAP_VANISHED);
    struct model_instance *next = model_cloud_plant(
        world->cloud, "aws", &(struct cloud_tags){"lab", WORLD_OWNER, "a", "a", "forgotten"});
    node(world, "a1")->address = next->address;
    world_lose_database(world);
    world_start(world);
    RUN_UNTIL(world, was_told(world, "is the instance of a1"), 10 * SECOND_MS);
    next->node = g_strdup("a1");
    model_notice_give(world, next, NOTICE_SPOT, 2 * MINUTE_MS);
    RUN_UNTIL(world, !model_node_in_service(node(world, "a1")), 5 * SECOND_MS);
    runs_again(world, job, 10 * MINUTE_MS);
    scene_close(world);
}

TEST(a_job_that_starts_on_an_instance_that_is_being_terminated_runs_again)
{
    struct world *world = scene_open(PLAIN);
    world->max_boot_ms = world->min_boot_ms = MINUTE_MS;
    struct model_job *job = SUBMIT(world, .nodes = "a1");
    run_for(world, 30 * SECOND_MS);
    world->timeline->faults[FAULT_CHANGE_HALF_APPLIED].next = 3;
    world->timeline->faults[FAULT_TERMINATE_IGNORED].next = 3;
    register_at_the_last_moment(world);
    RUN_UNTIL(world, job->state == JOB_RUNNING, 2 * SECOND_MS);
    runs_again(world, job, 5 * MINUTE_MS);
    scene_close(world);
}

/* Its new requeue delay happens to end when the last one did, and so passes for ours. */
TEST(a_job_that_was_requeued_again_unseen_is_not_released_at_once)
{
    struct world *world = scene_open(PLAIN);
    struct model_job *job = start_job(world, "a1");
    give_notice(world, "a1", NOTICE_SPOT, 2 * MINUTE_MS);
    RUN_UNTIL(world, job->state == JOB_PENDING, MINUTE_MS);
    int64_t eligible_s = job->eligible_s;
    runs_again(world, job, 90 * SECOND_MS);
    requeue_as_a_watcher(world, job);
    RUN_UNTIL(world, job->state == JOB_PENDING, MINUTE_MS);
    job->eligible_s = eligible_s;
    engine_nudge(world->engine);
    world_wake(world);
    RUN_UNTIL(world, job->state == JOB_RUNNING, 3 * MINUTE_MS);
    assert_int_equal(job->restarts, 2);
    scene_close(world);
}

TEST(a_job_that_every_read_finds_pending_pauses_after_each_requeue)
{
    struct world *world = scene_open(PLAIN);
    struct model_job *job = start_job(world, "a1");
    give_notice(world, "a1", NOTICE_SPOT, 2 * MINUTE_MS);
    RUN_UNTIL(world, job->state == JOB_PENDING, MINUTE_MS);
    int64_t eligible_s = job->eligible_s;
    RUN_UNTIL(world, job->eligible_s != eligible_s, MINUTE_MS);
    world->timeline->faults[FAULT_READ_FAILS].percent = 100;
    RUN_UNTIL(world, job->state == JOB_RUNNING, 2 * MINUTE_MS);
    requeue_as_a_watcher(world, job);
    RUN_UNTIL(world, job->state == JOB_PENDING, MINUTE_MS);
    world->timeline->faults[FAULT_READ_FAILS].percent = 0;
    job->eligible_s = eligible_s;
    RUN_UNTIL(world, was_told(world, "Slurm can be read again"), MINUTE_MS);
    RUN_WHILE(world, job->eligible_s == eligible_s, 2 * SECOND_MS);
    RUN_UNTIL(world, job->state == JOB_RUNNING, 3 * MINUTE_MS);
    assert_int_equal(job->restarts, 2);
    scene_close(world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_spot_notice_signals_the_job_and_it_runs_again_at_once),
        cmocka_unit_test(term_waits_for_a_step_that_saves_but_only_for_half_of_the_notice),
        cmocka_unit_test(the_watcher_requeues_a_job_that_a_dead_daemon_left_stopped),
        cmocka_unit_test(a_notice_takes_a_warm_node_and_another_instance_keeps_it_warm),
        cmocka_unit_test(three_notices_close_the_pool_before_the_reruns_start),
        cmocka_unit_test(one_notice_counts_once_through_restarts),
        cmocka_unit_test(a_rerun_that_needs_the_same_node_does_not_wait_out_suspend_timeout),
        cmocka_unit_test(why_tells_of_a_reclaim_that_came_with_no_notice),
        cmocka_unit_test(a_restart_at_any_moment_loses_no_run),
        cmocka_unit_test(with_the_daemon_down_the_watcher_requeues),
        cmocka_unit_test(an_administrators_drain_outlasts_a_notice),
        cmocka_unit_test(a_notice_does_not_wait_for_a_rolled_nodes_job),
        cmocka_unit_test(a_notice_for_an_earlier_instance_is_ignored),
        cmocka_unit_test(a_job_that_cannot_be_requeued_runs_for_as_long_as_it_may),
        cmocka_unit_test(a_node_that_boots_gets_another_instance),
        cmocka_unit_test(
            before_maintenance_only_jobs_that_end_in_time_start_and_the_rest_leave_late),
        cmocka_unit_test(maintenance_that_is_called_off_disturbs_nothing),
        cmocka_unit_test(a_stopped_job_is_not_left_so_when_its_notice_and_the_daemon_go),
        cmocka_unit_test(an_idle_static_node_is_replaced_ahead_of_its_maintenance),
        cmocka_unit_test(a_job_that_outlasts_its_block_leaves_in_time),
        cmocka_unit_test(a_flood_of_hints_brings_a_read_a_second),
        cmocka_unit_test(an_observer_only_tells),
        cmocka_unit_test(a_boot_that_ends_between_the_read_and_the_power_down_is_an_excused_race),
        cmocka_unit_test(no_reboot_is_waited_for_on_an_instance_that_was_let_go_as_it_booted),
        cmocka_unit_test(
            a_dead_node_is_drained_for_the_notice_of_the_instance_that_has_its_address),
        cmocka_unit_test(a_job_that_starts_on_an_instance_that_is_being_terminated_runs_again),
        cmocka_unit_test(a_job_that_was_requeued_again_unseen_is_not_released_at_once),
        cmocka_unit_test(a_job_that_every_read_finds_pending_pauses_after_each_requeue),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
