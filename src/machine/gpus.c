#include "machine/gpus.h"

#include "base/each.h"
#include "base/text.h"

#define MAX_MODEL_BYTES 100

int64_t pci_address(unsigned domain, unsigned bus, unsigned device)
{
    return (int64_t)domain << 16 | bus << 8 | device;
}

int64_t pci_address_parse(const char *text)
{
    g_auto(GStrv) parts = g_strsplit(text, ":", -1);
    if (g_strv_length(parts) != 3)
        return -1;
    return pci_address(strtoul(parts[0], NULL, 16), strtoul(parts[1], NULL, 16),
                       strtoul(parts[2], NULL, 16));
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

/* The one GPU that has this number, or a UUID that starts so; else NULL. */
static struct found_gpu *find_named(const GPtrArray *seen, bool by_position, const char *name)
{
    gint64 number;
    bool is_number = g_ascii_string_to_signed(name, 10, 0, INT_MAX, &number, NULL);
    struct found_gpu *named = NULL;
    int matches = 0;
    EACH (struct found_gpu, gpu, seen) {
        bool has_uuid = *name && gpu->uuid && !g_ascii_strncasecmp(gpu->uuid, name, strlen(name));
        if (is_number ? (by_position ? (int)gpu_at : gpu->index) == number : has_uuid) {
            named = gpu;
            matches++;
        }
    }
    return matches == 1 ? named : NULL;
}

/* Leaves in `seen` what the variable names, in its order. */
static void narrow(GPtrArray *seen, const char *variable, bool by_position, const char *remark,
                   GPtrArray *warnings)
{
    const char *visible = g_getenv(variable);
    if (!visible)
        return;
    g_auto(GStrv) names = g_strsplit(visible, ",", -1);
    g_autoptr(GPtrArray) before = g_ptr_array_copy(seen, NULL, NULL);
    g_ptr_array_set_size(seen, 0);
    /* The runtimes stop at the first entry that names no device. */
    struct found_gpu *named;
    for (char **name = names; *name && (named = find_named(before, by_position, g_strstrip(*name)));
         name++) {
        if (!g_ptr_array_find(seen, named, NULL))
            g_ptr_array_add(seen, named);
    }
    if (seen->len < before->len)
        g_ptr_array_add(warnings,
                        g_strdup_printf("%s in freshetd's environment hides %u of the GPUs%s",
                                        variable, before->len - seen->len, remark));
}

static GPtrArray *of_vendor(const GPtrArray *gpus, enum gpu_vendor vendor)
{
    GPtrArray *chosen = g_ptr_array_new();
    EACH (struct found_gpu, gpu, gpus) {
        if (gpu->vendor == vendor)
            g_ptr_array_add(chosen, gpu);
    }
    return chosen;
}

static GPtrArray *visible_to_cuda(const GPtrArray *gpus, GPtrArray *warnings)
{
    const char *visible = g_getenv("CUDA_VISIBLE_DEVICES");
    bool doubtful = visible && g_ascii_isdigit(*visible) &&
                    g_strcmp0(g_getenv("CUDA_DEVICE_ORDER"), "PCI_BUS_ID") != 0 &&
                    gpus_differ_in_model(gpus, GPU_NVIDIA);
    GPtrArray *seen = of_vendor(gpus, GPU_NVIDIA);
    narrow(seen, "CUDA_VISIBLE_DEVICES", false,
           doubtful ? "; its numbers were read as nvidia-smi's" : "", warnings);
    return seen;
}

/* HIP and OpenCL count among the GPUs that ROCm's own variable leaves. HIP obeys CUDA's variable
 * unless it has its own, but beside NVIDIA's cards that one is meant for those. */
static GPtrArray *visible_to_rocm(const GPtrArray *gpus, GPtrArray *warnings)
{
    GPtrArray *seen = of_vendor(gpus, GPU_AMD);
    narrow(seen, "ROCR_VISIBLE_DEVICES", false, "", warnings);
    bool obeys_cuda = g_getenv("CUDA_VISIBLE_DEVICES") && gpus_count(gpus, GPU_NVIDIA) == 0;
    const char *variable = g_getenv("HIP_VISIBLE_DEVICES") ? "HIP_VISIBLE_DEVICES"
                           : obeys_cuda                    ? "CUDA_VISIBLE_DEVICES"
                                                           : "GPU_DEVICE_ORDINAL";
    narrow(seen, variable, true,
           g_getenv("ROCR_VISIBLE_DEVICES") ? "; its numbers count among ROCR_VISIBLE_DEVICES" : "",
           warnings);
    return seen;
}

void gpus_keep_usable(GPtrArray *gpus, GPtrArray *warnings)
{
    g_autoptr(GPtrArray) seen = visible_to_cuda(gpus, warnings);
    g_ptr_array_extend_and_steal(seen, visible_to_rocm(gpus, warnings));
    bool has_card = false;
    EACH (const struct found_gpu, gpu, gpus)
        has_card |= !gpu->integrated;
    bool drops_integrated = has_card && !g_getenv("ROCR_VISIBLE_DEVICES");
    for (guint i = gpus->len; i-- > 0;) {
        const struct found_gpu *gpu = gpus->pdata[i];
        bool is_seen = g_ptr_array_find(seen, gpu, NULL);
        bool is_dropped = is_seen && gpu->integrated && drops_integrated;
        if (is_dropped)
            g_ptr_array_add(warnings,
                            g_strdup_printf("the processor's graphics (AMD GPU %d) are "
                                            "left out; ROCR_VISIBLE_DEVICES can name them",
                                            gpu->index));
        if (!is_seen || is_dropped)
            g_ptr_array_remove_index(gpus, i);
    }
}
