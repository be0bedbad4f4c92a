/* Shares the one thread among ordinary users: each has one request served in a turn of the event
 * loop, and a long turn is followed by a rest in which only hooks and administrators are served. */
#pragma once

#include <event2/event.h>
#include <sys/types.h>

struct turns;

struct turns *turns_create(struct event_base *events, void (*serve)(void *item));
/* Accepts NULL. */
void turns_destroy(struct turns *turns);

/* `serve` gets the item later, from the event loop, after the user's earlier ones. */
void turns_join(struct turns *turns, uid_t uid, void *item);
/* For an item that has not been served. */
void turns_leave(struct turns *turns, uid_t uid, void *item);
