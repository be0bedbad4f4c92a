/* Carries each launch from its record on disk to a known outcome. A launch that the cloud may have
 * acted on keeps its token until the cloud answers it, a listing shows it, or it is abandoned. */
#include <string.h>

#include "base/hostlist.h"
#include "base/text.h"
#include "engine/instances/instances.h"
#include "engine/money/money.h"
#include "engine/nodes/nodes.h"
#include "engine/provision/provision.h"

#define FIRST_BACKOFF_MS 500
#define LONGEST_BACKOFF_MS (15 * SECOND_MS)
#define LONGEST_POLL_MS (5 * SECOND_MS)
#define ERRORS_TO_GIVE_UP 3
#define DEADLINE_GRACE_MS MINUTE_MS
#define ABANDONED_MEMORY_MS HOUR_MS

void launch_free(struct launch *launch)
{
    row_fields_clear(ROW_LAUNCH, &launch->row);
    g_free(launch->handle);
    g_free(launch->namesake);
    cloud_error_copy(&launch->last_error, &(struct cloud_error){0});
    g_free(launch);
}

static bool cloud_may_have_acted(const struct launch *launch)
{
    return launch->outcome != LAUNCH_MADE_NOTHING;
}

static struct launch *launch_add(struct engine *engine, const struct launch_row *row)
{
    struct launch *launch = g_new0(struct launch, 1);
    row_fields_copy(ROW_LAUNCH, &launch->row, row);
    launch->pool = engine_pool(engine, row->nodeset, row->pool);
    if (launch->pool && strcmp(launch->pool->cloud->config->name, row->cloud) != 0)
        launch->pool = NULL;
    g_ptr_array_add(engine->launches, launch);
    return launch;
}

static void launch_close(struct engine *engine, struct launch *launch)
{
    outbox_delete(engine, ROW_LAUNCH, &launch->row);
    g_ptr_array_remove(engine->launches, launch);
    engine_need_step(engine);
}

static void launch_give_up(struct engine *engine, struct launch *launch, const char *why)
{
    if (!cloud_may_have_acted(launch)) {
        launch_close(engine, launch);
        return;
    }
    launch->row.state = LAUNCH_ABANDONED;
    launch->abandoned_ms = engine->now_ms;
    outbox_save(engine, ROW_LAUNCH, &launch->row);
    outbox_tell(
        engine, "abandoned",
        (struct about){.pool = launch->pool, .count = launch->row.count, .warning = true},
        "giving up launch %s, whose outcome is unknown, because %s; any instance of it that "
        "turns up will be terminated",
        launch->row.token, why);
    engine_need_step(engine);
}

void launch_restore(struct engine *engine, const struct launch_row *row, bool cloud_lost)
{
    if (cloud_lost) {
        if (row->state == LAUNCH_OPEN)
            outbox_tell(engine, "unreachable", (struct about){.warning = true},
                        "launch %s is forgotten, and may have made instances in cloud %s",
                        row->token, row->cloud);
        outbox_delete(engine, ROW_LAUNCH, row);
        return;
    }
    struct launch *launch = launch_add(engine, row);
    launch->outcome = LAUNCH_OUTCOME_UNKNOWN;
    if (!launch->pool && row->state == LAUNCH_OPEN)
        launch_give_up(engine, launch, "its pool has left the configuration");
}

void launches_save(struct engine *engine)
{
    EACH (struct launch, launch, engine->launches)
        outbox_save(engine, ROW_LAUNCH, &launch->row);
}

struct launch *launch_find(const struct engine *engine, const char *token)
{
    EACH (struct launch, launch, engine->launches) {
        if (g_strcmp0(launch->row.token, token) == 0)
            return launch;
    }
    return NULL;
}

int launches_open(const struct engine *engine, const struct pool *pool, int zone_slot)
{
    int count = 0;
    EACH (struct launch, launch, engine->launches) {
        if (launch->pool == pool && launch->row.state == LAUNCH_OPEN &&
            (zone_slot < 0 || zone_slot == pool_zone_slot(pool, launch->row.zone)))
            count += launch->row.count;
    }
    return count;
}

static int take_instances(struct engine *engine, struct launch *launch, const GPtrArray *records)
{
    struct pool *pool = launch->pool;
    g_autoptr(GPtrArray) nodes =
        launch->row.made_for ? hostlist_expand(launch->row.made_for, NULL) : NULL;
    int count = 0;
    EACH (struct cloud_instance, record, records) {
        const struct instance *known = g_hash_table_lookup(pool->cloud->instances, record->id);
        count++;
        if (known)
            continue;
        struct instance *instance = instance_from_launch(engine, launch, record);
        if (nodes && record_at < nodes->len)
            instance_set_made_for(instance, nodes->pdata[record_at]);
        if (record->state > CLOUD_STATE_RUNNING)
            instance_discard(engine, instance, "it ended before it was used");
    }
    if (count > 0) {
        outbox_tell(engine, "launched", (struct about){.pool = pool, .count = count},
                    "%s/%s gave %d of %d instance%s", launch->row.nodeset, launch->row.pool, count,
                    launch->row.count, plural(launch->row.count));
        pool_granted(engine, launch, count);
        pool->cloud->describe = (struct retry){0};
    }
    return count;
}

static void note_transient_error(struct engine *engine, const struct launch *launch,
                                 const struct cloud_error *error)
{
    struct cloud *cloud = launch->pool->cloud;
    if (cloud->transient_error.cause != error->cause) {
        cloud->transient_error_since_ms = engine->now_ms;
        outbox_tell(engine, error->cause == CAUSE_THROTTLED ? "throttled" : "cloud-error",
                    (struct about){.pool = launch->pool, .code = error->code, .warning = true},
                    "%s answered a launch with %s (%s); it will be sent again", cloud->config->name,
                    error->code, error->message);
    }
    cloud_error_copy(&cloud->transient_error, error);
    cloud->transient_error_pool = launch->pool;
    if (error->cause == CAUSE_THROTTLED) {
        cloud->launch_window = 1;
        /* Calls that were in flight together are throttled together, and count once. */
        if (engine->now_ms >= cloud->launch.at_ms)
            retry_later(engine, &cloud->launch, FIRST_BACKOFF_MS, LONGEST_BACKOFF_MS);
    }
}

static void clear_transient_error(struct cloud *cloud)
{
    cloud->transient_error.cause = CAUSE_NONE;
    cloud->launch.failures /= 2;
    cloud->launch_window = MIN(2 * cloud->launch_window, MAX_LAUNCH_WINDOW);
}

static void refuse(struct engine *engine, const struct launch *launch, int got,
                   const struct cloud_error *error)
{
    const struct pool *pool = launch->pool;
    bool of_size = error->cause == CAUSE_NO_CAPACITY || error->cause == CAUSE_QUOTA;
    int left = of_size && got == 0 ? launch->row.minimum - 1 : 0;
    /* The cloud took the fullest zone; each of the others may have as many. */
    if (got > 0 && error->cause == CAUSE_NO_CAPACITY && pool->zone_slot_count > 1 &&
        launch->row.one_zone && !launch->row.zone)
        left = got;
    int missing = launch->row.count - got;
    outbox_tell(engine, "refused",
                (struct about){.pool = pool,
                               .code = error->code,
                               .count = missing,
                               .warning = true,
                               .cause = error->cause},
                "%s/%s refused %d instance%s: %s: %s", launch->row.nodeset, launch->row.pool,
                missing, plural(missing), error->code, error->message);
    pool_refused(engine, launch, left, error);
}

static void refuse_as_failing(struct engine *engine, struct launch *launch)
{
    refuse(engine, launch, 0, &launch->last_error);
    launch_give_up(engine, launch, "the cloud keeps failing");
}

/* An error that says nothing of capacity. Before another pool is tried, the cloud has had the same
 * token several times, and listings have had time to show what it made. Instances with names come
 * up by themselves, so for those that time runs from the last send. */
static void launch_failed(struct engine *engine, struct launch *launch,
                          const struct cloud_reply *reply)
{
    bool lag_over = engine->now_ms >= launch->row.created_ms + CLOUD_LAG_MS;
    if (++launch->errors < ERRORS_TO_GIVE_UP || (cloud_may_have_acted(launch) && !lag_over)) {
        note_transient_error(engine, launch, &reply->error);
        retry_later(engine, &launch->retry, FIRST_BACKOFF_MS, LONGEST_BACKOFF_MS);
        return;
    }
    cloud_error_copy(&launch->last_error, &reply->error);
    launch->last_error.cause = CAUSE_CLOUD_ERROR;
    launch->sending = LAUNCH_SENT_NO_MORE;
    if (cloud_may_have_acted(launch) && launch->row.names)
        launch->retry.at_ms = engine->now_ms + CLOUD_LAG_MS;
    else
        refuse_as_failing(engine, launch);
}

static char *new_token(struct engine *engine)
{
    uint32_t words[4];
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        words[i] = g_rand_int(engine->random);
    return g_strdup_printf("%08x-%04x-4%03x-%04x-%04x%08x", words[0], words[1] >> 16,
                           words[1] & 0xfff, 0x8000 | (words[2] >> 18), words[2] & 0xffff,
                           words[3]);
}

/* The cloud has answered this token for good, and made nothing. */
static void renew_token(struct engine *engine, struct launch *launch)
{
    outbox_delete(engine, ROW_LAUNCH, &launch->row);
    g_free(launch->row.token);
    launch->row.token = new_token(engine);
    launch->outcome = LAUNCH_MADE_NOTHING;
    g_clear_pointer(&launch->handle, g_free);
    outbox_save(engine, ROW_LAUNCH, &launch->row);
}

static void launch_answered(struct engine *engine, struct launch *launch,
                            const struct cloud_reply *reply)
{
    static const struct cloud_error unexplained = {CAUSE_NO_CAPACITY, .code = "LimitedCapacity",
                                                   .message = "the cloud gave fewer than asked"};
    const struct cloud_error *error = reply->error.cause ? &reply->error : &unexplained;
    int got = take_instances(engine, launch, reply->instances);
    bool passing = error->cause == CAUSE_THROTTLED || error->cause == CAUSE_CLOUD_ERROR;
    if (got < launch->row.count && passing) {
        note_transient_error(engine, launch, error);
    } else {
        clear_transient_error(launch->pool->cloud);
        if (got < launch->row.count)
            refuse(engine, launch, got, error);
    }
    /* Being turned away at the door says nothing of what an earlier send did. */
    bool at_the_door = error->cause == CAUSE_AUTH || error->cause == CAUSE_BAD_CONFIG;
    if (got == 0 && at_the_door && !reply->token_spent)
        launch_give_up(engine, launch, "the cloud no longer accepts it");
    else
        launch_close(engine, launch);
}

static void note_namesake(struct engine *engine, struct launch *launch, const char *name)
{
    if (name && !launch->namesake)
        outbox_tell(engine, "namesake", (struct about){.pool = launch->pool},
                    "%s/%s waits until an older instance named %s is deleted", launch->row.nodeset,
                    launch->row.pool, name);
    text_replace(&launch->namesake, name);
}

enum reply_kind { REPLY_PENDING, REPLY_FINAL, REPLY_THROTTLED, REPLY_FAILED };

static enum reply_kind kind_of(const struct cloud_reply *reply)
{
    enum cause cause = reply->error.cause;
    bool transient = cause == CAUSE_THROTTLED || cause == CAUSE_CLOUD_ERROR;
    if (reply->pending)
        return REPLY_PENDING;
    if (!reply->error.outcome_unknown && (!transient || reply->instances->len > 0))
        return REPLY_FINAL;
    return cause == CAUSE_THROTTLED ? REPLY_THROTTLED : REPLY_FAILED;
}

static void note_outcome(const struct engine *engine, struct launch *launch,
                         enum launch_outcome outcome)
{
    if (launch->outcome != LAUNCH_ACCEPTED)
        launch->acted_ms = engine->now_ms;
    launch->outcome = MAX(launch->outcome, outcome);
}

static void note_unanswered(struct engine *engine, struct launch *launch,
                            const struct cloud_reply *reply)
{
    if (reply->error.outcome_unknown)
        note_outcome(engine, launch, LAUNCH_OUTCOME_UNKNOWN);
    else if (reply->token_spent)
        renew_token(engine, launch);
}

static void on_launch_reply(struct engine *engine, struct cloud *cloud,
                            const struct cloud_reply *reply, void *subject)
{
    struct launch *launch = subject;
    launch->sending = LAUNCH_TO_SEND;
    cloud->launch_calls--;
    note_namesake(engine, launch, reply->namesake);
    switch (kind_of(reply)) {
    case REPLY_PENDING:
        note_outcome(engine, launch, LAUNCH_ACCEPTED);
        if (reply->handle)
            text_replace(&launch->handle, reply->handle);
        retry_later(engine, &launch->retry, FIRST_BACKOFF_MS / 2, LONGEST_POLL_MS);
        break;
    case REPLY_FINAL:
        launch_answered(engine, launch, reply);
        break;
    case REPLY_THROTTLED:
        note_unanswered(engine, launch, reply);
        note_transient_error(engine, launch, &reply->error);
        break;
    case REPLY_FAILED:
        note_unanswered(engine, launch, reply);
        launch_failed(engine, launch, reply);
        break;
    }
}

static void launch_send(struct engine *engine, struct launch *launch)
{
    struct cloud *cloud = launch->pool->cloud;
    struct cloud_request *request = outbox_cloud_call(
        engine, CLOUD_LAUNCH, (struct cloud_call){cloud, on_launch_reply, launch});
    request->pool = launch->pool->config;
    request->token = g_strdup(launch->row.token);
    request->count = launch->row.count;
    request->minimum = launch->row.minimum;
    request->zone = g_strdup(launch->row.zone);
    request->one_zone = launch->row.one_zone;
    request->names = launch->row.names ? hostlist_expand(launch->row.names, NULL) : NULL;
    request->placement_group = g_strdup(launch->row.placement_group);
    request->handle = g_strdup(launch->handle);
    request->tags.nodeset = g_strdup(launch->row.nodeset);
    request->tags.pool = g_strdup(launch->row.pool);
    request->tags.launch = g_strdup(launch->row.token);
    launch->sending = LAUNCH_IN_FLIGHT;
    cloud->launch_calls++;
}

static bool cloud_has_room(struct engine *engine, const struct cloud *cloud)
{
    return cloud->launch_calls < cloud->launch_window &&
           due_or_wake_at(engine, cloud->launch.at_ms);
}

bool cloud_takes_launch(struct engine *engine, const struct cloud *cloud)
{
    EACH (struct launch, launch, engine->launches) {
        /* Throttled launches keep their place in line. */
        if (launch->row.state == LAUNCH_OPEN && launch->pool->cloud == cloud &&
            launch->sending == LAUNCH_TO_SEND && launch->outcome != LAUNCH_ACCEPTED &&
            cloud->transient_error.cause == CAUSE_THROTTLED)
            return false;
    }
    return cloud_has_room(engine, cloud);
}

struct launch *launch_begin_placed(struct engine *engine, const struct plan_ask *ask,
                                   const GPtrArray *nodes, bool grouped, const char *group)
{
    struct pool *pool = ask->pool->owner;
    bool named = pool->config->naming == NAMING_NODE;
    g_autofree char *hostlist = nodes ? hostlist_compress(nodes) : NULL;
    g_autofree char *token = new_token(engine);
    g_autofree char *joined = !grouped ? NULL : group ? g_strdup(group) : job_group_name(token);
    struct launch_row row = {
        .token = token,
        .cloud = pool->cloud->config->name,
        .nodeset = pool->row.nodeset,
        .pool = pool->row.name,
        .zone = ask->zone_slot > 0 ? pool->config->subnets->pdata[ask->zone_slot - 1] : NULL,
        .names = named ? hostlist : NULL,
        .made_for = named ? NULL : hostlist,
        .placement_group = joined,
        .count = ask->count,
        .minimum = ask->minimum,
        .one_zone = ask->one_zone,
        .price_micros = pool_price(pool),
        .created_ms = engine->now_ms,
    };
    outbox_tell(engine, "launch", (struct about){.pool = pool, .count = row.count, .action = true},
                "asking %s/%s for %d instance%s, at least %d%s", row.nodeset, row.pool, row.count,
                plural(row.count), row.minimum,
                !grouped ? ""
                : group  ? ", in their job's placement group"
                         : ", in a new placement group");
    if (engine->observe)
        return NULL;
    if (grouped)
        groups_note(engine, pool->cloud);
    struct launch *launch = launch_add(engine, &row);
    launch->serial = engine->next_call_id;
    outbox_save(engine, ROW_LAUNCH, &launch->row);
    pool_launch_sent(engine, pool);
    launch_send(engine, launch);
    return launch;
}

void launch_begin(struct engine *engine, const struct plan_ask *ask, const GPtrArray *names)
{
    launch_begin_placed(engine, ask, names, false, NULL);
}

const char *launch_made_for(const struct launch *launch)
{
    bool placed = launch->pool && launch->pool->config->placement_per_job;
    return launch->row.names || !placed ? launch->row.names : launch->row.made_for;
}

/* It would wait for ever for a namesake that has turned up and been given its node. */
static bool launch_blocked(const struct engine *engine, const struct launch *launch)
{
    if (!launch->row.names)
        return false;
    g_autoptr(GPtrArray) nodes = nodes_in(engine, launch->row.names);
    EACH (struct node, node, nodes) {
        const struct instance *namesake = node->instance;
        if (namesake && namesake->pool == launch->pool &&
            g_strcmp0(namesake->row.launch, launch->row.token) != 0)
            return true;
    }
    return false;
}

static bool any_needs_instance(const struct engine *engine, const char *hostlist)
{
    g_autoptr(GPtrArray) nodes = nodes_in(engine, hostlist);
    EACH (struct node, node, nodes) {
        if (node_needs_instance(node))
            return true;
    }
    return false;
}

/* What it may have made would come up as its nodes, whichever pool is to serve them now. */
static bool launch_may_claim_nodes(const struct engine *engine, const struct launch *launch)
{
    return cloud_may_have_acted(launch) && launch->row.names && !engine->paused &&
           any_needs_instance(engine, launch->row.names);
}

/* Other nodes may want as many, but could use none of these. */
static bool launch_lost_its_nodes(const struct engine *engine, const struct launch *launch)
{
    return launch->row.made_for && launch_made_for(launch) &&
           !any_needs_instance(engine, launch->row.made_for);
}

static void refuse_as_late(struct engine *engine, const struct launch *launch)
{
    g_autofree char *message =
        launch->namesake
            ? g_strdup_printf("an older instance is named %s; delete it", launch->namesake)
            : g_strdup("the cloud did not finish the launch within Slurm's ResumeTimeout");
    refuse(engine, launch, 0,
           &(struct cloud_error){CAUSE_CLOUD_ERROR, .message = message,
                                 .code = launch->namesake ? "NameInUse" : "LaunchTimeout"});
}

/* One that was throttled until its last moment gets the grace once more, to finish in. */
static int64_t launch_deadline_ms(const struct engine *engine, const struct launch *launch)
{
    int64_t timeout_ms = launch->row.created_ms + engine->settings.resume_timeout_ms;
    return CLAMP(launch->acted_ms, timeout_ms, timeout_ms + DEADLINE_GRACE_MS) + DEADLINE_GRACE_MS;
}

static void advance_open(struct engine *engine, struct launch *launch)
{
    struct pool *pool = launch->pool;
    /* A launch that may have made instances is sent again while anyone waits, since that is how its
     * instances are found; one that made nothing is planned afresh if it has become too large. */
    int needed = cloud_may_have_acted(launch) ? 1 : launches_open(engine, pool, -1);
    bool must_finish = launch->outcome == LAUNCH_ACCEPTED || launch_may_claim_nodes(engine, launch);
    bool unwanted = !must_finish && !engine->demand_unclear &&
                    (pool->wanted < needed || launch_lost_its_nodes(engine, launch));
    if (launch_blocked(engine, launch)) {
        launch_give_up(engine, launch, "one of its nodes has an instance already");
    } else if (due_or_wake_at(engine, launch_deadline_ms(engine, launch))) {
        if (launch->outcome == LAUNCH_ACCEPTED)
            refuse_as_late(engine, launch);
        launch_give_up(engine, launch, "it has taken too long");
    } else if (unwanted || (engine->paused && !cloud_may_have_acted(launch))) {
        launch_give_up(engine, launch, "no job waits for it any more");
    } else if (launch->sending == LAUNCH_SENT_NO_MORE) {
        if (due_or_wake_at(engine, launch->retry.at_ms))
            refuse_as_failing(engine, launch);
    } else if ((must_finish || pool->wanted > 0) && due_or_wake_at(engine, launch->retry.at_ms) &&
               cloud_has_room(engine, pool->cloud)) {
        launch_send(engine, launch);
    }
}

void launches_advance(struct engine *engine)
{
    if (engine->observe)
        return;
    g_autoptr(GPtrArray) launches = g_ptr_array_new();
    g_ptr_array_extend(launches, engine->launches, NULL, NULL);
    EACH (struct launch, launch, launches) {
        if (launch->row.state == LAUNCH_OPEN && launch->sending != LAUNCH_IN_FLIGHT)
            advance_open(engine, launch);
        else if (launch->row.state == LAUNCH_ABANDONED &&
                 due_or_wake_at(engine, launch->row.created_ms +
                                            engine->settings.resume_timeout_ms +
                                            ABANDONED_MEMORY_MS))
            launch_close(engine, launch);
    }
    EACH (struct cloud, cloud, engine->clouds) {
        bool waiting = false;
        EACH (struct pool, pool, engine->pools)
            waiting |= pool->cloud == cloud && pool->nodeset->needy > 0;
        if (!waiting)
            cloud->transient_error.cause = CAUSE_NONE;
    }
}

void launches_recover(struct engine *engine, struct cloud *cloud, const struct cloud_reply *listing)
{
    g_autoptr(GPtrArray) launches = g_ptr_array_new();
    g_ptr_array_extend(launches, engine->launches, NULL, NULL);
    EACH (struct launch, launch, launches) {
        if (launch->row.state != LAUNCH_OPEN || launch->pool->cloud != cloud ||
            launch->sending == LAUNCH_IN_FLIGHT || !cloud_may_have_acted(launch) ||
            (launch->outcome == LAUNCH_ACCEPTED && launch->sending == LAUNCH_TO_SEND))
            continue;
        g_autoptr(GPtrArray) records = g_ptr_array_new();
        EACH (struct cloud_instance, record, listing->instances) {
            if (tags_are_ours(engine, &record->tags) && record->state == CLOUD_STATE_RUNNING &&
                g_strcmp0(record->tags.launch, launch->row.token) == 0)
                g_ptr_array_add(records, record);
        }
        if ((int)records->len >= launch->row.count) {
            take_instances(engine, launch, records);
            launch_close(engine, launch);
        }
    }
}

bool launch_may_have_made_instances(const struct engine *engine, const struct launch *launch)
{
    const struct cloud *cloud = engine_cloud(engine, launch->row.cloud);
    if (launch->row.state == LAUNCH_OPEN || !cloud || launch->outcome == LAUNCH_ACCEPTED)
        return true;
    int64_t quiet_ms = MAX(launch->abandoned_ms, engine->started_ms);
    /* One that an earlier engine gave up may have been accepted, and be coming still. */
    if (!launch->serial)
        quiet_ms = MAX(quiet_ms, launch->row.created_ms + engine->settings.resume_timeout_ms);
    return cloud->whole_list_sent_ms < quiet_ms + CLOUD_LAG_MS;
}
