#pragma once

#include <jansson.h>

/* The table of `freshet instances`. `blank` stands for a null. */
void instances_print(const json_t *instances, const char *blank);
