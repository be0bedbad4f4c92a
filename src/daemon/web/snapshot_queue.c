#include "daemon/web/snapshot_queue.h"

#include "base/protocol.h"
#include "base/text.h"
#include "engine/engine.h"
#include "store/jobs.h"

#define MAX_DEVICES 256

static void add_job_name(json_t *item, struct store *store)
{
    const char *label = protocol_get_text(item, "job");
    struct job_name job;
    struct error ignored;
    if (!label || job_name_parse(label, &job, &ignored) < 0)
        return;
    g_autoptr(row_t) row = store_read_by_id(store, ROW_SUBMISSION, job.id, &ignored);
    g_autofree char *name =
        text_printable(row ? row->as.submission.name : NULL, MAX_SHOWN_NAME_BYTES);
    json_object_set_new(item, "name", json_string(name));
}

static bool is_held(const json_t *device)
{
    return protocol_get_text(device, "job") || json_array_size(json_object_get(device, "outside"));
}

static void hide_holders(json_t *device)
{
    json_array_clear(json_object_get(device, "jobs"));
    json_array_clear(json_object_get(device, "outside"));
}

void snapshot_queue_for_page(json_t *queue, struct queue_io *queue_io, int most_jobs)
{
    json_t *devices = json_object_get(queue, "devices"), *item;
    while (json_array_size(devices) > MAX_DEVICES)
        json_array_remove(devices, json_array_size(devices) - 1);
    size_t i;
    json_array_foreach (devices, i, item) {
        json_object_set_new(item, "held", json_boolean(is_held(item)));
        if (most_jobs == 0) {
            json_object_del(item, "job");
            json_object_del(item, "user");
            json_object_del(item, "since");
            hide_holders(item);
        }
        add_job_name(item, queue_io->store);
    }
    json_t *waiting = queue_waiting(queue_io->queue, most_jobs, clock_now());
    json_array_foreach (waiting, i, item)
        add_job_name(item, queue_io->store);
    json_object_set_new(queue, "waiting", waiting);
}

void snapshot_queue_hide_jobs(json_t *queue)
{
    size_t i;
    json_t *device;
    json_array_foreach (json_object_get(queue, "devices"), i, device) {
        json_object_update_new(device, json_pack("{s:b, s:n, s:n, s:n}", "held", is_held(device),
                                                 "job", "user", "since"));
        hide_holders(device);
    }
}
