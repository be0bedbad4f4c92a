#include "machine/topology.h"

#include <errno.h>
#include <hwloc.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

#include "base/each.h"
#include "base/file.h"
#include "machine/cgroup.h"
#include "machine/gpu_drivers.h"

#define MAX_XML_BYTES (64 << 20)
#define MAX_HOST_BYTES 255
#define HOST_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-"

enum { PCI_DISPLAY = 0x03, PCI_ACCELERATOR = 0x12, PCI_NVIDIA = 0x10de, PCI_AMD = 0x1002 };

/* The names under which hwloc lists a card's units. Where several are as many, the first counts. */
static const char *const backends[] = {"rsmi", "nvml", "cuda", "opencl"};

struct reading {
    hwloc_topology_t hwloc;
    GPtrArray *cores; /* hwloc_obj_t: those that may be used */
    struct topology *topology;
};

static void add_core(struct reading *reading, hwloc_obj_t core, hwloc_const_bitmap_t allowed)
{
    GString *cpus = g_string_new("");
    for (int cpu = -1; (cpu = hwloc_bitmap_next(core->cpuset, cpu)) >= 0;)
        if (hwloc_bitmap_isset(allowed, cpu))
            g_string_append_printf(cpus, cpus->len ? ",%d" : "%d", cpu);
    g_ptr_array_add(reading->topology->core_cpus, g_string_free(cpus, FALSE));
    g_ptr_array_add(reading->cores, core);
}

/* hwloc has left out what a cpuset forbids, but not what `taskset` does. */
static void read_cores(struct reading *reading)
{
    hwloc_topology_t hwloc = reading->hwloc;
    hwloc_bitmap_t allowed = hwloc_bitmap_alloc();
    if (!reading->topology->bindable || hwloc_get_cpubind(hwloc, allowed, HWLOC_CPUBIND_THREAD) < 0)
        hwloc_bitmap_fill(allowed);
    g_autoptr(GHashTable) packages = g_hash_table_new(NULL, NULL);
    int depth = hwloc_get_type_or_below_depth(hwloc, HWLOC_OBJ_CORE);
    for (hwloc_obj_t core = NULL; (core = hwloc_get_next_obj_by_depth(hwloc, depth, core));) {
        if (!hwloc_bitmap_intersects(core->cpuset, allowed))
            continue;
        add_core(reading, core, allowed);
        g_hash_table_add(packages, hwloc_get_ancestor_obj_by_type(hwloc, HWLOC_OBJ_PACKAGE, core));
    }
    reading->topology->packages = (int)g_hash_table_size(packages);
    hwloc_bitmap_free(allowed);
}

/* On POWER9 and Grace, NVIDIA's cards show their memory as NUMA nodes with no processors. */
static void read_memory(struct reading *reading)
{
    bool has_nvidia = gpus_count(reading->topology->gpus, GPU_NVIDIA) > 0;
    uint64_t bytes = 0;
    for (hwloc_obj_t node = NULL;
         (node = hwloc_get_next_obj_by_type(reading->hwloc, HWLOC_OBJ_NUMANODE, node));) {
        bool on_gpu = node->subtype ? g_str_equal(node->subtype, "GPUMemory")
                                    : has_nvidia && hwloc_bitmap_iszero(node->complete_cpuset);
        bytes += on_gpu ? 0 : node->attr->numanode.local_memory;
    }
    reading->topology->memory_mib = (int64_t)(bytes >> 20);
}

static bool is_listed_by(hwloc_obj_t device, const char *backend)
{
    return device->type == HWLOC_OBJ_OS_DEVICE && device->name &&
           g_str_has_prefix(device->name, backend);
}

/* NULL if none lists the card. */
static const char *most_numerous_backend(hwloc_obj_t card, int *units)
{
    const char *best = NULL;
    int most = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(backends); i++) {
        int count = 0;
        for (hwloc_obj_t unit = card->io_first_child; unit; unit = unit->next_sibling)
            count += is_listed_by(unit, backends[i]);
        best = count > most ? backends[i] : best;
        most = MAX(most, count);
    }
    *units = most;
    return best;
}

static char *card_model(hwloc_obj_t card)
{
    for (hwloc_obj_t unit = card->io_first_child; unit; unit = unit->next_sibling) {
        const char *model = hwloc_obj_get_info_by_name(unit, "GPUModel");
        if (model && *model)
            return g_strdup(model);
    }
    const char *name = hwloc_obj_get_info_by_name(card, "PCIDevice");
    return name && *name ? g_strdup(name)
                         : g_strdup_printf("device %04x", card->attr->pcidev.device_id);
}

/* Each is in KiB, with or without that unit. A partition has only what its own unit says. */
static int64_t memory_mib(hwloc_obj_t card, hwloc_obj_t unit, bool is_whole)
{
    static const char *const names[] = {"RSMIVRAMSize", "CUDAGlobalMemorySize",
                                        "OpenCLGlobalMemorySize"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        for (hwloc_obj_t each = card->io_first_child; each; each = each->next_sibling) {
            const char *size = hwloc_obj_get_info_by_name(each, names[i]);
            if (size && (is_whole || each == unit))
                return (int64_t)(g_ascii_strtoull(size, NULL, 10) >> 10);
        }
    }
    return 0;
}

/* 2 for rsmi2 or opencl0d2. */
static int unit_number(hwloc_obj_t unit)
{
    const char *digits = unit->name + strlen(unit->name);
    while (digits > unit->name && g_ascii_isdigit(digits[-1]))
        digits--;
    gint64 number;
    return g_ascii_string_to_signed(digits, 10, 0, INT_MAX, &number, NULL) ? (int)number : -1;
}

static void add_unit(struct reading *reading, hwloc_obj_t card, hwloc_obj_t unit, bool is_whole)
{
    const struct hwloc_pcidev_attr_s *pci = &card->attr->pcidev;
    g_autofree char *model = card_model(card);
    struct found_gpu *gpu =
        gpus_add(reading->topology->gpus, pci->vendor_id == PCI_AMD ? GPU_AMD : GPU_NVIDIA,
                 pci_address(pci->domain, pci->bus, pci->dev), model);
    if (unit && gpu->vendor == GPU_AMD)
        gpu->index = unit_number(unit);
    if (unit)
        gpu->uuid = g_strdup(hwloc_obj_get_info_by_name(unit, "NVIDIAUUID"));
    gpu->memory_mib = memory_mib(card, unit, is_whole);
    hwloc_const_cpuset_t near = hwloc_get_non_io_ancestor_obj(reading->hwloc, card)->cpuset;
    EACH (struct hwloc_obj, core, reading->cores)
        if (hwloc_bitmap_intersects(core->cpuset, near))
            g_array_append_vals(gpu->near_cores, &(int){(int)core_at}, 1);
}

/* A BMC's display chip has another vendor, and an NVSwitch or a card's audio another class. */
static bool is_gpu(const struct hwloc_pcidev_attr_s *pci)
{
    unsigned class = pci->class_id >> 8;
    return (class == PCI_DISPLAY || class == PCI_ACCELERATOR) &&
           (pci->vendor_id == PCI_NVIDIA || pci->vendor_id == PCI_AMD);
}

static int compare_gpus(const void *first, const void *second)
{
    const struct found_gpu *a = *(void *const *)first, *b = *(void *const *)second;
    if (a->vendor != b->vendor)
        return a->vendor < b->vendor ? -1 : 1;
    if (a->index != b->index)
        return a->index < b->index ? -1 : 1;
    return (a->bus > b->bus) - (a->bus < b->bus);
}

/* Unless the file gives each of the vendor's GPUs a number of its own, the bus's order does. */
static void number_gpus(GPtrArray *gpus, enum gpu_vendor vendor)
{
    g_autoptr(GHashTable) taken = g_hash_table_new(g_int_hash, g_int_equal);
    EACH (struct found_gpu, gpu, gpus)
        if (gpu->vendor == vendor && gpu->index >= 0)
            g_hash_table_add(taken, &gpu->index);
    bool numbered = (int)g_hash_table_size(taken) == gpus_count(gpus, vendor);
    EACH (struct found_gpu, gpu, gpus)
        if (gpu->vendor == vendor && !numbered)
            gpu->index = -1;
    g_ptr_array_sort(gpus, compare_gpus);
    int next = 0;
    EACH (struct found_gpu, gpu, gpus)
        if (gpu->vendor == vendor && !numbered)
            gpu->index = next++;
}

static void read_gpus(struct reading *reading)
{
    for (hwloc_obj_t card = NULL; (card = hwloc_get_next_pcidev(reading->hwloc, card));) {
        if (!is_gpu(&card->attr->pcidev))
            continue;
        int units;
        const char *backend = most_numerous_backend(card, &units);
        if (!backend)
            add_unit(reading, card, NULL, true);
        for (hwloc_obj_t unit = card->io_first_child; backend && unit; unit = unit->next_sibling)
            if (is_listed_by(unit, backend))
                add_unit(reading, card, unit, units == 1);
    }
    number_gpus(reading->topology->gpus, GPU_NVIDIA);
    number_gpus(reading->topology->gpus, GPU_AMD);
}

static void take_from_card(struct found_gpu *gpu, const GPtrArray *cards)
{
    EACH (const struct found_gpu, card, cards) {
        if (card->bus != gpu->bus)
            continue;
        g_array_append_vals(gpu->near_cores, card->near_cores->data, card->near_cores->len);
        gpu->model = gpu->model ? gpu->model : g_strdup(card->model);
        gpu->memory_mib = gpu->memory_mib ? gpu->memory_mib : card->memory_mib;
        return;
    }
}

/* On this machine the drivers say which GPUs there are, and the PCI tree only where they are. */
static void ask_drivers(struct topology *topology)
{
    g_autoptr(GPtrArray) cards = topology->gpus;
    topology->gpus = gpus_new();
    int closed = nvidia_find_gpus("/", topology->gpus, topology->warnings);
    closed += amd_find_gpus("/", topology->gpus);
    EACH (struct found_gpu, gpu, topology->gpus)
        take_from_card(gpu, cards);
    int missing = MAX(closed, (int)cards->len - (int)topology->gpus->len);
    if (missing > 0)
        g_ptr_array_add(topology->warnings,
                        g_strdup_printf("%d of this machine's GPUs are left out: they have no CUDA "
                                        "or ROCm driver, or freshetd may not open them in /dev",
                                        missing));
}

/* hwloc's own parser takes no leading space and no carriage return. */
static void normalize(GString *xml)
{
    g_strdelimit(xml->str, "\r", '\n');
    g_string_erase(xml, 0, (gssize)strspn(xml->str, " \t\n"));
}

/* hwloc crashes on such an object, which a file that was edited by hand may have. */
static bool lacks_complete_set(const char *xml)
{
    return g_regex_match_simple("<object((?=[^>]*\\scpuset=)(?![^>]*complete_cpuset=)|"
                                "(?=[^>]*\\snodeset=)(?![^>]*complete_nodeset=))",
                                xml, G_REGEX_RAW, 0);
}

static int load_xml(hwloc_topology_t hwloc, const char *path, struct error *err)
{
    g_autoptr(GString) xml = file_read_text(path, MAX_XML_BYTES, err);
    if (!xml)
        return -1;
    normalize(xml);
    if (!strstr(xml->str, "<topology"))
        return error_set(err, ERROR_INVALID, "it is not hwloc's XML; make one with `lstopo X.xml`");
    if (!strstr(xml->str, "</topology>"))
        return error_set(err, ERROR_INVALID, "it is cut short; save it again");
    if (lacks_complete_set(xml->str))
        return error_set(err, ERROR_INVALID,
                         "an object lacks its complete_cpuset or complete_nodeset; save it again");
    if (hwloc_topology_set_xmlbuffer(hwloc, xml->str, (int)xml->len + 1) == 0 &&
        hwloc_topology_load(hwloc) == 0)
        return 0;
    if (strstr(xml->str, "<topology version=\"3"))
        return error_set(err, ERROR_INVALID,
                         "it is XML of version 3, which hwloc " HWLOC_VERSION
                         " cannot read; save it with `lstopo --export-xml-flags v2`");
    return error_set(err, ERROR_INVALID,
                     "hwloc " HWLOC_VERSION " cannot read it; HWLOC_XML_VERBOSE=1 "
                     "lstopo -i FILE says why");
}

/* hwloc's PCI plugin loses a kilobyte each time. It is unloaded before LeakSanitizer looks, so no
 * suppression could name it. */
static int load_this_machine(hwloc_topology_t hwloc)
{
#ifdef __SANITIZE_ADDRESS__
    __lsan_disable();
    int result = hwloc_topology_load(hwloc);
    __lsan_enable();
    return result;
#else
    return hwloc_topology_load(hwloc);
#endif
}

static int load(hwloc_topology_t hwloc, const char *path, struct error *err)
{
    hwloc_topology_set_io_types_filter(hwloc, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    /* Left to hwloc, a bad file in its variable would give this machine instead. */
    path = path ? path : g_getenv("HWLOC_XMLFILE");
    if (path)
        return load_xml(hwloc, path, err) < 0 ? error_wrap(err, "topology %s", path) : 0;
    if (load_this_machine(hwloc) < 0)
        return error_set(err, ERROR_SYSTEM, "hwloc cannot read this machine: %s",
                         g_strerror(errno));
    return 0;
}

static char *host_name(hwloc_topology_t hwloc, const char *path)
{
    const char *name = hwloc_obj_get_info_by_name(hwloc_get_root_obj(hwloc), "HostName");
    g_autofree char *stem = path ? g_path_get_basename(path) : g_strdup(g_get_host_name());
    if (path && g_str_has_suffix(stem + 1, ".xml"))
        *strrchr(stem, '.') = '\0';
    return g_strcanon(g_strndup(name && *name ? name : stem, MAX_HOST_BYTES), HOST_CHARACTERS, '_');
}

static struct topology *describe(hwloc_topology_t hwloc, const char *path)
{
    struct topology *topology = g_new(struct topology, 1);
    *topology = (struct topology){
        .host = host_name(hwloc, path),
        .saved = path != NULL,
        .bindable = !path && hwloc_topology_is_thissystem(hwloc),
        .core_cpus = g_ptr_array_new_with_free_func(g_free),
        .gpus = gpus_new(),
        .warnings = g_ptr_array_new_with_free_func(g_free),
    };
    g_autoptr(GPtrArray) cores = g_ptr_array_new();
    struct reading reading = {hwloc, cores, topology};
    read_cores(&reading);
    read_gpus(&reading);
    read_memory(&reading);
    if (topology->bindable) {
        ask_drivers(topology);
        int64_t ceiling_mib = cgroup_memory_ceiling_mib();
        topology->memory_mib = MIN(topology->memory_mib, ceiling_mib);
    }
    return topology;
}

struct topology *topology_load(const char *path, struct error *err)
{
    hwloc_topology_t hwloc;
    if (hwloc_topology_init(&hwloc) < 0)
        g_error("out of memory");
    struct topology *topology = load(hwloc, path, err) < 0 ? NULL : describe(hwloc, path);
    hwloc_topology_destroy(hwloc);
    if (topology && topology->core_cpus->len == 0) {
        error_set(err, ERROR_INVALID, "%s has no core to use", path ? path : "this machine");
        g_clear_pointer(&topology, topology_free);
    }
    return topology;
}

void topology_free(struct topology *topology)
{
    if (!topology)
        return;
    g_free(topology->host);
    g_ptr_array_unref(topology->core_cpus);
    g_ptr_array_unref(topology->gpus);
    g_ptr_array_unref(topology->warnings);
    g_free(topology);
}
