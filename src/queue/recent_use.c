/* A row has a user's resource-milliseconds as they counted at one time. They fade from there, so
 * that nothing need be written while no job ends. */
#include "queue/recent_use.h"

#include <math.h>

static double half_life_s(const struct queue *queue)
{
    return (double)queue->options.config->half_life_ms / SECOND_MS;
}

/* A clock that is set back gives nothing back. */
static double fading(const struct queue *queue, int64_t from_ms, int64_t to_ms)
{
    return exp2(-(double)MAX(to_ms - from_ms, 0) / SECOND_MS / half_life_s(queue));
}

static struct recent_use_row *row_of(struct queue *queue, uint32_t uid)
{
    struct recent_use_row *row = g_hash_table_lookup(queue->recent_use, GUINT_TO_POINTER(uid));
    if (!row) {
        row = g_memdup2(&(struct recent_use_row){uid}, sizeof *row);
        g_hash_table_insert(queue->recent_use, GUINT_TO_POINTER(uid), row);
    }
    return row;
}

void recent_use_restore(struct queue *queue, const struct recent_use_row *row)
{
    *row_of(queue, (uint32_t)row->uid) = *row;
}

static void fade_and_add(int64_t *total, double left, double more)
{
    *total = llround(MIN((double)*total * left + more, 1e18));
}

void recent_use_add(struct queue *queue, const struct run_row *run, int64_t memory_mib)
{
    if (!queue->options.config->half_life_ms || !run->started_ms)
        return;
    struct recent_use_row *row = row_of(queue, (uint32_t)run->uid);
    int64_t at_ms = MAX(row->counted_ms, run->ended_ms);
    double left = fading(queue, row->counted_ms, at_ms);
    double weight = (fading(queue, run->ended_ms, at_ms) - fading(queue, run->started_ms, at_ms)) *
                    half_life_s(queue) / G_LN2 * SECOND_MS;
    fade_and_add(&row->core_millis, left, weight * (double)run->cores);
    fade_and_add(&row->gpu_millis, left, weight * (double)run->milligpus / 1000);
    fade_and_add(&row->mib_millis, left, weight * (double)memory_mib);
    row->counted_ms = at_ms;
    queue_add_row(queue, ROW_RECENT_USE, row);
}

struct fair_use recent_use_of(const struct queue *queue, uint32_t uid)
{
    const struct recent_use_row *row =
        g_hash_table_lookup(queue->recent_use, GUINT_TO_POINTER(uid));
    if (!row || !queue->options.config->half_life_ms)
        return (struct fair_use){0};
    double scale = fading(queue, row->counted_ms, queue->stepped_ms) * G_LN2 /
                   (double)queue->options.config->half_life_ms;
    return (struct fair_use){scale * (double)row->core_millis, scale * (double)row->gpu_millis,
                             scale * (double)row->mib_millis};
}
