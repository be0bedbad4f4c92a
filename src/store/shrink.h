/* Gives the space of deleted rows back to the file system. */
#pragma once

#include "store/store.h"

/* Does a part of that, in the database or its journal. Returns 1 if there may be more to do, or 0,
 * or -1. The file is cut at the next checkpoint, such as store_scrub() makes. */
int store_shrink(struct store *store, struct error *err);
