#include "sched/resources.h"

#include <string.h>

static void gpu_free(void *data)
{
    struct resource_gpu *gpu = data;
    g_free(gpu->model);
    g_free(gpu->selector);
    g_free(gpu->uuid);
    g_array_unref(gpu->near_cores);
    g_free(gpu);
}

struct resource_node *resource_node_new(const char *name, int cores, int64_t memory_mib)
{
    struct resource_node *node = g_new(struct resource_node, 1);
    *node = (struct resource_node){
        .name = g_strdup(name),
        .ranks = g_array_new(FALSE, FALSE, sizeof(int)),
        .packages = 1,
        .cores = cores,
        .core_cpus = g_ptr_array_new_with_free_func(g_free),
        .memory_mib = memory_mib,
        .gpus = g_ptr_array_new_with_free_func(gpu_free),
    };
    return node;
}

void resource_node_free(struct resource_node *node)
{
    if (!node)
        return;
    g_free(node->name);
    g_array_unref(node->ranks);
    g_ptr_array_unref(node->core_cpus);
    g_ptr_array_unref(node->gpus);
    g_free(node);
}

struct resource_gpu *resource_node_add_gpu(struct resource_node *node, int index,
                                           enum gpu_vendor vendor, const char *model)
{
    struct resource_gpu *gpu = g_new(struct resource_gpu, 1);
    *gpu = (struct resource_gpu){index,
                                 vendor,
                                 g_strdup(model ? model : ""),
                                 g_strdup_printf("%d", index),
                                 g_array_new(FALSE, FALSE, sizeof(int)),
                                 .bus = -1};
    g_ptr_array_add(node->gpus, gpu);
    return gpu;
}

const char *gpu_vendor_name(enum gpu_vendor vendor)
{
    return vendor == GPU_AMD ? "amd" : "nvidia";
}

/* " nvidia a100 sxm4 40gb ", so that a search for " a10 " finds only whole words. */
static char *spaced_words(const char *text)
{
    GString *words = g_string_new(" ");
    for (const char *at = text;; at++) {
        if (g_ascii_isalnum(*at))
            g_string_append_c(words, g_ascii_tolower(*at));
        else if (words->str[words->len - 1] != ' ')
            g_string_append_c(words, ' ');
        if (!*at)
            return g_string_free(words, FALSE);
    }
}

bool gpu_is_of_type(const struct resource_gpu *gpu, const char *type)
{
    g_autofree char *name = g_strconcat(gpu_vendor_name(gpu->vendor), " ", gpu->model, NULL);
    g_autofree char *words = spaced_words(name);
    g_autofree char *wanted = spaced_words(type);
    return strlen(wanted) > 1 && strstr(words, wanted);
}
