/* Memory for a large array, made ready over several steps before the array is submitted. The first
 * write to a page is slow, above all on a virtual machine, and an array has thousands of pages. */
#include "queue/array.h"
#include "queue/life.h"

#define MADE_AT_ONCE 8192 /* jobs */
#define KEPT_MS (5 * SECOND_MS)

static size_t size_for(int count)
{
    return sizeof(struct submission) + count * sizeof(struct queued_job);
}

bool queue_reserve(struct queue *queue, const struct order *order, struct moment now)
{
    int most_at_once;
    g_autoptr(GArray) tasks = order->array ? array_parse(order->array, &most_at_once, NULL) : NULL;
    int count = tasks ? (int)tasks->len : 0;
    if (count <= MADE_AT_ONCE)
        return true;
    struct reserve *reserve = &queue->reserve;
    if (!reserve->memory)
        *reserve = (struct reserve){g_malloc0(size_for(MAX_ARRAY_TASKS))};
    reserve->until_ms = now.mono_ms + KEPT_MS;
    reserve->wanted = MAX(reserve->wanted, count);
    return reserve->ready >= count;
}

struct submission *reserve_take(struct queue *queue, int count)
{
    struct reserve *reserve = &queue->reserve;
    if (count <= MADE_AT_ONCE || !reserve->memory || reserve->ready < count)
        return g_malloc0(size_for(count));
    return g_realloc(g_steal_pointer(&reserve->memory), size_for(count));
}

int64_t reserve_step(struct queue *queue, struct moment now)
{
    struct reserve *reserve = &queue->reserve;
    if (now.mono_ms >= reserve->until_ms)
        g_clear_pointer(&reserve->memory, g_free);
    if (!reserve->memory)
        return NEVER_MS;
    for (int i = 0; i < MADE_AT_ONCE && reserve->ready < reserve->wanted; i++)
        reserve->memory->jobs[reserve->ready++].state = JOB_STATE_CANCELLED;
    return reserve->ready < reserve->wanted ? now.mono_ms : reserve->until_ms;
}
