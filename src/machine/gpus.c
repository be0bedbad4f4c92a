#include "machine/gpus.h"

#include "base/each.h"
#include "base/text.h"

#define MAX_MODEL_BYTES 100

int64_t pci_address(unsigned domain, unsigned bus, unsigned device)
{
    return (int64_t)domain << 16 | bus << 8 | device;
}

static void found_gpu_free(void *data)
{
    struct found_gpu *gpu = data;
    g_free(gpu->model);
    g_free(gpu->uuid);
    g_array_unref(gpu->near_cores);
    g_free(gpu);
}

GPtrArray *gpus_new(void)
{
    return g_ptr_array_new_with_free_func(found_gpu_free);
}

struct found_gpu *gpus_add(GPtrArray *gpus, enum gpu_vendor vendor, int64_t bus, const char *model)
{
    struct found_gpu *gpu = g_new(struct found_gpu, 1);
    *gpu = (struct found_gpu){
        .vendor = vendor,
        .bus = bus,
        .index = -1,
        .model = model && *model ? text_printable(model, MAX_MODEL_BYTES) : NULL,
        .near_cores = g_array_new(FALSE, FALSE, sizeof(int)),
    };
    g_ptr_array_add(gpus, gpu);
    return gpu;
}

int gpus_count(const GPtrArray *gpus, enum gpu_vendor vendor)
{
    int count = 0;
    EACH (const struct found_gpu, gpu, gpus)
        count += gpu->vendor == vendor;
    return count;
}

bool gpus_differ_in_model(const GPtrArray *gpus, enum gpu_vendor vendor)
{
    const struct found_gpu *first = NULL;
    EACH (const struct found_gpu, gpu, gpus) {
        if (gpu->vendor != vendor)
            continue;
        first = first ? first : gpu;
        if (g_strcmp0(gpu->model, first->model) != 0)
            return true;
    }
    return false;
}

/* CUDA_VISIBLE_DEVICES or ROCR_VISIBLE_DEVICES. */
static const char *gpus_variable(enum gpu_vendor vendor)
{
    return vendor == GPU_AMD ? "ROCR_VISIBLE_DEVICES" : "CUDA_VISIBLE_DEVICES";
}

/* The one GPU that has this index, or a UUID that starts so; else NULL. */
static struct found_gpu *find_named(const GPtrArray *gpus, enum gpu_vendor vendor, const char *name)
{
    gint64 index;
    bool is_index = g_ascii_string_to_signed(name, 10, 0, INT_MAX, &index, NULL);
    struct found_gpu *named = NULL;
    int matches = 0;
    EACH (struct found_gpu, gpu, gpus) {
        bool has_uuid = *name && gpu->uuid && !g_ascii_strncasecmp(gpu->uuid, name, strlen(name));
        if (gpu->vendor == vendor && (is_index ? gpu->index == index : has_uuid)) {
            named = gpu;
            matches++;
        }
    }
    return matches == 1 ? named : NULL;
}

static bool is_in_unknown_order(const GPtrArray *gpus, enum gpu_vendor vendor, const char *visible)
{
    return vendor == GPU_NVIDIA && g_ascii_isdigit(*visible) &&
           g_strcmp0(g_getenv("CUDA_DEVICE_ORDER"), "PCI_BUS_ID") != 0 &&
           gpus_differ_in_model(gpus, vendor);
}

void gpus_keep_visible(GPtrArray *gpus, enum gpu_vendor vendor, GPtrArray *warnings)
{
    const char *visible = g_getenv(gpus_variable(vendor));
    if (!visible)
        return;
    bool doubtful = is_in_unknown_order(gpus, vendor, visible);
    /* Both runtimes stop at the first entry that names no device. */
    g_auto(GStrv) names = g_strsplit(visible, ",", -1);
    g_autoptr(GHashTable) kept = g_hash_table_new(NULL, NULL);
    struct found_gpu *named;
    for (char **name = names; *name && (named = find_named(gpus, vendor, g_strstrip(*name)));
         name++)
        g_hash_table_add(kept, named);

    guint before = gpus->len;
    for (guint i = before; i-- > 0;) {
        const struct found_gpu *gpu = gpus->pdata[i];
        if (gpu->vendor == vendor && !g_hash_table_contains(kept, gpu))
            g_ptr_array_remove_index(gpus, i);
    }
    if (gpus->len < before)
        g_ptr_array_add(warnings,
                        g_strdup_printf("%s in freshetd's environment hides %u of the GPUs%s",
                                        gpus_variable(vendor), before - gpus->len,
                                        doubtful ? "; its numbers were read as nvidia-smi's" : ""));
}
