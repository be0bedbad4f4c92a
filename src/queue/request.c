#include "queue/request.h"

#include "base/clock.h"
#include "base/units.h"

/* Far beyond any machine, and small enough that no product overflows. */
#define MAX_SIZE_MIB (INT64_C(1) << 40)
#define MAX_TIME_MS (HOUR_MS * 24 * 365 * 100)

static int check_ranges(const struct resource_request *request, struct error *err)
{
    const struct {
        const char *what;
        int64_t value, most;
    } figures[] = {
        {"number of nodes", request->nodes, MAX_REQUESTED_COUNT},
        {"number of CPUs", request->cpus, MAX_REQUESTED_COUNT},
        {"number of CPUs", request->cpus_per_node, MAX_REQUESTED_COUNT},
        {"number of GPUs", request->gpus, MAX_REQUESTED_COUNT},
        {"number of GPUs", request->gpus_per_node, MAX_REQUESTED_COUNT},
        {"memory", request->memory_mib, MAX_SIZE_MIB},
        {"memory", request->memory_per_cpu_mib, MAX_SIZE_MIB},
        {"GPU memory", request->gpu_memory_mib, MAX_SIZE_MIB},
        {"scratch", request->scratch_mib, MAX_SIZE_MIB},
        {"time", request->time_ms == TIME_UNLIMITED ? 0 : request->time_ms, MAX_TIME_MS},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(figures); i++) {
        if (figures[i].value < 0 || figures[i].value > figures[i].most)
            return error_set(err, ERROR_INVALID, "the %s is out of range", figures[i].what);
    }
    return 0;
}

/* 0 for a divisor that was not given. */
static int64_t divide_up(int64_t total, int64_t divisor)
{
    return divisor ? (total + divisor - 1) / divisor : 0;
}

static int share_out(const char *what, int64_t total, int64_t per_node, int nodes, int *each,
                     struct error *err)
{
    *each = (int)(per_node ? per_node : divide_up(total, nodes));
    if (total && per_node && divide_up(total, nodes) > per_node)
        return error_set(err, ERROR_INVALID, "--%s is more than --%s-per-node times --nodes", what,
                         what);
    return 0;
}

static int resolve_time(int64_t requested_ms, const struct queue_config *config, int64_t *time_ms,
                        struct error *err)
{
    int64_t usual_ms = config->default_time_ms ? config->default_time_ms : config->max_time_ms;
    *time_ms = requested_ms ? MAX(requested_ms, 0) : usual_ms;
    if (!config->max_time_ms || (*time_ms && *time_ms <= config->max_time_ms))
        return 0;
    g_autofree char *most = units_format_duration(config->max_time_ms);
    return error_set(err, ERROR_INVALID, "--time is longer than this queue's max_time of %s", most);
}

int resource_request_resolve(const struct resource_request *request,
                             const struct queue_config *config, struct job_needs *needs,
                             struct error *err)
{
    if (check_ranges(request, err) < 0)
        return -1;
    int64_t implied_nodes = MAX(divide_up(request->cpus, request->cpus_per_node),
                                divide_up(request->gpus, request->gpus_per_node));
    *needs = (struct job_needs){
        .each = {.scratch_mib = request->scratch_mib,
                 .gpu_type = request->gpu_type,
                 .exclusive = request->exclusive,
                 .gpu_memory_mib = request->gpu_memory_mib},
        .nodes = (int)(request->nodes ? request->nodes : MAX(implied_nodes, 1)),
    };
    struct node_needs *each = &needs->each;
    if (share_out("cpus", request->cpus, request->cpus_per_node, needs->nodes, &each->cpus, err) <
            0 ||
        share_out("gpus", request->gpus, request->gpus_per_node, needs->nodes, &each->gpus, err) <
            0)
        return -1;
    if (each->gpu_memory_mib && !each->gpus)
        each->gpus = 1;
    if (each->gpu_type && !each->gpus)
        return error_set(err, ERROR_INVALID, "a GPU type needs a number of GPUs; add --gpus");
    if (request->memory_mib && request->memory_per_cpu_mib)
        return error_set(err, ERROR_INVALID, "give --mem or --mem-per-cpu, not both");
    if (!each->cpus)
        each->cpus =
            (int)MIN((int64_t)each->gpus * config->default_cpus_per_gpu, MAX_REQUESTED_COUNT);
    needs->bound = each->cpus > 0;
    each->cpus = MAX(each->cpus, 1);
    int64_t per_cpu_mib = request->memory_per_cpu_mib
                              ? request->memory_per_cpu_mib
                              : MIN(config->default_mem_per_cpu_mib, MAX_SIZE_MIB);
    each->memory_mib = request->memory_mib ? request->memory_mib : per_cpu_mib * each->cpus;
    return resolve_time(request->time_ms, config, &needs->time_ms, err);
}
