/* A second copy of the queue's jobs, without their commands, in a folder beside state_dir. It is
 * what tells a database that is new, or was restored, what has happened since. */
#pragma once

#include "store/store.h"

struct journal_report {
    const char *folder;        /* NULL if there is none */
    const char *former_folder; /* the last daemon's, if that was another; or NULL */
    bool caught_up;            /* the database was behind */
};

/* Brings the database up to date from the journal, and keeps that from now on. The report lasts as
 * long as the store, and a repeat only returns it. NULL if the database cannot be changed; a
 * journal that is of no use is no failure. */
const struct journal_report *store_open_journal(struct store *store, int64_t now_ms,
                                                struct error *err);
/* Why the journal is not being kept, or NULL. */
const char *store_journal_trouble(struct store *store);
