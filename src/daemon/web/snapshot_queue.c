#include "daemon/web/snapshot_queue.h"

#include "base/protocol.h"
#include "daemon/event_json.h"
#include "queue/search.h"
#include "queue/slurm/overview.h"

#define MAX_DEVICES 256
#define MAX_HOLDERS 256 /* on all devices, beyond the first of each */

static void add_job_name(json_t *item, const struct queue *queue)
{
    struct job_name job;
    if (job_name_parse(protocol_get_text(item, "job"), &job, NULL) == 0)
        json_object_set_new(item, "name", queue_shown_name(queue, job.id));
}

static void cut_list(json_t *list, size_t most)
{
    while (json_array_size(list) > most)
        json_array_remove(list, json_array_size(list) - 1);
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

/* What is drained, or has an outsider, is neither in use nor free. */
static void count_free(json_t *queue)
{
    json_int_t gpus = 0;
    json_int_t cpus =
        protocol_get_integer(queue, "cpus") - protocol_get_integer(queue, "cpus_in_use");
    size_t i;
    const json_t *device;
    json_array_foreach (json_object_get(queue, "devices"), i, device)
        gpus += !is_held(device) && !json_is_true(json_object_get(device, "drained"));
    bool drained = json_is_true(json_object_get(queue, "drained"));
    json_object_update_new(queue, json_pack("{s:I, s:I}", "cpus_free", drained ? 0 : cpus,
                                            "gpus_free", drained ? 0 : gpus));
}

/* Takes from `*room` for each but the first. */
static void name_holders(json_t *holders, const struct queue *queue, size_t *room)
{
    cut_list(holders, 1 + *room);
    size_t i;
    json_t *holder;
    json_array_foreach (holders, i, holder) {
        add_job_name(holder, queue);
        *room -= i > 0;
    }
}

static void describe_devices(json_t *devices, const struct queue *queue, bool with_holders)
{
    cut_list(devices, MAX_DEVICES);
    size_t i, room = MAX_HOLDERS;
    json_t *device;
    json_array_foreach (devices, i, device) {
        json_t *jobs = json_object_get(device, "jobs"),
               *outside = json_object_get(device, "outside");
        json_object_update_new(
            device,
            json_pack("{s:b, s:I}", "held", is_held(device), "holder_count",
                      (json_int_t)json_array_size(jobs) + (json_int_t)json_array_size(outside)));
        if (!with_holders) {
            json_object_del(device, "job");
            json_object_del(device, "user");
            json_object_del(device, "since");
            hide_holders(device);
        }
        add_job_name(device, queue);
        name_holders(jobs, queue, &room);
        name_holders(outside, queue, &room);
    }
}

static void hide_ids(json_t *warnings)
{
    size_t i;
    json_t *warning;
    json_array_foreach (warnings, i, warning) {
        g_autofree char *text = without_queue_jobs(json_string_value(warning));
        json_string_set(warning, text);
    }
}

void snapshot_queue_for_page(json_t *queue, struct queue_io *queue_io, int most_jobs)
{
    json_object_set_new(queue, "on_slurm", json_boolean(queue_io->slurm_jobs));
    if (queue_io->slurm_jobs)
        slurm_backend_overview(queue_io->queue, most_jobs > 0, queue);
    else
        count_free(queue);
    describe_devices(json_object_get(queue, "devices"), queue_io->queue, most_jobs > 0);
    if (most_jobs == 0)
        hide_ids(json_object_get(queue, "warnings"));
    json_auto_t *found =
        queue_search(queue_io->queue, &(struct job_query){.most = most_jobs}, clock_now());
    json_object_set(queue, "waiting", json_object_get(found, "jobs"));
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
