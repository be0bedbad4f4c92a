/* The queue's part of `freshet status`. */
#pragma once

#include <jansson.h>

void queue_status_print(const json_t *queue);
