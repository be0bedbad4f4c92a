/* Changes one key of freshet.yaml's tree before it is read, for a configuration that is only tried.
 */
#pragma once

#include "config/config.h"
#include "config/tree.h"

/* As a value, it removes the key. */
#define EDIT_REMOVES "none"

struct config_edit {
    /* Such as nodesets.gpu.pools.0.price. A list's items count from 0, and a pool also goes by its
     * name. A * stands for all that are there. */
    const char *key;
    const char *value; /* YAML */
};

/* `original` is what the tree gave before any edit. Adds a problem if the key leads nowhere;
 * whether its last parts are known is left to whoever reads the tree. */
void config_edit_apply(const struct config_edit *edit, struct tree *root,
                       const struct config *original, struct problems *problems);
