/* freshet links neither an HTTP client nor hwloc, so the freshetd beside it does such work. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* Runs `freshetd ERRAND [OPTION VALUE]`, without the last two if `value` is NULL. Returns the
 * object that it prints, which has "problems", or NULL with `err` set. */
json_t *errand_run(const char *errand, const char *option, const char *value, struct error *err);
