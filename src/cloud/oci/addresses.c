/* The compartment's VNIC attachments lead from instances to VNICs, and each subnet's private IPs
 * from VNICs to addresses: two listings, however many instances. A primary address never changes,
 * so it is kept. */
#include "cloud/oci/addresses.h"

#include <arpa/inet.h>

#include "base/each.h"
#include "cloud/oci/descriptor.h"
#include "cloud/oci/instances.h"

#define ITEMS_PER_PAGE "1000"

struct oci_lookup {
    GPtrArray *instances;
    oci_outcome_fn then;
    json_t *attachments; /* instance id -> its primary attachment, or null; for the wanted only */
    json_t *owners;      /* VNIC id -> instance id */
    json_t *subnets;     /* still to be listed: subnet id -> its one wanted VNIC's id, or null */
};

void oci_lookup_free(struct oci_lookup *lookup)
{
    if (!lookup)
        return;
    json_decref(lookup->attachments);
    json_decref(lookup->owners);
    json_decref(lookup->subnets);
    g_free(lookup);
}

static void conclude(struct oci_call *call, const struct cloud_error *error)
{
    EACH (struct cloud_instance, instance, call->lookup->instances) {
        if (instance->state != CLOUD_STATE_ENDED)
            instance->address = g_strdup(g_hash_table_lookup(call->addresses, instance->id));
    }
    call->lookup->then(call, error);
}

static bool take_private_ip(struct oci_call *call, json_t *item)
{
    const char *vnic = protocol_get_text(item, "vnicId");
    const char *owner = vnic ? protocol_get_text(call->lookup->owners, vnic) : NULL;
    const char *address = protocol_get_text(item, "ipAddress");
    if (!owner || !json_is_true(json_object_get(item, "isPrimary")))
        return json_is_object(item);
    if (!address || inet_pton(AF_INET, address, &(struct in_addr){0}) != 1)
        return false;
    g_hash_table_insert(call->addresses, g_strdup(owner), g_strdup(address));
    return true;
}

static void list_next_subnet(struct oci_call *call, const struct cloud_error *error)
{
    json_t *subnets = call->lookup->subnets;
    const char *subnet = json_object_iter_key(json_object_iter(subnets));
    if (error || !subnet) {
        conclude(call, error);
        return;
    }
    const char *only = protocol_get_text(subnets, subnet);
    g_autofree char *path = oci_query("/privateIps", only ? "vnicId" : "subnetId",
                                      only ? only : subnet, "limit", ITEMS_PER_PAGE, NULL);
    json_object_del(subnets, subnet);
    oci_call_pages(call, path, take_private_ip, list_next_subnet);
}

static int64_t created_ms(const json_t *attachment)
{
    const char *created = protocol_get_text(attachment, "timeCreated");
    return created ? clock_parse_rfc3339(created) : NEVER_MS;
}

/* The primary VNIC is attached at launch, before any other, and cannot be detached. */
static bool take_attachment(struct oci_call *call, json_t *item)
{
    const char *id = protocol_get_text(item, "instanceId");
    const json_t *earliest = id ? json_object_get(call->lookup->attachments, id) : NULL;
    if (earliest && created_ms(item) < created_ms(earliest))
        json_object_set(call->lookup->attachments, id, item);
    return id;
}

static void on_attachments(struct oci_call *call, const struct cloud_error *error)
{
    struct oci_lookup *lookup = call->lookup;
    const char *id;
    json_t *attachment;
    json_object_foreach (lookup->attachments, id, attachment) {
        const char *vnic = protocol_get_text(attachment, "vnicId");
        const char *subnet = protocol_get_text(attachment, "subnetId");
        if (!vnic || !subnet || !oci_text_is(attachment, "lifecycleState", "ATTACHED"))
            continue;
        json_object_set_new(lookup->owners, vnic, json_string(id));
        bool several = json_object_get(lookup->subnets, subnet);
        json_object_set_new(lookup->subnets, subnet, several ? json_null() : json_string(vnic));
    }
    list_next_subnet(call, error);
}

void oci_call_find_addresses(struct oci_call *call, GPtrArray *instances, oci_outcome_fn then)
{
    struct oci_lookup *lookup = call->lookup = g_new(struct oci_lookup, 1);
    *lookup = (struct oci_lookup){instances, then, json_object(), json_object(), json_object()};
    const char *wanted = NULL;
    EACH (const struct cloud_instance, instance, instances) {
        if (instance->state < CLOUD_STATE_ENDING &&
            !g_hash_table_contains(call->addresses, instance->id)) {
            wanted = instance->id;
            json_object_set_new(lookup->attachments, wanted, json_null());
        }
    }
    if (!wanted) {
        conclude(call, NULL);
        return;
    }
    g_autofree char *path =
        oci_query("/vnicAttachments", "compartmentId", oci_cloud(call->context->cloud)->compartment,
                  "instanceId", json_object_size(lookup->attachments) == 1 ? wanted : NULL, "limit",
                  ITEMS_PER_PAGE, NULL);
    oci_call_pages(call, path, take_attachment, on_attachments);
}

static gboolean is_gone(void *id, void *address G_GNUC_UNUSED, void *listed)
{
    const struct cloud_instance *instance = g_hash_table_lookup(listed, id);
    return !instance || instance->state == CLOUD_STATE_ENDED;
}

void oci_call_prune_addresses(struct oci_call *call)
{
    g_autoptr(GHashTable) listed = oci_call_index_listing(call);
    g_hash_table_foreach_remove(call->addresses, is_gone, listed);
}
