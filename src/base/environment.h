/* The variables that this program was started with. */
#pragma once

/* NULL if it is unset or empty. */
const char *environment_get(const char *name);
