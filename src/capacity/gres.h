/* Slurm's generic resources, as nodes offer them and as jobs of any release ask for them. */
#pragma once

#include "base/span.h"

struct gres {
    struct span name;
    struct span type; /* empty for any */
    int64_t count;
    bool understood;
};

/* Takes the next item from a list such as "gres/gpu:a10=2" or "gpu:a10:4(S:0,1),scratch:1G". */
bool gres_next(struct span *list, struct gres *item);
/* How much of what is `wanted` a node's list has. */
int64_t gres_offered(struct span list, const struct gres *wanted);
