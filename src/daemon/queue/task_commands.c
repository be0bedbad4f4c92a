#include "daemon/queue/task_commands.h"

#include "base/words.h"
#include "contract/each_line.h"
#include "store/jobs.h"

struct lined_command {
    int64_t id;
    struct row *row; /* without its lines */
    char **lines;
    int line_count;
};

struct task_commands {
    struct store *store;
    GHashTable *lined; /* struct lined_command by id */
};

static void lined_command_free(void *data)
{
    struct lined_command *lined = data;
    row_free(lined->row);
    g_strfreev(lined->lines);
    g_free(lined);
}

struct task_commands *task_commands_new(struct store *store)
{
    struct task_commands *commands = g_new(struct task_commands, 1);
    *commands = (struct task_commands){
        store, g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, lined_command_free)};
    return commands;
}

void task_commands_free(struct task_commands *commands)
{
    if (commands)
        g_hash_table_unref(commands->lined);
    g_free(commands);
}

/* Takes `row`. */
static struct lined_command *keep(struct task_commands *commands, struct row *row)
{
    g_autofree char *packed = g_steal_pointer(&row->as.command.lines);
    char **lines = words_unpack(packed);
    struct lined_command *lined = g_new(struct lined_command, 1);
    *lined = (struct lined_command){row->as.command.id, row, lines,
                                    lines ? (int)g_strv_length(lines) : 0};
    g_hash_table_insert(commands->lined, &lined->id, lined);
    return lined;
}

struct row *task_commands_read(struct task_commands *commands, struct job_name name,
                               struct error *err)
{
    const struct lined_command *lined = g_hash_table_lookup(commands->lined, &name.id);
    if (!lined) {
        struct row *stored = store_read_by_id(commands->store, ROW_COMMAND, name.id, err);
        if (!stored || !stored->as.command.lines || !stored->as.command.arguments)
            return stored;
        lined = keep(commands, stored);
    }
    if (name.task < 1 || name.task > lined->line_count) {
        error_set(err, ERROR_INVALID, "the file of --each-line has no line for it");
        return NULL;
    }
    struct row *own = row_new(ROW_COMMAND, &lined->row->as);
    each_line_apply(&own->as.command, lined->lines[name.task - 1]);
    return own;
}

void task_commands_tidy(struct task_commands *commands, const struct queue *queue)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, commands->lined);
    for (void *id; g_hash_table_iter_next(&iterator, &id, NULL);) {
        if (!queue_holds(queue, (struct job_name){*(int64_t *)id, NO_TASK}, NULL))
            g_hash_table_iter_remove(&iterator);
    }
}
