#include "slurm/job_json.h"

#include "base/clock.h"
#include "base/hostlist.h"
#include "base/protocol.h"

#define MOST_NODES 65536 /* so that a few bytes from any user cannot keep the daemon busy */
#define LARGEST_AMOUNT (INT64_C(1) << 40) /* of MiB or seconds; sums of these cannot overflow */

json_t *slurm_job_pack(const struct slurm_job *job)
{
    const struct job_request *request = &job->request;
    return json_pack(
        "{s:I, s:i, s:o, s:o, s:b, s:b, s:i, s:I, s:o, s:o, s:o, s:o, s:o, s:o, s:o,"
        " s:i, s:i, s:i, s:I, s:I, s:b, s:I, s:b, s:b, s:o}",
        "id", (json_int_t)job->id, "state", job->state, "reason", protocol_text(job->reason),
        "nodes", protocol_text(job->nodes), "requeueable", job->requeueable, "held", job->held,
        "restarts", job->restarts, "eligible_s", (json_int_t)job->eligible_s, "partitions",
        protocol_text(request->partitions), "features", protocol_text(request->features),
        "gres_per_node", protocol_text(request->gres_per_node), "gres_per_job",
        protocol_text(request->gres_per_job), "required_nodes",
        protocol_text(request->required_nodes), "excluded_nodes",
        protocol_text(request->excluded_nodes), "reservation", protocol_text(request->reservation),
        "node_count", request->nodes, "cpus", request->cpus, "cpus_per_node",
        request->cpus_per_node, "memory_mib", (json_int_t)request->memory_mib, "scratch_mib",
        (json_int_t)request->scratch_mib, "memory_per_cpu", request->memory_per_cpu, "time_limit_s",
        (json_int_t)(request->time_limit_ms / SECOND_MS), "nodes_in_doubt", request->nodes_in_doubt,
        "suspended", job->suspended, "label", protocol_text(job->label));
}

struct reader {
    json_t *facts;
    const char *wrong; /* the last key that was missing or out of range */
};

static int64_t number(struct reader *reader, const char *key, int64_t largest)
{
    json_t *value = json_object_get(reader->facts, key);
    int64_t found = json_integer_value(value);
    if (json_is_integer(value) && found >= 0 && found <= largest)
        return found;
    reader->wrong = key;
    return 0;
}

static const char *text(struct reader *reader, const char *key)
{
    const char *found = protocol_get_text(reader->facts, key);
    if (!found)
        reader->wrong = key;
    return found;
}

static const char *hostlist(struct reader *reader, const char *key)
{
    const char *found = text(reader, key);
    if (found && hostlist_count(found) > MOST_NODES)
        reader->wrong = key;
    return found;
}

int slurm_job_unpack(json_t *facts, struct slurm_job *job, struct error *err)
{
    struct reader reader = {facts};
    *job = (struct slurm_job){.label = "", .name = "", .user = "", .admin_comment = ""};
    job->id = (uint32_t)number(&reader, "id", UINT32_MAX);
    if (protocol_get_text(facts, "label"))
        job->label = text(&reader, "label");
    job->state = (enum slurm_job_state)number(&reader, "state", JOB_ENDED);
    job->reason = text(&reader, "reason");
    job->nodes = hostlist(&reader, "nodes");
    job->requeueable = json_is_true(json_object_get(facts, "requeueable"));
    job->held = json_is_true(json_object_get(facts, "held"));
    job->restarts = (int)number(&reader, "restarts", G_MAXINT);
    job->eligible_s = number(&reader, "eligible_s", LARGEST_AMOUNT);

    struct job_request *request = &job->request;
    request->partitions = text(&reader, "partitions");
    request->features = text(&reader, "features");
    request->gres_per_node = text(&reader, "gres_per_node");
    request->gres_per_job = text(&reader, "gres_per_job");
    request->required_nodes = hostlist(&reader, "required_nodes");
    request->excluded_nodes = hostlist(&reader, "excluded_nodes");
    request->reservation = text(&reader, "reservation");
    request->nodes = (int)number(&reader, "node_count", G_MAXINT);
    request->cpus = (int)number(&reader, "cpus", G_MAXINT);
    request->cpus_per_node = (int)number(&reader, "cpus_per_node", G_MAXINT);
    request->memory_mib = number(&reader, "memory_mib", LARGEST_AMOUNT);
    request->scratch_mib = number(&reader, "scratch_mib", LARGEST_AMOUNT);
    request->memory_per_cpu = json_is_true(json_object_get(facts, "memory_per_cpu"));
    if (json_object_get(facts, "time_limit_s"))
        request->time_limit_ms = number(&reader, "time_limit_s", LARGEST_AMOUNT) * SECOND_MS;
    request->nodes_in_doubt = json_is_true(json_object_get(facts, "nodes_in_doubt"));
    job->suspended = json_is_true(json_object_get(facts, "suspended"));
    if (reader.wrong)
        return error_set(err, ERROR_INVALID, "the job's `%s` is missing or wrong", reader.wrong);
    return 0;
}
