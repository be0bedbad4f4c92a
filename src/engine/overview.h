/* What the page and the metrics ask of the engine, beyond its status. Each JSON value is new. */
#pragma once

#include "contract/job_query.h"
#include "contract/last_read.h"
#include "engine/engine.h"

/* An object with `clouds`, and `slurm`, in which the first `most_jobs` that wait are explained. */
json_t *engine_overview(struct engine *engine, int most_jobs, struct moment now);
/* Of a cloud's instances, or with NULL of Slurm's nodes and jobs. */
struct last_read engine_last_read(struct engine *engine, const char *cloud, struct moment now);

/* {"jobs": ROWS, "waiting": COUNT, "running": COUNT}, in which each task of an array counts. A row
 * is what `freshet why --json` prints, with `job`, `name`, `user`, `partition`, `nodes`, `state`,
 * how many of its tasks wait (`count`) and are `running`, and its `place` in `place_partition`.
 * Booting jobs come first, then the line, then those that are not in it, then those that run. */
json_t *engine_search(struct engine *engine, const struct job_query *query, struct moment now);
/* The same for the job that `label` names, or for all tasks or parts of it. */
json_t *engine_find_rows(struct engine *engine, const char *label, int most, struct moment now);

/* An object with the first few `failed_boots`, `endings` and `outdated` nodesets, and the `count`
 * of all three. It has what an instance wrote only `with_logs`. */
json_t *engine_attention(struct engine *engine, bool with_logs, struct moment now);
