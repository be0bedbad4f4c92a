/* Asks NVIDIA's own tool. Each call blocks, so the daemon leaves them to a child. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "machine/gpus.h"

/* What `nvidia-smi -L` prints, as UTF-8; or NULL. The caller frees it. */
char *nvidia_smi_listing(struct error *err);
/* [{"index", "uuid", "bus", "memory_mib"}], where a number that it does not tell is -1; or NULL. */
json_t *nvidia_smi_cards(struct error *err);
/* The same for the processes that compute: [{"uuid", "bus", "pid", "memory_mib", "program"}]. One
 * on a MIG partition has the UUID of its card. */
json_t *nvidia_smi_processes(struct error *err);

/* Gives the node's NVIDIA GPUs what they lack of those cards' UUIDs and memory. */
void nvidia_smi_complete(struct resource_node *node, const json_t *cards);
