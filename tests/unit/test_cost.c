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
            assert_int_equal(stays[job].part_micros[LIFE_RUNNING], cases[i].costs[job]);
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
    assert_int_equal(stay.part_micros[LIFE_RUNNING], 5000000 + 1000000);
    assert_int_equal(parts[LIFE_IDLE], 500000 + 5000000 + 1000000);
}

TEST(booting_and_idle_time_go_to_the_jobs_that_caused_them)
{
    /* In minutes. The instance lives from 100 to 300, and is up at 103. */
    static const struct {
        bool for_job;
        struct {
            int start, end, share, idle, caused_booting, caused_idle;
        } stays[2];
    } cases[] = {
        /* The wait before the first job, and the idle time after each, with ten more to end. */
        {true, {{105, 150, 1, 10, 3, 2 + 8}, {158, 200, 1, 10, 0, 20}}},
        /* Those that start or end within a minute of each other share. */
        {true, {{103, 290, 1, 10, 1, 3}, {104, 291, 2, 10, 2, 6}}},
        /* A static or warm node would have been up anyway. */
        {false, {{105, 150, 1, 0, 0, 0}}},
        /* Its warm hours were over. */
        {false, {{105, 290, 1, 10, 0, 10}}},
        /* It was adopted long after its launch. */
        {true, {{200, 290, 1, 10, 0, 10}}},
        /* Rows of an earlier release. */
        {true, {{103, 150, 1, -1, 3, 150}}},
        {false, {{103, 150, 1, -1, 0, 0}}},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct life life = {
            60, {100 * MINUTE_MS, 300 * MINUTE_MS}, 103 * MINUTE_MS, NULL, cases[i].for_job};
        struct stay stays[2];
        size_t count = 1 + (cases[i].stays[1].share > 0);
        for (size_t job = 0; job < count; job++)
            stays[job] = (struct stay){
                {cases[i].stays[job].start * MINUTE_MS, cases[i].stays[job].end * MINUTE_MS},
                cases[i].stays[job].share,
                cases[i].stays[job].idle * MINUTE_MS};
        int64_t parts[LIFE_PARTS];
        ledger_split(&life, (struct period){0, NEVER_MS}, stays, count, parts);
        for (size_t job = 0; job < count; job++) {
            const int64_t *caused = stays[job].part_micros;
            assert_int_equal(caused[LIFE_BOOTING], cases[i].stays[job].caused_booting);
            assert_int_equal(caused[LIFE_IDLE], cases[i].stays[job].caused_idle);
        }
    }
}

TEST(no_millionth_is_lost_between_jobs_parts_or_periods)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 500; round++) {
        struct life life = {g_rand_int_range(random, 0, 99999999), {777, 999991}, 5003, NULL, true};
        struct stay stays[9];
        for (size_t i = 0; i < G_N_ELEMENTS(stays); i++) {
            int start = g_rand_int_range(random, 0, i ? 1000000 : 900000);
            stays[i] = (struct stay){{start, start + g_rand_int_range(random, 1000, 200000)},
                                     g_rand_int_range(random, 0, 1000000),
                                     HOUR_MS};
        }
        int cut = g_rand_int_range(random, 0, 1000000);
        struct period periods[] = {{0, cut}, {cut, NEVER_MS}, {0, NEVER_MS}};
        int64_t halves[G_N_ELEMENTS(stays)][LIFE_PARTS] = {{0}}, total = 0;
        for (size_t period = 0; period < G_N_ELEMENTS(periods); period++) {
            int64_t parts[LIFE_PARTS];
            ledger_split(&life, periods[period], stays, G_N_ELEMENTS(stays), parts);
            for (size_t i = 0; i < G_N_ELEMENTS(stays) * LIFE_PARTS; i++) {
                int64_t micros = stays[i / LIFE_PARTS].part_micros[i % LIFE_PARTS];
                assert_true(micros >= 0);
                parts[i % LIFE_PARTS] -= micros;
                if (period == 2)
                    assert_int_equal(halves[i / LIFE_PARTS][i % LIFE_PARTS], micros);
                halves[i / LIFE_PARTS][i % LIFE_PARTS] += micros;
                total += period == 2 ? micros : 0;
            }
            assert_memory_equal(parts, (int64_t[LIFE_PARTS]){0}, sizeof parts);
        }
        assert_int_equal(total, money_over(life.price_micros, 999991 - 777));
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
        cmocka_unit_test(booting_and_idle_time_go_to_the_jobs_that_caused_them),
        cmocka_unit_test(no_millionth_is_lost_between_jobs_parts_or_periods),
        cmocka_unit_test(a_run_that_slurm_forgot_while_the_daemon_was_down_ends_when_last_seen),
        cmocka_unit_test(each_run_of_a_requeued_job_is_charged_on_its_own_instance),
        cmocka_unit_test(a_csv_cell_stays_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
