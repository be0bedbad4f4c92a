/* The pool's capacity reservation or Capacity Block, which its template may name for it. */
#include "cloud/ec2/form.h"
#include "cloud/ec2/lookup.h"

/* How long before a block's end EC2 begins to terminate its instances. */
#define RECLAIM_LEAD_MS (30 * MINUTE_MS)
#define ULTRASERVER_RECLAIM_LEAD_MS HOUR_MS

static enum reservation_state state_of(const char *state)
{
    static const char *const coming[] = {"scheduled", "pending", "payment-pending",
                                         "assessing", "delayed", NULL};
    static const char *const over[] = {"expired",        "cancelled",   "failed",
                                       "payment-failed", "unsupported", NULL};
    if (!state)
        return RESERVATION_UNKNOWN;
    return g_str_equal(state, "active")     ? RESERVATION_ACTIVE
           : g_strv_contains(coming, state) ? RESERVATION_COMING
           : g_strv_contains(over, state)   ? RESERVATION_OVER
                                            : RESERVATION_UNKNOWN;
}

static void on_reservation(struct ec2_call *call, const struct cloud_error *error)
{
    const struct ec2_lookup *lookup = call->state;
    if (error || lookup->records->len != 1) {
        ec2_call_end(call, error);
        return;
    }
    const struct ec2_record *record = lookup->records->pdata[0];
    const char *type = record->facts[FACT_TYPE] ? record->facts[FACT_TYPE] : "";
    struct cloud_reservation reservation = {
        .state = state_of(record->facts[FACT_STATE]),
        .id = record->facts[FACT_ID],
        .start_ms = ec2_record_time_ms(record, FACT_START),
        .end_ms = ec2_record_time_ms(record, FACT_END),
        .total = ec2_record_count(record, FACT_TOTAL),
        .free = ec2_record_count(record, FACT_FREE),
    };
    if (reservation.end_ms && g_strcmp0(record->facts[FACT_MARKET], "capacity-block") == 0)
        reservation.reclaim_ms =
            reservation.end_ms -
            (g_str_has_prefix(type, "p6e-") ? ULTRASERVER_RECLAIM_LEAD_MS : RECLAIM_LEAD_MS);
    cloud_reservation_copy(&call->reply->reservation, &reservation);
    ec2_call_finish(call);
}

static void with_template(struct ec2_call *call, const struct cloud_error *error)
{
    const char *id = call->request->pool->reservation;
    if (!id)
        id = ((struct ec2_lookup *)call->state)->template->facts[FACT_RESERVATION];
    /* A resource group may hold any number of them. */
    if (!id || g_str_has_prefix(id, "arn:")) {
        ec2_call_end(call, error);
        return;
    }
    GString *form = ec2_form_new("DescribeCapacityReservations");
    ec2_form_add(form, "CapacityReservationId.1", id);
    ec2_call_pages(call, "DescribeCapacityReservations", form, ec2_lookup_take, on_reservation);
}

void ec2_call_reservation(struct ec2_call *call)
{
    ec2_lookup_begin(call, !call->request->pool->reservation, with_template);
}
