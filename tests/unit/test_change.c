/* Changes that take several steps, and what comes between those steps. */
#include "check.h"

#include "base/each.h"
#include "queue/control.h"
#include "queue/local/backend.h"
#include "queue/local/drain.h"
#include "queue/places.h"

#define TASKS 40000 /* more than one step can even look at */
#define LAST G_STRINGIFY(TASKS)

struct site {
    struct queue_config config;
    GPtrArray *nodes;
    struct queue *queue;
    GArray *started; /* struct job_name */
};

static int set_up(void **state)
{
    struct site *site = *state = g_new0(struct site, 1);
    site->config.depth = 8;
    site->nodes = g_ptr_array_new_with_free_func((GDestroyNotify)resource_node_free);
    struct resource_node *node = resource_node_new("node", 1, 1024);
    resource_node_add_gpu(node, 0, GPU_NVIDIA, NULL);
    g_ptr_array_add(site->nodes, node);
    g_array_append_vals(node->ranks, &(int){0}, 1);
    site->queue = queue_create(
        &(struct queue_options){&queue_backend_local, &site->config, site->nodes, "boot"},
        (struct moment){0});
    site->started = g_array_new(FALSE, FALSE, sizeof(struct job_name));
    return 0;
}

static int tear_down(void **state)
{
    struct site *site = *state;
    queue_destroy(site->queue);
    g_ptr_array_unref(site->nodes);
    g_array_unref(site->started);
    g_free(site);
    return 0;
}

static void finish_work(struct site *site, bool may_start)
{
    do {
        struct queue_step step = queue_step(site->queue, may_start, (struct moment){0});
        EACH (const struct job_call, call, step.calls)
            g_array_append_vals(site->started, &call->name, call->kind == JOB_CALL_START);
        g_ptr_array_unref(step.rows);
        g_ptr_array_unref(step.calls);
    } while (queue_is_busy(site->queue));
}

static void submit(struct site *site, const char *array, const char *after, bool held)
{
    struct order order = {
        .submission = {.user = "user", .output = "out-%j", .after = (char *)after},
        .array = array,
        .held = held,
    };
    assert_true(queue_submit(site->queue, &order, (struct moment){0}, NULL) > 0);
    finish_work(site, false);
}

/* As for a client that has left: nobody waits for it. */
static void begin(struct site *site, enum control_kind kind, const char *jobs)
{
    g_auto(job_selection_t) selection = {.uid = -1};
    assert_int_equal(job_selection_parse(&selection, jobs, NULL, NULL), 0);
    change_free(
        queue_control(site->queue, &selection, &(struct control){kind}, (struct moment){0}));
}

/* Task 0 is held, which keeps the array in the queue. */
static void submit_cancelled_array(struct site *site, int64_t id, const char *after)
{
    g_autofree char *tasks = g_strdup_printf("f%d_[1-" LAST "]", (int)id);
    submit(site, "0-" LAST, after, true);
    begin(site, CONTROL_CANCEL, tasks);
    finish_work(site, false);
}

static void begin_rerun(struct site *site, int64_t id, int first)
{
    g_autoptr(GArray) tasks = g_array_new(FALSE, FALSE, sizeof(int));
    for (int task = first; task <= TASKS; task++)
        g_array_append_val(tasks, task);
    struct change *change = queue_rerun(site->queue, &(struct command_row){id}, tasks,
                                        &(struct control){CONTROL_RERUN}, (struct moment){0}, NULL);
    assert_non_null(change);
    assert_null(change_outcome(change));
    change_free(change);
    queue_renew_dependencies(site->queue);
}

static void test_a_cancel_does_not_overtake_a_rerun(void **state)
{
    struct site *site = *state;
    submit_cancelled_array(site, 1, NULL);
    begin_rerun(site, 1, 1);
    begin(site, CONTROL_CANCEL, "f1_" LAST);
    finish_work(site, false);
    assert_false(queue_holds(site->queue, (struct job_name){1, TASKS}, NULL));
    assert_int_equal(queue_count(site->queue, JOB_STATE_PENDING), TASKS);
}

static void test_a_hold_does_not_overtake_a_release(void **state)
{
    struct site *site = *state;
    submit(site, "1-5000", NULL, true);
    begin(site, CONTROL_RELEASE, "f1");
    begin(site, CONTROL_HOLD, "f1_5000");
    finish_work(site, false);
    begin(site, CONTROL_CANCEL, "f1_[1-4999]");
    finish_work(site, true);
    assert_int_equal(site->started->len, 0);
}

static void test_a_failed_dependency_does_not_overtake_a_rerun(void **state)
{
    struct site *site = *state;
    submit(site, NULL, NULL, true);
    submit_cancelled_array(site, 2, "f1");
    begin(site, CONTROL_HOLD, "f2");
    begin_rerun(site, 2, TASKS - 5000);
    begin(site, CONTROL_CANCEL, "f1");
    finish_work(site, true);
    assert_int_equal(site->started->len, 0);
    assert_int_equal(queue_count(site->queue, JOB_STATE_PENDING), 0);
}

static void test_no_job_starts_once_its_hold_has_begun(void **state)
{
    struct site *site = *state;
    submit(site, "1-" LAST, NULL, false);
    submit(site, "1-" LAST, NULL, false);
    begin(site, CONTROL_HOLD, "f1,f2");
    finish_work(site, true);
    assert_int_equal(site->started->len, 0);
}

static void submit_for_gpu(struct site *site, const char *array)
{
    struct order order = {{.gpus = 1}, {.user = "user", .output = "out-%j"}, .array = array};
    assert_true(queue_submit(site->queue, &order, (struct moment){0}, NULL) > 0);
    finish_work(site, false);
}

static void drain_gpu(struct site *site, bool drained)
{
    assert_int_equal(drain_set(site->queue, "0", drained, (struct moment){0}, NULL), 0);
}

static int place_of(struct site *site, int64_t id, int task)
{
    struct places *places = places_new();
    int place = places_find(places, site->queue, (struct job_name){id, task});
    places_free(places);
    return place;
}

/* The last job needs no GPU. */
static void check_drains(struct site *site, int64_t last_id)
{
    drain_gpu(site, true);
    assert_true(queue_is_busy(site->queue));
    drain_gpu(site, false);
    finish_work(site, false);
    assert_int_equal(place_of(site, last_id, NO_TASK), TASKS + 1);

    drain_gpu(site, true);
    drain_gpu(site, false);
    drain_gpu(site, true);
    finish_work(site, false);
    assert_int_equal(place_of(site, last_id, NO_TASK), 1);
    drain_gpu(site, false);
    finish_work(site, false);
    assert_int_equal(place_of(site, last_id, NO_TASK), TASKS + 1);
}

static void test_a_drain_takes_a_large_array_out_of_line_in_parts(void **state)
{
    struct site *site = *state;
    submit_for_gpu(site, "1-" LAST);
    submit(site, NULL, NULL, false);
    check_drains(site, 2);
}

static void test_a_drain_takes_many_submissions_out_of_line_in_parts(void **state)
{
    struct site *site = *state;
    for (int i = 0; i < TASKS; i++)
        submit_for_gpu(site, NULL);
    submit(site, NULL, NULL, false);
    check_drains(site, TASKS + 1);
}

static void submit_dependent(struct site *site, int priority)
{
    struct order order = {.submission = {.user = "user", .output = "out-%j", .after = "f1_1"},
                          .priority = priority};
    assert_true(queue_submit(site->queue, &order, (struct moment){0}, NULL) > 0);
    finish_work(site, false);
}

/* f1_1 runs, and f1_0 keeps the array in the queue. The last dependent is the most urgent. */
static void submit_many_dependents(struct site *site)
{
    submit(site, "0-1", NULL, true);
    begin(site, CONTROL_RELEASE, "f1_1");
    finish_work(site, true);
    for (int i = 1; i <= TASKS; i++)
        submit_dependent(site, i == TASKS);
}

static void end_first(struct site *site, enum job_state state)
{
    local_backend_job_ended(site->queue, (struct job_name){1, 1}, &(struct job_end){state},
                            (struct moment){0});
}

static void take_first_part(struct site *site)
{
    struct queue_step step = queue_step(site->queue, true, (struct moment){0});
    EACH (const struct job_call, call, step.calls)
        assert_int_not_equal(call->kind, JOB_CALL_START);
    g_ptr_array_unref(step.rows);
    g_ptr_array_unref(step.calls);
    assert_true(queue_is_busy(site->queue));
}

static void rerun_first(struct site *site)
{
    g_autoptr(GArray) tasks = g_array_new(FALSE, FALSE, sizeof(int));
    g_array_append_vals(tasks, &(int){1}, 1);
    change_free(queue_rerun(site->queue, &(struct command_row){1}, tasks,
                            &(struct control){CONTROL_RERUN}, (struct moment){0}, NULL));
    queue_renew_dependencies(site->queue);
}

static int64_t last_started(const struct site *site)
{
    return g_array_index(site->started, struct job_name, site->started->len - 1).id;
}

static void test_many_dependents_join_the_line_in_parts_and_start_in_its_order(void **state)
{
    struct site *site = *state;
    submit_many_dependents(site);
    end_first(site, JOB_STATE_COMPLETED);
    take_first_part(site);
    finish_work(site, true);
    assert_int_equal(last_started(site), TASKS + 1);
    assert_int_equal(place_of(site, TASKS, NO_TASK), TASKS - 1);
}

static void test_many_dependents_are_cancelled_in_parts(void **state)
{
    struct site *site = *state;
    submit_many_dependents(site);
    end_first(site, JOB_STATE_FAILED);
    take_first_part(site);
    finish_work(site, true);
    assert_int_equal(site->started->len, 1);
    assert_int_equal(queue_count(site->queue, JOB_STATE_PENDING), 1);
}

static void test_dependents_that_were_not_yet_told_wait_for_a_rerun(void **state)
{
    struct site *site = *state;
    submit_many_dependents(site);
    end_first(site, JOB_STATE_COMPLETED);
    take_first_part(site);
    rerun_first(site);
    finish_work(site, true);
    assert_int_equal(last_started(site), 1);
    assert_int_equal(place_of(site, 2, NO_TASK) + place_of(site, TASKS, NO_TASK), 0);
    end_first(site, JOB_STATE_COMPLETED);
    finish_work(site, true);
    assert_int_equal(place_of(site, TASKS, NO_TASK), TASKS - 1);
}

static void test_dependents_that_were_not_yet_told_get_the_latest_outcome(void **state)
{
    struct site *site = *state;
    submit_many_dependents(site);
    end_first(site, JOB_STATE_COMPLETED);
    take_first_part(site);
    rerun_first(site);
    begin(site, CONTROL_CANCEL, "f1_1");
    finish_work(site, true);
    assert_int_equal(site->started->len, 1);
    assert_int_equal(queue_count(site->queue, JOB_STATE_PENDING), 1);
}

static enum reserving reserve(struct site *site, const char *array)
{
    struct order order = {.array = array};
    return queue_reserve(site->queue, &order, array);
}

static int64_t wake_after_step_at(struct site *site, int64_t now_ms)
{
    struct queue_step step = queue_step(site->queue, false, (struct moment){.mono_ms = now_ms});
    g_ptr_array_unref(step.rows);
    g_ptr_array_unref(step.calls);
    return step.wake_mono_ms;
}

static void test_large_arrays_get_their_memory_in_turn_over_several_steps(void **state)
{
    struct site *site = *state;
    const char *first = "1-" LAST, *second = "1-10000";
    assert_int_equal(reserve(site, first), RESERVING_BEGINS);
    int steps = 0;
    do {
        assert_true(++steps < 100);
        wake_after_step_at(site, 0);
        assert_int_equal(reserve(site, "1-9"), RESERVING_DONE);
        assert_int_equal(reserve(site, second), RESERVING_GOES_ON);
    } while (reserve(site, first) == RESERVING_GOES_ON);
    assert_true(steps > 1);
    submit(site, first, NULL, false);
    assert_int_equal(place_of(site, 1, TASKS), TASKS);
    assert_int_equal(reserve(site, second), RESERVING_BEGINS);
}

static void test_an_array_that_never_comes_gives_up_its_turn(void **state)
{
    struct site *site = *state;
    const char *first = "1-" LAST, *second = "1-10000";
    assert_int_equal(reserve(site, first), RESERVING_BEGINS);
    int64_t wake_ms = 0;
    for (int steps = 0; steps < 100 && wake_ms == 0; steps++)
        wake_ms = wake_after_step_at(site, 0);
    assert_int_equal(wake_ms, NEVER_MS);
    assert_false(queue_end_turn(site->queue, second));
    assert_int_equal(reserve(site, second), RESERVING_GOES_ON);
    assert_true(queue_end_turn(site->queue, first));
    assert_int_equal(reserve(site, second), RESERVING_BEGINS);
}

#define SITE_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        SITE_TEST(test_a_cancel_does_not_overtake_a_rerun),
        SITE_TEST(test_a_hold_does_not_overtake_a_release),
        SITE_TEST(test_a_failed_dependency_does_not_overtake_a_rerun),
        SITE_TEST(test_no_job_starts_once_its_hold_has_begun),
        SITE_TEST(test_a_drain_takes_a_large_array_out_of_line_in_parts),
        SITE_TEST(test_a_drain_takes_many_submissions_out_of_line_in_parts),
        SITE_TEST(test_many_dependents_join_the_line_in_parts_and_start_in_its_order),
        SITE_TEST(test_many_dependents_are_cancelled_in_parts),
        SITE_TEST(test_large_arrays_get_their_memory_in_turn_over_several_steps),
        SITE_TEST(test_an_array_that_never_comes_gives_up_its_turn),
        SITE_TEST(test_dependents_that_were_not_yet_told_wait_for_a_rerun),
        SITE_TEST(test_dependents_that_were_not_yet_told_get_the_latest_outcome),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
