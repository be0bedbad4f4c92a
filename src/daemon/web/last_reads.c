#include "daemon/web/last_reads.h"

#include "base/each.h"
#include "base/protocol.h"
#include "engine/overview.h"
#include "queue/slurm/overview.h"
#include "store/settings.h"

#define SETTING_PREFIX "last_read "
#define SAVE_INTERVAL_MS MINUTE_MS

struct reading {
    int64_t wall_ms;
    bool unsaved;
};

struct last_reads {
    struct daemon *daemon;
    GHashTable *by_setting; /* struct reading */
    struct event *timer;
};

static struct reading *reading_of(struct last_reads *reads, const char *setting)
{
    struct reading *reading = g_hash_table_lookup(reads->by_setting, setting);
    if (!reading) {
        reading = g_new0(struct reading, 1);
        g_hash_table_insert(reads->by_setting, g_strdup(setting), reading);
    }
    return reading;
}

/* `cloud` is NULL for Slurm. */
static json_t *take(struct last_reads *reads, const char *cloud, struct last_read read)
{
    g_autofree char *setting = g_strconcat(SETTING_PREFIX, cloud ? "cloud " : "slurm", cloud, NULL);
    struct reading *reading = reading_of(reads, setting);
    /* The two clocks are not read at one instant, so the same read may differ by a moment. */
    if (read.wall_ms && ABS(read.wall_ms - reading->wall_ms) >= SECOND_MS)
        *reading = (struct reading){read.wall_ms, true};
    return json_pack("{s:b, s:o}", "current", read.current, "read",
                     protocol_time(reading->wall_ms));
}

/* The engine and the queue each look at Slurm, and the page shows what both have seen. */
static json_t *take_slurm(struct last_reads *reads, struct moment now)
{
    struct engine *engine = daemon_engine(reads->daemon);
    const struct queue_io *queue_io = driver_queue_io(reads->daemon->driver);
    if (!engine)
        return json_null();
    struct last_read read = engine_last_read(engine, NULL, now);
    if (queue_io && queue_io->slurm_jobs && read.current) {
        struct last_read own = slurm_backend_last_read(queue_io->queue, now);
        read = own.current ? read : own;
    }
    return take(reads, NULL, read);
}

json_t *last_reads_json(struct last_reads *reads)
{
    struct moment now = clock_now();
    struct engine *engine = daemon_engine(reads->daemon);
    json_t *clouds = json_object();
    if (engine) {
        EACH (const struct cloud_config, cloud, reads->daemon->config->clouds)
            json_object_set_new(
                clouds, cloud->name,
                take(reads, cloud->name, engine_last_read(engine, cloud->name, now)));
    }
    return json_pack("{s:o, s:o}", "slurm", take_slurm(reads, now), "clouds", clouds);
}

static void save(struct last_reads *reads)
{
    if (reads->daemon->observe)
        return;
    json_decref(last_reads_json(reads));
    GHashTableIter iter;
    char *setting;
    struct reading *reading;
    g_hash_table_iter_init(&iter, reads->by_setting);
    while (g_hash_table_iter_next(&iter, (void **)&setting, (void **)&reading)) {
        if (reading->unsaved)
            driver_save(reads->daemon->driver,
                        row_new(ROW_SETTING, &(struct setting_row){setting, reading->wall_ms}));
        reading->unsaved = false;
    }
}

static void on_timer(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *arg)
{
    save(arg);
}

struct last_reads *last_reads_create(struct daemon *daemon)
{
    struct last_reads *reads = g_new(struct last_reads, 1);
    *reads =
        (struct last_reads){daemon, g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
                            event_new(daemon->events, -1, EV_PERSIST, on_timer, reads)};
    /* Without them, the page only cannot say how old its knowledge is. */
    struct error ignored;
    g_autoptr(GPtrArray) rows = store_read_settings(daemon->store, SETTING_PREFIX, &ignored);
    for (guint i = 0; rows && i < rows->len; i++) {
        const struct setting_row *setting = &((struct row *)rows->pdata[i])->as.setting;
        reading_of(reads, setting->name)->wall_ms = setting->value;
    }
    struct timeval interval = clock_timeval(SAVE_INTERVAL_MS);
    event_add(reads->timer, &interval);
    return reads;
}

void last_reads_destroy(struct last_reads *reads)
{
    if (!reads)
        return;
    save(reads);
    event_free(reads->timer);
    g_hash_table_unref(reads->by_setting);
    g_free(reads);
}
