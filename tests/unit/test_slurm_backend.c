/* The queue on Slurm, fed with surveys and receipts by hand. */
#include "check.h"

#include "base/each.h"
#include "queue/control.h"
#include "queue/slurm/backend.h"

#define MAX_NODES 4
#define MAX_JOBS 5
#define BOOTING NODE_POWERING_UP
#define ASLEEP NODE_POWERED_DOWN

static const struct node_shape small = {"main", "x", "", 2, 1000, 10};
static const struct node_shape other = {"main,side", "y", "", 2, 1000, 10};
static const struct node_shape threaded = {"main", "x", "", 4, 1000, 10, 2};
static const struct node_shape big = {"main", "x", "gpu:a10:2", 8, 8000, 900};

/* Nodes are named n1, n2 and so on. */
struct node {
    const struct node_shape *shape;
    unsigned flags;
    int cpus_in_use;
    const char *gres_in_use;
};

struct job {
    struct resource_request request;
    const char *array;
    const char *partition;
    const char *features;
    int uid;
    int priority;
    bool outranks;
};

struct bench {
    struct queue_config config;
    struct queue *queue;
    struct moment now;
    struct node nodes[MAX_NODES];
    GArray *sightings;
    GPtrArray *rows;
    GString *calls; /* all but surveys, as text */
    bool surveying;
    char *mark;                 /* the last that was submitted or adopted */
    const struct receipt *says; /* what sbatch answers; NULL for nothing yet */
    int64_t controller_started_s;
    int64_t default_memory_mib; /* a node; 0 where Slurm does not count memory */
    bool has_slurmdbd;          /* which answers only when the test has it do so */
};

static const struct receipt accepted = {RECEIPT_ACCEPTED, 7, ""};
static const struct receipt unanswered = {RECEIPT_UNKNOWN, 0, "timed out"};
static const struct error sacct_failed = {ERROR_UNAVAILABLE, "sacct failed"};

static void open_queue(struct bench *bench)
{
    struct queue_options options = {&queue_backend_slurm, &bench->config, .boot = "boot",
                                    .last_id = bench->rows->len > 0, .seed = bench->now.mono_ms};
    bench->queue = queue_create(&options, bench->now);
    bench->surveying = false;
}

static struct bench *bench_new(const struct node *nodes, struct queue_config config)
{
    struct bench *bench = g_new(struct bench, 1);
    config.run_on = RUN_ON_SLURM;
    config.depth = config.depth ? config.depth : 100;
    config.node_wait_every_ms = HOUR_MS;
    *bench = (struct bench){config,
                            .now = {.wall_ms = 1000 * HOUR_MS, .mono_ms = HOUR_MS},
                            .sightings = g_array_new(FALSE, FALSE, sizeof(struct sighting)),
                            .rows = g_ptr_array_new_with_free_func((GDestroyNotify)row_free),
                            .calls = g_string_new(NULL),
                            .says = &accepted};
    memcpy(bench->nodes, nodes, sizeof bench->nodes);
    open_queue(bench);
    return bench;
}

static void bench_free(struct bench *bench)
{
    queue_destroy(bench->queue);
    g_array_unref(bench->sightings);
    g_ptr_array_unref(bench->rows);
    g_string_free(bench->calls, TRUE);
    g_free(bench->mark);
    g_free(bench);
}

static const struct task_row *stored(const struct bench *bench, int64_t id)
{
    const struct task_row *last = NULL;
    EACH (const struct row, row, bench->rows)
        last = row->kind == ROW_TASK && row->as.task.id == id ? &row->as.task : last;
    assert_non_null(last);
    return last;
}

static void perform(struct bench *bench, const struct queue_call *call)
{
    static const char *const verbs[] = {[QUEUE_CALL_ADOPT] = "adopt ",
                                        [QUEUE_CALL_WITHDRAW] = "withdraw ",
                                        [QUEUE_CALL_CANCEL] = "cancel ",
                                        [QUEUE_CALL_RECALL] = "recall ",
                                        [QUEUE_CALL_DEVICES] = NULL};
    g_string_append(bench->calls, verbs[call->kind] ? verbs[call->kind] : "");
    bench->surveying |= call->kind == QUEUE_CALL_SURVEY;
    if (call->kind == QUEUE_CALL_SUBMIT) {
        assert_non_null(stored(bench, call->name.id)->mark);
        g_string_append_printf(bench->calls, "%s:%s ", job_label(call->name).text, call->nodes);
    }
    if (call->kind == QUEUE_CALL_SUBMIT || call->kind == QUEUE_CALL_ADOPT) {
        g_free(bench->mark);
        bench->mark = g_strconcat(MARK, call->mark, NULL);
        if (bench->says)
            slurm_backend_submitted(bench->queue, call->mark, bench->says, bench->now);
    } else if (call->kind == QUEUE_CALL_WITHDRAW || call->kind == QUEUE_CALL_CANCEL) {
        slurm_backend_changed(bench->queue, NULL, bench->now);
    } else if (call->kind == QUEUE_CALL_RECALL && !bench->has_slurmdbd) {
        slurm_backend_recalled(bench->queue, survey_new(), &sacct_failed, bench->now);
    }
}

static void step(struct bench *bench)
{
    struct queue_step step = queue_step(bench->queue, true, bench->now);
    g_ptr_array_extend_and_steal(bench->rows, step.rows);
    g_autoptr(GPtrArray) calls = step.calls;
    EACH (const struct queue_call, call, calls)
        perform(bench, call);
}

static struct survey *take_survey(const struct bench *bench)
{
    static const char *const names[MAX_NODES] = {"n1", "n2", "n3", "n4"};
    struct survey *survey = survey_new();
    survey->rules.remembers_ms = 5 * MINUTE_MS;
    survey->rules.started_s = bench->controller_started_s;
    survey->rules.has_slurmdbd = bench->has_slurmdbd;
    survey->rules.counts_memory = bench->default_memory_mib > 0;
    survey->rules.memory.per_node_mib = bench->default_memory_mib;
    g_array_append_vals(survey->view->partitions,
                        (struct partition[]){{"main", true, true}, {"side", false, true}}, 2);
    g_array_append_vals(survey->sightings, bench->sightings->data, bench->sightings->len);
    for (int i = 0; i < MAX_NODES && bench->nodes[i].shape; i++) {
        const struct node *node = &bench->nodes[i];
        struct node_shape *shape = g_memdup2(node->shape, sizeof *shape);
        struct slurm_node seen = {names[i],
                                  "",
                                  "",
                                  node->cpus_in_use ? NODE_BASE_BUSY : NODE_BASE_IDLE,
                                  node->flags,
                                  shape,
                                  .cpus_in_use = node->cpus_in_use,
                                  .gres_in_use = node->gres_in_use ? node->gres_in_use : ""};
        g_ptr_array_add(survey->view->shapes, shape);
        g_array_append_val(survey->view->nodes, seen);
    }
    return survey;
}

/* Lets time pass, answers one survey, and checks the calls since the last time. */
static void expect_after(struct bench *bench, int64_t delay_ms, const char *calls)
{
    bench->now.mono_ms += delay_ms;
    bench->now.wall_ms += delay_ms;
    step(bench);
    assert_true(bench->surveying);
    bench->surveying = false;
    slurm_backend_surveyed(bench->queue, take_survey(bench), NULL, bench->now);
    step(bench);
    step(bench);
    assert_string_equal(g_strchomp(bench->calls->str), calls);
    g_string_truncate(bench->calls, 0);
}

static void expect(struct bench *bench, const char *calls)
{
    expect_after(bench, 3 * SECOND_MS, calls);
}

static void submit(struct bench *bench, struct job job)
{
    struct order order = {job.request,
                          {.uid = job.uid,
                           .user = "u",
                           .name = "j",
                           .directory = "/",
                           .output = "o",
                           .partition = (char *)job.partition,
                           .features = (char *)job.features},
                          .array = job.array,
                          .priority = job.priority,
                          .outranks = job.outranks};
    assert_true(queue_submit(bench->queue, &order, bench->now, NULL) > 0);
}

/* Slurm's only job is the last attempt of f1, as number 7. */
static struct sighting *show(struct bench *bench, enum sighting_state state, const char *nodes)
{
    struct sighting seen = {7, 0, state, "f1:j", bench->mark, nodes, "Resources"};
    g_array_set_size(bench->sightings, 0);
    g_array_append_val(bench->sightings, seen);
    return &g_array_index(bench->sightings, struct sighting, 0);
}

/* For a queue with the one job f1. */
static void restart(struct bench *bench)
{
    queue_destroy(bench->queue);
    open_queue(bench);
    queue_restore(bench->queue, bench->rows->pdata[0]);
    queue_restore(bench->queue, &(struct row){ROW_TASK, .as.task = *stored(bench, 1)});
}

static const struct {
    const char *what;
    struct node nodes[MAX_NODES];
    struct job jobs[MAX_JOBS];
    const char *calls;
    struct queue_config config;
} placements[] = {
    {"live, then booting, then asleep",
     {{&small, ASLEEP}, {&small, BOOTING}, {&small}},
     {{{.cpus = 2}, "1-4"}},
     "f1_1:n3 f1_2:n2 f1_3:n1"},
    {"a node that was ordered is filled before another is",
     {{&small, ASLEEP}, {&big, ASLEEP}},
     {{{.cpus = 4}}, {{.cpus = 1}}},
     "f1:n2 f2:n2"},
    {"scratch, which our own jobs use up",
     {{&small}, {&big, ASLEEP}},
     {{{.cpus = 1, .scratch_mib = 500}, "1-2"}, {{.cpus = 1}}},
     "f1_1:n2 f2:n1"},
    {"memory", {{&small}, {&big}}, {{{.cpus = 1, .memory_mib = 600}, "1-2"}}, "f1_1:n1 f1_2:n2"},
    {"others' CPUs and GPUs",
     {{&small, 0, 2}, {&big, 0, 1, "gpu:a10:1(IDX:0)"}},
     {{{.cpus = 1, .gpus = 2}}, {{.cpus = 1, .gpus = 1, .gpu_type = "a10"}}, {{.cpus = 2}}},
     "f2:n2 f3:n2"},
    {"nodes out of service",
     {{&small, NODE_DRAIN},
      {&small, NODE_RESERVED},
      {&small, NODE_NOT_RESPONDING},
      {&small, NODE_POWERING_DOWN}},
     {{{.cpus = 1}}},
     ""},
    {"an undrained node that sleeps does not respond either",
     {{&small, ASLEEP | NODE_NOT_RESPONDING}},
     {{{.cpus = 1}}},
     "f1:n1"},
    {"a CPU is a core", {{&threaded}}, {{{.cpus = 1}, "1-3"}}, "f1_1:n1 f1_2:n1"},
    {"a job's nodes count CPUs alike",
     {{&threaded}, {&small}, {&threaded}},
     {{{.nodes = 2, .cpus = 2}}},
     "f1:n[1,3]"},
    {"one alternative for all nodes",
     {{&small}, {&other}, {&other}},
     {{{.nodes = 2, .cpus = 2}, .features = "[x|y]"}},
     "f1:n[2-3]"},
    {"a node in two partitions counts once",
     {{&other}},
     {{{.cpus = 2}, .partition = "side"}, {{.cpus = 2}}},
     "f1:n1"},
    {"the queue's partition",
     {{&small}, {&other}},
     {{{.cpus = 1}}},
     "f1:n2",
     {.partition = "side"}},
    {"exclusive",
     {{&small, 0, 1}, {&small}},
     {{{.cpus = 1, .exclusive = true}}, {{.cpus = 1}, "1-2"}},
     "f1:n2 f2_1:n1"},
    {"depth", {{&small, 0, 1}}, {{{.cpus = 2}, "1-2"}, {{.cpus = 1}}}, "", {.depth = 2}},
    {"within depth",
     {{&small, 0, 1}},
     {{{.cpus = 2}, "1-2"}, {{.cpus = 1}}},
     "f2:n1",
     {.depth = 3}},
    {"fair order, before depth",
     {{&small}},
     {{{.cpus = 1}, "1-9", .uid = 1}, {{.cpus = 1}, .uid = 2}},
     "f1_1:n1 f2:n1",
     {.order = ORDER_FAIR, .depth = 2}},
    {"a priority swaps a user's own places",
     {{&big}},
     {{{.cpus = 1}, "1-2", .uid = 1},
      {{.cpus = 1}, .uid = 2},
      {{.cpus = 1}, .uid = 1, .priority = 1}},
     "f3:n1 f1_1:n1 f2:n1 f1_2:n1"},
    {"an administrator's priority goes before all",
     {{&small}},
     {{{.cpus = 1}, .uid = 1},
      {{.cpus = 1}, .uid = 2, .priority = 9},
      {{.cpus = 1}, .uid = 3, .priority = 1, .outranks = true}},
     "f3:n1 f1:n1"},
    {"fair order counts memory",
     {{&big}},
     {{{.cpus = 1, .memory_mib = 6000}, .uid = 1},
      {{.cpus = 1}, "1-9", .uid = 1},
      {{.cpus = 2}, "1-3", .uid = 2}},
     "f1:n1 f3_1:n1 f3_2:n1 f3_3:n1 f2_1:n1",
     {.order = ORDER_FAIR}},
    {"a user's limit",
     {{&big}},
     {{{.cpus = 1}, "1-9", .uid = 1}, {{.cpus = 1}, .uid = 2}},
     "f1_1:n1 f1_2:n1 f2:n1",
     {.cpus_per_user = 2, .depth = 4}},
    {"jobs at a user's limit use up nobody else's depth",
     {{&big}},
     {{{.cpus = 1}}, {{.cpus = 1}}, {{.cpus = 1}}, {{.cpus = 1}, .uid = 2}},
     "f1:n1 f4:n1",
     {.cpus_per_user = 1, .depth = 2}},
    {"a user's small jobs leave room in the limit for the first",
     {{&big}},
     {{{.cpus = 1}}, {{.cpus = 4}}, {{.cpus = 1}}, {{.cpus = 1}, .uid = 2}},
     "f1:n1 f4:n1",
     {.cpus_per_user = 4}},
    {"an exclusive job holds all of a node's GPUs",
     {{&big}, {&big}},
     {{{.cpus = 1, .gpus = 1, .exclusive = true}, "1-2"}},
     "f1_1:n1",
     {.gpus_per_user = 3}},
    {"a hold", {{&small, 0, 1}}, {{{.cpus = 2}}, {{.cpus = 1}}}, "", {.node_wait_ms = MINUTE_MS}},
    {"no hold when nothing can arrive",
     {{&small}, {&big, NODE_DRAIN}},
     {{{.cpus = 8}}, {{.cpus = 1}}},
     "f2:n1",
     {.node_wait_ms = MINUTE_MS}},
    {"in a hold, nodes are ordered that the first job cannot use",
     {{&big, 0, 8}, {&small, ASLEEP}},
     {{{.cpus = 8}}, {{.cpus = 1}}},
     "f2:n2",
     {.node_wait_ms = MINUTE_MS}},
};

static void test_placements(void **state G_GNUC_UNUSED)
{
    for (size_t i = 0; i < G_N_ELEMENTS(placements); i++) {
        print_message("%s\n", placements[i].what);
        struct bench *bench = bench_new(placements[i].nodes, placements[i].config);
        for (const struct job *job = placements[i].jobs; job->request.cpus; job++)
            submit(bench, *job);
        expect(bench, placements[i].calls);
        bench_free(bench);
    }
}

static void test_a_hold_is_bounded_and_rare(void **state G_GNUC_UNUSED)
{
    struct bench *bench = bench_new((struct node[MAX_NODES]){{&big, 0, 1}},
                                    (struct queue_config){.node_wait_ms = MINUTE_MS});
    bench->says = NULL;
    submit(bench, (struct job){{.cpus = 8}});
    submit(bench, (struct job){0});
    expect(bench, "");
    expect_after(bench, 55 * SECOND_MS, "");
    expect_after(bench, 5 * SECOND_MS, "f2:n1");
    submit(bench, (struct job){0});
    expect_after(bench, 58 * MINUTE_MS, "f3:n1");
    submit(bench, (struct job){0});
    expect_after(bench, MINUTE_MS, "");
    bench->nodes[0].flags = NODE_RESERVED;
    bench->nodes[1].shape = &small;
    expect(bench, "f4:n2");
    bench_free(bench);
}

static void test_users_with_equal_shares_take_turns(void **state G_GNUC_UNUSED)
{
    struct bench *bench =
        bench_new((struct node[MAX_NODES]){{&small}}, (struct queue_config){.order = ORDER_FAIR});
    submit(bench, (struct job){{.cpus = 2}});
    submit(bench, (struct job){{.cpus = 2}});
    submit(bench, (struct job){{.cpus = 2}, .uid = 2});
    expect(bench, "f1:n1");
    show(bench, SEEN_COMPLETED, "n1");
    expect(bench, "f3:n1");
    bench_free(bench);
}

static struct bench *bench_with_job(const struct receipt *says)
{
    struct bench *bench =
        bench_new((struct node[MAX_NODES]){{&small}, {&small, ASLEEP}}, (struct queue_config){0});
    bench->says = says;
    submit(bench, (struct job){0});
    expect(bench, "f1:n1");
    return bench;
}

static void test_a_job_is_not_counted_twice_while_slurm_takes_it_in(void **state G_GNUC_UNUSED)
{
    struct bench *bench = bench_with_job(NULL);
    bench->nodes[0].cpus_in_use = 1;
    submit(bench, (struct job){0});
    expect(bench, "f2:n1");
    bench_free(bench);
}

static void test_a_failed_survey_dispatches_nothing(void **state G_GNUC_UNUSED)
{
    struct bench *bench = bench_with_job(&accepted);
    slurm_backend_surveyed(bench->queue, NULL, &(struct error){ERROR_UNAVAILABLE, "down"},
                           bench->now);
    submit(bench, (struct job){0});
    step(bench);
    assert_int_equal(bench->calls->len, 0);
    expect(bench, "f2:n1");
    bench_free(bench);
}

static void test_a_withdrawal_survives_a_restart(void **state G_GNUC_UNUSED)
{
    struct bench *bench = bench_with_job(&accepted);
    bench->nodes[0].cpus_in_use = 2;
    show(bench, SEEN_PENDING, "");
    expect(bench, "");
    expect(bench, "withdraw");
    restart(bench);
    show(bench, SEEN_CANCELLED, "");
    expect(bench, "f1:n2");
    assert_int_equal(stored(bench, 1)->losses, 0);
    bench_free(bench);
}

static struct control_outcome control_f1(struct bench *bench, struct control control)
{
    g_auto(job_selection_t) selection = {0};
    assert_int_equal(job_selection_parse(&selection, "f1", NULL, NULL), 0);
    struct change *change = queue_control(bench->queue, &selection, &control, bench->now);
    struct control_outcome outcome = *change_outcome(change);
    change_free(change);
    step(bench);
    return outcome;
}

static void test_a_held_job_is_taken_back_unless_it_has_begun(void **state G_GNUC_UNUSED)
{
    const struct control lengthen = {CONTROL_UPDATE, .is_administrator = true, .time_ms = HOUR_MS};
    struct bench *bench = bench_with_job(&accepted);
    assert_int_equal(control_f1(bench, lengthen).refused.count, 1);
    assert_int_equal(control_f1(bench, (struct control){CONTROL_HOLD}).in_doubt.count, 1);
    restart(bench);
    show(bench, SEEN_PENDING, "");
    expect(bench, "withdraw");
    show(bench, SEEN_CANCELLED, "");
    expect(bench, "");
    assert_true(stored(bench, 1)->held && !stored(bench, 1)->mark);
    assert_int_equal(control_f1(bench, lengthen).changed, 1);
    control_f1(bench, (struct control){CONTROL_RELEASE});
    expect(bench, "f1:n1");

    control_f1(bench, (struct control){CONTROL_HOLD});
    show(bench, SEEN_RUNNING, "n1");
    expect(bench, "");
    assert_false(stored(bench, 1)->held);
    assert_int_equal(stored(bench, 1)->attempts, 1);
    bench_free(bench);
}

static void test_a_hold_or_a_limit_in_slurm_is_waited_out(void **state G_GNUC_UNUSED)
{
    struct bench *bench = bench_with_job(&accepted);
    struct sighting *seen = show(bench, SEEN_PENDING, "");
    seen->reason = "QOSMaxJobsPerUserLimit";
    expect(bench, "");
    expect_after(bench, HOUR_MS, "");
    *seen = (struct sighting){7, 0, SEEN_PENDING, "f1:j", "", "", "JobHeldAdmin", 1, true};
    expect_after(bench, HOUR_MS, "");
    show(bench, SEEN_PENDING, "")->reason = "Priority";
    expect(bench, "withdraw");
    bench_free(bench);
}

static void test_only_our_own_job_is_cancelled(void **state G_GNUC_UNUSED)
{
    const struct sighting strangers[] = {
        {7, 1, SEEN_RUNNING, "f1:j", NULL, "n1", ""},
        {7, 0, SEEN_RUNNING, "wrap", "", "n1", ""},
        {7, 0, SEEN_RUNNING, "f1:j", MARK "f1.0", "n1", ""},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(strangers); i++) {
        struct bench *bench = bench_with_job(&accepted);
        queue_cancel(bench->queue, (struct job_name){1, NO_TASK}, NULL, bench->now);
        struct sighting *seen = show(bench, SEEN_RUNNING, "n1");
        expect(bench, "cancel");
        *seen = strangers[i];
        seen->comment = seen->comment ? seen->comment : bench->mark;
        expect(bench, "");
        expect(bench, "recall");
        assert_contains(stored(bench, 1)->detail, "unknown");
        bench_free(bench);
    }
}

static void test_an_unanswered_sbatch(void **state G_GNUC_UNUSED)
{
    struct bench *found = bench_with_job(&unanswered);
    expect(found, "");
    show(found, SEEN_FAILED, "n1")->exit_code = 3;
    expect(found, "");
    assert_int_equal(stored(found, 1)->exit_code, 3);
    bench_free(found);

    struct bench *absent = bench_with_job(&unanswered);
    expect(absent, "");
    expect(absent, "");
    expect_after(absent, MINUTE_MS, "f1:n2");
    bench_free(absent);

    struct bench *down = bench_with_job(&unanswered);
    slurm_backend_surveyed(down->queue, NULL, &(struct error){ERROR_UNAVAILABLE, "down"},
                           down->now);
    down->controller_started_s = (down->now.wall_ms + HOUR_MS) / SECOND_MS;
    expect_after(down, HOUR_MS, "");
    expect_after(down, MINUTE_MS, "f1:n2");
    bench_free(down);

    struct bench *unwatched = bench_with_job(NULL);
    unwatched->says = &unanswered;
    restart(unwatched);
    expect_after(unwatched, HOUR_MS, "adopt");
    expect(unwatched, "");
    expect_after(unwatched, MINUTE_MS, "");
    assert_int_equal(stored(unwatched, 1)->state, JOB_STATE_FAILED);
    assert_contains(stored(unwatched, 1)->detail, "unknown");
    bench_free(unwatched);
}

static struct bench *bench_with_forgotten_job(void)
{
    struct bench *bench = bench_with_job(&accepted);
    bench->has_slurmdbd = true;
    expect(bench, "");
    expect(bench, "recall");
    return bench;
}

static void test_an_outage_of_accounting_is_waited_out(void **state G_GNUC_UNUSED)
{
    struct bench *bench = bench_with_forgotten_job();
    bench->says = NULL;
    submit(bench, (struct job){{.cpus = 2}});
    expect(bench, "f2:n1");
    slurm_backend_recalled(bench->queue, survey_new(), &sacct_failed, bench->now);
    expect(bench, "");
    expect_after(bench, HOUR_MS, "recall");
    slurm_backend_recalled(bench->queue, survey_new(), &sacct_failed, bench->now);
    expect_after(bench, MINUTE_MS, "recall");
    slurm_backend_recalled(bench->queue, survey_new(), NULL, bench->now);
    expect_after(bench, MINUTE_MS, "recall");
    struct survey *records = survey_new();
    struct sighting record = {7, 0, SEEN_FAILED, "f1:j", "", "n1", "", .exit_code = 3};
    g_array_append_val(records->sightings, record);
    slurm_backend_recalled(bench->queue, records, NULL, bench->now);
    step(bench);
    assert_int_equal(stored(bench, 1)->exit_code, 3);
    bench_free(bench);
}

static void test_the_wait_for_a_record_ends(void **state G_GNUC_UNUSED)
{
    for (int cancels = 0; cancels <= 1; cancels++) {
        struct bench *bench = bench_with_forgotten_job();
        slurm_backend_recalled(bench->queue, survey_new(), NULL, bench->now);
        if (cancels)
            queue_cancel(bench->queue, (struct job_name){1, NO_TASK}, NULL, bench->now);
        expect_after(bench, 5 * MINUTE_MS, "recall");
        slurm_backend_recalled(bench->queue, survey_new(), cancels ? &sacct_failed : NULL,
                               bench->now);
        step(bench);
        assert_contains(stored(bench, 1)->detail, "unknown");
        bench_free(bench);
    }
}

#define HANDED_S (1000 * HOUR_MS / SECOND_MS + 3)
#define RESTARTED (HANDED_S + 1)

static const struct {
    const char *what;
    enum job_state outcome; /* pending if it is placed again */
    int64_t controller_started_s;
    bool unwatched;
    bool seen_running;
    struct output_sighting output; /* unless its id is 0, like the next */
    struct sighting records[2];
} losses[] = {
    {"we saw it wait", JOB_STATE_PENDING, RESTARTED},
    {"the controller is the same, so it has purged the job", JOB_STATE_FAILED, HANDED_S - 1},
    {"we saw it run", JOB_STATE_FAILED, RESTARTED, .seen_running = true},
    {"no witness", JOB_STATE_FAILED, RESTARTED, true},
    {"no output", JOB_STATE_PENDING, RESTARTED, true, .output = {{1, NO_TASK}}},
    {"older output", JOB_STATE_PENDING, RESTARTED, true, .output = {{1, NO_TASK}, HANDED_S - 1}},
    {"its own output", JOB_STATE_FAILED, RESTARTED, .output = {{1, NO_TASK}, HANDED_S}},
    {"perhaps another job's", JOB_STATE_PENDING, RESTARTED,
     .output = {{1, NO_TASK}, HANDED_S, true}},
    {"slurmdbd closed it", JOB_STATE_PENDING, RESTARTED, true,
     .records = {{7, 0, SEEN_CANCELLED, "f1:j", "", ""}}},
    {"someone cancelled it", JOB_STATE_CANCELLED, RESTARTED,
     .records = {{7, 0, SEEN_CANCELLED, "f1:j", "", "", .has_canceller = true}}},
    {"a later job has its number", JOB_STATE_COMPLETED, RESTARTED,
     .records = {{7, 0, SEEN_COMPLETED, "f1:j", "", "n1"}, {7, 0, SEEN_FAILED, "wrap", "", "n1"}}},
    {"an earlier job had its number and name", JOB_STATE_PENDING, RESTARTED,
     .records = {{7, 0, SEEN_COMPLETED, "f1:j", "", "n1", .end_s = 5}}},
};

static void test_a_job_that_slurm_has_lost(void **state G_GNUC_UNUSED)
{
    for (size_t i = 0; i < G_N_ELEMENTS(losses); i++) {
        print_message("%s\n", losses[i].what);
        struct bench *bench = bench_with_job(&accepted);
        bench->has_slurmdbd = true;
        show(bench, losses[i].seen_running ? SEEN_RUNNING : SEEN_PENDING, "n1");
        expect(bench, "");
        if (losses[i].unwatched)
            restart(bench);
        g_array_set_size(bench->sightings, 0);
        expect(bench, "");
        expect(bench, "recall");
        struct survey *records = survey_new();
        records->rules =
            (struct slurm_rules){.has_slurmdbd = true, .started_s = losses[i].controller_started_s};
        g_array_append_vals(records->outputs, &losses[i].output, losses[i].output.name.id != 0);
        for (int k = 0; k < 2 && losses[i].records[k].id; k++)
            g_array_append_vals(records->sightings, &losses[i].records[k], 1);
        slurm_backend_recalled(bench->queue, records, NULL, bench->now);
        bool waits_for_record = losses[i].outcome == JOB_STATE_FAILED;
        expect_after(bench, 5 * MINUTE_MS,
                     losses[i].outcome == JOB_STATE_PENDING ? "f1:n1"
                     : waits_for_record                     ? "recall"
                                                            : "");
        if (waits_for_record)
            slurm_backend_recalled(bench->queue, survey_new(), NULL, bench->now);
        step(bench);
        assert_int_equal(stored(bench, 1)->state, losses[i].outcome);
        bench_free(bench);
    }
}

static void test_only_a_verdict_of_slurms_fails_a_job(void **state G_GNUC_UNUSED)
{
    static const struct receipt broken = {RECEIPT_FAULT, 0, "no sbatch"};
    const struct receipt *receipts[] = {&broken, &unanswered};
    for (size_t i = 0; i < G_N_ELEMENTS(receipts); i++) {
        struct bench *bench =
            bench_new((struct node[MAX_NODES]){{&small}}, (struct queue_config){0});
        bench->says = receipts[i];
        submit(bench, (struct job){0});
        for (int round = 0; round < 30; round++) {
            bench->now.mono_ms += MINUTE_MS;
            step(bench);
            slurm_backend_surveyed(bench->queue, take_survey(bench), NULL, bench->now);
            step(bench);
        }
        assert_contains(bench->calls->str, "f1:n1 f1:n1 f1:n1 f1:n1 f1:n1");
        assert_int_equal(stored(bench, 1)->state, JOB_STATE_PENDING);
        bench_free(bench);
    }
}

static void test_a_job_outlasts_a_slurm_that_has_no_room(void **state G_GNUC_UNUSED)
{
    static const struct receipt busy = {RECEIPT_BUSY, 0, "no room"};
    struct bench *bench = bench_new((struct node[MAX_NODES]){{&small}}, (struct queue_config){0});
    bench->says = &busy;
    submit(bench, (struct job){0});
    expect(bench, "f1:n1");
    expect(bench, "");
    expect_after(bench, MINUTE_MS, "f1:n1");
    for (int i = 0; i < 5; i++) {
        expect(bench, "");
        expect_after(bench, MINUTE_MS, "");
        expect_after(bench, MINUTE_MS, "f1:n1");
    }
    bench_free(bench);
}

static void test_an_array_rests_with_a_task_that_slurm_put_off(void **state G_GNUC_UNUSED)
{
    static const struct receipt deferred = {RECEIPT_DEFERRED, 0, "MaxSubmit"};
    const char *eight = "f1_1:n1 f1_2:n1 f1_3:n1 f1_4:n1 f1_5:n1 f1_6:n1 f1_7:n1 f1_8:n1";
    struct bench *bench =
        bench_new((struct node[MAX_NODES]){{&big}, {&big}}, (struct queue_config){0});
    bench->says = &deferred;
    submit(bench, (struct job){.array = "1-99"});
    for (int i = 0; i < 8; i++)
        expect_after(bench, MINUTE_MS, eight);
    submit(bench, (struct job){0});
    expect(bench, "f2:n1");
    json_auto_t *why = queue_explain(bench->queue, (struct job_name){1, 50}, bench->now);
    assert_contains(json_string_value(json_object_get(why, "summary")), "MaxSubmit");
    bench_free(bench);
}

static void test_ends(void **state G_GNUC_UNUSED)
{
    static const struct {
        enum sighting_state seen;
        enum job_state state;
        int exit_code;
    } ends[] = {
        {SEEN_COMPLETED, JOB_STATE_COMPLETED, 0},
        {SEEN_FAILED, JOB_STATE_FAILED, NO_EXIT_CODE},
        {SEEN_TIMED_OUT, JOB_STATE_TIMEOUT, NO_EXIT_CODE},
        {SEEN_CANCELLED, JOB_STATE_CANCELLED, NO_EXIT_CODE},
        {SEEN_OUT_OF_MEMORY, JOB_STATE_FAILED, NO_EXIT_CODE},
        {SEEN_EVICTED, JOB_STATE_PENDING, NO_EXIT_CODE},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(ends); i++) {
        struct bench *bench = bench_with_job(&accepted);
        show(bench, ends[i].seen, "n1");
        expect(bench, ends[i].state == JOB_STATE_PENDING ? "f1:n2" : "");
        assert_int_equal(stored(bench, 1)->state, ends[i].state);
        assert_int_equal(stored(bench, 1)->exit_code, ends[i].exit_code);
        bench_free(bench);
    }
}

static void test_a_jobs_default_memory_counts_after_a_restart(void **state G_GNUC_UNUSED)
{
    struct bench *bench =
        bench_new((struct node[MAX_NODES]){{&small}, {&small}}, (struct queue_config){0});
    bench->default_memory_mib = 600;
    submit(bench, (struct job){{.cpus = 1}});
    expect(bench, "f1:n1");
    show(bench, SEEN_RUNNING, "n1");
    expect(bench, "");
    restart(bench);
    submit(bench, (struct job){{.cpus = 1}});
    expect(bench, "f2:n2");
    bench_free(bench);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_placements),
        cmocka_unit_test(test_a_hold_is_bounded_and_rare),
        cmocka_unit_test(test_users_with_equal_shares_take_turns),
        cmocka_unit_test(test_a_job_is_not_counted_twice_while_slurm_takes_it_in),
        cmocka_unit_test(test_a_failed_survey_dispatches_nothing),
        cmocka_unit_test(test_a_withdrawal_survives_a_restart),
        cmocka_unit_test(test_a_held_job_is_taken_back_unless_it_has_begun),
        cmocka_unit_test(test_a_hold_or_a_limit_in_slurm_is_waited_out),
        cmocka_unit_test(test_only_our_own_job_is_cancelled),
        cmocka_unit_test(test_an_unanswered_sbatch),
        cmocka_unit_test(test_an_outage_of_accounting_is_waited_out),
        cmocka_unit_test(test_the_wait_for_a_record_ends),
        cmocka_unit_test(test_a_job_that_slurm_has_lost),
        cmocka_unit_test(test_only_a_verdict_of_slurms_fails_a_job),
        cmocka_unit_test(test_a_job_outlasts_a_slurm_that_has_no_room),
        cmocka_unit_test(test_an_array_rests_with_a_task_that_slurm_put_off),
        cmocka_unit_test(test_ends),
        cmocka_unit_test(test_a_jobs_default_memory_counts_after_a_restart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
