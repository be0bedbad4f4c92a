/* A pool's `reservation` names a reservation, or else a future reservation, which makes one at its
 * start. */
#include "cloud/gce/call.h"
#include "cloud/gce/errors.h"
#include "cloud/gce/instance.h"
#include "cloud/gce/json.h"
#include "cloud/gce/launch.h"

#define SHARED_NAME "^projects/([a-z0-9][-a-z0-9.:]*)/reservations/([-a-z0-9]+)\\z"
#define MAX_COUNT 1000000000

/* `name` stands for the pool's own unless it is NULL. Returns false if either is of no known form.
 */
static bool ask(struct gce_call *call, bool future, const char *name, gce_answer_fn answer)
{
    const struct pool_config *pool = call->request->pool;
    g_auto(GStrv) parts = g_regex_split_simple(SHARED_NAME, pool->reservation, 0, 0);
    bool shared = g_strv_length(parts) > 2;
    if (!name)
        name = shared ? parts[2] : pool->reservation;
    if (!gce_is_name(name))
        return false;
    g_autofree char *project =
        shared ? g_strconcat("projects/", parts[1], "/", NULL) : g_strdup("");
    g_autofree char *path = g_strdup_printf("%szones/%s/%s/%s", project, pool->zone,
                                            future ? "futureReservations" : "reservations", name);
    gce_client_send(
        call->client,
        &(struct gce_request){"GET", path,
                              .kind = future ? "compute#futureReservation" : "compute#reservation"},
        answer, call);
    return true;
}

static void on_made_reservation(const struct cloud_error *error, json_t *reservation, void *arg)
{
    struct gce_call *call = arg;
    call->reservation = json_incref(reservation);
    if (error && !gce_error_is_absence(error, "/reservations/"))
        gce_call_take_error(call, error);
    call->with_reservation(call);
}

static void on_future(const struct cloud_error *error, json_t *future, void *arg)
{
    struct gce_call *call = arg;
    call->future_reservation = json_incref(future);
    const char *made = json_string_value(
        json_array_get(gce_nested(future, "status", "autoCreatedReservations"), 0));
    if (gce_call_take_error(call, error) || !made ||
        !ask(call, false, gce_last_part(made), on_made_reservation))
        call->with_reservation(call);
}

static void on_reservation(const struct cloud_error *error, json_t *reservation, void *arg)
{
    struct gce_call *call = arg;
    if (error && gce_error_is_absence(error, "/reservations/"))
        ask(call, true, NULL, on_future);
    else
        on_made_reservation(error, reservation, call);
}

void gce_call_read_reservation(struct gce_call *call, gce_step_fn then)
{
    call->with_reservation = then;
    if (!call->request->pool->reservation || !ask(call, false, NULL, on_reservation))
        then(call);
}

/* GCE writes large integers as text. */
static int count_at(const json_t *object, const char *key)
{
    gint64 count = g_ascii_strtoll(gce_text(object, key), NULL, 10);
    return (int)CLAMP(count, 0, MAX_COUNT);
}

static void take_future(struct cloud_reservation *out, const json_t *future)
{
    static const char *const refused[] = {"FAILED", "DECLINED", "CANCELLED", NULL};
    const json_t *window = json_object_get(future, "timeWindow");
    out->start_ms = clock_parse_rfc3339(gce_text(window, "startTime"));
    out->end_ms = clock_parse_rfc3339(gce_text(window, "endTime"));
    int duration_s = count_at(json_object_get(window, "duration"), "seconds");
    if (!out->end_ms && out->start_ms && duration_s)
        out->end_ms = out->start_ms + duration_s * SECOND_MS;
    out->total = count_at(json_object_get(future, "specificSkuProperties"), "totalCount");
    const json_t *status = json_object_get(future, "status");
    bool over = g_strv_contains(refused, gce_text(status, "procurementStatus")) ||
                (out->end_ms && out->end_ms <= clock_now().wall_ms);
    out->state = over ? RESERVATION_OVER : RESERVATION_COMING;
}

static void take_present(struct cloud_reservation *out, const json_t *reservation)
{
    const json_t *counts = json_object_get(reservation, "specificReservation");
    int64_t delete_ms = clock_parse_rfc3339(gce_text(reservation, "deleteAtTime"));
    out->end_ms = delete_ms ? delete_ms : out->end_ms;
    out->total = count_at(counts, "count");
    int usable = *gce_text(counts, "assuredCount") ? count_at(counts, "assuredCount") : out->total;
    out->free = MAX(0, usable - count_at(counts, "inUseCount"));
    out->state = gce_text_is(reservation, "status", "CREATING")   ? RESERVATION_COMING
                 : gce_text_is(reservation, "status", "DELETING") ? RESERVATION_OVER
                 : gce_text_is(reservation, "status", "INVALID")  ? RESERVATION_UNKNOWN
                                                                  : RESERVATION_ACTIVE;
}

static void tell_reservation(struct gce_call *call)
{
    struct cloud_reservation told = {.id = call->request->pool->reservation};
    if (call->future_reservation)
        take_future(&told, call->future_reservation);
    if (call->reservation)
        take_present(&told, call->reservation);
    if (gce_reservation_binds(call->reservation, call->future_reservation))
        told.reclaim_ms = told.end_ms;
    cloud_reservation_copy(&call->reply->reservation, &told);
    call_finish(call->flight);
}

void gce_call_reservation(struct gce_call *call)
{
    struct error err;
    if (gce_pool_check(call->request->pool, &err) < 0)
        gce_call_reject_pool(call, &err);
    else
        gce_call_read_reservation(call, tell_reservation);
}
