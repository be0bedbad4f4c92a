/* The messages on a watcher's FIFO. A watcher whose mark fails mark_takes_messages() takes any byte
 * for a cancellation, and so must be sent nothing else. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum control_verb {
    CONTROL_CANCEL = 'c',
    CONTROL_LIMIT = 't',  /* the value is its time in ms from its start, or 0 for no limit */
    CONTROL_SIGNAL = 's', /* the value is the signal, as with the next two */
    CONTROL_SIGNAL_LEADER = 'l',
    CONTROL_SIGNAL_STEPS = 'p',
};

struct control_message {
    enum control_verb verb;
    int64_t value;
};

/* In one write, so that it arrives whole or not at all. */
bool control_send(int fifo, struct control_message message);
/* False if there is none. `fifo` must not block. */
bool control_receive(int fifo, struct control_message *message);
