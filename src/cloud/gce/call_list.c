/* The calls that read across all zones: list and find. */
#include "base/each.h"
#include "cloud/gce/call.h"
#include "cloud/gce/instance.h"
#include "cloud/gce/json.h"
#include "cloud/gce/labels.h"

void gce_call_finish_listing(struct gce_call *call)
{
    if (call->listing.unreachable && !call->reply->error.cause) {
        g_autofree char *why = g_strdup_printf("GCE could not list %s", call->listing.unreachable);
        cloud_reply_fail(call->reply, CAUSE_CLOUD_ERROR, "UNREACHABLE", why);
    }
    call_finish(call->flight);
}

/* The filter sees only the first label of a long name. */
static void keep_cluster(struct gce_call *call)
{
    size_t i;
    json_t *resource;
    json_array_foreach (call->listing.items, i, resource) {
        g_autofree char *cluster = gce_labels_get(json_object_get(resource, "labels"), TAG_CLUSTER);
        if (g_strcmp0(cluster, call->request->tags.cluster) == 0)
            gce_instance_add(call->reply, resource);
    }
    gce_call_finish_listing(call);
}

void gce_call_list(struct gce_call *call)
{
    json_auto_t *labels = json_object();
    gce_labels_put(labels, TAG_CLUSTER, call->request->tags.cluster);
    g_autofree char *filter =
        g_strdup_printf("labels." TAG_CLUSTER " = \"%s\"", gce_text(labels, TAG_CLUSTER));
    gce_call_read_all(call, GCE_ALL_INSTANCES, filter, keep_cluster);
}

static void keep_addresses(struct gce_call *call)
{
    g_autoptr(GHashTable) wanted = g_hash_table_new(g_str_hash, g_str_equal);
    EACH (char, address, call->request->ids)
        g_hash_table_add(wanted, address);
    size_t i;
    json_t *resource;
    json_array_foreach (call->listing.items, i, resource) {
        if (g_hash_table_contains(wanted, gce_instance_address(resource)))
            gce_instance_add(call->reply, resource);
    }
    gce_call_finish_listing(call);
}

/* Filters do not reach into lists, such as that of the network interfaces. */
void gce_call_find(struct gce_call *call)
{
    gce_call_read_all(call, GCE_ALL_INSTANCES, NULL, keep_addresses);
}
