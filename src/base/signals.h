/* Signals as people name them. */
#pragma once

#include "base/error.h"

/* Of USR1, SIGusr1 or 10: the number, or -1. */
int signal_parse(const char *text, struct error *err);
/* Such as "USR1"; NULL if it has only a number. */
const char *signal_name(int number);
