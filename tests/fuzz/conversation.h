/* Runs one request through a whole provider, with the input in place of the network.
 *
 * The first line is as in cloud_case.h. Each further one answers one HTTP request, in order:
 * "STATUS NAME=VALUE...", a tab, and the body with CR for each LF. Status 0 breaks the exchange
 * off, and after the last line the cloud cannot be reached. */
#pragma once

#include "cloud_case.h"

/* `clouds` and `pools` are YAML. */
void conversation_prepare(const char *clouds, const char *pools);
