/* What the plots share. Private to src/sim/trace. */
#pragma once

#include <stdio.h>

#define SVG_LEFT 70

/* Opens the picture, with its title at the top. */
void svg_begin(FILE *out, const char *title, int width, int height);
void svg_text(FILE *out, double x, double y, const char *attributes, const char *text);
/* 1, 2 or 5 times a power of ten, such that `range` takes at most `most` steps; 1 at the least. */
double svg_round_step(double range, int most);

struct svg_time_unit {
    const char *name; /* such as "Hours" */
    double s;
};

/* The one for an axis of that length. */
struct svg_time_unit svg_time_unit(double range_s);
