/* What the queue on Slurm asks of Slurm's commands, and how their answers are read. */
#pragma once

#include "base/span.h"
#include "contract/queue_calls.h"
#include "slurm/command.h"

GPtrArray *slurm_rules_words(void);
int slurm_rules_parse(struct span output, struct slurm_rules *rules, struct error *err);

/* Every job that Slurm remembers. */
GPtrArray *slurm_sightings_words(const struct slurm_mark *mark);
int slurm_sightings_parse(struct span output, const struct slurm_mark *mark, struct survey *survey,
                          struct error *err);

/* For slurm_layout_input(), with the GPUs that are in use. */
GPtrArray *slurm_usage_words(void);

/* `ids` holds uint32_t, here and below. `from_log` asks the job completion log, not slurmdbd. */
GPtrArray *slurm_records_words(const GArray *ids, bool from_log);
/* Adds a sighting for each whole line. */
void slurm_records_parse(struct span output, struct survey *survey);

GPtrArray *slurm_devices_words(uint32_t id);
/* A new object, with the indices of the job's GPUs for each node that Slurm tells them of. */
json_t *slurm_devices_parse(struct span output);

/* scancel looks at a job's state and then cancels it, so a job is held before it is withdrawn. */
GPtrArray *slurm_hold_words(const GArray *ids);
GPtrArray *slurm_cancel_words(const GArray *ids, bool only_if_pending);
GPtrArray *slurm_signal_words(const GArray *ids, int signal, bool leader_only);
/* Of any of those: a job that has ended meanwhile is no failure. */
int slurm_cancel_result(const struct process_result *result, struct error *err);
