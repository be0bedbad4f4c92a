/* Adds freshetd's charges up by job, user, account or nodeset, and prints the sums. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

struct bill;

/* Which of the booting, idle and discarded time the jobs pay for. */
enum bill_sharing { SHARE_NOTHING, SHARE_CAUSED, SHARE_ALL };

/* NULL if `by` is none of those four. It outlives the bill. */
struct bill *bill_new(const char *by, enum bill_sharing sharing);
void bill_free(struct bill *bill);
bool bill_needs_jobs(const struct bill *bill);
bool bill_is_by_job(const struct bill *bill);
bool bill_shares_overhead(const struct bill *bill);
/* Takes in one instance's charges, or a batch of the queue's. */
void bill_add(struct bill *bill, const json_t *charges);
/* After the last of those, and before any of the rest. */
void bill_complete(struct bill *bill);

/* Hours are those for which jobs held GPUs and cores. A bill by nodeset has none. */
enum bill_figures { BILL_MONEY = 1, BILL_HOURS, BILL_BOTH };

/* Each puts the dearest row first. */
void bill_print_table(const struct bill *bill, enum bill_figures figures);
void bill_print_csv(const struct bill *bill, enum bill_figures figures);
/* `object`, to which it adds `by`, `total`, its parts and the hours, with the `rows`. */
void bill_print_json(const struct bill *bill, json_t *object);
