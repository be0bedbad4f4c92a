/* A jump of the wall clock fires no timer and freezes none, with or without a restart after it. */
#include "scene.h"

#define DAY_MS (24 * HOUR_MS)

static const struct {
    int64_t by_ms;
    bool restart;
} jumps[] = {{DAY_MS, false}, {-DAY_MS, false}, {DAY_MS, true}, {-DAY_MS, true}};

#define EACH_JUMP(i) for (size_t i = 0; i < G_N_ELEMENTS(jumps); i++)

static void jump(struct world *world, size_t which)
{
    world->timeline->wall_offset_ms += jumps[which].by_ms;
    run_for(world, 20 * SECOND_MS);
    assert_true(
        was_told(world, jumps[which].by_ms > 0 ? "jumped ahead by 1d" : "jumped back by 1d"));
    if (jumps[which].restart) {
        world_kill(world);
        world_start(world);
    }
}

TEST(a_cooldown_lasts_as_long_as_ever)
{
    EACH_JUMP(i)
    {
        struct world *world = scene_open(CLUSTER NODESET("a", 2, "", POOL("a")));
        set_capacity(world, "a", 0);
        struct model_job *job = SUBMIT(world, .parts = {{"a", 1}});
        run_for(world, MINUTE_MS);
        set_capacity(world, "a", 2);
        int calls = launch_calls(world);
        jump(world, i);
        RUN_WHILE(world, launch_calls(world) == calls, 2 * MINUTE_MS);
        RUN_UNTIL(world, job->state == JOB_RUNNING, 5 * MINUTE_MS);
        scene_close(world);
    }
}

TEST(a_boot_gets_all_its_time_and_no_more)
{
    EACH_JUMP(i)
    {
        struct world *world = scene_open(CLUSTER NODESET("a", 1, "boot_timeout: 3m, ", POOL("a")));
        world->min_boot_ms = world->max_boot_ms = HOUR_MS;
        SUBMIT(world, .parts = {{"a", 1}});
        run_for(world, 10 * SECOND_MS);
        jump(world, i);
        RUN_WHILE(world, instances_terminated(world) == 0, 2 * MINUTE_MS);
        RUN_UNTIL(world, was_told(world, "did not register within 3m"), MINUTE_MS);
        scene_close(world);
    }
}

TEST(no_money_is_made_or_lost)
{
    EACH_JUMP(i)
    {
        struct world *world =
            scene_open(CLUSTER NODESET("a", 1, "", POOL_WITH("a", "subnet: s, price: 60")));
        world_kill(world);
        world->timeline->wall_offset_ms += 2 * DAY_MS; /* away from the turn of the month */
        world_start(world);
        struct model_job *job = SUBMIT(world, .parts = {{"a", 1}});
        run_for(world, 5 * MINUTE_MS);
        jump(world, i);
        run_for(world, 5 * MINUTE_MS);
        json_auto_t *status = engine_status(world->engine, timeline_moment(world->timeline));
        json_t *spent = json_object_get(json_object_get(status, "budget"), "month_spent");
        assert_int_equal((int)json_number_value(spent), 10);
        assert_int_equal(job->state, JOB_RUNNING);
        scene_close(world);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cooldown_lasts_as_long_as_ever),
        cmocka_unit_test(a_boot_gets_all_its_time_and_no_more),
        cmocka_unit_test(no_money_is_made_or_lost),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
