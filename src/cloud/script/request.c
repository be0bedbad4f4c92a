#include "cloud/script/request.h"

#include "base/each.h"
#include "base/protocol.h"
#include "base/units.h"
#include "cloud/script/descriptor.h"
#include "cloud/user_data.h"

static json_t *texts_json(const GPtrArray *texts)
{
    if (!texts)
        return json_null();
    json_t *array = json_array();
    EACH (const char, text, texts)
        json_array_append_new(array, protocol_text(text));
    return array;
}

static json_t *cloud_json(const struct cloud_config *cloud)
{
    return json_pack("{ss so ss? ss?}", "name", cloud->name, "credentials",
                     protocol_text(cloud->credentials), "profile", cloud->profile, "endpoint",
                     cloud->endpoint);
}

static json_t *nodeset_json(const struct nodeset_config *nodeset)
{
    return json_pack("{ss si sI si ss?}", "name", nodeset->name, "cpus", nodeset->cpus,
                     "memory_mib", (json_int_t)nodeset->memory_mib, "gpus", nodeset->gpus,
                     "gpu_type", nodeset->gpu_type);
}

static json_t *pool_json(const struct pool_config *pool)
{
    g_autofree char *max_price =
        pool->max_price_micros == PRICE_UNSET ? NULL : units_format_money(pool->max_price_micros);
    json_auto_t *no_extra = json_object();
    return json_pack("{ss so so ss? ss? ss? ss ss? ss? ss? sO}", "name", pool->name, "types",
                     texts_json(pool->types), "subnets", texts_json(pool->subnets), "zone",
                     pool->zone, "template", pool->template, "image", pool->image, "market",
                     market_names[pool->market], "max_price", max_price, "reservation",
                     pool->reservation, "placement", pool->placement, "extra",
                     pool->extra ? pool->extra : no_extra);
}

static int add_pool(json_t *json, const struct config *config, const struct pool_config *pool,
                    struct error *err)
{
    /* Machines that go by their host names need no boot endpoint, and so have no boot script. */
    g_autoptr(GString) data =
        pool->user_data || config->boot.url ? user_data_read(config, pool, err) : g_string_new("");
    if (!data)
        return -1;
    g_autofree char *base64 = data->len ? g_base64_encode((guchar *)data->str, data->len) : NULL;
    json_object_update_new(json, json_pack("{so so ss?}", "nodeset", nodeset_json(pool->nodeset),
                                           "pool", pool_json(pool), "user_data_base64", base64));
    EACH (const struct tag, tag, pool->tags)
        json_object_set_new(json_object_get(json, "tags"), tag->key, json_string(tag->value));
    return 0;
}

static json_t *op_fields(const struct cloud_request *request)
{
    switch (request->op) {
    case CLOUD_LAUNCH:
        return json_pack("{ss si si ss? sb so ss? so}", "token", request->token, "count",
                         request->count, "minimum", request->minimum, "subnet", request->zone,
                         "one_subnet", request->one_zone, "names", texts_json(request->names),
                         "handle", request->handle, "tags", cloud_tags_json(&request->tags));
    case CLOUD_CHECK:
        return json_pack("{sn sn sn so}", "nodeset", "pool", "user_data_base64", "tags",
                         cloud_tags_json(&request->tags));
    case CLOUD_LIST:
        return json_pack("{ss}", "cluster", request->tags.cluster);
    case CLOUD_FIND:
        return json_pack("{so}", "addresses", texts_json(request->ids));
    case CLOUD_TAG:
        return json_pack("{so so}", "ids", texts_json(request->ids), "tags",
                         cloud_tags_json(&request->tags));
    case CLOUD_DESCRIBE:
    case CLOUD_TERMINATE:
        return json_pack("{so}", "ids", texts_json(request->ids));
    case CLOUD_CONSOLE: /* not `ids`, on which a careless older script might act */
        return json_pack("{ss}", "id", request->ids->pdata[0]);
    case CLOUD_TYPES:
        return json_pack("{so}", "pool", pool_json(request->pool));
    default: /* neither the descriptor nor a setting of a script cloud calls for it */
        break;
    }
    g_assert_not_reached();
}

char *script_request_write(const struct config *config, const struct cloud_request *request,
                           struct error *err)
{
    json_auto_t *json = json_pack("{si ss sI so}", "version", SCRIPT_PROTOCOL_VERSION, "op",
                                  cloud_op_name(request->op), "timeout_ms",
                                  (json_int_t)script_cloud(request->cloud)->timeout_ms, "cloud",
                                  cloud_json(request->cloud));
    json_object_update_new(json, op_fields(request));
    if (request->pool && request->op < CLOUD_TYPES &&
        add_pool(json, config, request->pool, err) < 0)
        return NULL;
    g_autofree char *text = json_dumps(json, JSON_COMPACT | JSON_ENSURE_ASCII);
    return g_strconcat(text, "\n", NULL);
}
