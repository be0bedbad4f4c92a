/* The daemon's half of `freshet types --update`. */
#pragma once

#include "base/error.h"

/* Prints {"problems": [...], "saved": the new content of the types' file}, and writes nothing. What
 * cannot be fetched is taken from the file as it is. */
int types_fetch_run(const char *config_given, struct error *err);
