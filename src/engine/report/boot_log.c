/* What instances have written, for administrators alone, unless they have set web.boot_logs. */
#include <string.h>

#include "base/protocol.h"
#include "engine/boots/boots.h"
#include "engine/instances/instances.h"
#include "engine/nodes/nodes.h"

#define BOOT_LOG_LINES 10
#define BOOT_LOG_BYTES 2000

static bool has_text(const char *text)
{
    return text && text[strspn(text, " \n")];
}

static char *last_lines(const char *text)
{
    g_autofree char *trimmed = g_strchomp(g_strdup(text));
    const char *end = trimmed + strlen(trimmed), *start = end;
    for (int lines = 0; start > trimmed && end - start < BOOT_LOG_BYTES;
         start = g_utf8_prev_char(start)) {
        if (start[-1] == '\n' && ++lines == BOOT_LOG_LINES)
            break;
    }
    return g_strdup(start);
}

json_t *engine_boot_log(const struct engine *engine, const char *nodeset, const char *pool)
{
    const GPtrArray *failures = engine->boots->failures;
    const struct failed_boot_row *latest = NULL;
    for (guint i = failures->len; i-- > 0;) {
        const struct failed_boot_row *row = &((struct failed_boot *)failures->pdata[i])->row;
        if (g_strcmp0(row->nodeset, nodeset) != 0 || g_strcmp0(row->pool, pool) != 0)
            continue;
        /* An older trouble's output would mislead. */
        latest = latest ? latest : row;
        if (g_strcmp0(row->code, latest->code) != 0 || row->outweighed != latest->outweighed)
            break;
        const char *text = has_text(row->output) ? row->output : row->console;
        g_autofree char *lines = has_text(text) ? last_lines(text) : NULL;
        if (lines)
            return json_pack("{s:o, s:o}", "boot_log", protocol_text(lines), "boot_instance",
                             protocol_text(row->instance));
    }
    return NULL;
}

/* A node that is booting again stands for the boot that failed, since that is what one asks about.
 */
static const struct failed_boot_row *find_failure(const struct engine *engine, const char *name)
{
    const struct node *node = engine_node(engine, name);
    if (node && node->instance && node->instance->row.state == INSTANCE_RUNNING)
        return NULL;
    const struct failed_boot_row *found = NULL;
    EACH (const struct failed_boot, failure, engine->boots->failures) {
        const struct failed_boot_row *row = &failure->row;
        bool superseded = node && node->instance && row->outweighed;
        if (strcmp(row->instance, name) == 0 || (g_strcmp0(row->node, name) == 0 && !superseded))
            found = row;
    }
    return found;
}

static struct instance *find_instance(const struct engine *engine, const char *name,
                                      const struct failed_boot_row *failure)
{
    const struct node *node = engine_node(engine, name);
    const struct cloud *cloud = failure ? engine_cloud(engine, failure->cloud) : NULL;
    struct instance *instance = cloud     ? g_hash_table_lookup(cloud->instances, failure->instance)
                                : failure ? NULL
                                : node    ? (node->instance ? node->instance : node->previous)
                                          : instance_by_id(engine, name);
    return instance && instance->row.state != INSTANCE_GONE ? instance : NULL;
}

static json_t *console_json(const struct engine *engine, const struct failed_boot_row *row,
                            const struct instance *instance)
{
    json_t *report = row->step
                         ? json_pack("{s:o, s:i, s:o}", "step", protocol_text(row->step), "status",
                                     row->status, "output", protocol_text(row->output))
                         : json_null();
    return json_pack(
        "{s:o, s:o, s:o, s:o, s:o, s:s, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "instance",
        protocol_text(row->instance), "cloud", protocol_text(row->cloud), "node",
        protocol_text(row->node), "nodeset", protocol_text(row->nodeset), "pool",
        protocol_text(row->pool), "state",
        instance ? instance_state_shown(&instance->row) : instance_state_name(INSTANCE_GONE),
        "address", protocol_text(instance ? instance->row.address : NULL), "kept_until",
        protocol_time(instance ? engine_wall_ms(engine, instance->row.kept_until_ms) : 0), "failed",
        protocol_time(engine_wall_ms(engine, row->failed_ms)), "code", protocol_text(row->code),
        "message", protocol_text(row->message), "report", report, "console",
        protocol_text(row->console), "console_error", protocol_text(row->console_error));
}

static int refuse_unknown(const struct engine *engine, const char *name, struct error *err)
{
    if (engine_node(engine, name))
        return error_set(err, ERROR_NOT_FOUND,
                         "%s has no instance, and no failed boot of it is on record", name);
    return error_set(err, ERROR_NOT_FOUND,
                     "'%s' is no node, no instance that exists, and no failed one on record", name);
}

int engine_console(struct engine *engine, const char *name, struct moment asked, struct moment now,
                   json_t **result, struct error *err)
{
    engine_set_time(engine, now);
    *result = NULL;
    const struct failed_boot_row *failure = find_failure(engine, name);
    const struct instance *instance = find_instance(engine, name, failure);
    if (!failure && !instance)
        return refuse_unknown(engine, name, err);
    const struct instance_row *live = instance ? &instance->row : NULL;
    struct failed_boot_row shown = failure
                                       ? *failure
                                       : (struct failed_boot_row){live->cloud, live->id, live->node,
                                                                  live->nodeset, live->pool};
    g_autofree char *too_slow = NULL;
    if (live && (!shown.console || instance_is_kept(live))) {
        int64_t asked_ms = engine->epoch_ms + asked.mono_ms;
        const struct console_read *read = console_ask_on_request(engine, instance, asked_ms);
        if (!read->answered_ms && !due_or_wake_at(engine, asked_ms + ASKED_CONSOLE_WAIT_MS))
            return !read->sent;
        too_slow = g_strdup_printf("the cloud did not answer within %d s",
                                   (int)(ASKED_CONSOLE_WAIT_MS / SECOND_MS));
        /* The answer has been added to a failed one's record. */
        if (!shown.console) {
            shown.console = read->text;
            shown.console_error = read->answered_ms ? read->error : too_slow;
        }
    }
    *result = console_json(engine, &shown, instance);
    return 0;
}
