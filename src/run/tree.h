/* Finds and signals a job's processes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A random number by which a job's processes are known if their watcher dies. */
uint64_t mark_new(void);
bool mark_is_valid(uint64_t mark);
/* Whether its watcher knows all of control.h. Those of release 0.1.0 do not. */
bool mark_takes_messages(uint64_t mark);
/* Puts the mark on this process, and so on all that descend from it. */
void mark_apply(uint64_t mark);

/* Reads a file of /proc, and ends the text with a zero byte. False if that gave nothing. */
bool process_read(int folder, const char *name, char *text, size_t room);

/* Signals the living processes that bear `mark` or, if that is 0, that descend from this one.
 * Returns how many there were. Signal 0 only counts. */
int tree_signal(uint64_t mark, int signal);
/* Signals those that descend from this one and that srun has started. */
void tree_signal_steps(int signal);
