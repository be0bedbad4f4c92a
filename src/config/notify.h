/* The `notify` section: who is told of which events. */
#pragma once

#include "base/error.h"
#include "config/fields.h"

#define MAX_RECEIVERS 16

void notify_read(struct reader *reader, const struct tree *list);
void receiver_config_free(void *data);

/* The URL that a `url_file` holds. The caller frees it. An error quotes nothing of the file. */
char *notify_read_url(const char *path, struct error *err);
