/* Effort is counted in jobs that are looked at. A row, which has to be stored, counts as many. */
#include "queue/work.h"

#include <string.h>

#define ROW_EFFORT 15
#define STEP_EFFORT (ROWS_PER_STEP * (ROW_EFFORT + 1))
#define LEAST_EFFORT (FEW_JOBS * (ROW_EFFORT + 1))

void *work_new(const struct work *work, size_t size)
{
    return memcpy(g_rc_box_alloc(size), work, size);
}

void *work_ref(struct work *work)
{
    return g_rc_box_acquire(work);
}

static void clear_work(void *data)
{
    struct work *work = data;
    if (work->clear)
        work->clear(work);
}

void work_unref(struct work *work)
{
    g_rc_box_release_full(work, clear_work);
}

static int64_t effort_of(const struct queue *queue)
{
    return queue->looked_at + (int64_t)queue->rows->len * ROW_EFFORT;
}

static int64_t limit_for_new_work(const struct queue *queue)
{
    return MAX(STEP_EFFORT, effort_of(queue) + LEAST_EFFORT);
}

bool work_has_room(struct queue *queue)
{
    queue->looked_at++;
    return effort_of(queue) <= queue->effort_limit;
}

bool work_fits(const struct queue *queue, int rows)
{
    return effort_of(queue) + (int64_t)rows * (ROW_EFFORT + 1) <= limit_for_new_work(queue);
}

void work_add(struct queue *queue, struct work *work)
{
    work->resumed = true;
    g_queue_push_tail(&queue->work, work);
}

static void do_part(struct queue *queue, struct work *work, struct moment now)
{
    work->done = work->proceed(queue, work, now);
    if (work->done)
        work_unref(work);
    else
        work_add(queue, work);
}

void work_begin(struct queue *queue, struct work *work, struct moment now)
{
    queue->effort_limit = limit_for_new_work(queue);
    do_part(queue, work, now);
}

void work_resume(struct queue *queue, struct moment now)
{
    queue->effort_limit = limit_for_new_work(queue);
    for (guint left = queue->work.length; left > 0 && work_has_room(queue); left--)
        do_part(queue, g_queue_pop_head(&queue->work), now);
}

void work_reset_effort(struct queue *queue)
{
    queue->looked_at = 0;
    queue->effort_limit = STEP_EFFORT;
}

bool queue_is_busy(const struct queue *queue)
{
    return queue->work.length > 0;
}
