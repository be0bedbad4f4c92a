/* Picks a job's nodes. They share a partition, a number of CPUs to a core (since sbatch takes one
 * count for all), and one alternative of a constraint such as [a|b]. */
#include <inttypes.h>

#include "base/units.h"
#include "capacity/constraint.h"
#include "capacity/gres.h"
#include "queue/slurm/slurm_queue.h"

#define MAX_CPUS_PER_CORE 8
#define MAX_PLACES_TRIED 32

/* What the job would take of an empty node of one shape in one partition. */
struct offer {
    bool suits;
    unsigned terms_met;
    struct load load;
    int64_t memory_per_cpu_mib;
};

struct scan {
    const struct node_loads *loads;
    struct criteria criteria;
    struct search search;
    const struct partition *partition;
    struct offer *offers; /* by shape */
    int cpus_per_core;    /* 0 for any, as are the terms */
    unsigned terms;
    GPtrArray *found;
};

/* Steps through a list of partitions, in which "" is the default one. NULL at the end. */
static const struct partition *next_partition(const struct node_loads *loads, char ***names)
{
    const struct partition *partition = NULL;
    while (!partition && **names)
        partition = node_loads_partition(loads, *(*names)++);
    return partition;
}

static char **split_partitions(const char *list)
{
    return *list ? g_strsplit(list, ",", -1) : g_strdupv((char *[]){"", NULL});
}

static bool any_partition_allows(const struct node_loads *loads, struct criteria criteria)
{
    g_auto(GStrv) names = split_partitions(criteria.partitions);
    const struct partition *partition;
    for (char **next = names; (partition = next_partition(loads, &next));) {
        if (partition_allows(partition, criteria.needs->nodes, criteria.needs->time_ms))
            return true;
    }
    return false;
}

struct criteria criteria_of(const struct slurm_backend *backend, const struct queued_job *job)
{
    const struct submission *submission = submission_of(job);
    return criteria_for(backend, &job->sched.needs, submission->partition, submission->features);
}

struct criteria criteria_for(const struct slurm_backend *backend, const struct job_needs *needs,
                             const char *partitions, const char *constraint)
{
    const struct queue_config *config = backend->queue->options.config;
    partitions = partitions ? partitions : config->partition;
    struct criteria criteria = {needs, partitions ? partitions : "", constraint ? constraint : "",
                                .per_user = {config->cpus_per_user, config->gpus_per_user}};
    /* A QOS may lift them, which only Slurm can tell. There is none without slurmdbd. */
    criteria.heeds_partition_limits =
        backend->loads && (!backend->loads->survey->rules.has_slurmdbd ||
                           any_partition_allows(backend->loads, criteria));
    return criteria;
}

static bool takes_whole_nodes(const struct node_loads *loads, struct criteria criteria,
                              const struct partition *partition)
{
    return criteria.needs->each.exclusive || partition->whole_nodes ||
           loads->survey->rules.whole_nodes;
}

/* With no default either, Slurm would give the job all of the node's memory, and so the node. */
static void offer_memory(struct offer *offer, const struct slurm_rules *rules,
                         const struct partition *partition, const struct node_shape *shape)
{
    bool has_own = partition->memory.per_cpu_mib || partition->memory.per_node_mib;
    struct memory_default usual = has_own ? partition->memory : rules->memory;
    if (!usual.per_cpu_mib && !usual.per_node_mib)
        usual.per_cpu_mib = offer->memory_per_cpu_mib = shape->memory_mib / MAX(shape->cpus, 1);
    offer->load.of[LOAD_MEMORY_MIB] =
        usual.per_node_mib + usual.per_cpu_mib * offer->load.of[LOAD_CPUS];
}

static int64_t gpus_in(const char *gres, const char *type)
{
    return gres_offered(span_of(gres), &(struct gres){span_of("gpu"), span_of(type ? type : "")});
}

static bool within_user_limits(struct criteria criteria, const struct node_shape *shape)
{
    struct fair_amount each = shape_charge(shape, &criteria.needs->each);
    return (!criteria.per_user.cores ||
            each.cores * criteria.needs->nodes <= criteria.per_user.cores) &&
           (!criteria.per_user.gpus || each.gpus * criteria.needs->nodes <= criteria.per_user.gpus);
}

static struct offer make_offer(const struct node_loads *loads, struct criteria criteria,
                               const struct partition *partition, const struct node_shape *shape)
{
    const struct node_needs *each = &criteria.needs->each;
    struct constraint constraint =
        constraint_judge(span_of(criteria.constraint), span_of(shape->features));
    struct offer offer = {.terms_met = constraint.terms_met,
                          .load = {{(int64_t)each->cpus * shape_cpus_per_core(shape), each->gpus,
                                    each->memory_mib, each->scratch_mib}}};
    if (!each->memory_mib && loads->survey->rules.counts_memory)
        offer_memory(&offer, &loads->survey->rules, partition, shape);
    offer.suits = constraint.allows && within_user_limits(criteria, shape) &&
                  (!criteria.heeds_partition_limits ||
                   partition_allows(partition, criteria.needs->nodes, criteria.needs->time_ms)) &&
                  constraint_list_has(span_of(shape->partitions), span_of(partition->name)) &&
                  offer.load.of[LOAD_CPUS] <= shape->cpus &&
                  offer.load.of[LOAD_MEMORY_MIB] <= shape->memory_mib &&
                  each->scratch_mib <= shape->scratch_mib &&
                  each->gpus <= gpus_in(shape->gres, each->gpu_type);
    return offer;
}

struct load node_select_load_on(const struct node_loads *loads, struct criteria criteria,
                                const struct node_shape *shape)
{
    g_auto(GStrv) names = split_partitions(criteria.partitions);
    const struct partition *partition;
    for (char **next = names; (partition = next_partition(loads, &next));) {
        if (constraint_list_has(span_of(shape->partitions), span_of(partition->name)))
            return make_offer(loads, criteria, partition, shape).load;
    }
    return make_offer(loads, criteria, &(struct partition){.name = ""}, shape).load;
}

static bool has_room(const struct scan *scan, const struct node_load *node, const struct load *load)
{
    const struct node_needs *each = &scan->criteria.needs->each;
    for (int kind = 0; kind < LOAD_KINDS; kind++) {
        if (load->of[kind] && node->used.of[kind] + load->of[kind] > node->total.of[kind])
            return false;
    }
    if (node->used.of[LOAD_CPUS] > 0 &&
        takes_whole_nodes(scan->loads, scan->criteria, scan->partition))
        return false;
    return !each->gpu_type || gpus_in(node->slurm->gres_in_use, each->gpu_type) + each->gpus <=
                                  gpus_in(node->slurm->shape->gres, each->gpu_type);
}

static bool would_outlast(const struct scan *scan, const struct node_load *node)
{
    int64_t time_ms = scan->criteria.needs->time_ms;
    /* Slurm gives a job that names no limit at most its partition's. */
    time_ms = time_ms ? time_ms : scan->partition->max_time_ms;
    return (time_ms ? time_ms : NEVER_MS) > node->lasts_ms;
}

static bool is_eligible(const struct scan *scan, const struct node_load *node)
{
    const struct offer *offer = &scan->offers[node->shape];
    const struct search *search = &scan->search;
    if (!offer->suits || (offer->terms_met & scan->terms) != scan->terms ||
        (scan->cpus_per_core && scan->cpus_per_core != shape_cpus_per_core(node->slurm->shape)))
        return false;
    if (search->worst != OUTLOOK_OUT && would_outlast(scan, node))
        return false;
    if (search->tried_by_ms && node->outlook == OUTLOOK_CLOSED &&
        (!node->next_try_ms || node->next_try_ms > search->tried_by_ms))
        return false;
    /* A pool that has a few to spare would draw part of the job back in, and fail it again. */
    if (search->avoided && scan->criteria.needs->nodes > 1 && node->next_try_ms)
        return false;
    return (search->as_if_empty || has_room(scan, node, &offer->load)) &&
           !(search->avoided && g_ptr_array_find_with_equal_func(search->avoided, node->slurm->name,
                                                                 g_str_equal, NULL));
}

static bool has_place(const GArray *places, struct node_place place)
{
    for (guint i = 0; i < places->len; i++) {
        const struct node_place *one = &g_array_index(places, struct node_place, i);
        if (one->nodeset == place.nodeset && one->id == place.id)
            return true;
    }
    return false;
}

/* The first node that is taken from a nodeset decides where its others may be from. */
static bool joins(GArray *taken, struct node_place place)
{
    for (guint i = 0; i < taken->len; i++) {
        const struct node_place *one = &g_array_index(taken, struct node_place, i);
        if (one->nodeset == place.nodeset)
            return one->id == place.id;
    }
    g_array_append_val(taken, place);
    return true;
}

/* Adds to `passed` the places of the nodes that it had to pass over. */
static bool gather_from(struct scan *scan, struct node_place first, GArray *passed)
{
    g_autoptr(GArray) taken = g_array_new(FALSE, FALSE, sizeof(struct node_place));
    g_array_append_val(taken, first);
    g_ptr_array_set_size(scan->found, 0);
    for (enum node_outlook outlook = OUTLOOK_LIVE; outlook <= scan->search.worst; outlook++) {
        EACH (struct node_load, node, scan->loads->all) {
            if (node->outlook != outlook || !is_eligible(scan, node))
                continue;
            if (node->place.id && !scan->search.as_if_empty && !joins(taken, node->place)) {
                if (!has_place(passed, node->place))
                    g_array_append_val(passed, node->place);
                continue;
            }
            g_ptr_array_add(scan->found, node);
            if ((int)scan->found->len == scan->criteria.needs->nodes)
                return true;
        }
    }
    return false;
}

static bool gather(struct scan *scan)
{
    g_autoptr(GArray) places = g_array_new(FALSE, TRUE, sizeof(struct node_place));
    g_array_set_size(places, 1);
    for (guint i = 0; i < MIN(places->len, MAX_PLACES_TRIED); i++) {
        if (gather_from(scan, g_array_index(places, struct node_place, i), places))
            return true;
    }
    return false;
}

static bool gather_alike(struct scan *scan)
{
    int term_count = constraint_judge(span_of(scan->criteria.constraint), span_of("")).term_count;
    for (int term = 0; term < MAX(term_count, 1); term++) {
        scan->terms = term_count ? 1U << term : 0;
        if (gather(scan))
            return true;
    }
    return false;
}

static bool scan_partition(struct scan *scan)
{
    bool occurs[MAX_CPUS_PER_CORE + 1] = {false};
    EACH (const struct node_shape, shape, scan->loads->survey->view->shapes) {
        scan->offers[shape_at] = make_offer(scan->loads, scan->criteria, scan->partition, shape);
        int group = scan->criteria.needs->nodes == 1 ? 0 : shape_cpus_per_core(shape);
        occurs[MIN(group, MAX_CPUS_PER_CORE)] |= scan->offers[shape_at].suits;
    }
    for (scan->cpus_per_core = 0; scan->cpus_per_core <= MAX_CPUS_PER_CORE; scan->cpus_per_core++) {
        if (occurs[scan->cpus_per_core] && gather_alike(scan))
            return true;
    }
    return false;
}

static bool scan_any_partition(struct scan *scan)
{
    g_auto(GStrv) names = split_partitions(scan->criteria.partitions);
    for (char **next = names; (scan->partition = next_partition(scan->loads, &next));) {
        if ((scan->partition->up || scan->search.any_partition_state) && scan_partition(scan))
            return true;
    }
    return false;
}

static struct selection conclude(const struct scan *scan)
{
    const struct offer *least = &scan->offers[((struct node_load *)scan->found->pdata[0])->shape];
    EACH (const struct node_load, node, scan->found) {
        if (scan->offers[node->shape].memory_per_cpu_mib < least->memory_per_cpu_mib)
            least = &scan->offers[node->shape];
    }
    return (struct selection){g_ptr_array_ref(scan->found), scan->partition,
                              takes_whole_nodes(scan->loads, scan->criteria, scan->partition),
                              least->load, least->memory_per_cpu_mib};
}

bool node_select(const struct node_loads *loads, struct criteria criteria, struct search search,
                 struct selection *selection)
{
    struct offer *offers = g_new0(struct offer, loads->survey->view->shapes->len + 1);
    g_autoptr(GPtrArray) found = g_ptr_array_new();
    struct scan scan = {loads, criteria, search, .offers = offers, .found = found};
    /* Live nodes in a later partition, or of another group, beat sleeping ones in the first. */
    bool has_groups =
        criteria.needs->nodes > 1 || strpbrk(criteria.partitions, ",") || *criteria.constraint;
    scan.search.worst = selection && has_groups ? OUTLOOK_LIVE : search.worst;
    bool fits;
    while (!(fits = scan_any_partition(&scan)) && scan.search.worst < search.worst)
        scan.search.worst++;
    if (fits && selection)
        *selection = conclude(&scan);
    g_free(offers);
    return fits;
}

static bool shape_suits(const struct node_loads *loads, struct criteria criteria,
                        const struct node_shape *shape)
{
    g_auto(GStrv) names = split_partitions(criteria.partitions);
    const struct partition *partition;
    for (char **next = names; (partition = next_partition(loads, &next));) {
        if (make_offer(loads, criteria, partition, shape).suits)
            return true;
    }
    return false;
}

bool node_select_may_include(const struct node_loads *loads, struct criteria criteria,
                             const struct node_load *node)
{
    return shape_suits(loads, criteria, node->slurm->shape);
}

struct fair_amount node_select_most_charge(const struct node_loads *loads, struct criteria criteria)
{
    const struct node_needs *each = &criteria.needs->each;
    struct fair_amount most = shape_charge(NULL, each);
    EACH (const struct node_shape, shape, loads->survey->view->shapes) {
        if (!each->exclusive || !shape_suits(loads, criteria, shape))
            continue;
        struct fair_amount charge = shape_charge(shape, each);
        most = (struct fair_amount){MAX(most.cores, charge.cores), MAX(most.gpus, charge.gpus)};
    }
    return (struct fair_amount){most.cores * criteria.needs->nodes,
                                most.gpus * criteria.needs->nodes};
}

static int check_partitions(const struct node_loads *loads, const char *list, struct error *err)
{
    g_auto(GStrv) names = split_partitions(list);
    for (char **name = names; *name; name++) {
        if (node_loads_partition(loads, *name))
            continue;
        return **name ? error_set(err, ERROR_INVALID, "Slurm has no partition %.80s", *name)
                      : error_set(err, ERROR_INVALID,
                                  "Slurm has no default partition; name one with --partition");
    }
    return 0;
}

/* Looks only at the nodes that the job's partition and constraint allow. */
static int refuse_for_size(const struct node_loads *loads, struct criteria criteria,
                           struct error *err)
{
    static const char *const units[] = {"CPUs", "GPUs", "of memory", "of scratch"};
    const struct node_needs *each = &criteria.needs->each;
    const struct load wanted = {{each->cpus, each->gpus, each->memory_mib, each->scratch_mib}};
    const struct criteria least = {&(struct job_needs){{.memory_mib = 1}}, criteria.partitions,
                                   criteria.constraint};
    struct load most = {0};
    int allowed = 0, fitting = 0;
    EACH (const struct node_load, node, loads->all) {
        if (!node_select_may_include(loads, least, node))
            continue;
        allowed++;
        fitting += node_select_may_include(loads, criteria, node);
        struct load has = node->total;
        has.of[LOAD_CPUS] = shape_cores(node->slurm->shape);
        has.of[LOAD_GPUS] = gpus_in(node->slurm->shape->gres, each->gpu_type);
        for (int kind = 0; kind < LOAD_KINDS; kind++)
            most.of[kind] = MAX(most.of[kind], has.of[kind]);
    }
    if (!allowed)
        return error_set(err, ERROR_INVALID, "the job's partition has no node%s",
                         *criteria.constraint ? " that meets its constraint" : "");
    if (each->gpu_type && !most.of[LOAD_GPUS])
        return error_set(err, ERROR_INVALID, "no node that the job may use has a GPU of type %.80s",
                         each->gpu_type);
    for (int kind = 0; kind < LOAD_KINDS; kind++) {
        if (wanted.of[kind] <= most.of[kind])
            continue;
        bool is_size = kind >= LOAD_MEMORY_MIB;
        g_autofree char *needed = is_size ? units_format_size(wanted.of[kind])
                                          : g_strdup_printf("%" PRId64, wanted.of[kind]);
        g_autofree char *there = is_size ? units_format_size_at_most(most.of[kind])
                                         : g_strdup_printf("%" PRId64, most.of[kind]);
        return error_set(
            err, ERROR_INVALID,
            "the job needs %s %s on a node, and the most that any node it may use has is %s",
            needed, units[kind], there);
    }
    if (!fitting)
        return error_set(err, ERROR_INVALID, "no one node has all that the job needs");
    return error_set(err, ERROR_INVALID,
                     "the job needs %d nodes, and %s %d could hold their share%s",
                     criteria.needs->nodes, fitting < criteria.needs->nodes ? "only" : "though",
                     fitting, fitting < criteria.needs->nodes ? "" : ", too few of them are alike");
}

/* Names the limit of the first of the job's partitions that has one in its way. */
static int refuse_for_partition(const struct node_loads *loads, struct criteria criteria,
                                struct error *err)
{
    g_auto(GStrv) names = split_partitions(criteria.partitions);
    char **next = names;
    const struct partition *partition = next_partition(loads, &next);
    while (partition_allows(partition, criteria.needs->nodes, criteria.needs->time_ms))
        partition = next_partition(loads, &next);
    int nodes = criteria.needs->nodes;
    bool too_few = nodes < partition->min_nodes;
    if (too_few || (partition->max_nodes && nodes > partition->max_nodes))
        return error_set(err, ERROR_INVALID, "partition %.80s has %s=%d, and the job asks for %d",
                         partition->name, too_few ? "MinNodes" : "MaxNodes",
                         too_few ? partition->min_nodes : partition->max_nodes, nodes);
    g_autofree char *longest = units_format_duration(partition->max_time_ms);
    return error_set(err, ERROR_INVALID, "partition %.80s allows a --time of at most %s",
                     partition->name, longest);
}

int node_select_check(const struct node_loads *loads, struct criteria criteria, struct error *err)
{
    const struct search anywhere = {OUTLOOK_OUT, .as_if_empty = true, .any_partition_state = true};
    if (check_partitions(loads, criteria.partitions, err) < 0)
        return -1;
    if (node_select(loads, criteria, anywhere, NULL))
        return 0;
    struct criteria looser = criteria;
    looser.per_user = (struct fair_amount){0};
    if (node_select(loads, looser, anywhere, NULL))
        return error_set(err, ERROR_INVALID,
                         "with --exclusive the job would hold more than `per_user` allows");
    looser.heeds_partition_limits = false;
    return node_select(loads, looser, anywhere, NULL) ? refuse_for_partition(loads, criteria, err)
                                                      : refuse_for_size(loads, looser, err);
}
