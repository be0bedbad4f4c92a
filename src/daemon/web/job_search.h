/* The page's search, and the link to one job. The caller sees to PrivateData. */
#pragma once

#include "daemon/parts.h"

#define JOB_SEARCH_MAX_BYTES 200

/* `text` is a job's id or, unless `only_id`, words of its name and user. The answer has `slurm` and
 * `queue`, each null or as engine_search() gives it. For an id that has no row of its own,
 * `missing` says why: it has `job`, a `state`, and for one that has ended perhaps when it `ended`.
 * NULL with `err` set if the text is of no use, or the database cannot be read. */
json_t *job_search(struct daemon *daemon, const char *text, bool only_id, struct error *err);
