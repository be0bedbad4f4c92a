#include "config/queue.h"

#include "base/clock.h"
#include "base/each.h"
#include "base/hostlist.h"

#define MAX_HOSTS 100000

#define QUEUE(member) offsetof(struct queue_config, member)
#define RANK(member) offsetof(struct rank_config, member)
#define DECLARED(member) offsetof(struct inventory_config, member)

static const char *const places[] = {"local", "slurm", NULL};
static const char *const orders[] = {"submit", "fair", NULL};
const char *const queue_policy_names[] = {"fcfs", "easy", "conservative", "first-fit", NULL};

static const struct field per_user_fields[] = {
    {"gpus", read_count, QUEUE(gpus_per_user), .positive = true},
    {"cpus", read_count, QUEUE(cpus_per_user), .positive = true},
    {NULL},
};

static const struct field defaults_fields[] = {
    {"cpus_per_gpu", read_count, QUEUE(default_cpus_per_gpu), .positive = true},
    {"mem_per_cpu", read_size, QUEUE(default_mem_per_cpu_mib), .positive = true},
    {"time", read_duration, QUEUE(default_time_ms), .positive = true},
    {NULL},
};

static const struct field node_wait_fields[] = {
    {"for", read_duration, QUEUE(node_wait_ms)},
    {"every", read_duration, QUEUE(node_wait_every_ms), .positive = true},
    {NULL},
};

static const struct field queue_fields[] = {
    {"run_on", read_choice, QUEUE(run_on), .choices = places},
    {"depth", read_count, QUEUE(depth), .positive = true},
    {"order", read_choice, QUEUE(order), .choices = orders},
    {"policy", read_choice, QUEUE(policy), .choices = queue_policy_names},
    {"per_user", read_section, .section = per_user_fields},
    {"max_time", read_duration, QUEUE(max_time_ms), .positive = true},
    {"defaults", read_section, .section = defaults_fields},
    {"multi_user", read_flag, QUEUE(multi_user)},
    {"kill_wait", read_duration, QUEUE(kill_wait_ms)},
    {"half_life", read_duration, QUEUE(half_life_ms)},
    {"ranks", read_later},
    {"inventory", read_later},
    {"ignore_on_gpus", read_words, QUEUE(ignore_on_gpus)},
    {"partition", read_text, QUEUE(partition)},
    {"node_wait", read_section, .section = node_wait_fields},
    {NULL},
};

static const struct field rank_fields[] = {
    {"topology", read_path, RANK(topology)},
    {"host", read_name, RANK(host)},
    {"scratch", read_size, RANK(scratch_mib)},
    {NULL},
};

static const struct field inventory_fields[] = {
    {"hosts", read_later, .required = true},
    {"cpus", read_count, DECLARED(cpus), .required = true, .positive = true},
    {"sockets", read_count, DECLARED(sockets), .positive = true},
    {"memory", read_size, DECLARED(memory_mib), .positive = true},
    {"scratch", read_size, DECLARED(scratch_mib)},
    {"gpus", read_count, DECLARED(gpus)},
    {"gpu_type", read_text, DECLARED(gpu_type)},
    {"gpu_memory", read_size, DECLARED(gpu_memory_mib), .positive = true},
    {NULL},
};

static void rank_free(void *data)
{
    struct rank_config *rank = data;
    g_free(rank->topology);
    g_free(rank->host);
    g_free(rank);
}

static void inventory_free(void *data)
{
    struct inventory_config *declared = data;
    g_clear_pointer(&declared->hosts, g_ptr_array_unref);
    g_free(declared->gpu_type);
    g_free(declared);
}

void queue_config_init(struct queue_config *queue)
{
    *queue = (struct queue_config){
        .depth = QUEUE_DEFAULT_DEPTH,
        .policy = POLICY_EASY,
        .kill_wait_ms = 5 * SECOND_MS,
        .node_wait_ms = 5 * MINUTE_MS,
        .node_wait_every_ms = HOUR_MS,
        .ranks = g_ptr_array_new_with_free_func(rank_free),
        .inventory = g_ptr_array_new_with_free_func(inventory_free),
        .ignore_on_gpus = g_ptr_array_new_with_free_func(g_free),
    };
}

void queue_config_clear(struct queue_config *queue)
{
    g_free(queue->partition);
    g_ptr_array_unref(queue->ranks);
    g_ptr_array_unref(queue->inventory);
    g_ptr_array_unref(queue->ignore_on_gpus);
}

static bool is_list(struct reader *reader, const struct tree *value, const char *example)
{
    if (value->kind == TREE_LIST && value->children->len > 0)
        return true;
    problems_error(reader->problems, value->line, "%s must be a list, each item like `- %s`",
                   value->key, example);
    return false;
}

static void read_ranks(struct reader *reader, const struct tree *list)
{
    EACH (const struct tree, entry, list->children) {
        struct rank_config *rank = g_new(struct rank_config, 1);
        *rank = (struct rank_config){.line = entry->line, .scratch_mib = -1};
        g_ptr_array_add(reader->config->queue.ranks, rank);
        fields_read(reader, rank_fields, entry, rank);
    }
}

static GPtrArray *read_hosts(struct reader *reader, const struct tree *value, GHashTable *seen)
{
    struct error err = {.text = "it names no host"};
    GPtrArray *hosts = value && fields_scalar(reader, value) ? hostlist_expand(value->text, &err)
                                                             : g_ptr_array_new();
    if (value && value->text && (!hosts || hosts->len == 0))
        problems_error(reader->problems, value->line, "hosts: %s", err.text);
    for (guint i = 0; value && hosts && i < hosts->len; i++) {
        if (g_hash_table_size(seen) == MAX_HOSTS) {
            problems_error(reader->problems, value->line, "more than %d hosts in all; list fewer",
                           MAX_HOSTS);
            break;
        }
        if (!g_hash_table_add(seen, hosts->pdata[i])) {
            problems_error(reader->problems, value->line, "host %.80s is declared twice; keep one",
                           (char *)hosts->pdata[i]);
            break;
        }
    }
    return hosts;
}

static void read_inventory(struct reader *reader, const struct tree *list)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    EACH (const struct tree, entry, list->children) {
        struct inventory_config *declared = g_new(struct inventory_config, 1);
        *declared = (struct inventory_config){.line = entry->line, .scratch_mib = -1, .gpus = -1};
        g_ptr_array_add(reader->config->queue.inventory, declared);
        fields_read(reader, inventory_fields, entry, declared);
        declared->hosts = read_hosts(reader, tree_find(entry, "hosts"), seen);
        if (g_hash_table_size(seen) == MAX_HOSTS && reader->problems->error_count > 0)
            break;
    }
}

static void check_place(struct reader *reader, const struct tree *section)
{
    static const char *const own_keys[][6] = {
        [RUN_ON_LOCAL] = {"policy", "ranks", "inventory", "ignore_on_gpus", "kill_wait"},
        [RUN_ON_SLURM] = {"partition", "node_wait"}};
    const struct queue_config *queue = &reader->config->queue;
    enum queue_place other = queue->run_on == RUN_ON_SLURM ? RUN_ON_LOCAL : RUN_ON_SLURM;
    for (const char *const *key = own_keys[other]; *key; key++) {
        const struct tree *value = tree_find(section, *key);
        if (value)
            problems_error(reader->problems, value->line,
                           "%s is only for `run_on: %s`; remove it%s", *key, places[other],
                           g_str_equal(*key, "kill_wait") ? ", and set KillWait in slurm.conf"
                                                          : "");
    }
    if (queue->half_life_ms && queue->order != ORDER_FAIR)
        problems_error(reader->problems, tree_find(section, "half_life")->line,
                       "half_life is only for `order: fair`; add that, or remove it");
    if (queue->node_wait_ms > queue->node_wait_every_ms)
        problems_error(reader->problems, tree_find(section, "node_wait")->line,
                       "node_wait's `for` is longer than its `every`; lower it, or raise `every`");
}

void queue_read(struct reader *reader, const struct tree *section)
{
    struct queue_config *queue = &reader->config->queue;
    queue->present = true;
    fields_read(reader, queue_fields, section, queue);
    check_place(reader, section);
    reader->config->slurm.present |= queue->run_on == RUN_ON_SLURM;
    const struct tree *ranks = tree_find(section, "ranks");
    if (ranks && is_list(reader, ranks, "{topology: FILE}"))
        read_ranks(reader, ranks);
    const struct tree *inventory = tree_find(section, "inventory");
    if (inventory && is_list(reader, inventory, "{hosts: NAMES, cpus: N}"))
        read_inventory(reader, inventory);
    if (queue->max_time_ms && queue->default_time_ms > queue->max_time_ms)
        problems_error(reader->problems, section->line,
                       "the default time is longer than max_time; lower it, or raise max_time");
    if (queue->multi_user && !reader->config->user)
        problems_error(reader->problems, section->line,
                       "multi_user needs a top-level `user: NAME`, the account that freshetd drops "
                       "to; add it");
}
