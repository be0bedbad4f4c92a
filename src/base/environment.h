/* This program's variables, and lists of them for another. */
#pragma once

#include <stdint.h>

/* NULL if it is unset or empty. */
const char *environment_get(const char *name);
/* `*list` is as from g_get_environ(). A NULL `value` changes nothing. */
void environment_put(char ***list, const char *name, const char *value);
void environment_put_number(char ***list, const char *name, int64_t value);
