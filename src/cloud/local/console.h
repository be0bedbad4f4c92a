/* A local instance's console: what its process, and the slurmd under it, have written. */
#pragma once

#include "contract/cloud_io.h"

/* Sets the reply's console, or its error. */
void local_console_read(const char *folder, const char *id, struct cloud_reply *reply);
