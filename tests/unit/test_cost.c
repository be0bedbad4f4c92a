/* The arithmetic of `freshet cost`, and the record of jobs that it rests on. */
#include "base/text.h"
#include "capacity/budget.h"
#include "capacity/ledger.h"
#include "scene.h"

/* One millionth a millisecond, so that costs read as times. */
#define PRICE HOUR_MS

TEST(a_life_is_split_into_its_parts)
{
    static const struct {
        int64_t ready_ms;
        struct period within;
        struct stay stays[2];
        int64_t parts[LIFE_PARTS], costs[2];
    } cases[] = {
        {1100, {0, NEVER_MS}, {{{0}}}, {100, 0, 900, 0}},
        {NEVER_MS, {0, NEVER_MS}, {{{0}}}, {1000, 0, 0, 0}},
        {0, {0, NEVER_MS}, {{{0}}}, {0, 0, 0, 1000}},
        /* Alone on a node, a job pays for all of it. */
        {1100, {0, NEVER_MS}, {{{1200, 1500}, 1}}, {100, 300, 600, 0}, {300}},
        {1100,
         {0, NEVER_MS},
         {{{1200, 1600}, 1}, {{1400, 1700}, 3}},
         {100, 500, 400, 0},
         {250, 250}},
        /* Its node was seen late, or not at all. */
        {1400, {0, NEVER_MS}, {{{1200, 1300}, 1}}, {200, 100, 700, 0}, {100}},
        {0, {0, NEVER_MS}, {{{1200, 1300}, 1}}, {200, 100, 700, 0}, {100}},
        {1100, {0, NEVER_MS}, {{{1900, NEVER_MS}, 1}}, {100, 100, 800, 0}, {100}},
        {1100, {1050, 1250}, {{{1200, 1500}, 1}}, {50, 50, 100, 0}, {50}},
        {1100, {2000, 3000}, {{{1200, 2500}, 1}}, {0}, {0}},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct stay stays[] = {cases[i].stays[0], cases[i].stays[1]};
        size_t count = (stays[0].share > 0) + (stays[1].share > 0);
        int64_t parts[LIFE_PARTS];
        ledger_split(&(struct life){PRICE, {1000, 2000}, cases[i].ready_ms}, cases[i].within, stays,
                     count, parts);
        assert_memory_equal(parts, cases[i].parts, sizeof parts);
        for (size_t job = 0; job < count; job++)
            assert_int_equal(stays[job].cost_micros, cases[i].costs[job]);
    }
}

TEST(each_moment_is_charged_at_the_price_of_its_time)
{
    g_autofree char *first = past_prices_add(NULL, HOUR_MS, 1000000);
    g_autofree char *both = past_prices_add(first, 3 * HOUR_MS, 5000000);
    assert_string_equal(both, "10800000:5000000 3600000:1000000");
    struct life life = {2000000, {HOUR_MS, 5 * HOUR_MS}, 90 * MINUTE_MS, both};
    struct stay stay = {{3 * HOUR_MS, 270 * MINUTE_MS}, 1};
    int64_t parts[LIFE_PARTS];
    ledger_split(&life, (struct period){0, NEVER_MS}, &stay, 1, parts);
    assert_int_equal(parts[LIFE_BOOTING], 500000);
    assert_int_equal(stay.cost_micros, 5000000 + 1000000);
    assert_int_equal(parts[LIFE_IDLE], 500000 + 5000000 + 1000000);
}

TEST(no_millionth_is_lost_between_jobs_parts_or_periods)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 500; round++) {
        struct life life = {g_rand_int_range(random, 0, 99999999), {777, 99991}, 5003};
        struct stay stays[9];
        for (size_t i = 0; i < G_N_ELEMENTS(stays); i++) {
            int start = g_rand_int_range(random, 0, 100000);
            stays[i] = (struct stay){{start, start + g_rand_int_range(random, 0, 50000)},
                                     g_rand_int_range(random, 0, 1000000)};
        }
        int cut = g_rand_int_range(random, 0, 100000);
        struct period halves[] = {{0, cut}, {cut, NEVER_MS}};
        int64_t total = 0;
        for (size_t half = 0; half < 2; half++) {
            int64_t parts[LIFE_PARTS];
            ledger_split(&life, halves[half], stays, G_N_ELEMENTS(stays), parts);
            for (size_t i = 0; i < G_N_ELEMENTS(stays); i++)
                total += stays[i].cost_micros;
            total += parts[LIFE_BOOTING] + parts[LIFE_IDLE] + parts[LIFE_DISCARDED];
        }
        assert_int_equal(total, money_over(life.price_micros, 99991 - 777));
    }
}

static const struct use_row *use(const struct world *world, guint index)
{
    assert_true(index < world->store->rows[ROW_USE]->len);
    return &((struct row *)world->store->rows[ROW_USE]->pdata[index])->as.use;
}

TEST(a_run_that_slurm_forgot_while_the_daemon_was_down_ends_when_last_seen)
{
    struct world *world =
        scene_open(CLUSTER NODESET("a", 2, "", POOL_WITH("a", "subnet: s, price: 1")));
    struct model_job *job = SUBMIT(world, .parts = {{"a", 2}}, .run_ms = 5 * MINUTE_MS);
    RUN_UNTIL(world, job->state == JOB_RUNNING, 2 * MINUTE_MS);
    run_for(world, 3 * MINUTE_MS);
    assert_int_equal(use(world, 1)->job_id, job->id);
    assert_int_equal(use(world, 1)->end_ms, 0);
    assert_string_not_equal(use(world, 0)->instance, use(world, 1)->instance);
    world_kill(world);
    run_for(world, HOUR_MS);
    world_start(world);
    run_for(world, 10 * SECOND_MS);
    assert_int_equal(world->store->rows[ROW_USE]->len, 2);
    assert_in_range(use(world, 1)->end_ms - use(world, 1)->start_ms, 110 * SECOND_MS,
                    3 * MINUTE_MS);
    scene_close(world);
}

TEST(each_run_of_a_requeued_job_is_charged_on_its_own_instance)
{
    struct world *world =
        scene_open(CLUSTER NODESET("a", 1, "", POOL_WITH("a", "subnet: s, price: 1")));
    struct model_job *job = SUBMIT(world, .parts = {{"a", 1}});
    RUN_UNTIL(world, world->store->rows[ROW_USE]->len == 1, 4 * MINUTE_MS);
    model_slurm_administer(world->slurm, node(world, "a1"), CHANGE_POWER_DOWN_FORCE);
    RUN_UNTIL(world, world->store->rows[ROW_USE]->len == 2, 20 * MINUTE_MS);
    assert_int_equal(job->restarts, 1);
    assert_in_range(use(world, 0)->end_ms, use(world, 0)->start_ms, use(world, 1)->start_ms);
    assert_string_not_equal(use(world, 0)->instance, use(world, 1)->instance);
    scene_close(world);
}

TEST(a_csv_cell_stays_text)
{
    static const char *const cases[][2] = {
        {"plain-name", "plain-name"},   {"=1+1", "'=1+1"},     {" @x", "' @x"},  {"-2", "'-2"},
        {"a,\"b\"", "\"a,\"\"b\"\"\""}, {"a;+1", "\"a;'+1\""}, {"\t=1", "' =1"}, {NULL, ""},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *cell = text_csv_cell(cases[i][0], 100);
        assert_string_equal(cell, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_life_is_split_into_its_parts),
        cmocka_unit_test(each_moment_is_charged_at_the_price_of_its_time),
        cmocka_unit_test(no_millionth_is_lost_between_jobs_parts_or_periods),
        cmocka_unit_test(a_run_that_slurm_forgot_while_the_daemon_was_down_ends_when_last_seen),
        cmocka_unit_test(each_run_of_a_requeued_job_is_charged_on_its_own_instance),
        cmocka_unit_test(a_csv_cell_stays_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
