#include "daemon/status_json.h"

#include "base/protocol.h"
#include "daemon/notify/notifier.h"

static json_t *status_without_engine(const struct daemon *daemon)
{
    return json_pack("{s:b, s:[], s:b, s:b, s:i, s:i, s:f, s:[], s:[], s:[]}", "stale", false,
                     "stale_reasons", "paused", false, "observing", daemon->observe, "instances", 0,
                     "unpriced_instances", 0, "cost_per_hour", 0.0, "nodesets", "warnings",
                     "incidents");
}

static void warn_of_storage(const struct daemon *daemon, json_t *warnings)
{
    const char *failure = driver_failure(daemon->driver);
    if (!failure)
        return;
    g_autofree char *warning = g_strconcat(
        "nothing is started or terminated while the database cannot be written: ", failure, NULL);
    json_array_insert_new(warnings, 0, protocol_text(warning));
}

json_t *status_to_json(const struct daemon *daemon, const struct queue_io *queue_io)
{
    const struct engine_io *engine_io = driver_engine_io(daemon->driver);
    struct engine *engine = daemon_engine(daemon);
    json_t *status = engine ? engine_status(engine, clock_now()) : status_without_engine(daemon);
    json_object_set_new(status, "queue", json_null());
    if (engine_io)
        conf_watch_report(engine_io->watch, json_object_get(status, "warnings"));
    if (queue_io)
        queue_io_report(queue_io, status);
    notifier_report(daemon->notifier, status);
    warn_of_storage(daemon, json_object_get(status, "warnings"));
    json_object_set_new(status, "cluster", protocol_text(daemon->config->cluster));
    json_object_set_new(status, "version", json_string(FRESHET_VERSION));
    return status;
}
