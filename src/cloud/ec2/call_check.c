/* Read-only look-ups and dry runs. A dry run proves little but permission, so whatever a pool names
 * is looked up too. Every step runs whatever the others found, and the findings are joined. */
#include <string.h>

#include "base/each.h"
#include "base/text.h"
#include "cloud/ec2/call.h"
#include "cloud/ec2/descriptor.h"
#include "cloud/ec2/form.h"
#include "cloud/ec2/launch.h"
#include "cloud/token.h"

struct step {
    const char *subject;
    /* Returns false, having sent nothing, if the step does not apply. */
    bool (*ask)(struct ec2_call *call);
    /* Optional: what is wrong with an answer, or NULL. */
    char *(*judge)(const struct ec2_call *call, const struct ec2_response *response);
    const char *permission; /* set if Freshet works without it */
};

struct checking {
    const struct step *step;
    struct cloud_error worst; /* with every finding in its message */
    GString *unchecked;       /* the permissions that were lacking */
};

static void checking_free(void *data)
{
    struct checking *checking = data;
    g_free(checking->worst.code);
    g_free(checking->worst.message);
    g_string_free(checking->unchecked, TRUE);
    g_free(checking);
}

static bool is_passing(enum cause cause)
{
    return cause == CAUSE_THROTTLED || cause == CAUSE_NO_CAPACITY || cause == CAUSE_QUOTA;
}

static void add_finding(struct checking *checking, enum cause cause, const char *code,
                        const char *message)
{
    struct cloud_error *worst = &checking->worst;
    if (worst->message && strstr(worst->message, code))
        return;
    char *joined =
        g_strdup_printf("%s%s%s: %s (%s)", worst->message ? worst->message : "",
                        worst->message ? "; " : "", checking->step->subject, message, code);
    g_free(worst->message);
    worst->message = joined;
    if (worst->cause == CAUSE_NONE || is_passing(worst->cause)) {
        worst->cause = cause;
        text_replace(&worst->code, code);
    }
}

static void finish(struct ec2_call *call, enum cloud_scope scope)
{
    const struct checking *checking = call->state;
    const struct cloud_error *worst = &checking->worst;
    g_autofree char *lacking =
        g_strdup_printf("these credentials may not use%s", checking->unchecked->str);
    if (worst->cause != CAUSE_NONE)
        cloud_reply_fail(call->reply, worst->cause, worst->code, worst->message);
    else if (checking->unchecked->len > 0)
        cloud_reply_fail(call->reply, CAUSE_OTHER, "NotChecked", lacking);
    call->reply->error.scope = scope;
    ec2_call_finish(call);
}

static void take_steps(struct ec2_call *call)
{
    struct checking *checking = call->state;
    for (; checking->step->ask; checking->step++) {
        if (checking->step->ask(call))
            return;
    }
    finish(call, SCOPE_POOL);
}

static bool is_denial(const struct cloud_error *error)
{
    return error->cause == CAUSE_AUTH && (g_str_has_prefix(error->code, "Unauthorized") ||
                                          g_str_has_prefix(error->code, "AccessDenied"));
}

static void on_answer(struct cloud_reply *outcome, struct ec2_response *response, void *arg)
{
    struct ec2_call *call = arg;
    struct checking *checking = call->state;
    const struct step *step = checking->step;
    const struct cloud_error *error = &outcome->error;
    g_autofree char *mistake = !error->cause && step->judge ? step->judge(call, response) : NULL;
    if (mistake)
        add_finding(checking, CAUSE_BAD_CONFIG, "Unsuitable", mistake);
    else if (step->permission && is_denial(error))
        g_string_append_printf(checking->unchecked, "%s %s", checking->unchecked->len ? "," : "",
                               step->permission);
    else if (error->cause && strcmp(error->code, "DryRunOperation") != 0)
        add_finding(checking, error->cause, error->code, error->message);
    bool stops_all = error->scope == SCOPE_CLOUD || g_strcmp0(error->code, NO_CREDENTIALS) == 0;
    if (error->cause && stops_all && !step->permission) {
        finish(call, SCOPE_CLOUD);
        return;
    }
    checking->step++;
    take_steps(call);
}

static bool ask_listing(struct ec2_call *call)
{
    GString *form = ec2_form_new("DescribeInstances");
    ec2_form_add(form, "Filter.1.Name", "tag:" TAG_CLUSTER);
    ec2_form_add(form, "Filter.1.Value.1", call->context->config->cluster);
    ec2_form_add(form, "MaxResults", "5");
    ec2_client_send(call->client, "DescribeInstances", form, on_answer, call);
    return true;
}

static bool ask_table(struct ec2_call *call)
{
    const char *table = ec2_cloud(call->request->cloud)->dynamodb_table;
    if (table)
        ec2_client_send_json(call->client, AWS_DYNAMODB, "DescribeTable",
                             json_pack("{ss}", "TableName", table), on_answer, call);
    return table != NULL;
}

static char *judge_table(const struct ec2_call *call G_GNUC_UNUSED,
                         const struct ec2_response *response)
{
    const char *key = NULL;
    bool suits = json_unpack(response->json, "{s{s[{ss}!]}}", "Table", "KeySchema", "AttributeName",
                             &key) == 0 &&
                 strcmp(key, "Id") == 0;
    return suits ? NULL : g_strdup("its only key must be Id, as in ParallelCluster's table");
}

static bool ask_zone(struct ec2_call *call)
{
    const char *zone = ec2_cloud(call->request->cloud)->hosted_zone;
    if (zone)
        ec2_client_send_route53(call->client, "GetHostedZone", "", NULL, on_answer, call);
    return zone != NULL;
}

/* As .name. in lower case. */
static char *dotted(const char *name)
{
    char *text = g_strconcat(".", name, g_str_has_suffix(name, ".") ? "" : ".", NULL);
    for (char *at = text; *at; at++)
        *at = g_ascii_tolower(*at);
    return text;
}

static char *judge_zone(const struct ec2_call *call, const struct ec2_response *response)
{
    g_autofree char *domain = dotted(ec2_cloud(call->request->cloud)->dns_domain);
    EACH (const char, name, response->values) {
        g_autofree char *zone = dotted(name);
        if (!g_str_has_suffix(domain, zone))
            return g_strdup_printf("it is for %s, and dns_domain lies outside that", name);
    }
    return NULL;
}

static bool look_up(struct ec2_call *call, const char *action, const char *list,
                    const GPtrArray *names)
{
    if (names->len == 0)
        return false;
    GString *form = ec2_form_new(action);
    ec2_form_add_list(form, list, names);
    ec2_client_send(call->client, action, form, on_answer, call);
    return true;
}

static bool look_up_one(struct ec2_call *call, const char *action, const char *list, char *name)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    g_ptr_array_add(names, name);
    return name && look_up(call, action, list, names);
}

static bool ask_template(struct ec2_call *call)
{
    char *template = call->request->pool->template;
    return template &&
           look_up_one(call, "DescribeLaunchTemplates", ec2_template_key(template), template);
}

/* An image may also be an alias, such as resolve:ssm:PARAMETER. */
static bool ask_image(struct ec2_call *call)
{
    char *image = call->request->pool->image;
    return image && !strchr(image, ':') && look_up_one(call, "DescribeImages", "ImageId", image);
}

static bool ask_types(struct ec2_call *call)
{
    return look_up(call, "DescribeInstanceTypes", "InstanceType", call->request->pool->types);
}

static char *judge_types(const struct ec2_call *call, const struct ec2_response *response)
{
    EACH (const struct ec2_record, type, response->records) {
        const char *strategy = type->facts[FACT_STRATEGY];
        if (call->request->pool->placement_per_job && type->facts[FACT_TYPE] && strategy &&
            strcmp(strategy, "cluster") != 0)
            return g_strdup_printf("%s cannot be in a cluster placement group",
                                   type->facts[FACT_TYPE]);
    }
    return NULL;
}

/* If an imitation of EC2 makes the group all the same, freshetd deletes it like any empty one. */
static bool ask_group(struct ec2_call *call)
{
    if (!call->request->pool->placement_per_job)
        return false;
    g_autofree char *token = g_uuid_string_random();
    g_autofree char *name = job_group_name(token);
    GString *form = ec2_group_form(name, call->request);
    ec2_form_add(form, "DryRun", "true");
    ec2_client_send(call->client, "CreatePlacementGroup", form, on_answer, call);
    return true;
}

static bool ask_groups(struct ec2_call *call)
{
    if (!call->request->pool->placement_per_job)
        return false;
    ec2_client_send(call->client, "DescribePlacementGroups",
                    ec2_group_listing_form(call->context->config->cluster), on_answer, call);
    return true;
}

static bool ask_subnets(struct ec2_call *call)
{
    return look_up(call, "DescribeSubnets", "SubnetId", call->request->pool->subnets);
}

static char *judge_subnets(const struct ec2_call *call G_GNUC_UNUSED,
                           const struct ec2_response *response)
{
    g_autoptr(GHashTable) zones = g_hash_table_new(g_str_hash, g_str_equal);
    EACH (const struct ec2_record, subnet, response->records) {
        char *zone = subnet->facts[FACT_ZONE];
        if (zone && !g_hash_table_add(zones, zone))
            return g_strdup_printf("two are in %s, and a fleet takes one in each zone", zone);
    }
    return NULL;
}

static void on_undone(struct cloud_reply *outcome, struct ec2_response *response G_GNUC_UNUSED,
                      void *arg)
{
    struct ec2_call *call = arg;
    add_finding(call->state, CAUSE_CLOUD_ERROR, "DryRunIgnored",
                outcome->error.cause ? "the endpoint launched an instance; terminate it by hand"
                                     : "the endpoint launched an instance, now terminated");
    finish(call, SCOPE_CLOUD);
}

/* EC2 never launches on a dry run, but some of its imitations do. */
static void on_dry_run(struct cloud_reply *outcome, struct ec2_response *response, void *arg)
{
    struct ec2_call *call = arg;
    if (response->instances->len == 0) {
        on_answer(outcome, response, call);
        return;
    }
    g_autoptr(GPtrArray) ids = g_ptr_array_new();
    EACH (const struct cloud_instance, instance, response->instances)
        g_ptr_array_add(ids, instance->id);
    GString *form = ec2_form_new("TerminateInstances");
    ec2_form_add_list(form, "InstanceId", ids);
    ec2_client_send(call->client, "TerminateInstances", form, on_undone, call);
}

static bool dry_run(struct ec2_call *call, const struct pool_config *pool, ec2_answer_fn answer)
{
    g_autofree char *token = g_uuid_string_random();
    struct cloud_request launch = {
        .tags = call->request->tags, .pool = pool, .token = token, .count = 1, .minimum = 1};
    struct error err;
    GString *form = ec2_call_launch_form(call, &launch, &err);
    if (!form) {
        add_finding(call->state, CAUSE_BAD_CONFIG, "InvalidPool", err.text);
        return false;
    }
    ec2_form_add(form, "DryRun", "true");
    ec2_client_send(call->client, ec2_launch_action(pool), form, answer, call);
    return true;
}

static bool ask_launch(struct ec2_call *call)
{
    return dry_run(call, call->request->pool, on_dry_run);
}

/* RunInstances refuses some templates that suit a fleet, so only a denial counts. */
static void on_fleet_permission(struct cloud_reply *outcome, struct ec2_response *response,
                                void *arg)
{
    if (!is_denial(&outcome->error))
        outcome->error.cause = CAUSE_NONE;
    on_dry_run(outcome, response, arg);
}

/* A fleet launches with its caller's right to RunInstances, which its own dry run does not try. */
static bool ask_fleet_permission(struct ec2_call *call)
{
    struct pool_config single = *call->request->pool;
    single.own = &(struct ec2_pool){.api = EC2_API_RUN_INSTANCES};
    single.extra = NULL;
    return ec2_uses_fleet(call->request->pool) && dry_run(call, &single, on_fleet_permission);
}

static const struct step cloud_steps[] = {
    {"listing instances", ask_listing},
    {"dynamodb_table", ask_table, judge_table, "dynamodb:DescribeTable"},
    {"hosted_zone", ask_zone, judge_zone, "route53:GetHostedZone"},
    {NULL},
};

static const struct step pool_steps[] = {
    {"template", ask_template, NULL, "ec2:DescribeLaunchTemplates"},
    {"image", ask_image, NULL, "ec2:DescribeImages"},
    {"type", ask_types, judge_types, "ec2:DescribeInstanceTypes"},
    {"subnet", ask_subnets, judge_subnets, "ec2:DescribeSubnets"},
    {"dry run", ask_launch},
    {"dry run of RunInstances", ask_fleet_permission},
    {"dry run of CreatePlacementGroup", ask_group},
    {"listing placement groups", ask_groups},
    {NULL},
};

void ec2_call_check(struct ec2_call *call)
{
    struct checking *checking = call->state = g_new0(struct checking, 1);
    call->free_state = checking_free;
    checking->step = call->request->pool ? pool_steps : cloud_steps;
    checking->unchecked = g_string_new(NULL);
    take_steps(call);
}
