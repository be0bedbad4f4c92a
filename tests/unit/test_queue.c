/* Seeded storms of submissions, ends, faults of the machine, cancellations, restarts and jumps of
 * the clock, judged by the stored rows. */
#include "check.h"

#include "base/each.h"
#include "line_check.h"
#include "queue/local/backend.h"

#define SEEDS 60
#define SUBMISSIONS 60
#define TASKS 4
#define GPUS 4

struct record {
    struct row *submission;
    bool has_command;
    struct row *tasks[TASKS];
    int starts[TASKS];
};

struct run {
    GRand *dice;
    struct queue_config config;
    GPtrArray *nodes;
    struct queue *queue;
    struct moment now;
    int64_t last_id;
    int64_t wake_ms;
    struct record records[SUBMISSIONS + 1];
};

static int roll(struct run *run, int sides)
{
    return g_rand_int_range(run->dice, 0, sides);
}

static int count_in(const struct record *record, int task, enum job_state low, enum job_state high)
{
    int count = 0;
    for (int i = 0; i < record->submission->as.submission.count; i++) {
        enum job_state state = record->tasks[i]->as.task.state;
        count += (task == NO_TASK || task == i) && state >= low && state <= high;
    }
    return count;
}

static void store(struct run *run, const struct row *row)
{
    if (row->kind == ROW_EVENT || row->kind == ROW_RUN)
        return;
    struct record *record = &run->records[row->as.task.id];
    if (row->kind == ROW_COMMAND) {
        record->has_command = !row->deleted;
        return;
    }
    struct row **place =
        row->kind == ROW_TASK ? &record->tasks[MAX(row->as.task.task, 0)] : &record->submission;
    assert_true(!*place || (*place)->as.task.state <= JOB_STATE_RUNNING);
    g_clear_pointer(place, row_free);
    *place = row_new(row->kind, &row->as);
}

static void check_needs(const struct run *run, const struct record *record)
{
    g_autoptr(GArray) names = job_names_parse(record->submission->as.submission.after, NULL);
    for (guint i = 0; i < names->len; i++) {
        struct job_name name = g_array_index(names, struct job_name, i);
        const struct record *need = &run->records[name.id];
        if (count_in(need, name.task, JOB_STATE_FAILED, JOB_STATE_CANCELLED))
            assert_int_equal(count_in(record, NO_TASK, JOB_STATE_PENDING, JOB_STATE_TIMEOUT), 0);
        if (count_in(need, name.task, JOB_STATE_PENDING, JOB_STATE_RUNNING))
            assert_int_equal(count_in(record, NO_TASK, JOB_STATE_RUNNING, JOB_STATE_TIMEOUT), 0);
    }
}

static void take_gpus(const struct task_row *job, bool *taken)
{
    json_auto_t *shares = queue_allocation_to_json(job->allocation);
    size_t i;
    const json_t *gpu;
    json_array_foreach (json_object_get(json_array_get(shares, 0), "gpus"), i, gpu) {
        assert_false(taken[json_integer_value(gpu)]);
        taken[json_integer_value(gpu)] = true;
    }
}

static void check_rows(const struct run *run)
{
    bool taken[GPUS] = {0};
    int pending = 0, running = 0;
    for (const struct record *record = run->records + 1; record <= run->records + run->last_id;
         record++) {
        const struct submission_row *row = &record->submission->as.submission;
        int waits = count_in(record, NO_TASK, JOB_STATE_PENDING, JOB_STATE_PENDING);
        int runs = count_in(record, NO_TASK, JOB_STATE_RUNNING, JOB_STATE_RUNNING);
        assert_int_equal(record->has_command, count_in(record, NO_TASK, JOB_STATE_COMPLETED,
                                                       JOB_STATE_COMPLETED) < row->count);
        assert_true(!row->most_at_once || runs <= row->most_at_once);
        check_needs(run, record);
        for (int i = 0; i < row->count; i++) {
            if (record->tasks[i]->as.task.state == JOB_STATE_RUNNING)
                take_gpus(&record->tasks[i]->as.task, taken);
        }
        pending += waits;
        running += runs;
    }
    assert_int_equal(queue_count(run->queue, JOB_STATE_PENDING), pending);
    assert_int_equal(queue_count(run->queue, JOB_STATE_RUNNING), running);
    assert_true(running > 0 || pending == 0 || run->wake_ms != NEVER_MS);
    assert_true(run->wake_ms > run->now.mono_ms);
}

static void step(struct run *run)
{
    struct queue_step step = queue_step(run->queue, true, run->now);
    EACH (const struct row, row, step.rows)
        store(run, row);
    EACH (const struct job_call, call, step.calls) {
        if (call->kind == JOB_CALL_START)
            assert_int_equal(run->records[call->name.id].starts[MAX(call->name.task, 0)]++, 0);
    }
    run->wake_ms = step.wake_mono_ms;
    g_ptr_array_unref(step.rows);
    g_ptr_array_unref(step.calls);
    check_rows(run);
}

static void restart(struct run *run)
{
    queue_destroy(run->queue);
    run->queue = queue_create(&(struct queue_options){&queue_backend_local, &run->config,
                                                      run->nodes, "boot", run->last_id},
                              run->now);
    for (int64_t id = 1; id <= run->last_id; id++) {
        const struct record *record = &run->records[id];
        if (!count_in(record, NO_TASK, JOB_STATE_PENDING, JOB_STATE_RUNNING))
            continue;
        queue_restore(run->queue, record->submission);
        for (int i = 0; i < record->submission->as.submission.count; i++)
            queue_restore(run->queue, record->tasks[i]);
    }
}

static const struct task_row *any_job(struct run *run)
{
    const struct record *record = &run->records[1 + roll(run, (int)run->last_id)];
    return &record->tasks[roll(run, record->submission->as.submission.count)]->as.task;
}

static struct job_name any_name(struct run *run)
{
    const struct task_row *job = any_job(run);
    return (struct job_name){job->id, roll(run, 2) ? job->task : NO_TASK};
}

static void submit(struct run *run)
{
    static const char *const arrays[] = {NULL, NULL, "0-3", "0-3%2", "0-2%1"};
    struct order order = {
        .request = {.gpus = roll(run, GPUS), .time_ms = roll(run, 3) * HOUR_MS},
        .submission = {.uid = roll(run, 3), .user = "user", .output = "out"},
        .array = arrays[roll(run, G_N_ELEMENTS(arrays))],
    };
    struct job_label label;
    if (run->last_id && roll(run, 2)) {
        struct job_name need = any_name(run);
        label = job_label(need);
        order.submission.after = label.text;
        if (!queue_holds(run->queue, need, NULL) &&
            count_in(&run->records[need.id], need.task, JOB_STATE_FAILED, JOB_STATE_CANCELLED))
            order.failed_need = label.text;
    }
    assert_int_equal(queue_submit(run->queue, &order, run->now, NULL), ++run->last_id);
}

static void end_one(struct run *run)
{
    const struct task_row *job;
    do
        job = any_job(run);
    while (job->state != JOB_STATE_RUNNING);
    int luck = roll(run, 14) - 2;
    struct job_end end = {luck > 1    ? JOB_STATE_COMPLETED
                          : luck == 1 ? JOB_STATE_FAILED
                                      : JOB_STATE_PENDING,
                          .detail = luck < 0 ? "a fault" : NULL, .affects_all = luck == -1};
    run->records[job->id].starts[MAX(job->task, 0)] -= end.state == JOB_STATE_PENDING;
    local_backend_job_ended(run->queue, (struct job_name){job->id, job->task}, &end, run->now);
}

static void blow(struct run *run)
{
    restart(run);
    while (run->last_id < SUBMISSIONS ||
           queue_count(run->queue, JOB_STATE_RUNNING) + queue_count(run->queue, JOB_STATE_PENDING) >
               0) {
        int event = roll(run, 20);
        run->now.mono_ms += SECOND_MS;
        run->now.wall_ms += SECOND_MS;
        if (roll(run, 20) == 0) /* the wall clock jumps, forward or back */
            run->now.wall_ms = run->now.mono_ms + roll(run, 100) * HOUR_MS;
        if (event == 0)
            restart(run);
        else if (event == 1 && run->last_id)
            queue_cancel(run->queue, any_name(run), NULL, run->now);
        else if (event < 12 && run->last_id < SUBMISSIONS)
            submit(run);
        else if (queue_count(run->queue, JOB_STATE_RUNNING) > 0)
            end_one(run);
        step(run);
        check_line(run->queue, SUBMISSIONS, run->now);
    }
}

static void test_storms(void **state G_GNUC_UNUSED)
{
    g_autoptr(GPtrArray) nodes = g_ptr_array_new_with_free_func((GDestroyNotify)resource_node_free);
    struct resource_node *node = resource_node_new("node", 6, 1024);
    g_ptr_array_add(nodes, node);
    g_array_append_vals(node->ranks, &(int){0}, 1);
    for (int i = 0; i < GPUS; i++)
        resource_node_add_gpu(node, i, GPU_NVIDIA, "A100");
    for (guint32 seed = 0; seed < SEEDS; seed++) {
        g_autoptr(GRand) dice = g_rand_new_with_seed(seed);
        struct run run = {dice, {.depth = 8, .policy = seed % 4, .order = seed / 4 % 2}, nodes};
        blow(&run);
        queue_destroy(run.queue);
        for (int id = 1; id <= SUBMISSIONS; id++) {
            row_free(run.records[id].submission);
            for (int i = 0; i < TASKS; i++)
                g_clear_pointer(&run.records[id].tasks[i], row_free);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_storms)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
