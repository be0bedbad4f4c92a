#include "cloud/fan_out.h"

#include "base/clock.h"

static void start_items(struct fan_out *fan)
{
    /* However late it is, the first few go, so that a repeated call gets somewhere. */
    bool late = fan->next > 0 && fan->deadline_ms && clock_now().mono_ms >= fan->deadline_ms;
    fan->starting = true;
    while (!fan->halted && !late && fan->next < fan->count && fan->in_flight < fan->width) {
        fan->in_flight++;
        if (!fan->start(fan->arg, fan->next++))
            fan->in_flight--;
    }
    fan->starting = false;
    if (fan->in_flight == 0)
        fan->then(fan->arg);
}

void fan_out_begin(struct fan_out *fan, struct fan_out plan)
{
    *fan = plan;
    start_items(fan);
}

void fan_out_item_done(struct fan_out *fan)
{
    fan->in_flight--;
    if (!fan->starting)
        start_items(fan);
}
