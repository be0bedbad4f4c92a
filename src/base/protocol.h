/* What freshetd and its clients agree on.
 *
 * A connection carries one request: a line of JSON, {"request": NAME, ...}. The answer is any
 * number of lines {"item": ...}, then {"result": {...}} or {"error": {"code", "message"}}.
 * An empty object among them says only that the work goes on.
 * A client that closes its side before that gives up the answer. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/error.h"

#define SOCKET_FILE "freshet.sock"
#define LOCK_FILE "freshet.lock"       /* freshetd holds it, with flock(), for as long as it runs */
#define QUEUE_VARIABLE "FRESHET_QUEUE" /* in a job: the state folder of the queue that runs it */
/* In the refusal of a request that needs Slurm, by a daemon that has none. */
#define NO_SLURM_SECTION "freshetd's configuration has no `slurm` section"
/* In the refusal of a request that the daemon does not know. Earlier releases have these words. */
#define UNKNOWN_REQUEST " knows no request "
/* Ends the name of a request that release 0.1.0 would misread; see cli/old_daemon.h. */
#define SECOND_FORM "/2"

/* Where the queue's journal is: beside `state_dir`, so as to outlast it. The caller frees it. */
char *protocol_journal_folder(const char *state_dir);

/* Both return a descriptor, or -1 with errno set, and take a folder of any length. The listener
 * replaces an old socket, does not block, and is open to every user. The connection blocks for at
 * most `timeout_ms` in connecting and in each write. */
int protocol_listen(const char *state_dir);
int protocol_connect(const char *state_dir, int64_t timeout_ms);

json_t *protocol_pack_error(const struct error *err);
/* If `line` is an error, sets `err` from it and returns -1. */
int protocol_unpack_error(const json_t *line, struct error *err);

/* A string even if `text` is not valid UTF-8; null for NULL. */
json_t *protocol_text(const char *text);
/* RFC 3339; null for 0. */
json_t *protocol_time(int64_t wall_ms);
/* A number in the prices' currency; null if `micros` is negative. */
json_t *protocol_money(int64_t micros);
/* The object's string under `key`, or NULL. */
const char *protocol_get_text(const json_t *object, const char *key);
/* Its integer under `key`, or 0. */
json_int_t protocol_get_integer(const json_t *object, const char *key);
