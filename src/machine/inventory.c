#include "machine/inventory.h"

#include "base/each.h"
#include "base/protocol.h"
#include "base/text.h"
#include "base/units.h"
#include "machine/cgroup.h"
#include "machine/nvidia_smi.h"
#include "machine/ranks.h"
#include "sched/gpu_state.h"

#define MAX_DIFFERENCES_SHOWN 8

/* Takes `sentence`. Ranks that share a topology have the same things to say. */
static void warn(struct inventory *inventory, char *sentence)
{
    if (g_ptr_array_find_with_equal_func(inventory->warnings, sentence, g_str_equal, NULL))
        g_free(sentence);
    else
        g_ptr_array_add(inventory->warnings, sentence);
}

static GPtrArray *copy_gpus(const GPtrArray *gpus)
{
    GPtrArray *copies = gpus_new();
    EACH (const struct found_gpu, gpu, gpus) {
        struct found_gpu *copy = gpus_add(copies, gpu->vendor, gpu->bus, gpu->model);
        copy->index = gpu->index;
        copy->uuid = g_strdup(gpu->uuid);
        copy->by_uuid = gpu->by_uuid;
        copy->memory_mib = gpu->memory_mib;
        copy->integrated = gpu->integrated;
        g_array_append_vals(copy->near_cores, gpu->near_cores->data, gpu->near_cores->len);
    }
    return copies;
}

static enum gpu_vendor declared_vendor(const char *type, const GPtrArray *found)
{
    if (found->len > 0)
        return ((const struct found_gpu *)found->pdata[found->len - 1])->vendor;
    bool amd = type && g_regex_match_simple("\\b(amd|radeon|instinct|mi\\d|gfx\\d)", type,
                                            G_REGEX_CASELESS, 0);
    return amd ? GPU_AMD : GPU_NVIDIA;
}

/* Those that were found come first, since their nearest cores are known. */
static void declare_gpus(GPtrArray *gpus, const struct inventory_config *declared)
{
    if (declared->gpus >= 0 && (int)gpus->len > declared->gpus)
        g_ptr_array_set_size(gpus, declared->gpus);
    enum gpu_vendor vendor = declared_vendor(declared->gpu_type, gpus);
    while ((int)gpus->len < declared->gpus) {
        const struct found_gpu *last = gpus->len ? gpus->pdata[gpus->len - 1] : NULL;
        gpus_add(gpus, vendor, -1, declared->gpu_type)->index = last ? last->index + 1 : 0;
    }
    EACH (struct found_gpu, gpu, gpus) {
        if (declared->gpu_memory_mib)
            gpu->memory_mib = declared->gpu_memory_mib;
        struct resource_gpu as_found = {.vendor = gpu->vendor, .model = gpu->model};
        if (declared->gpu_type && !gpu_is_of_type(&as_found, declared->gpu_type)) {
            g_free(gpu->model);
            gpu->model = g_strdup(declared->gpu_type);
        }
    }
}

static void add_gpus(struct inventory *inventory, struct resource_node *node, const GPtrArray *gpus)
{
    g_autoptr(GHashTable) models = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    EACH (const struct found_gpu, found, gpus) {
        g_autofree char *model = g_strjoin(" ", gpu_vendor_name(found->vendor), found->model, NULL);
        if (!g_hash_table_contains(models, model) && g_hash_table_size(models) == MAX_GPU_MODELS) {
            warn(inventory, g_strdup_printf("GPUs of the model %s are left out: a node may have at "
                                            "most %d models",
                                            model, MAX_GPU_MODELS));
            continue;
        }
        g_hash_table_add(models, g_steal_pointer(&model));
        struct resource_gpu *gpu =
            resource_node_add_gpu(node, found->index, found->vendor, found->model);
        gpu->memory_mib = found->memory_mib;
        gpu->bus = found->bus;
        gpu->uuid = g_strdup(found->uuid);
        if (found->by_uuid)
            text_replace(&gpu->selector, found->uuid);
        g_array_append_vals(gpu->near_cores, found->near_cores->data, found->near_cores->len);
    }
}

/* `declared` may be NULL. The caller gives the node its ranks. */
static struct resource_node *add_node(struct inventory *inventory, const char *name,
                                      const struct rank *rank,
                                      const struct inventory_config *declared)
{
    const struct topology *topology = rank->topology;
    struct resource_node *node = resource_node_new(
        name, (int)topology->core_cpus->len,
        declared && declared->memory_mib ? declared->memory_mib : topology->memory_mib);
    g_ptr_array_add(inventory->nodes, node);
    node->packages = topology->packages;
    node->is_here = !topology->saved;
    node->scratch_mib =
        declared && declared->scratch_mib >= 0 ? declared->scratch_mib : rank->scratch_mib;
    for (guint i = 0; topology->bindable && i < topology->core_cpus->len; i++)
        g_ptr_array_add(node->core_cpus, g_strdup(topology->core_cpus->pdata[i]));
    if (!topology->bindable)
        warn(inventory, g_strdup("jobs on saved topologies run on this machine, and nothing is "
                                 "bound to cores"));

    g_autoptr(GPtrArray) gpus = copy_gpus(topology->gpus);
    g_autoptr(GPtrArray) hidden = g_ptr_array_new_with_free_func(g_free);
    if (declared)
        declare_gpus(gpus, declared);
    /* The variables are about this machine's GPUs, and not about those in a file. */
    if (!topology->saved)
        gpus_keep_usable(gpus, hidden);
    EACH (const char, sentence, topology->warnings)
        warn(inventory, g_strdup(sentence));
    EACH (const char, sentence, hidden)
        warn(inventory, g_strdup(sentence));
    add_gpus(inventory, node, gpus);
    return node;
}

/* Ranks that share a host are named HOST-RANK, and no name may be another's. */
static void add_discovered(struct inventory *inventory, const struct ranks *ranks)
{
    g_autoptr(GHashTable) taken = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) shared = g_hash_table_new(g_str_hash, g_str_equal);
    EACH (const struct rank, rank, ranks->list)
        if (!g_hash_table_add(taken, (char *)rank->host))
            g_hash_table_add(shared, (char *)rank->host);
    EACH (const struct rank, rank, ranks->list) {
        g_autoptr(GString) name = g_string_new(rank->host);
        while (g_hash_table_contains(shared, rank->host) && g_hash_table_contains(taken, name->str))
            g_string_append_printf(name, "-%d", rank->number);
        struct resource_node *node = add_node(inventory, name->str, rank, NULL);
        g_array_append_val(node->ranks, rank->number);
        g_hash_table_add(taken, node->name);
    }
}

static void compare_size(GPtrArray *excess, const char *what, int64_t declared_mib,
                         int64_t found_mib)
{
    if (declared_mib <= found_mib || found_mib == 0)
        return;
    g_autofree char *declared = units_format_size(declared_mib);
    g_autofree char *found = units_format_rough_size(found_mib);
    g_ptr_array_add(excess, g_strdup_printf("%s of %s but has %s, so its jobs can run out of it",
                                            declared, what, found));
}

/* A saved topology has no scratch, and one with no GPU may have been saved without its devices.
 * What is declared beyond one harms no job, so that is no problem of the configuration. */
static void warn_of_excess(struct inventory *inventory, const char *host, const struct rank *rank,
                           const struct inventory_config *declared, struct problems *problems)
{
    const struct topology *topology = rank->topology;
    g_autoptr(GPtrArray) excess = g_ptr_array_new_with_free_func(g_free);
    int found = (int)topology->gpus->len;
    if (declared->gpus > found && (found > 0 || !topology->saved))
        g_ptr_array_add(excess,
                        g_strdup_printf("%d GPU%s but has %d, so a job can be given one that is "
                                        "not there",
                                        declared->gpus, plural(declared->gpus), found));
    compare_size(excess, "memory", declared->memory_mib, topology->memory_mib);
    compare_size(excess, "scratch", declared->scratch_mib, rank->scratch_mib);
    EACH (const struct found_gpu, gpu, topology->gpus)
        compare_size(excess, "memory on each GPU", declared->gpu_memory_mib,
                     gpu_shareable_mib(&(struct resource_gpu){.memory_mib = gpu->memory_mib}));
    EACH (const char, rest, excess) {
        if (!topology->saved)
            problems_warning(problems, declared->line, "%s is declared with %s", host, rest);
        if (!topology->saved || inventory->warnings->len < MAX_DIFFERENCES_SHOWN)
            warn(inventory, g_strdup_printf("%s is declared with %s", host, rest));
    }
}

static void add_declared(struct inventory *inventory, const GPtrArray *declarations,
                         GHashTable *by_host, struct problems *problems)
{
    inventory->source = INVENTORY_DECLARED;
    EACH (const struct inventory_config, declared, declarations) {
        EACH (const char, host, declared->hosts) {
            const GPtrArray *on_host = g_hash_table_lookup(by_host, host);
            struct resource_node *node = add_node(inventory, host, on_host->pdata[0], declared);
            warn_of_excess(inventory, host, on_host->pdata[0], declared, problems);
            EACH (const struct rank, rank, on_host)
                g_array_append_val(node->ranks, rank->number);
        }
    }
}

static void warn_of_differences(struct inventory *inventory, const struct problems *problems)
{
    EACH (const struct problem, problem, problems->list)
        if (problem_at < MAX_DIFFERENCES_SHOWN)
            warn(inventory, g_strdup(problem->message));
    if (problems->error_count > MAX_DIFFERENCES_SHOWN)
        warn(inventory, g_strdup_printf("`freshet check` lists %d more differences",
                                        problems->error_count - MAX_DIFFERENCES_SHOWN));
}

static void warn_of_sharing(struct inventory *inventory)
{
    int here = 0;
    EACH (const struct resource_node, node, inventory->nodes)
        here += node->core_cpus->len > 0;
    if (here > 1)
        warn(inventory, g_strdup_printf("%d nodes are all this machine, so their jobs share its "
                                        "cores, memory and GPUs",
                                        here));
}

static struct inventory *assemble(const struct ranks *ranks, const GPtrArray *declarations,
                                  struct problems *problems)
{
    struct inventory *inventory = g_new(struct inventory, 1);
    *inventory = (struct inventory){
        INVENTORY_DISCOVERED, g_ptr_array_new_with_free_func((GDestroyNotify)resource_node_free),
        g_ptr_array_new_with_free_func(g_free)};
    g_autoptr(GHashTable) by_host =
        declarations->len > 0 ? ranks_match(ranks, declarations, problems) : NULL;
    warn_of_differences(inventory, problems);
    if (by_host)
        add_declared(inventory, declarations, by_host, problems);
    else
        add_discovered(inventory, ranks);
    warn_of_sharing(inventory);
    return inventory;
}

struct inventory *inventory_survey(const struct queue_config *queue, struct problems *problems)
{
    struct ranks *ranks = ranks_load(queue->ranks, problems);
    struct inventory *inventory = ranks ? assemble(ranks, queue->inventory, problems) : NULL;
    ranks_free(ranks);
    return inventory;
}

void inventory_ask_gpu_memory(struct inventory *inventory)
{
    bool lacks = false;
    EACH (const struct resource_node, node, inventory->nodes) {
        EACH (const struct resource_gpu, gpu, node->gpus)
            lacks |= node->is_here && gpu->vendor == GPU_NVIDIA && !gpu->memory_mib;
    }
    struct error err;
    json_auto_t *cards = lacks ? nvidia_smi_cards(&err) : NULL;
    if (lacks && !cards)
        warn(inventory, g_strconcat("the memory of NVIDIA's GPUs is not known: ", err.text, NULL));
    EACH (struct resource_node, node, inventory->nodes) {
        if (node->is_here)
            nvidia_smi_complete(node, cards);
    }
}

struct inventory *inventory_load(const struct config *config, struct error *err)
{
    struct problems *problems = problems_new();
    problems->file = config->path ? config->path : "";
    struct inventory *inventory = inventory_survey(&config->queue, problems);
    if (!inventory)
        error_set(err, ERROR_INVALID, "%s", ((struct problem *)problems->list->pdata[0])->message);
    else if (!cgroup_limits_memory(config->queue.multi_user))
        warn(inventory, g_strdup("memory is not enforced: freshetd has no delegated cgroup (v2) "
                                 "with the memory controller"));
    problems_free(problems);
    return inventory;
}

void inventory_free(struct inventory *inventory)
{
    if (!inventory)
        return;
    g_ptr_array_unref(inventory->nodes);
    g_ptr_array_unref(inventory->warnings);
    g_free(inventory);
}

static json_t *numbers_json(const GArray *numbers)
{
    json_t *list = json_array();
    for (guint i = 0; i < numbers->len; i++)
        json_array_append_new(list, json_integer(g_array_index(numbers, int, i)));
    return list;
}

static json_t *node_json(const struct resource_node *node)
{
    json_t *devices = json_array();
    EACH (const struct resource_gpu, gpu, node->gpus)
        json_array_append_new(
            devices,
            json_pack("{si ss so so so so}", "index", gpu->index, "vendor",
                      gpu_vendor_name(gpu->vendor), "model",
                      protocol_text(*gpu->model ? gpu->model : NULL), "selector",
                      protocol_text(gpu->selector), "near_cores", numbers_json(gpu->near_cores),
                      "memory_mib", gpu->memory_mib ? json_integer(gpu->memory_mib) : json_null()));
    return json_pack("{so si si sI sI si si sb so}", "name", protocol_text(node->name), "sockets",
                     node->packages, "cpus", node->cores, "memory_mib",
                     (json_int_t)node->memory_mib, "scratch_mib", (json_int_t)node->scratch_mib,
                     "gpus", (int)node->gpus->len, "ranks", (int)node->ranks->len, "bound",
                     node->core_cpus->len > 0, "devices", devices);
}

json_t *inventory_json(const struct inventory *inventory)
{
    json_t *nodes = json_array(), *warnings = json_array();
    EACH (const struct resource_node, node, inventory->nodes)
        json_array_append_new(nodes, node_json(node));
    EACH (const char, sentence, inventory->warnings)
        json_array_append_new(warnings, protocol_text(sentence));
    return json_pack("{ss so so}", "source",
                     inventory->source == INVENTORY_DECLARED ? "declared" : "discovered", "nodes",
                     nodes, "warnings", warnings);
}
