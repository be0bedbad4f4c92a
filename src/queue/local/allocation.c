/* Where a job runs: on the nodes that the scheduler picks. An allocation is stored by names and
 * indices, not by positions, so that it keeps its meaning when the inventory changes. */
#include "base/each.h"
#include "base/hostlist.h"
#include "queue/local/local_queue.h"

int allocation_node_named(const struct local_backend *backend, const char *name)
{
    return GPOINTER_TO_INT(g_hash_table_lookup(backend->node_by_name, name ? name : "")) - 1;
}

static bool is_bindable(const struct resource_node *node)
{
    return node->core_cpus && node->core_cpus->len >= (guint)node->cores;
}

static int number_at(const json_t *share, const char *key, int position)
{
    const json_t *number = json_array_get(json_object_get(share, key), position);
    return number ? (int)json_integer_value(number) : -1;
}

static int find_gpu(const struct resource_node *node, const char *vendor, int index)
{
    EACH (const struct resource_gpu, gpu, node->gpus) {
        if (gpu->index == index && g_strcmp0(gpu_vendor_name(gpu->vendor), vendor) == 0)
            return (int)gpu_at;
    }
    return -1;
}

/* A node's name changes when an inventory comes or goes, or its host gets another rank. Its jobs
 * are still on the same hardware, so they are then found by their rank. */
static int find_node(const struct local_backend *backend, const json_t *share)
{
    int named = allocation_node_named(backend, json_string_value(json_object_get(share, "node")));
    if (named >= 0)
        return named;
    json_int_t rank = json_integer_value(json_object_get(share, "rank"));
    EACH (const struct resource_node, node, backend->queue->options.nodes) {
        for (guint i = 0; i < node->ranks->len; i++) {
            if (g_array_index(node->ranks, int, i) == rank)
                return (int)node_at;
        }
    }
    return -1;
}

/* A core's position depends on which others the daemon may use, but its threads do not. */
static int find_core(const struct resource_node *node, const json_t *share, int position)
{
    const char *threads =
        json_string_value(json_array_get(json_object_get(share, "threads"), position));
    guint core = (guint)number_at(share, "cores", position);
    if (threads && is_bindable(node) &&
        !g_ptr_array_find_with_equal_func(node->core_cpus, threads, g_str_equal, &core))
        return -1;
    return core < (guint)node->cores ? (int)core : -1;
}

static struct placement unpack_share(const struct local_backend *backend,
                                     const struct job_needs *needs, const json_t *share)
{
    const char *vendor = json_string_value(json_object_get(share, "gpu_vendor"));
    struct placement placement = {
        find_node(backend, share),
        needs->bound ? g_new(int, needs->each.cpus) : NULL,
        g_new(int, needs->each.gpus),
    };
    const struct resource_node *node =
        placement.node < 0 ? NULL : backend->queue->options.nodes->pdata[placement.node];
    for (int i = 0; placement.cores && i < needs->each.cpus; i++)
        placement.cores[i] = node ? find_core(node, share, i) : -1;
    for (int i = 0; i < needs->each.gpus; i++)
        placement.gpus[i] = node ? find_gpu(node, vendor, number_at(share, "gpus", i)) : -1;
    return placement;
}

void allocation_adopt(struct local_backend *backend, struct queued_job *job)
{
    struct sched_job *sched = &job->sched;
    json_auto_t *shares = json_loads(job->running->allocation, 0, NULL);
    sched->start_ms = job->running->started_ms;
    sched->placements = g_new(struct placement, sched->needs.nodes);
    for (int i = 0; i < sched->needs.nodes; i++)
        sched->placements[i] = unpack_share(backend, &sched->needs, json_array_get(shares, i));
    scheduler_adopt(backend->scheduler, sched);
}

static json_t *pack_share(struct local_backend *backend, const struct job_needs *needs,
                          const struct placement *placement)
{
    const struct resource_node *node = backend->queue->options.nodes->pdata[placement->node];
    int rank =
        g_array_index(node->ranks, int, backend->next_rank[placement->node]++ % node->ranks->len);
    json_t *gpus = json_array(), *cores = json_array(), *threads = json_array();
    const char *vendor = NULL;
    for (int i = 0; i < needs->each.gpus; i++) {
        const struct resource_gpu *gpu = node->gpus->pdata[placement->gpus[i]];
        json_array_append_new(gpus, json_integer(gpu->index));
        vendor = gpu_vendor_name(gpu->vendor);
    }
    for (int i = 0; placement->cores && i < needs->each.cpus; i++) {
        json_array_append_new(cores, json_integer(placement->cores[i]));
        if (is_bindable(node))
            json_array_append_new(threads,
                                  json_string(node->core_cpus->pdata[placement->cores[i]]));
    }
    return json_pack("{s:s, s:i, s:i, s:o, s:s?, s:o, s:o}", "node", node->name, "rank", rank,
                     "cpus", placement->taken.cpus, "gpus", gpus, "gpu_vendor", vendor, "cores",
                     cores, "threads", threads);
}

static void append_item(GString *list, const char *item)
{
    g_string_append_printf(list, "%s%s", list->len ? "," : "", item);
}

static char *cpu_list(const struct resource_node *node, const struct sched_job *job)
{
    const int *cores = job->placements[0].cores;
    if (!cores || !is_bindable(node))
        return NULL;
    GString *list = g_string_new(NULL);
    for (int i = 0; i < job->needs.each.cpus; i++)
        append_item(list, node->core_cpus->pdata[cores[i]]);
    return g_string_free(list, FALSE);
}

/* NULL unsets it. */
static void set_variable(GPtrArray *variables, const char *name, const char *value)
{
    g_ptr_array_add(variables, g_strjoin("=", name, value, NULL));
}

static bool has_vendor(const struct resource_node *node, enum gpu_vendor vendor)
{
    EACH (const struct resource_gpu, gpu, node->gpus) {
        if (gpu->vendor == vendor)
            return true;
    }
    return false;
}

static void set_gpu_variables(GPtrArray *variables, const struct resource_node *node,
                              const struct sched_job *job)
{
    g_autoptr(GString) cuda = g_string_new(NULL);
    g_autoptr(GString) rocr = g_string_new(NULL);
    g_autoptr(GString) ordinals = g_string_new(NULL);
    for (int i = 0; i < job->needs.each.gpus; i++) {
        const struct resource_gpu *gpu = node->gpus->pdata[job->placements[0].gpus[i]];
        append_item(gpu->vendor == GPU_AMD ? rocr : cuda, gpu->selector);
        g_string_append_printf(ordinals, "%s%d", i ? "," : "", i);
    }
    /* HIP obeys CUDA's variable too, unless it has its own: an empty one would hide AMD's cards. */
    bool amd = rocr->len > 0, mixed = amd && has_vendor(node, GPU_NVIDIA);
    set_variable(variables, "CUDA_VISIBLE_DEVICES", amd && !mixed ? NULL : cuda->str);
    set_variable(variables, "ROCR_VISIBLE_DEVICES", rocr->str);
    /* Ray refuses ROCm's variable without HIP's, which counts among the cards of that one. */
    const char *none = has_vendor(node, GPU_AMD) ? "" : NULL;
    set_variable(variables, "HIP_VISIBLE_DEVICES", amd ? ordinals->str : none);
    set_variable(variables, "GPU_DEVICE_ORDINAL", NULL);
    /* By default CUDA counts the fastest card first. */
    if (cuda->len > 0)
        set_variable(variables, "CUDA_DEVICE_ORDER", "PCI_BUS_ID");
}

static void set_job_variables(GPtrArray *variables, struct job_name name, const GPtrArray *nodes)
{
    bool in_array = name.task != NO_TASK;
    g_autofree char *task = in_array ? g_strdup_printf("%d", name.task) : NULL;
    g_autofree char *nodelist = hostlist_compress(nodes);
    struct job_label array = job_label((struct job_name){name.id, NO_TASK});
    set_variable(variables, "FRESHET_JOB_ID", job_label(name).text);
    set_variable(variables, "FRESHET_ARRAY_ID", in_array ? array.text : NULL);
    set_variable(variables, "FRESHET_TASK_ID", task);
    set_variable(variables, "FRESHET_NODELIST", nodelist);
}

char *allocation_describe(struct local_backend *backend, const struct queued_job *job,
                          struct job_call *call)
{
    const struct sched_job *sched = &job->sched;
    struct resource_node **nodes = (struct resource_node **)backend->queue->options.nodes->pdata;
    json_auto_t *shares = json_array();
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (int i = 0; i < sched->needs.nodes; i++) {
        json_array_append_new(shares, pack_share(backend, &sched->needs, &sched->placements[i]));
        g_ptr_array_add(names, nodes[sched->placements[i].node]->name);
    }
    const struct resource_node *first = nodes[sched->placements[0].node];
    GPtrArray *variables = g_ptr_array_new();
    set_job_variables(variables, name_of(job), names);
    set_gpu_variables(variables, first, sched);
    g_ptr_array_add(variables, NULL);
    call->variables = (char **)g_ptr_array_free(variables, FALSE);
    call->cpus = cpu_list(first, sched);
    return json_dumps(shares, JSON_COMPACT);
}
