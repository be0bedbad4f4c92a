/* A budget of requests a second. OCI publishes no limits, so it halves when OCI throttles, and
 * creeps back. Times are monotonic. */
#pragma once

#include <stdint.h>

struct oci_pace {
    double per_second;
    double saved; /* requests that may go at once */
    int64_t counted_ms;
    int64_t slowed_ms;
};

struct oci_pace oci_pace_new(int64_t now_ms);
/* Spends one request and returns 0, or else returns how long to wait for one. */
int64_t oci_pace_take(struct oci_pace *pace, int64_t now_ms);
void oci_pace_throttled(struct oci_pace *pace, int64_t now_ms);
void oci_pace_served(struct oci_pace *pace);
