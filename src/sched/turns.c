#include "sched/turns.h"

static int compare_numbers(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

int priority_over_all(const struct sched_job *job)
{
    return job->outranks ? job->priority : 0;
}

int own_order_compare(const struct sched_job *a, const struct sched_job *b)
{
    if (priority_over_all(a) != priority_over_all(b))
        return compare_numbers(priority_over_all(b), priority_over_all(a));
    return a->priority != b->priority ? compare_numbers(b->priority, a->priority)
                                      : compare_numbers(a->order, b->order);
}

static int compare_turns(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
    return compare_numbers(*(const int64_t *)a, *(const int64_t *)b);
}

/* The first that is not earlier. */
static GSequenceIter *find(GSequence *turns, int64_t turn)
{
    return g_sequence_search(turns, &(int64_t){turn - 1}, compare_turns, NULL);
}

GSequence *turns_new(void)
{
    return g_sequence_new(g_free);
}

void turns_add(GSequence *turns, int64_t turn)
{
    g_sequence_insert_sorted(turns, g_memdup2(&turn, sizeof turn), compare_turns, NULL);
}

void turns_give_up(GSequence *turns, int64_t own_turn)
{
    GSequenceIter *place = find(turns, own_turn);
    g_sequence_remove(g_sequence_iter_is_end(place) ? g_sequence_iter_prev(place) : place);
}

int64_t turn_at(GSequenceIter *place)
{
    return *(const int64_t *)g_sequence_get(place);
}
