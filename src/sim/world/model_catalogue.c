#include "sim/world/model_catalogue.h"

#include "base/each.h"

bool model_catalogue_serves(enum cloud_op op)
{
    return op >= CLOUD_TYPES && op <= CLOUD_RESERVATION;
}

static void tell_reservation(const struct model_cloud *cloud, const struct model_type *type,
                             struct cloud_reservation *told)
{
    int64_t wall_ms = cloud->timeline->now_ms + cloud->timeline->wall_offset_ms;
    if (!type->reservation.total)
        return;
    *told = type->reservation;
    told->state = wall_ms < told->start_ms                  ? RESERVATION_COMING
                  : told->end_ms && wall_ms >= told->end_ms ? RESERVATION_OVER
                                                            : RESERVATION_ACTIVE;
    told->free = told->total - type->in_use;
}

void model_catalogue_serve(struct model_cloud *cloud, const struct cloud_request *request,
                           struct cloud_reply *reply)
{
    cloud->catalogue_calls++;
    if (cloud->catalogue_refusal) {
        cloud_reply_fail(reply, cloud->catalogue_refusal, "Refused", "the model cloud says no");
        return;
    }
    EACH (char, name, request->pool->types) {
        const struct model_type *type = model_cloud_type(cloud, name);
        if (request->op == CLOUD_SPOT_PRICES && type->spot_price_micros)
            cloud_prices_add(reply->prices, name, NULL, type->spot_price_micros);
        if (request->op == CLOUD_QUOTAS && cloud->tells_quotas)
            cloud_quotas_add(reply->quotas, (struct cloud_quota){name, name, "vCPUs", MODEL_VCPUS,
                                                                 (int64_t)type->quota * MODEL_VCPUS,
                                                                 QUOTA_UNKNOWN});
        if (request->op == CLOUD_RESERVATION)
            tell_reservation(cloud, type, &reply->reservation);
    }
}
