/* Every rank's jobs run on this machine, so an index means that GPU of each node. The drain of a
 * GPU is kept by its name, and so outlasts a time in which the GPU is missing. */
#include "queue/local/drain.h"

#include "base/each.h"
#include "queue/local/local_queue.h"

static char *setting_of(const struct resource_gpu *gpu)
{
    return g_strdup_printf(DRAIN_SETTING "/%s:%d", gpu_vendor_name(gpu->vendor), gpu->index);
}

bool drain_has(const struct local_backend *backend, const struct resource_gpu *gpu)
{
    if (g_hash_table_size(backend->drains) == 0)
        return false;
    g_autofree char *name = setting_of(gpu);
    return g_hash_table_contains(backend->drains, name);
}

static void remember(struct local_backend *backend, const struct setting_row *setting)
{
    if (g_str_equal(setting->name, DRAIN_SETTING))
        backend->drained_ms = setting->value;
    else if (setting->value)
        g_hash_table_add(backend->drains, g_strdup(setting->name));
    else
        g_hash_table_remove(backend->drains, setting->name);
}

void drain_restore(struct queue *queue, const GPtrArray *settings, struct moment now)
{
    EACH (const struct row, row, settings)
        remember(queue->backend, &row->as.setting);
    cards_apply_bars(queue->backend, false, now);
}

static void change(struct queue *queue, char *name, bool drained, struct moment now)
{
    struct local_backend *backend = queue->backend;
    const char *gpu = strchr(name, '/');
    if (drained == (gpu ? g_hash_table_contains(backend->drains, name) : backend->drained_ms != 0))
        return;
    struct setting_row setting = {name, drained ? MAX(now.wall_ms, 1) : 0};
    queue_add_row(queue, ROW_SETTING, &setting)->deleted = !drained;
    queue_add_event(queue, now, drained ? "drain" : "undrain", false, "the queue starts %s on %s%s",
                    drained ? "nothing new" : "jobs again", gpu ? "GPU " : "this machine",
                    gpu ? gpu + 1 : "");
    remember(backend, &setting);
}

/* "3", "0-3", or either after "amd:" or "nvidia:". */
static int add_named(const struct queue *queue, const char *item, GPtrArray *names,
                     struct error *err)
{
    g_autoptr(GRegex) pattern = g_regex_new("^(?:(amd|nvidia):)?(\\d{1,6})(?:-(\\d{1,6}))?$",
                                            G_REGEX_DOLLAR_ENDONLY | G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    g_auto(GStrv) parts =
        g_regex_match(pattern, item, 0, &match) ? g_match_info_fetch_all(match) : NULL;
    long first = parts ? strtol(parts[2], NULL, 10) : 0;
    long last = parts && parts[3] ? strtol(parts[3], NULL, 10) : first;
    if (!parts || last < first)
        return error_set(err, ERROR_INVALID,
                         "\"%.40s\" is no GPU's index; write such as --gpu 0,2-3", item);
    for (long index = first; index <= last; index++) {
        guint before = names->len;
        EACH (const struct resource_node, node, queue->options.nodes) {
            EACH (const struct resource_gpu, gpu, node->gpus) {
                if (gpu->index == index &&
                    (!*parts[1] || g_str_equal(parts[1], gpu_vendor_name(gpu->vendor))))
                    g_ptr_array_add(names, setting_of(gpu));
            }
        }
        if (names->len == before)
            return error_set(err, ERROR_NOT_FOUND,
                             "the queue has no GPU %s%s%ld; `freshet status` lists its GPUs",
                             parts[1], *parts[1] ? ":" : "", index);
    }
    return 0;
}

int drain_set(struct queue *queue, const char *gpus, bool drained, struct moment now,
              struct error *err)
{
    struct local_backend *backend = queue->backend;
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    g_auto(GStrv) items = g_strsplit(!gpus ? "" : *gpus ? gpus : ",", ",", -1);
    for (char **item = items; *item; item++) {
        if (add_named(queue, g_strstrip(*item), names, err) < 0)
            return -1;
    }
    if (!gpus)
        g_ptr_array_add(names, g_strdup(DRAIN_SETTING));
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, backend->drains);
    for (void *name; !gpus && !drained && g_hash_table_iter_next(&iterator, &name, NULL);)
        g_ptr_array_add(names, g_strdup(name));
    EACH (char, name, names)
        change(queue, name, drained, now);
    cards_apply_bars(backend, !gpus && !drained, now);
    return 0;
}

json_t *drain_to_json(const struct queue *queue)
{
    const struct local_backend *backend = queue->backend;
    g_autoptr(GHashTable) holders = cards_holders(backend);
    g_autoptr(GHashTable) listed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) jobs = g_hash_table_new(NULL, NULL);
    json_t *gpus = json_array();
    EACH (const struct resource_node, node, queue->options.nodes) {
        EACH (const struct resource_gpu, gpu, node->gpus) {
            if (!drain_has(backend, gpu))
                continue;
            if (g_hash_table_add(listed, setting_of(gpu)))
                json_array_append_new(gpus, json_pack("{s:i, s:s}", "index", gpu->index, "vendor",
                                                      gpu_vendor_name(gpu->vendor)));
            const GPtrArray *on_gpu = g_hash_table_lookup(holders, gpu);
            for (guint i = 0; on_gpu && i < on_gpu->len; i++)
                g_hash_table_add(jobs, on_gpu->pdata[i]);
        }
    }
    return json_pack("{s:b, s:o, s:i}", "drained", backend->drained_ms != 0, "drained_gpus", gpus,
                     "running",
                     (int)g_hash_table_size(backend->drained_ms ? queue->running : jobs));
}
