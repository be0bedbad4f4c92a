/* Memory for a large array, made ready over several steps before the array is submitted. The first
 * write to a page is slow, above all on a virtual machine, and an array has thousands of pages.
 * One array at a time has its turn, which bounds both the memory and the work in a step. */
#include "queue/array.h"
#include "queue/life.h"

#define MADE_AT_ONCE 8192 /* jobs */

struct submission *submission_allocate(int count)
{
    return g_malloc0(sizeof(struct submission) + count * sizeof(struct queued_job));
}

enum reserving queue_reserve(struct queue *queue, const struct order *order, const void *asker)
{
    struct reserve *reserve = &queue->reserve;
    int most_at_once;
    g_autoptr(GArray) tasks = order->array ? array_parse(order->array, &most_at_once, NULL) : NULL;
    int count = tasks ? (int)tasks->len : 0;
    if (count <= MADE_AT_ONCE)
        return RESERVING_DONE;
    if (reserve->memory && (reserve->owner != asker || reserve->count != count))
        return RESERVING_GOES_ON;
    bool begins = !reserve->memory;
    if (begins)
        *reserve = (struct reserve){submission_allocate(count), asker, count};
    return begins ? RESERVING_BEGINS : reserve->ready < count ? RESERVING_GOES_ON : RESERVING_DONE;
}

bool queue_end_turn(struct queue *queue, const void *asker)
{
    struct reserve *reserve = &queue->reserve;
    if (!reserve->memory || reserve->owner != asker)
        return false;
    g_clear_pointer(&reserve->memory, g_free);
    return true;
}

struct submission *reserve_take(struct queue *queue, int count)
{
    struct reserve *reserve = &queue->reserve;
    bool fits = reserve->memory && reserve->count == count;
    return fits ? g_steal_pointer(&reserve->memory) : submission_allocate(count);
}

int64_t reserve_step(struct queue *queue, struct moment now)
{
    struct reserve *reserve = &queue->reserve;
    if (!reserve->memory)
        return NEVER_MS;
    for (int i = 0; i < MADE_AT_ONCE && reserve->ready < reserve->count; i++)
        reserve->memory->jobs[reserve->ready++].state = JOB_STATE_CANCELLED;
    return reserve->ready < reserve->count ? now.mono_ms : NEVER_MS;
}
