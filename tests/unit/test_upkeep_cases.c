/* Warm hours, and rolls. */
#include "scene.h"

#include "capacity/schedule.h"
#include "config/load.h"

#define PRICED(type, price) POOL_WITH(type, "subnet: s, price: " #price)
#define WARM(hours) "warm: [" hours "], "
#define ALWAYS(count) WARM("{count: " #count "}")
#define IMAGE(image, settings) \
    CLUSTER NODESET("a", 3, settings, POOL_WITH("a", "subnet: s, image: " image))

static void check_schedule(const char *hours, const char *time, int count)
{
    g_autofree char *yaml = g_strdup_printf(CLUSTER_WITH("", "timezone: Europe/Berlin")
                                                NODESET("a", 9, "warm: [%s], ", POOL("a")),
                                            hours);
    struct error err;
    struct config *config = config_parse(yaml, NULL, &err);
    if (!config)
        fail_msg("%s", err.text);
    const struct nodeset_config *nodeset = config->nodesets->pdata[0];
    if (schedule_count(nodeset->warm, config->time_zone, clock_parse_rfc3339(time)) != count)
        fail_msg("%s is not %d at %s", hours, count, time);
    config_free(config);
}

/* In 2027, Berlin's clocks change on Sunday 28 March and Sunday 31 October, at 01:00 UTC. */
TEST(hours_follow_the_local_clock_across_summer_time)
{
    const char *office = "{days: mon-fri, from: '08:00', to: '18:00', count: 2}";
    check_schedule(office, "2027-03-26T06:59:59Z", 0);
    check_schedule(office, "2027-03-26T07:00:00Z", 2);
    check_schedule(office, "2027-03-26T16:59:59Z", 2);
    check_schedule(office, "2027-03-26T17:00:00Z", 0);
    check_schedule(office, "2027-03-27T12:00:00Z", 0);
    check_schedule(office, "2027-03-29T05:59:59Z", 0);
    check_schedule(office, "2027-03-29T06:00:00Z", 2);
    check_schedule(office, "2027-03-29T16:00:00Z", 0);

    const char *skipped = "{from: '02:30', to: '04:00', count: 1}";
    check_schedule(skipped, "2027-03-28T00:59:00Z", 0);
    check_schedule(skipped, "2027-03-28T01:00:00Z", 1);
    check_schedule(skipped, "2027-03-28T02:00:00Z", 0);

    const char *night = "{days: sat, from: '22:00', to: '02:30', count: 1}";
    check_schedule(night, "2027-10-30T00:00:00Z", 0);
    check_schedule(night, "2027-10-30T20:00:00Z", 1);
    check_schedule(night, "2027-10-31T00:45:00Z", 1);
    check_schedule(night, "2027-10-31T01:15:00Z", 1);
    check_schedule(night, "2027-10-31T01:30:00Z", 0);
}

TEST(days_and_times_are_read_as_people_write_them)
{
    const char *sunday = "2027-01-03T07:00:00Z", *wednesday = "2027-01-06T07:00:00Z";
    static const char *const weekends[] = {
        "{days: Fri-Mon, from: 8:00, count: 3}", "{days: [SAT, Sunday], to: 24:00, count: 3}",
        "{days: 'thurs - sun, tue', count: 3}", "{days: sun, count: 1}, {days: sun, count: 3}"};
    for (size_t i = 0; i < G_N_ELEMENTS(weekends); i++) {
        check_schedule(weekends[i], sunday, 3);
        check_schedule(weekends[i], wednesday, 0);
    }
}

TEST(mistaken_hours_are_named)
{
    static const char *const cases[][3] = {
        {"", "warm: 2, ", "warm must be a list"},
        {"", WARM("{days: weekday, count: 1}"), "days: cannot use \"weekday\""},
        {"", WARM("{days: 'mon,', count: 1}"), "days: cannot use"},
        {"", WARM("{days: [], count: 1}"), "days is empty"},
        {"", WARM("{from: 6pm, count: 1}"), "from: cannot use \"6pm\""},
        {"", WARM("{to: '24:01', count: 1}"), "to: cannot use"},
        {"", WARM("{from: '8:00', to: '08:00', count: 1}"), "are the same"},
        {"", WARM("{from: '24:00', to: '00:00', count: 1}"), "are the same"},
        {"", WARM("{days: mon}"), "has no count"},
        {"", ALWAYS(4), "count is 4, but the nodeset has 3 nodes"},
        {"timezone: Europe/Atlantis", "", "timezone: cannot use"},
        {"timezone: UTC+2", "", "timezone: cannot use"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *yaml = g_strdup_printf(
            CLUSTER_WITH("", "%s") NODESET("a", 3, "%s", POOL("a")), cases[i][0], cases[i][1]);
        struct error err;
        assert_null(config_parse(yaml, NULL, &err));
        if (!strstr(err.text, cases[i][2]))
            fail_msg("%s", err.text);
    }
}

static int nodes_up(const struct world *world)
{
    int count = 0;
    EACH (const struct model_node, each, world->slurm->nodes)
        count += model_node_works(each);
    return count;
}

static void set_clock(struct world *world, const char *time)
{
    world->timeline->wall_offset_ms = clock_parse_rfc3339(time) - now_ms(world);
    world_wake(world);
}

TEST(warm_nodes_come_stay_through_restarts_and_go)
{
    struct world *world = scene_open(CLUSTER_WITH("", "timezone: UTC") NODESET(
        "a", 4, "static: 1, " WARM("{from: '08:00', to: '10:00', count: 3}"), POOL("a")));
    set_clock(world, "2027-01-04T07:50:00Z");
    run_for(world, 9 * MINUTE_MS);
    assert_int_equal(nodes_up(world), 1);
    RUN_UNTIL(world, nodes_up(world) == 3, 2 * MINUTE_MS);
    RUN_WHILE(world, nodes_up(world) == 3, 50 * MINUTE_MS);
    world_start(world);
    RUN_WHILE(world, nodes_up(world) == 3, 65 * MINUTE_MS);
    RUN_UNTIL(world, instances_left(world) == 1, 6 * MINUTE_MS + world->slurm->suspend_time_ms);
    assert_int_equal(world->cloud->instances->len, 3);
    scene_close(world);
}

TEST(a_node_that_a_job_woke_counts_as_warm_and_a_drained_one_does_not)
{
    struct world *world = scene_open(CLUSTER NODESET("a", 3, "", POOL("a")));
    start_job(world, "a3");
    world_reload_daemon(world, CLUSTER NODESET("a", 3, ALWAYS(1), POOL("a")));
    run_for(world, MINUTE_MS);
    model_job_cancel(world->slurm, world->slurm->jobs->pdata[0]);
    run_for(world, HOUR_MS);
    assert_int_equal(world->cloud->instances->len, 1);
    assert_true(model_node_works(node(world, "a3")));

    model_slurm_administer(world->slurm, node(world, "a3"), CHANGE_DRAIN);
    RUN_WHILE(world, !model_node_in_service(node(world, "a3")), HOUR_MS);
    assert_true(model_node_works(node(world, "a1")));
    assert_int_equal(instances_left(world), 1);

    engine_set_paused(world->engine, true, timeline_moment(world->timeline));
    RUN_UNTIL(world, instances_left(world) == 0, 2 * world->slurm->suspend_time_ms);
    scene_close(world);
}

TEST(warm_nodes_stay_inside_the_budget_and_give_way_to_a_job)
{
    struct world *world = scene_open(CLUSTER_WITH("", "budget: {per_hour: 5}") NODESET(
        "a", 4, ALWAYS(3), PRICED("a", 2)) NODESET("b", 1, "", PRICED("b", 4)));
    run_for(world, HOUR_MS);
    assert_int_equal(world->cloud->instances->len, 2);
    struct model_job *job = SUBMIT(world, .parts = {{"b", 1}}, .run_ms = 20 * MINUTE_MS);
    runs_without_a_requeue(world, job);
    assert_int_equal(world->cloud->instances->len, 3);
    RUN_UNTIL(world, job->state == JOB_ENDED, HOUR_MS);
    RUN_UNTIL(world, nodes_up(world) == 2, HOUR_MS);
    scene_close(world);
}

TEST(with_the_breaker_off_a_refused_warm_node_is_tried_once_in_a_cooldown)
{
    struct world *world = scene_open(CLUSTER_WITH("", "breaker: {enabled: false, cooldown: 5m}")
                                         NODESET("a", 50, ALWAYS(1), POOL("a")));
    set_capacity(world, "a", 0);
    run_for(world, 19 * MINUTE_MS);
    assert_int_equal(launch_calls(world), 4);
    set_capacity(world, "a", MODEL_AMPLE);
    RUN_UNTIL(world, nodes_up(world) == 1, 6 * MINUTE_MS);
    scene_close(world);
}

static int roll(struct world *world, enum roll_scope scope)
{
    g_autoptr(GPtrArray) rows =
        engine_roll(world->engine, NULL, scope, timeline_moment(world->timeline), NULL);
    int count = (int)rows->len;
    world_wake(world);
    run_for(world, SECOND_MS);
    return count;
}

/* Of the oldest instance. */
static void check_differences(struct world *world, const char *expected)
{
    run_for(world, SECOND_MS);
    g_autoptr(GPtrArray) rows = engine_instances(world->engine);
    g_autoptr(GPtrArray) keys = engine_instance_differences(world->engine, rows->pdata[0]);
    if (keys)
        g_ptr_array_add(keys, NULL);
    g_autofree char *text = keys ? g_strjoinv(",", (char **)keys->pdata) : g_strdup("unknown");
    assert_string_equal(text, expected);
}

TEST(only_what_an_instance_got_makes_it_outdated)
{
#define SITE(keys) CLUSTER NODESET("a", 1, "", "{name: p, cloud: aws, template: t, " keys "}")
    static const char *const cases[][2] = {
        {SITE("type: a, subnet: s, price: 3"), ""},
        {SITE("type: [b, a], subnet: [s, t]"), ""},
        {SITE("type: b, subnet: t"), "type,subnet"},
        {SITE("type: a, subnet: s, image: i, market: spot"), "image,market"},
        {SITE("type: a, subnet: s, tags: {team: x}, extra: {Context: c}"), "tags,extra"},
        {CLUSTER NODESET("a", 1, "", POOL("b")), "pool"},
        {SITE("type: a, subnet: s"), ""},
    };
    struct world *world = scene_open(SITE("type: a, subnet: s"));
    start_job(world, "a1");
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        world_reload_daemon(world, cases[i][0]);
        check_differences(world, cases[i][1]);
    }
    scene_close(world);
}

TEST(an_instance_that_we_did_not_see_launched_shows_only_later_changes)
{
    struct world *world = scene_open(IMAGE("old", ""));
    start_job(world, "a1");
    world_lose_database(world);
    world_start(world);
    run_for(world, 5 * MINUTE_MS);
    check_differences(world, "unknown");
    assert_int_equal(roll(world, ROLL_OUTDATED), 0);
    world_reload_daemon(world, IMAGE("new", ""));
    check_differences(world, "image");
    scene_close(world);
}

TEST(a_roll_waits_for_jobs_and_replaces_static_nodes)
{
    struct world *world = scene_open(IMAGE("old", "static: 1, "));
    struct model_job *running = SUBMIT(world, .nodes = "a2", .cpus_per_node = 1, .run_ms = HOUR_MS);
    run_for(world, 5 * MINUTE_MS);
    struct model_job *booting = SUBMIT(world, .nodes = "a3", .run_ms = HOUR_MS, .no_requeue = true);
    RUN_UNTIL(world, instances_left(world) == 3, MINUTE_MS);
    run_for(world, 2 * SECOND_MS);
    assert_int_equal(booting->state, JOB_CONFIGURING);
    const struct model_instance *first = node(world, "a1")->instance;
    const struct model_instance *second = node(world, "a2")->instance;

    world_reload_daemon(world, IMAGE("new", "static: 1, "));
    assert_int_equal(roll(world, ROLL_OUTDATED), 3);
    world_start(world);
    run_for(world, 10 * MINUTE_MS);
    assert_true(first->terminated && model_node_works(node(world, "a1")));
    struct model_job *later = SUBMIT(world, .nodes = "a2", .cpus_per_node = 1);
    RUN_UNTIL(world, later->state == JOB_RUNNING, HOUR_MS);
    assert_true(second->terminated && running->end == END_COMPLETED);
    RUN_UNTIL(world, booting->end == END_COMPLETED, HOUR_MS);
    assert_int_equal(running->restarts + booting->restarts, 0);
    run_for(world, MINUTE_MS);
    assert_int_equal(roll(world, ROLL_OUTDATED), 0);
    scene_close(world);
}

TEST(a_roll_can_be_called_off_and_leaves_an_administrators_node)
{
    struct world *world = scene_open(IMAGE("old", "static: 1, "));
    start_job(world, "a2");
    model_slurm_administer(world->slurm, node(world, "a1"), CHANGE_DRAIN);
    assert_int_equal(roll(world, ROLL_ALL), 2);
    run_for(world, MINUTE_MS);
    assert_false(model_node_in_service(node(world, "a2")));
    assert_int_equal(roll(world, ROLL_CANCEL), 2);
    RUN_UNTIL(world, model_node_in_service(node(world, "a2")), 5 * SECOND_MS);
    assert_false(model_node_in_service(node(world, "a1")));
    assert_int_equal(instances_terminated(world), 0);
    scene_close(world);
}

TEST(a_static_node_is_rolled_back_to_the_cheaper_pool)
{
    struct world *world =
        scene_open(CLUSTER NODESET("a", 2, "static: 1, ", PRICED("cheap", 1) PRICED("dear", 3)));
    set_capacity(world, "cheap", 0);
    RUN_UNTIL(world, nodes_up(world) == 1, 2 * MINUTE_MS);
    run_for(world, 20 * SECOND_MS);
    check_differences(world, "fallback");
    set_capacity(world, "cheap", MODEL_AMPLE);
    assert_int_equal(roll(world, ROLL_OUTDATED), 1);
    run_for(world, 2 * MINUTE_MS);
    assert_string_equal(node(world, "a1")->instance->stock->type, "cheap");
    check_differences(world, "");
    scene_close(world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hours_follow_the_local_clock_across_summer_time),
        cmocka_unit_test(days_and_times_are_read_as_people_write_them),
        cmocka_unit_test(mistaken_hours_are_named),
        cmocka_unit_test(warm_nodes_come_stay_through_restarts_and_go),
        cmocka_unit_test(a_node_that_a_job_woke_counts_as_warm_and_a_drained_one_does_not),
        cmocka_unit_test(warm_nodes_stay_inside_the_budget_and_give_way_to_a_job),
        cmocka_unit_test(with_the_breaker_off_a_refused_warm_node_is_tried_once_in_a_cooldown),
        cmocka_unit_test(only_what_an_instance_got_makes_it_outdated),
        cmocka_unit_test(an_instance_that_we_did_not_see_launched_shows_only_later_changes),
        cmocka_unit_test(a_roll_waits_for_jobs_and_replaces_static_nodes),
        cmocka_unit_test(a_roll_can_be_called_off_and_leaves_an_administrators_node),
        cmocka_unit_test(a_static_node_is_rolled_back_to_the_cheaper_pool),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
