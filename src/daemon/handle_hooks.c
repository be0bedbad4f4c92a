/* The daemon's side of Slurm's hooks. */
#include "base/hostlist.h"
#include "daemon/handlers.h"

static void record_problems(const struct request *request)
{
    size_t i;
    const json_t *problem;
    json_array_foreach (json_object_get(request->body, "problems"), i, problem) {
        if (json_is_string(problem))
            engine_warn(daemon_engine(request->daemon), "hook", json_string_value(problem),
                        clock_now());
    }
}

static int unpack_jobs(const json_t *pairs, GArray *jobs, struct error *err)
{
    size_t i;
    json_t *pair;
    json_array_foreach (pairs, i, pair) {
        json_int_t id = 0;
        struct resume_job job = {0};
        if (json_unpack(pair, "[Is]", &id, &job.nodes) < 0 || id < 0 || id > UINT32_MAX)
            return error_set(err, ERROR_INVALID, "job %zu is not an id and a hostlist", i + 1);
        job.id = (uint32_t)id;
        g_array_append_val(jobs, job);
    }
    return 0;
}

int handle_resume(struct request *request, struct error *err)
{
    const char *nodes = protocol_get_text(request->body, "nodes");
    if (!nodes)
        return error_set(err, ERROR_INVALID, "the request names no nodes");
    g_autoptr(GArray) jobs = g_array_new(FALSE, FALSE, sizeof(struct resume_job));
    if (unpack_jobs(json_object_get(request->body, "jobs"), jobs, err) < 0)
        return -1;
    record_problems(request);
    struct resume_notice notice = {nodes, (const struct resume_job *)jobs->data, jobs->len};
    int result = engine_resume(daemon_engine(request->daemon), &notice, clock_now(), err);
    /* The step that follows is the peak of the daemon's memory. */
    json_object_clear(request->body);
    request_reply_after_commit(request, result < 0 ? err : NULL);
    return 0;
}

int handle_nudge(struct request *request, struct error *err G_GNUC_UNUSED)
{
    record_problems(request);
    engine_nudge(daemon_engine(request->daemon));
    request_reply_after_commit(request, NULL);
    return 0;
}

struct prolog {
    GPtrArray *nodes; /* char * */
    uint32_t job;     /* 0 if it did not say */
    struct moment came;
    int64_t until_mono_ms;
};

static bool prolog_is_held(struct engine *engine, const struct prolog *prolog)
{
    return prolog->job && engine_holds_prolog(engine, prolog->job, prolog->nodes,
                                              prolog->until_mono_ms, clock_now());
}

static void count_prolog(struct daemon *daemon, int change)
{
    bool watched = daemon->waiting_prologs > 0;
    daemon->waiting_prologs += change;
    struct engine *engine = daemon_engine(daemon);
    if (!engine || watched == (daemon->waiting_prologs > 0))
        return;
    engine_watch_boots(engine, !watched);
    driver_wake(daemon->driver);
}

static void check_prolog(struct request *request, const struct error *failure G_GNUC_UNUSED)
{
    struct engine *engine = daemon_engine(request->daemon);
    const struct prolog *prolog = request->state;
    /* Slurm does not start a requeued job again while its old prolog runs. */
    if (!engine ||
        !(prolog_is_held(engine, prolog) ||
          engine_nodes_booting(engine, prolog->nodes, prolog->came)) ||
        (prolog->job && engine_job_left_nodes(engine, prolog->job, prolog->came)))
        request_reply(request, NULL);
}

static void end_prolog(struct request *request)
{
    struct prolog *prolog = request->state;
    if (daemon_engine(request->daemon))
        engine_prolog_ended(daemon_engine(request->daemon), prolog->job);
    g_ptr_array_unref(prolog->nodes);
    g_free(prolog);
    count_prolog(request->daemon, -1);
}

int handle_prolog(struct request *request, struct error *err)
{
    struct daemon *daemon = request->daemon;
    const char *nodes = protocol_get_text(request->body, "nodes");
    if (!nodes)
        return error_set(err, ERROR_INVALID, "the request names no nodes");
    g_autoptr(GPtrArray) names = hostlist_expand(nodes, err);
    if (!names)
        return -1;
    const struct engine_io *engine_io = driver_engine_io(daemon->driver);
    uint32_t job = (uint32_t)protocol_get_integer(request->body, "job");
    struct moment now = clock_now();
    struct prolog prolog = {names, job, now, now.mono_ms + engine_io->prolog_wait_ms};
    bool may_wait = !daemon->observe && engine_io->prolog_wait_ms > 0;
    bool held = may_wait && prolog_is_held(engine_io->engine, &prolog);
    if (!held && !(may_wait && engine_nodes_booting(engine_io->engine, names, now))) {
        request_reply(request, NULL);
        return 0;
    }
    if (daemon->waiting_prologs >= daemon->connection_share) {
        engine_prolog_ended(engine_io->engine, job);
        return error_set(err, ERROR_UNAVAILABLE, "%d prologs are waiting already",
                         daemon->waiting_prologs);
    }
    prolog.nodes = g_steal_pointer(&names);
    request->state = g_memdup2(&prolog, sizeof prolog);
    request_defer(request, &(struct deferral){.turned = check_prolog,
                                              .ended = end_prolog,
                                              .timeout_ms = engine_io->prolog_wait_ms});
    request_send_item(request, json_pack("{s:b}", "waiting", 1));
    count_prolog(daemon, +1);
    if (held)
        driver_wake(daemon->driver);
    return 0;
}
