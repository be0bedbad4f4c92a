#include "daemon/hardware_check.h"

#include <stdio.h>

#include "config/load.h"
#include "machine/inventory.h"

static void print_survey(const struct queue_config *queue)
{
    struct problems *problems = problems_new();
    problems->file = "";
    struct inventory *inventory = inventory_survey(queue, problems);
    json_auto_t *report = problems_json(problems);
    if (inventory) {
        inventory_ask_gpu_memory(inventory);
        json_object_set_new(report, "resources", inventory_json(inventory));
    }
    json_dumpf(report, stdout, JSON_ENSURE_ASCII);
    putchar('\n');
    inventory_free(inventory);
    problems_free(problems);
}

int hardware_check_run(const char *config_given, const char *topology, struct error *err)
{
    if (topology) {
        g_autoptr(GPtrArray) ranks = g_ptr_array_new();
        g_autoptr(GPtrArray) none = g_ptr_array_new();
        struct rank_config rank = {.topology = (char *)topology, .scratch_mib = -1};
        g_ptr_array_add(ranks, &rank);
        print_survey(&(struct queue_config){.ranks = ranks, .inventory = none});
        return 0;
    }
    g_autofree char *path = config_locate(config_given);
    struct config *config = config_load_for(path, NEED_NO_TYPES, err);
    if (!config)
        return -1;
    print_survey(&config->queue);
    config_free(config);
    return 0;
}
