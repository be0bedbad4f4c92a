/* Lists the processes below this one, at a cost that grows with them and not with the machine. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#define MAX_FAMILY 4096

/* Parents come before their children. */
struct family {
    int count;
    pid_t members[MAX_FAMILY];
};

/* One look, which may miss a process if others end meanwhile. False if there are too many, or if
 * the kernel does not list children. */
bool family_glance(struct family *family);
/* Looks until two looks agree. False if they never do, or as above. */
bool family_gather(struct family *family);
