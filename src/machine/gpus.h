/* GPUs as a topology or a driver lists them, and which of them a process may use. */
#pragma once

#include "sched/resources.h"

struct found_gpu {
    enum gpu_vendor vendor;
    int64_t bus;  /* from pci_address(), or -1; a card's partitions share it */
    int index;    /* to ROCm, or to CUDA with CUDA_DEVICE_ORDER=PCI_BUS_ID */
    char *model;  /* these two may be NULL */
    char *uuid;   /* as the vendor's variable takes it */
    bool by_uuid; /* its index could mean another device to a job */
    GArray *near_cores;
    int64_t memory_mib; /* 0 if not known */
    uint64_t kfd_id;    /* to AMD's driver */
    bool integrated;    /* a processor's graphics */
};

/* Ordered as the bus is. The function is left out, since AMD numbers partitions with it. */
int64_t pci_address(unsigned domain, unsigned bus, unsigned device);
/* Of "0000:3b:00.0"; or -1. */
int64_t pci_address_parse(const char *text);

GPtrArray *gpus_new(void);
/* The list owns the result, whose index is -1. */
struct found_gpu *gpus_add(GPtrArray *gpus, enum gpu_vendor vendor, int64_t bus, const char *model);
int gpus_count(const GPtrArray *gpus, enum gpu_vendor vendor);
bool gpus_differ_in_model(const GPtrArray *gpus, enum gpu_vendor vendor);

/* Removes the GPUs that this process's variables hide, and a processor's graphics beside a card,
 * with sentences in `warnings`. */
void gpus_keep_usable(GPtrArray *gpus, GPtrArray *warnings);
