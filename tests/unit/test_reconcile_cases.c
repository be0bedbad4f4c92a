/* Making Slurm, the store and the cloud agree, on the virtual clock. */
#include "scene.h"

#include "base/text.h"

#define FOUR_NODES(settings) CLUSTER NODESET("a", 4, settings, POOL("a"))

static const struct cloud_tags our_tags = {"lab", WORLD_OWNER, "a", "a", "long-forgotten"};

static void stays_undisturbed(struct world *world, const struct model_job *job)
{
    RUN_WHILE(world, job->state == JOB_RUNNING && job->restarts == 0, 20 * MINUTE_MS);
    assert_int_equal(instances_terminated(world), 0);
}

TEST(an_orphan_is_terminated_once_it_is_old_enough)
{
    struct world *world = scene_open(FOUR_NODES(""));
    struct model_instance *orphan = model_cloud_plant(world->cloud, "aws", &our_tags);
    RUN_WHILE(world, !orphan->terminated, 2 * MINUTE_MS - SECOND_MS);
    RUN_UNTIL(world, orphan->terminated, MINUTE_MS);
    scene_close(world);
}

TEST(an_old_orphan_has_to_be_seen_twice)
{
    struct world *world = scene_open(FOUR_NODES(""));
    world_kill(world);
    struct model_instance *orphan = model_cloud_plant(world->cloud, "aws", &our_tags);
    run_for(world, HOUR_MS);
    world_start(world);
    run_for(world, 5 * SECOND_MS);
    world->timeline->faults[FAULT_LIST_FAILS].percent = 100;
    RUN_WHILE(world, !orphan->terminated, 10 * MINUTE_MS);
    world->timeline->faults[FAULT_LIST_FAILS].percent = 0;
    RUN_UNTIL(world, orphan->terminated, 3 * MINUTE_MS);
    scene_close(world);
}

TEST(instances_that_are_not_ours_are_left_alone)
{
    struct world *world = scene_open(FOUR_NODES(""));
    model_cloud_plant(world->cloud, "aws", &(struct cloud_tags){NULL});
    model_cloud_plant(world->cloud, "aws", &(struct cloud_tags){"lab"});
    model_cloud_plant(world->cloud, "aws", &(struct cloud_tags){"lab", "another", "a", "a", "x"});
    run_for(world, HOUR_MS);
    assert_int_equal(instances_left(world), 3);
    assert_true(was_told(world, "owner"));
    scene_close(world);
}

TEST(a_powered_down_node_loses_its_instance_without_a_hook)
{
    struct world *world = scene_open(FOUR_NODES(""));
    model_job_cancel(world->slurm, start_job(world, "a[1-2]"));
    world_kill(world);
    RUN_UNTIL(world, node(world, "a1")->flags & NODE_POWERED_DOWN, 5 * MINUTE_MS);
    world_start(world);
    RUN_UNTIL(world, instances_left(world) == 0, 20 * SECOND_MS);
    scene_close(world);
}

TEST(a_node_that_went_down_and_up_unseen_gets_a_new_instance)
{
    struct world *world = scene_open(FOUR_NODES(""));
    model_job_cancel(world->slurm, start_job(world, "a1"));
    world_kill(world);
    RUN_UNTIL(world, node(world, "a1")->flags & NODE_POWERED_DOWN, 5 * MINUTE_MS);
    struct model_job *job = SUBMIT(world, .nodes = "a1");
    run_for(world, 10 * SECOND_MS);
    world_start(world);
    RUN_UNTIL(world, job->state == JOB_RUNNING, MINUTE_MS);
    assert_int_equal(instances_left(world), 1);
    scene_close(world);
}

TEST(a_job_that_loses_an_instance_is_requeued_and_runs_again)
{
    for (enum mishap mishap = MISHAP_PREEMPTED; mishap <= MISHAP_VANISHED; mishap++) {
        struct world *world = scene_open(FOUR_NODES(""));
        struct model_job *job = start_job(world, "a[1-2]");
        model_cloud_strike(world->cloud, node(world, "a2")->instance, mishap);
        RUN_UNTIL(world, job->restarts == 1, (mishap == MISHAP_IMPAIRED ? 4 : 1) * MINUTE_MS);
        RUN_UNTIL(world, job->state == JOB_RUNNING, 80 * SECOND_MS);
        assert_int_equal(instances_left(world), 2);
        assert_int_equal(world->cloud->instances->len, 3);
        scene_close(world);
    }
}

TEST(an_administrators_drain_outlasts_the_loss_of_the_instance)
{
    struct world *world = scene_open(FOUR_NODES(""));
    struct model_job *job = start_job(world, "a1");
    model_slurm_administer(world->slurm, node(world, "a1"), CHANGE_DRAIN);
    RUN_WHILE(world, job->state == JOB_RUNNING, MINUTE_MS);
    model_cloud_strike(world->cloud, node(world, "a1")->instance, MISHAP_PREEMPTED);
    RUN_UNTIL(world, job->state == JOB_PENDING, MINUTE_MS);
    RUN_WHILE(world, !model_node_in_service(node(world, "a1")), 20 * MINUTE_MS);
    assert_string_equal(node(world, "a1")->reason, ADMIN_REASON);
    scene_close(world);
}

static void resume_and_down_again(bool unseen)
{
    struct world *world = scene_open(FOUR_NODES(""));
    struct model_job *job = start_job(world, "a1");
    model_slurm_administer(world->slurm, node(world, "a1"), CHANGE_DRAIN);
    model_cloud_strike(world->cloud, node(world, "a1")->instance, MISHAP_PREEMPTED);
    RUN_UNTIL(world, job->state == JOB_PENDING, MINUTE_MS);
    run_for(world, 10 * SECOND_MS);
    if (unseen)
        world_kill(world);
    model_slurm_administer(world->slurm, node(world, "a1"), CHANGE_RESUME);
    model_slurm_administer(world->slurm, node(world, "a1"), CHANGE_DOWN);
    run_for(world, 10 * SECOND_MS);
    if (unseen)
        world_start(world);
    RUN_WHILE(world, node(world, "a1")->down, 20 * MINUTE_MS);
    assert_string_equal(node(world, "a1")->reason, ADMIN_REASON);
    scene_close(world);
}

TEST(an_administrators_down_is_not_taken_for_the_one_that_we_added)
{
    resume_and_down_again(true);
    resume_and_down_again(false);
}

TEST(a_node_that_never_registers_is_replaced)
{
    struct world *world = scene_open(FOUR_NODES("boot_timeout: 2m, "));
    world->timeline->faults[FAULT_NEVER_BOOTS].next = 1;
    struct model_job *job = SUBMIT(world, .nodes = "a1");
    RUN_WHILE(world, instances_terminated(world) == 0, 2 * MINUTE_MS);
    RUN_UNTIL(world, job->state == JOB_RUNNING, 90 * SECOND_MS);
    assert_int_equal(instances_left(world), 1);
    scene_close(world);
}

TEST(a_job_cancelled_while_booting_leaves_nothing)
{
    struct world *world = scene_open(FOUR_NODES(""));
    world->min_boot_ms = world->max_boot_ms = 8 * MINUTE_MS;
    struct model_job *job = SUBMIT(world, .nodes = "a[1-2]");
    RUN_UNTIL(world, node(world, "a1")->address, 10 * SECOND_MS);
    model_job_cancel(world->slurm, job);
    RUN_UNTIL(world, instances_left(world) == 0, 2 * MINUTE_MS);
    RUN_UNTIL(world, is_ready_for_a_job(node(world, "a1")), 35 * SECOND_MS);
    scene_close(world);
}

TEST(a_node_that_slurm_timed_out_comes_back)
{
    struct world *world = scene_open(FOUR_NODES(""));
    world_kill(world);
    struct model_job *job = SUBMIT(world, .nodes = "a1");
    RUN_UNTIL(world, node(world, "a1")->down, 11 * MINUTE_MS);
    world_start(world);
    RUN_UNTIL(world, job->state == JOB_RUNNING, 3 * MINUTE_MS);
    scene_close(world);
}

TEST(a_node_that_stopped_responding_comes_back)
{
    struct world *world = scene_open(FOUR_NODES(""));
    struct model_job *job = start_job(world, "a1");
    world->timeline->faults[FAULT_LIST_FAILS].percent = 100;
    model_cloud_strike(world->cloud, node(world, "a1")->instance, MISHAP_IMPAIRED);
    RUN_UNTIL(world, job->restarts == 1, 10 * MINUTE_MS);
    RUN_UNTIL(world, job->state == JOB_CONFIGURING, MINUTE_MS);
    RUN_UNTIL(world, job->state == JOB_RUNNING, 3 * MINUTE_MS);
    assert_int_equal(instances_left(world), 1);
    scene_close(world);
}

TEST(a_drain_that_resume_timeout_erases_is_put_back)
{
    struct world *world = scene_open(FOUR_NODES(""));
    world_kill(world);
    SUBMIT(world, .nodes = "a1");
    run_for(world, 5 * SECOND_MS);
    model_slurm_administer(world->slurm, node(world, "a1"), CHANGE_DRAIN);
    world_start(world);
    run_for(world, world->slurm->resume_timeout_ms + MINUTE_MS);
    assert_true(node(world, "a1")->flags & NODE_DRAIN);
    assert_string_equal(node(world, "a1")->reason, ADMIN_REASON);
    scene_close(world);
}

TEST(a_booting_node_that_was_downed_and_resumed_is_usable_again)
{
    struct world *world = scene_open(FOUR_NODES(""));
    world_kill(world);
    struct model_job *job = SUBMIT(world, .nodes = "a1");
    run_for(world, 5 * SECOND_MS);
    model_slurm_administer(world->slurm, node(world, "a1"), CHANGE_DOWN);
    model_slurm_administer(world->slurm, node(world, "a1"), CHANGE_RESUME);
    world_start(world);
    RUN_UNTIL(world, job->state == JOB_RUNNING, 4 * MINUTE_MS);
    scene_close(world);
}

TEST(static_nodes_are_kept_up)
{
    struct world *world = scene_open(FOUR_NODES("static: 2, "));
    RUN_UNTIL(world, model_node_works(node(world, "a2")), MINUTE_MS);
    RUN_WHILE(world, instances_left(world) == 2, 20 * MINUTE_MS);
    set_capacity(world, "a", 0);
    model_cloud_strike(world->cloud, node(world, "a2")->instance, MISHAP_PREEMPTED);
    run_for(world, 30 * MINUTE_MS);
    assert_in_range(launch_calls(world), 2, 6);
    set_capacity(world, "a", MODEL_AMPLE);
    RUN_UNTIL(world, model_node_works(node(world, "a2")), 35 * MINUTE_MS);
    scene_close(world);
}

TEST(termination_is_repeated_until_it_is_confirmed)
{
    for (enum fault fault = FAULT_TERMINATE_FAILS; fault <= FAULT_TERMINATE_IGNORED; fault++) {
        struct world *world = scene_open(FOUR_NODES(""));
        model_job_cancel(world->slurm, start_job(world, "a[1-4]"));
        world->timeline->faults[fault].next = 6;
        RUN_UNTIL(world, instances_left(world) == 0, 10 * MINUTE_MS);
        run_for(world, 3 * MINUTE_MS);
        g_autoptr(GPtrArray) known = engine_instances(world->engine);
        assert_int_equal(known->len, 0);
        assert_false(was_told(world, "orphan"));
        scene_close(world);
    }
}

static void is_told_of_its_loss(struct world *world, const struct model_job *job, const char *words)
{
    RUN_UNTIL(world, has_text(job->admin_comment, words), 2 * MINUTE_MS);
    assert_false(has_text(strstr(job->admin_comment, words) + 1, words));
    assert_false(has_text(job->admin_comment, "The cloud says"));
}

TEST(a_job_that_loses_an_instance_is_told_so_once_and_in_our_own_name)
{
    struct world *world = scene_open(FOUR_NODES(""));
    struct model_job *job = start_job(world, "a1");
    model_cloud_strike(world->cloud, node(world, "a1")->instance, MISHAP_VANISHED);
    is_told_of_its_loss(world, job, "the cloud no longer has the instance");
    assert_false(has_text(job->admin_comment, "next try"));
    assert_false(has_text(job->admin_comment, "next_try"));
    scene_close(world);
}

TEST(a_boot_timeout_is_not_put_in_the_clouds_mouth)
{
    struct world *world = scene_open(FOUR_NODES("boot_timeout: 1m, "));
    world->timeline->faults[FAULT_NEVER_BOOTS].percent = 100;
    struct model_job *job = SUBMIT(world, .nodes = "a[1-3]");
    is_told_of_its_loss(world, job, "slurmd did not register within 1m");
    RUN_UNTIL(world, has_text(job->admin_comment, "next try"), MINUTE_MS);
    scene_close(world);
}

/* The last view still shows the node down when Slurm gives it to a job and runs the prolog. */
TEST(a_prolog_waits_for_a_node_that_has_just_been_resumed)
{
    struct world *world = scene_open(FOUR_NODES(""));
    g_autoptr(GPtrArray) names = hostlist_expand("a1", NULL);
    model_slurm_administer(world->slurm, node(world, "a1"), CHANGE_DOWN);
    run_for(world, MINUTE_MS);
    struct moment came = timeline_moment(world->timeline);
    assert_true(engine_nodes_booting(world->engine, names, came));
    RUN_UNTIL(world, !engine_nodes_booting(world->engine, names, came), 20 * SECOND_MS);
    scene_close(world);
}

TEST(a_bad_read_terminates_nothing)
{
    static const enum fault faults[] = {FAULT_LIST_FAILS,   FAULT_LIST_EMPTY,
                                        FAULT_LIST_CUT_OFF, FAULT_READ_FAILS,
                                        FAULT_READ_SLOW,    FAULT_READ_WITHOUT_JOBS};
    for (size_t i = 0; i < G_N_ELEMENTS(faults); i++) {
        struct world *world = scene_open(FOUR_NODES(""));
        struct model_job *job = start_job(world, "a[1-4]");
        world->timeline->faults[faults[i]].percent = 100;
        stays_undisturbed(world, job);
        scene_close(world);
    }
}

/* New credentials lead to another account, which lists what is launched from then on. */
TEST(another_account_denying_an_instance_disturbs_no_job)
{
    struct world *world = scene_open(FOUR_NODES(""));
    struct model_job *job = start_job(world, "a1");
    text_replace(&node(world, "a1")->instance->cloud, "the first account");
    world_reload(world, FOUR_NODES(""));
    start_job(world, "a2");
    world_start(world);
    stays_undisturbed(world, job);
    scene_close(world);
}

/* The credentials change, with no reload, and later change back. */
TEST(neither_of_two_accounts_speaks_for_the_other)
{
    struct world *world = scene_open(FOUR_NODES(""));
    struct model_job *first = start_job(world, "a1");
    run_for(world, MINUTE_MS);
    text_replace(&node(world, "a1")->instance->cloud, "the first account");
    struct model_job *second = start_job(world, "a2");
    stays_undisturbed(world, first);
    text_replace(&node(world, "a1")->instance->cloud, "aws");
    text_replace(&node(world, "a2")->instance->cloud, "the second account");
    stays_undisturbed(world, second);
    scene_close(world);
}

TEST(an_instance_that_was_listed_beside_another_is_missed_at_once)
{
    struct world *world = scene_open(FOUR_NODES(""));
    struct model_job *job = start_job(world, "a1");
    start_job(world, "a2");
    run_for(world, 2 * MINUTE_MS);
    model_cloud_strike(world->cloud, node(world, "a1")->instance, MISHAP_VANISHED);
    RUN_UNTIL(world, job->restarts == 1, 40 * SECOND_MS);
    scene_close(world);
}

TEST(an_instance_that_vanished_while_no_daemon_ran_is_missed_at_once)
{
    struct world *world = scene_open(FOUR_NODES(""));
    struct model_job *job = start_job(world, "a[1-2]");
    world_kill(world);
    model_cloud_strike(world->cloud, node(world, "a2")->instance, MISHAP_VANISHED);
    world_start(world);
    RUN_UNTIL(world, job->restarts == 1, 30 * SECOND_MS);
    scene_close(world);
}

/* Returns false if the job's whole life takes fewer steps. */
static bool crash_in_step(int step, enum crash_point point)
{
    struct world *world = scene_open(FOUR_NODES(""));
    world->crash = (struct crash_plan){step, point, 2 * SECOND_MS};
    struct model_job *job = SUBMIT(world, .nodes = "a[1-3]", .run_ms = 10 * SECOND_MS);
    run_for(world, 6 * MINUTE_MS);
    assert_int_equal(job->end, END_COMPLETED);
    assert_int_equal(job->restarts, 0);
    assert_int_equal(world->cloud->instances->len, 3);
    assert_int_equal(instances_left(world), 0);
    bool crashed = world->life > 1;
    scene_close(world);
    return crashed;
}

TEST(a_crash_at_any_step_doubles_and_loses_nothing)
{
    for (enum crash_point point = CRASH_BEFORE_COMMIT; point <= CRASH_AMID_CALLS; point++) {
        int step = 1;
        while (crash_in_step(step, point))
            step++;
        assert_true(step > 5);
    }
}

TEST(the_next_daemon_finds_the_demand_in_slurm)
{
    struct world *world = scene_open(FOUR_NODES(""));
    world_kill(world);
    struct model_job *job = SUBMIT(world, .nodes = "a[1-3]");
    run_for(world, MINUTE_MS);
    world_start(world);
    RUN_UNTIL(world, job->state == JOB_RUNNING, 30 * SECOND_MS);
    assert_int_equal(last_launch(world)->minimum, 3);
    scene_close(world);
}

TEST(without_the_database_instances_are_paired_by_address)
{
    struct world *world = scene_open(FOUR_NODES(""));
    struct model_job *job = start_job(world, "a[1-3]");
    world_lose_database(world);
    world_start(world);
    stays_undisturbed(world, job);
    const char *id = node(world, "a2")->instance->id;
    assert_string_equal(model_store_instance(world->store, "aws", id)->node, "a2");
    model_job_cancel(world->slurm, job);
    RUN_UNTIL(world, instances_left(world) == 0, 3 * MINUTE_MS);
    scene_close(world);
}

TEST(without_the_database_a_doubtful_instance_is_left_alone)
{
    struct world *world = scene_open(FOUR_NODES(""));
    struct model_job *job = start_job(world, "a1");
    world_lose_database(world);
    node(world, "a1")->address = node(world, "a1")->instance->id;
    world_start(world);
    stays_undisturbed(world, job);
    scene_close(world);
}

TEST(a_responding_node_that_was_never_ours_is_left_alone)
{
    struct world *world = scene_open(FOUR_NODES(""));
    world->slurm->modern = true;
    model_slurm_register(world->slurm, node(world, "a1"),
                         model_cloud_plant(world->cloud, "aws", &(struct cloud_tags){NULL}));
    stays_undisturbed(world, start_job(world, "a1"));
    assert_true(was_told(world, "a1"));
    assert_int_equal(launch_calls(world), 0);
    scene_close(world);
}

TEST(a_reload_leaves_jobs_running)
{
    struct world *world = scene_open(FOUR_NODES(""));
    struct model_job *job = start_job(world, "a[1-2]");
    world_reload(world, CLUSTER NODESET("a", 6, "", POOL("newer")));
    assert_true(engine_uses_cloud(world->engine, "aws"));
    stays_undisturbed(world, job);
    start_job(world, "a6");
    assert_string_equal(node(world, "a6")->instance->stock->type, "newer");
    scene_close(world);
}

TEST(observing_tells_and_changes_nothing)
{
    struct world *world = scene_open(FOUR_NODES("static: 1, "));
    world->observe = true;
    world_start(world);
    model_cloud_plant(world->cloud, "aws", &our_tags);
    SUBMIT(world, .nodes = "a[2-3]");
    run_for(world, 30 * MINUTE_MS);
    assert_int_equal(world->changes + launch_calls(world) + instances_terminated(world), 0);
    assert_in_range(world->store->rows[ROW_EVENT]->len, 2, 40);
    scene_close(world);
}

TEST(an_instance_that_waited_for_the_daemon_has_not_failed_to_boot)
{
    struct world *world = scene_open(FOUR_NODES("boot_timeout: 2m, "));
    struct model_job *job = SUBMIT(world, .nodes = "a1");
    run_for(world, 10 * SECOND_MS);
    world_kill(world);
    run_for(world, 5 * MINUTE_MS);
    world_start(world);
    RUN_UNTIL(world, job->state == JOB_RUNNING, 10 * SECOND_MS);
    stays_undisturbed(world, job);
    scene_close(world);
}

TEST(an_old_loss_does_not_kill_the_nodes_next_job)
{
    struct world *world = scene_open(FOUR_NODES(""));
    model_job_cancel(world->slurm, start_job(world, "a1"));
    model_cloud_strike(world->cloud, node(world, "a1")->instance, MISHAP_PREEMPTED);
    RUN_UNTIL(world, node(world, "a1")->down, MINUTE_MS);
    world_kill(world);
    RUN_UNTIL(world, node(world, "a1")->flags & NODE_POWERED_DOWN, 5 * MINUTE_MS);
    model_slurm_administer(world->slurm, node(world, "a1"), CHANGE_RESUME);
    struct model_job *job = SUBMIT(world, .nodes = "a1", .no_requeue = true);
    run_for(world, 5 * SECOND_MS);
    world_start(world);
    RUN_UNTIL(world, job->state == JOB_RUNNING, MINUTE_MS);
    scene_close(world);
}

TEST(a_boot_failure_kills_no_job_that_joined_while_jobs_could_not_be_read)
{
    struct world *world = scene_open(FOUR_NODES("boot_timeout: 2m, "));
    world->timeline->faults[FAULT_NEVER_BOOTS].next = 1;
    SUBMIT(world, .nodes = "a1", .cpus_per_node = 1);
    run_for(world, MINUTE_MS);
    world->timeline->faults[FAULT_READ_WITHOUT_JOBS].percent = 100;
    struct model_job *srun = SUBMIT(world, .nodes = "a1", .cpus_per_node = 1, .no_requeue = true);
    RUN_UNTIL(world, srun->state == JOB_RUNNING, 3 * MINUTE_MS);
    assert_int_equal(instances_left(world), 1);
    scene_close(world);
}

static void come_up_by_itself(bool during_a_restart)
{
    struct world *world = scene_open(FOUR_NODES(""));
    /* The scene chooses the moment at which it registers. */
    world->timeline->faults[FAULT_NEVER_BOOTS].next = 1;
    struct model_job *job = SUBMIT(world, .nodes = "a1");
    RUN_UNTIL(world, node(world, "a1")->address, 10 * SECOND_MS);
    struct model_instance *first = world->cloud->instances->pdata[0];
    world_lose_database(world);
    world->timeline->faults[FAULT_LIST_EMPTY].percent = 100;
    world->launch_ms = 5 * SECOND_MS;
    world_start(world);
    RUN_UNTIL(world, launch_calls(world) == 2, 2 * MINUTE_MS);
    world->timeline->faults[FAULT_LIST_EMPTY].percent = 0;
    run_for(world, SECOND_MS);
    if (during_a_restart) {
        world->timeline->faults[FAULT_DESCRIBE_FAILS].next = 3;
        RUN_UNTIL(world, was_told(world, "a1 got its instance"), 10 * SECOND_MS);
        world_start(world);
    }
    text_replace(&first->node, "a1");
    model_slurm_register(world->slurm, node(world, "a1"), first);
    run_for(world, 5 * MINUTE_MS);
    assert_int_equal(job->state, JOB_RUNNING);
    assert_ptr_equal(node(world, "a1")->instance, first);
    assert_int_equal(instances_left(world), 1);
    scene_close(world);
}

TEST(without_the_database_a_node_that_comes_up_by_itself_keeps_its_machine)
{
    come_up_by_itself(false);
}

TEST(a_node_keeps_the_machine_that_came_up_between_two_daemons)
{
    come_up_by_itself(true);
}

TEST(without_the_database_no_launch_comes_before_the_pairing)
{
    struct world *world = scene_open(FOUR_NODES(""));
    struct model_job *job = SUBMIT(world, .nodes = "a1");
    RUN_UNTIL(world, node(world, "a1")->address, 10 * SECOND_MS);
    world_lose_database(world);
    world->timeline->faults[FAULT_READ_WITHOUT_JOBS].next = 3;
    world_start(world);
    RUN_UNTIL(world, job->state == JOB_RUNNING, MINUTE_MS);
    assert_int_equal(launch_calls(world), 1);
    scene_close(world);
}

TEST(without_the_database_a_lagging_instance_gets_no_second)
{
    struct world *world = scene_open(FOUR_NODES(""));
    world->min_boot_ms = world->max_boot_ms = 100 * SECOND_MS;
    struct model_job *job = SUBMIT(world, .nodes = "a1");
    RUN_UNTIL(world, node(world, "a1")->address, 10 * SECOND_MS);
    world_lose_database(world);
    world->timeline->faults[FAULT_LIST_EMPTY].next = 5;
    world_start(world);
    run_for(world, 5 * SECOND_MS);
    world_reload(world, FOUR_NODES(""));
    RUN_UNTIL(world, job->state == JOB_RUNNING, 3 * MINUTE_MS);
    assert_int_equal(launch_calls(world), 1);
    scene_close(world);
}

TEST(a_late_hook_does_not_make_a_lagging_instance_look_gone)
{
    struct world *world = scene_open(CLUSTER_WITH("", "reconcile: {interval: 2s}") NODESET(
        "a", 1, "", POOL_WITH("a", "subnet: s, api: run-instances")));
    world->cloud->min_lag_ms = world->cloud->max_lag_ms = 80 * SECOND_MS;
    world->min_boot_ms = world->max_boot_ms = SECOND_MS;
    struct model_job *job = SUBMIT(world, .nodes = "a1");
    RUN_UNTIL(world, job->state == JOB_RUNNING, 30 * SECOND_MS);
    run_for(world, 5 * SECOND_MS);
    world->slow_read_ms = 15 * SECOND_MS;
    world->timeline->faults[FAULT_READ_SLOW].percent = 100;
    engine_resume(world->engine, &(struct resume_notice){"a1"}, timeline_moment(world->timeline),
                  NULL);
    world_wake(world);
    RUN_WHILE(world, job->state == JOB_RUNNING && instances_terminated(world) == 0, 2 * MINUTE_MS);
    scene_close(world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(without_the_database_a_lagging_instance_gets_no_second),
        cmocka_unit_test(a_late_hook_does_not_make_a_lagging_instance_look_gone),
        cmocka_unit_test(an_orphan_is_terminated_once_it_is_old_enough),
        cmocka_unit_test(an_old_orphan_has_to_be_seen_twice),
        cmocka_unit_test(instances_that_are_not_ours_are_left_alone),
        cmocka_unit_test(a_powered_down_node_loses_its_instance_without_a_hook),
        cmocka_unit_test(a_node_that_went_down_and_up_unseen_gets_a_new_instance),
        cmocka_unit_test(a_job_that_loses_an_instance_is_requeued_and_runs_again),
        cmocka_unit_test(an_administrators_drain_outlasts_the_loss_of_the_instance),
        cmocka_unit_test(an_administrators_down_is_not_taken_for_the_one_that_we_added),
        cmocka_unit_test(a_node_that_never_registers_is_replaced),
        cmocka_unit_test(a_job_cancelled_while_booting_leaves_nothing),
        cmocka_unit_test(a_node_that_slurm_timed_out_comes_back),
        cmocka_unit_test(a_node_that_stopped_responding_comes_back),
        cmocka_unit_test(a_drain_that_resume_timeout_erases_is_put_back),
        cmocka_unit_test(a_booting_node_that_was_downed_and_resumed_is_usable_again),
        cmocka_unit_test(static_nodes_are_kept_up),
        cmocka_unit_test(termination_is_repeated_until_it_is_confirmed),
        cmocka_unit_test(a_job_that_loses_an_instance_is_told_so_once_and_in_our_own_name),
        cmocka_unit_test(a_boot_timeout_is_not_put_in_the_clouds_mouth),
        cmocka_unit_test(a_prolog_waits_for_a_node_that_has_just_been_resumed),
        cmocka_unit_test(a_bad_read_terminates_nothing),
        cmocka_unit_test(another_account_denying_an_instance_disturbs_no_job),
        cmocka_unit_test(neither_of_two_accounts_speaks_for_the_other),
        cmocka_unit_test(an_instance_that_was_listed_beside_another_is_missed_at_once),
        cmocka_unit_test(an_instance_that_vanished_while_no_daemon_ran_is_missed_at_once),
        cmocka_unit_test(a_crash_at_any_step_doubles_and_loses_nothing),
        cmocka_unit_test(the_next_daemon_finds_the_demand_in_slurm),
        cmocka_unit_test(without_the_database_instances_are_paired_by_address),
        cmocka_unit_test(without_the_database_a_doubtful_instance_is_left_alone),
        cmocka_unit_test(a_responding_node_that_was_never_ours_is_left_alone),
        cmocka_unit_test(a_reload_leaves_jobs_running),
        cmocka_unit_test(observing_tells_and_changes_nothing),
        cmocka_unit_test(an_instance_that_waited_for_the_daemon_has_not_failed_to_boot),
        cmocka_unit_test(an_old_loss_does_not_kill_the_nodes_next_job),
        cmocka_unit_test(a_boot_failure_kills_no_job_that_joined_while_jobs_could_not_be_read),
        cmocka_unit_test(without_the_database_a_node_that_comes_up_by_itself_keeps_its_machine),
        cmocka_unit_test(a_node_keeps_the_machine_that_came_up_between_two_daemons),
        cmocka_unit_test(without_the_database_no_launch_comes_before_the_pairing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
