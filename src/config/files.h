/* The files that a configuration names. The loader leaves them alone, since a hook needs none. */
#pragma once

#include "config/fields.h"

/* Adds an error for each that this user could not use. */
void files_check(struct reader *reader, const struct tree *root);
