#include "sim/world/model_cloud.h"

#include "base/each.h"
#include "base/hostlist.h"
#include "base/text.h"
#include "cloud/ec2/descriptor.h"
#include "sim/world/model_catalogue.h"
#include "sim/world/model_groups.h"

#define START_MS (5 * SECOND_MS)
#define PROVISIONING_MS (2 * SECOND_MS)
#define SHUTDOWN_MS (20 * SECOND_MS)
#define ENDED_LISTED_MS (10 * MINUTE_MS)

/* The answer that a token is bound to. */
struct token {
    char *fields;
    GPtrArray *instances;
    enum cause shortfall;
    int64_t pending_until_ms;
};

static void token_free(struct token *token)
{
    g_free(token->fields);
    g_ptr_array_unref(token->instances);
    g_free(token);
}

static void instance_free(struct model_instance *instance)
{
    g_free(instance->id);
    g_free(instance->cloud);
    g_free(instance->address);
    g_free(instance->token);
    g_free(instance->node);
    g_free(instance->name);
    g_free(instance->published_as);
    g_free(instance->group);
    cloud_tags_clear(&instance->tags);
    g_free(instance);
}

static void stock_free(struct model_stock *stock)
{
    g_free(stock->type);
    g_free(stock->subnet);
    g_free(stock);
}

struct model_cloud *model_cloud_new(struct timeline *timeline)
{
    struct model_cloud *cloud = g_new0(struct model_cloud, 1);
    cloud->timeline = timeline;
    cloud->instances = g_ptr_array_new_with_free_func((GDestroyNotify)instance_free);
    cloud->launches = g_ptr_array_new_with_free_func(g_free);
    cloud->stocks = g_ptr_array_new_with_free_func((GDestroyNotify)stock_free);
    cloud->types = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    cloud->by_id = g_hash_table_new(g_str_hash, g_str_equal);
    cloud->tokens =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)token_free);
    cloud->groups = g_ptr_array_new_with_free_func((GDestroyNotify)model_group_free);
    cloud->free_addresses = g_ptr_array_new();
    return cloud;
}

void model_cloud_free(struct model_cloud *cloud)
{
    g_ptr_array_unref(cloud->instances);
    g_ptr_array_unref(cloud->launches);
    g_ptr_array_unref(cloud->stocks);
    g_hash_table_unref(cloud->types);
    g_hash_table_unref(cloud->by_id);
    g_hash_table_unref(cloud->tokens);
    g_ptr_array_unref(cloud->groups);
    g_ptr_array_unref(cloud->free_addresses);
    g_free(cloud);
}

struct model_type *model_cloud_type(struct model_cloud *cloud, const char *type)
{
    struct model_type *found = g_hash_table_lookup(cloud->types, type);
    if (found)
        return found;
    found = g_new(struct model_type, 1);
    *found = (struct model_type){.capacity = MODEL_AMPLE, .quota = MODEL_AMPLE};
    g_hash_table_insert(cloud->types, g_strdup(type), found);
    return found;
}

struct model_stock *model_cloud_stock(struct model_cloud *cloud, const char *type,
                                      const char *subnet)
{
    EACH (struct model_stock, stock, cloud->stocks)
        if (g_str_equal(stock->type, type) && g_str_equal(stock->subnet, subnet))
            return stock;
    struct model_stock *stock = g_new(struct model_stock, 1);
    *stock = (struct model_stock){g_strdup(type), g_strdup(subnet),
                                  model_cloud_type(cloud, type)->capacity};
    g_ptr_array_add(cloud->stocks, stock);
    return stock;
}

struct model_instance *model_cloud_find(const struct model_cloud *cloud, const char *id)
{
    return g_hash_table_lookup(cloud->by_id, id);
}

bool model_instance_works(const struct model_instance *instance)
{
    return instance->state <= CLOUD_STATE_RUNNING && !instance->impaired;
}

bool model_instance_exists(const struct model_instance *instance)
{
    return instance->state <= CLOUD_STATE_STOPPED;
}

static void count_use(struct model_cloud *cloud, struct model_stock *stock, int change)
{
    stock->in_use += change;
    model_cloud_type(cloud, stock->type)->in_use += change;
}

static void on_started(G_GNUC_UNUSED void *owner, void *subject)
{
    struct model_instance *instance = subject;
    if (instance->state == CLOUD_STATE_STARTING)
        instance->state = CLOUD_STATE_RUNNING;
}

static void on_unlisted(void *owner, void *subject)
{
    struct model_cloud *cloud = owner;
    struct model_instance *instance = subject;
    instance->state = CLOUD_STATE_NOT_FOUND;
    g_queue_unlink(&cloud->listed, &instance->listed);
}

static void on_ended(void *owner, void *subject)
{
    struct model_cloud *cloud = owner;
    struct model_instance *instance = subject;
    instance->state = CLOUD_STATE_ENDED;
    g_ptr_array_add(cloud->free_addresses, instance->address);
    timeline_after(cloud->timeline, ENDED_LISTED_MS, on_unlisted, cloud, instance);
}

static void begin_ending(struct model_cloud *cloud, struct model_instance *instance)
{
    instance->state = CLOUD_STATE_ENDING;
    count_use(cloud, instance->stock, -1);
    if (cloud->is_prompt)
        on_ended(cloud, instance);
    else
        timeline_after(cloud->timeline, SHUTDOWN_MS, on_ended, cloud, instance);
}

void model_cloud_strike(struct model_cloud *cloud, struct model_instance *instance,
                        enum mishap mishap)
{
    static const char *const names[] = {"preempted", "stopped", "impaired", "vanished"};
    if (!model_instance_exists(instance))
        return;
    timeline_note(cloud->timeline, "cloud: %s %s", instance->id, names[mishap]);
    switch (mishap) {
    case MISHAP_PREEMPTED:
        instance->state_code = "Server.SpotInstanceTermination";
        instance->end_cause = CAUSE_NO_CAPACITY;
        begin_ending(cloud, instance);
        break;
    case MISHAP_STOPPED:
        instance->state_code = "Client.InstanceInitiatedShutdown";
        instance->state = CLOUD_STATE_STOPPED;
        break;
    case MISHAP_IMPAIRED:
        instance->impaired = true;
        break;
    case MISHAP_VANISHED:
        instance->state = CLOUD_STATE_NOT_FOUND;
        count_use(cloud, instance->stock, -1);
        break;
    }
}

static char *take_address(struct model_cloud *cloud)
{
    if (cloud->free_addresses->len)
        return g_strdup(g_ptr_array_steal_index(cloud->free_addresses, 0));
    guint number = cloud->instances->len;
    return g_strdup_printf("127.1.%u.%u", number / 250, number % 250 + 1);
}

static struct model_instance *add_instance(struct model_cloud *cloud, const char *cloud_name,
                                           struct model_stock *stock, const struct cloud_tags *tags)
{
    struct model_instance *instance = g_new0(struct model_instance, 1);
    instance->id = g_strdup_printf("i-%u", cloud->instances->len + 1);
    instance->cloud = g_strdup(cloud_name);
    instance->address = take_address(cloud);
    instance->stock = stock;
    instance->launched_ms = cloud->timeline->now_ms;
    cloud_tags_copy(&instance->tags, tags);
    count_use(cloud, stock, 1);
    instance->index = cloud->instances->len;
    instance->listed.data = instance;
    g_queue_push_tail_link(&cloud->listed, &instance->listed);
    g_ptr_array_add(cloud->instances, instance);
    g_hash_table_insert(cloud->by_id, instance->id, instance);
    timeline_after(cloud->timeline, START_MS, on_started, cloud, instance);
    return instance;
}

struct model_instance *model_cloud_plant(struct model_cloud *cloud, const char *cloud_name,
                                         const struct cloud_tags *tags)
{
    return add_instance(cloud, cloud_name, model_cloud_stock(cloud, "other", "other"), tags);
}

static void refuse(struct cloud_reply *reply, enum cause cause)
{
    static const char *const codes[] = {
        [CAUSE_NO_CAPACITY] = "InsufficientInstanceCapacity",
        [CAUSE_QUOTA] = "VcpuLimitExceeded",
        [CAUSE_THROTTLED] = "RequestLimitExceeded",
        [CAUSE_AUTH] = "UnauthorizedOperation",
        [CAUSE_BAD_CONFIG] = "InvalidParameterValue",
        [CAUSE_CLOUD_ERROR] = "InternalError",
    };
    cloud_reply_fail(reply, cause, codes[cause], "the model cloud says no");
    if (cause == CAUSE_QUOTA)
        reply->error.scope = SCOPE_TYPE;
    reply->error.outcome_unknown = cause == CAUSE_CLOUD_ERROR;
}

static void refuse_all(struct model_cloud *cloud, struct cloud_reply *reply, enum cause cause)
{
    refuse(reply, cause);
    reply->error.scope = SCOPE_CLOUD;
    cloud->has_refused_all = true;
}

static struct cloud_instance *tell_of(struct model_cloud *cloud, struct cloud_reply *reply,
                                      const struct model_instance *instance)
{
    struct cloud_instance *told = cloud_reply_add(reply, instance->id, instance->state);
    told->address = instance->state < CLOUD_STATE_ENDED ? g_strdup(instance->address) : NULL;
    told->zone = g_strdup(instance->stock->subnet);
    told->type = g_strdup(instance->stock->type);
    told->launched_ms = instance->launched_ms + cloud->timeline->wall_offset_ms;
    told->name = g_strdup(instance->name);
    told->state_code = g_strdup(instance->state_code);
    told->placement_group = g_strdup(instance->group);
    told->end_cause = instance->end_cause;
    cloud_tags_copy(&told->tags, &instance->tags);
    return told;
}

/* A pool may leave its types, or its subnets, to a template. */
static const GPtrArray *or_any(const GPtrArray *names)
{
    static char *any[] = {"any"};
    static const GPtrArray only_any = {(void **)any, 1};
    return names->len > 0 ? names : &only_any;
}

/* Where up to `count` instances would come from, a stock for each. `zone` may be NULL. */
static GPtrArray *find_room(struct model_cloud *cloud, const struct pool_config *pool,
                            const char *zone, int count, enum cause *shortfall)
{
    GPtrArray *room = g_ptr_array_new();
    if (cloud->room_in)
        count = MIN(count, cloud->room_in(cloud->room_owner, pool));
    EACH (const char, type_name, or_any(pool->types)) {
        const struct model_type *type = model_cloud_type(cloud, type_name);
        int quota_left = type->quota - type->in_use;
        if (quota_left < count - (int)room->len)
            *shortfall = CAUSE_QUOTA;
        EACH (const char, subnet, or_any(pool->subnets)) {
            if (zone && !g_str_equal(zone, subnet))
                continue;
            struct model_stock *stock = model_cloud_stock(cloud, type_name, subnet);
            int left = stock->capacity - stock->in_use;
            for (; left > 0 && quota_left > 0 && (int)room->len < count; left--, quota_left--)
                g_ptr_array_add(room, stock);
        }
    }
    return room;
}

static GPtrArray *choose_room(struct model_cloud *cloud, const struct cloud_request *request,
                              enum cause *shortfall)
{
    if (request->zone || !request->one_zone)
        return find_room(cloud, request->pool, request->zone, request->count, shortfall);
    GPtrArray *best = g_ptr_array_new();
    EACH (const char, subnet, or_any(request->pool->subnets)) {
        GPtrArray *room = find_room(cloud, request->pool, subnet, request->count, shortfall);
        g_ptr_array_unref(room->len > best->len ? g_steal_pointer(&best) : g_steal_pointer(&room));
        best = best ? best : room;
    }
    return best;
}

static bool is_piecemeal(const struct cloud_request *request)
{
    return request->cloud->provider == &script_descriptor;
}

static bool enforces_minimum(const struct cloud_request *request)
{
    if (is_piecemeal(request))
        return false;
    return request->zone || request->one_zone || request->pool->types->len <= 1 ||
           request->pool->subnets->len <= 1;
}

static void grant(struct model_cloud *cloud, const struct cloud_request *request,
                  struct token *token)
{
    struct timeline *timeline = cloud->timeline;
    enum cause shortfall = CAUSE_NO_CAPACITY;
    g_autoptr(GPtrArray) room = choose_room(cloud, request, &shortfall);
    token->shortfall = (int)room->len < request->count ? shortfall : CAUSE_NONE;
    if ((int)room->len < request->minimum && enforces_minimum(request))
        return;
    /* Which names a short launch leaves out is the cloud's choice. */
    int next_name = request->names ? timeline_pick(timeline, 0, request->count - 1) : 0;
    EACH (struct model_stock, stock, room) {
        struct model_instance *instance =
            add_instance(cloud, request->cloud->name, stock, &request->tags);
        instance->pool = request->pool;
        instance->token = g_strdup(request->token);
        instance->group = g_strdup(request->placement_group);
        if (request->names)
            instance->name = g_strdup(request->names->pdata[next_name++ % request->count]);
        instance->needs_publishing = request->cloud->publishes;
        instance->boots = !timeline_strikes(timeline, FAULT_NEVER_BOOTS);
        instance->visible_ms =
            timeline->now_ms + timeline_pick(timeline, cloud->min_lag_ms, cloud->max_lag_ms);
        g_ptr_array_add(token->instances, instance);
    }
}

static struct token *bind_token(struct model_cloud *cloud, const struct cloud_request *request,
                                const char *fields)
{
    struct timeline *timeline = cloud->timeline;
    struct token *token = g_new0(struct token, 1);
    token->fields = g_strdup(fields);
    token->instances = g_ptr_array_new();
    g_hash_table_insert(cloud->tokens, g_strdup(request->token), token);
    if (timeline_strikes(timeline, FAULT_THROTTLED_TOKEN_SPENT))
        token->shortfall = CAUSE_THROTTLED;
    else
        grant(cloud, request, token);
    if (timeline_strikes(timeline, FAULT_LAUNCH_PENDING))
        token->pending_until_ms = timeline->now_ms + cloud->pending_ms;
    else if (is_piecemeal(request) && token->instances->len > 0)
        token->pending_until_ms = timeline->now_ms + PROVISIONING_MS;
    return token;
}

static bool answer_has_addresses(const struct cloud_request *request)
{
    if (request->cloud->provider == &ec2_descriptor)
        return ec2_pool(request->pool)->api == EC2_API_RUN_INSTANCES;
    return !request->pool->template;
}

static void answer_launch(struct model_cloud *cloud, const struct cloud_request *request,
                          const struct token *token, struct cloud_reply *reply)
{
    if (timeline_strikes(cloud->timeline, FAULT_LAUNCH_REPLY_LOST)) {
        refuse(reply, CAUSE_CLOUD_ERROR);
        return;
    }
    if (cloud->timeline->now_ms < token->pending_until_ms) {
        reply->pending = true;
        reply->handle = g_strdup("operation");
        return;
    }
    /* A replay repeats the first answer, whatever has become of the instances. */
    EACH (const struct model_instance, instance, token->instances) {
        struct cloud_instance *told = cloud_reply_add(reply, instance->id, CLOUD_STATE_STARTING);
        told->zone = g_strdup(instance->stock->subnet);
        told->name = g_strdup(instance->name);
        if (cloud->is_prompt || answer_has_addresses(request))
            told->address = g_strdup(instance->address);
    }
    if (token->shortfall) {
        refuse(reply, token->shortfall);
        reply->token_spent = true;
    }
}

/* What stops a launch before its token is looked at. */
static enum cause refusal_at_the_door(struct model_cloud *cloud, const struct pool_config *pool)
{
    if (timeline_strikes(cloud->timeline, FAULT_LAUNCH_LOST))
        return CAUSE_CLOUD_ERROR;
    if (timeline_strikes(cloud->timeline, FAULT_THROTTLED))
        return CAUSE_THROTTLED;
    struct model_type *type = model_cloud_type(cloud, or_any(pool->types)->pdata[0]);
    type->has_refused |= type->refusal != CAUSE_NONE;
    return type->refusal;
}

const char *model_cloud_namesake(const struct model_cloud *cloud, const char *cloud_name,
                                 GPtrArray *names, const char *token)
{
    if (!names || g_hash_table_contains(cloud->tokens, token))
        return NULL;
    MODEL_EACH_LISTED (instance, cloud)
        if (instance->name && instance->state < CLOUD_STATE_ENDED &&
            g_str_equal(instance->cloud, cloud_name) &&
            g_ptr_array_find_with_equal_func(names, instance->name, g_str_equal, NULL))
            return instance->name;
    return NULL;
}

static void launch(struct model_cloud *cloud, const struct cloud_request *request,
                   struct cloud_reply *reply)
{
    struct model_launch *record = g_new(struct model_launch, 1);
    *record = (struct model_launch){cloud->timeline->now_ms, request->pool, request->count,
                                    request->minimum};
    g_ptr_array_add(cloud->launches, record);
    if (cloud->rejects_credentials) {
        refuse_all(cloud, reply, CAUSE_AUTH);
        return;
    }
    enum cause refusal = refusal_at_the_door(cloud, request->pool);
    if (refusal) {
        refuse(reply, refusal);
        reply->error.outcome_unknown |= refusal == CAUSE_THROTTLED && cloud->throttles_midway;
        return;
    }
    if (!model_groups_admit(cloud, request, reply))
        return;
    g_autofree char *names = request->names ? hostlist_compress(request->names) : g_strdup("-");
    g_autofree char *fields = g_strdup_printf(
        "%s %s/%s %d-%d %s %d %s", names, request->pool->nodeset->name, request->pool->name,
        request->minimum, request->count, request->zone ? request->zone : "-", request->one_zone,
        request->placement_group ? request->placement_group : "-");
    struct token *token = g_hash_table_lookup(cloud->tokens, request->token);
    reply->namesake =
        g_strdup(model_cloud_namesake(cloud, request->cloud->name, request->names, request->token));
    if (reply->namesake) {
        reply->pending = true;
        return;
    }
    if (!token) {
        token = bind_token(cloud, request, fields);
    } else if (!g_str_equal(token->fields, fields)) {
        timeline_violate(cloud->timeline, "doubled launch", "token %s was %s and is now %s",
                         request->token, token->fields, fields);
    }
    answer_launch(cloud, request, token, reply);
}

static bool visible(const struct model_cloud *cloud, const struct model_instance *instance,
                    const struct cloud_request *request)
{
    return instance && instance->state != CLOUD_STATE_NOT_FOUND &&
           cloud->timeline->now_ms >= instance->visible_ms &&
           g_str_equal(instance->cloud, request->cloud->name);
}

static void describe(struct model_cloud *cloud, const struct cloud_request *request,
                     struct cloud_reply *reply)
{
    if (timeline_strikes(cloud->timeline, FAULT_DESCRIBE_FAILS)) {
        refuse(reply, CAUSE_CLOUD_ERROR);
        return;
    }
    EACH (const char, id, request->ids) {
        const struct model_instance *instance = model_cloud_find(cloud, id);
        if (visible(cloud, instance, request))
            tell_of(cloud, reply, instance);
        else
            cloud_reply_add(reply, id, CLOUD_STATE_NOT_FOUND);
    }
}

static void list(struct model_cloud *cloud, const struct cloud_request *request,
                 struct cloud_reply *reply)
{
    struct timeline *timeline = cloud->timeline;
    bool fails = timeline_strikes(timeline, FAULT_LIST_FAILS);
    bool cut_off = timeline_strikes(timeline, FAULT_LIST_CUT_OFF);
    if (fails || cut_off)
        refuse(reply, CAUSE_CLOUD_ERROR);
    else if (request->brief && !cloud->refuses_ids)
        reply->listed_ids = g_ptr_array_new_with_free_func(g_free);
    if (fails || timeline_strikes(timeline, FAULT_LIST_EMPTY))
        return;
    MODEL_EACH_LISTED (instance, cloud) {
        if (!visible(cloud, instance, request) ||
            g_strcmp0(instance->tags.cluster, request->tags.cluster) != 0)
            continue;
        if (cut_off && timeline_chance(timeline, 30))
            return;
        if (reply->listed_ids)
            g_ptr_array_add(reply->listed_ids, g_strdup(instance->id));
        if (!request->brief)
            tell_of(cloud, reply, instance)->impaired = instance->impaired;
        else if (instance->state >= CLOUD_STATE_STOPPED)
            tell_of(cloud, reply, instance);
        else if (instance->impaired)
            cloud_reply_add(reply, instance->id, instance->state)->impaired = true;
    }
}

static void terminate(struct model_cloud *cloud, const struct cloud_request *request,
                      struct cloud_reply *reply)
{
    bool fails = timeline_strikes(cloud->timeline, FAULT_TERMINATE_FAILS);
    if (fails)
        refuse(reply, CAUSE_CLOUD_ERROR);
    EACH (const char, id, request->ids) {
        struct model_instance *instance = model_cloud_find(cloud, id);
        if (fails && timeline_chance(cloud->timeline, 80))
            return;
        bool found = visible(cloud, instance, request);
        if (found && model_instance_exists(instance) &&
            timeline_strikes(cloud->timeline, FAULT_TERMINATE_IGNORED)) {
            cloud_reply_add(reply, id, CLOUD_STATE_ENDING);
            continue;
        }
        if (found && model_instance_exists(instance)) {
            instance->terminated = true;
            begin_ending(cloud, instance);
        }
        if (!fails)
            cloud_reply_add(reply, id, found ? instance->state : CLOUD_STATE_NOT_FOUND);
    }
}

static void publish(struct model_cloud *cloud, const struct cloud_request *request,
                    struct cloud_reply *reply)
{
    if (cloud->publish_refusal) {
        refuse_all(cloud, reply, cloud->publish_refusal);
        return;
    }
    bool fails = timeline_strikes(cloud->timeline, FAULT_PUBLISH_FAILS);
    if (fails)
        refuse(reply, timeline_chance(cloud->timeline, 50) ? CAUSE_THROTTLED : CAUSE_CLOUD_ERROR);
    for (guint i = 0; i < request->ids->len; i++) {
        struct model_instance *instance = model_cloud_find(cloud, request->ids->pdata[i]);
        if (fails && timeline_chance(cloud->timeline, 60))
            continue;
        if (g_str_equal(instance->address, request->addresses->pdata[i]))
            text_replace(&instance->published_as, request->names->pdata[i]);
        cloud_reply_add(reply, instance->id, CLOUD_STATE_RUNNING);
    }
}

struct cloud_reply *model_cloud_serve(struct model_cloud *cloud,
                                      const struct cloud_request *request)
{
    struct cloud_reply *reply = cloud_reply_new();
    switch (request->op) {
    case CLOUD_LAUNCH:
        launch(cloud, request, reply);
        break;
    case CLOUD_DESCRIBE:
        describe(cloud, request, reply);
        break;
    case CLOUD_LIST:
        list(cloud, request, reply);
        break;
    case CLOUD_TERMINATE:
        terminate(cloud, request, reply);
        break;
    case CLOUD_PUBLISH:
        publish(cloud, request, reply);
        break;
    case CLOUD_LIST_GROUPS:
    case CLOUD_DELETE_GROUPS:
        model_groups_serve(cloud, request, reply);
        break;
    default:
        model_catalogue_serve(cloud, request, reply);
        break;
    case CLOUD_FIND:
    case CLOUD_TAG:
        timeline_violate(cloud->timeline, "foreign instance", "only `adopt` may find or tag");
        break;
    }
    return reply;
}
