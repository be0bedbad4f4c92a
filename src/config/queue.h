/* The `queue` section of freshet.yaml. */
#pragma once

#include "config/fields.h"

void queue_config_init(struct queue_config *queue);
void queue_config_clear(struct queue_config *queue);
void queue_read(struct reader *reader, const struct tree *section);
