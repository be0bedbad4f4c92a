#include "cloud/ec2/descriptor.h"

static const char boot_snippet[] =
    "ec2_id() {\n"
    "    token=$(fetch -f -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 60' \\\n"
    "        \"$1/latest/api/token\") &&\n"
    "        id=$(fetch -f -H \"X-aws-ec2-metadata-token: $token\" \\\n"
    "            \"$1/latest/meta-data/instance-id\") &&\n"
    "        is_word \"$id\" && query=\"?instance=$id\" &&\n"
    "        ask_notice=ec2_notice metadata=$1\n"
    "}\n"
    "\n";

static const char notice_snippet[] =
    "ec2_read() { get -H \"X-aws-ec2-metadata-token: ${token:-}\" "
    "\"$metadata/latest/meta-data/$1\"; }\n"
    "ec2_times() {\n"
    "    printf '%s\\n' \"$body\" | tr '\\n}' ' \\n' | grep -Eiv '[\"[](completed|cancell?ed)' |\n"
    "        sed -n 's/.*\"'\"$1\"'\" *: *\"\\([^\"]\\{1,\\}\\)\".*/\\1/p' | date -u -f - +%s | "
    "sort -n | head -n 1\n"
    "}\n"
    "ec2_notice() {\n"
    "    if [ -z \"${token:-}\" ] || ! ec2_read spot/instance-action; then\n"
    "        get -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 21600' \\\n"
    "            \"$metadata/latest/api/token\" && token=$body && ec2_read spot/instance-action "
    "|| return\n"
    "    fi\n"
    "    if [ -n \"$body\" ]; then\n"
    "        at=$(ec2_times time) notice=spot:${at:-$((now + 120))}\n"
    "    elif [ $((turn % 2)) = 0 ] && ec2_read events/maintenance/scheduled; then\n"
    "        case $body in *NotBefore*) at=$(ec2_times NotBefore) ;; *) at='' ;; esac\n"
    "        notice=${at:+maintenance:$at}\n"
    "    fi\n"
    "}\n";

static const char *const apis[] = {"create-fleet", "run-instances", NULL};

static const struct field endpoint_fields[] = {
    {"dynamodb", read_url, AWS_DYNAMODB * sizeof(char *)},
    {"route53", read_url, AWS_ROUTE53 * sizeof(char *)},
    {"pricing", read_url, AWS_PRICING * sizeof(char *)},
    {"service_quotas", read_url, AWS_QUOTAS * sizeof(char *)},
    {NULL},
};

static const struct field cloud_fields[] = {
    KEY_REGION,
    KEY_PROFILE,
    KEYS_OF_REMOTE_CLOUD,
    OWN_KEY("endpoints", read_section, ec2_cloud, endpoints, .section = endpoint_fields),
    OWN_KEY("fips", read_flag, ec2_cloud, fips),
    OWN_KEY("dual_stack", read_flag, ec2_cloud, dual_stack),
    OWN_KEY("dynamodb_table", read_text, ec2_cloud, dynamodb_table),
    OWN_KEY("hosted_zone", read_text, ec2_cloud, hosted_zone),
    OWN_KEY("dns_domain", read_text, ec2_cloud, dns_domain),
    {NULL},
};

static const struct field pool_fields[] = {
    KEYS_OF_LAUNCH,
    KEY_MAX_PRICE,
    KEY_PLACEMENT_PER_JOB,
    OWN_KEY("allocation", read_name, ec2_pool, allocation),
    OWN_KEY("api", read_choice, ec2_pool, api, .choices = apis),
    {NULL},
};

static char *place(const struct cloud_config *cloud)
{
    return g_strconcat(cloud->region, "\n\n", NULL);
}

static void finish_cloud(struct reader *reader, const struct tree *entry,
                         struct cloud_config *cloud)
{
    cloud->publishes = ec2_cloud(cloud)->dynamodb_table || ec2_cloud(cloud)->hosted_zone;
    if (!tree_find(entry, "hosted_zone") != !tree_find(entry, "dns_domain"))
        problems_error(reader->problems, entry->line,
                       "hosted_zone and dns_domain go together; add the other, or remove this one");
}

/* At any depth, since a fleet has it in each override. */
static bool names_a_group(json_t *extra)
{
    json_t *placement = json_object_get(extra, "Placement"), *member;
    bool found = json_object_get(placement, "GroupName") || json_object_get(placement, "GroupId");
    const char *key;
    size_t index;
    json_object_foreach (extra, key, member)
        found |= names_a_group(member);
    json_array_foreach (extra, index, member)
        found |= names_a_group(member);
    return found;
}

static void finish_pool(struct reader *reader, const struct tree *entry, struct pool_config *pool)
{
    struct ec2_pool *own = pool->own;
    if (!tree_find(entry, "api") && !pool->template)
        own->api = EC2_API_RUN_INSTANCES;
    bool is_fleet = own->api == EC2_API_CREATE_FLEET;
    bool has_choice = pool->types->len > 1 || pool->subnets->len > 1;
    pool_rule(reader, pool, !pool->template && (!pool->image || pool->types->len == 0),
              "an EC2 pool needs a template, or else an image and a type");
    pool_rule(reader, pool, is_fleet && !pool->template && pool->image,
              "create-fleet needs a template; add one, or set api: run-instances");
    pool_rule(reader, pool, !is_fleet && has_choice,
              "run-instances takes one type and one subnet; use several pools, or create-fleet");
    pool_rule(reader, pool, is_fleet && pool->reservation && has_choice,
              "a reservation is for one type in one subnet; give it a pool of its own");
    pool_rule(reader, pool, !is_fleet && own->allocation,
              "allocation needs api: create-fleet and a template");
    pool_rule_of_spot(reader, pool);
    pool_rules_of_job_groups(reader, pool, "t[1-4][a-z]?\\.", names_a_group(pool->extra));
    pool_rule(reader, pool, pool->market != MARKET_SPOT && pool->max_price_micros != PRICE_UNSET,
              "max_price only limits spot instances; remove it, or set market: spot");
    pool_rule(reader, pool,
              pool->market == MARKET_CAPACITY_BLOCK && !pool->reservation && !pool->template,
              "a capacity block needs its reservation; add it");
}

static const struct socket_rule socket_rules[] = {
    {"(p3\\.16|p3dn\\.24|p4de?\\.24|p5(e|en)?\\.48|p6-b200\\.48|g(5|6|6e)\\.48)xlarge", 2},
    {"g4dn\\.metal|hpc(6a|6id|7a)\\.", 2},
    {"(p3\\.8|g4dn\\.(8|12)|g(5|6|6e)\\.(8|12|16|24))xlarge", 1},
    {"([cmr][67]g[dn]*|hpc7g)\\.", 1},
    {"([cmr]5[dn]*\\.(16|18|24)|[cmr]6i[dn]*\\.(24|32)|[cmr](6a|7a|7i)\\.(32|48))xlarge", 2},
    {"([cmr]5[dn]*\\.(8|9|12)|[cmr]6i[dn]*\\.(8|12|16)|[cmr](6a|7a|7i)\\.(8|12|16|24))xlarge", 1},
    {"[^.]+\\.[24]?xlarge", 1},
    {NULL},
};

const struct provider_descriptor ec2_descriptor = {
    .name = "ec2",
    .number = 0,
    .place = place,
    .cloud_fields = cloud_fields,
    .pool_fields = pool_fields,
    .cloud_size = sizeof(struct ec2_cloud),
    .pool_size = sizeof(struct ec2_pool),
    .finish_cloud = finish_cloud,
    .finish_pool = finish_pool,
    .boot_snippet = boot_snippet,
    .notice_snippet = notice_snippet,
    .checks_tell_scope = true,
    .socket_rules = socket_rules,
    .tells_types = true,
    .tells_prices = true,
    .tells_quotas = true,
    .tells_reservations = true,
    .lists_briefly = true,
};
