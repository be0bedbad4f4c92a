/* Where an instance learns its node's name, and reports a failed boot. A name that is told is on
 * disk, so no restart can give that instance another. */
#pragma once

#include "daemon/parts.h"

struct boot_endpoint;

struct boot_endpoint *boot_endpoint_create(struct daemon *daemon, const char *listen,
                                           struct error *err);
void boot_endpoint_destroy(struct boot_endpoint *endpoint);
/* After each turn of the driver: answers those who asked while the engine was ahead of the disk. */
void boot_endpoint_answer_waiting(struct boot_endpoint *endpoint);
