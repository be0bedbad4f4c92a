/* Works through a number of items, with only a few requests in flight at a time. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct fan_out {
    guint count;
    int width;
    /* Returns whether the item is under way. If so, fan_out_item_done() follows, perhaps at once.
     */
    bool (*start)(void *arg, guint index);
    /* When none is in flight, and no more will start. */
    void (*then)(void *arg);
    void *arg;
    int64_t deadline_ms; /* monotonic; no item is started after it. 0 for none */

    bool halted; /* set it to start no more */
    guint next;
    int in_flight;
    bool starting;
};

void fan_out_begin(struct fan_out *fan, struct fan_out plan);
void fan_out_item_done(struct fan_out *fan);
