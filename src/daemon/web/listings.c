/* Anyone may ask, and no two need ask the same, so answers cannot be shared as the page's are.
 * Instead each is short, one is made in a turn of the loop, and a rest follows it. */
#include "daemon/web/listings.h"

#include <event2/buffer.h>
#include <event2/keyvalq_struct.h>

#include "base/each.h"
#include "base/protocol.h"
#include "base/web_protocol.h"
#include "daemon/event_json.h"
#include "daemon/http_server.h"
#include "daemon/instance_json.h"
#include "daemon/web/job_search.h"
#include "daemon/web/snapshot.h"

#define MAX_WAITING 256
/* A rest is this many times as long as the answer took. */
#define REST_FACTOR 3

struct listings {
    struct daemon *daemon;
    GQueue waiting;     /* struct evhttp_request * */
    struct event *turn; /* pending for as long as a rest lasts */
};

struct refusal {
    int status;
    struct error error;
};

static json_t *refuse(struct refusal *refusal, int status, const char *reason)
{
    refusal->status = status;
    error_set(&refusal->error, ERROR_INVALID, "%s", reason);
    return NULL;
}

static bool nodes_are_private(const struct daemon *daemon)
{
    const struct engine_io *engine_io = driver_engine_io(daemon->driver);
    return engine_io && engine_io->private_nodes;
}

static json_t *make_status(struct daemon *daemon, const struct evkeyvalq *query G_GNUC_UNUSED,
                           struct refusal *refusal G_GNUC_UNUSED)
{
    const struct engine_io *engine_io = driver_engine_io(daemon->driver);
    if (engine_io)
        conf_watch_poll(engine_io->watch);
    return json_pack("{s:o}", "status", snapshot_for_status(daemon));
}

/* Instances keep their order, so one of them marks a place however many before it have gone. */
static bool find_start(const GPtrArray *instances, const struct evkeyvalq *query, guint *start)
{
    const char *cloud = evhttp_find_header(query, "cloud");
    const char *after = evhttp_find_header(query, "after");
    for (*start = 0; after && *start < instances->len;) {
        const struct instance_row *instance = instances->pdata[(*start)++];
        if (g_strcmp0(instance->id, after) == 0 && g_strcmp0(instance->cloud, cloud) == 0)
            return true;
    }
    return !after;
}

static json_t *make_instances(struct daemon *daemon, const struct evkeyvalq *query,
                              struct refusal *refusal)
{
    if (nodes_are_private(daemon))
        return refuse(refusal, WEB_PRIVATE, "slurm.conf has PrivateData=nodes");
    const struct engine *engine = daemon_engine(daemon);
    g_autoptr(GPtrArray) instances = engine ? engine_instances(engine) : g_ptr_array_new();
    guint at;
    if (!find_start(instances, query, &at))
        return refuse(refusal, WEB_GONE, "that instance is gone; name an earlier one");
    json_t *items = json_array();
    for (; at < instances->len && json_array_size(items) < WEB_PAGE_ITEMS; at++)
        json_array_append_new(items, instance_to_json(engine, instances->pdata[at]));
    return json_pack("{s:o, s:b}", "instances", items, "more", at < instances->len);
}

/* Leaves `*count` as it is if the query lacks the key. */
static bool read_count(const struct evkeyvalq *query, const char *key, int64_t *count)
{
    const char *text = evhttp_find_header(query, key);
    return !text || g_ascii_string_to_signed(text, 10, 0, G_MAXINT64, count, NULL);
}

static json_t *make_events(struct daemon *daemon, const struct evkeyvalq *query,
                           struct refusal *refusal)
{
    int64_t newest = store_last_event(daemon->store), last = newest, after = -1;
    if (!read_count(query, "last", &last) || !read_count(query, "after", &after))
        return refuse(refusal, HTTP_BADREQUEST, "`last` and `after` must be counts");
    if (after < 0)
        after = MAX(newest - last, 0);
    /* Events name nodes, so no more of them are given than the page shows. */
    bool withheld = nodes_are_private(daemon) && after < newest - RECENT_EVENTS;
    if (withheld)
        after = newest - RECENT_EVENTS;
    struct error err;
    g_autoptr(GPtrArray) rows = store_read_events(daemon->store, &after, WEB_PAGE_ITEMS, &err);
    if (!rows)
        return refuse(refusal, HTTP_INTERNAL, "the events cannot be read from the database");
    json_t *items = json_array();
    EACH (const struct row, row, rows) {
        if (!row->as.event.job) /* nobody knows who asks */
            json_array_append_new(items,
                                  event_to_json(&row->as.event, snapshot_hides_jobs(daemon)));
    }
    if (rows->len > 0)
        snapshot_clean(daemon->config, items);
    return json_pack("{s:o, s:I, s:I, s:b}", "events", items, "reached",
                     (json_int_t)(rows->len > 0 ? after : newest), "newest", (json_int_t)newest,
                     "withheld", withheld);
}

/* With private jobs, every question gets the same refusal before it is looked at. */
static json_t *make_jobs(struct daemon *daemon, const struct evkeyvalq *query,
                         struct refusal *refusal)
{
    if (snapshot_hides_jobs(daemon))
        return refuse(refusal, WEB_PRIVATE, "slurm.conf has PrivateData=jobs");
    const char *id = evhttp_find_header(query, "job"), *words = evhttp_find_header(query, "q");
    if (!id && !words)
        return refuse(refusal, HTTP_BADREQUEST, "`job` or `q` is needed");
    json_t *answer = job_search(daemon, id ? id : words, id != NULL, &refusal->error);
    if (!answer && refusal->error.kind != ERROR_INVALID)
        return refuse(refusal, HTTP_INTERNAL, "the jobs cannot be read from the database");
    return answer;
}

static const struct route {
    const char *path;
    json_t *(*make)(struct daemon *daemon, const struct evkeyvalq *query, struct refusal *refusal);
} routes[] = {
    {WEB_STATUS_PATH, make_status},
    {WEB_INSTANCES_PATH, make_instances},
    {WEB_EVENTS_PATH, make_events},
    {"/jobs.json", make_jobs},
};

static const struct route *find_route(const struct evhttp_request *request)
{
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    for (size_t i = 0; i < G_N_ELEMENTS(routes); i++) {
        if (g_strcmp0(path, routes[i].path) == 0)
            return &routes[i];
    }
    return NULL;
}

static void send_answer(const struct daemon *daemon, struct evhttp_request *request, json_t *answer)
{
    const struct engine_io *engine_io = driver_engine_io(daemon->driver);
    json_object_update_new(answer,
                           json_pack("{s:s, s:o, s:o}", "protocol", WEB_PROTOCOL, "cluster",
                                     protocol_text(daemon->config->cluster), "slurm_cluster",
                                     protocol_text(engine_io ? engine_io->slurm_cluster : NULL)));
    char *text = json_dumps(answer, JSON_COMPACT | JSON_REAL_PRECISION(15));
    g_assert(text);
    evbuffer_add(evhttp_request_get_output_buffer(request), text, strlen(text));
    free(text);
    http_server_send(request, HTTP_OK, "application/json");
}

static void serve(struct daemon *daemon, struct evhttp_request *request)
{
    const char *text = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request));
    struct evkeyvalq query;
    struct refusal refusal = {HTTP_BADREQUEST, {ERROR_INVALID, "the query is malformed"}};
    json_auto_t *answer = NULL;
    /* Its client may have left while it waited. */
    if (evhttp_parse_query_str(text ? text : "", &query) == 0 &&
        evhttp_request_get_connection(request))
        answer = find_route(request)->make(daemon, &query, &refusal);
    evhttp_clear_headers(&query);
    if (answer)
        send_answer(daemon, request, answer);
    else
        http_server_reply(request, refusal.status, refusal.error.text);
}

static void take_turn_in(struct listings *listings, int64_t delay_us)
{
    struct timeval delay = {delay_us / G_USEC_PER_SEC, delay_us % G_USEC_PER_SEC};
    evtimer_add(listings->turn, &delay);
}

static void on_turn(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *arg)
{
    struct listings *listings = arg;
    if (g_queue_is_empty(&listings->waiting))
        return;
    /* Most answers take less than one of clock_now()'s milliseconds. */
    int64_t start_us = g_get_monotonic_time();
    serve(listings->daemon, g_queue_pop_head(&listings->waiting));
    take_turn_in(listings, MIN(REST_FACTOR * (g_get_monotonic_time() - start_us), G_USEC_PER_SEC));
}

static void turn_away(void *request)
{
    http_server_reply(request, HTTP_SERVUNAVAIL, "freshetd is busy; try again");
}

bool listings_take(struct listings *listings, struct evhttp_request *request)
{
    if (!find_route(request))
        return false;
    if (listings->waiting.length >= MAX_WAITING)
        turn_away(request);
    else
        g_queue_push_tail(&listings->waiting, request);
    if (!evtimer_pending(listings->turn, NULL))
        take_turn_in(listings, 0);
    return true;
}

struct listings *listings_create(struct daemon *daemon)
{
    struct listings *listings = g_new0(struct listings, 1);
    listings->daemon = daemon;
    listings->turn = evtimer_new(daemon->events, on_turn, listings);
    return listings;
}

void listings_destroy(struct listings *listings)
{
    if (!listings)
        return;
    g_queue_clear_full(&listings->waiting, turn_away);
    event_free(listings->turn);
    g_free(listings);
}
