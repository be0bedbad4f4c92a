/* The spending caps, on the virtual clock. Every scene also checks that the hourly cap holds. */
#include "capacity/budget.h"
#include "scene.h"

#define BUDGET(caps) CLUSTER_WITH("", "budget: {" caps "}")
#define PRICED(type, price) POOL_WITH(type, "subnet: s, price: " #price)
#define A_AT(price) NODESET("a", 8, "", PRICED("a", price))
#define B_AT(price) NODESET("b", 8, "", PRICED("b", price))

static struct world *open_settled(const char *yaml)
{
    struct world *world = scene_open(yaml);
    run_for(world, 5 * SECOND_MS);
    return world;
}

static void assert_waits_for_money(struct world *world, const struct model_job *job, bool helps,
                                   const char *words)
{
    struct slurm_job asked = {.id = job->id,
                              .label = "",
                              .state = job->state,
                              .reason = "Resources",
                              .requeueable = !job->spec.no_requeue,
                              .request = job->request};
    struct explanation why = {0};
    engine_explain(world->engine, &asked, timeline_moment(world->timeline), &why);
    assert_int_equal(why.cause, CAUSE_BUDGET);
    assert_int_equal(why.waiting_helps, helps);
    if (!strstr(why.summary, words))
        fail_msg("%s", why.summary);
    explanation_clear(&why);
}

TEST(money_is_exact_and_months_are_in_utc)
{
    assert_int_equal(money_over(2100000, 90 * MINUTE_MS), 3150000);
    assert_int_equal(money_over(INT64_C(1000000000000), 744 * HOUR_MS), INT64_C(744000000000000));
    assert_int_equal(budget_buys(300000, 100000), 3);
    assert_int_equal(budget_buys(0, 0), UNLIMITED);
    struct month month = month_of(clock_parse_rfc3339("2028-02-29T23:59:59Z"));
    assert_int_equal(month.start_ms, clock_parse_rfc3339("2028-02-01T00:00:00Z"));
    assert_int_equal(month.end_ms, clock_parse_rfc3339("2028-03-01T00:00:00Z"));
}

TEST(a_job_waits_whole_without_a_requeue_and_starts_when_there_is_room)
{
    struct world *world = open_settled(BUDGET("per_hour: 7") A_AT(2));
    assert_int_equal(nodes_in_service(world, "a"), 3);
    struct model_job *first = SUBMIT(world, .parts = {{"a", 2}}, .run_ms = 5 * MINUTE_MS);
    RUN_UNTIL(world, first->state == JOB_RUNNING, 2 * MINUTE_MS);
    struct model_job *second = SUBMIT(world, .parts = {{"a", 3}});
    RUN_WHILE(world, second->state == JOB_PENDING && instances_left(world) == 2, 3 * MINUTE_MS);
    assert_waits_for_money(world, second, true, "no room");
    RUN_UNTIL(world, second->state == JOB_RUNNING, 5 * MINUTE_MS);
    assert_int_equal(second->restarts, 0);
    assert_int_equal(world->cloud->instances->len, 3);
    scene_close(world);
}

TEST(a_job_does_not_avoid_a_static_node_for_ever)
{
    struct world *world =
        open_settled(BUDGET("per_hour: 7") NODESET("a", 6, "static: 1, ", PRICED("a", 2)) B_AT(2));
    RUN_UNTIL(world, node(world, "a1")->instance, 2 * MINUTE_MS);
    SUBMIT(world, .parts = {{"b", 2}}, .run_ms = 5 * MINUTE_MS);
    struct model_job *tied = SUBMIT(world, .parts = {{"a", 3}});
    RUN_UNTIL(world, tied->restarts == 1, MINUTE_MS);
    RUN_UNTIL(world, tied->state == JOB_RUNNING, HOUR_MS);
    scene_close(world);
}

TEST(a_job_stops_avoiding_a_live_node_once_that_is_powered_down)
{
    struct world *world = open_settled(BUDGET("per_hour: 7") A_AT(2) B_AT(2));
    struct model_job *first = SUBMIT(world, .parts = {{"a", 1}}, .run_ms = SECOND_MS);
    RUN_UNTIL(world, first->state == JOB_ENDED, 2 * MINUTE_MS);
    SUBMIT(world, .parts = {{"b", 2}}, .run_ms = 5 * MINUTE_MS);
    struct model_job *tied = SUBMIT(world, .parts = {{"a", 3}});
    RUN_UNTIL(world, tied->restarts == 1, MINUTE_MS);
    RUN_UNTIL(world, tied->state == JOB_RUNNING, HOUR_MS);
    scene_close(world);
}

TEST(a_cheaper_pool_that_fits_is_used)
{
    struct world *world = open_settled(
        BUDGET("per_hour: 5") NODESET("a", 8, "", PRICED("dear", 2) PRICED("cheap", 1)));
    struct model_job *job = SUBMIT(world, .parts = {{"a", 4}});
    runs_without_a_requeue(world, job);
    assert_int_equal(nodes_of_type(job, "cheap"), 4);
    scene_close(world);
}

#define WITH_CHEAP_FALLBACK \
    NODESET("a", 8, "", PRICED("dear", 2) POOL_WITH("cheap", "subnet: s, price: 1, after: 5m"))

TEST(a_job_that_only_a_pool_with_after_could_pay_for_is_told_so)
{
    struct world *world = open_settled(BUDGET("per_hour: 5") WITH_CHEAP_FALLBACK);
    struct model_job *job = SUBMIT(world, .parts = {{"a", 4}});
    RUN_WHILE(world, job->state == JOB_PENDING && launch_calls(world) == 0, 20 * MINUTE_MS);
    assert_waits_for_money(world, job, false, "at least 8.00");
    assert_waits_for_money(world, job, false, "pool cheap costs less");

    set_capacity(world, "dear", 0);
    SUBMIT(world, .nodes = "a8", .run_ms = SECOND_MS);
    RUN_UNTIL(world, job->state == JOB_RUNNING, HOUR_MS);
    assert_int_equal(nodes_of_type(job, "cheap"), 4);
    scene_close(world);
}

TEST(a_job_in_two_nodesets_does_not_count_on_a_pool_with_after)
{
    struct world *world = open_settled(BUDGET("per_hour: 7") WITH_CHEAP_FALLBACK B_AT(2));
    struct model_job *job = SUBMIT(world, .parts = {{"a", 2}, {"b", 2}});
    RUN_WHILE(world, job->restarts <= 1 && launch_calls(world) == 0, 20 * MINUTE_MS);
    assert_waits_for_money(world, job, false, "pool cheap costs less");
    scene_close(world);
}

TEST(a_job_in_two_nodesets_takes_the_cheap_pools_if_it_must)
{
    struct world *world = open_settled(
        BUDGET("per_hour: 6") NODESET("a", 8, "", PRICED("dear", 2) PRICED("cheap", 1)) B_AT(2));
    struct model_job *job = SUBMIT(world, .parts = {{"a", 2}, {"b", 2}});
    runs_without_a_requeue(world, job);
    assert_int_equal(nodes_of_type(job, "cheap"), 2);
    scene_close(world);
}

TEST(idle_nodes_are_let_go_to_make_room)
{
    struct world *world = open_settled(BUDGET("per_hour: 8") A_AT(2) B_AT(3));
    world->slurm->suspend_time_ms = HOUR_MS;
    struct model_job *first = SUBMIT(world, .parts = {{"a", 4}}, .run_ms = SECOND_MS);
    RUN_UNTIL(world, first->state == JOB_ENDED, 3 * MINUTE_MS);
    runs_without_a_requeue(world, SUBMIT(world, .parts = {{"b", 1}}));
    assert_int_equal(instances_left(world), 3);
    scene_close(world);
}

static struct world *open_with_idle(const char *yaml, const char *nodes)
{
    struct world *world = open_settled(yaml);
    world->slurm->suspend_time_ms = 10 * HOUR_MS;
    struct model_job *first = SUBMIT(world, .nodes = nodes, .run_ms = SECOND_MS);
    RUN_UNTIL(world, first->state == JOB_ENDED, 3 * MINUTE_MS);
    return world;
}

TEST(an_idle_node_makes_room_for_the_one_that_a_job_names)
{
    struct world *world = open_with_idle(BUDGET("per_hour: 4") A_AT(2), "a[1-2]");
    runs_without_a_requeue(world, SUBMIT(world, .nodes = "a[2,4]"));
    assert_int_equal(instances_terminated(world), 1);
    scene_close(world);
}

TEST(no_idle_node_goes_for_a_job_that_names_a_busy_one)
{
    struct world *world = open_with_idle(BUDGET("per_hour: 4") A_AT(2), "a[1-2]");
    runs_without_a_requeue(world, SUBMIT(world, .nodes = "a1", .run_ms = HOUR_MS));
    SUBMIT(world, .nodes = "a1");
    RUN_WHILE(world, instances_terminated(world) == 0, 10 * MINUTE_MS);
    scene_close(world);
}

TEST(a_dear_idle_node_makes_room_for_cheap_ones)
{
    struct world *world = open_with_idle(
        BUDGET("per_hour: 4") NODESET("a", 8, "", PRICED("dear", 4) PRICED("cheap", 1)), "a1");
    struct model_job *job = SUBMIT(world, .parts = {{"a", 3}});
    runs_without_a_requeue(world, job);
    assert_int_equal(nodes_of_type(job, "cheap"), 3);
    scene_close(world);
}

TEST(idle_nodes_stay_for_a_job_that_could_not_start_without_them_either)
{
    struct world *world = open_with_idle(BUDGET("per_hour: 4") A_AT(2), "a[1-2]");
    SUBMIT(world, .parts = {{"a", 3}});
    RUN_WHILE(world, instances_terminated(world) == 0, 10 * MINUTE_MS);
    scene_close(world);
}

TEST(a_job_that_its_own_nodesets_static_node_prices_out_is_told_so)
{
    struct world *world = open_settled(
        BUDGET("per_hour: 5") NODESET("a", 4, "static: 1, ", PRICED("dear", 3) PRICED("cheap", 1)));
    run_for(world, 2 * MINUTE_MS);
    struct model_job *job = SUBMIT(world, .parts = {{"a", 3}});
    run_for(world, 2 * MINUTE_MS);
    assert_waits_for_money(world, job, false, "at least 6.00");
    scene_close(world);
}

TEST(a_job_that_could_never_fit_is_told_so_and_blocks_nobody)
{
    struct world *world = open_settled(BUDGET("per_hour: 5") A_AT(2));
    struct model_job *large = SUBMIT(world, .parts = {{"a", 3}});
    run_for(world, MINUTE_MS);
    assert_waits_for_money(world, large, false,
                           "at least 6.00 an hour and the whole budget is 5.00");
    runs_without_a_requeue(world, SUBMIT(world, .nodes = "a8"));
    assert_int_equal(large->restarts, 0);
    scene_close(world);
}

TEST(a_job_that_fits_each_nodeset_but_not_both_does_not_loop)
{
    struct world *world = open_settled(BUDGET("per_hour: 5") A_AT(2) B_AT(2));
    struct model_job *job = SUBMIT(world, .parts = {{"a", 2}, {"b", 2}});
    RUN_WHILE(world, job->restarts <= 1 && world->cloud->instances->len == 0, 40 * MINUTE_MS);
    assert_waits_for_money(world, job, false, "at least 8.00");
    scene_close(world);
}

TEST(a_job_in_two_nodesets_does_not_loop_while_its_cheap_pool_is_out)
{
    struct world *world = open_settled(
        BUDGET("per_hour: 7") NODESET("a", 8, "", PRICED("dear", 2) PRICED("cheap", 1)) B_AT(2));
    set_capacity(world, "cheap", 0);
    struct model_job *job = SUBMIT(world, .parts = {{"a", 2}, {"b", 2}});
    run_for(world, HOUR_MS);
    /* Each probe of the cheap pool costs it one. */
    assert_in_range(job->restarts, 1, launch_calls(world) + 1);
    set_capacity(world, "cheap", MODEL_AMPLE);
    RUN_UNTIL(world, job->state == JOB_RUNNING, HOUR_MS);
    scene_close(world);
}

TEST(a_job_that_was_too_dear_starts_when_a_reload_lowers_a_price)
{
    struct world *world = open_settled(BUDGET("per_hour: 5") A_AT(2) B_AT(2));
    struct model_job *job = SUBMIT(world, .parts = {{"a", 2}, {"b", 2}});
    run_for(world, 2 * MINUTE_MS);
    world_reload(world, BUDGET("per_hour: 5") A_AT(1) B_AT(1));
    RUN_UNTIL(world, job->state == JOB_RUNNING, 5 * MINUTE_MS);
    scene_close(world);
}

TEST(a_job_that_a_static_node_ties_to_a_dear_pool_does_not_loop)
{
#define TIED NODESET("a", 4, "static: 1, ", PRICED("dear", 2) PRICED("cheap", 1))
    struct world *world = open_settled(BUDGET("per_hour: 7") TIED);
    run_for(world, 2 * MINUTE_MS);
    struct model_job *job = SUBMIT(world, .parts = {{"a", 4}});
    run_for(world, HOUR_MS);
    assert_int_equal(job->restarts, 1);
    world_reload(world, BUDGET("per_hour: 8") TIED);
    RUN_UNTIL(world, job->state == JOB_RUNNING, 5 * MINUTE_MS);
    scene_close(world);
}

TEST(jobs_that_arrive_together_are_paid_for_in_order)
{
    struct world *world = open_settled(BUDGET("per_hour: 6") A_AT(2) B_AT(2));
    struct model_job *first = SUBMIT(world, .parts = {{"a", 2}}, .run_ms = MINUTE_MS);
    struct model_job *second = SUBMIT(world, .parts = {{"b", 2}});
    runs_without_a_requeue(world, first);
    assert_int_equal(world->cloud->instances->len, 2);
    RUN_UNTIL(world, second->state == JOB_RUNNING, 5 * MINUTE_MS);
    assert_int_equal(second->restarts, 1);
    scene_close(world);
}

TEST(a_spent_month_stops_launches_but_no_job_and_outlasts_a_restart)
{
    struct world *world = open_settled(BUDGET("per_month: 10") A_AT(60));
    struct model_job *first = SUBMIT(world, .parts = {{"a", 1}}, .run_ms = 20 * MINUTE_MS);
    run_for(world, 15 * MINUTE_MS);
    assert_true(budget_figure(world, "month_overrun") > 5);
    struct model_job *second = SUBMIT(world, .parts = {{"a", 2}});
    RUN_UNTIL(world, instances_left(world) == 0, 30 * MINUTE_MS);
    assert_int_equal(first->end, END_COMPLETED);
    run_for(world, 2 * HOUR_MS);
    double spent = budget_figure(world, "month_spent");
    world_start(world);
    RUN_WHILE(world, second->state == JOB_PENDING, 5 * MINUTE_MS);
    assert_true(spent > 20 && spent == budget_figure(world, "month_spent"));
    assert_waits_for_money(world, second, true, "next month");

    world->timeline->wall_offset_ms += 31 * (24 * HOUR_MS);
    runs_without_a_requeue(world, second);
    assert_true(budget_figure(world, "month_spent") < 10);
    scene_close(world);
}

TEST(a_job_that_static_nodes_leave_no_room_for_is_told_so)
{
    struct world *world =
        open_settled(BUDGET("per_hour: 7") NODESET("a", 6, "static: 2, ", PRICED("a", 2)) B_AT(2));
    RUN_UNTIL(world, instances_left(world) == 2, 2 * MINUTE_MS);
    struct model_job *job = SUBMIT(world, .parts = {{"b", 2}});
    run_for(world, MINUTE_MS);
    assert_waits_for_money(world, job, false, "static nodes leave the budget only 3.00");
    scene_close(world);
}

/* Each of these prices comes to 1 a minute. */
static void assert_month_spent(struct world *world, double minutes)
{
    assert_float_equal(budget_figure(world, "month_spent"), minutes, 0.1);
}

static double minutes_since(const struct world *world, int64_t time_ms)
{
    return (double)(now_ms(world) - time_ms) / MINUTE_MS;
}

static struct model_instance *run_a_long_job(struct world *world)
{
    runs_without_a_requeue(world, SUBMIT(world, .nodes = "a1", .run_ms = 3 * HOUR_MS));
    return node(world, "a1")->instance;
}

static void run_a_short_job(struct world *world)
{
    runs_without_a_requeue(world, SUBMIT(world, .parts = {{"a", 1}}, .run_ms = MINUTE_MS));
    RUN_UNTIL(world, instances_left(world) == 0, 30 * MINUTE_MS);
    run_for(world, 5 * MINUTE_MS);
}

TEST(a_clock_that_was_wrong_for_a_while_neither_resets_nor_stops_the_month)
{
    for (int sign = -1; sign <= 1; sign += 2) {
        struct world *world = open_settled(BUDGET("per_month: 1000") A_AT(60));
        run_a_short_job(world);
        double spent = budget_figure(world, "month_spent");
        world->timeline->wall_offset_ms += sign * (2400 * HOUR_MS);
        run_a_short_job(world);
        world->timeline->wall_offset_ms -= sign * (2400 * HOUR_MS);
        world_start(world);
        assert_month_spent(world, spent);
        run_a_short_job(world);
        assert_true(budget_figure(world, "month_spent") > spent + 1);
        scene_close(world);
    }
}

TEST(an_instance_that_was_taken_for_gone_is_paid_for_once)
{
    struct world *world = open_settled(BUDGET("per_month: 1000") A_AT(60));
    struct model_instance *instance = run_a_long_job(world);
    run_for(world, 10 * MINUTE_MS);
    model_job_cancel(world->slurm, world->slurm->jobs->pdata[0]);
    instance->state = CLOUD_STATE_NOT_FOUND;
    RUN_UNTIL(world, budget_figure(world, "committed_per_hour") == 0, 10 * MINUTE_MS);
    instance->state = CLOUD_STATE_RUNNING;
    RUN_UNTIL(world, was_told(world, "it is an orphan"), 5 * MINUTE_MS);
    assert_month_spent(world, minutes_since(world, instance->launched_ms));
    scene_close(world);
}

TEST(an_old_instance_that_is_taken_over_counts_whole_but_not_as_booting)
{
    struct world *world = open_settled(BUDGET("per_month: 1000") A_AT(60));
    const struct model_instance *instance = run_a_long_job(world);
    run_for(world, HOUR_MS);
    world_lose_database(world);
    world_start(world);
    RUN_UNTIL(world, was_told(world, "going by its address"), 5 * MINUTE_MS);
    assert_month_spent(world, minutes_since(world, instance->launched_ms));
    const struct instance_row *row = model_store_instance(world->store, "aws", instance->id);
    assert_in_range(row->ready_ms - row->launched_ms, 0, world->slurm->resume_timeout_ms);
    scene_close(world);
}

TEST(a_budget_that_a_reload_brings_counts_what_runs_and_stops_no_job)
{
    struct world *world = open_settled(CLUSTER NODESET("a", 8, "", POOL("old")));
    const struct model_instance *instance = run_a_long_job(world);
    world_reload(world, BUDGET("per_hour: 1") A_AT(2));
    struct model_job *second = SUBMIT(world, .nodes = "a2");
    run_for(world, 20 * MINUTE_MS);
    assert_true(budget_figure(world, "committed_per_hour") == 2);
    assert_true(model_instance_works(instance) && second->restarts <= 1);
    assert_int_equal(instances_left(world), 1);
    world_reload(world, BUDGET("per_hour: 5") A_AT(3));
    RUN_UNTIL(world, second->state == JOB_RUNNING, 5 * MINUTE_MS);
    assert_true(budget_figure(world, "committed_per_hour") == 5);
    scene_close(world);
}

TEST(an_unreachable_instance_that_is_forgotten_stays_in_the_months_total)
{
#define ELSEWHERE(cloud) \
    CLUSTER_OF(cloud ": {provider: ec2, region: us-west-2}", "budget: {per_month: 1000}") \
    NODESET("a", 8, "", "{name: a, cloud: " cloud ", template: t, type: a, subnet: s, price: 60}")
    static const char *const moved_or_dropped[] = {ELSEWHERE("aws"), ELSEWHERE("other")};
    for (size_t i = 0; i < G_N_ELEMENTS(moved_or_dropped); i++) {
        struct world *world = open_settled(BUDGET("per_month: 1000") A_AT(60));
        run_a_short_job(world);
        run_a_long_job(world);
        run_for(world, 10 * MINUTE_MS);
        double spent = budget_figure(world, "month_spent");
        world_reload_daemon(world, moved_or_dropped[i]);
        assert_month_spent(world, spent);
        /* The invariants would rightly object to forgetting it. */
        struct step *step = engine_step(world->engine, timeline_moment(world->timeline));
        model_store_commit(world->store, step->rows);
        step_free(step);
        assert_true(was_told(world, "is forgotten"));
        world_start(world);
        assert_month_spent(world, spent);
        scene_close(world);
    }
}

TEST(a_job_off_spot_is_not_priced_at_a_pool_whose_after_keeps_it_closed)
{
    struct world *world = open_settled(BUDGET("per_hour: 8") NODESET(
        "a", 3, "single_pool: false, spot_for: requeueable,",
        PRICED("dear", 3) POOL_WITH("spot", "subnet: s, price: 1, market: spot")
            POOL_WITH("late", "subnet: s, price: 2, after: 5m")));
    struct model_job *first = SUBMIT(world, .nodes = "a1", .no_requeue = true);
    runs_without_a_requeue(world, first);
    model_job_cancel(world->slurm, first);
    struct model_job *job = SUBMIT(world, .nodes = "a[1-3]", .no_requeue = true);
    run_for(world, 20 * MINUTE_MS);
    assert_in_range(job->restarts, 0, 2);
    assert_int_equal(instances_left(world), 0);
    assert_waits_for_money(world, job, false, "at least 9.00 an hour");
    assert_waits_for_money(world, job, false, "pool late costs less");
    scene_close(world);
}

TEST(a_job_off_spot_is_priced_at_spot_where_there_is_nothing_else)
{
    struct world *world = open_settled(BUDGET("per_hour: 8") NODESET(
        "a", 3, "spot_for: requeueable,", POOL_WITH("spot", "subnet: s, price: 4, market: spot")));
    struct model_job *job = SUBMIT(world, .nodes = "a[1-3]", .no_requeue = true);
    run_for(world, MINUTE_MS);
    assert_waits_for_money(world, job, false, "at least 12.00 an hour");
    scene_close(world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(money_is_exact_and_months_are_in_utc),
        cmocka_unit_test(a_job_waits_whole_without_a_requeue_and_starts_when_there_is_room),
        cmocka_unit_test(a_job_does_not_avoid_a_static_node_for_ever),
        cmocka_unit_test(a_job_stops_avoiding_a_live_node_once_that_is_powered_down),
        cmocka_unit_test(a_cheaper_pool_that_fits_is_used),
        cmocka_unit_test(a_job_that_only_a_pool_with_after_could_pay_for_is_told_so),
        cmocka_unit_test(a_job_in_two_nodesets_does_not_count_on_a_pool_with_after),
        cmocka_unit_test(a_job_in_two_nodesets_takes_the_cheap_pools_if_it_must),
        cmocka_unit_test(idle_nodes_are_let_go_to_make_room),
        cmocka_unit_test(an_idle_node_makes_room_for_the_one_that_a_job_names),
        cmocka_unit_test(no_idle_node_goes_for_a_job_that_names_a_busy_one),
        cmocka_unit_test(a_dear_idle_node_makes_room_for_cheap_ones),
        cmocka_unit_test(idle_nodes_stay_for_a_job_that_could_not_start_without_them_either),
        cmocka_unit_test(a_job_that_its_own_nodesets_static_node_prices_out_is_told_so),
        cmocka_unit_test(a_job_that_could_never_fit_is_told_so_and_blocks_nobody),
        cmocka_unit_test(a_job_that_fits_each_nodeset_but_not_both_does_not_loop),
        cmocka_unit_test(a_job_in_two_nodesets_does_not_loop_while_its_cheap_pool_is_out),
        cmocka_unit_test(a_job_that_was_too_dear_starts_when_a_reload_lowers_a_price),
        cmocka_unit_test(a_job_that_a_static_node_ties_to_a_dear_pool_does_not_loop),
        cmocka_unit_test(jobs_that_arrive_together_are_paid_for_in_order),
        cmocka_unit_test(a_spent_month_stops_launches_but_no_job_and_outlasts_a_restart),
        cmocka_unit_test(a_job_that_static_nodes_leave_no_room_for_is_told_so),
        cmocka_unit_test(a_clock_that_was_wrong_for_a_while_neither_resets_nor_stops_the_month),
        cmocka_unit_test(an_instance_that_was_taken_for_gone_is_paid_for_once),
        cmocka_unit_test(an_old_instance_that_is_taken_over_counts_whole_but_not_as_booting),
        cmocka_unit_test(a_budget_that_a_reload_brings_counts_what_runs_and_stops_no_job),
        cmocka_unit_test(an_unreachable_instance_that_is_forgotten_stays_in_the_months_total),
        cmocka_unit_test(a_job_off_spot_is_not_priced_at_a_pool_whose_after_keeps_it_closed),
        cmocka_unit_test(a_job_off_spot_is_priced_at_spot_where_there_is_nothing_else),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
