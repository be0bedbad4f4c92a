/* The model cloud's placement groups. */
#pragma once

#include "sim/world/model_cloud.h"

struct model_group {
    char *name;
    char *cloud;
    struct cloud_tags tags;
    int64_t made_ms;
    int64_t visible_ms; /* until then listings lack it */
};

void model_group_free(struct model_group *group);
/* NULL if there is none, as for no name. */
struct model_group *model_group_find(const struct model_cloud *cloud, const char *name);
struct model_group *model_group_add(struct model_cloud *cloud, const char *cloud_name,
                                    const char *name, const struct cloud_tags *tags);
/* Whether an instance that has not ended is in it. */
bool model_group_in_use(const struct model_cloud *cloud, const struct model_group *group);

/* Makes the launch's group if need be. Otherwise fails the reply, and returns false. */
bool model_groups_admit(struct model_cloud *cloud, const struct cloud_request *launch,
                        struct cloud_reply *reply);
void model_groups_serve(struct model_cloud *cloud, const struct cloud_request *request,
                        struct cloud_reply *reply);
