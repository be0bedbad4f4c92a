/* `freshetd --check-clouds`, which `freshet check --cloud` runs. It touches no state. */
#pragma once

#include "base/error.h"

/* Tries every cloud and pool, and prints what is wrong as problems_json() gives it. Fails only if
 * the configuration cannot be loaded. */
int cloud_check_run(const char *config_given, struct error *err);
