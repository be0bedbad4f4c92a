/* Reads instances' consoles. Each is asked for once, and a cloud that hangs is asked no more: but
 * for an administrator's, a read that would pass a limit is left out. */
#include <string.h>

#include "base/text.h"
#include "config/boot_script.h"
#include "engine/boots/boots.h"
#include "engine/instances/instances.h"

#define MAX_EVIDENCE_READS 8 /* open in one cloud */
/* An answer stays so long for those who wait for it. Anyone can cause a read for proof, and this
 * also spaces those. */
#define ANSWER_KEPT_MS SECOND_MS

void console_read_free(struct console_read *read)
{
    boot_report_free(read->claim);
    g_free(read->id);
    g_free(read->text);
    g_free(read->error);
    g_free(read);
}

static struct console_read *add_read(struct engine *engine, const struct instance *instance,
                                     enum console_purpose purpose)
{
    struct console_read *read = g_new0(struct console_read, 1);
    read->purpose = purpose;
    read->cloud = instance->cloud;
    read->id = g_strdup(instance->row.id);
    read->asked_ms = engine->now_ms;
    g_ptr_array_add(engine->boots->reads, read);
    engine_need_step(engine);
    return read;
}

static int count_reads(const struct engine *engine, const struct cloud *cloud,
                       enum console_purpose purpose)
{
    int count = 0;
    EACH (const struct console_read, read, engine->boots->reads)
        count += read->cloud == cloud && read->purpose == purpose;
    return count;
}

bool console_ask_as_evidence(struct engine *engine, const struct instance *instance)
{
    return count_reads(engine, instance->cloud, CONSOLE_AS_EVIDENCE) < MAX_EVIDENCE_READS &&
           add_read(engine, instance, CONSOLE_AS_EVIDENCE);
}

bool console_takes_claim(const struct engine *engine, const struct cloud *cloud)
{
    return count_reads(engine, cloud, CONSOLE_AS_PROOF) == 0;
}

void console_ask_as_proof(struct engine *engine, const struct instance *instance,
                          const struct boot_report *claim)
{
    add_read(engine, instance, CONSOLE_AS_PROOF)->claim = boot_report_copy(claim);
}

const struct console_read *console_ask_on_request(struct engine *engine,
                                                  const struct instance *instance, int64_t asked_ms)
{
    EACH (const struct console_read, read, engine->boots->reads) {
        if (read->cloud == instance->cloud && strcmp(read->id, instance->row.id) == 0 &&
            (!read->answered_ms || read->answered_ms > asked_ms || read->asked_ms >= asked_ms))
            return read;
    }
    return add_read(engine, instance, CONSOLE_ON_REQUEST);
}

/* A later read adds to the record, but takes nothing from it. */
static void record_answer(struct failed_boot *failure, const struct console_read *read)
{
    if (failure->row.console && !(read->text && *read->text))
        return;
    text_replace(&failure->row.console, read->text);
    text_replace(&failure->row.console_error, read->error);
    failure->dirty = true;
}

static bool bears_out(const char *console, const struct boot_report *claim)
{
    g_autofree char *line = g_strconcat(BOOT_PROOF_LEAD, claim->proof, NULL);
    return console && strstr(console, line);
}

static void on_console(struct engine *engine, struct cloud *cloud, const struct cloud_reply *reply,
                       void *subject)
{
    struct console_read *read = subject;
    read->answered_ms = engine->now_ms;
    if (reply->error.cause)
        read->error = g_strdup_printf("%s: %s", reply->error.code, reply->error.message);
    else
        read->text = g_strdup(reply->console ? reply->console : "");
    struct failed_boot *failure = failed_boot_of(engine, cloud, read->id);
    if (failure)
        record_answer(failure, read);
    struct instance *instance = g_hash_table_lookup(cloud->instances, read->id);
    if (instance && read->purpose == CONSOLE_AS_EVIDENCE)
        instance->console_due_ms = 0;
    if (instance && read->claim && bears_out(read->text, read->claim))
        boot_report_accept(engine, instance, read->claim);
}

void consoles_read_if_due(struct engine *engine)
{
    for (guint i = engine->boots->reads->len; i-- > 0;) {
        const struct console_read *read = engine->boots->reads->pdata[i];
        if (read->answered_ms && due_or_wake_at(engine, read->answered_ms + ANSWER_KEPT_MS))
            g_ptr_array_remove_index(engine->boots->reads, i);
    }
    EACH (struct console_read, read, engine->boots->reads) {
        if (read->sent)
            continue;
        read->sent = true;
        struct cloud_request *request = outbox_cloud_call(
            engine, CLOUD_CONSOLE, (struct cloud_call){read->cloud, on_console, read});
        g_ptr_array_add(request->ids, g_strdup(read->id));
    }
}
