/* What a cloud says of one of its types, as a pool would launch it. */
#pragma once

#include "base/error.h"
#include "config/config.h"

struct instance_type {
    char *name;
    int cpus;             /* vCPUs */
    int threads_per_core; /* 0 if not known */
    int64_t memory_mib;
    int gpus;
    char *gpu_type;       /* or NULL */
    bool altered;         /* these figures are not the name's alone: the pool's settings set some */
    GPtrArray *zones;     /* char *: the cloud's names for those known to offer it */
    int64_t price_micros; /* on demand; or PRICE_UNSET, as is the next */
    int64_t spot_price_micros; /* the highest in the pools' zones */
};

struct instance_type *instance_type_new(const char *name);
void instance_type_free(struct instance_type *type);
/* Whether its figures are in range, and its names safe in slurm.conf and on a terminal. */
int instance_type_check(const struct instance_type *type, struct error *err);
/* Adds the zone unless it is there, or is no plain name. */
void instance_type_add_zone(struct instance_type *type, const char *zone);
/* From a vendor's words, such as "nvidia-tesla-a100" or "NVIDIA A10G". */
void instance_type_set_gpu_type(struct instance_type *type, const char *description);
bool instance_types_have_one_shape(const struct instance_type *a, const struct instance_type *b);

json_t *instance_type_to_json(const struct instance_type *type);
/* Ignores keys that it does not know. NULL on a mistake. */
struct instance_type *instance_type_from_json(const json_t *json, struct error *err);

/* PRICE_UNSET unless the amount could be a price. */
int64_t price_from_amount(double amount);

/* What every one of some types has, and so what a node may promise. All 0 for no types. */
struct shape {
    int cpus;
    int threads_per_core;
    int64_t memory_mib;        /* the smallest type's own */
    int64_t usable_memory_mib; /* less what its kernel and firmware may take */
    int gpus;
    const char *gpu_type; /* NULL unless all have the same */
};

/* `types` holds struct instance_type *. */
struct shape shape_of_types(const GPtrArray *types);
