/* The hardware that the queue schedules. A CPU is a physical core. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define MAX_GPU_MODELS 4 /* on one node */

enum gpu_vendor { GPU_NVIDIA, GPU_AMD };

struct resource_gpu {
    int index; /* as the job's allocation shows it; unique on the node for its vendor */
    enum gpu_vendor vendor;
    char *model;
    char *selector;     /* what names it in CUDA_VISIBLE_DEVICES or ROCR_VISIBLE_DEVICES */
    GArray *near_cores; /* int: positions among the node's cores; empty if not known */
    int64_t memory_mib; /* 0 if not known */
    int64_t bus;        /* this and the next are how its driver knows it; -1 or NULL if unknown */
    char *uuid;
};

struct resource_node {
    char *name;
    GArray *ranks; /* int: where its jobs are started, in turn */
    int packages;
    int cores;
    GPtrArray
        *core_cpus; /* char *: each core's hardware threads, as "0,32"; empty if not bindable */
    int64_t memory_mib;
    int64_t scratch_mib;
    GPtrArray *gpus; /* struct resource_gpu, of at most MAX_GPU_MODELS models */
    bool is_here;    /* it is this machine, and no saved topology */
};

struct resource_node *resource_node_new(const char *name, int cores, int64_t memory_mib);
void resource_node_free(struct resource_node *node);
/* The node owns the result, whose selector is its index. */
struct resource_gpu *resource_node_add_gpu(struct resource_node *node, int index,
                                           enum gpu_vendor vendor, const char *model);

/* "nvidia" or "amd". */
const char *gpu_vendor_name(enum gpu_vendor vendor);
/* Whether `type` is the vendor, or whole words of the model, in any letter case: a100 and
 * a100-sxm4 match "NVIDIA A100-SXM4-40GB", and a10 does not. */
bool gpu_is_of_type(const struct resource_gpu *gpu, const char *type);
