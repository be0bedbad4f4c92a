/* The job's side stays open here too, so a job that closes it is not taken to have ended. Keys wait
 * in a buffer for a job that does not read, so that its output still flows. */
#include "cli/queue/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#define CHUNK_BYTES 16384

enum { POLLED_KEYS, POLLED_JOB };

struct terminal {
    int master;
    int job_side;
    struct termios usual;
    char keys[CHUNK_BYTES];
    size_t key_count;
    bool gone;
};

bool terminal_is_in_background(void)
{
    pid_t foreground = isatty(STDIN_FILENO) ? tcgetpgrp(STDIN_FILENO) : -1;
    return foreground > 0 && foreground != getpgrp();
}

void terminal_refresh(const struct terminal *terminal)
{
    struct termios raw = terminal->usual;
    struct winsize size;
    cfmakeraw(&raw);
    tcsetattr(STDIN_FILENO, TCSANOW, &raw);
    if (ioctl(STDIN_FILENO, TIOCGWINSZ, &size) == 0)
        ioctl(terminal->master, TIOCSWINSZ, &size);
}

struct terminal *terminal_open(struct error *err)
{
    struct terminal *terminal = g_new0(struct terminal, 1);
    int master = terminal->master = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    const char *name =
        master >= 0 && grantpt(master) == 0 && unlockpt(master) == 0 ? ptsname(master) : NULL;
    terminal->job_side = name ? open(name, O_RDWR | O_NOCTTY | O_CLOEXEC) : -1;
    if (terminal->job_side >= 0 && tcgetattr(STDIN_FILENO, &terminal->usual) == 0 &&
        tcsetattr(terminal->job_side, TCSANOW, &terminal->usual) == 0) {
        terminal_refresh(terminal);
        return terminal;
    }
    error_set(err, ERROR_SYSTEM, "cannot make a terminal for the job: %s", g_strerror(errno));
    if (terminal->job_side >= 0)
        close(terminal->job_side);
    if (master >= 0)
        close(master);
    g_free(terminal);
    return NULL;
}

/* False if the job had printed nothing. */
static bool show_output(struct terminal *terminal)
{
    char bytes[CHUNK_BYTES];
    ssize_t size = read(terminal->master, bytes, sizeof bytes);
    for (ssize_t shown = 0; shown < size && !terminal->gone;) {
        ssize_t count = write(STDOUT_FILENO, bytes + shown, size - shown);
        if (count >= 0)
            shown += count;
        else if (errno == EAGAIN || errno == EINTR)
            poll(&(struct pollfd){STDOUT_FILENO, POLLOUT}, 1, -1);
        else
            terminal->gone = true;
    }
    return size > 0;
}

void terminal_close(struct terminal *terminal)
{
    if (!terminal)
        return;
    close(terminal->job_side);
    while (show_output(terminal) && !terminal->gone)
        continue;
    close(terminal->master);
    tcsetattr(STDIN_FILENO, TCSANOW, &terminal->usual);
    g_free(terminal);
}

int terminal_job_side(const struct terminal *terminal)
{
    return terminal->job_side;
}

void terminal_fill_poll(const struct terminal *terminal, struct pollfd files[TERMINAL_POLLED])
{
    bool takes_keys = !terminal->gone && terminal->key_count < sizeof terminal->keys;
    files[POLLED_KEYS] = (struct pollfd){takes_keys ? STDIN_FILENO : -1, POLLIN};
    files[POLLED_JOB] =
        (struct pollfd){terminal->master, POLLIN | (terminal->key_count ? POLLOUT : 0)};
}

bool terminal_relay(struct terminal *terminal, const struct pollfd files[TERMINAL_POLLED])
{
    if (files[POLLED_KEYS].revents) {
        ssize_t count = read(STDIN_FILENO, terminal->keys + terminal->key_count,
                             sizeof terminal->keys - terminal->key_count);
        terminal->gone |= count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR);
        terminal->key_count += MAX(count, 0);
    }
    ssize_t taken =
        terminal->key_count ? write(terminal->master, terminal->keys, terminal->key_count) : 0;
    if (taken > 0) {
        terminal->key_count -= taken;
        memmove(terminal->keys, terminal->keys + taken, terminal->key_count);
    }
    if (files[POLLED_JOB].revents)
        show_output(terminal);
    return !terminal->gone;
}
