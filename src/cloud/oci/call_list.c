/* List and find. OCI filters by neither tag nor address, so both read the whole compartment. */
#include "base/each.h"
#include "cloud/oci/addresses.h"
#include "cloud/oci/instances.h"

static void keep_ours(struct oci_call *call, const struct cloud_error *error)
{
    const char *cluster = call->request->tags.cluster;
    EACH (const struct cloud_instance, instance, call->listing->instances) {
        if (instance->tags.cluster && g_strcmp0(instance->tags.cluster, cluster) == 0)
            oci_instance_copy(call->reply, instance);
    }
    oci_error_keep(call->reply, error);
    if (!error)
        oci_call_prune_addresses(call);
    /* Without its address a live node's instance could pass for an orphan, so a failed look-up
     * fails the listing. */
    oci_call_find_addresses(call, call->reply->instances, oci_call_finish);
}

static void keep_found(struct oci_call *call, const struct cloud_error *error)
{
    g_autoptr(GHashTable) wanted = g_hash_table_new(g_str_hash, g_str_equal);
    EACH (char, address, call->request->ids)
        g_hash_table_add(wanted, address);
    EACH (const struct cloud_instance, instance, call->listing->instances) {
        if (instance->address && g_hash_table_contains(wanted, instance->address))
            oci_instance_copy(call->reply, instance);
    }
    oci_call_finish(call, error);
}

static void address_all(struct oci_call *call, const struct cloud_error *error)
{
    if (error)
        oci_call_finish(call, error);
    else
        oci_call_find_addresses(call, call->listing->instances, keep_found);
}

void oci_call_list(struct oci_call *call)
{
    oci_call_list_instances(call, call->request->op == CLOUD_FIND ? address_all : keep_ours);
}
