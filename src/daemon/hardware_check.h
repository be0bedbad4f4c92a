/* `freshetd --check-hardware`, which `freshet resources` and `freshet check` run. It touches no
 * state. */
#pragma once

#include "base/error.h"

/* Prints problems_json()'s object, with inventory_json()'s under "resources" if every topology
 * could be read. A `topology` file stands in for the configuration. Fails only if that cannot be
 * loaded. */
int hardware_check_run(const char *config_given, const char *topology, struct error *err);
