/* Draws the use of the machine and the length of the queue over time. */
#pragma once

#include <stdio.h>

#include "sim/trace/replay.h"

/* Writes SVG, with a line in each panel for each of `replays` (struct replay). */
void plot_write(FILE *out, const char *title, const struct trace *trace,
                const struct replay_machine *machine, const GPtrArray *replays);
