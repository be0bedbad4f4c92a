/* The client's side of --each-line. See contract/each_line.h. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/error.h"

/* Adds a {} to a command that would otherwise not get its line. Fails for one that could get it
 * only by way of a shell's parser. */
int submit_lines_place(char ***arguments, struct error *err);
/* Sets the request's "lines", and its "array" to those that are not blank, or comments if they
 * `are_commands`. An "array" that it has already picks among them. `path` may be "-". */
int submit_lines_read(json_t *request, const char *path, bool are_commands, struct error *err);
