/* Adds charges up to the lines of a bill. A report by job can have a million, so a line is small
 * and shares its texts. */
#pragma once

#include <glib.h>
#include <jansson.h>

#include "capacity/ledger.h"

enum line_detail { LINE_NAME, LINE_USER, LINE_ACCOUNT, LINE_DETAILS };

struct figures {
    int64_t part_micros[LIFE_PARTS];
    int64_t gpu_ms; /* for how long, times how many, as is the next */
    int64_t core_ms;
};

struct bill_line {
    const char *key;
    const char *details[LINE_DETAILS]; /* these and the next two are set only for a job */
    int64_t start_s;                   /* of its first run in the report */
    int restarts;                      /* -1 if that was not recorded */
    struct figures figures;
};

/* Of one run's share of one instance, as the daemon sends it. */
struct figures figures_of_run(const json_t *run);
void figures_add(struct figures *sum, const struct figures *more);
int64_t figures_cost(const struct figures *figures);
const char *line_detail_name(enum line_detail detail);

struct bill_lines;

struct bill_lines *bill_lines_new(void);
void bill_lines_free(struct bill_lines *lines);
/* Adds to the one line with that key; NULL is "(none)". */
void bill_lines_charge(struct bill_lines *lines, const char *key, const struct figures *figures);
/* Adds to the line of the run's job. */
void bill_lines_add_run(struct bill_lines *lines, const json_t *run);
/* After the last of those: struct bill_line, the dearest first. It lasts as long as `lines`.
 * Unless `rest` is NULL, the lines share it in proportion to their costs, which are not all 0. */
const GArray *bill_lines_finish(struct bill_lines *lines, const struct figures *rest);
