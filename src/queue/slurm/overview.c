#include "queue/slurm/overview.h"

#include "base/hostlist.h"
#include "base/protocol.h"
#include "base/text.h"
#include "queue/search.h"
#include "queue/slurm/slurm_queue.h"

#define MAX_ROWS 32
#define MAX_HOLDERS 8 /* of a node */
#define MAX_NAMES_BYTES 200
#define OVERDUE_MS (30 * SECOND_MS)

enum supply { SUPPLY_UP, SUPPLY_BOOTING, SUPPLY_LAUNCHABLE, SUPPLY_REFUSED, SUPPLY_OUT, SUPPLIES };

/* Where a cloud refuses, a node or two are left open as a probe. They promise nothing. */
static enum supply supply_of(const struct node_load *node)
{
    if (node->outlook == OUTLOOK_LIVE || node->outlook == OUTLOOK_BOOTING)
        return node->outlook == OUTLOOK_LIVE ? SUPPLY_UP : SUPPLY_BOOTING;
    if (node->outlook == OUTLOOK_CLOSED || (node->outlook != OUTLOOK_OUT && node->next_try_ms))
        return SUPPLY_REFUSED;
    return node->outlook == OUTLOOK_ASLEEP ? SUPPLY_LAUNCHABLE : SUPPLY_OUT;
}

/* One node whose GPUs are in use, or any number that are unused and alike. */
struct gpu_row {
    const struct node_load *first;
    GPtrArray *names;
};

static void gpu_row_free(void *arg)
{
    struct gpu_row *row = arg;
    g_ptr_array_unref(row->names);
    g_free(row);
}

/* Those in use come last, so that they are the ones to be cut. */
static int compare_rows(const void *a, const void *b)
{
    const struct node_load *first = (*(struct gpu_row *const *)a)->first;
    const struct node_load *second = (*(struct gpu_row *const *)b)->first;
    return (first->used.of[LOAD_GPUS] > 0) - (second->used.of[LOAD_GPUS] > 0);
}

static GPtrArray *gpu_rows(const struct node_loads *loads)
{
    GPtrArray *rows = g_ptr_array_new_with_free_func(gpu_row_free);
    g_autoptr(GHashTable) unused = g_hash_table_new(NULL, NULL);
    const GArray *seen = loads->survey->view->nodes;
    for (guint i = 0; i < seen->len; i++) {
        const struct node_load *node =
            node_loads_find(loads, g_array_index(seen, struct slurm_node, i).name);
        if (node->total.of[LOAD_GPUS] == 0)
            continue;
        void *kind = GUINT_TO_POINTER(node->shape * SUPPLIES + supply_of(node));
        bool used = node->used.of[LOAD_GPUS] > 0;
        struct gpu_row *row = used ? NULL : g_hash_table_lookup(unused, kind);
        if (!row) {
            row = g_new(struct gpu_row, 1);
            *row = (struct gpu_row){node, g_ptr_array_new()};
            g_ptr_array_add(rows, row);
        }
        if (!used)
            g_hash_table_insert(unused, kind, row);
        g_ptr_array_add(row->names, (char *)node->slurm->name);
    }
    g_ptr_array_sort(rows, compare_rows);
    return rows;
}

static json_t *pack_row(const struct gpu_row *row)
{
    static const char *const states[SUPPLIES] = {"up", "booting", "launchable", "refused", "out"};
    const struct node_load *node = row->first;
    g_autofree char *list = hostlist_compress(row->names);
    g_autofree char *names = text_printable(list, MAX_NAMES_BYTES);
    return json_pack("{s:s, s:s, s:o, s:I, s:I, s:I, s:o, s:[]}", "nodes", names, "state",
                     states[supply_of(node)], "gres", protocol_text(node->slurm->shape->gres),
                     "gpus", (json_int_t)node->total.of[LOAD_GPUS] * row->names->len, "gpus_in_use",
                     node_load_in_use(node, LOAD_GPUS), "gpus_of_others",
                     (json_int_t)node->others.of[LOAD_GPUS], "next_try",
                     protocol_time(node->next_try_ms), "jobs");
}

static void add_holder(const struct queue *queue, const struct tracked_job *tracked, json_t *jobs)
{
    const struct queued_job *job = tracked->job;
    if (!jobs || json_array_size(jobs) >= MAX_HOLDERS)
        return;
    json_array_append_new(
        jobs, json_pack("{s:s, s:o, s:o, s:o, s:I}", "job", job_label(name_of(job)).text, "name",
                        queue_shown_name(queue, submission_of(job)->id), "user",
                        protocol_text(submission_of(job)->user), "since",
                        protocol_time(job->running ? job->running->started_ms : 0), "gpus",
                        (json_int_t)tracked->each.of[LOAD_GPUS]));
}

static void add_holders(const struct slurm_backend *backend, GHashTable *jobs_by_node)
{
    EACH_HANDED (tracked, backend) {
        if (!tracked->each.of[LOAD_GPUS] || tracked_is_stalled(tracked) ||
            tracked_is_forgotten(tracked))
            continue;
        EACH (const char, name, tracked->nodes)
            add_holder(backend->queue, tracked, g_hash_table_lookup(jobs_by_node, name));
    }
}

static void add_gpu_nodes(const struct slurm_backend *backend, bool with_holders, json_t *status)
{
    g_autoptr(GPtrArray) rows = gpu_rows(backend->loads);
    g_autoptr(GHashTable) jobs_by_node = g_hash_table_new(g_str_hash, g_str_equal);
    json_t *shown = json_array();
    for (guint i = 0; i < MIN(rows->len, MAX_ROWS); i++) {
        const struct gpu_row *row = rows->pdata[i];
        json_t *item = pack_row(row);
        g_hash_table_insert(jobs_by_node, row->names->pdata[0], json_object_get(item, "jobs"));
        json_array_append_new(shown, item);
    }
    if (with_holders)
        add_holders(backend, jobs_by_node);
    json_object_update_new(
        status, json_pack("{s:o, s:i}", "gpu_nodes", shown, "gpu_node_count", (int)rows->len));
}

static void add_supply(const struct node_loads *loads, json_t *status)
{
    json_int_t cpus[SUPPLIES] = {0}, gpus[SUPPLIES] = {0};
    EACH (const struct node_load, node, loads->all) {
        cpus[supply_of(node)] +=
            shape_cores(node->slurm->shape) - node_load_in_use(node, LOAD_CPUS);
        gpus[supply_of(node)] += node->total.of[LOAD_GPUS] - node_load_in_use(node, LOAD_GPUS);
    }
    json_object_update_new(status, json_pack("{s:I, s:I, s:I, s:I}", "cpus_free", cpus[SUPPLY_UP],
                                             "gpus_free", gpus[SUPPLY_UP], "cpus_launchable",
                                             cpus[SUPPLY_BOOTING] + cpus[SUPPLY_LAUNCHABLE],
                                             "gpus_launchable",
                                             gpus[SUPPLY_BOOTING] + gpus[SUPPLY_LAUNCHABLE]));
}

void slurm_backend_overview(const struct queue *queue, bool with_holders, json_t *status)
{
    const struct slurm_backend *backend = queue->backend;
    if (!backend->loads)
        return;
    add_supply(backend->loads, status);
    add_gpu_nodes(backend, with_holders, status);
}

struct last_read slurm_backend_last_read(const struct queue *queue, struct moment now)
{
    const struct slurm_backend *backend = queue->backend;
    bool overdue = backend->surveying && now.mono_ms - backend->survey_sent_ms > OVERDUE_MS;
    return (struct last_read){backend->loads ? now.wall_ms - (now.mono_ms - backend->good_survey_ms)
                                             : 0,
                              backend->loads && !backend->error && !overdue};
}
