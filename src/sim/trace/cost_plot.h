/* Draws what each of several replays cost against how long its jobs waited. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct cost_point {
    const char *label;
    int64_t cost_micros;
    double wait_s;
    bool ran_fewer; /* jobs than another did */
};

/* Writes SVG. There is at least one point. */
void cost_plot_write(FILE *out, const char *title, const struct cost_point *points, int count);
