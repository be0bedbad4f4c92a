#include "capacity/request.h"

#define TEXTS(request) \
    { \
        &(request)->partitions, &(request)->features, &(request)->gres_per_node, \
            &(request)->gres_per_job, &(request)->required_nodes, &(request)->excluded_nodes, \
            &(request)->reservation \
    }

bool job_request_equal(const struct job_request *one, const struct job_request *other)
{
    if (one->nodes != other->nodes || one->cpus != other->cpus ||
        one->cpus_per_node != other->cpus_per_node || one->memory_mib != other->memory_mib ||
        one->scratch_mib != other->scratch_mib || one->memory_per_cpu != other->memory_per_cpu ||
        one->cores_per_node != other->cores_per_node ||
        one->time_limit_ms != other->time_limit_ms ||
        one->nodes_in_doubt != other->nodes_in_doubt || one->nodes_asked != other->nodes_asked)
        return false;
    const char *const *first[] = TEXTS(one), *const * second[] = TEXTS(other);
    for (size_t i = 0; i < G_N_ELEMENTS(first); i++) {
        if (*first[i] != *second[i] && g_strcmp0(*first[i], *second[i]) != 0)
            return false;
    }
    return true;
}

struct job_request job_request_keep(const struct job_request *request, GStringChunk *strings)
{
    struct job_request kept = *request;
    const char **texts[] = TEXTS(&kept);
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        if (*texts[i])
            *texts[i] = g_string_chunk_insert_const(strings, *texts[i]);
    }
    return kept;
}
