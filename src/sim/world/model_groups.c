#include "sim/world/model_groups.h"

#include "base/each.h"

void model_group_free(struct model_group *group)
{
    g_free(group->name);
    g_free(group->cloud);
    cloud_tags_clear(&group->tags);
    g_free(group);
}

struct model_group *model_group_find(const struct model_cloud *cloud, const char *name)
{
    EACH (struct model_group, group, cloud->groups)
        if (g_strcmp0(group->name, name) == 0)
            return group;
    return NULL;
}

struct model_group *model_group_add(struct model_cloud *cloud, const char *cloud_name,
                                    const char *name, const struct cloud_tags *tags)
{
    struct timeline *timeline = cloud->timeline;
    struct model_group *group = g_new(struct model_group, 1);
    *group = (struct model_group){
        .name = g_strdup(name),
        .cloud = g_strdup(cloud_name),
        .made_ms = timeline->now_ms,
        .visible_ms =
            timeline->now_ms + timeline_pick(timeline, cloud->min_lag_ms, cloud->max_lag_ms),
    };
    cloud_tags_copy(&group->tags, tags);
    g_ptr_array_add(cloud->groups, group);
    timeline_note(timeline, "cloud: group %s is made", name);
    return group;
}

bool model_group_in_use(const struct model_cloud *cloud, const struct model_group *group)
{
    EACH (const struct model_instance, instance, cloud->instances)
        if (instance->state < CLOUD_STATE_ENDED && g_strcmp0(instance->group, group->name) == 0)
            return true;
    return false;
}

static bool fails(struct model_cloud *cloud, struct cloud_reply *reply)
{
    if (!timeline_strikes(cloud->timeline, FAULT_GROUP_FAILS))
        return false;
    cloud_reply_fail(reply, CAUSE_CLOUD_ERROR, "InternalError", "the model cloud says no");
    return true;
}

bool model_groups_admit(struct model_cloud *cloud, const struct cloud_request *launch,
                        struct cloud_reply *reply)
{
    if (!launch->placement_group || model_group_find(cloud, launch->placement_group))
        return true;
    if (cloud->group_limit && (int)cloud->groups->len >= cloud->group_limit) {
        cloud_reply_fail(reply, CAUSE_QUOTA, "PlacementGroupLimitExceeded", "there are too many");
        return false;
    }
    /* It is made even if the answer says otherwise. */
    model_group_add(cloud, launch->cloud->name, launch->placement_group, &launch->tags);
    return !fails(cloud, reply);
}

static void list(struct model_cloud *cloud, const struct cloud_request *request,
                 struct cloud_reply *reply)
{
    if (timeline_strikes(cloud->timeline, FAULT_LIST_EMPTY))
        return;
    EACH (const struct model_group, group, cloud->groups) {
        if (g_str_equal(group->cloud, request->cloud->name) &&
            cloud->timeline->now_ms >= group->visible_ms &&
            g_strcmp0(group->tags.cluster, request->tags.cluster) == 0)
            cloud_tags_copy(&cloud_reply_add_group(reply, group->name, group->name)->tags,
                            &group->tags);
    }
}

void model_groups_serve(struct model_cloud *cloud, const struct cloud_request *request,
                        struct cloud_reply *reply)
{
    cloud->group_calls++;
    if (fails(cloud, reply))
        return;
    if (request->op == CLOUD_LIST_GROUPS)
        list(cloud, request, reply);
    EACH (const char, name, request->ids) {
        struct model_group *group = model_group_find(cloud, name);
        if (group && !model_group_in_use(cloud, group))
            g_ptr_array_remove(cloud->groups, group);
    }
}
