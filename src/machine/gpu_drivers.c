/* CUDA and ROCm both number only the devices that they can open, and so does this. */
#include "machine/gpu_drivers.h"

#include <glob.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/each.h"
#include "base/file.h"
#include "base/text.h"
#include "machine/nvidia_smi.h"

#define MAX_LISTING_BYTES (1 << 20)
#define FIRST_RELEASE_OF_SEVERAL_MIGS 570

enum { HEAP_ON_CARD_PUBLIC = 1, HEAP_ON_CARD_PRIVATE };

static int compare_versions(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

/* Sorted by bytes. The caller frees them. */
static GStrv find_paths(const char *root, const char *pattern)
{
    g_autofree char *whole = g_build_filename(root, pattern, NULL);
    glob_t found;
    GStrv paths = g_strdupv(glob(whole, 0, NULL, &found) ? (char *[]){NULL} : found.gl_pathv);
    globfree(&found);
    return paths;
}

static bool exists(const char *root, const char *pattern)
{
    g_auto(GStrv) paths = find_paths(root, pattern);
    return paths[0] != NULL;
}

/* Unlike opening it, this does not wake the card. It heeds the devices cgroup too. */
static bool can_open(const char *root, const char *device)
{
    g_autofree char *path = g_build_filename(root, "dev", device, NULL);
    return access(path, R_OK | W_OK) == 0;
}

/* None if it cannot be read. */
static GStrv read_lines(const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    g_autoptr(GString) text = file_read(path, MAX_LISTING_BYTES, NULL);
    return g_strsplit(text ? text->str : "", "\n", -1);
}

/* The rest of the line that starts with `key`, or "". */
static const char *field(GStrv lines, const char *key)
{
    for (; *lines; lines++)
        if (g_str_has_prefix(*lines, key))
            return g_strstrip(*lines + strlen(key));
    return "";
}

static uint64_t number(GStrv lines, const char *key)
{
    return g_ascii_strtoull(field(lines, key), NULL, 10);
}

static int read_nvidia_cards(const char *root, GPtrArray *cards)
{
    /* On a server with no display, the first CUDA program has nvidia-modprobe make the devices. */
    bool on_demand = !exists(root, "dev/nvidia[0-9]*") && exists(root, "usr/bin/nvidia-modprobe");
    g_auto(GStrv) folders = find_paths(root, "proc/driver/nvidia/gpus/*");
    int closed = 0;
    for (char **folder = folders; *folder; folder++) {
        g_auto(GStrv) lines = read_lines(*folder, "information");
        g_autofree char *device = g_strconcat("nvidia", field(lines, "Device Minor:"), NULL);
        if (g_str_equal(field(lines, "GPU Excluded:"), "Yes") ||
            !(on_demand || can_open(root, device))) {
            closed++;
            continue;
        }
        struct found_gpu *card =
            gpus_add(cards, GPU_NVIDIA, pci_address_parse(strrchr(*folder, '/') + 1),
                     field(lines, "Model:"));
        /* Until a card is first used, its UUID is question marks. */
        const char *uuid = field(lines, "GPU UUID:");
        card->uuid = *uuid && !strchr(uuid, '?') ? g_strdup(uuid) : NULL;
    }
    return closed;
}

static int64_t bus_of(const GPtrArray *cards, const char *uuid)
{
    EACH (const struct found_gpu, card, cards)
        if (g_strcmp0(card->uuid, uuid) == 0)
            return card->bus;
    return -1;
}

/* Lines are "GPU 0: MODEL (UUID: GPU-...)", each followed by any "  MIG 1g.5gb Device 0: (UUID:
 * MIG-...)", which then stand in its place. */
static void parse_smi_listing(const char *listing, const GPtrArray *cards, GPtrArray *gpus)
{
    g_autoptr(GRegex) pattern = g_regex_new(
        "^(?:GPU \\d+: (.+)|\\s+(MIG \\S+) .*) \\(UUID: ([\\w/-]+)\\)", G_REGEX_MULTILINE, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    g_autofree char *card_model = NULL;
    int64_t bus = -1;
    bool whole = false;
    for (g_regex_match(pattern, listing, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL)) {
        g_auto(GStrv) parts = g_match_info_fetch_all(match);
        const char *model = parts[1], *profile = parts[2], *uuid = parts[3];
        if (*model) {
            text_replace(&card_model, model);
            bus = bus_of(cards, uuid);
        } else if (whole) {
            g_ptr_array_remove_index(gpus, gpus->len - 1);
        }
        whole = *model != '\0';
        g_autofree char *name = g_strjoin(" ", card_model, whole ? NULL : profile, NULL);
        struct found_gpu *gpu = gpus_add(gpus, GPU_NVIDIA, bus, name);
        gpu->uuid = g_strdup(uuid);
        /* A profile is such as 3g.40gb or 1c.3g.40gb. */
        const char *size = strstr(profile, "g.");
        gpu->memory_mib = size ? CLAMP(strtol(size + strlen("g."), NULL, 10), 0, INT_MAX) << 10 : 0;
    }
}

/* From "NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.54.15  Tue ...". */
static void warn_of_old_mig(const char *root, const GPtrArray *gpus, GPtrArray *warnings)
{
    int partitions = 0;
    EACH (const struct found_gpu, gpu, gpus)
        partitions += g_str_has_prefix(gpu->uuid, "MIG-");
    g_auto(GStrv) lines = read_lines(root, "proc/driver/nvidia/version");
    g_auto(GStrv) parts =
        g_regex_split_simple(" (\\d{3,})\\.\\d+", field(lines, "NVRM version:"), G_REGEX_RAW, 0);
    if (partitions > 1 && g_strv_length(parts) > 1 &&
        strtol(parts[1], NULL, 10) < FIRST_RELEASE_OF_SEVERAL_MIGS)
        g_ptr_array_add(warnings,
                        g_strdup_printf("with NVIDIA's driver %s, a process uses only the first of "
                                        "its job's MIG partitions",
                                        parts[1]));
}

/* /proc has no UUIDs for partitions, and under WSL or gVisor it has no cards. */
static bool needs_nvidia_smi(const char *root)
{
    return exists(root, "proc/driver/nvidia/capabilities/gpu*/mig/gi*") ||
           (!exists(root, "proc/driver/nvidia/gpus/*") &&
            (exists(root, "dev/nvidiactl") || exists(root, "usr/lib/wsl/lib/nvidia-smi")));
}

int nvidia_find_gpus(const char *root, GPtrArray *gpus, GPtrArray *warnings)
{
    GPtrArray *found = gpus_new();
    int closed = read_nvidia_cards(root, found);
    bool from_smi = needs_nvidia_smi(root);
    if (from_smi) {
        g_autoptr(GPtrArray) cards = found;
        found = gpus_new();
        struct error err;
        g_autofree char *listing = nvidia_smi_listing(&err);
        if (listing)
            parse_smi_listing(listing, cards, found);
        else
            g_ptr_array_add(warnings, g_strconcat("NVIDIA's GPUs are left out: ", err.text, NULL));
        warn_of_old_mig(root, found, warnings);
    }
    /* Another user may be able to open more cards, and a job may put the fastest model first. */
    bool doubtful = from_smi || closed > 0 || gpus_differ_in_model(found, GPU_NVIDIA);
    EACH (struct found_gpu, gpu, found) {
        gpu->index = (int)gpu_at;
        gpu->by_uuid = doubtful && gpu->uuid;
    }
    g_ptr_array_extend_and_steal(gpus, found);
    return closed;
}

static uint64_t number_in_file(const char *folder, const char *name)
{
    g_auto(GStrv) lines = read_lines(folder, name);
    return number(lines, "");
}

/* A partition's node has its own part of the card's memory. */
static int64_t amd_memory_mib(const char *node, const char *card)
{
    g_auto(GStrv) banks = find_paths(node, "mem_banks/*");
    uint64_t bytes = 0;
    for (char **bank = banks; *bank; bank++) {
        g_auto(GStrv) properties = read_lines(*bank, "properties");
        uint64_t heap = number(properties, "heap_type ");
        if (heap == HEAP_ON_CARD_PUBLIC || heap == HEAP_ON_CARD_PRIVATE)
            bytes += number(properties, "size_in_bytes ");
    }
    return (int64_t)((bytes ? bytes : number_in_file(card, "mem_info_vram_total")) >> 20);
}

/* The graphics of Ryzen processors: 100306 is gfx1036. */
static bool is_integrated(uint64_t target)
{
    static const uint64_t targets[] = {90002,  90009,  90012,  100303, 100305, 100306,
                                       100307, 110003, 110500, 110501, 110502, 110503};
    for (size_t i = 0; i < G_N_ELEMENTS(targets); i++) {
        if (targets[i] == target)
            return true;
    }
    return false;
}

static void add_amd_gpu(const char *root, const char *node, GStrv properties, GPtrArray *found)
{
    g_autofree char *card = g_strdup_printf("%s/sys/class/drm/renderD%s/device", root,
                                            field(properties, "drm_render_minor "));
    g_auto(GStrv) product = read_lines(card, "product_name");
    unsigned location = number(properties, "location_id ");
    int64_t bus = pci_address(number(properties, "domain "), location >> 8, (location & 0xff) >> 3);
    struct found_gpu *gpu = gpus_add(found, GPU_AMD, bus, product[0]);
    uint64_t id = number(properties, "unique_id ");
    gpu->uuid = id ? g_strdup_printf("GPU-%016" PRIx64, id) : NULL;
    gpu->index = (int)found->len - 1;
    gpu->memory_mib = amd_memory_mib(node, card);
    gpu->kfd_id = number_in_file(node, "gpu_id");
    gpu->integrated = is_integrated(number(properties, "gfx_target_version "));
}

static bool has_own_uuid(const struct found_gpu *gpu, const GPtrArray *found)
{
    EACH (const struct found_gpu, other, found)
        if (other != gpu && g_strcmp0(other->uuid, gpu->uuid) == 0)
            return false;
    return gpu->uuid != NULL;
}

/* ROCm's order is that of the driver's nodes, of which each partition is one. */
int amd_find_gpus(const char *root, GPtrArray *gpus)
{
    g_auto(GStrv) nodes = find_paths(root, "sys/class/kfd/kfd/topology/nodes/*");
    qsort(nodes, g_strv_length(nodes), sizeof *nodes, compare_versions);
    GPtrArray *found = gpus_new();
    int closed = 0;
    for (char **node = nodes; *node; node++) {
        g_auto(GStrv) properties = read_lines(*node, "properties");
        g_autofree char *device =
            g_strconcat("dri/renderD", field(properties, "drm_render_minor "), NULL);
        if (properties[0] && number(properties, "simd_count ") == 0)
            continue; /* a processor */
        if (can_open(root, "kfd") && can_open(root, device))
            add_amd_gpu(root, *node, properties, found);
        else
            closed++;
    }
    EACH (struct found_gpu, gpu, found)
        gpu->by_uuid = closed > 0 && has_own_uuid(gpu, found);
    g_ptr_array_extend_and_steal(gpus, found);
    return closed;
}

/* These files are what rocm-smi reads. Every process has one for each GPU, used or not. */
json_t *amd_find_processes(const char *root)
{
    g_autoptr(GPtrArray) gpus = gpus_new();
    amd_find_gpus(root, gpus);
    g_auto(GStrv) folders = find_paths(root, "sys/class/kfd/kfd/proc/[0-9]*");
    json_t *processes = json_array();
    for (char **folder = folders; *folder; folder++) {
        json_int_t pid = strtol(strrchr(*folder, '/') + 1, NULL, 10);
        EACH (const struct found_gpu, gpu, gpus) {
            g_autofree char *name = g_strdup_printf("vram_%" PRIu64, gpu->kfd_id);
            json_int_t memory_mib = (json_int_t)(number_in_file(*folder, name) >> 20);
            if (memory_mib > 0)
                json_array_append_new(processes, json_pack("{s:i, s:I, s:I}", "index", gpu->index,
                                                           "pid", pid, "memory_mib", memory_mib));
        }
    }
    return processes;
}
