/* When Slurm and each cloud were last read. A restart or a reload makes the engine forget that, so
 * it is kept here, and stored once a minute and at the end. */
#pragma once

#include "daemon/parts.h"

struct last_reads;

struct last_reads *last_reads_create(struct daemon *daemon);
/* Before the driver's end, which commits what this leaves. Accepts NULL. */
void last_reads_destroy(struct last_reads *reads);

/* {"slurm": READ, "clouds": {NAME: READ}}, where READ is {"current": BOOLEAN, "read": TIME}.
 * `slurm` is null where there is none, and `read` if there has never been a good one. */
json_t *last_reads_json(struct last_reads *reads);
