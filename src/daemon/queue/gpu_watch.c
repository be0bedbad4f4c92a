#include "daemon/queue/gpu_watch.h"

#include <errno.h>
#include <signal.h>

#include "base/each.h"
#include "base/log.h"
#include "base/process.h"
#include "base/protocol.h"
#include "base/words.h"
#include "machine/gpu_processes.h"
#include "machine/nvidia_smi.h"
#include "queue/local/looks.h"

#define CHILD_TIMEOUT_MS (150 * SECOND_MS) /* longer than two runs of nvidia-smi may take */
#define MAX_REPORT_BYTES (4 << 20)

struct gpu_watch {
    struct queue *queue;
    const GPtrArray *nodes;
    char *state_dir; /* as a packed word */
    void (*fed)(void *arg);
    void *arg;
    bool has_nvidia;
    bool knows_cards;
    bool failing;
    json_t *processes; /* of the last look */
    struct event *timer;
    struct process *child;
};

static bool may_be_on(const json_t *process, const struct resource_gpu *gpu)
{
    if (g_strcmp0(protocol_get_text(process, "vendor"), gpu_vendor_name(gpu->vendor)) != 0)
        return false;
    if (gpu->vendor == GPU_AMD)
        return gpu->index == protocol_get_integer(process, "index");
    return g_strcmp0(gpu->uuid, protocol_get_text(process, "uuid")) == 0 ||
           (gpu->bus >= 0 && gpu->bus == protocol_get_integer(process, "bus"));
}

static void add_process(const struct gpu_watch *watch, const json_t *item, GPtrArray *processes)
{
    g_autoptr(GPtrArray) gpus = g_ptr_array_new();
    EACH (const struct resource_node, node, watch->nodes) {
        EACH (struct resource_gpu, gpu, node->gpus) {
            if (node->is_here && may_be_on(item, gpu))
                g_ptr_array_add(gpus, gpu);
        }
    }
    if (gpus->len == 0)
        return;
    struct gpu_process *process = g_new(struct gpu_process, 1);
    *process = (struct gpu_process){
        .gpus = g_steal_pointer(&gpus),
        .pid = (int)protocol_get_integer(item, "pid"),
        .memory_mib = protocol_get_integer(item, "memory_mib"),
        .program = g_strdup(protocol_get_text(item, "program")),
        .user = g_strdup(protocol_get_text(item, "user")),
        .visible = json_is_true(json_object_get(item, "visible")),
        .contained = json_is_true(json_object_get(item, "contained")),
    };
    const char *run = protocol_get_text(item, "run");
    if (run && job_name_parse_start(run, &process->job) < 0)
        process->job.id = 0;
    g_ptr_array_add(processes, process);
}

/* While a driver does not answer, whoever it last named has the card for as long as they live. */
static void carry_over(const json_t *earlier, bool only_nvidia, json_t *processes)
{
    size_t i;
    json_t *process;
    json_array_foreach (earlier, i, process) {
        if (only_nvidia && !json_object_get(process, "uuid"))
            continue;
        pid_t pid = (pid_t)protocol_get_integer(process, "pid");
        if (json_is_true(json_object_get(process, "visible")) && pid > 0 &&
            (kill(pid, 0) == 0 || errno == EPERM))
            json_array_append(processes, process);
    }
}

static void on_looked(struct process_result *result, void *arg)
{
    struct gpu_watch *watch = arg;
    watch->child = NULL;
    struct error err = {.text = "freshetd --" LOOK_OPTION " gave no report"};
    json_auto_t *report =
        process_result_check(result, &err) == 0 ? json_loads(result->output->str, 0, NULL) : NULL;
    const char *problem = report ? protocol_get_text(report, "problem") : err.text;
    json_t *found = report ? json_incref(json_object_get(report, "processes")) : json_array();
    if (problem)
        carry_over(watch->processes, report != NULL, found);
    if (problem && !watch->failing)
        log_warning("queue: cannot tell who uses the GPUs: %s", problem);
    watch->failing = problem != NULL;
    json_decref(watch->processes);
    watch->processes = found;

    const json_t *cards = json_object_get(report, "cards");
    watch->knows_cards |= cards != NULL;
    EACH (struct resource_node, node, watch->nodes) {
        if (node->is_here)
            nvidia_smi_complete(node, cards);
    }
    GPtrArray *processes = g_ptr_array_new_with_free_func((GDestroyNotify)gpu_process_free);
    for (size_t i = 0; i < json_array_size(found); i++)
        add_process(watch, json_array_get(found, i), processes);
    looks_ended(watch->queue, processes, problem, cards != NULL, clock_now());
    watch->fed(watch->arg);
}

static void on_due(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *arg)
{
    struct gpu_watch *watch = arg;
    json_auto_t *order = json_pack("{s:s, s:b, s:b}", "state_dir", watch->state_dir, "nvidia",
                                   watch->has_nvidia, "cards", !watch->knows_cards);
    g_autofree char *input = json_dumps(order, 0);
    g_auto(GStrv) environment = g_get_environ();
    /* This very program, even if an upgrade has replaced its file. */
    struct process_spec spec = {(const char *const[]){"/proc/self/exe", "--" LOOK_OPTION, NULL},
                                (const char *const *)environment, input, CHILD_TIMEOUT_MS,
                                MAX_REPORT_BYTES};
    looks_began(watch->queue, clock_now());
    watch->child = process_start(event_get_base(watch->timer), &spec, on_looked, watch);
}

void gpu_watch_plan(struct gpu_watch *watch)
{
    if (!watch)
        return;
    int64_t next_ms = looks_next_ms(watch->queue);
    if (next_ms == NEVER_MS) {
        evtimer_del(watch->timer);
        return;
    }
    struct timeval delay = clock_timeval(MAX(next_ms - clock_now().mono_ms, 0));
    evtimer_add(watch->timer, &delay);
}

struct gpu_watch *gpu_watch_create(struct event_base *events, struct queue *queue,
                                   const GPtrArray *nodes, const char *state_dir,
                                   void (*fed)(void *arg), void *arg)
{
    bool has_gpus = false, has_nvidia = false, lacks_memory = false;
    EACH (const struct resource_node, node, nodes) {
        EACH (const struct resource_gpu, gpu, node->gpus) {
            has_gpus |= node->is_here;
            has_nvidia |= node->is_here && gpu->vendor == GPU_NVIDIA;
            lacks_memory |= node->is_here && gpu->vendor == GPU_NVIDIA && !gpu->memory_mib;
        }
    }
    if (!has_gpus)
        return NULL;
    struct gpu_watch *watch = g_new(struct gpu_watch, 1);
    *watch = (struct gpu_watch){
        .queue = queue,
        .nodes = nodes,
        .state_dir = words_pack((const char *const[]){state_dir, NULL}),
        .fed = fed,
        .arg = arg,
        .has_nvidia = has_nvidia,
        .timer = evtimer_new(events, on_due, watch),
    };
    looks_enable(queue, lacks_memory, clock_now());
    return watch;
}

void gpu_watch_destroy(struct gpu_watch *watch)
{
    if (!watch)
        return;
    process_cancel(watch->child);
    event_free(watch->timer);
    json_decref(watch->processes);
    g_free(watch->state_dir);
    g_free(watch);
}
