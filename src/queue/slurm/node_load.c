/* Slurm's nodes, and how much of each is taken. Slurm's own figures lag behind our handing over,
 * and its jobs and nodes are not read at one instant, so our share is counted from our books. */
#include "capacity/gres.h"
#include "queue/slurm/slurm_queue.h"

int shape_cpus_per_core(const struct node_shape *shape)
{
    return MAX(shape->cpus_per_core, 1);
}

int shape_cores(const struct node_shape *shape)
{
    return shape->cpus / shape_cpus_per_core(shape);
}

static int64_t count_gpus(const char *gres)
{
    return gres_offered(span_of(gres), &(struct gres){span_of("gpu"), span_of("")});
}

/* Slurm gives an exclusive job all of a node's GPUs, though one that asked for none sees none. */
struct fair_amount shape_charge(const struct node_shape *shape, const struct node_needs *each)
{
    if (!shape || !each->exclusive)
        return (struct fair_amount){each->cpus, each->gpus};
    return (struct fair_amount){shape_cores(shape), each->gpus ? count_gpus(shape->gres) : 0};
}

struct node_load *node_loads_find(const struct node_loads *loads, const char *name)
{
    return loads ? g_hash_table_lookup(loads->by_name, name) : NULL;
}

const struct partition *node_loads_partition(const struct node_loads *loads, const char *name)
{
    return slurm_view_partition(loads->survey->view, name);
}

static void add_share(struct load *sum, const struct node_load *node,
                      const struct tracked_job *tracked)
{
    for (int kind = 0; kind < LOAD_KINDS; kind++) {
        bool all = kind == LOAD_CPUS && tracked->whole_nodes;
        sum->of[kind] += all ? node->total.of[kind] : tracked->each.of[kind];
    }
}

void node_load_take(struct node_load *node, const struct tracked_job *tracked)
{
    add_share(&node->used, node, tracked);
    if (node->outlook == OUTLOOK_ASLEEP)
        node->outlook = OUTLOOK_BOOTING;
}

bool node_load_overfull(const struct node_load *node)
{
    for (int kind = 0; kind < LOAD_KINDS; kind++) {
        if (node->used.of[kind] > node->total.of[kind])
            return true;
    }
    return false;
}

json_int_t node_load_in_use(const struct node_load *node, int kind)
{
    int64_t amount = MIN(node->used.of[kind], node->total.of[kind]);
    int per_core = kind == LOAD_CPUS ? shape_cpus_per_core(node->slurm->shape) : 1;
    return (amount + per_core - 1) / per_core;
}

static void count_job(const struct slurm_backend *backend, const struct node_loads *loads,
                      struct tracked_job *tracked)
{
    EACH (const char, name, tracked->nodes) {
        struct node_load *node = node_loads_find(loads, name);
        if (!node)
            continue;
        /* A restored job's share had to wait for its nodes' shape. */
        if (!tracked->each.of[LOAD_CPUS])
            tracked->each =
                node_select_load_on(loads, criteria_of(backend, tracked->job), node->slurm->shape);
        node_load_take(node, tracked);
        if (tracked_is_allocated(tracked))
            add_share(&node->allocated, node, tracked);
        else if (tracked->phase != PHASE_CHOSEN && !tracked->attempt.passed_over)
            add_share(&node->perhaps_allocated, node, tracked);
    }
}

/* Where Slurm's figure may or may not include a job of ours, the others are taken to have what they
 * had before. */
static void count_others(struct node_load *node, const struct node_load *before)
{
    const struct slurm_node *seen = node->slurm;
    const struct load in_use = {
        {seen->cpus_in_use, count_gpus(seen->gres_in_use), seen->memory_in_use_mib}};
    for (int kind = 0; kind < LOAD_KINDS; kind++) {
        int64_t most = MAX(in_use.of[kind] - node->allocated.of[kind], 0);
        int64_t least = MAX(most - node->perhaps_allocated.of[kind], 0);
        node->others.of[kind] = before ? CLAMP(before->others.of[kind], least, most) : most;
        node->used.of[kind] += node->others.of[kind];
    }
}

/* GPUs are kept for jobs that want them, busy nodes are filled so that idle ones can be let go, and
 * large nodes are kept for large jobs. The sort is stable, so Slurm's order settles the rest. */
static int compare_preference(const void *a, const void *b)
{
    const struct node_load *first = *(struct node_load *const *)a,
                           *second = *(struct node_load *const *)b;
    const int64_t *ones = first->total.of, *others = second->total.of;
    const int64_t differences[] = {
        (int64_t)first->slurm->weight - second->slurm->weight,
        ones[LOAD_GPUS] - others[LOAD_GPUS],
        (second->used.of[LOAD_CPUS] > 0) - (first->used.of[LOAD_CPUS] > 0),
        ones[LOAD_CPUS] - others[LOAD_CPUS],
        ones[LOAD_MEMORY_MIB] - others[LOAD_MEMORY_MIB],
        ones[LOAD_SCRATCH_MIB] - others[LOAD_SCRATCH_MIB],
    };
    for (size_t i = 0; i < G_N_ELEMENTS(differences); i++) {
        if (differences[i])
            return differences[i] < 0 ? -1 : 1;
    }
    return 0;
}

static void add_nodes(struct node_loads *loads, const struct engine *engine)
{
    const struct slurm_view *view = loads->survey->view;
    g_autoptr(GHashTable) positions = g_hash_table_new(NULL, NULL);
    EACH (struct node_shape, shape, view->shapes)
        g_hash_table_insert(positions, shape, GUINT_TO_POINTER(shape_at));
    for (guint i = 0; i < view->nodes->len; i++) {
        const struct slurm_node *seen = &g_array_index(view->nodes, struct slurm_node, i);
        const struct node_shape *shape = seen->shape;
        struct node_load *node = g_new(struct node_load, 1);
        *node = (struct node_load){seen, GPOINTER_TO_UINT(g_hash_table_lookup(positions, shape)),
                                   .total = {{shape->cpus, count_gpus(shape->gres),
                                              shape->memory_mib, shape->scratch_mib}}};
        node->outlook = engine_node_outlook(engine, seen, &node->next_try_ms);
        node->place = engine_node_place(engine, seen->name);
        node->lasts_ms = engine_node_lasts_ms(engine, seen->name);
        loads->total.cores += shape_cores(shape);
        loads->total.gpus += node->total.of[LOAD_GPUS];
        loads->total.memory_mib += shape->memory_mib;
        g_ptr_array_add(loads->all, node);
        g_hash_table_insert(loads->by_name, (char *)seen->name, node);
    }
}

void node_loads_renew(struct slurm_backend *backend, struct survey *survey)
{
    struct node_loads *loads = g_new(struct node_loads, 1);
    *loads = (struct node_loads){survey, g_ptr_array_new_with_free_func(g_free),
                                 g_hash_table_new(g_str_hash, g_str_equal)};
    add_nodes(loads, backend->engine);
    EACH_HANDED (tracked, backend) {
        if (!tracked_is_stalled(tracked) && !tracked_is_forgotten(tracked))
            count_job(backend, loads, tracked);
    }
    EACH (struct node_load, node, loads->all)
        count_others(node, node_loads_find(backend->loads, node->slurm->name));
    g_ptr_array_sort(loads->all, compare_preference);
    node_loads_free(backend->loads);
    backend->loads = loads;
    EACH_HANDED (tracked, backend)
        pending_charge(backend, tracked);
}

void node_loads_free(struct node_loads *loads)
{
    if (!loads)
        return;
    survey_free(loads->survey);
    g_ptr_array_unref(loads->all);
    g_hash_table_unref(loads->by_name);
    g_free(loads);
}
