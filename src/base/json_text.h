/* Reads JSON from outside. Two bytes of it can take a hundred times that once parsed, so values are
 * counted before anything is allocated. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/span.h"

#define JSON_MAX_DEPTH 64
#define JSON_REQUEST_VALUES 1000    /* in what any user may send */
#define JSON_PAGE_VALUES 300000     /* in one reply of a cloud */
#define JSON_CLUSTER_VALUES 2000000 /* in a document about every node or job */

/* An object or an array with no key twice, after any byte order mark. Otherwise NULL, with `err`
 * giving the cause and never quoting the text, which may be secret. */
json_t *json_text_parse(struct span text, size_t max_values, struct error *err);
