/* Without a terminal, the job gets this process's own streams, so nothing is copied. */
#include "cli/queue/attend.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/queue/terminal.h"

#define INSISTENCE_MS SECOND_MS /* a second interrupt so soon ends the job */

enum { POLLED_LIFELINE, POLLED_LISTENER, POLLED_SIGNALS, POLLED_TERMINAL };

struct visit {
    struct attendance *attendance;
    int lifeline;
    int signals;
    struct terminal *terminal;
    int64_t interrupted_ms;
};

/* One that is ignored, as under nohup, stays so. */
static sigset_t heeded_signals(void)
{
    static const int heeded[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
                                 SIGUSR1, SIGUSR2, SIGCONT, SIGWINCH};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < G_N_ELEMENTS(heeded); i++) {
        struct sigaction action;
        if (sigaction(heeded[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&set, heeded[i]);
    }
    return set;
}

static void end_job(struct visit *visit, int signal)
{
    if (!visit->attendance->stopped_by)
        visit->attendance->stopped_by = signal;
    shutdown(visit->lifeline, SHUT_WR);
}

static void take_signal(struct visit *visit)
{
    struct signalfd_siginfo taken;
    if (read(visit->signals, &taken, sizeof taken) != sizeof taken)
        return;
    unsigned char signal = (unsigned char)taken.ssi_signo;
    int64_t now_ms = clock_now().mono_ms;
    bool insists = signal == SIGINT && now_ms - visit->interrupted_ms < INSISTENCE_MS;
    if (signal == SIGINT)
        visit->interrupted_ms = now_ms;
    if (signal == SIGHUP || signal == SIGTERM || insists)
        end_job(visit, signal);
    else if (signal != SIGWINCH && signal != SIGCONT)
        send(visit->lifeline, &signal, 1, MSG_NOSIGNAL | MSG_DONTWAIT);
    else if (visit->terminal)
        terminal_refresh(visit->terminal);
}

static int give_streams(struct visit *visit, int connection, struct error *err)
{
    const struct attendance *attendance = visit->attendance;
    bool in_background = terminal_is_in_background();
    if (attendance->wants_terminal && !in_background && isatty(STDIN_FILENO) &&
        isatty(STDOUT_FILENO)) {
        visit->terminal = terminal_open(err);
        if (!visit->terminal)
            return -1;
    }
    int null = open("/dev/null", O_RDWR | O_CLOEXEC), streams[STANDARD_STREAMS];
    for (int i = 0; i < STANDARD_STREAMS; i++) {
        /* From the background, the job would take keys that are meant for another command. */
        bool is_void = i == STDIN_FILENO ? in_background : attendance->discards_output;
        streams[i] = is_void                        ? null
                     : visit->terminal && isatty(i) ? terminal_job_side(visit->terminal)
                                                    : i;
    }
    int result = attachment_send_streams(connection, streams, visit->terminal != NULL);
    /* If the job has ended just now, its watcher tells why. */
    if (result < 0 && errno != EPIPE && errno != ECONNRESET)
        error_set(err, ERROR_SYSTEM, "cannot give the job its streams: %s", g_strerror(errno));
    else
        result = 0;
    close(null);
    return result;
}

static int greet_job(struct visit *visit, struct error *err)
{
    int connection = attachment_accept(visit->attendance->listener);
    if (connection < 0)
        return 0;
    int result = give_streams(visit, connection, err);
    visit->attendance->attached = result == 0;
    close(connection);
    return result;
}

static int serve(struct visit *visit, struct error *err)
{
    struct attendance *attendance = visit->attendance;
    for (;;) {
        struct pollfd files[POLLED_TERMINAL + TERMINAL_POLLED] = {
            {visit->lifeline, POLLIN},
            {attendance->attached ? -1 : attendance->listener, POLLIN},
            {visit->signals, POLLIN},
        };
        if (visit->terminal)
            terminal_fill_poll(visit->terminal, files + POLLED_TERMINAL);
        if (poll(files, visit->terminal ? G_N_ELEMENTS(files) : POLLED_TERMINAL, -1) < 0)
            continue;
        if (files[POLLED_LIFELINE].revents) {
            recv(visit->lifeline, attendance->end, sizeof attendance->end - 1, 0);
            return 0;
        }
        if (files[POLLED_SIGNALS].revents)
            take_signal(visit);
        if (visit->terminal && !terminal_relay(visit->terminal, files + POLLED_TERMINAL))
            end_job(visit, SIGHUP);
        if (files[POLLED_LISTENER].revents && greet_job(visit, err) < 0)
            return -1;
    }
}

int attend(struct attendance *attendance, int lifeline, struct error *err)
{
    sigset_t heeded = heeded_signals(), usual;
    struct visit visit = {attendance, lifeline, signalfd(-1, &heeded, SFD_CLOEXEC),
                          .interrupted_ms = -INSISTENCE_MS};
    if (visit.signals < 0)
        return error_set(err, ERROR_SYSTEM, "cannot take signals: %s", g_strerror(errno));
    attendance->attached = false;
    memset(attendance->end, 0, sizeof attendance->end);
    sigprocmask(SIG_BLOCK, &heeded, &usual);
    int result = serve(&visit, err);
    terminal_close(visit.terminal);
    close(visit.signals);
    sigprocmask(SIG_SETMASK, &usual, NULL);
    return result;
}
