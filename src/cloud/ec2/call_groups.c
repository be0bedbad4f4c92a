/* The placement groups that are made for jobs. */
#include "base/each.h"
#include "cloud/ec2/call.h"
#include "cloud/ec2/form.h"

GString *ec2_group_form(const char *name, const struct cloud_request *request)
{
    json_auto_t *tags = json_object();
    EACH (const struct tag, tag, request->pool->tags)
        json_object_set_new(tags, tag->key, json_string(tag->value));
    json_object_update_new(tags, cloud_tags_json(&request->tags));
    GString *form = ec2_form_new("CreatePlacementGroup");
    ec2_form_add(form, "GroupName", name);
    ec2_form_add(form, "Strategy", "cluster");
    ec2_form_add(form, "TagSpecification.1.ResourceType", "placement-group");
    ec2_form_add_tags(form, "TagSpecification.1.Tag", tags);
    return form;
}

GString *ec2_group_listing_form(const char *cluster)
{
    GString *form = ec2_form_new("DescribePlacementGroups");
    ec2_form_add_cluster_filter(form, cluster);
    return form;
}

static void on_listed(struct cloud_reply *outcome, struct ec2_response *response, void *arg)
{
    struct ec2_call *call = arg;
    ec2_call_take_error(call, outcome);
    EACH (const struct ec2_record, record, response->records) {
        const char *name = record->facts[FACT_ID];
        if (is_job_group(name) && g_strcmp0(record->facts[FACT_STATE], "deleted") != 0)
            cloud_tags_copy(&cloud_reply_add_group(call->reply, name, name)->tags, &record->tags);
    }
    ec2_call_finish(call);
}

void ec2_call_list_groups(struct ec2_call *call)
{
    ec2_client_send(call->client, "DescribePlacementGroups",
                    ec2_group_listing_form(call->request->tags.cluster), on_listed, call);
}

/* A policy may protect one group alone. Any other error would befall the rest too. */
static void on_deleted(struct cloud_reply *outcome, struct ec2_response *response G_GNUC_UNUSED,
                       void *arg)
{
    struct ec2_call *call = arg;
    const char *code = outcome->error.code;
    bool failed = g_strcmp0(code, "InvalidPlacementGroup.InUse") != 0 &&
                  g_strcmp0(code, EC2_NO_SUCH_GROUP) != 0 && ec2_call_take_error(call, outcome);
    if (failed && !g_str_equal(code, "UnauthorizedOperation"))
        ec2_call_finish(call);
    else
        ec2_call_delete_groups(call);
}

void ec2_call_delete_groups(struct ec2_call *call)
{
    const GPtrArray *ids = call->request->ids;
    if (call->groups_asked == ids->len) {
        ec2_call_finish(call);
        return;
    }
    GString *form = ec2_form_new("DeletePlacementGroup");
    ec2_form_add(form, "GroupName", ids->pdata[call->groups_asked++]);
    ec2_client_send(call->client, "DeletePlacementGroup", form, on_deleted, call);
}
