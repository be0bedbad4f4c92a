#include "cli/queue/queue_status.h"

#include <stdbool.h>
#include <stdio.h>

#include "base/protocol.h"
#include "base/units.h"
#include "cli/table.h"
#include "cli/when.h"

static bool is_set(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

/* "20G of 80G" */
static void note_memory(GString *note, const json_t *holder, const json_t *device)
{
    json_int_t own_mib = protocol_get_integer(holder, "memory_mib");
    json_int_t all_mib = protocol_get_integer(device, "shareable_mib");
    if (!own_mib)
        return;
    g_autofree char *own = units_format_rough_size(own_mib);
    g_autofree char *all = units_format_rough_size(all_mib);
    g_string_append_printf(note, "%s%s%s%s", note->len ? ", " : "", own, all_mib ? " of " : "",
                           all_mib ? all : "");
}

/* `holder` is one of its jobs or outsiders, or the device itself. */
static void add_row(struct table *table, const json_t *device, const json_t *holder)
{
    g_autofree char *index = g_strdup_printf("%lld", protocol_get_integer(device, "index"));
    g_autofree char *since = when_describe(holder, "since");
    g_autoptr(GString) note = g_string_new(is_set(device, "drained") ? "drained" : "");
    const char *job = is_set(device, "held") ? "(hidden)" : protocol_get_text(holder, "job");
    const char *program = protocol_get_text(holder, "program");
    if (json_object_get(holder, "pid")) {
        g_string_append_printf(note, "%s%s%s%spid %lld", note->len ? ", " : "",
                               job ? "not given to it: " : "", program ? program : "",
                               program ? ", " : "", protocol_get_integer(holder, "pid"));
        job = job ? job : "(outside)";
    }
    if (holder != device)
        note_memory(note, holder, device);
    table_add_row(table, (const char *[]){protocol_get_text(device, "node"), index,
                                          protocol_get_text(device, "model"), job,
                                          protocol_get_text(holder, "user"), since,
                                          note->len ? note->str : NULL});
}

static bool has_note(const json_t *device)
{
    return is_set(device, "drained") || protocol_get_integer(device, "shared_mib") ||
           json_array_size(json_object_get(device, "outside")) > 0;
}

static void print_devices(const json_t *devices)
{
    size_t i, k;
    const json_t *device, *holder;
    bool has_notes = false;
    json_array_foreach (devices, i, device)
        has_notes |= has_note(device);
    struct table *table = table_new((const char *[]){"NODE", "GPU", "MODEL", "JOB", "USER", "SINCE",
                                                     has_notes ? "NOTE" : NULL, NULL});
    json_array_foreach (devices, i, device) {
        const json_t *jobs = json_object_get(device, "jobs");
        const json_t *outside = json_object_get(device, "outside");
        if (json_array_size(jobs) + json_array_size(outside) == 0)
            add_row(table, device, device);
        json_array_foreach (jobs, k, holder)
            add_row(table, device, holder);
        json_array_foreach (outside, k, holder)
            add_row(table, device, holder);
    }
    putchar('\n');
    table_print(table);
    table_free(table);
}

void queue_status_print(const json_t *queue)
{
    printf("Queue: %lld running, %lld pending; %lld of %lld CPUs and %lld of %lld GPUs in use\n",
           protocol_get_integer(queue, "running"), protocol_get_integer(queue, "pending"),
           protocol_get_integer(queue, "cpus_in_use"), protocol_get_integer(queue, "cpus"),
           protocol_get_integer(queue, "gpus_in_use"), protocol_get_integer(queue, "gpus"));
    if (json_array_size(json_object_get(queue, "devices")) > 0)
        print_devices(json_object_get(queue, "devices"));
}
