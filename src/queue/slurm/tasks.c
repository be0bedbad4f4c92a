/* Shares the tasks of --ntasks out among nodes. A task cannot span two, and each of a job's nodes
 * needs the same, so each gets room for the most tasks that any has. */
#include "queue/slurm/slurm_queue.h"

static int64_t divide_up(int64_t total, int64_t divisor)
{
    return (total + divisor - 1) / divisor;
}

static struct resource_request on_nodes(struct resource_request request,
                                        const struct submission_row *row, int64_t nodes)
{
    request.nodes = nodes;
    request.cpus = 0;
    request.cpus_per_node =
        MAX(request.cpus_per_node, divide_up(row->tasks, nodes) * MAX(row->cpus_per_task, 1));
    return request;
}

static bool could_run(struct slurm_backend *backend, struct resource_request request,
                      const struct submission_row *row)
{
    struct job_needs needs;
    struct error err;
    return resource_request_resolve(&request, backend->queue->options.config, &needs, &err) == 0 &&
           report_check(backend, &needs, row, &err) == 0;
}

void tasks_spread(void *state, struct resource_request *request, const struct submission_row *row)
{
    struct slurm_backend *backend = state;
    struct job_needs needs;
    struct error err;
    if (!row->tasks ||
        resource_request_resolve(request, backend->queue->options.config, &needs, &err) < 0)
        return;
    /* As in sbatch, no node is left without a task, and without --nodes there are as many as the
     * tasks need. */
    int64_t nodes = MIN(needs.nodes, row->tasks), most = row->tasks;
    most = MIN(most, request->nodes || !backend->loads ? nodes : (int64_t)backend->loads->all->len);
    most = MIN(most, request->gpus ? request->gpus : most);
    for (int64_t more = nodes, each; more <= most; more = divide_up(row->tasks, each - 1)) {
        if (could_run(backend, on_nodes(*request, row, more), row)) {
            nodes = more;
            break;
        }
        each = divide_up(row->tasks, more);
        if (each == 1)
            break;
    }
    *request = on_nodes(*request, row, nodes);
}
