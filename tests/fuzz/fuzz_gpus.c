/* What the GPUs' drivers tell. The input's parts, between form feeds, are the answers of nvidia-smi
 * and then the files, in the order of the tables below. No number is out of range, and no name can
 * act on a terminal. */
#include "base/each.h"
#include "base/process.h"
#include "base/protocol.h"
#include "machine/gpu_drivers.h"
#include "machine/nvidia_smi.h"
#include "support.h"

#define AMD_NODE "sys/class/kfd/kfd/topology/nodes/1/"
#define AMD_CARD "sys/class/drm/renderD128/device/"

static const char *const options[] = {"-L", "--query-gpu", "--query-compute-apps"};
static const char *const files[] = {
    "proc/driver/nvidia/gpus/0000:1a:00.0/information",
    "proc/driver/nvidia/version",
    AMD_NODE "properties",
    AMD_NODE "gpu_id",
    AMD_NODE "mem_banks/0/properties",
    AMD_CARD "product_name",
    AMD_CARD "mem_info_vram_total",
    "sys/class/kfd/kfd/proc/7/vram_1",
};

static struct span answers[G_N_ELEMENTS(options)];

#pragma GCC diagnostic ignored "-Wmissing-prototypes"

void __wrap_process_run(const struct process_spec *spec, struct process_result *result)
{
    size_t which = 0;
    while (!g_str_has_prefix(spec->argv[1], options[which]))
        which++;
    GString *output = g_string_new_len(answers[which].start, (gssize)span_length(answers[which]));
    *result = (struct process_result){g_strdup("nvidia-smi"), PROCESS_EXITED, 0, output,
                                      g_string_new(NULL)};
}

int LLVMFuzzerInitialize(int *argc G_GNUC_UNUSED, char ***argv G_GNUC_UNUSED)
{
    /* The last has nvidia-smi asked for its listing. */
    static const char *const empty[] = {"dev/nvidia0", "dev/kfd", "dev/dri/renderD128",
                                        "proc/driver/nvidia/capabilities/gpu0/mig/gi1"};
    fuzz_forget_environment();
    for (size_t i = 0; i < G_N_ELEMENTS(empty); i++)
        fuzz_write(empty[i], span_of(""));
    return 0;
}

static void check_gpus(const char *root, const json_t *cards)
{
    g_autoptr(GPtrArray) gpus = gpus_new();
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    nvidia_find_gpus(root, gpus, warnings);
    amd_find_gpus(root, gpus);
    gpus_keep_usable(gpus, warnings);
    EACH (const struct found_gpu, gpu, gpus) {
        g_assert(gpu->index >= 0 && gpu->bus >= -1 && gpu->memory_mib >= 0);
        g_assert(gpu->uuid || !gpu->by_uuid);
        fuzz_assert_printable(gpu->model ? gpu->model : "");
    }
    struct resource_node *node = resource_node_new("here", 1, 1);
    struct resource_gpu *gpu = resource_node_add_gpu(node, 0, GPU_NVIDIA, NULL);
    nvidia_smi_complete(node, cards);
    g_assert(gpu->memory_mib >= 0);
    resource_node_free(node);
}

/* Takes them. */
static void check_processes(json_t *processes)
{
    size_t i;
    const json_t *process;
    json_array_foreach (processes, i, process) {
        g_assert(protocol_get_integer(process, "pid") >= -1);
        g_assert(protocol_get_integer(process, "memory_mib") >= -1);
    }
    json_decref(processes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span input = fuzz_span(data, size), part;
    for (size_t i = 0; i < G_N_ELEMENTS(answers); i++)
        span_cut(&input, "\f", &answers[i]);
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        span_cut(&input, "\f", &part);
        fuzz_write(files[i], part);
    }
    g_autofree char *root = fuzz_path(NULL);
    json_auto_t *cards = nvidia_smi_cards(NULL);
    check_gpus(root, cards);
    check_processes(nvidia_smi_processes(NULL));
    check_processes(amd_find_processes(root));
    return 0;
}
