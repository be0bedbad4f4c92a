/* Reaps the watchers that are this process's children. Nothing waits for that, since a job's end is
 * learnt from its files. */
#pragma once

#include <event2/event.h>
#include <sys/types.h>

struct reaper;

struct reaper *reaper_create(struct event_base *events);
void reaper_destroy(struct reaper *reaper);
void reaper_add(struct reaper *reaper, pid_t watcher);
/* A job has ended, so its watcher will soon exit unless it gets another. */
void reaper_note_end(struct reaper *reaper);
