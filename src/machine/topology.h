/* One machine's hardware, from hwloc. */
#pragma once

#include "base/error.h"
#include "machine/gpus.h"

struct topology {
    char *host;
    bool saved;    /* it was read from a file named in the configuration */
    bool bindable; /* its cores are this machine's */
    int packages;
    GPtrArray *core_cpus; /* char *: each core's hardware threads, as "0,32"; at least one core */
    int64_t memory_mib;
    GPtrArray *gpus; /* struct found_gpu, by vendor and index, whether or not a variable hides it */
    GPtrArray *warnings; /* char * */
};

/* Reads the XML file at `path`, or with NULL what this process may use of this machine. */
struct topology *topology_load(const char *path, struct error *err);
/* Accepts NULL. */
void topology_free(struct topology *topology);
