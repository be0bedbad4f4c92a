/* How long each nodeset's instances take to come up in a replay. */
#pragma once

#include "base/error.h"
#include "config/config.h"

/* --boot counts before what was measured, and its time for one nodeset before its time for all. */
struct boot_times {
    int64_t for_all_ms;   /* -1 if not given */
    GHashTable *given;    /* a nodeset's name -> int64_t * */
    GHashTable *measured; /* a nodeset's name -> GArray of int64_t, in no order */
};

/* `words` may be NULL. */
struct boot_times *boot_times_parse(char **words, struct error *err);
void boot_times_free(struct boot_times *times);
void boot_times_measure(struct boot_times *times, const char *nodeset, int64_t boot_ms);
/* Fails if --boot names a nodeset that the configuration lacks. */
int boot_times_check(const struct boot_times *times, const struct config *config,
                     struct error *err);
int64_t boot_times_of(const struct boot_times *times, const char *nodeset);
/* Adds a note (char *) for the times that were not given. */
void boot_times_note(const struct boot_times *times, const struct config *config, GPtrArray *notes);
