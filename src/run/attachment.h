/* How a job reaches the `freshet run` that waits for it, with no daemon between them.
 *
 * The client listens on an abstract socket that is named by a random token. Each side believes only
 * a peer of the job's user. The watcher connects first. On that lifeline it gets a byte for each
 * signal to pass on, ends the job when the client hangs up, and at last sends "HOW STATUS DETAIL".
 * The job's first process connects next, and is sent its three standard streams. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#define ATTACHMENT_VARIABLE "FRESHET_ATTACHMENT" /* carries the token; the job does not see it */
#define CLIENT_GONE "its `freshet run` has gone"
#define NO_OUTPUT_FILE "/dev/null" /* as the output of such a job, whose client takes that */
#define STANDARD_STREAMS 3

/* Those that return a descriptor return -1 with errno set on failure. */

/* For the client. The beacon only has to stay open. */
int attachment_listen(const char *token);
int attachment_open_beacon(const char *token);
/* Also -1 for a stranger. */
int attachment_accept(int listener);
/* With `is_terminal`, the first stream becomes the job's controlling terminal. */
int attachment_send_streams(int connection, const int streams[STANDARD_STREAMS], bool is_terminal);

/* For the daemon: true only if the client has certainly gone. */
bool attachment_is_abandoned(const char *token);

/* Connects as `uid`, which root takes on for that moment. It does not wait. ECONNREFUSED if that
 * user does not listen. */
int attachment_connect(const char *token, uid_t uid);
/* For the leader of the job's session: waits for its streams, and puts them in place. */
int attachment_take_streams(const char *token);
