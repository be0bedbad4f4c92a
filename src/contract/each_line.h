/* How a line of --each-line reaches its task. Task N has line N, which is word N of the command's
 * `lines`, counted from 1. */
#pragma once

#include <stdbool.h>

#include "contract/rows.h"

#define LINE_VARIABLE "FRESHET_LINE"
#define LINE_PLACE "{}"

/* Whether `program` is the name or path of a shell. */
bool is_shell(const char *program);
/* The position of the argument that a shell is to run, as after `sh -c`; or -1. */
int each_line_find_script(const char *const *arguments);
/* Makes the command that of one task: the line is in its environment, and in place of each {} that
 * no shell would read. The row must own its texts. */
void each_line_apply(struct command_row *command, const char *line);
