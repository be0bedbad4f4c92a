/* What the engine hears of boots that fail, and shows administrators of them. The driver passes a
 * report's output and a console through boot_output_clean() before the engine gets them. */
#pragma once

#include "engine/engine.h"

/* How long the cloud may take over a console: before a termination, and for an administrator. */
#define CONSOLE_WAIT_MS (20 * SECOND_MS)
#define ASKED_CONSOLE_WAIT_MS (45 * SECOND_MS)
#define MAX_FAILED_BOOTS 100 /* on record */

/* engine_identify() for a boot script that asks again before it starts slurmd. */
enum identity engine_identify_for_setup(struct engine *engine, const char *id, const char *address,
                                        const char **node);

struct boot_report {
    char *step;
    int status;
    char *output;
    char *proof; /* a random word that the instance also wrote to its console; or NULL */
};

enum report_answer {
    REPORT_WANTED,  /* the engine takes it, and it is to be sent again */
    REPORT_PENDING, /* it is to be sent again */
    REPORT_DONE,    /* the instance is discarded */
    REPORT_REFUSED, /* that instance is not booting, or the sender is another and has no proof */
};

/* For a report that came from `address`. It speaks of `id`, or with NULL of the instance at that
 * address. This needs no output yet, so that repeats and forgeries cost little. */
enum report_answer engine_boot_report_answer(struct engine *engine, const char *id,
                                             const char *address, const struct boot_report *report);
/* Copies a report that is wanted. The engine then needs a step. */
void engine_boot_report(struct engine *engine, const char *id, const char *address,
                        const struct boot_report *report, struct moment now);

/* A new object with `boot_log` and `boot_instance`, from the pool's latest failed boot that left
 * any output; or NULL. */
json_t *engine_boot_log(const struct engine *engine, const char *nodeset, const char *pool);

/* For a request about a node or an instance that came at `asked`. Sets `*result` to a new object,
 * as `freshet console --json` prints it, or to NULL until the cloud has answered: call it again
 * after each step. Returns 1 if the engine needs a step for it. */
int engine_console(struct engine *engine, const char *name, struct moment asked, struct moment now,
                   json_t **result, struct error *err);
