/* What a pool's trouble may cost, and whom, on the virtual clock. */
#include "scene.h"

#define GREEDY "strategy: greedy-all-or-nothing, "
#define BEST_EFFORT "strategy: best-effort, "
#define EIGHT(top, settings) CLUSTER_WITH("", top) NODESET("a", 8, settings, POOL("a"))
#define NO_BREAKER "breaker: {enabled: false}"

TEST(a_shortfall_is_paid_for_once)
{
    static const struct {
        const char *yaml;
        bool of_quota;
        bool no_requeue;
    } cases[] = {
        {EIGHT("", GREEDY), true},         {EIGHT("", GREEDY), false},
        {EIGHT("", GREEDY), true, true},   {EIGHT("", GREEDY "single_pool: false, "), true},
        {EIGHT(NO_BREAKER, GREEDY), true}, {EIGHT(NO_BREAKER, GREEDY), true, true},
        {EIGHT("", BEST_EFFORT), true},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct world *world = scene_open(cases[i].yaml);
        if (cases[i].of_quota)
            model_cloud_type(world->cloud, "a")->quota = 3;
        else
            set_capacity(world, "a", 3);
        struct model_job *job =
            SUBMIT(world, .parts = {{"a", 5}}, .no_requeue = cases[i].no_requeue);
        run_for(world, 30 * SECOND_MS);
        if (world->config->breaker.enabled)
            world_start(world);
        run_for(world, cases[i].no_requeue ? 5 * MINUTE_MS : HOUR_MS);
        assert_true(launch_calls(world) > 3);
        assert_int_equal(world->cloud->instances->len, 3);

        model_cloud_type(world->cloud, "a")->quota = 5;
        set_capacity(world, "a", 5);
        RUN_UNTIL(world, job->state == JOB_RUNNING, HOUR_MS);
        scene_close(world);
    }
}

TEST(small_jobs_that_close_the_breaker_do_not_make_the_large_one_pay_again)
{
    struct world *world = scene_open(CLUSTER NODESET("a", 5, GREEDY, POOL("a")));
    model_cloud_type(world->cloud, "a")->quota = 3;
    struct model_job *large = SUBMIT(world, .parts = {{"a", 5}});
    RUN_UNTIL(world, large->restarts == 1, MINUTE_MS);
    model_job_hold(world->slurm, large, true);
    struct model_job *small = SUBMIT(world, .parts = {{"a", 3}}, .run_ms = SECOND_MS);
    RUN_UNTIL(world, small->end == END_COMPLETED && instances_left(world) == 0, HOUR_MS);
    assert_int_equal(model_store_pool(world->store, "a", "a")->breaker.state, BREAKER_OK);
    model_job_hold(world->slurm, large, false);
    RUN_UNTIL(world, large->restarts == 2, HOUR_MS);
    assert_int_equal(world->cloud->instances->len, 6);
    scene_close(world);
}

#define SPANNING(top) EIGHT(top, GREEDY) NODESET("b", 2, "", POOL("b"))

TEST(a_spanning_job_asks_first_where_it_fell_short)
{
    static const char *const yamls[] = {SPANNING(""), SPANNING(NO_BREAKER)};
    for (size_t i = 0; i < G_N_ELEMENTS(yamls); i++) {
        struct world *world = scene_open(yamls[i]);
        model_cloud_type(world->cloud, "a")->quota = 3;
        struct model_job *job = SUBMIT(world, .parts = {{"a", 5}, {"b", 2}});
        RUN_UNTIL(world, job->restarts == 4, 2 * HOUR_MS);
        assert_int_equal(world->cloud->instances->len, 5);
        scene_close(world);
    }
}

TEST(a_job_that_cannot_be_requeued_leaves_a_pool_whose_instances_die)
{
    static const enum mishap mishaps[] = {MISHAP_PREEMPTED, MISHAP_STOPPED};
    for (size_t i = 0; i < G_N_ELEMENTS(mishaps); i++) {
        struct world *world = scene_open(CLUSTER NODESET("a", 2, "", POOL("a") POOL("b")));
        world->timeline->faults[FAULT_NEVER_BOOTS].next = 3;
        struct model_job *job = SUBMIT(world, .parts = {{"a", 1}}, .no_requeue = true);
        for (guint made = 0; made < 3; made++) {
            RUN_UNTIL(world, world->cloud->instances->len > made, 2 * MINUTE_MS);
            model_cloud_strike(world->cloud, world->cloud->instances->pdata[made], mishaps[i]);
        }
        runs_without_a_requeue(world, job);
        assert_int_equal(nodes_of_type(job, "b"), 1);
        scene_close(world);
    }
}

#define NAMED_POOL(name, settings) "{name: " name ", cloud: aws, type: a, " settings "},"

TEST(a_quota_does_not_close_a_reservation)
{
    struct world *world = scene_open(CLUSTER NODESET("a", 2, "", POOL("a")) NODESET(
        "b", 2, "", NAMED_POOL("kept", "template: t, subnet: s, reservation: cr-1")));
    model_cloud_type(world->cloud, "a")->quota = 0;
    SUBMIT(world, .parts = {{"a", 1}});
    run_for(world, MINUTE_MS);
    assert_int_equal(nodes_in_service(world, "a"), 0);
    assert_int_equal(nodes_in_service(world, "b"), 2);
    scene_close(world);
}

TEST(the_wait_for_reserved_capacity_does_not_grow)
{
    struct world *world =
        scene_open(CLUSTER NODESET("a", 2, "", POOL_WITH("a", "subnet: s, reservation: cr-1")));
    set_capacity(world, "a", 0);
    struct model_job *job = SUBMIT(world, .parts = {{"a", 1}});
    run_for(world, 2 * HOUR_MS);
    int calls = launch_calls(world);
    RUN_UNTIL(world, launch_calls(world) > calls, HOUR_MS);
    set_capacity(world, "a", 1);
    RUN_UNTIL(world, job->state == JOB_RUNNING, 6 * MINUTE_MS);
    scene_close(world);
}

static const char *cause_shown(const json_t *status, size_t nodeset)
{
    const json_t *pools =
        json_object_get(json_array_get(json_object_get(status, "nodesets"), nodeset), "pools");
    return json_string_value(json_object_get(json_array_get(pools, 0), "cause"));
}

TEST(one_pools_errors_are_not_shown_as_anothers)
{
    struct world *world =
        scene_open(CLUSTER NODESET("a", 2, "", POOL("a")) NODESET("b", 2, "", POOL("b")));
    model_cloud_type(world->cloud, "a")->refusal = CAUSE_CLOUD_ERROR;
    SUBMIT(world, .parts = {{"a", 1}});
    run_for(world, 20 * SECOND_MS);
    json_auto_t *status = engine_status(world->engine, timeline_moment(world->timeline));
    assert_string_equal(cause_shown(status, 0), "cloud-error");
    assert_string_equal(cause_shown(status, 1), "none");
    scene_close(world);
}

/* Most of its live nodes tie the job to the dear pool, though the first is of the cheap one. */
TEST(a_spanning_job_that_its_live_nodes_make_too_dear_is_not_tried_without_end)
{
    struct world *world =
        scene_open(CLUSTER_WITH("", "budget: {per_hour: 14}") NODESET(
            "a", 5, "",
            POOL_WITH("cheap", "subnet: s, price: 1") POOL_WITH("dear", "subnet: s, price: 3"))
                       NODESET("b", 2, "", POOL_WITH("b", "subnet: s, price: 1")));
    set_capacity(world, "cheap", 1);
    struct model_job *small[] = {start_job(world, "a1"), start_job(world, "a[2-3]")};
    set_capacity(world, "cheap", MODEL_AMPLE);
    for (size_t i = 0; i < G_N_ELEMENTS(small); i++)
        model_job_cancel(world->slurm, small[i]);
    struct model_job *job = SUBMIT(world, .nodes = "a[1-5],b[1-2]");
    RUN_UNTIL(world, job->state == JOB_RUNNING, 30 * MINUTE_MS);
    assert_in_range(job->restarts, 1, 3);
    scene_close(world);
}

#define SPOT_THEN(settings, second) \
    NODESET("a", 4, "spot_for: requeueable, " settings, \
            POOL_WITH("spot", "subnet: s, market: spot") POOL_WITH("a", "subnet: s" second))

TEST(a_node_that_is_kept_up_is_bought_once_for_a_job_that_is_over_its_quota_off_spot)
{
    static const char *const clusters[] = {
        CLUSTER SPOT_THEN("static: 1, ", ""),
        CLUSTER SPOT_THEN("static: 1, single_pool: false, ", ""),
        CLUSTER SPOT_THEN("static: 1, ", ", placement_per_job: true"),
        CLUSTER SPOT_THEN("warm: [{from: '0:00', to: '23:00', count: 1}], ", ""),
    };
    for (size_t i = 0; i < G_N_ELEMENTS(clusters); i++) {
        struct world *world = scene_open(clusters[i]);
        model_cloud_type(world->cloud, "a")->quota = 1;
        run_for(world, 3 * MINUTE_MS);
        assert_int_equal(world->cloud->instances->len, 1);
        struct model_job *job = SUBMIT(world, .parts = {{"a", 4}}, .no_requeue = true);
        run_for(world, 90 * MINUTE_MS);
        assert_true(job->restarts > 3);
        assert_int_equal(world->cloud->instances->len, 2);
        assert_int_equal(instances_left(world), 1);
        model_cloud_type(world->cloud, "a")->quota = 4;
        RUN_UNTIL(world, job->state == JOB_RUNNING, HOUR_MS);
        scene_close(world);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_shortfall_is_paid_for_once),
        cmocka_unit_test(small_jobs_that_close_the_breaker_do_not_make_the_large_one_pay_again),
        cmocka_unit_test(a_spanning_job_asks_first_where_it_fell_short),
        cmocka_unit_test(a_job_that_cannot_be_requeued_leaves_a_pool_whose_instances_die),
        cmocka_unit_test(a_quota_does_not_close_a_reservation),
        cmocka_unit_test(the_wait_for_reserved_capacity_does_not_grow),
        cmocka_unit_test(one_pools_errors_are_not_shown_as_anothers),
        cmocka_unit_test(a_spanning_job_that_its_live_nodes_make_too_dear_is_not_tried_without_end),
        cmocka_unit_test(
            a_node_that_is_kept_up_is_bought_once_for_a_job_that_is_over_its_quota_off_spot),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
