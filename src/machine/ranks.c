#include "machine/ranks.h"

#include <sys/statvfs.h>

#include "base/each.h"
#include "base/hostlist.h"

#define MISMATCH "the inventory disagrees with the ranks and is ignored: "

static int64_t free_scratch_mib(void)
{
    struct statvfs disk;
    if (statvfs(g_get_tmp_dir(), &disk) < 0)
        return 0;
    return (int64_t)((uint64_t)disk.f_bavail * disk.f_frsize >> 20);
}

static const struct topology *topology_of(struct ranks *ranks, const struct rank_config *configured,
                                          struct problems *problems)
{
    char *key = configured->topology ? configured->topology : "";
    if (!g_hash_table_contains(ranks->topologies, key)) {
        struct error err;
        struct topology *topology = topology_load(configured->topology, &err);
        if (!topology)
            problems_error(problems, configured->line, "%s", err.text);
        g_hash_table_insert(ranks->topologies, key, topology);
    }
    return g_hash_table_lookup(ranks->topologies, key);
}

static void add_rank(struct ranks *ranks, const struct rank_config *configured,
                     struct problems *problems)
{
    const struct topology *topology = topology_of(ranks, configured, problems);
    if (!topology)
        return;
    struct rank *rank = g_new(struct rank, 1);
    *rank = (struct rank){(int)ranks->list->len, configured->line,
                          configured->host ? configured->host : topology->host, topology,
                          configured->scratch_mib};
    if (rank->scratch_mib < 0)
        rank->scratch_mib = topology->saved ? 0 : free_scratch_mib();
    g_ptr_array_add(ranks->list, rank);
}

struct ranks *ranks_load(const GPtrArray *configured, struct problems *problems)
{
    struct ranks *ranks = g_new(struct ranks, 1);
    *ranks = (struct ranks){
        g_ptr_array_new_with_free_func(g_free),
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)topology_free)};
    if (configured->len == 0)
        add_rank(ranks, &(struct rank_config){.scratch_mib = -1}, problems);
    EACH (const struct rank_config, rank, configured)
        add_rank(ranks, rank, problems);
    if (ranks->list->len < MAX(configured->len, 1))
        g_clear_pointer(&ranks, ranks_free);
    return ranks;
}

void ranks_free(struct ranks *ranks)
{
    if (!ranks)
        return;
    g_ptr_array_unref(ranks->list);
    g_hash_table_unref(ranks->topologies);
    g_free(ranks);
}

/* The inventory may leave out the host's domain. */
static void assign(GHashTable *by_host, struct rank *rank, struct problems *problems)
{
    g_autofree char *short_name = g_strndup(rank->host, strcspn(rank->host, "."));
    GPtrArray *on_host = g_hash_table_lookup(by_host, rank->host);
    on_host = on_host ? on_host : g_hash_table_lookup(by_host, short_name);
    if (on_host)
        g_ptr_array_add(on_host, rank);
    else
        problems_error(problems, rank->line,
                       MISMATCH "rank %d is on %s, which is not declared; add it to `hosts`",
                       rank->number, rank->host);
}

static void compare_count(const struct inventory_config *declared, const struct rank *rank,
                          const char *what, int stated, int found, struct problems *problems)
{
    if (stated && stated != found)
        problems_error(problems, declared->line,
                       MISMATCH "%s is declared with %d %s, but rank %d has %d; make them agree",
                       rank->host, stated, what, rank->number, found);
}

static void compare(const struct inventory_config *declared, GHashTable *by_host,
                    struct problems *problems)
{
    g_autoptr(GPtrArray) absent = g_ptr_array_new();
    EACH (char, host, declared->hosts) {
        const GPtrArray *on_host = g_hash_table_lookup(by_host, host);
        if (on_host->len == 0)
            g_ptr_array_add(absent, host);
        EACH (const struct rank, rank, on_host) {
            compare_count(declared, rank, "sockets", declared->sockets, rank->topology->packages,
                          problems);
            compare_count(declared, rank, "cpus (cores)", declared->cpus,
                          (int)rank->topology->core_cpus->len, problems);
        }
    }
    if (absent->len > 0) {
        g_autofree char *hosts = hostlist_compress(absent);
        problems_error(problems, declared->line,
                       MISMATCH "no rank is on %.200s; add ranks, or correct `hosts`", hosts);
    }
}

GHashTable *ranks_match(const struct ranks *ranks, const GPtrArray *inventory,
                        struct problems *problems)
{
    int errors_before = problems->error_count;
    g_autoptr(GHashTable) by_host =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_ptr_array_unref);
    EACH (const struct inventory_config, declared, inventory)
        EACH (char, host, declared->hosts)
            g_hash_table_insert(by_host, host, g_ptr_array_new());
    EACH (struct rank, rank, ranks->list)
        assign(by_host, rank, problems);
    EACH (const struct inventory_config, declared, inventory)
        compare(declared, by_host, problems);
    return problems->error_count == errors_before ? g_steal_pointer(&by_host) : NULL;
}
