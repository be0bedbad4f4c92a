#include "sim/whatif/supply.h"

#include "cloud/ec2/descriptor.h"
#include "sim/world/model_notice.h"

#define EC2_NOTICE_MS (2 * MINUTE_MS)
#define OTHER_NOTICE_MS (30 * SECOND_MS)

struct supply {
    struct world *world;
    void (*reclaiming)(struct world *world, int64_t until_ms);
    GPtrArray *present; /* struct outage */
    GArray *ends_ms;    /* int64_t, of every outage */
};

static bool covers(const struct outage *outage, const struct pool_config *pool)
{
    return (!outage->nodeset || g_str_equal(outage->nodeset, pool->nodeset->name)) &&
           (!outage->pool || g_str_equal(outage->pool, pool->name));
}

static int room_in(void *owner, const struct pool_config *pool)
{
    const struct supply *supply = owner;
    for (guint i = 0; i < supply->present->len; i++)
        if (covers(supply->present->pdata[i], pool))
            return 0;
    if (pool->capacity < 0)
        return MODEL_AMPLE;
    int room = pool->capacity;
    MODEL_EACH_LISTED (instance, supply->world->cloud)
        room -= instance->pool == pool && model_instance_exists(instance);
    return MAX(room, 0);
}

/* The oldest go first. */
static void reclaim(struct supply *supply, const struct outage *outage)
{
    struct world *world = supply->world;
    int left = outage->count ? outage->count : INT_MAX;
    MODEL_EACH_LISTED (instance, world->cloud) {
        const struct pool_config *pool = instance->pool;
        if (left == 0 || !model_instance_exists(instance) || instance->notice.kind ||
            !covers(outage, pool))
            continue;
        int64_t lead_ms =
            pool->cloud->provider == &ec2_descriptor ? EC2_NOTICE_MS : OTHER_NOTICE_MS;
        model_notice_give(world, instance, NOTICE_SPOT, lead_ms);
        supply->reclaiming(world, world->timeline->now_ms + lead_ms);
        left--;
    }
}

static void on_begun(void *owner, void *outage)
{
    struct supply *supply = owner;
    g_ptr_array_add(supply->present, outage);
    if (((const struct outage *)outage)->kind == OUTAGE_RECLAIM)
        reclaim(supply, outage);
}

static void on_over(void *owner, void *outage)
{
    g_ptr_array_remove_fast(((struct supply *)owner)->present, outage);
}

struct supply *supply_new(struct world *world, const GArray *outages, int64_t offset_ms,
                          void (*reclaiming)(struct world *world, int64_t until_ms))
{
    struct timeline *timeline = world->timeline;
    struct supply *supply = g_new(struct supply, 1);
    *supply = (struct supply){world, reclaiming, g_ptr_array_new(),
                              g_array_new(FALSE, FALSE, sizeof(int64_t))};
    world->cloud->room_in = room_in;
    world->cloud->room_owner = supply;
    for (guint i = 0; outages && i < outages->len; i++) {
        struct outage *outage = &g_array_index(outages, struct outage, i);
        int64_t start_ms = outage->start_s * SECOND_MS + offset_ms;
        int64_t end_ms = MAX(outage->end_s * SECOND_MS + offset_ms, start_ms);
        timeline_after(timeline, start_ms - timeline->now_ms, on_begun, supply, outage);
        timeline_after(timeline, end_ms - timeline->now_ms, on_over, supply, outage);
        g_array_append_val(supply->ends_ms, end_ms);
    }
    return supply;
}

void supply_free(struct supply *supply)
{
    g_ptr_array_unref(supply->present);
    g_array_unref(supply->ends_ms);
    g_free(supply);
}

int64_t supply_last_end_ms(const struct supply *supply, int64_t latest_ms)
{
    int64_t last_ms = 0;
    for (guint i = 0; i < supply->ends_ms->len; i++) {
        int64_t end_ms = g_array_index(supply->ends_ms, int64_t, i);
        last_ms = end_ms <= latest_ms ? MAX(last_ms, end_ms) : last_ms;
    }
    return last_ms;
}
