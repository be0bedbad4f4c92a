/* What cannot be judged is first assumed to fit, and then turns a YES into UNKNOWN. So a NO is
 * certain. */
#include "capacity/fit.h"

#include "capacity/constraint.h"
#include "capacity/gres.h"

/* A group whose nodes could each be one of the job's. */
struct candidate {
    struct fit_group group;
    unsigned terms_met;
};

static struct span text_of(const char *text)
{
    return span_of(text ? text : "");
}

static struct constraint judge_features(const struct job_request *request, const char *features)
{
    return constraint_judge(text_of(request->features), text_of(features));
}

static bool understands_gres(const char *list)
{
    struct span rest = text_of(list);
    for (struct gres wanted; gres_next(&rest, &wanted);)
        if (!wanted.understood)
            return false;
    return true;
}

static enum fit conclude(const struct job_request *request, bool fits)
{
    if (!fits)
        return FIT_NO;
    bool understood =
        span_length(text_of(request->reservation)) == 0 && judge_features(request, "").understood &&
        understands_gres(request->gres_per_node) && understands_gres(request->gres_per_job);
    return understood ? FIT_YES : FIT_UNKNOWN;
}

static bool is_in_partition(const struct node_shape *shape, struct span partitions)
{
    if (span_length(partitions) == 0)
        return true;
    for (struct span partition; span_next(&partitions, ",", &partition);)
        if (constraint_list_has(text_of(shape->partitions), partition))
            return true;
    return false;
}

/* Whether the shape has each item of the list, up to `enough` of it. */
static bool has_gres(const struct node_shape *shape, const char *list, int64_t enough)
{
    struct span rest = text_of(list);
    for (struct gres wanted; gres_next(&rest, &wanted);)
        if (wanted.understood &&
            gres_offered(text_of(shape->gres), &wanted) < MIN(wanted.count, enough))
            return false;
    return true;
}

static int64_t usable_cpus(const struct job_request *request, const struct node_shape *shape)
{
    if (request->memory_per_cpu && request->memory_mib > 0)
        return MIN(shape->cpus, shape->memory_mib / request->memory_mib);
    return shape->cpus;
}

/* How many nodes the counted features among `terms` ask for. */
static int64_t sum_counts(const struct constraint *constraint, unsigned terms)
{
    int64_t sum = 0;
    for (int i = 0; i < constraint->term_count; i++)
        sum += terms >> i & 1 ? constraint->counts[i] : 0;
    return sum;
}

static bool has_features(const struct job_request *request, const struct node_shape *shape)
{
    struct constraint constraint = judge_features(request, shape->features);
    int64_t counted = sum_counts(&constraint, ~0U);
    return constraint.allows && (counted == 0 || counted < request->nodes ||
                                 sum_counts(&constraint, constraint.terms_met) > 0);
}

static bool admits(const struct job_request *request, const struct node_shape *shape)
{
    return usable_cpus(request, shape) >= MAX(request->cpus_per_node, 1) &&
           shape->cpus / MAX(shape->cpus_per_core, 1) >= request->cores_per_node &&
           shape->memory_mib >= request->memory_mib && shape->scratch_mib >= request->scratch_mib &&
           is_in_partition(shape, text_of(request->partitions)) &&
           has_gres(shape, request->gres_per_node, INT64_MAX) &&
           has_gres(shape, request->gres_per_job, 1) && has_features(request, shape);
}

enum fit fit_shape(const struct job_request *request, const struct node_shape *shape)
{
    return conclude(request, admits(request, shape));
}

static int64_t divide_up(int64_t total, int64_t each)
{
    return each > 0 ? (total + each - 1) / each : 0;
}

static int64_t nodes_for_totals(const struct job_request *request, const struct node_shape *shape)
{
    int64_t nodes = divide_up(request->cpus, usable_cpus(request, shape));
    struct span rest = text_of(request->gres_per_job);
    for (struct gres wanted; gres_next(&rest, &wanted);)
        nodes = MAX(nodes, divide_up(wanted.count, gres_offered(text_of(shape->gres), &wanted)));
    return nodes;
}

int fit_nodes_needed(const struct job_request *request, const struct node_shape *shape)
{
    if (!admits(request, shape))
        return 0;
    struct constraint constraint = judge_features(request, shape->features);
    int64_t nodes = MAX(request->nodes, sum_counts(&constraint, ~0U));
    /* What nodes of other shapes add to the totals is not known. */
    int64_t others = sum_counts(&constraint, ~constraint.terms_met);
    nodes = others > 0 ? nodes - others : MAX(nodes, nodes_for_totals(request, shape));
    return (int)CLAMP(nodes, 1, INT_MAX);
}

static bool holds_totals(const struct job_request *request, const GArray *candidates)
{
    const struct candidate *all = (struct candidate *)candidates->data;
    int64_t nodes = 0;
    double cpus = 0;
    for (guint i = 0; i < candidates->len; i++) {
        nodes += all[i].group.count;
        cpus += (double)all[i].group.count * (double)usable_cpus(request, all[i].group.shape);
    }
    struct span rest = text_of(request->gres_per_job);
    for (struct gres wanted; gres_next(&rest, &wanted);) {
        double offered = 0;
        for (guint i = 0; i < candidates->len; i++)
            offered += (double)all[i].group.count *
                       (double)gres_offered(text_of(all[i].group.shape->gres), &wanted);
        if (wanted.understood && offered < (double)wanted.count)
            return false;
    }
    return nodes >= MAX(request->nodes, 1) && cpus >= request->cpus;
}

/* A node serves one counted feature only, so each set of them needs enough nodes between them. */
static bool holds_counts(const struct constraint *constraint, const GArray *candidates)
{
    const struct candidate *all = (struct candidate *)candidates->data;
    for (unsigned terms = 1; terms < 1U << constraint->term_count; terms++) {
        int64_t missing = sum_counts(constraint, terms);
        for (guint i = 0; i < candidates->len && missing > 0; i++)
            missing -= all[i].terms_met & terms ? all[i].group.count : 0;
        if (missing > 0)
            return false;
    }
    return true;
}

/* Counts only the nodes that meet all of the terms in `required`. */
static bool holds(const struct job_request *request, const struct fit_group *groups,
                  size_t group_count, struct span partition, unsigned required)
{
    g_autoptr(GArray) candidates = g_array_new(FALSE, FALSE, sizeof(struct candidate));
    struct constraint constraint = {0};
    for (size_t i = 0; i < group_count; i++) {
        const struct node_shape *shape = groups[i].shape;
        if (groups[i].count <= 0 || !is_in_partition(shape, partition) || !admits(request, shape))
            continue;
        constraint = judge_features(request, shape->features);
        struct candidate candidate = {groups[i], constraint.terms_met};
        if ((constraint.terms_met & required) == required)
            g_array_append_val(candidates, candidate);
    }
    return holds_totals(request, candidates) && holds_counts(&constraint, candidates);
}

static bool partition_holds(const struct job_request *request, const struct fit_group *groups,
                            size_t group_count, struct span partition)
{
    struct constraint constraint = judge_features(request, "");
    bool has_alternatives = false;
    for (int i = 0; i < constraint.term_count; i++) {
        if (constraint.counts[i] > 0)
            continue;
        has_alternatives = true;
        if (holds(request, groups, group_count, partition, 1U << i))
            return true;
    }
    return !has_alternatives && holds(request, groups, group_count, partition, 0);
}

enum fit fit_job(const struct job_request *request, const struct fit_group *groups,
                 size_t group_count)
{
    struct span rest = text_of(request->partitions), partition;
    for (bool more = true; more;) {
        more = span_cut(&rest, ",", &partition);
        if (partition_holds(request, groups, group_count, partition))
            return conclude(request, true);
    }
    return FIT_NO;
}
