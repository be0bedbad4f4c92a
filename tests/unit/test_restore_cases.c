/* Stored rows that are new or outdated cost no job, on the virtual clock. */
#include "scene.h"

#include "base/text.h"

#define FOUR_NODES CLUSTER NODESET("a", 4, "", POOL("a"))
#define NAMED_POOL \
    "{name: a, cloud: google, zone: z, template: t, subnet: s, type: a, naming: node}"
#define TWO_CLOUDS CLUSTER_OF(AWS("") ", google: {provider: gce, project: p}", "")
#define NAMED_NODES TWO_CLOUDS NODESET("a", 4, "", NAMED_POOL)

static void restore(struct world *world)
{
    world_restore_database(world);
    world_start(world);
}

static void runs_on_and_leaves_nothing(struct world *world, struct model_job *job)
{
    RUN_UNTIL(world, job->state == JOB_RUNNING, 2 * MINUTE_MS);
    RUN_WHILE(world, job->state == JOB_RUNNING && model_job_nodes_work(job), 6 * MINUTE_MS);
    assert_int_equal(job->restarts, 0);
    EACH (const struct model_node, each, job->nodes) {
        const struct instance_row *row =
            model_store_instance(world->store, each->instance->cloud, each->instance->id);
        assert_non_null(row);
        assert_string_equal(row->node, each->name);
    }
    g_autoptr(GPtrArray) known = engine_instances(world->engine);
    assert_int_equal(known->len, job->nodes->len);
    model_job_cancel(world->slurm, job);
    RUN_UNTIL(world, instances_left(world) == 0, 4 * MINUTE_MS);
}

TEST(a_crash_with_new_rows_and_configured_addresses_wastes_nothing)
{
    for (int step = 1; step <= 6; step++) {
        struct world *world = scene_open(FOUR_NODES);
        world->slurm->conf_address = "127.0.0.3";
        model_slurm_reconfigure(world->slurm);
        run_for(world, SECOND_MS);
        world->crash = (struct crash_plan){step, CRASH_AMID_CALLS, SECOND_MS};
        struct model_job *job = SUBMIT(world, .nodes = "a[1-3]");
        RUN_UNTIL(world, job->state == JOB_RUNNING, 35 * SECOND_MS);
        assert_int_equal(world->cloud->instances->len, 3);
        scene_close(world);
    }
}

/* The copy is made at each moment of a launch in turn: the launch open, spares, booting, up. */
TEST(a_copy_from_the_middle_of_a_launch_disturbs_no_job)
{
    static const int64_t ages_ms[] = {5 * SECOND_MS, MINUTE_MS, 2 * HOUR_MS};
    for (int64_t at_ms = 1500; at_ms <= 4000; at_ms += 100) {
        struct world *world = scene_open(FOUR_NODES);
        world->cloud->min_lag_ms = world->cloud->max_lag_ms = 1500;
        struct model_job *job = SUBMIT(world, .nodes = "a[1-3]", .no_requeue = true);
        run_for(world, at_ms);
        world_back_up(world);
        run_for(world, ages_ms[at_ms / 100 % G_N_ELEMENTS(ages_ms)]);
        restore(world);
        runs_on_and_leaves_nothing(world, job);
        assert_int_equal(world->cloud->instances->len, 3);
        scene_close(world);
    }
}

TEST(spares_in_a_copy_may_be_running_a_job)
{
    struct world *world =
        scene_open(CLUSTER_WITH(", max_batch: 2", "") NODESET("a", 4, "", POOL("a")));
    struct model_job *job = SUBMIT(world, .nodes = "a[1-3]", .no_requeue = true);
    RUN_UNTIL(world, was_told(world, "gave 1 of 1"), 10 * SECOND_MS);
    world_back_up(world);
    assert_int_equal(model_store_instance(world->backup, "aws", "i-1")->state, INSTANCE_SPARE);
    run_for(world, 5 * MINUTE_MS);
    restore(world);
    runs_on_and_leaves_nothing(world, job);
    scene_close(world);
}

enum copied { WHILE_BOOTING, WHILE_RUNNING, WHILE_LOST, COPIED_KINDS };

static void copy_and_power_down(struct world *world, enum copied when)
{
    struct model_job *job = SUBMIT(world, .nodes = "a[1-2]");
    run_for(world, when == WHILE_BOOTING ? 10 * SECOND_MS : MINUTE_MS);
    if (when == WHILE_LOST) {
        model_cloud_strike(world->cloud, node(world, "a1")->instance, MISHAP_PREEMPTED);
        while (world->store->rows[ROW_NODE]->len == 0)
            run_for(world, 1);
    }
    world_back_up(world);
    model_job_cancel(world->slurm, job);
    run_for(world, 4 * MINUTE_MS);
    assert_int_equal(instances_left(world), 0);
}

/* The new instances have the old ones' addresses, unless others have taken those. */
TEST(a_copy_from_before_the_nodes_present_instances_disturbs_no_job)
{
    for (int i = 0; i < COPIED_KINDS * 32; i++) {
        bool named = i & 1, old_ones_forgotten = i & 2, other_addresses = i & 4, booting = i & 8;
        struct world *world = scene_open(named ? NAMED_NODES : FOUR_NODES);
        world->slurm->modern = i & 16;
        copy_and_power_down(world, i / 32);
        run_for(world, old_ones_forgotten ? 2 * HOUR_MS : 0);
        if (other_addresses)
            g_ptr_array_set_size(world->cloud->free_addresses, 0);
        struct model_job *job = SUBMIT(world, .nodes = "a[1-2]", .no_requeue = true);
        run_for(world, booting ? 10 * SECOND_MS : MINUTE_MS);
        guint bought = world->cloud->instances->len;
        restore(world);
        runs_on_and_leaves_nothing(world, job);
        assert_int_equal(world->cloud->instances->len, bought);
        scene_close(world);
    }
}

TEST(a_copy_disturbs_no_job_while_listings_lack_the_new_instance)
{
    struct world *world = scene_open(FOUR_NODES);
    copy_and_power_down(world, WHILE_RUNNING);
    world->cloud->min_lag_ms = world->cloud->max_lag_ms = 30 * SECOND_MS;
    struct model_job *job = SUBMIT(world, .nodes = "a[1-2]", .no_requeue = true);
    RUN_UNTIL(world, job->state == JOB_RUNNING, MINUTE_MS);
    EACH (const struct model_node, each, job->nodes)
        each->instance->visible_ms = now_ms(world) + 50 * SECOND_MS;
    restore(world);
    runs_on_and_leaves_nothing(world, job);
    scene_close(world);
}

/* The copy lacks the instance's address, which is also that of the node's former one. */
TEST(an_instance_is_not_taken_for_another_machine_at_its_own_address)
{
    struct world *world = scene_open(FOUR_NODES);
    model_job_cancel(world->slurm, start_job(world, "a1"));
    run_for(world, 4 * MINUTE_MS);
    world_kill(world);
    struct model_job *job = SUBMIT(world, .nodes = "a1", .no_requeue = true);
    run_for(world, 5 * SECOND_MS);
    world->timeline->faults[FAULT_DESCRIBE_FAILS].next = 3;
    world_start(world);
    RUN_UNTIL(world, model_store_instance(world->store, "aws", "i-2"), 5 * SECOND_MS);
    world_back_up(world);
    assert_null(model_store_instance(world->backup, "aws", "i-2")->address);
    RUN_UNTIL(world, job->state == JOB_RUNNING, MINUTE_MS);
    world->timeline->faults[FAULT_DESCRIBE_FAILS].next = 3;
    world->timeline->faults[FAULT_LIST_FAILS].next = 1;
    restore(world);
    runs_on_and_leaves_nothing(world, job);
    scene_close(world);
}

TEST(an_instance_that_came_up_and_ended_while_no_daemon_ran_is_missed)
{
    struct world *world = scene_open(FOUR_NODES);
    struct model_job *job = SUBMIT(world, .nodes = "a1");
    RUN_UNTIL(world, node(world, "a1")->address, 10 * SECOND_MS);
    struct model_instance *instance = world->cloud->instances->pdata[0];
    RUN_UNTIL(world, instance->node, MINUTE_MS);
    world_kill(world);
    RUN_UNTIL(world, job->state == JOB_RUNNING, MINUTE_MS);
    model_cloud_strike(world->cloud, instance, MISHAP_PREEMPTED);
    world_start(world);
    RUN_UNTIL(world, job->restarts == 1, CLOUD_LAG_MS + 30 * SECOND_MS);
    scene_close(world);
}

/* The node shows the address of its former instance, which has gone to an orphan, and is up on an
 * instance of a launch that the cloud never answers. */
TEST(an_orphan_at_a_former_address_is_not_taken_for_a_node_that_is_up_by_name)
{
    struct world *world = scene_open(NAMED_NODES);
    world->goes_by_host_name = true;
    model_job_cancel(world->slurm, start_job(world, "a1"));
    run_for(world, 4 * MINUTE_MS);
    struct model_instance *orphan = model_cloud_plant(
        world->cloud, "aws", &(struct cloud_tags){"lab", WORLD_OWNER, "a", "a", "forgotten"});
    assert_string_equal(orphan->address, node(world, "a1")->address);
    world->timeline->faults[FAULT_LAUNCH_REPLY_LOST].percent = 100;
    world->cloud->min_lag_ms = world->cloud->max_lag_ms = 2 * MINUTE_MS;
    struct model_job *job = SUBMIT(world, .nodes = "a1", .no_requeue = true);
    SUBMIT(world, .nodes = "a2", .no_requeue = true);
    RUN_UNTIL(world, job->state == JOB_RUNNING, MINUTE_MS);
    RUN_WHILE(world, job->state == JOB_RUNNING, 5 * MINUTE_MS);
    assert_true(model_job_nodes_work(job));
    scene_close(world);
}

/* The node came up by its name, and Slurm never got its address. */
TEST(a_busy_node_keeps_its_machine_when_an_orphan_has_its_former_address)
{
    struct world *world = scene_open(NAMED_NODES);
    struct model_job *job = start_job(world, "a1");
    struct model_instance *own = node(world, "a1")->instance;
    world_kill(world);
    struct model_instance *orphan = model_cloud_plant(
        world->cloud, "aws", &(struct cloud_tags){"lab", WORLD_OWNER, "a", "a", "forgotten"});
    node(world, "a1")->address = orphan->address;
    world_lose_database(world);
    world_start(world);
    RUN_WHILE(world, job->state == JOB_RUNNING && !own->terminated, 4 * MINUTE_MS);
    assert_true(was_told(world, "is the instance of a1"));
    model_job_cancel(world->slurm, job);
    RUN_UNTIL(world, instances_left(world) == 0, 10 * MINUTE_MS);
    scene_close(world);
}

TEST(a_booting_node_gets_no_second_instance_on_the_word_of_a_short_listing)
{
    struct world *world = scene_open(FOUR_NODES);
    start_job(world, "a1");
    world_back_up(world);
    world->min_boot_ms = world->max_boot_ms = 40 * SECOND_MS;
    struct model_job *job = SUBMIT(world, .nodes = "a2");
    run_for(world, 20 * SECOND_MS);
    world->timeline->faults[FAULT_LIST_EMPTY].next = 1;
    restore(world);
    runs_without_a_requeue(world, job);
    run_for(world, 2 * MINUTE_MS);
    assert_int_equal(world->cloud->instances->len, 2);
    scene_close(world);
}

TEST(the_namesake_of_a_removed_node_is_not_paired_by_a_former_address)
{
    struct world *world = scene_open(NAMED_NODES);
    model_job_cancel(world->slurm, start_job(world, "a2"));
    RUN_UNTIL(world, instances_left(world) == 0, HOUR_MS);
    run_for(world, 5 * MINUTE_MS);
    struct model_job *gone = start_job(world, "a4");
    assert_string_equal(node(world, "a4")->address, node(world, "a2")->address);
    world_kill(world);
    model_job_cancel(world->slurm, gone);
    struct model_job *job = SUBMIT(world, .nodes = "a2");
    run_for(world, 5 * SECOND_MS);
    world_lose_database(world);
    world_reload(world, TWO_CLOUDS NODESET("a", 2, "", NAMED_POOL));
    RUN_UNTIL(world, job->state == JOB_RUNNING, 10 * MINUTE_MS);
    assert_false(was_told(world, "going by its address"));
    scene_close(world);
}

TEST(a_node_waits_for_what_the_last_send_of_a_failing_launch_made)
{
    struct world *world = scene_open(TWO_CLOUDS NODESET("a", 1, "", NAMED_POOL "," POOL("b")));
    world->goes_by_host_name = true;
    world->cloud->min_lag_ms = world->cloud->max_lag_ms = MINUTE_MS;
    world->timeline->faults[FAULT_LAUNCH_LOST].percent = 100;
    struct model_job *job = SUBMIT(world, .nodes = "a1");
    run_for(world, 80 * SECOND_MS);
    world->timeline->faults[FAULT_LAUNCH_LOST].percent = 0;
    world->timeline->faults[FAULT_LAUNCH_REPLY_LOST].next = 2;
    world->min_boot_ms = world->max_boot_ms = 40 * SECOND_MS;
    runs_without_a_requeue(world, job);
    run_for(world, 5 * MINUTE_MS);
    assert_int_equal(world->cloud->instances->len, 1);
    scene_close(world);
}

TEST(a_launch_that_is_accepted_at_its_last_moment_is_waited_for)
{
    struct world *world = scene_open(TWO_CLOUDS NODESET("a", 1, "", NAMED_POOL "," POOL("b")));
    struct fault_rate *faults = world->timeline->faults;
    faults[FAULT_THROTTLED].percent = faults[FAULT_LAUNCH_PENDING].percent = 100;
    world->cloud->pending_ms = 40 * SECOND_MS;
    SUBMIT(world, .nodes = "a1");
    RUN_UNTIL(world, was_told(world, "asking a/a"), MINUTE_MS);
    world_start(world);
    run_for(world, 5 * SECOND_MS);
    faults[FAULT_READ_FAILS].percent = 100;
    run_for(world, world->slurm->resume_timeout_ms + 30 * SECOND_MS);
    faults[FAULT_THROTTLED].percent = 0;
    RUN_UNTIL(world, was_told(world, "a/a gave 1"), 2 * MINUTE_MS);
    assert_false(was_told(world, "giving up launch"));
    scene_close(world);
}

static struct model_job *restore_under_job_at_former_address(struct world *world)
{
    struct model_job *first = start_job(world, "a1");
    struct model_instance *old = node(world, "a1")->instance;
    world_back_up(world);
    model_job_cancel(world->slurm, first);
    RUN_UNTIL(world, instances_left(world) == 0, 10 * MINUTE_MS);
    run_for(world, 2 * MINUTE_MS);
    g_ptr_array_set_size(world->cloud->free_addresses, 0);
    struct model_job *job = start_job(world, "a1");
    struct model_instance *own = node(world, "a1")->instance;
    assert_string_not_equal(own->address, old->address);
    node(world, "a1")->address = old->address;
    restore(world);
    return job;
}

TEST(a_launch_that_may_always_just_have_begun_is_given_up_in_the_end)
{
    struct world *world = scene_open(TWO_CLOUDS NODESET("a", 1, "", NAMED_POOL "," POOL("b")));
    struct fault_rate *faults = world->timeline->faults;
    faults[FAULT_THROTTLED].percent = 100;
    world->cloud->throttles_midway = true;
    SUBMIT(world, .nodes = "a1");
    RUN_UNTIL(world, was_told(world, "asking a/a"), MINUTE_MS);
    faults[FAULT_READ_FAILS].percent = 100; /* or the node's timeout would end the launch */
    RUN_WHILE(world, !was_told(world, "giving up launch"),
              world->slurm->resume_timeout_ms + 90 * SECOND_MS);
    RUN_UNTIL(world, was_told(world, "it has taken too long"), MINUTE_MS);
    scene_close(world);
}

/* The node came up by its name, so Slurm still has the address of the instance in the copy. */
TEST(a_silent_nodes_namesake_is_terminated_only_once_its_job_has_left)
{
    struct world *world = scene_open(NAMED_NODES);
    struct model_job *job = restore_under_job_at_former_address(world);
    struct model_instance *own = node(world, "a1")->instance;
    RUN_UNTIL(world, own->terminated, 10 * MINUTE_MS);
    assert_int_equal(job->restarts, 1);
    model_job_cancel(world->slurm, job);
    RUN_UNTIL(world, instances_left(world) == 0, 10 * MINUTE_MS);
    scene_close(world);
}

TEST(a_job_that_gets_the_id_of_a_displaced_one_is_left_alone)
{
    struct world *world = scene_open(FOUR_NODES);
    set_capacity(world, "a", 0);
    struct model_job *job = SUBMIT(world, .nodes = "a1");
    RUN_UNTIL(world, was_told(world, "will wait until"), MINUTE_MS);
    run_for(world, SECOND_MS);
    job->restarts = 0;
    job->eligible_s = timeline_wall_s(world->timeline);
    int64_t eligible_s = job->eligible_s;
    RUN_WHILE(world, job->eligible_s == eligible_s, 2 * MINUTE_MS);
    assert_int_equal(world->store->rows[ROW_DISPLACED]->len, 0);
    scene_close(world);
}

/* A booting node shows the same address, which was a former instance's of its own. */
TEST(a_copys_spare_goes_to_the_node_that_is_up_at_its_address)
{
    struct world *world = scene_open(FOUR_NODES);
    struct model_job *job = SUBMIT(world, .nodes = "a1", .no_requeue = true);
    RUN_UNTIL(world, launch_calls(world) == 1, 5 * SECOND_MS);
    world_back_up(world);
    RUN_UNTIL(world, job->state == JOB_RUNNING, MINUTE_MS);
    world_kill(world);
    struct model_job *other = SUBMIT(world, .nodes = "a2");
    run_for(world, 5 * SECOND_MS);
    node(world, "a2")->address = node(world, "a1")->address;
    restore(world);
    RUN_UNTIL(world, other->state == JOB_RUNNING, 4 * MINUTE_MS);
    model_job_cancel(world->slurm, other);
    run_for(world, 5 * MINUTE_MS);
    runs_on_and_leaves_nothing(world, job);
    scene_close(world);
}

TEST(a_node_gets_no_second_instance_while_a_stray_of_its_name_boots)
{
    struct world *world = scene_open(TWO_CLOUDS NODESET("a", 4, "", POOL("b") NAMED_POOL));
    world->goes_by_host_name = true;
    world->launch_ms = 10 * SECOND_MS;
    world_back_up(world);
    set_capacity(world, "b", 0);
    struct model_job *job = SUBMIT(world, .nodes = "a1", .no_requeue = true);
    RUN_UNTIL(world, instances_left(world) == 1, MINUTE_MS);
    run_for(world, 5 * SECOND_MS);
    set_capacity(world, "b", 4);
    world->timeline->faults[FAULT_READ_SLOW].next = 1;
    world->slow_read_ms = SECOND_MS;
    restore(world);
    runs_on_and_leaves_nothing(world, job);
    assert_int_equal(world->cloud->instances->len, 1);
    scene_close(world);
}

/* a2 is up by its name, on an instance that no listing shows yet. */
TEST(a_node_that_is_up_is_not_paired_with_the_namesake_of_a_removed_node)
{
    struct world *world = scene_open(NAMED_NODES);
    world->goes_by_host_name = true;
    struct model_job *gone = start_job(world, "a4");
    start_job(world, "a2");
    world_lose_database(world);
    struct model_node *a2 = node(world, "a2");
    a2->instance->visible_ms = now_ms(world) + MINUTE_MS;
    a2->address = node(world, "a4")->address;
    model_job_cancel(world->slurm, gone);
    run_for(world, 5 * SECOND_MS);
    world_reload(world, TWO_CLOUDS NODESET("a", 2, "", NAMED_POOL));
    run_for(world, 30 * SECOND_MS);
    assert_false(was_told(world, "going by its address"));
    scene_close(world);
}

/* As `freshet adopt` leaves it: with our tags, no launch's token, and the name that it had. */
TEST(an_adopted_instance_is_paired_by_its_address_whatever_its_name)
{
    struct world *world = scene_open(NAMED_NODES);
    struct model_job *job = start_job(world, "a1");
    struct model_instance *adopted = node(world, "a1")->instance;
    /* These two checks take every name for that of the node that the instance was made for. */
    struct world_checks checks = invariants;
    checks.rows = checks.store = ignore_rows;
    world->checks = &checks;
    text_replace(&adopted->name, "compute-7");
    text_replace(&adopted->tags.launch, NULL);
    world_lose_database(world);
    world_start(world);
    RUN_UNTIL(world, was_told(world, "is the instance of a1, going by its address"), MINUTE_MS);
    assert_int_equal(job->restarts, 0);
    scene_close(world);
}

TEST(a_node_that_is_up_on_an_unlisted_namesake_does_not_get_its_second_instance)
{
    for (int variant = 0; variant < 4; variant++) {
        struct world *world = scene_open(TWO_CLOUDS NODESET("a", 4, "", POOL("b") NAMED_POOL));
        world->goes_by_host_name = true;
        world->slurm->modern = variant % 2;
        world->cloud->min_lag_ms = world->cloud->max_lag_ms = MINUTE_MS;
        set_capacity(world, "b", 0);
        struct model_job *job = SUBMIT(world, .nodes = "a1", .no_requeue = true);
        RUN_UNTIL(world, instances_left(world) == 1, MINUTE_MS);
        set_capacity(world, "b", 4);
        world_lose_database(world);
        world_start(world);
        RUN_UNTIL(world, instances_left(world) == 2, 10 * SECOND_MS);
        /* The first gets old enough for an orphan before the second has ended. */
        if (variant >= 2) {
            world->timeline->faults[FAULT_TERMINATE_IGNORED].percent = 100;
            run_for(world, 20 * MINUTE_MS);
            world->timeline->faults[FAULT_TERMINATE_IGNORED].percent = 0;
        }
        runs_on_and_leaves_nothing(world, job);
        scene_close(world);
    }
}

TEST(a_spare_at_a_former_address_is_not_taken_for_a_node_that_is_up_by_name)
{
    struct world *world = scene_open(TWO_CLOUDS NODESET("a", 1, "", POOL("b") NAMED_POOL)
                                         NODESET("c", 1, "", POOL("c")));
    world->goes_by_host_name = true;
    model_cloud_type(world->cloud, "c")->refusal = CAUSE_THROTTLED;
    set_capacity(world, "b", 1);
    struct model_job *job = SUBMIT(world, .nodes = "a1,c1", .no_requeue = true);
    run_for(world, 10 * SECOND_MS);
    const struct model_instance *spare = world->cloud->instances->pdata[0];
    node(world, "a1")->address = node(world, "c1")->address = spare->address;
    world_start(world);
    RUN_UNTIL(world, node(world, "a1")->instance, 4 * MINUTE_MS);
    run_for(world, 30 * SECOND_MS);
    model_cloud_type(world->cloud, "c")->refusal = CAUSE_NONE;
    runs_without_a_requeue(world, job);
    assert_true(model_job_nodes_work(job));
    scene_close(world);
}

TEST(a_stray_that_registers_over_its_nodes_instance_gets_the_node)
{
    struct world *world = scene_open(TWO_CLOUDS NODESET("a", 4, "", POOL("b") NAMED_POOL));
    world->goes_by_host_name = world->slurm->modern = true;
    world->min_boot_ms = world->max_boot_ms = MINUTE_MS;
    world->cloud->min_lag_ms = world->cloud->max_lag_ms = MINUTE_MS;
    set_capacity(world, "b", 0);
    struct model_job *first = SUBMIT(world, .nodes = "a1", .run_ms = 5 * SECOND_MS);
    RUN_UNTIL(world, instances_left(world) == 1, MINUTE_MS);
    run_for(world, 2 * SECOND_MS);
    const struct model_instance *stray = world->cloud->instances->pdata[0];
    world->min_boot_ms = world->max_boot_ms = 10 * SECOND_MS;
    world->cloud->min_lag_ms = world->cloud->max_lag_ms = 0;
    set_capacity(world, "b", 4);
    world_lose_database(world);
    world_start(world);
    RUN_UNTIL(world, first->state == JOB_ENDED, 40 * SECOND_MS);
    RUN_UNTIL(world, node(world, "a1")->instance == stray, MINUTE_MS);
    runs_on_and_leaves_nothing(world, SUBMIT(world, .nodes = "a1"));
    scene_close(world);
}

/* Slurm has the address of the instance in the copy, which has ended since. */
TEST(an_orphan_is_kept_while_a_job_is_on_a_node_whose_instance_is_in_doubt)
{
    struct world *world = scene_open(FOUR_NODES);
    struct model_job *job = restore_under_job_at_former_address(world);
    RUN_UNTIL(world, was_told(world, "it is an orphan"), 10 * MINUTE_MS);
    run_for(world, SECOND_MS);
    assert_int_equal(job->restarts, 1);
    scene_close(world);
}

TEST(a_nodes_namesake_is_kept_while_its_job_is_ending)
{
    struct world *world = scene_open(NAMED_NODES);
    struct model_job *job = start_job(world, "a1");
    struct model_node *a1 = node(world, "a1");
    struct model_instance *own = a1->instance;
    world_kill(world);
    a1->address = model_cloud_plant(world->cloud, "aws",
                                    &(struct cloud_tags){"lab", WORLD_OWNER, "a", "a", "forgotten"})
                      ->address;
    world_lose_database(world);
    world_start(world);
    RUN_UNTIL(world, was_told(world, "a live node might be running on it"), 5 * MINUTE_MS);
    requeue_as_a_watcher(world, job);
    assert_int_equal(job->state, JOB_COMPLETING);
    engine_nudge(world->engine);
    world_wake(world);
    RUN_WHILE(world, !own->terminated, 5 * SECOND_MS);
    scene_close(world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_crash_with_new_rows_and_configured_addresses_wastes_nothing),
        cmocka_unit_test(a_copy_from_the_middle_of_a_launch_disturbs_no_job),
        cmocka_unit_test(spares_in_a_copy_may_be_running_a_job),
        cmocka_unit_test(a_copy_from_before_the_nodes_present_instances_disturbs_no_job),
        cmocka_unit_test(a_copy_disturbs_no_job_while_listings_lack_the_new_instance),
        cmocka_unit_test(an_instance_that_came_up_and_ended_while_no_daemon_ran_is_missed),
        cmocka_unit_test(an_orphan_at_a_former_address_is_not_taken_for_a_node_that_is_up_by_name),
        cmocka_unit_test(a_launch_that_is_accepted_at_its_last_moment_is_waited_for),
        cmocka_unit_test(a_launch_that_may_always_just_have_begun_is_given_up_in_the_end),
        cmocka_unit_test(a_silent_nodes_namesake_is_terminated_only_once_its_job_has_left),
        cmocka_unit_test(a_job_that_gets_the_id_of_a_displaced_one_is_left_alone),
        cmocka_unit_test(an_instance_is_not_taken_for_another_machine_at_its_own_address),
        cmocka_unit_test(a_busy_node_keeps_its_machine_when_an_orphan_has_its_former_address),
        cmocka_unit_test(a_booting_node_gets_no_second_instance_on_the_word_of_a_short_listing),
        cmocka_unit_test(the_namesake_of_a_removed_node_is_not_paired_by_a_former_address),
        cmocka_unit_test(a_node_waits_for_what_the_last_send_of_a_failing_launch_made),
        cmocka_unit_test(a_copys_spare_goes_to_the_node_that_is_up_at_its_address),
        cmocka_unit_test(a_node_gets_no_second_instance_while_a_stray_of_its_name_boots),
        cmocka_unit_test(a_node_that_is_up_is_not_paired_with_the_namesake_of_a_removed_node),
        cmocka_unit_test(an_adopted_instance_is_paired_by_its_address_whatever_its_name),
        cmocka_unit_test(
            a_node_that_is_up_on_an_unlisted_namesake_does_not_get_its_second_instance),
        cmocka_unit_test(a_spare_at_a_former_address_is_not_taken_for_a_node_that_is_up_by_name),
        cmocka_unit_test(a_stray_that_registers_over_its_nodes_instance_gets_the_node),
        cmocka_unit_test(an_orphan_is_kept_while_a_job_is_on_a_node_whose_instance_is_in_doubt),
        cmocka_unit_test(a_nodes_namesake_is_kept_while_its_job_is_ending),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
