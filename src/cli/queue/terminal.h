/* A pseudo-terminal for a job, joined to the terminal of this process. */
#pragma once

#include <poll.h>
#include <stdbool.h>

#include "base/error.h"

#define TERMINAL_POLLED 2

struct terminal;

/* Whether standard input is a terminal that some other command has at the moment. */
bool terminal_is_in_background(void);

/* Puts this process's terminal in raw mode, until it is closed. */
struct terminal *terminal_open(struct error *err);
/* Shows what the job has still printed, and restores the mode. Accepts NULL. */
void terminal_close(struct terminal *terminal);

/* The descriptor for the job. */
int terminal_job_side(const struct terminal *terminal);
/* After a resize or a suspension. */
void terminal_refresh(const struct terminal *terminal);

void terminal_fill_poll(const struct terminal *terminal, struct pollfd files[TERMINAL_POLLED]);
/* Moves what those have ready. False once this process's terminal has gone. */
bool terminal_relay(struct terminal *terminal, const struct pollfd files[TERMINAL_POLLED]);
