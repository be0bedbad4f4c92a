#include "run/next_job.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "run/parcel.h"

enum { FILE_CONTROL, FILE_RECORD, FILE_ORDER, FILES };

struct title title_of(int argc, char **argv)
{
    return (struct title){argv[0], (size_t)(strchr(argv[argc - 1], '\0') + 1 - argv[0])};
}

static void title_set(struct title title, const char *words, size_t size)
{
    memset(title.start, 0, title.size);
    memcpy(title.start, words, size < title.size ? size : title.size - 1);
}

/* Returns whether any of them said to stop. */
static bool drain_signals(int signals)
{
    bool told = false;
    for (struct signalfd_siginfo signal; read(signals, &signal, sizeof signal) > 0;)
        told |= signal.ssi_signo == SIGTERM || signal.ssi_signo == SIGINT;
    return told;
}

/* The socket on which the job will come, or -1. */
static int offer(void)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -1;
    int result = parcel_send(WATCHER_OFFERS, "", 1, &pair[1], 1);
    close(pair[1]);
    return result < 0 ? -1 : pair[0];
}

static bool split_words(struct next_job *job, size_t size)
{
    job->argc = 0;
    job->words[size - 1] = '\0';
    for (char *at = job->words; at < job->words + size; at += strlen(at) + 1) {
        if (job->argc == MAX_HANDED_BYTES / 2)
            return false;
        job->argv[job->argc++] = at;
    }
    return job->argc >= ARG_IDENTITY;
}

static bool take(struct next_job *job, int socket)
{
    int files[FILES];
    /* From here on a sender is refused, so no job is left unread. */
    shutdown(socket, SHUT_RD);
    ssize_t size = parcel_receive(socket, job->words, sizeof job->words, files, FILES);
    if (size <= 0 || files[FILE_ORDER] < 0 || !split_words(job, (size_t)size) ||
        dup2(files[FILE_CONTROL], WATCHER_CONTROL) < 0 ||
        dup2(files[FILE_RECORD], WATCHER_RECORD) < 0)
        return false;
    close(files[FILE_CONTROL]);
    close(files[FILE_RECORD]);
    close(socket);
    job->order = files[FILE_ORDER];
    return true;
}

bool next_job_await(struct next_job *job, struct title title, int signals, int64_t wait_ms)
{
    static const char idle[] = WATCHER_NAME "\0idle";
    if (wait_ms <= 0 || drain_signals(signals))
        return false;
    title_set(title, idle, sizeof idle);
    /* The offer comes first, so that it is there when the daemon sees the end. */
    int socket = offer();
    if (socket < 0 || dup2(STDERR_FILENO, WATCHER_RECORD) < 0 ||
        dup2(STDERR_FILENO, WATCHER_CONTROL) < 0)
        return false;
    poll((struct pollfd[]){{socket, POLLIN}, {signals, POLLIN}}, 2, (int)wait_ms);
    if (!take(job, socket))
        return false;
    /* A signal from before the title names this job was not meant for it. */
    drain_signals(signals);
    title_set(title, job->words, (size_t)(job->argv[ARG_ROOM] - job->words));
    return true;
}
