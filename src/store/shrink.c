/* A new database can give back a few pages at a time. One that an earlier release made cannot,
 * until it has been rewritten once. That takes as long as what is left in it, so a large one is
 * rewritten only when it is opened. */
#include "store/shrink.h"

#include "store/jobs.h"
#include "store/state.h"

#define LEAST_FREE_PAGES 256
#define PAGES_AT_ONCE "512"
#define MOST_PAGES_REWRITTEN_WHILE_SERVING 1024
#define INCREMENTAL 2

enum { ALL_PAGES, FREE_PAGES, VACUUM_MODE, FACTS };

static int read_facts(struct store *store, int64_t facts[FACTS], struct error *err)
{
    return store_query(store,
                       "SELECT * FROM pragma_page_count, pragma_freelist_count, pragma_auto_vacuum",
                       NULL, 0, facts, FACTS, err);
}

/* New rows would soon fill less than that. */
static bool is_wasteful(const int64_t facts[FACTS])
{
    return facts[FREE_PAGES] > MAX(LEAST_FREE_PAGES, facts[ALL_PAGES] / 4);
}

/* The copy goes through the WAL, which would otherwise keep a disk full after a failure. */
static int rewrite(struct store *store, struct error *err)
{
    int result = store_execute(store, "PRAGMA auto_vacuum = INCREMENTAL; VACUUM", err);
    store_scrub(store, NULL);
    return result;
}

/* A failure, as on a full disk, leaves the database as it was, which is good enough to start. */
void shrink_prepare(struct store *store)
{
    int64_t facts[FACTS];
    if (read_facts(store, facts, NULL) < 0 || facts[VACUUM_MODE] == INCREMENTAL)
        return;
    if (facts[ALL_PAGES] == 0)
        store_execute(store, "PRAGMA auto_vacuum = INCREMENTAL", NULL);
    else if (is_wasteful(facts))
        rewrite(store, NULL);
}

static int shrink_part(struct store *store, struct error *err)
{
    int64_t facts[FACTS];
    if (read_facts(store, facts, err) < 0)
        return -1;
    if (!is_wasteful(facts))
        return 0;
    if (facts[VACUUM_MODE] == INCREMENTAL)
        return store_execute(store, "PRAGMA incremental_vacuum(" PAGES_AT_ONCE ")", err) < 0 ? -1
                                                                                             : 1;
    if (facts[ALL_PAGES] - facts[FREE_PAGES] > MOST_PAGES_REWRITTEN_WHILE_SERVING)
        return 0;
    return rewrite(store, err) < 0 ? -1 : 1;
}

int store_shrink(struct store *store, struct error *err)
{
    int result = shrink_part(store, err);
    struct store *copy = journal_copy(store);
    if (result != 0 || !copy)
        return result;
    result = shrink_part(copy, err);
    if (result == 0)
        store_scrub(copy, NULL);
    return result;
}
