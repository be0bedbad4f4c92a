/* One receiver's way through the stored events: in order, one at a time, each until it is taken.
 * Its place is stored after a delivery, so a crash in between repeats that one event. */
#pragma once

#include "daemon/parts.h"

#define RECEIVER_SETTING_PREFIX "notify:"

struct receiver;

/* It gets the events after number `place`, which it stores under `setting`. */
struct receiver *receiver_create(struct daemon *daemon, const char *setting, int64_t place);
/* Ends a delivery that is under way. */
void receiver_destroy(struct receiver *receiver);
const char *receiver_setting(const struct receiver *receiver);

/* `config` is borrowed until the next call. A receiver that fails is tried again at once. */
void receiver_configure(struct receiver *receiver, const struct receiver_config *config);
/* More events may have been stored. */
void receiver_wake(struct receiver *receiver);
/* Adds an event that cannot be stored, if it is of a kind that the receiver wants. */
void receiver_offer(struct receiver *receiver, const struct event_row *event);

/* A new object. What is wrong is also added to `warnings`. */
json_t *receiver_report(const struct receiver *receiver, json_t *warnings);
