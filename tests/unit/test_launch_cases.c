/* What one round of launches comes to. Slurm allocates the jobs once, and never again. */
#include "scene.h"

#define AON "all-or-nothing"
#define GREEDY "greedy-all-or-nothing"
#define BEST "best-effort"
#define AMPLE MODEL_AMPLE
#define ROUND_MS (4 * MINUTE_MS)

struct outcome {
    const char *complete; /* job numbers */
    int calls;
    int discards;
    const char *blamed;   /* nodes that failed with the cloud's code */
    const char *siblings; /* nodes that failed with no code of the cloud's */
};

/* The nodesets a, b and z have one pool each. */
struct launch_case {
    const char *name;
    const char *strategy;
    int capacity[3];
    const char *jobs; /* hostlists, in Slurm's order */
    struct outcome expected;
    const char *code; /* a stockout's, unless set */
    int max_batch;
    int quota_of_a;
    bool two_zones;
    const char *pool; /* its cloud, and more settings */
    enum fault fault;
    int fault_times;
    int64_t lag_ms;
};

#define GOOGLE(settings) "google: {provider: gce, project: p" settings "}"
#define THREE_CLOUDS(settings) \
    CLUSTER_OF(AWS(settings) ", " GOOGLE(settings) ", piecemeal: {provider: script, program: p}", \
               "")
#define NAMED "google, zone: z, naming: node"
#define PIECEMEAL "piecemeal"
#define NAMED_PIECEMEAL "piecemeal, naming: node"
#define PUBLISHING CLUSTER_WITH(", dynamodb_table: nodes", "")
#define NAMED_POOL(type) \
    "{name: " type ", template: t, subnet: s, type: " type ", cloud: " NAMED "},"

#define REFERENCE "a[1-3],z1 a[1-3],z1 a[1-3]"
#define FOUR_FOUR_TWO "a[1-4] a[5-8] a[9-10]"

// clang-format off
static const struct launch_case cases[] = {
    {"reference, all-or-nothing", AON, {AMPLE, 0, 0}, REFERENCE, {"3", 2, 0, "z1", ""}},
    {"reference, greedy", GREEDY, {AMPLE, 0, 0}, REFERENCE, {"3", 2, 0, "z1", ""}},
    {"reference, best-effort", BEST, {AMPLE, 0, 0}, REFERENCE, {"3", 2, 0, "z1", ""}},

    {"demand is merged per pool", AON, {AMPLE, AMPLE}, "a1 a[2-4] b[1-2] a[5-6] b3",
     {"1 2 3 4 5", 2, 0, "", ""}},
    {"a shared node counts once", AON, {4}, "a[1-3] a[2-4] a2", {"1 2 3", 1, 0, "", ""}},
    {"single-node jobs take what there is", AON, {2}, "a1 a2 a3 a4 a5", {"1 2", 1, 0, "a[3-5]", ""}},
    {"a wide job is not starved by later ones", AON, {3}, "a[1-3] a4 a5", {"1", 1, 0, "a[4-5]", ""}},
    {"nor does it pass earlier ones", AON, {3}, "a1 a2 a[3-5]", {"1 2", 2, 0, "a[3-5]", ""}},

    {"a job beyond max_batch is split", AON, {AMPLE}, "a[1-7]", {"1", 3, 0, "", ""}, .max_batch = 3},
    {"and rolled back whole", AON, {6}, "a[1-7]", {"", 3, 4, "a[1-7]", ""}, .max_batch = 3},

    {"all-or-nothing launches whole jobs", AON, {7}, FOUR_FOUR_TWO, {"1 3", 4, 0, "a[5-8]", ""}},
    {"greedy discards the rest", GREEDY, {7}, FOUR_FOUR_TWO, {"1 3", 1, 1, "a[5-8]", ""}},
    {"best-effort completes jobs first", BEST, {7}, FOUR_FOUR_TWO, {"1 3", 1, 0, "a[6-8]", ""}},
    {"all-or-nothing holds nothing", AON, {2}, "a[1-3]", {"", 1, 0, "a[1-3]", ""}},
    {"greedy holds nothing", GREEDY, {2}, "a[1-3]", {"", 1, 2, "a[1-3]", ""}},
    {"best-effort keeps what it got", BEST, {2}, "a[1-3]", {"", 1, 0, "a3", ""}},
    {"spares pass to a later job", GREEDY, {3}, "a[1-4] a[5-6]", {"2", 1, 1, "a[1-4]", ""}},
    {"a node served for another job has not failed", AON, {2}, "a[1-3] a[1-2]",
     {"2", 2, 0, "a3", ""}},

    {"a stockout is asked about twice", AON, {0}, "a[1-2] a[3-4] a[5-6] a[7-8] a[9-10] a[11-12]",
     {"", 2, 0, "a[1-12]", ""}},
    {"a refusal rules out larger jobs", AON, {1}, "a[1-2] a[3-5] a[6-9] a10",
     {"4", 3, 0, "a[1-9]", ""}},
    {"a shortfall is bisected", AON, {14},
     "a[1-2] a[3-4] a[5-6] a[7-8] a[9-10] a[11-12] a[13-14] a[15-16]",
     {"1 2 3 4 5 6 7", 5, 0, "a[15-16]", ""}},

    {"the part cheapest to lose goes first", AON, {AMPLE, 0, 0}, "a[1-6],z1",
     {"", 1, 0, "z1", "a[1-6]"}},
    {"whichever is named first", AON, {0, 0, AMPLE}, "a1,z[1-6]", {"", 1, 0, "a1", "z[1-6]"}},
    {"an untried pool costs one job's share", AON, {AMPLE, 0, 0},
     "a[1-2],z[1-3] a[3-4],z[4-6] a[5-6],z[7-9] a[7-8],z[10-12]", {"", 2, 2, "z[1-12]", "a[1-8]"}},
    {"a sibling that another job needs stays", AON, {AMPLE, 0, 0}, "a[1-3],z1 a2",
     {"2", 2, 0, "z1", "a[1,3]"}},

    {"a job stays in one zone", AON, {2}, "a[1-3]", {"", 1, 0, "a[1-3]", ""}, .two_zones = true},
    {"single-node jobs use every zone", AON, {2}, "a1 a2 a3 a4", {"1 2 3 4", 1, 0, "", ""},
     .two_zones = true},
    {"a quota keeps its code", AON, {AMPLE}, "a[1-2]", {"", 1, 0, "a[1-2]", ""},
     "VcpuLimitExceeded", .quota_of_a = 1},

    {"named: the reference", AON, {AMPLE, 0, 0}, REFERENCE, {"3", 2, 0, "z1", ""}, .pool = NAMED},
    {"named: demand is merged", AON, {AMPLE}, "a1 a[2-4] a[4-6]", {"1 2 3", 1, 0, "", ""},
     .pool = NAMED},
    {"named: only whole jobs, even if greedy", GREEDY, {7}, FOUR_FOUR_TWO,
     {"1 3", 4, 0, "a[5-8]", ""}, .pool = NAMED},
    {"named: a large job is split", AON, {AMPLE}, "a[1-7]", {"1", 3, 0, "", ""}, .max_batch = 3,
     .pool = NAMED},
    {"named: the reply is lost", AON, {AMPLE}, "a[1-2]", {"1", 2, 0, "", ""},
     .fault = FAULT_LAUNCH_REPLY_LOST, .fault_times = 1, .pool = NAMED},
    {"fewer than the minimum are rolled back", AON, {2}, "a[1-3]", {"", 1, 2, "a[1-3]", ""},
     .pool = PIECEMEAL},
    {"or pass to a later job", AON, {3}, "a[1-4] a[5-6]", {"2", 1, 1, "a[1-4]", ""},
     .pool = PIECEMEAL},
    {"unless they are named", AON, {2}, "a[1-3]", {"", 1, 2, "a[1-3]", ""},
     .pool = NAMED_PIECEMEAL},

    {"the resume file is missing", AON, {AMPLE}, "a[1-2] a3", {"1 2", 1, 0, "", ""},
     .fault = FAULT_HOOK_WITHOUT_FILE, .fault_times = 1},
    {"jobs stay whole without the file", AON, {3}, "a[1-2] a[3-4]", {"1", 2, 0, "a[3-4]", ""},
     .fault = FAULT_HOOK_WITHOUT_FILE, .fault_times = 1},
    {"the hook is lost", AON, {AMPLE}, "a[1-2]", {"1", 1, 0, "", ""},
     .fault = FAULT_HOOK_LOST, .fault_times = 1},
    {"throttled four times", AON, {AMPLE}, "a[1-2]", {"1", 5, 0, "", ""},
     .fault = FAULT_THROTTLED, .fault_times = 4},
    {"throttled inside a reply", AON, {AMPLE}, "a[1-2]", {"1", 3, 0, "", ""},
     .fault = FAULT_THROTTLED_TOKEN_SPENT, .fault_times = 2},
    {"the request is lost", AON, {2}, "a[1-2]", {"1", 2, 0, "", ""},
     .fault = FAULT_LAUNCH_LOST, .fault_times = 1},
    {"the reply is lost", AON, {AMPLE}, "a[1-2]", {"1", 2, 0, "", ""},
     .fault = FAULT_LAUNCH_REPLY_LOST, .fault_times = 1},
    {"describing fails", AON, {AMPLE}, "a[1-2]", {"1", 1, 0, "", ""},
     .fault = FAULT_DESCRIBE_FAILS, .fault_times = 3},
    {"describing lags", AON, {AMPLE}, "a[1-2]", {"1", 1, 0, "", ""}, .lag_ms = CLOUD_LAG_MS - 1},
    {"an update is half applied", AON, {AMPLE, 0, 0}, REFERENCE, {"3", 2, 0, "z1", ""},
     .fault = FAULT_CHANGE_HALF_APPLIED, .fault_times = 3},
    {"terminating fails", GREEDY, {2}, "a[1-3]", {"", 1, 2, "a[1-3]", ""},
     .fault = FAULT_TERMINATE_FAILS, .fault_times = 3},
};
// clang-format on

static struct world *open_case(const struct launch_case *test)
{
    static const char *const names[] = {"a", "b", "z"};
    g_autoptr(GString) yaml = g_string_new(NULL);
    int max_batch = test->max_batch ? test->max_batch : 500;
    g_string_printf(yaml, THREE_CLOUDS(", max_batch: %d"), max_batch, max_batch);
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        g_string_append_printf(
            yaml,
            NODESET("%s", 16, "strategy: %s, ", "{template: t, type: %s, subnet: %s, cloud: %s}"),
            names[i], names[i], test->strategy, names[i], test->two_zones ? "[s, s2]" : "s",
            test->pool ? test->pool : "aws");
    struct world *world = scene_open(yaml->str);
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        model_cloud_type(world->cloud, names[i])->capacity = test->capacity[i];
    if (test->quota_of_a)
        model_cloud_type(world->cloud, "a")->quota = test->quota_of_a;
    world->cloud->min_lag_ms = world->cloud->max_lag_ms = test->lag_ms;
    world->timeline->faults[test->fault].next = test->fault_times;
    return world;
}

static void allocate_once(struct world *world)
{
    run_for(world, SECOND_MS);
    EACH (const struct model_job, job, world->slurm->jobs)
        assert_int_equal(job->state, JOB_CONFIGURING);
    world->slurm->scheduling = false;
    world->slurm->suspend_time_ms = HOUR_MS;
}

static char *complete_jobs(const struct world *world)
{
    GString *text = g_string_new(NULL);
    EACH (const struct model_job, job, world->slurm->jobs)
        if (job->state == JOB_RUNNING)
            g_string_append_printf(text, "%s%u", text->len ? " " : "", job->id);
    return g_string_free(text, FALSE);
}

static char *failed_nodes(const struct world *world, const char *code, bool with_code)
{
    g_autofree char *prefix = g_strdup_printf("(Code:%s)freshet: ", code);
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    EACH (struct model_node, each, world->slurm->nodes)
        if (each->failure && g_str_has_prefix(each->failure, prefix) == with_code)
            g_ptr_array_add(names, each->name);
    return hostlist_compress(names);
}

static void assert_nothing_hangs_or_leaks(const struct world *world)
{
    int live_nodes = 0;
    EACH (const struct model_node, each, world->slurm->nodes) {
        assert_false(each->flags & NODE_POWERING_UP);
        live_nodes += model_node_works(each);
    }
    assert_int_equal(instances_left(world), live_nodes);
}

static char *spell(const struct outcome *outcome)
{
    return g_strdup_printf("complete '%s', %d calls, %d discards, blamed '%s', siblings '%s'",
                           outcome->complete, outcome->calls, outcome->discards, outcome->blamed,
                           outcome->siblings);
}

static void play_case(void **state)
{
    const struct launch_case *test = *state;
    struct world *world = open_case(test);
    g_auto(GStrv) jobs = g_strsplit(test->jobs, " ", -1);
    for (char **nodes = jobs; *nodes; nodes++)
        SUBMIT(world, .nodes = *nodes, .cpus_per_node = 1);
    allocate_once(world);
    run_for(world, ROUND_MS);

    const char *code = test->code ? test->code : STOCKOUT;
    g_autofree char *complete = complete_jobs(world);
    g_autofree char *blamed = failed_nodes(world, code, true);
    g_autofree char *siblings = failed_nodes(world, code, false);
    g_autofree char *expected = spell(&test->expected);
    /* A pending launch is asked about until it ends. */
    bool polls = test->pool && g_str_has_prefix(test->pool, PIECEMEAL);
    int calls = polls ? (int)g_hash_table_size(world->cloud->tokens) : launch_calls(world);
    g_autofree char *actual =
        spell(&(struct outcome){complete, calls, instances_terminated(world), blamed, siblings});
    assert_string_equal(actual, expected);
    assert_nothing_hangs_or_leaks(world);
    scene_close(world);
}

/* 200 four-node jobs on eight nodesets, two of which are stocked out. */
static struct world *play_benchmark(bool spanning)
{
    g_autoptr(GString) yaml = g_string_new(CLUSTER);
    for (int set = 'a'; set <= 'h'; set++)
        g_string_append_printf(yaml, NODESET("%c", 100, "", POOL("%c")), set, set, set, set);
    struct world *world = scene_open(yaml->str);
    set_capacity(world, "d", 0);
    set_capacity(world, "h", 0);
    for (int i = 0; i < 200; i++) {
        char own[] = {(char)('a' + i % 8), 0}, next[] = {(char)('a' + (i + 1) % 8), 0};
        SUBMIT(world, .parts = {{own, spanning ? 2 : 4}, {next, spanning ? 2 : 0}});
    }
    allocate_once(world);
    run_for(world, MINUTE_MS);
    assert_nothing_hangs_or_leaks(world);
    return world;
}

TEST(two_hundred_jobs_take_ten_calls)
{
    struct world *world = play_benchmark(false);
    assert_int_equal(instances_left(world), 600);
    assert_int_equal(instances_terminated(world), 0);
    assert_in_range(launch_calls(world), 8, 10);
    const struct model_launch *first = world->cloud->launches->pdata[0];
    assert_true(last_launch(world)->time_ms - first->time_ms < 2 * world->launch_ms);
    assert_in_range(world->changes, 1, 60);
    scene_close(world);
}

TEST(two_hundred_spanning_jobs_discard_little)
{
    struct world *world = play_benchmark(true);
    assert_int_equal(instances_left(world), 400);
    assert_in_range(instances_terminated(world), 0, 16);
    scene_close(world);
}

TEST(a_node_that_no_job_wants_is_launched)
{
    struct world *world = scene_open(CLUSTER NODESET("a", 2, "", POOL("a")));
    node(world, "a2")->flags |= NODE_POWER_UP;
    RUN_UNTIL(world, model_node_works(node(world, "a2")), MINUTE_MS);
    assert_int_equal(instances_left(world), 1);
    scene_close(world);
}

TEST(a_job_in_no_file_gets_the_node_that_it_joins)
{
    struct world *world = scene_open(CLUSTER NODESET("a", 2, "", POOL("a")));
    struct model_job *first = SUBMIT(world, .nodes = "a1", .cpus_per_node = 1);
    RUN_UNTIL(world, launch_calls(world) == 1, MINUTE_MS);
    struct model_job *late = SUBMIT(world, .nodes = "a1", .cpus_per_node = 1);
    RUN_UNTIL(world, late->state == JOB_CONFIGURING, MINUTE_MS);
    model_job_cancel(world->slurm, first);
    RUN_UNTIL(world, late->state == JOB_RUNNING, MINUTE_MS);
    assert_int_equal(world->cloud->instances->len, 1);
    scene_close(world);
}

TEST(addresses_are_set_in_bulk_and_suspend_terminates)
{
    struct world *world = scene_open(CLUSTER NODESET("a", 50, "", POOL("a")));
    struct model_job *job = SUBMIT(world, .parts = {{"a", 50}}, .run_ms = SECOND_MS);
    RUN_UNTIL(world, node(world, "a50")->address, 5 * SECOND_MS);
    assert_non_null(node(world, "a1")->address);
    assert_in_range(world->changes, 1, 2);
    RUN_UNTIL(world, node(world, "a1")->flags & NODE_POWERING_DOWN, HOUR_MS);
    assert_int_equal(job->end, END_COMPLETED);
    RUN_UNTIL(world, instances_left(world) == 0, 2 * SECOND_MS);
    scene_close(world);
}

TEST(a_node_in_no_nodeset_is_left_alone)
{
    struct world *world = scene_open(CLUSTER NODESET("a", 2, "", POOL("a")));
    model_slurm_add_node(world->slurm, "own1", NULL, 4);
    set_capacity(world, "a", 0);
    struct model_job *job = SUBMIT(world, .nodes = "a1,own1");
    RUN_UNTIL(world, job->restarts == 1, MINUTE_MS);
    RUN_WHILE(world, model_node_in_service(node(world, "own1")), MINUTE_MS);
    scene_close(world);
}

TEST(instances_that_never_show_are_not_leaked)
{
    struct world *world = scene_open(CLUSTER NODESET("a", 2, "", POOL("a")));
    world->cloud->min_lag_ms = world->cloud->max_lag_ms = 20 * MINUTE_MS;
    world->timeline->faults[FAULT_NEVER_BOOTS].percent = 100;
    struct model_job *job = SUBMIT(world, .nodes = "a[1-2]");
    allocate_once(world);
    RUN_UNTIL(world, job->restarts == 1, world->slurm->resume_timeout_ms);
    assert_false(has_text(node(world, "a1")->failure, STOCKOUT));
    RUN_UNTIL(world, instances_left(world) == 0, 25 * MINUTE_MS);
    scene_close(world);
}

TEST(a_named_launch_waits_for_its_namesake)
{
    struct world *world =
        scene_open(CLUSTER_OF(GOOGLE(""), "") NODESET("a", 1, "", NAMED_POOL("a")));
    world->slurm->suspend_timeout_ms = SECOND_MS;
    world->timeline->faults[FAULT_TERMINATE_FAILS].percent = 100;
    struct model_job *first = SUBMIT(world, .nodes = "a1", .run_ms = SECOND_MS);
    RUN_UNTIL(world, first->state == JOB_ENDED, 2 * MINUTE_MS);
    RUN_UNTIL(world, is_ready_for_a_job(node(world, "a1")), HOUR_MS);
    struct model_job *second = SUBMIT(world, .nodes = "a1");
    RUN_UNTIL(world, launch_calls(world) > 2, MINUTE_MS);
    assert_int_equal(world->cloud->instances->len, 1);
    world->timeline->faults[FAULT_TERMINATE_FAILS].percent = 0;
    RUN_UNTIL(world, second->state == JOB_RUNNING, 3 * MINUTE_MS);
    assert_int_equal(second->restarts, 0);
    assert_int_equal(instances_left(world), 1);
    scene_close(world);
}

TEST(a_namesake_that_stays_is_named_and_left_alone)
{
    struct world *world =
        scene_open(CLUSTER_OF(GOOGLE(""), "") NODESET("a", 1, "", NAMED_POOL("a")));
    struct model_instance *old = model_cloud_plant(world->cloud, "google", &(struct cloud_tags){0});
    old->name = g_strdup("a1");
    SUBMIT(world, .nodes = "a1");
    RUN_UNTIL(world, was_told(world, "waits until an older instance named a1"), MINUTE_MS);
    RUN_UNTIL(world, was_told(world, "NameInUse: an older instance is named a1"), HOUR_MS);
    assert_false(old->terminated);
    scene_close(world);
}

TEST(a_node_keeps_the_instance_that_came_up_before_its_launch_was_answered)
{
    struct world *world =
        scene_open(CLUSTER_OF(GOOGLE(""), "") NODESET("a", 2, "", NAMED_POOL("a")));
    world->goes_by_host_name = true;
    world->cloud->pending_ms = 2 * MINUTE_MS;
    world->timeline->faults[FAULT_LAUNCH_PENDING].next = 1;
    struct model_job *job = SUBMIT(world, .nodes = "a[1-2]");
    RUN_UNTIL(world, job->state == JOB_RUNNING, MINUTE_MS);
    RUN_WHILE(world, instances_left(world) == 2, 10 * MINUTE_MS);
    assert_false(was_told(world, "no instance of ours"));
    model_job_cancel(world->slurm, job);
    RUN_UNTIL(world, instances_left(world) == 0, HOUR_MS);
    scene_close(world);
}

TEST(a_former_address_is_not_taken_for_another_machine_after_a_restart)
{
    struct world *world =
        scene_open(CLUSTER_OF(GOOGLE(""), "") NODESET("a", 1, "", NAMED_POOL("a")));
    world->goes_by_host_name = true;
    SUBMIT(world, .nodes = "a1");
    RUN_UNTIL(world, instances_left(world) == 1, MINUTE_MS);
    world_kill(world);
    node(world, "a1")->address = "127.9.9.9";
    world->timeline->faults[FAULT_READ_FAILS].percent = 100;
    world_start(world);
    RUN_UNTIL(world, node(world, "a1")->instance, MINUTE_MS);
    run_for(world, 5 * SECOND_MS);
    world->timeline->faults[FAULT_READ_FAILS].percent = 0;
    world->timeline->faults[FAULT_CHANGE_HALF_APPLIED].next = 3;
    RUN_WHILE(world, instances_left(world) == 1, 3 * MINUTE_MS);
    assert_true(model_node_works(node(world, "a1")));
    assert_false(was_told(world, "no instance of ours"));
    scene_close(world);
}

/* Slurm shows the address of an unlisted machine, and either that or a named one has come up. */
TEST(a_node_that_either_of_two_machines_may_be_loses_neither)
{
    struct world *world = scene_open(
        CLUSTER_OF(GOOGLE(""), "reconcile: {orphan_age: 210s}") NODESET("a", 1, "", NAMED_POOL("a"))
            NODESET("b", 1, "",
                    "{name: b, cloud: google, template: t, type: b, subnet: s, zone: z}"));
    world->goes_by_host_name = true;
    world->min_boot_ms = world->max_boot_ms = HOUR_MS;
    SUBMIT(world, .nodes = "b1");
    RUN_UNTIL(world, node(world, "b1")->address, MINUTE_MS);
    world_kill(world);
    world->min_boot_ms = world->max_boot_ms = 30 * SECOND_MS;
    struct model_job *job = SUBMIT(world, .nodes = "a1");
    run_for(world, 5 * SECOND_MS);
    node(world, "a1")->address = node(world, "b1")->address;
    node(world, "b1")->address = NULL;
    world_lose_database(world);
    world->cloud->min_lag_ms = world->cloud->max_lag_ms = 80 * SECOND_MS;
    world_start(world);
    RUN_UNTIL(world, job->state == JOB_RUNNING, 3 * MINUTE_MS);
    RUN_WHILE(world, instances_terminated(world) == 0, MINUTE_MS);
    scene_close(world);
}

TEST(with_the_database_lost_named_instances_go_by_their_names)
{
    struct world *world =
        scene_open(CLUSTER_OF(GOOGLE(""), "") NODESET("a", 2, "static: 1, ", NAMED_POOL("a")));
    world->goes_by_host_name = true;
    world->launch_ms = 30 * SECOND_MS;
    world->min_boot_ms = world->max_boot_ms = 5 * SECOND_MS;
    SUBMIT(world, .nodes = "a2", .run_ms = MINUTE_MS);
    RUN_UNTIL(world, instances_left(world) == 2, 20 * SECOND_MS);
    world_kill(world);
    run_for(world, HOUR_MS);
    world_lose_database(world);
    world_start(world);
    RUN_UNTIL(world, instances_left(world) == 1, 5 * MINUTE_MS);
    assert_true(model_node_works(node(world, "a1")));
    assert_true(was_told(world, "is the instance of a1, going by its name"));
    scene_close(world);
}

TEST(a_node_keeps_the_instance_whose_launch_was_given_up)
{
    struct world *world =
        scene_open(CLUSTER_OF(GOOGLE(""), "") NODESET("a", 1, "", NAMED_POOL("a")));
    world->goes_by_host_name = true;
    world->cloud->min_lag_ms = world->cloud->max_lag_ms = MINUTE_MS;
    world->timeline->faults[FAULT_LAUNCH_REPLY_LOST].percent = 100;
    struct model_job *job = SUBMIT(world, .nodes = "a1");
    RUN_UNTIL(world, job->state == JOB_RUNNING, MINUTE_MS);
    RUN_WHILE(world, instances_left(world) == 1, 10 * MINUTE_MS);
    assert_true(was_told(world, "giving up launch"));
    scene_close(world);
}

TEST(a_launch_does_not_wait_for_a_namesake_that_serves_its_node)
{
    struct world *world =
        scene_open(CLUSTER_OF(GOOGLE(""), "") NODESET("a", 1, "", NAMED_POOL("a")));
    world->goes_by_host_name = true;
    world->launch_ms = 5 * SECOND_MS;
    world->slurm->modern = true;
    struct model_job *job = SUBMIT(world, .nodes = "a1");
    RUN_UNTIL(world, instances_left(world) == 1, MINUTE_MS);
    world->timeline->faults[FAULT_LIST_FAILS].next = 1; /* or there would be no second launch */
    world_lose_database(world);
    world_start(world);
    RUN_UNTIL(world, job->state == JOB_RUNNING, MINUTE_MS);
    RUN_UNTIL(world, was_told(world, "has an instance already"), MINUTE_MS);
    RUN_WHILE(world, world->cloud->instances->len == 1, 15 * MINUTE_MS);
    assert_false(was_told(world, "LaunchTimeout"));
    scene_close(world);
}

TEST(throttled_writes_only_delay_the_addresses)
{
    struct world *world = scene_open(PUBLISHING NODESET("a", 8, "", POOL("a")));
    world->cloud->publish_refusal = CAUSE_THROTTLED;
    struct model_job *job = SUBMIT(world, .nodes = "a[1-8]");
    RUN_WHILE(world, !node(world, "a1")->address, MINUTE_MS);
    world->cloud->publish_refusal = CAUSE_NONE;
    world->timeline->faults[FAULT_PUBLISH_FAILS].next = 3;
    RUN_UNTIL(world, job->state == JOB_RUNNING, 2 * MINUTE_MS);
    assert_int_equal(world->cloud->instances->len, 8);
    scene_close(world);
}

TEST(refused_writes_fail_the_nodes_and_leak_nothing)
{
    struct world *world = scene_open(PUBLISHING NODESET("a", 4, "", POOL("a")));
    world->cloud->publish_refusal = CAUSE_AUTH;
    struct model_job *job = SUBMIT(world, .nodes = "a[1-2]");
    RUN_UNTIL(world, job->restarts == 1 && instances_left(world) == 0, MINUTE_MS);
    assert_true(has_text(node(world, "a1")->failure, "UnauthorizedOperation"));
    RUN_WHILE(world, world->cloud->instances->len == 2, 4 * MINUTE_MS);
    scene_close(world);
}

int main(void)
{
    struct CMUnitTest table[G_N_ELEMENTS(cases)];
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        table[i] = (struct CMUnitTest){cases[i].name, play_case, NULL, NULL, (void *)&cases[i]};
    const struct CMUnitTest others[] = {
        cmocka_unit_test(two_hundred_jobs_take_ten_calls),
        cmocka_unit_test(two_hundred_spanning_jobs_discard_little),
        cmocka_unit_test(a_node_that_no_job_wants_is_launched),
        cmocka_unit_test(a_job_in_no_file_gets_the_node_that_it_joins),
        cmocka_unit_test(addresses_are_set_in_bulk_and_suspend_terminates),
        cmocka_unit_test(a_node_in_no_nodeset_is_left_alone),
        cmocka_unit_test(instances_that_never_show_are_not_leaked),
        cmocka_unit_test(a_named_launch_waits_for_its_namesake),
        cmocka_unit_test(a_namesake_that_stays_is_named_and_left_alone),
        cmocka_unit_test(a_node_keeps_the_instance_that_came_up_before_its_launch_was_answered),
        cmocka_unit_test(a_former_address_is_not_taken_for_another_machine_after_a_restart),
        cmocka_unit_test(a_node_that_either_of_two_machines_may_be_loses_neither),
        cmocka_unit_test(with_the_database_lost_named_instances_go_by_their_names),
        cmocka_unit_test(a_node_keeps_the_instance_whose_launch_was_given_up),
        cmocka_unit_test(a_launch_does_not_wait_for_a_namesake_that_serves_its_node),
        cmocka_unit_test(throttled_writes_only_delay_the_addresses),
        cmocka_unit_test(refused_writes_fail_the_nodes_and_leak_nothing),
    };
    return cmocka_run_group_tests(table, NULL, NULL) + cmocka_run_group_tests(others, NULL, NULL);
}
