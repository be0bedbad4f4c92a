/* A typed loop over a GPtrArray: EACH (struct node, node, nodes) { ... } */
#pragma once

#include <glib.h>

/* The array may grow meanwhile, but not shrink. The inner loop only declares the item; `break`
 * leaves `go` at 0, which ends the outer one too. */
#define EACH(type, item, array) \
    for (guint item##_at = 0, item##_go = 1; item##_go && item##_at < (array)->len; item##_at++) \
        for (type *item = (item##_go = 0, (array)->pdata[item##_at]); !item##_go; item##_go = 1)
