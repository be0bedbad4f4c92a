/* The DynamoDB item and then the Route 53 record of each node. Items are written until they fill a
 * batch of records. After an error the written ones still get their records, so that every call
 * under throttling gets some nodes done. */
#include <string.h>

#include "base/each.h"
#include "cloud/ec2/call.h"
#include "cloud/ec2/descriptor.h"
#include "cloud/ec2/head_node.h"

#define MAX_ITEMS 25
/* Route 53 takes 1,000 records with 32,000 characters of values, and counts an upsert twice. */
#define MAX_RECORDS 500
#define MAX_VALUE_CHARACTERS 16000
#define RECORD_TTL_S 120

struct node {
    const char *id, *name, *address;
};

struct publishing {
    struct node *nodes;
    GQueue unwritten;  /* struct node *, as are the next two */
    GQueue unrecorded; /* they need only their record */
    GPtrArray *sent;
    char *head_address, *head_hostname;
};

static void publishing_free(void *data)
{
    struct publishing *publishing = data;
    g_queue_clear(&publishing->unwritten);
    g_queue_clear(&publishing->unrecorded);
    g_ptr_array_unref(publishing->sent);
    g_free(publishing->nodes);
    g_free(publishing->head_address);
    g_free(publishing->head_hostname);
    g_free(publishing);
}

static void go_on(struct ec2_call *call);

static void note_written(struct ec2_call *call, struct node *node)
{
    struct publishing *publishing = call->state;
    if (ec2_cloud(call->request->cloud)->hosted_zone)
        g_queue_push_tail(&publishing->unrecorded, node);
    else
        cloud_reply_add(call->reply, node->id, CLOUD_STATE_RUNNING);
}

static bool is_unprocessed(json_t *reply, const struct node *node)
{
    const char *table, *name;
    size_t index;
    json_t *writes, *write;
    json_object_foreach (json_object_get(reply, "UnprocessedItems"), table, writes) {
        json_array_foreach (writes, index, write) {
            /* An entry that cannot be read could be anyone's. */
            if (json_unpack(write, "{s{s{s{ss}}}}", "PutRequest", "Item", "Id", "S", &name) < 0 ||
                strcmp(name, node->name) == 0)
                return true;
        }
    }
    return false;
}

/* Each round must write something, which bounds the resending. */
static void take_written(struct ec2_call *call, json_t *reply)
{
    struct publishing *publishing = call->state;
    guint left = 0;
    EACH (struct node, node, publishing->sent) {
        if (!is_unprocessed(reply, node)) {
            note_written(call, node);
            continue;
        }
        g_queue_push_tail(&publishing->unwritten, node);
        left++;
    }
    if (left == publishing->sent->len)
        cloud_reply_fail(call->reply, CAUSE_THROTTLED, "UnprocessedItems",
                         "DynamoDB wrote none of the items");
}

static void on_items(struct cloud_reply *outcome, struct ec2_response *response, void *arg)
{
    if (!ec2_call_take_error(arg, outcome))
        take_written(arg, response->json);
    go_on(arg);
}

static void write_items(struct ec2_call *call)
{
    struct publishing *publishing = call->state;
    json_t *writes = json_array();
    while (publishing->unwritten.length > 0 && publishing->sent->len < MAX_ITEMS) {
        struct node *node = g_queue_pop_head(&publishing->unwritten);
        g_ptr_array_add(publishing->sent, node);
        json_array_append_new(writes,
                              json_pack("{s{s{s{ss} s{ss} s{ss} s{ss}}}}", "PutRequest", "Item",
                                        "Id", "S", node->name, "InstanceId", "S", node->id,
                                        "HeadNodePrivateIp", "S", publishing->head_address,
                                        "HeadNodeHostname", "S", publishing->head_hostname));
    }
    ec2_client_send_json(call->client, AWS_DYNAMODB, "BatchWriteItem",
                         json_pack("{s{so}}", "RequestItems",
                                   ec2_cloud(call->request->cloud)->dynamodb_table, writes),
                         on_items, call);
}

static void on_records(struct cloud_reply *outcome, struct ec2_response *response G_GNUC_UNUSED,
                       void *arg)
{
    struct ec2_call *call = arg;
    struct publishing *publishing = call->state;
    if (ec2_call_take_error(call, outcome)) {
        g_queue_clear(&publishing->unrecorded);
    } else {
        EACH (const struct node, node, publishing->sent)
            cloud_reply_add(call->reply, node->id, CLOUD_STATE_RUNNING);
    }
    go_on(call);
}

static void add_change(GString *body, const struct node *node, const char *domain)
{
    g_autofree char *change = g_markup_printf_escaped(
        "<Change><Action>UPSERT</Action><ResourceRecordSet><Name>%s.%s</Name><Type>%s</Type>"
        "<TTL>%d</TTL><ResourceRecords><ResourceRecord><Value>%s</Value></ResourceRecord>"
        "</ResourceRecords></ResourceRecordSet></Change>",
        node->name, domain, strchr(node->address, ':') ? "AAAA" : "A", RECORD_TTL_S, node->address);
    g_string_append(body, change);
}

static void write_records(struct ec2_call *call)
{
    struct publishing *publishing = call->state;
    GString *body = g_string_new("<ChangeResourceRecordSetsRequest xmlns=\"https://route53."
                                 "amazonaws.com/doc/" ROUTE53_VERSION "/\"><ChangeBatch><Changes>");
    size_t characters = 0;
    while (publishing->unrecorded.length > 0 && publishing->sent->len < MAX_RECORDS) {
        const struct node *node = g_queue_peek_head(&publishing->unrecorded);
        characters += strlen(node->address);
        if (characters > MAX_VALUE_CHARACTERS)
            break;
        add_change(body, node, ec2_cloud(call->request->cloud)->dns_domain);
        g_ptr_array_add(publishing->sent, g_queue_pop_head(&publishing->unrecorded));
    }
    g_string_append(body, "</Changes></ChangeBatch></ChangeResourceRecordSetsRequest>");
    ec2_client_send_route53(call->client, "ChangeResourceRecordSets", "/rrset/", body, on_records,
                            call);
}

static void go_on(struct ec2_call *call)
{
    struct publishing *publishing = call->state;
    bool failed = call->reply->error.cause != CAUSE_NONE;
    g_ptr_array_set_size(publishing->sent, 0);
    if (failed)
        call->reply->error.scope = SCOPE_CLOUD; /* every pool needs the same table and zone */
    if (!failed && publishing->unwritten.length > 0 && publishing->unrecorded.length < MAX_RECORDS)
        write_items(call);
    else if (publishing->unrecorded.length > 0)
        write_records(call);
    else
        ec2_call_finish(call);
}

static void find_head_node(struct ec2_call *call)
{
    struct publishing *publishing = call->state;
    publishing->head_hostname = head_node_hostname(call->context);
    publishing->head_address = head_node_address(call->context, publishing->nodes->address);
    if (!publishing->head_address)
        cloud_reply_fail(call->reply, CAUSE_BAD_CONFIG, "NoHeadNodeAddress",
                         "this host has no route to the nodes; give the controller's address in "
                         "slurm.conf, as SlurmctldHost=NAME(ADDRESS)");
}

void ec2_call_publish(struct ec2_call *call)
{
    const struct cloud_request *request = call->request;
    struct publishing *publishing = call->state = g_new0(struct publishing, 1);
    call->free_state = publishing_free;
    publishing->sent = g_ptr_array_new();
    publishing->nodes = g_new(struct node, request->ids->len);
    for (guint i = 0; i < request->ids->len; i++) {
        struct node *node = &publishing->nodes[i];
        *node = (struct node){request->ids->pdata[i], request->names->pdata[i],
                              request->addresses->pdata[i]};
        if (ec2_cloud(request->cloud)->dynamodb_table)
            g_queue_push_tail(&publishing->unwritten, node);
        else
            note_written(call, node);
    }
    if (publishing->unwritten.length > 0)
        find_head_node(call);
    go_on(call);
}
