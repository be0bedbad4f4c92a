/* The page's list of the queue, judged by `why`, which finds each place in its own way. */
#pragma once

#include "base/protocol.h"
#include "check.h"
#include "queue/search.h"

/* `most` is enough for every submission. */
static inline void check_line(struct queue *queue, int most, struct moment now)
{
    json_auto_t *found = queue_search(queue, &(struct job_query){.most = most}, now);
    json_int_t waiting = 0, last_place = 0;
    size_t i;
    const json_t *row;
    json_array_foreach (json_object_get(found, "jobs"), i, row) {
        json_int_t place = protocol_get_integer(row, "place");
        /* `why` gives none while the machine has a fault, though the job keeps its place. */
        assert_true(!place || (place > last_place && (i > 0 || place == 1)));
        last_place = MAX(place, last_place + 1);
        waiting += protocol_get_integer(row, "count");
    }
    assert_int_equal(waiting, queue_count(queue, JOB_STATE_PENDING));
    assert_int_equal(protocol_get_integer(found, "waiting"), waiting);
}
