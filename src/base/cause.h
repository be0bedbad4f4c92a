/* Why something waits or was refused. The numbers are stored: add at the end, renumber nothing. */
#pragma once

enum cause {
    CAUSE_NONE,
    CAUSE_BOOTING,
    CAUSE_NO_CAPACITY,
    CAUSE_QUOTA,
    CAUSE_THROTTLED,
    CAUSE_AUTH,
    CAUSE_BAD_CONFIG,
    CAUSE_CLOUD_ERROR,
    CAUSE_BOOT_FAILURE,
    CAUSE_BUDGET,
    CAUSE_PAUSED,
    CAUSE_TOO_LARGE,
    CAUSE_NODES_DOWN,
    CAUSE_RESOURCES,
    CAUSE_PRIORITY,
    CAUSE_DEPENDENCY,
    CAUSE_HELD,
    CAUSE_USER_LIMIT,
    CAUSE_DAEMON_DOWN,
    CAUSE_OTHER,
};

/* As the JSON interface spells it, such as "no-capacity". */
const char *cause_name(enum cause cause);
/* CAUSE_OTHER for a name that is none. */
enum cause cause_from_name(const char *name);
