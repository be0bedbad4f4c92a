/* A snapshot in Prometheus's text format. The series grow with pools, never with nodes, jobs
 * or users. docs/monitoring.md lists them. */
#pragma once

#include <jansson.h>

/* The caller frees it. */
char *metrics_format(const json_t *snapshot);
