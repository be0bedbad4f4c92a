/* The GPUs that this process can open, as their kernel drivers list them. The PCI tree cannot tell:
 * it also shows cards that have no driver, or that belong to another container. */
#pragma once

#include <jansson.h>

#include "machine/gpus.h"

/* Both add struct found_gpu in the order of their indices, with no near cores, and return how many
 * devices they left out because this process cannot open them. `root` is normally "/". */
int nvidia_find_gpus(const char *root, GPtrArray *gpus, GPtrArray *warnings);
int amd_find_gpus(const char *root, GPtrArray *gpus);

/* The processes that have memory on those GPUs of AMD: [{"index", "pid", "memory_mib"}]. */
json_t *amd_find_processes(const char *root);
