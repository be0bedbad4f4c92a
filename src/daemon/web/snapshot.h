/* How things stand, as JSON: the status, with what the page and the metrics need besides. Anyone
 * may read it, so it holds no secret, command or environment, and no job that Slurm would hide. */
#pragma once

#include "daemon/parts.h"
#include "daemon/web/activity.h"

#define SNAPSHOT_JOBS 50 /* rows in a list of jobs */

/* What the listener keeps from one snapshot to the next. */
struct records {
    struct activity *activity;
    struct last_reads *reads;
    struct spending_days *days;
};

/* Bounded in size, however large the cluster and its queues are. */
json_t *snapshot_for_page(struct daemon *daemon, const struct records *records);
/* Every nodeset and pool, and no job or event. */
json_t *snapshot_for_metrics(struct daemon *daemon, const struct records *records);
/* What the socket gives an ordinary user for `freshet status`, less what the page hides. */
json_t *snapshot_for_status(struct daemon *daemon);

/* Whether Slurm has PrivateData=jobs. */
bool snapshot_hides_jobs(const struct daemon *daemon);
/* Blanks the secrets that a cloud may have quoted, and makes each text one short line. */
void snapshot_clean(const struct config *config, json_t *value);
