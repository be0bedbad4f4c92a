/* Boots that fail: how that is learnt, the evidence, and the instance that is kept to log in to.
 * What an instance wrote leaves this folder only in its own rows and in report/boot_log.c. */
#pragma once

#include "engine/boot_failure.h"
#include "engine/core.h"

struct failed_boot {
    OWNED_BY(boots) struct {
        struct failed_boot_row row;
        struct pool *pool; /* NULL if it has left the configuration */
        bool dirty;
        bool stored;
        bool sampled; /* this engine has asked for its console */
    };
};

enum console_purpose { CONSOLE_AS_EVIDENCE, CONSOLE_AS_PROOF, CONSOLE_ON_REQUEST };

struct console_read {
    OWNED_BY(boots) struct {
        enum console_purpose purpose;
        struct cloud *cloud;
        char *id;
        struct boot_report *claim; /* what the console is to bear out */
        int64_t asked_ms;
        bool sent;
        int64_t answered_ms;
        char *text; /* once it is answered, this or the next is set */
        char *error;
    };
};

struct boots {
    OWNED_BY(boots) struct {
        GPtrArray *failures; /* struct failed_boot, oldest first */
        GPtrArray *reads;    /* struct console_read */
    };
};

/* failed_boot.c */
void boots_create(struct engine *engine);
void boots_destroy(struct engine *engine);
void failed_boot_restore(struct engine *engine, const struct failed_boot_row *row);
/* The instance has just been discarded for that. `message` is for anyone to read. */
void failed_boot_note(struct engine *engine, struct instance *instance, const struct node *node,
                      const char *code, const char *message);
void boot_succeeded(struct engine *engine, struct instance *instance);
struct failed_boot *failed_boot_of(const struct engine *engine, const struct cloud *cloud,
                                   const char *id);
/* The pool's latest, if that is recent and no boot has gone well since; else NULL. */
const struct failed_boot *pool_failing_boot(const struct engine *engine, const struct pool *pool);
void failed_boots_mark_unsaved(struct engine *engine);
void failed_boots_save(struct engine *engine);

/* boot_report.c */
struct boot_report *boot_report_copy(const struct boot_report *report);
void boot_report_free(struct boot_report *report);
/* The instance itself has made this report. */
void boot_report_accept(struct engine *engine, struct instance *instance,
                        const struct boot_report *report);
/* Whether it has reported, and a view from since then could have shown a job there. */
bool boot_report_is_checked(struct engine *engine, const struct instance *instance);
/* A new view shows that the node, whose instance has reported, has not registered. */
void boot_report_judge(struct engine *engine, struct node *node);

/* console.c */
void console_read_free(struct console_read *read);
/* Returns false, and asks nothing, if the cloud has too many such questions open. */
bool console_ask_as_evidence(struct engine *engine, const struct instance *instance);
bool console_takes_claim(const struct engine *engine, const struct cloud *cloud);
void console_ask_as_proof(struct engine *engine, const struct instance *instance,
                          const struct boot_report *claim);
/* The read that serves an administrator who asked then; a new one if there is none. */
const struct console_read *
console_ask_on_request(struct engine *engine, const struct instance *instance, int64_t asked_ms);
void consoles_read_if_due(struct engine *engine);

/* keep.c */
/* The instance has just been discarded for a failed boot. */
void keep_if_wanted(struct engine *engine, struct instance *instance);
/* After the plan, which shows whether their money is needed. */
void kept_release_due(struct engine *engine);
