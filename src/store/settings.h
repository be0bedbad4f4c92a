/* The settings that the daemon keeps beside the engine's. */
#pragma once

#include "store/store.h"

/* Those whose names begin with `prefix`, as struct row *. */
GPtrArray *store_read_settings(struct store *store, const char *prefix, struct error *err);
