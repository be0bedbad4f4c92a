/* The handlers of the socket's requests; request.h says what one does. */
#pragma once

#include "daemon/request.h"

/* NULL if there is none. */
const struct handler *handler_find(const char *name);

/* {"nodes": HOSTLIST, "jobs": [[ID, HOSTLIST], ...], "problems": [TEXT, ...]} */
int handle_resume(struct request *request, struct error *err);
/* {"problems": [TEXT, ...]}, from SuspendProgram and ResumeFailProgram. */
int handle_nudge(struct request *request, struct error *err);
/* {"nodes": HOSTLIST}: one item at once if it has to wait, and the result when they are up. */
int handle_prolog(struct request *request, struct error *err);

/* An item for each instance. */
int handle_instances(struct request *request, struct error *err);
/* {"last": COUNT, "follow": BOOLEAN}, both optional: an item for each event. */
int handle_events(struct request *request, struct error *err);
/* {"since_ms": TIME, "until_ms": TIME, "jobs": BOOLEAN}, and optionally "each_job" and
 * "share_overhead": an item for each instance's charges. */
int handle_cost(struct request *request, struct error *err);
/* {"since_ms": TIME}: an item for each instance, with its "uses", and then one for each refusal of
 * a launch, with its "cause". The result has "until_ms", "events_since_ms" (0 if no event has been
 * dropped) and "stale". */
int handle_history(struct request *request, struct error *err);

/* {"job": FACTS}, as slurm/job_json.h packs them: the explanation. */
int handle_why(struct request *request, struct error *err);
int handle_status(struct request *request, struct error *err);

int handle_pause(struct request *request, struct error *err);
int handle_unpause(struct request *request, struct error *err);
/* {"nodeset": NAME}, which is optional. */
int handle_retry(struct request *request, struct error *err);
int handle_roll(struct request *request, struct error *err);
/* {"dry_run": BOOLEAN}, which is optional: {"nodes": [...]} once it is done. */
int handle_adopt(struct request *request, struct error *err);
/* {"name": a node's or an instance's}: what `freshet console --json` prints. */
int handle_console(struct request *request, struct error *err);
/* For an administrator, adds the last lines of a failed boot to an explanation. Returns that. */
json_t *with_boot_log(const struct request *request, json_t *explanation);
/* {"receivers": [{"name", "problem"}, ...]} once each has been tried. */
int handle_test_notify(struct request *request, struct error *err);
/* One item, and then the connection closes as freshetd exits. */
int handle_shutdown(struct request *request, struct error *err);

/* The queue's. NAMES is a text such as "f1,f7_3", and WORDS what base/words.h packs. */

/* {"arguments": WORDS, "environment": WORDS, "texts": WORDS (the directory, the output's pattern
 * and the name), "umask", and optionally "array", "after": NAMES, "wishes": as struct
 * resource_request, "slurm": {OPTION: TEXT}}: {"id": NAME} once it is on disk. */
int handle_submit(struct request *request, struct error *err);
/* "cancel", "signal", "hold", "release", "update", "rerun" and "requeue", which is a rerun that
 * also ends running jobs. At least one of {"jobs", "states": as queue/selection.h reads them,
 * "name", "user"}. A signal has "signal" and "leader_only". The last three may have "priority" and
 * "time_ms" (-1 for no limit), and the last two "hold", "failed" and "environment": WORDS.
 * Once it is on disk: {"changed": COUNT, "refused": COUNT, "refusal": TEXT, "notes": [TEXT, ...]}.
 * All but "cancel" fail if no job could be changed. "cancel-matching" is "cancel" by a name that
 * the daemons which would ignore its filters refuse. */
int handle_control(struct request *request, struct error *err);
/* {"jobs": NAMES, "for_logs": BOOLEAN}, both optional: an item for each job. For logs, they must be
 * the caller's, and have "path": WORDS. */
int handle_jobs(struct request *request, struct error *err);
/* {"jobs": NAMES}, or for the caller's own, {} or the {"first", "last"} that came as an item. Once
 * they have ended: {"count", "unsuccessful"}, and for one job "job" and "summary". If the caller
 * has too many connections: {"later": true}. */
int handle_wait(struct request *request, struct error *err);
/* {"jobs": NAME}: the explanation. */
int handle_why_queued(struct request *request, struct error *err);
int handle_resources(struct request *request, struct error *err);
/* {"gpus": such as "0,2-3"}, which is optional: one item, as drain_to_json() packs it. */
int handle_drain(struct request *request, struct error *err);
int handle_undrain(struct request *request, struct error *err);
