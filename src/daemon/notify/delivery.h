/* One attempt to hand one event to one receiver. It blocks nothing, and has a time limit. */
#pragma once

#include "contract/rows.h"
#include "daemon/parts.h"

#define DELIVERY_TIMEOUT_MS (30 * SECOND_MS)

struct delivery;

enum delivery_end {
    DELIVERY_DONE,
    DELIVERY_FAILED,
    DELIVERY_REJECTED, /* the receiver works, and will not have this message */
};

/* Called once, from the event loop. The delivery is gone by then. `problem` is NULL if it is done,
 * and may be shown to anyone; `said` is what a command printed, or "", and is only for the log and
 * for administrators. Neither holds a URL. */
typedef void (*delivery_done_fn)(enum delivery_end end, const char *problem, const char *said,
                                 void *arg);

/* `number` is the event's, or 0 if it is not stored. It copies what it needs. */
struct delivery *delivery_start(const struct daemon *daemon, const struct receiver_config *receiver,
                                const struct event_row *event, int64_t number,
                                delivery_done_fn done, void *arg);
/* Ends it without calling back. Accepts NULL. */
void delivery_cancel(struct delivery *delivery);

/* The path that names it to people. */
const char *receiver_name(const struct receiver_config *receiver);
/* Fails if its file shows already that no delivery could succeed. */
int receiver_check(const struct receiver_config *receiver, struct error *err);
