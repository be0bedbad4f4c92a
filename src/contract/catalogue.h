/* What a cloud says of a pool beside its instances: prices, quotas and a reservation. */
#pragma once

#include "config/instance_type.h"

/* For an instance-hour. */
struct cloud_price {
    char *type;
    char *zone; /* in the terms of cloud_request.zone; NULL for the highest of any */
    int64_t micros;
};

#define QUOTA_UNKNOWN INT64_C(-1)

/* One limit on one of the pool's types. Each type has at least one, if only with no `limit`. */
struct cloud_quota {
    char *type;
    char *name;    /* what follows "the quota for"; no other of the cloud's has the same */
    char *unit;    /* such as "vCPUs" */
    int64_t each;  /* that one instance takes */
    int64_t limit; /* or QUOTA_UNKNOWN, as is the next */
    int64_t used;  /* by anyone in the account */
};

enum reservation_state {
    RESERVATION_UNKNOWN,
    RESERVATION_COMING,
    RESERVATION_ACTIVE,
    RESERVATION_OVER, /* or cancelled, or never granted */
};

/* Times are by the cloud's wall clock, and 0 if there is none. */
struct cloud_reservation {
    enum reservation_state state;
    char *id;
    int64_t start_ms;
    int64_t end_ms;
    int64_t reclaim_ms; /* when the cloud begins to end its instances; 0 if they outlive it */
    int total;
    int free;
};

GPtrArray *cloud_prices_new(void);
void cloud_prices_add(GPtrArray *prices, const char *type, const char *zone, int64_t micros);
/* The highest that holds for the type in the zone, or PRICE_UNSET. NULL stands for any. */
int64_t cloud_prices_find(const GPtrArray *prices, const char *type, const char *zone);

GPtrArray *cloud_quotas_new(void);
/* Copies its text. A figure out of any real range becomes unknown. */
void cloud_quotas_add(GPtrArray *quotas, struct cloud_quota quota);
/* The most instances that the limits allow at once, with nothing else running; else UNLIMITED.
 * `*binding`, unless that is NULL, is set to the one that says most of it. */
int cloud_quotas_ceiling(const GPtrArray *quotas, const struct cloud_quota **binding);
/* "needs 240 vCPUs; the quota for on-demand P instances is 120". The caller frees it. */
char *cloud_quota_arithmetic(const struct cloud_quota *quota, int instances);

void cloud_reservation_copy(struct cloud_reservation *to, const struct cloud_reservation *from);
/* As the JSON interface spells it. */
const char *reservation_state_name(enum reservation_state state);
