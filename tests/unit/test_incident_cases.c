/* What people are told, and when, on the virtual clock. */
#include "scene.h"
#include "sim/world/model_boot.h"

#define ONE(top, settings) CLUSTER_WITH("", top) NODESET("a", 4, settings, POOL("a"))
#define PRICED(budget) \
    CLUSTER_WITH("", "budget: {per_month: " budget "}") \
    NODESET("a", 4, "", POOL_WITH("a", "subnet: s, price: 60"))

static const struct cloud_tags forgotten = {"lab", WORLD_OWNER, "a", "a", "forgotten"};

/* "+" for each beginning and "-" for each end, of that kind or with NULL of any. */
static bool told(const struct world *world, const char *kind, const char *expected)
{
    g_autoptr(GString) story = g_string_new(NULL);
    EACH (const struct row, row, world->store->rows[ROW_EVENT]) {
        const struct event_row *event = &row->as.event;
        if (event->incident && (!kind || g_str_equal(event->kind, kind)))
            g_string_append_c(story, event->warning ? '+' : '-');
    }
    return g_str_equal(story->str, expected);
}

static void run_with_restarts(struct world *world, int64_t duration_ms)
{
    for (; duration_ms > 0; duration_ms -= 7 * MINUTE_MS) {
        world_start(world);
        run_for(world, MIN(duration_ms, 7 * MINUTE_MS));
    }
}

TEST(a_pool_that_is_probed_again_and_again_is_one_incident)
{
    static const struct {
        const char *kind;
        enum cause refusal;
        int capacity, boot_failure_percent;
        const char *yaml;
    } cases[] = {
        {"pool-held", CAUSE_BAD_CONFIG, 4, 0, ONE("", "")},
        {"pool-held", CAUSE_AUTH, 4, 0, ONE("breaker: {enabled: false}", "")},
        {"stockout", CAUSE_NONE, 0, 0, ONE("", "")},
        {"stockout", CAUSE_THROTTLED, 4, 0, ONE("", "")},
        {"boot-failing", CAUSE_NONE, 4, 100, ONE("", "")},
        {"boot-failing", CAUSE_NONE, 4, 100, ONE("breaker: {enabled: false}", "")},
        {"stockout", CAUSE_NONE, 0, 0, ONE("breaker: {enabled: false}", "")},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct world *world = scene_open(cases[i].yaml);
        model_cloud_type(world->cloud, "a")->refusal = cases[i].refusal;
        set_capacity(world, "a", cases[i].capacity);
        world->timeline->faults[FAULT_NEVER_BOOTS].percent = cases[i].boot_failure_percent;
        struct model_job *job = SUBMIT(world, .parts = {{"a", 3}});
        run_for(world, HOUR_MS);
        run_with_restarts(world, 2 * HOUR_MS);
        if (!told(world, cases[i].kind, "+") || !told(world, NULL, "+"))
            fail_msg("case %zu was not told once", i);

        model_cloud_type(world->cloud, "a")->refusal = CAUSE_NONE;
        set_capacity(world, "a", 4);
        world->timeline->faults[FAULT_NEVER_BOOTS].percent = 0;
        RUN_UNTIL(world, job->state == JOB_RUNNING, 2 * HOUR_MS);
        run_for(world, MINUTE_MS);
        assert_true(told(world, NULL, "+-") && was_told(world, "pool a/a works again"));
        scene_close(world);
    }
}

TEST(reported_failures_are_one_incident_and_a_kept_instance_is_none)
{
#define KEEPING(top) \
    "cluster: lab\nstate_dir: /s\nslurm: {conf: /c}\nboot: {listen: '127.0.0.1:1', keep_failed: " \
    "45m}\n" top "\nclouds: {" AWS("") "}\nnodesets:\n" NODESET("a", 4, "", POOL("a"))
    static const char *const sites[] = {ONE("", ""), ONE("breaker: {enabled: false}", ""),
                                        KEEPING(""), KEEPING("breaker: {enabled: false}")};
    for (size_t i = 0; i < G_N_ELEMENTS(sites); i++) {
        struct world *world = scene_open(sites[i]);
        world->timeline->faults[FAULT_SETUP_FAILS].percent = 100;
        struct model_job *job = SUBMIT(world, .parts = {{"a", 1}});
        RUN_UNTIL(world, told(world, "boot-failing", "+"), 10 * MINUTE_MS);
        assert_true(was_told(world, "with status 32); see freshet console i-"));
        run_for(world, HOUR_MS);
        run_with_restarts(world, HOUR_MS);
        world->timeline->faults[FAULT_SETUP_FAILS].percent = 0;
        RUN_UNTIL(world, job->state == JOB_RUNNING, HOUR_MS);
        run_for(world, MINUTE_MS);
        assert_true(told(world, NULL, "+-") && was_told(world, "pool a/a works again"));
        run_for(world, 2 * HOUR_MS);
        assert_true(told(world, NULL, "+-") && !was_told(world, MODEL_BOOT_OUTPUT));
        scene_close(world);
    }
}

TEST(a_broken_setup_is_one_incident_however_many_pools_it_closes)
{
    struct world *world = scene_open(CLUSTER NODESET("a", 2, "", POOL("a") POOL("b") POOL("c")));
    world->timeline->faults[FAULT_SETUP_FAILS].percent = 100;
    struct model_job *job = SUBMIT(world, .parts = {{"a", 1}});
    run_with_restarts(world, HOUR_MS);
    assert_true(was_told(world, "pool a/c is unavailable") && told(world, NULL, "+"));
    world->timeline->faults[FAULT_SETUP_FAILS].percent = 0;
    RUN_UNTIL(world, job->state == JOB_RUNNING, HOUR_MS);
    scene_close(world);
}

static void reclaim_for(struct world *world, const struct model_job *job, int64_t duration_ms)
{
    for (; duration_ms > 0; duration_ms -= MINUTE_MS) {
        const struct model_node *first = job->state == JOB_RUNNING ? job->nodes->pdata[0] : NULL;
        if (first && first->instance && model_instance_works(first->instance))
            model_cloud_strike(world->cloud, first->instance, MISHAP_PREEMPTED);
        if (duration_ms % (10 * MINUTE_MS) == 0)
            world_start(world);
        run_for(world, MINUTE_MS);
    }
}

TEST(a_pool_that_keeps_taking_instances_back_is_one_incident)
{
    struct world *world =
        scene_open(CLUSTER NODESET("a", 4, "", POOL_WITH("a", "subnet: s, market: spot")));
    struct model_job *job = SUBMIT(world, .parts = {{"a", 1}});
    reclaim_for(world, job, 10 * MINUTE_MS);
    assert_true(was_told(world, "no lasting spot"));
    run_for(world, 2 * HOUR_MS);
    assert_true(told(world, NULL, ""));
    reclaim_for(world, job, 5 * HOUR_MS);
    assert_true(told(world, "reclaiming", "+") && told(world, NULL, "+"));
    run_with_restarts(world, 2 * HOUR_MS);
    assert_true(told(world, NULL, "+-"));
    scene_close(world);
}

TEST(groups_that_cannot_be_deleted_are_one_incident)
{
    struct world *world = scene_open(
        CLUSTER NODESET("a", 4, "", POOL_WITH("a", "subnet: s, placement_per_job: true")));
    struct model_job *job = start_job(world, "a[1-2]");
    world->timeline->faults[FAULT_GROUP_FAILS].percent = 100;
    model_job_cancel(world->slurm, job);
    run_with_restarts(world, 25 * MINUTE_MS);
    assert_true(told(world, NULL, ""));
    run_with_restarts(world, 2 * HOUR_MS);
    assert_true(told(world, "groups-stuck", "+") && told(world, NULL, "+"));
    world->timeline->faults[FAULT_GROUP_FAILS].percent = 0;
    run_for(world, 10 * MINUTE_MS);
    assert_true(told(world, NULL, "+-") && world->cloud->groups->len == 0);
    scene_close(world);
}

TEST(warm_nodes_are_not_idle_too_long_in_their_hours_or_just_after)
{
    struct world *world = scene_open(ONE("timezone: UTC", "warm: [{count: 2}], "));
    run_with_restarts(world, 2 * HOUR_MS);
    assert_int_equal(instances_left(world), 2);
    world_reload(world, ONE("", ""));
    RUN_UNTIL(world, instances_left(world) == 0, HOUR_MS);
    assert_true(told(world, NULL, ""));
    scene_close(world);
}

TEST(a_short_stockout_needs_nobody)
{
    struct world *world = scene_open(ONE("", ""));
    set_capacity(world, "a", 0);
    struct model_job *job = SUBMIT(world, .nodes = "a1");
    run_for(world, 10 * MINUTE_MS);
    model_job_cancel(world->slurm, job);
    run_for(world, 2 * HOUR_MS);
    assert_true(told(world, NULL, ""));
    assert_int_equal(world->store->rows[ROW_INCIDENT]->len, 0);
    scene_close(world);
}

TEST(a_pool_that_nobody_asks_is_not_said_to_work)
{
    struct world *world = scene_open(ONE("", ""));
    model_cloud_type(world->cloud, "a")->refusal = CAUSE_BAD_CONFIG;
    struct model_job *job = SUBMIT(world, .nodes = "a1");
    RUN_UNTIL(world, told(world, "pool-held", "+"), MINUTE_MS);
    model_job_cancel(world->slurm, job);
    run_with_restarts(world, HOUR_MS);
    assert_true(told(world, NULL, "+"));
    run_with_restarts(world, HOUR_MS);
    assert_true(told(world, NULL, "+-") && was_told(world, "has not shown that it works"));
    scene_close(world);
}

TEST(bad_credentials_are_one_incident_however_many_pools_they_hold)
{
    struct world *world =
        scene_open(CLUSTER NODESET("a", 2, "", POOL("a")) NODESET("b", 2, "", POOL("b") POOL("c")));
    world->cloud->rejects_credentials = true;
    struct model_job *job = SUBMIT(world, .nodes = "b1");
    run_with_restarts(world, HOUR_MS);
    assert_true(told(world, NULL, "+"));
    world->cloud->rejects_credentials = false;
    RUN_UNTIL(world, job->state == JOB_RUNNING, HOUR_MS);
    run_for(world, MINUTE_MS);
    assert_true(told(world, NULL, "+-"));
    run_for(world, 2 * HOUR_MS);
    assert_true(told(world, NULL, "+-"));
    scene_close(world);
}

TEST(an_incident_ends_when_its_pool_is_removed)
{
    struct world *world = scene_open(ONE("", ""));
    model_cloud_type(world->cloud, "a")->refusal = CAUSE_BAD_CONFIG;
    SUBMIT(world, .nodes = "a1");
    RUN_UNTIL(world, told(world, "pool-held", "+"), MINUTE_MS);
    world_reload(world, CLUSTER NODESET("a", 4, "", POOL("b")));
    run_for(world, SECOND_MS);
    assert_true(told(world, NULL, "+-") && was_told(world, "a/a is no longer in the config"));
    scene_close(world);
}

TEST(a_thousand_strays_are_one_incident_until_they_are_known_to_be_gone)
{
    struct world *world = scene_open(ONE("", ""));
    world->timeline->faults[FAULT_TERMINATE_FAILS].percent = 100;
    for (int i = 0; i < 1000; i++)
        model_cloud_plant(world->cloud, "aws", &forgotten);
    RUN_UNTIL(world, told(world, "stray", "+"), 5 * MINUTE_MS);
    assert_true(was_told(world, "aws has 1000 instances with our tags"));
    run_with_restarts(world, 20 * MINUTE_MS);
    assert_true(told(world, NULL, "+"));
    run_with_restarts(world, 20 * MINUTE_MS);
    assert_true(told(world, "termination-stuck", "+") && told(world, "stray", "+"));
    world->timeline->faults[FAULT_TERMINATE_FAILS].percent = 0;
    run_for(world, 10 * MINUTE_MS);
    assert_true(told(world, NULL, "++--"));
    scene_close(world);
}

TEST(a_cloud_that_cannot_be_listed_ends_no_stray)
{
    struct world *world = scene_open(ONE("", ""));
    model_cloud_plant(world->cloud, "aws", &(struct cloud_tags){"lab", "another"});
    RUN_UNTIL(world, told(world, "foreign-stray", "+"), MINUTE_MS);
    world->timeline->faults[FAULT_LIST_FAILS].percent = 100;
    run_with_restarts(world, 9 * MINUTE_MS);
    assert_true(told(world, "cloud-unreadable", ""));
    run_with_restarts(world, 2 * HOUR_MS);
    world->timeline->faults[FAULT_LIST_FAILS].percent = 0;
    run_for(world, 5 * MINUTE_MS);
    assert_true(told(world, "cloud-unreadable", "+-") && told(world, "foreign-stray", "+"));
    scene_close(world);
}

TEST(neither_downtime_nor_a_clock_jump_makes_a_hiccup_long)
{
    struct world *world = scene_open(ONE("", ""));
    world->timeline->faults[FAULT_READ_FAILS].percent = 100;
    run_for(world, MINUTE_MS);
    world->timeline->wall_offset_ms += HOUR_MS;
    run_for(world, MINUTE_MS);
    run_with_restarts(world, 5 * MINUTE_MS);
    world_kill(world);
    run_for(world, HOUR_MS);
    run_with_restarts(world, MINUTE_MS);
    world->timeline->faults[FAULT_READ_FAILS].percent = 0;
    run_for(world, 5 * MINUTE_MS);
    assert_true(told(world, NULL, ""));
    scene_close(world);
}

TEST(the_budget_is_told_near_its_end_and_at_it)
{
    struct world *world = scene_open(PRICED("100"));
    SUBMIT(world, .nodes = "a1");
    run_with_restarts(world, 88 * MINUTE_MS);
    assert_true(told(world, NULL, ""));
    run_with_restarts(world, 10 * MINUTE_MS);
    assert_true(told(world, "budget-low", "+") && told(world, NULL, "+"));
    run_with_restarts(world, 10 * MINUTE_MS);
    assert_true(told(world, "budget-spent", "+") && told(world, NULL, "++"));
    world_reload(world, PRICED("1000"));
    run_for(world, SECOND_MS);
    assert_true(told(world, NULL, "++--"));
    scene_close(world);
}

TEST(a_node_is_idle_too_long_only_if_it_has_no_work_and_is_not_static)
{
    struct world *world = scene_open(ONE("", "idle: 2m, static: a1, "));
    world->slurm->suspend_time_ms = 100 * HOUR_MS;
    for (int minute = 0; minute < 10; minute++) {
        SUBMIT(world, .nodes = "a[2-3]", .run_ms = SECOND_MS); /* too short for most reads */
        run_for(world, MINUTE_MS);
    }
    run_with_restarts(world, 2 * MINUTE_MS);
    assert_true(told(world, NULL, ""));
    run_with_restarts(world, 2 * MINUTE_MS);
    assert_true(told(world, "idle-node", "+") && was_told(world, "a[2-3]: still up"));
    /* As a restart of 22.05's controller does. */
    node(world, "a2")->busy_ms = node(world, "a3")->busy_ms = now_ms(world);
    run_for(world, MINUTE_MS);
    world->timeline->faults[FAULT_READ_FAILS].percent = 100;
    run_with_restarts(world, 5 * MINUTE_MS);
    assert_true(told(world, NULL, "+"));
    world->timeline->faults[FAULT_READ_FAILS].percent = 0;
    world->slurm->suspend_time_ms = 2 * MINUTE_MS;
    RUN_UNTIL(world, told(world, NULL, "+-"), 2 * MINUTE_MS);
    scene_close(world);
}

TEST(srun_hears_of_each_cause_once_and_a_batch_job_of_none)
{
    struct world *world = scene_open(ONE("", ""));
    set_capacity(world, "a", 0);
    struct model_job *srun = SUBMIT(world, .nodes = "a1", .no_requeue = true, .interactive = true);
    struct model_job *batch = SUBMIT(world, .nodes = "a2", .no_requeue = true);
    run_for(world, MINUTE_MS);
    run_with_restarts(world, MINUTE_MS);
    assert_int_equal(srun->messages, 1);
    assert_true(has_text(srun->last_message, "the cloud has no a in s"));
    set_capacity(world, "a", 4);
    RUN_UNTIL(world, srun->state == JOB_RUNNING, 2 * MINUTE_MS);
    assert_int_equal(srun->messages, 2);
    assert_true(has_text(srun->last_message, "booting"));
    assert_int_equal(batch->messages, 0);
    scene_close(world);
}

TEST(srun_hears_why_before_its_node_is_failed)
{
    for (int boots = 0; boots < 2; boots++) {
        struct world *world = scene_open(ONE("", "boot_timeout: 1m, "));
        model_cloud_type(world->cloud, "a")->refusal = boots ? CAUSE_NONE : CAUSE_BAD_CONFIG;
        world->timeline->faults[FAULT_NEVER_BOOTS].percent = 100;
        struct model_job *srun =
            SUBMIT(world, .nodes = "a1", .no_requeue = true, .interactive = true);
        RUN_UNTIL(world, srun->state >= JOB_COMPLETING, 20 * MINUTE_MS);
        assert_true(has_text(srun->last_message, boots ? "fail to boot" : "rejects the settings"));
        scene_close(world);
    }
}

TEST(srun_hears_the_right_deadline_before_its_node_powers_up)
{
    struct world *world = scene_open(ONE("", ""));
    set_capacity(world, "a", 0);
    struct model_job *batch = SUBMIT(world, .parts = {{"a", 1}});
    run_for(world, MINUTE_MS);
    model_job_cancel(world->slurm, batch);
    RUN_UNTIL(world, was_told(world, "is probing"), HOUR_MS);
    run_for(world, MINUTE_MS);
    struct model_job *srun =
        SUBMIT(world, .parts = {{"a", 1}}, .no_requeue = true, .interactive = true);
    RUN_UNTIL(world, srun->state == JOB_CONFIGURING, MINUTE_MS);
    engine_nudge(world->engine);
    world_wake(world);
    RUN_UNTIL(world, srun->messages > 0, MINUTE_MS);
    assert_true(node(world, "a1")->flags & NODE_POWERED_DOWN);
    int64_t end_ms = timeline_moment(world->timeline).wall_ms + world->slurm->resume_timeout_ms;
    g_autofree char *early = clock_time_of_day(end_ms - MINUTE_MS);
    g_autofree char *late = clock_time_of_day(end_ms);
    assert_true(has_text(srun->last_message, early) || has_text(srun->last_message, late));
    scene_close(world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pool_that_is_probed_again_and_again_is_one_incident),
        cmocka_unit_test(reported_failures_are_one_incident_and_a_kept_instance_is_none),
        cmocka_unit_test(a_broken_setup_is_one_incident_however_many_pools_it_closes),
        cmocka_unit_test(a_pool_that_keeps_taking_instances_back_is_one_incident),
        cmocka_unit_test(groups_that_cannot_be_deleted_are_one_incident),
        cmocka_unit_test(warm_nodes_are_not_idle_too_long_in_their_hours_or_just_after),
        cmocka_unit_test(a_short_stockout_needs_nobody),
        cmocka_unit_test(a_pool_that_nobody_asks_is_not_said_to_work),
        cmocka_unit_test(bad_credentials_are_one_incident_however_many_pools_they_hold),
        cmocka_unit_test(an_incident_ends_when_its_pool_is_removed),
        cmocka_unit_test(a_thousand_strays_are_one_incident_until_they_are_known_to_be_gone),
        cmocka_unit_test(a_cloud_that_cannot_be_listed_ends_no_stray),
        cmocka_unit_test(neither_downtime_nor_a_clock_jump_makes_a_hiccup_long),
        cmocka_unit_test(the_budget_is_told_near_its_end_and_at_it),
        cmocka_unit_test(a_node_is_idle_too_long_only_if_it_has_no_work_and_is_not_static),
        cmocka_unit_test(srun_hears_of_each_cause_once_and_a_batch_job_of_none),
        cmocka_unit_test(srun_hears_why_before_its_node_is_failed),
        cmocka_unit_test(srun_hears_the_right_deadline_before_its_node_powers_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
