/* Unknown keys are mistakes: a misspelt `pending` or `outcome_unknown` would lose instances, and a
 * key that scripts were free to use could never be given a meaning. Null stands for absent. */
#include "cloud/script/reply.h"

#include <arpa/inet.h>
#include <string.h>

#include "base/json_text.h"
#include "base/protocol.h"
#include "base/text.h"
#include "cloud/console_text.h"
#include "cloud/script/request.h"

#define MAX_WORD_BYTES 255
#define MAX_HANDLE_BYTES 4096
#define MAX_STATE_CODE_BYTES 80
/* What the boot script accepts, and what is safe in a URL and in a node's Reason. */
#define WORD_LETTERS G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "._-"

struct key {
    const char *name;
    json_type type; /* JSON_TRUE for either truth value, and JSON_REAL for any number */
    size_t max_bytes;
};

static const struct key reply_keys[] = {
    {"version", JSON_INTEGER},
    {"error", JSON_OBJECT},
    {"instances", JSON_ARRAY},
    {"types", JSON_ARRAY},
    {"console_base64", JSON_STRING},
    {"complete", JSON_TRUE},
    {"pending", JSON_TRUE},
    {"token_spent", JSON_TRUE},
    {"handle", JSON_STRING, MAX_HANDLE_BYTES},
    {NULL},
};

static const struct key error_keys[] = {
    {"cause", JSON_STRING}, {"code", JSON_STRING},          {"message", JSON_STRING},
    {"scope", JSON_STRING}, {"outcome_unknown", JSON_TRUE}, {NULL},
};

static const struct key instance_keys[] = {
    {"id", JSON_STRING, MAX_WORD_BYTES},
    {"name", JSON_STRING, MAX_WORD_BYTES},
    {"subnet", JSON_STRING, MAX_WORD_BYTES},
    {"type", JSON_STRING, MAX_WORD_BYTES},
    {"state", JSON_STRING},
    {"state_code", JSON_STRING},
    {"end_cause", JSON_STRING},
    {"address", JSON_STRING},
    {"launched", JSON_STRING},
    {"impaired", JSON_TRUE},
    {"tags", JSON_OBJECT},
    {NULL},
};

static const struct key type_keys[] = {
    {"name", JSON_STRING},
    {"cpus", JSON_INTEGER},
    {"threads_per_core", JSON_INTEGER},
    {"memory_mib", JSON_INTEGER},
    {"gpus", JSON_INTEGER},
    {"gpu_type", JSON_STRING},
    {"zones", JSON_ARRAY},
    {"price", JSON_REAL},
    {"spot_price", JSON_REAL},
    {NULL},
};

struct reading {
    const struct cloud_request *request;
    struct cloud_reply *reply;
    GHashTable *asked; /* the request's ids, addresses or names */
    GHashTable *seen;  /* ids */
    struct error *err;
};

static int check_value(const struct key *key, const json_t *value, struct error *err)
{
    static const char *const types[] = {
        [JSON_OBJECT] = "an object",   [JSON_ARRAY] = "an array", [JSON_STRING] = "a string",
        [JSON_INTEGER] = "an integer", [JSON_REAL] = "a number",  [JSON_TRUE] = "true or false"};
    json_type type = json_is_false(value) ? JSON_TRUE : json_typeof(value);
    if (type == JSON_INTEGER && key->type == JSON_REAL)
        type = JSON_REAL;
    if (type != key->type && type != JSON_NULL)
        return error_set(err, ERROR_INVALID, "%s must be %s", key->name, types[key->type]);
    if (key->max_bytes && json_string_length(value) > key->max_bytes)
        return error_set(err, ERROR_INVALID, "%s has more than %zu bytes", key->name,
                         key->max_bytes);
    return 0;
}

static int check_object(json_t *object, const struct key *keys, struct error *err)
{
    if (!json_is_object(object))
        return error_set(err, ERROR_INVALID, "not a JSON object");
    const char *name;
    json_t *value;
    json_object_foreach (object, name, value) {
        const struct key *key = keys;
        while (key->name && strcmp(key->name, name) != 0)
            key++;
        if (!key->name)
            return error_set(err, ERROR_INVALID, "unknown key \"%.40s\"", name);
        if (check_value(key, value, err) < 0)
            return -1;
    }
    return 0;
}

static bool is_true(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

/* The index of the key's value in `choices`, or -1. Without the key it is `fallback`. */
static int read_choice(const json_t *object, const char *key, const char *const *choices,
                       int fallback, struct error *err)
{
    const char *text = protocol_get_text(object, key);
    if (!text && fallback >= 0)
        return fallback;
    for (int i = 0; choices[i]; i++) {
        if (g_strcmp0(text, choices[i]) == 0)
            return i;
    }
    g_autofree char *list = g_strjoinv(", ", (char **)choices);
    return error_set(err, ERROR_INVALID, "%s must be one of %s", key, list);
}

static int read_error(json_t *json, struct cloud_reply *reply, struct error *err)
{
    static const char *const causes[] = {"no-capacity", "quota",       "throttled", "auth",
                                         "bad-config",  "cloud-error", NULL};
    static const char *const scopes[] = {
        [SCOPE_POOL] = "pool", [SCOPE_TYPE] = "type", [SCOPE_CLOUD] = "cloud", NULL};
    int cause =
        check_object(json, error_keys, err) < 0 ? -1 : read_choice(json, "cause", causes, -1, err);
    if (cause < 0)
        return -1;
    cloud_reply_fail(reply, cause_from_name(causes[cause]), protocol_get_text(json, "code"),
                     protocol_get_text(json, "message"));
    /* Version 1 of the protocol promises these. */
    int usual = reply->error.cause == CAUSE_AUTH    ? SCOPE_CLOUD
                : reply->error.cause == CAUSE_QUOTA ? SCOPE_TYPE
                                                    : SCOPE_POOL;
    int scope = read_choice(json, "scope", scopes, usual, err);
    if (scope < 0)
        return -1;
    reply->error.scope = (enum cloud_scope)scope;
    const json_t *unknown = json_object_get(json, "outcome_unknown");
    reply->error.outcome_unknown =
        json_is_boolean(unknown) ? json_is_true(unknown) : reply->error.cause == CAUSE_CLOUD_ERROR;
    return 0;
}

/* Addresses are compared as text, so each gets one spelling. NULL if no machine can have it. */
static char *canonical_address(const char *text)
{
    struct in6_addr bytes = {0};
    char spelt[INET6_ADDRSTRLEN];
    int family = strchr(text, ':') ? AF_INET6 : AF_INET;
    if (inet_pton(family, text, &bytes) != 1 || IN6_IS_ADDR_UNSPECIFIED(&bytes))
        return NULL;
    return g_strdup(inet_ntop(family, &bytes, spelt, sizeof spelt));
}

static int read_tags(json_t *tags, struct cloud_instance *instance, struct error *err)
{
    const char *name;
    json_t *value;
    json_object_foreach (tags, name, value) {
        if (g_str_has_prefix(name, "freshet-") &&
            check_value(&(struct key){name, JSON_STRING, MAX_WORD_BYTES}, value, err) < 0)
            return error_wrap(err, "tags");
        cloud_tags_set(&instance->tags, name, json_string_value(value));
    }
    return 0;
}

static int read_end_cause(const json_t *json, struct cloud_instance *instance, struct error *err)
{
    static const char *const causes[] = {"none",       "no-capacity", "quota",
                                         "bad-config", "cloud-error", NULL};
    int cause = read_choice(json, "end_cause", causes, 0, err);
    if (cause < 0)
        return -1;
    instance->end_cause = cause_from_name(causes[cause]);
    return 0;
}

static int read_details(json_t *json, struct cloud_instance *instance, struct error *err)
{
    const char *address = protocol_get_text(json, "address");
    const char *launched = protocol_get_text(json, "launched");
    const char *state_code = protocol_get_text(json, "state_code");
    instance->name = g_strdup(protocol_get_text(json, "name"));
    instance->zone = g_strdup(protocol_get_text(json, "subnet"));
    instance->type = g_strdup(protocol_get_text(json, "type"));
    instance->impaired = is_true(json, "impaired");
    instance->state_code = state_code ? text_printable(state_code, MAX_STATE_CODE_BYTES) : NULL;
    instance->address = address ? canonical_address(address) : NULL;
    instance->launched_ms = launched ? clock_parse_rfc3339(launched) : 0;
    if (instance->type && instance->type[strspn(instance->type, WORD_LETTERS)])
        return error_set(err, ERROR_INVALID, "type must be letters, digits and . _ -");
    if (address && !instance->address)
        return error_set(err, ERROR_INVALID, "address must be an IP address, or null");
    if (launched && instance->launched_ms <= 0)
        return error_set(err, ERROR_INVALID, "launched must be like 2026-01-31T09:30:00Z, or null");
    if (read_end_cause(json, instance, err) < 0)
        return -1;
    return read_tags(json_object_get(json, "tags"), instance, err);
}

static int check_launched(struct reading *reading, const struct cloud_instance *instance)
{
    const struct cloud_request *request = reading->request;
    if ((int)reading->reply->instances->len > request->count)
        return error_set(reading->err, ERROR_INVALID, "only %d were asked for", request->count);
    if (request->names && !(instance->name && g_hash_table_remove(reading->asked, instance->name)))
        return error_set(reading->err, ERROR_INVALID, "name must be one of names, each used once");
    if (request->zone && instance->zone && strcmp(request->zone, instance->zone) != 0)
        return error_set(reading->err, ERROR_INVALID, "subnet is not the one that was asked for");
    return 0;
}

static int check_against_request(struct reading *reading, const json_t *json,
                                 const struct cloud_instance *instance)
{
    enum cloud_op op = reading->request->op;
    if (!g_hash_table_add(reading->seen, g_strdup(instance->id)))
        return error_set(reading->err, ERROR_INVALID, "%s is there twice", instance->id);
    if (op == CLOUD_LAUNCH)
        return check_launched(reading, instance);
    if (op != CLOUD_LIST && op != CLOUD_FIND &&
        !g_hash_table_contains(reading->asked, instance->id))
        return error_set(reading->err, ERROR_INVALID, "%s was not asked about", instance->id);
    /* Taken for "no tags", the omission would have the instance disowned and left running. */
    if (op != CLOUD_TERMINATE && op != CLOUD_TAG && instance->state < CLOUD_STATE_ENDING &&
        !json_is_object(json_object_get(json, "tags")))
        return error_set(reading->err, ERROR_INVALID, "tags is missing");
    return 0;
}

/* A script may leave the filtering of a listing to us. */
static bool is_wanted(const struct reading *reading, const struct cloud_instance *instance)
{
    const struct cloud_request *request = reading->request;
    if (request->op == CLOUD_LIST)
        return g_strcmp0(instance->tags.cluster, request->tags.cluster) == 0;
    return request->op != CLOUD_FIND ||
           (instance->address && g_hash_table_contains(reading->asked, instance->address));
}

static int read_instance(struct reading *reading, json_t *json)
{
    static const char *const states[] = {[CLOUD_STATE_STARTING] = "starting",
                                         [CLOUD_STATE_RUNNING] = "running",
                                         [CLOUD_STATE_STOPPED] = "stopped",
                                         [CLOUD_STATE_ENDING] = "ending",
                                         [CLOUD_STATE_ENDED] = "ended",
                                         [CLOUD_STATE_NOT_FOUND] = "not-found",
                                         NULL};
    struct error *err = reading->err;
    if (check_object(json, instance_keys, err) < 0)
        return -1;
    const char *id = protocol_get_text(json, "id");
    if (!id || !g_ascii_isalnum(*id) || id[strspn(id, WORD_LETTERS)])
        return error_set(err, ERROR_INVALID,
                         "id must be a letter or digit, followed by more or by . _ -");
    int fallback = reading->request->op == CLOUD_LAUNCH ? CLOUD_STATE_STARTING : -1;
    int state = read_choice(json, "state", states, fallback, err);
    if (state < 0)
        return -1;
    struct cloud_reply *reply = reading->reply;
    struct cloud_instance *instance = cloud_reply_add(reply, id, (enum cloud_state)state);
    if (read_details(json, instance, err) < 0 || check_against_request(reading, json, instance) < 0)
        return -1;
    if (!is_wanted(reading, instance))
        g_ptr_array_remove_index(reply->instances, reply->instances->len - 1);
    return 0;
}

static int finish_launch(struct reading *reading, const json_t *json)
{
    struct cloud_reply *reply = reading->reply;
    reply->pending = is_true(json, "pending");
    reply->token_spent = is_true(json, "token_spent");
    reply->handle = g_strdup(protocol_get_text(json, "handle"));
    if (reply->pending && (reply->error.cause || reply->instances->len > 0))
        return error_set(reading->err, ERROR_INVALID, "pending goes with no error or instances");
    if (!reply->pending && !reply->error.cause &&
        (int)reply->instances->len < reading->request->count)
        cloud_reply_fail(reply, CAUSE_NO_CAPACITY, "LimitedCapacity",
                         "the script gave fewer instances than asked");
    return 0;
}

/* A script may tell of all its types, and leave the choice to us. */
static int read_type(struct reading *reading, json_t *json)
{
    const struct pool_config *pool = reading->request->pool;
    struct cloud_reply *reply = reading->reply;
    struct instance_type *type = check_object(json, type_keys, reading->err) == 0
                                     ? instance_type_from_json(json, reading->err)
                                     : NULL;
    if (!type)
        return -1;
    g_ptr_array_add(reply->types, type);
    if (!g_hash_table_add(reading->seen, g_strdup(type->name)))
        return error_set(reading->err, ERROR_INVALID, "%s is there twice", type->name);
    if (pool->types->len > 0 &&
        !g_ptr_array_find_with_equal_func(pool->types, type->name, g_str_equal, NULL))
        g_ptr_array_remove_index(reply->types, reply->types->len - 1);
    else if (pool->zone && type->zones->len > 0 &&
             !g_ptr_array_find_with_equal_func(type->zones, pool->zone, g_str_equal, NULL))
        cloud_reply_add_unoffered(reply, type->name, pool->zone);
    return 0;
}

static int read_types(struct reading *reading, const json_t *types)
{
    struct cloud_reply *reply = reading->reply;
    if (reply->error.cause)
        return 0;
    if (!json_is_array(types))
        return error_set(reading->err, ERROR_INVALID, "types is missing");
    for (size_t i = 0; i < json_array_size(types); i++) {
        if (read_type(reading, json_array_get(types, i)) < 0)
            return error_wrap(reading->err, "types[%zu]", i);
    }
    reply->none_offered = reply->types->len > 0 && reply->unoffered->len == reply->types->len;
    return 0;
}

static int read_console(struct reading *reading, const char *base64)
{
    if (reading->reply->error.cause)
        return 0;
    if (!base64)
        return error_set(reading->err, ERROR_INVALID, "console_base64 is missing");
    if (base64[strspn(base64, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "+/=\r\n")])
        return error_set(reading->err, ERROR_INVALID, "console_base64 is not base64");
    console_text_set_base64(reading->reply, base64);
    return 0;
}

static int read_body(struct reading *reading, const json_t *json)
{
    struct cloud_reply *reply = reading->reply;
    enum cloud_op op = reading->request->op;
    json_t *error = json_object_get(json, "error"), *item;
    if (json_is_object(error) && read_error(error, reply, reading->err) < 0)
        return error_wrap(reading->err, "error");
    if (op != CLOUD_LAUNCH && is_true(json, "pending"))
        return error_set(reading->err, ERROR_INVALID, "only a launch can be pending");
    if (op == CLOUD_TYPES)
        return read_types(reading, json_object_get(json, "types"));
    if (op == CLOUD_CONSOLE)
        return read_console(reading, protocol_get_text(json, "console_base64"));
    const json_t *instances = json_object_get(json, "instances");
    if (!json_is_array(instances) && !reply->error.cause && !is_true(json, "pending") &&
        op != CLOUD_TAG && op != CLOUD_CHECK)
        return error_set(reading->err, ERROR_INVALID, "instances is missing");
    size_t index;
    json_array_foreach (instances, index, item) {
        if (read_instance(reading, item) < 0)
            return error_wrap(reading->err, "instances[%zu]", index);
    }
    if ((op == CLOUD_LIST || op == CLOUD_FIND) && !reply->error.cause && !is_true(json, "complete"))
        cloud_reply_fail(reply, CAUSE_CLOUD_ERROR, "IncompleteListing",
                         "the script did not say \"complete\": true");
    return op == CLOUD_LAUNCH ? finish_launch(reading, json) : 0;
}

static json_t *parse(const GString *text, struct error *err)
{
    json_auto_t *json =
        json_text_parse((struct span){text->str, text->str + text->len}, JSON_CLUSTER_VALUES, err);
    if (text->len == 0)
        error_set(err, ERROR_INVALID, "it printed nothing");
    else if (!json)
        return NULL;
    else if (json_integer_value(json_object_get(json, "version")) != SCRIPT_PROTOCOL_VERSION)
        error_set(err, ERROR_INVALID, "it must be an object with \"version\": %d",
                  SCRIPT_PROTOCOL_VERSION);
    else if (check_object(json, reply_keys, err) == 0)
        return g_steal_pointer(&json);
    return NULL;
}

struct cloud_reply *script_reply_read(const struct cloud_request *request, const GString *text,
                                      struct error *err)
{
    json_auto_t *json = parse(text, err);
    if (!json)
        return NULL;
    g_autoptr(GHashTable) asked = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    const GPtrArray *subjects = request->op == CLOUD_LAUNCH ? request->names : request->ids;
    for (guint i = 0; subjects && i < subjects->len; i++)
        g_hash_table_add(asked, subjects->pdata[i]);
    struct reading reading = {request, cloud_reply_new(), asked, seen, err};
    if (read_body(&reading, json) == 0)
        return reading.reply;
    cloud_reply_free(reading.reply);
    return NULL;
}
