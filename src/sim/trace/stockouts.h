/* A list of times when pools were out of capacity or took instances back, read from CSV. */
#pragma once

#include "config/config.h"
#include "sim/trace/trace.h"
#include "sim/whatif/outage.h"

#define STOCKOUTS_MAX_ROWS 100000

enum pool_trait {
    TRAIT_NODESET,
    TRAIT_POOL,
    TRAIT_CLOUD,
    TRAIT_TYPE,
    TRAIT_ZONE,
    TRAIT_MARKET,
    POOL_TRAITS,
};

struct stockout {
    struct outage outage;            /* with neither nodeset nor pool */
    const char *traits[POOL_TRAITS]; /* its pools have all of these that are not NULL */
    int64_t line;
    bool matched; /* stockouts_expand() has found it a pool */
};

struct stockouts {
    GArray *rows;     /* struct stockout */
    GPtrArray *notes; /* char * */
    GStringChunk *strings;
};

struct stockouts *stockouts_new(void);
/* As trace_parse() and trace_read(). */
struct stockouts *stockouts_parse(const char *text, size_t length, enum date_order order,
                                  struct error *err);
struct stockouts *stockouts_read(const char *path, enum date_order order, struct error *err);
void stockouts_free(struct stockouts *stockouts);

/* Adds to `outages` a struct outage for each pool of each row. Their names are the config's. */
void stockouts_expand(struct stockouts *stockouts, const struct config *config, GArray *outages);
/* Fails for the first row that no expansion has matched, with what `config` has instead. */
int stockouts_check_pools(const struct stockouts *stockouts, const struct config *config,
                          struct error *err);
/* Fails if no row falls within the trace, which has a job, and adds a note if some do not. */
int stockouts_check_times(struct stockouts *stockouts, const struct trace *trace,
                          struct error *err);
