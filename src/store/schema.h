/* The database's tables, and the way from any older release's to today's. */
#pragma once

#include <sqlite3.h>

#include "base/error.h"

/* Fails if the database is corrupt, newer or someone else's. Writes nothing. */
int schema_check(sqlite3 *db, struct error *err);
/* Applies the missing migrations as one transaction. */
int schema_migrate(sqlite3 *db, struct error *err);
