#include "machine/nvidia_smi.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/each.h"
#include "base/process.h"
#include "base/protocol.h"
#include "base/text.h"

#define USUAL_PATH "/usr/bin/nvidia-smi"
#define MAX_OUTPUT_BYTES (1 << 20)
#define TIMEOUT_MS MINUTE_MS /* it wakes each idle card in turn */

static char *run(const char *option, const char *format, struct error *err)
{
    g_autofree char *other =
        access(USUAL_PATH, X_OK) < 0 ? g_find_program_in_path("nvidia-smi") : NULL;
    g_auto(GStrv) environment = g_get_environ();
    struct process_spec spec = {
        .argv = (const char *const[]){other ? other : USUAL_PATH, option, format, NULL},
        .environment = (const char *const *)environment,
        .timeout_ms = TIMEOUT_MS,
        .max_output_bytes = MAX_OUTPUT_BYTES,
    };
    struct process_result result;
    process_run(&spec, &result);
    char *output =
        process_result_check(&result, err) < 0 ? NULL : g_utf8_make_valid(result.output->str, -1);
    process_result_clear(&result);
    return output;
}

char *nvidia_smi_listing(struct error *err)
{
    return run("-L", NULL, err);
}

/* -1 for such as "[N/A]" and "[Insufficient Permissions]". */
static json_int_t number_in(const char *cell)
{
    gint64 number;
    return g_ascii_string_to_signed(cell, 10, 0, INT_MAX, &number, NULL) ? number : -1;
}

/* Every query begins with a card's UUID. Warnings come between the rows, and are skipped. */
static json_t *query(const char *option, guint columns, json_t *(*pack)(char **cells),
                     struct error *err)
{
    g_autofree char *output = run(option, "--format=csv,noheader,nounits", err);
    if (!output)
        return NULL;
    json_t *rows = json_array();
    g_auto(GStrv) lines = g_strsplit(output, "\n", -1);
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) cells = g_strsplit(*line, ",", (int)columns);
        for (char **cell = cells; *cell; cell++)
            g_strstrip(*cell);
        if (g_strv_length(cells) == columns && g_str_has_prefix(cells[0], "GPU-"))
            json_array_append_new(rows, pack(cells));
    }
    return rows;
}

static json_t *pack_card(char **cells)
{
    return json_pack("{s:s, s:I, s:I, s:I}", "uuid", cells[0], "bus",
                     (json_int_t)pci_address_parse(cells[1]), "index", number_in(cells[2]),
                     "memory_mib", number_in(cells[3]));
}

json_t *nvidia_smi_cards(struct error *err)
{
    return query("--query-gpu=uuid,pci.bus_id,index,memory.total", 4, pack_card, err);
}

static json_t *pack_process(char **cells)
{
    return json_pack("{s:s, s:I, s:I, s:I, s:s?}", "uuid", cells[0], "bus",
                     (json_int_t)pci_address_parse(cells[1]), "pid", number_in(cells[2]),
                     "memory_mib", number_in(cells[3]), "program",
                     *cells[4] == '[' ? NULL : cells[4]);
}

json_t *nvidia_smi_processes(struct error *err)
{
    return query("--query-compute-apps=gpu_uuid,gpu_bus_id,pid,used_memory,process_name", 5,
                 pack_process, err);
}

/* A card that was never used has no UUID in /proc, and one that is only declared has no bus. */
static const json_t *find_card(const struct resource_gpu *gpu, const json_t *cards)
{
    size_t i;
    const json_t *card;
    json_array_foreach (cards, i, card) {
        if (gpu->uuid       ? g_strcmp0(gpu->uuid, protocol_get_text(card, "uuid")) == 0
            : gpu->bus >= 0 ? gpu->bus == protocol_get_integer(card, "bus")
                            : gpu->index == protocol_get_integer(card, "index"))
            return card;
    }
    return NULL;
}

void nvidia_smi_complete(struct resource_node *node, const json_t *cards)
{
    EACH (struct resource_gpu, gpu, node->gpus) {
        const json_t *card = gpu->vendor == GPU_NVIDIA ? find_card(gpu, cards) : NULL;
        if (!card)
            continue;
        text_replace(&gpu->uuid, protocol_get_text(card, "uuid"));
        if (!gpu->memory_mib)
            gpu->memory_mib = MAX(protocol_get_integer(card, "memory_mib"), 0);
    }
}
