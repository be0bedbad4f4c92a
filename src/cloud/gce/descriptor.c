#include "cloud/gce/descriptor.h"

#define MAX_BULK_INSERT 5000

static const char boot_snippet[] =
    "gce_id() {\n"
    "    flavor='Metadata-Flavor: Google' base=$1/computeMetadata/v1/instance\n"
    "    zone=$(fetch -f -H \"$flavor\" \"$base/zone\") &&\n"
    "        id=$(fetch -f -H \"$flavor\" \"$base/id\") &&\n"
    "        is_word \"$id\" && is_word \"${zone##*/}\" && query=\"?instance=${zone##*/}.$id\" &&\n"
    "        ask_notice=gce_notice metadata=$1\n"
    "}\n"
    "\n";

static const char notice_snippet[] =
    "gce_read() { get -H 'Metadata-Flavor: Google' \"$metadata/computeMetadata/v1/instance/$1\"; "
    "}\n"
    "gce_notice() {\n"
    "    gce_read preempted || return\n"
    "    if [ \"$body\" = TRUE ]; then\n"
    "        notice=spot:$((now + 30))\n"
    "    elif [ $((turn % 2)) = 0 ] && gce_read maintenance-event; then\n"
    "        case $body in TERMINATE*) notice=${notice:-maintenance:$((now + 3590))} ;;\n"
    "        *) notice='' ;; esac\n"
    "    fi\n"
    "}\n";

static const struct field cloud_fields[] = {
    OWN_KEY("project", read_text, gce_cloud, project, .required = true),
    KEYS_OF_REMOTE_CLOUD,
    {NULL},
};

static const struct field pool_fields[] = {
    KEYS_OF_LAUNCH, KEY_ZONE, KEY_NAMING, KEY_PLACEMENT_PER_JOB, {NULL}};

static char *place(const struct cloud_config *cloud)
{
    return g_strconcat("\n", gce_cloud(cloud)->project, "\n", NULL);
}

static void finish_cloud(struct reader *reader, const struct tree *entry,
                         struct cloud_config *cloud)
{
    if (cloud->max_batch > MAX_BULK_INSERT)
        problems_advice(reader->problems, entry->line,
                        "GCE takes %d instances in one call, so that is used; lower max_batch",
                        MAX_BULK_INSERT);
    cloud->max_batch = MIN(cloud->max_batch, MAX_BULK_INSERT);
}

static void finish_pool(struct reader *reader, const struct tree *entry G_GNUC_UNUSED,
                        struct pool_config *pool)
{
    pool_rule_of_spot(reader, pool);
    pool_rules_of_one_zone(reader, pool);
    const json_t *properties = json_object_get(pool->extra, "instanceProperties");
    pool_rules_of_job_groups(reader, pool, "(e2|n1|t2a|t2d)-",
                             json_object_get(properties, "resourcePolicies"));
    pool_rule(reader, pool, !pool->template && (!pool->image || pool->types->len == 0),
              "a GCE pool needs a template, or else an image and a type");
}

static const struct socket_rule socket_rules[] = {
    {"a3-\\w+-8g|h3-|h4d-|(c2-\\w+-60|c2d-\\w+-112|c3-\\w+-176|c3d-\\w+-360)\\b", 2},
    {"(c2|c2d|c3|c3d)-\\w+-(16|22|30|32|44|56|88|90|180)\\b", 1},
    {NULL},
};

const struct provider_descriptor gce_descriptor = {
    .name = "gce",
    .number = 2,
    .place = place,
    .cloud_fields = cloud_fields,
    .pool_fields = pool_fields,
    .cloud_size = sizeof(struct gce_cloud),
    .finish_cloud = finish_cloud,
    .finish_pool = finish_pool,
    .boot_snippet = boot_snippet,
    .notice_snippet = notice_snippet,
    .socket_rules = socket_rules,
    .tells_types = true,
    .tells_quotas = true,
    .tells_reservations = true,
};
