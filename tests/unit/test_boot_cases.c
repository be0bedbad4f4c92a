/* Boots that fail: the report, the console, `why`, and the instance that is kept. */
#include "base/protocol.h"
#include "scene.h"
#include "sim/world/model_boot.h"

#define CLUSTER_BOOTING(boot, settings) \
    "cluster: lab\nstate_dir: /var/lib/freshet\nslurm: {conf: /etc/slurm/slurm.conf}\n" \
    "boot: {listen: '127.0.0.1:6830', timeout: 1m" boot "}\n" settings \
    "\nclouds: {" AWS("") ", google: {provider: gce, project: p}}\nnodesets:\n"
#define PRICED(type) POOL_WITH(type, "subnet: s, price: 1")
#define PLAIN CLUSTER_BOOTING("", "") NODESET("a", 4, "", POOL("t"))
#define KEEPING_FOR(time, settings) \
    CLUSTER_BOOTING(", keep_failed: " time, settings) NODESET("a", 4, "", PRICED("t"))
#define KEEPING KEEPING_FOR("30m", "")

static struct world *open_with(const char *yaml, enum fault fault, int times)
{
    struct world *world = scene_open(yaml);
    world->timeline->faults[fault].next = times;
    return world;
}

static struct model_instance *nth(struct world *world, guint index)
{
    RUN_UNTIL(world, world->cloud->instances->len > index, 10 * MINUTE_MS);
    return world->cloud->instances->pdata[index];
}

static guint failures(const struct world *world)
{
    return world->store->rows[ROW_FAILED_BOOT]->len;
}

static bool is_kept(const struct world *world, const struct model_instance *instance)
{
    const struct instance_row *row =
        model_store_instance(world->store, instance->cloud, instance->id);
    return row && instance_is_kept(row) && model_instance_works(instance);
}

static struct explanation why(struct world *world, const struct model_job *job)
{
    struct explanation explanation = {0};
    engine_explain(world->engine, engine_job(world->engine, job->id),
                   timeline_moment(world->timeline), &explanation);
    return explanation;
}

static void assert_why(struct world *world, const struct model_job *job, enum cause cause,
                       enum actor actor)
{
    struct explanation explanation = why(world, job);
    if (explanation.cause != cause || explanation.actor != actor)
        fail_msg("%s (actor %d)", explanation.summary, explanation.actor);
    explanation_clear(&explanation);
}

/* As the daemon asks: after each step, until there is an answer. */
static json_t *console(struct world *world, const char *name)
{
    struct moment asked = timeline_moment(world->timeline);
    for (json_t *result;; run_for(world, 100)) {
        assert_true(now_ms(world) <= asked.mono_ms + ASKED_CONSOLE_WAIT_MS + SECOND_MS);
        int status = engine_console(world->engine, name, asked, timeline_moment(world->timeline),
                                    &result, NULL);
        if (status < 0 || result)
            return result;
        world_wake(world);
    }
}

static void assert_console(struct world *world, const char *name, const char *key, const char *part)
{
    json_auto_t *answer = console(world, name);
    if (!has_text(protocol_get_text(answer, key), part))
        fail_msg("%s of %s lacks %s: %s", key, name, part, json_dumps(answer, 0));
}

TEST(a_report_frees_the_job_within_seconds)
{
    for (int behind_nat = 0; behind_nat <= 1; behind_nat++) {
        struct world *world = open_with(PLAIN, FAULT_SETUP_FAILS, 1);
        world->behind_nat = behind_nat;
        struct model_job *job = SUBMIT(world, .nodes = "a1");
        struct model_instance *first = nth(world, 0);
        RUN_UNTIL(world, first->setup_failed_ms, MINUTE_MS);
        RUN_UNTIL(world, job->restarts == 1 && first->terminated, 5 * SECOND_MS);
        assert_int_equal(model_store_pool(world->store, "a", "t")->boot_failures, 1);
        assert_true(was_told(world, "boot.setup failed, with status 32"));
        RUN_UNTIL(world, job->state == JOB_RUNNING, 5 * MINUTE_MS);
        scene_close(world);
    }
}

TEST(why_asks_for_an_administrator_from_the_first_failure_until_a_boot_goes_well)
{
    struct world *world = open_with(PLAIN, FAULT_SETUP_FAILS, 4);
    struct model_job *job = SUBMIT(world, .parts = {{"a", 1}});
    RUN_UNTIL(world, job->restarts == 1, MINUTE_MS);
    while (job->state != JOB_RUNNING) {
        run_for(world, 200);
        if (job->state != JOB_RUNNING && !nth(world, world->cloud->instances->len - 1)->node)
            assert_why(world, job, CAUSE_BOOT_FAILURE, ACTOR_ADMINISTRATOR);
    }
    json_auto_t *log = engine_boot_log(world->engine, "a", "t");
    assert_string_equal(protocol_get_text(log, "boot_log"), MODEL_BOOT_OUTPUT);
    run_for(world, MINUTE_MS);
    world_start(world);
    struct model_job *next = SUBMIT(world, .parts = {{"a", 1}});
    RUN_UNTIL(world, next->state == JOB_CONFIGURING, MINUTE_MS);
    run_for(world, 10 * SECOND_MS);
    assert_why(world, next, CAUSE_BOOTING, ACTOR_NOBODY);
    scene_close(world);
}

TEST(why_names_the_failure_to_an_asker_who_has_seen_the_requeue_first)
{
    struct world *world = open_with(PLAIN, FAULT_SETUP_FAILS, 1);
    struct model_job *job = SUBMIT(world, .parts = {{"a", 1}});
    run_until_sent(world, CHANGE_POWER_DOWN_FORCE);
    struct moment now = timeline_moment(world->timeline);
    struct slurm_job seen = *engine_job(world->engine, job->id);
    seen.state = JOB_PENDING;
    seen.reason = "None";
    seen.nodes = "";
    seen.restarts++;
    seen.eligible_s = now.wall_ms / SECOND_MS + 121;
    struct explanation explanation = {0};
    engine_explain(world->engine, &seen, now, &explanation);
    assert_int_equal(explanation.cause, CAUSE_BOOT_FAILURE);
    assert_int_equal(explanation.actor, ACTOR_ADMINISTRATOR);
    explanation_clear(&explanation);
    scene_close(world);
}

TEST(a_report_outlasts_a_daemon_that_dies_before_it_acts)
{
    struct world *world = open_with(PLAIN, FAULT_SETUP_FAILS, 1);
    struct model_job *job = SUBMIT(world, .nodes = "a1");
    struct model_instance *first = nth(world, 0);
    while (!first->setup_failed_ms)
        run_for(world, 1);
    world_start(world);
    RUN_UNTIL(world, job->restarts == 1, 5 * SECOND_MS);
    assert_console(world, "a1", "code", "BootScriptFailed");
    scene_close(world);
}

TEST(nobody_else_can_report_on_an_instance)
{
    struct world *world = scene_open(PLAIN);
    struct model_job *running = start_job(world, "a1");
    struct model_job *job = SUBMIT(world, .nodes = "a2");
    struct model_instance *neighbour = nth(world, 0), *booting = nth(world, 1);
    assert_int_equal(model_boot_forge_report(world, neighbour, neighbour->address), REPORT_REFUSED);
    int64_t start_ms = now_ms(world);
    while (job->state != JOB_RUNNING) {
        model_boot_forge_report(world, booting, neighbour->address);
        run_for(world, 10);
    }
    assert_in_range(world->console_reads, 1, (now_ms(world) - start_ms) / SECOND_MS + 1);
    /* Its job has begun, and the engine has yet to see that. */
    assert_int_equal(model_boot_forge_report(world, booting, booting->address), REPORT_PENDING);
    run_for(world, 5 * MINUTE_MS);
    assert_int_equal(job->restarts + running->restarts + (int)failures(world), 0);
    scene_close(world);
}

TEST(a_report_that_slurm_could_not_check_is_not_kept)
{
    struct world *world = scene_open(PLAIN);
    struct model_job *job = SUBMIT(world, .nodes = "a1");
    struct model_instance *instance = nth(world, 0);
    run_for(world, 10 * SECOND_MS);
    world->timeline->faults[FAULT_READ_FAILS].percent = 100;
    RUN_UNTIL(world, job->state == JOB_RUNNING, MINUTE_MS);
    model_boot_forge_report(world, instance, instance->address);
    model_cloud_strike(world->cloud, instance, MISHAP_STOPPED);
    RUN_UNTIL(world, failures(world) == 1, MINUTE_MS);
    const struct row *failure = world->store->rows[ROW_FAILED_BOOT]->pdata[0];
    assert_null(failure->as.failed_boot.step);
    scene_close(world);
}

TEST(a_node_powered_down_and_up_unseen_gets_a_new_instance)
{
    struct world *world = scene_open(PLAIN);
    struct model_job *first = SUBMIT(world, .nodes = "a1", .run_ms = MINUTE_MS);
    struct model_instance *old = nth(world, 0);
    run_for(world, 5 * SECOND_MS);
    world->timeline->faults[FAULT_READ_FAILS].percent = 100;
    RUN_UNTIL(world, first->state == JOB_RUNNING, MINUTE_MS);
    RUN_UNTIL(world, node(world, "a1")->flags & NODE_POWERED_DOWN, 2 * HOUR_MS);
    struct model_job *second = SUBMIT(world, .nodes = "a1", .no_requeue = true);
    RUN_UNTIL(world, node(world, "a1")->flags & NODE_POWERING_UP, MINUTE_MS);
    run_for(world, 5 * SECOND_MS);
    world->timeline->faults[FAULT_READ_FAILS].percent = 0;
    RUN_UNTIL(world, second->state == JOB_RUNNING, 5 * MINUTE_MS);
    assert_true(old->terminated);
    assert_int_equal(failures(world), 0);
    scene_close(world);
}

/* The cloud has instances again only once Slurm has given the node up. */
TEST(a_node_that_timed_out_unseen_gets_an_instance_only_when_asked_for_again)
{
    struct world *world = scene_open(PLAIN);
    set_capacity(world, "t", 0);
    run_for(world, SECOND_MS);
    world->timeline->faults[FAULT_READ_FAILS].percent = 100;
    SUBMIT(world, .nodes = "a1", .no_requeue = true);
    RUN_UNTIL(world, node(world, "a1")->down, HOUR_MS);
    set_capacity(world, "t", MODEL_AMPLE);
    RUN_WHILE(world, world->cloud->instances->len == 0, 30 * MINUTE_MS);
    model_slurm_administer(world->slurm, node(world, "a1"), CHANGE_RESUME);
    struct model_job *next = SUBMIT(world, .nodes = "a1", .no_requeue = true);
    RUN_UNTIL(world, next->state == JOB_RUNNING, 5 * MINUTE_MS);
    scene_close(world);
}

TEST(a_silent_instance_has_its_console_read_before_it_goes)
{
    struct world *world = open_with(PLAIN, FAULT_NEVER_BOOTS, 1);
    SUBMIT(world, .nodes = "a1");
    struct model_instance *first = nth(world, 0);
    RUN_UNTIL(world, first->terminated, 2 * MINUTE_MS);
    run_for(world, 2 * HOUR_MS);
    world_start(world);
    assert_console(world, first->id, "console", "Linux on i-1");
    assert_console(world, first->id, "state", "gone");
    assert_int_equal(world->console_reads, 1);
    assert_console(world, "a1", "console", "Linux on i-2");
    assert_null(console(world, "a2"));
    assert_null(console(world, "i-9"));
    scene_close(world);
}

TEST(no_console_holds_a_termination_up_for_long)
{
    static const struct {
        enum fault fault;
        bool restarts;
        int64_t within_ms;
        const char *error;
    } cases[] = {
        {FAULT_CONSOLE_REFUSED, false, 2 * SECOND_MS, "UnauthorizedOperation"},
        {FAULT_CONSOLE_HANGS, false, CONSOLE_WAIT_MS + SECOND_MS, "has not answered"},
        {FAULT_CONSOLE_HANGS, true, 2 * SECOND_MS, "has not answered"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct world *world = open_with(PLAIN, FAULT_NEVER_BOOTS, 1);
        world->timeline->faults[cases[i].fault].percent = 100;
        struct model_job *job = SUBMIT(world, .nodes = "a1");
        RUN_UNTIL(world, job->restarts == 1, 2 * MINUTE_MS);
        if (cases[i].restarts)
            world_start(world);
        RUN_UNTIL(world, nth(world, 0)->terminated, cases[i].within_ms);
        RUN_UNTIL(world, job->state == JOB_RUNNING, 3 * MINUTE_MS);
        assert_console(world, "i-1", "console_error", cases[i].error);
        assert_console(world, "i-2", "console_error", i ? "within 45 s" : cases[i].error);
        scene_close(world);
    }
}

TEST(no_job_starts_on_a_late_slurmd_while_its_console_is_awaited)
{
    struct world *world = open_with(CLUSTER NODESET("a", 1, "", POOL("t")), FAULT_NEVER_BOOTS, 1);
    world->timeline->faults[FAULT_CONSOLE_HANGS].percent = 100;
    struct model_job *job = SUBMIT(world, .nodes = "a1");
    struct model_instance *late = nth(world, 0);
    run_for(world, MINUTE_MS);
    const char *name;
    assert_int_equal(engine_identify(world->engine, late->id, NULL, &name), IDENTITY_NAMED);
    RUN_UNTIL(world, failures(world) == 1, 11 * MINUTE_MS);
    run_for(world, 2 * SECOND_MS);
    model_slurm_register(world->slurm, node(world, "a1"), late);
    struct model_job *next = SUBMIT(world, .nodes = "a1");
    RUN_UNTIL(world, job->state == JOB_RUNNING || next->state == JOB_RUNNING, 5 * MINUTE_MS);
    assert_true(late->terminated);
    scene_close(world);
}

TEST(a_job_that_cannot_be_requeued_tries_a_failing_pool_once_a_minute)
{
    struct world *world = open_with(PLAIN, FAULT_SETUP_FAILS, 100);
    world->min_boot_ms = world->max_boot_ms = SECOND_MS;
    struct model_job *job = SUBMIT(world, .nodes = "a1", .no_requeue = true);
    run_for(world, 5 * MINUTE_MS);
    assert_in_range(world->cloud->instances->len, 6, 8);
    world->timeline->faults[FAULT_SETUP_FAILS].next = 0;
    RUN_UNTIL(world, job->state == JOB_RUNNING, 70 * SECOND_MS);
    scene_close(world);
}

TEST(of_many_failures_a_few_are_read_and_stored)
{
    struct world *world =
        open_with(CLUSTER_BOOTING("", "") NODESET("a", 300, "", POOL("t")), FAULT_NEVER_BOOTS, 300);
    SUBMIT(world, .nodes = "a[1-300]");
    RUN_UNTIL(world, instances_terminated(world) == 300, 2 * MINUTE_MS);
    assert_int_equal(world->console_reads, 3);
    assert_int_equal(failures(world), 20);
    json_auto_t *log = engine_boot_log(world->engine, "a", "t");
    assert_true(has_text(protocol_get_text(log, "boot_log"), MODEL_BOOT_OUTPUT));
    scene_close(world);
}

TEST(one_instance_of_a_pool_is_kept_for_its_time_over_restarts)
{
    struct world *world = open_with(KEEPING, FAULT_SETUP_FAILS, 2);
    struct model_job *job = SUBMIT(world, .nodes = "a1");
    struct model_instance *first = nth(world, 0);
    RUN_UNTIL(world, is_kept(world, first), MINUTE_MS);
    int64_t end_of_keep_ms = now_ms(world) + 30 * MINUTE_MS;
    RUN_UNTIL(world, job->state == JOB_RUNNING, 5 * MINUTE_MS);
    assert_true(nth(world, 1)->terminated && was_told(world, "is kept for up to 30m"));
    assert_console(world, first->id, "state", "kept");
    world_start(world);
    RUN_WHILE(world, is_kept(world, first), end_of_keep_ms - now_ms(world) - SECOND_MS);
    RUN_UNTIL(world, first->terminated, 2 * SECOND_MS);
    assert_int_equal(job->state, JOB_RUNNING);
    scene_close(world);
}

TEST(a_kept_instance_goes_with_its_setting_or_the_database)
{
    static const char *const reloads[] = {KEEPING_FOR("0s", ""), KEEPING_FOR("1m", ""), NULL};
    for (size_t i = 0; i < G_N_ELEMENTS(reloads); i++) {
        struct world *world = open_with(KEEPING, FAULT_SETUP_FAILS, 1);
        struct model_job *job = SUBMIT(world, .nodes = "a1");
        RUN_UNTIL(world, job->state == JOB_RUNNING, 5 * MINUTE_MS);
        assert_true(is_kept(world, nth(world, 0)));
        if (!reloads[i])
            world_lose_database(world);
        world_reload_daemon(world, reloads[i] ? reloads[i] : KEEPING);
        RUN_UNTIL(world, nth(world, 0)->terminated, reloads[i] ? 62 * SECOND_MS : 15 * MINUTE_MS);
        assert_int_equal(job->state, JOB_RUNNING);
        scene_close(world);
    }
}

/* The copy has the kept instance as booting, with or without its address. */
TEST(an_old_copy_does_not_make_a_kept_instance_its_nodes)
{
    for (int has_address = 0; has_address <= 1; has_address++) {
        struct world *world = open_with(KEEPING, FAULT_SETUP_FAILS, 1);
        struct model_job *job = SUBMIT(world, .nodes = "a1");
        world->timeline->faults[FAULT_DESCRIBE_FAILS].percent = has_address ? 0 : 100;
        struct model_instance *kept = nth(world, 0);
        run_for(world, 3 * SECOND_MS);
        world_back_up(world);
        world->timeline->faults[FAULT_DESCRIBE_FAILS].percent = 0;
        RUN_UNTIL(world, job->state == JOB_RUNNING, 5 * MINUTE_MS);
        assert_true(is_kept(world, kept));
        world->timeline->faults[FAULT_LIST_EMPTY].percent = 100;
        world_restore_database(world);
        world_start(world);
        run_for(world, MINUTE_MS);
        const char *name;
        assert_int_equal(engine_identify(world->engine, kept->id, NULL, &name), IDENTITY_NOT_YET);
        world->timeline->faults[FAULT_LIST_EMPTY].percent = 0;
        RUN_WHILE(world, job->state == JOB_RUNNING && model_job_nodes_work(job), 20 * MINUTE_MS);
        /* A static node is never powered down, so its end cannot wait for that. */
        assert_true(kept->terminated);
        model_job_cancel(world->slurm, job);
        RUN_UNTIL(world, instances_left(world) == 0, 20 * MINUTE_MS);
        scene_close(world);
    }
}

TEST(a_setup_that_hangs_is_kept_and_never_becomes_its_node)
{
    struct world *world = open_with(KEEPING, FAULT_SETUP_HANGS, 1);
    world->setup_hang_ms = 10 * MINUTE_MS;
    struct model_job *job = SUBMIT(world, .nodes = "a1");
    RUN_UNTIL(world, job->state == JOB_RUNNING, 5 * MINUTE_MS);
    RUN_WHILE(world, is_kept(world, nth(world, 0)), 15 * MINUTE_MS);
    assert_ptr_equal(node(world, "a1")->instance, nth(world, 1));
    scene_close(world);
}

TEST(one_that_could_still_come_up_is_not_kept)
{
    enum { RELEASED_SCRIPT, RESTART, NAMESAKE };
    for (int reason = RELEASED_SCRIPT; reason <= NAMESAKE; reason++) {
        struct world *world = open_with(
            reason != NAMESAKE ? KEEPING
                               : CLUSTER_BOOTING(", keep_failed: 30m", "")
                                     NODESET("a", 1, "",
                                             "{cloud: google, template: t, type: t, subnet: s, "
                                             "zone: z, naming: node}"),
            FAULT_NEVER_BOOTS, 1);
        SUBMIT(world, .nodes = "a1");
        struct model_instance *first = nth(world, 0);
        run_for(world, 20 * SECOND_MS);
        const char *name;
        if (reason == RELEASED_SCRIPT)
            assert_int_equal(engine_identify(world->engine, first->id, NULL, &name),
                             IDENTITY_NAMED);
        if (reason == RESTART)
            world_start(world);
        RUN_UNTIL(world, first->terminated, 2 * MINUTE_MS);
        assert_true(was_told(world, "i-1 is not kept"));
        scene_close(world);
    }
}

TEST(a_kept_instance_counts_in_the_budget_and_gives_way)
{
    struct world *world =
        open_with(KEEPING_FOR("30m", "budget: {per_hour: 3}"), FAULT_SETUP_FAILS, 1);
    struct model_job *job = SUBMIT(world, .parts = {{"a", 1}});
    RUN_UNTIL(world, job->state == JOB_RUNNING, 5 * MINUTE_MS);
    struct model_job *fits = SUBMIT(world, .parts = {{"a", 1}});
    runs_without_a_requeue(world, fits);
    RUN_WHILE(world, is_kept(world, nth(world, 0)), 2 * MINUTE_MS);
    struct model_job *needs_its_money = SUBMIT(world, .parts = {{"a", 1}});
    RUN_UNTIL(world, needs_its_money->state == JOB_RUNNING, 3 * MINUTE_MS);
    assert_true(was_told(world, "the budget has no room to keep it"));
    assert_int_equal(instances_terminated(world), 1);
    scene_close(world);
}

TEST(a_kept_instance_gives_up_the_last_place_in_its_pool)
{
    struct world *world = open_with(KEEPING, FAULT_SETUP_FAILS, 1);
    set_capacity(world, "t", 1);
    struct model_job *job = SUBMIT(world, .nodes = "a1");
    RUN_UNTIL(world, job->state == JOB_RUNNING, 15 * MINUTE_MS);
    assert_true(was_told(world, "its pool has no room for another"));
    scene_close(world);
}

TEST(a_kept_instance_that_stops_is_let_go)
{
    struct world *world = open_with(KEEPING, FAULT_SETUP_FAILS, 1);
    SUBMIT(world, .nodes = "a1");
    RUN_UNTIL(world, is_kept(world, nth(world, 0)), MINUTE_MS);
    model_cloud_strike(world->cloud, nth(world, 0), MISHAP_STOPPED);
    RUN_UNTIL(world, nth(world, 0)->terminated, 2 * MINUTE_MS);
    scene_close(world);
}

TEST(a_slurmd_that_registers_just_after_its_boot_timeout_is_an_excused_race)
{
    struct world *world = scene_open(PLAIN);
    world->min_boot_ms = world->max_boot_ms = 5 * MINUTE_MS;
    SUBMIT(world, .nodes = "a1", .no_requeue = true);
    struct model_instance *late = nth(world, 0);
    run_for(world, 30 * SECOND_MS);
    while (!was_told(world, "did not register"))
        run_for(world, 1);
    late->node = g_strdup("a1");
    model_slurm_register(world->slurm, node(world, "a1"), late);
    RUN_UNTIL(world, late->terminated, MINUTE_MS);
    scene_close(world);
}

static bool is_about_to_store_a_failure(const struct world *world)
{
    if (!world->uncommitted)
        return false;
    EACH (const struct row, row, world->uncommitted->rows)
        if (row->kind == ROW_FAILED_BOOT)
            return true;
    return false;
}

TEST(that_race_is_excused_though_a_crash_delays_the_termination)
{
    struct world *world = scene_open(PLAIN);
    world->min_boot_ms = world->max_boot_ms = 5 * MINUTE_MS;
    SUBMIT(world, .nodes = "a1", .no_requeue = true);
    struct model_instance *late = nth(world, 0);
    run_for(world, 30 * SECOND_MS);
    world->timeline->faults[FAULT_COMMIT_FAILS].percent = 100;
    while (!is_about_to_store_a_failure(world))
        run_for(world, 1);
    world->timeline->faults[FAULT_COMMIT_FAILS].percent = 0;
    late->node = g_strdup("a1");
    model_slurm_register(world->slurm, node(world, "a1"), late);
    world->crash = (struct crash_plan){1, CRASH_AFTER_COMMIT, 5 * SECOND_MS};
    RUN_UNTIL(world, late->terminated, MINUTE_MS);
    scene_close(world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_report_frees_the_job_within_seconds),
        cmocka_unit_test(
            why_asks_for_an_administrator_from_the_first_failure_until_a_boot_goes_well),
        cmocka_unit_test(why_names_the_failure_to_an_asker_who_has_seen_the_requeue_first),
        cmocka_unit_test(a_report_outlasts_a_daemon_that_dies_before_it_acts),
        cmocka_unit_test(nobody_else_can_report_on_an_instance),
        cmocka_unit_test(a_report_that_slurm_could_not_check_is_not_kept),
        cmocka_unit_test(a_node_powered_down_and_up_unseen_gets_a_new_instance),
        cmocka_unit_test(a_node_that_timed_out_unseen_gets_an_instance_only_when_asked_for_again),
        cmocka_unit_test(a_silent_instance_has_its_console_read_before_it_goes),
        cmocka_unit_test(no_console_holds_a_termination_up_for_long),
        cmocka_unit_test(no_job_starts_on_a_late_slurmd_while_its_console_is_awaited),
        cmocka_unit_test(a_job_that_cannot_be_requeued_tries_a_failing_pool_once_a_minute),
        cmocka_unit_test(of_many_failures_a_few_are_read_and_stored),
        cmocka_unit_test(one_instance_of_a_pool_is_kept_for_its_time_over_restarts),
        cmocka_unit_test(a_kept_instance_goes_with_its_setting_or_the_database),
        cmocka_unit_test(an_old_copy_does_not_make_a_kept_instance_its_nodes),
        cmocka_unit_test(a_setup_that_hangs_is_kept_and_never_becomes_its_node),
        cmocka_unit_test(one_that_could_still_come_up_is_not_kept),
        cmocka_unit_test(a_kept_instance_counts_in_the_budget_and_gives_way),
        cmocka_unit_test(a_kept_instance_gives_up_the_last_place_in_its_pool),
        cmocka_unit_test(a_kept_instance_that_stops_is_let_go),
        cmocka_unit_test(a_slurmd_that_registers_just_after_its_boot_timeout_is_an_excused_race),
        cmocka_unit_test(that_race_is_excused_though_a_crash_delays_the_termination),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
