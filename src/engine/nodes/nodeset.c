/* The configuration's nodesets and nodes, and finding them by name. */
#include "base/hostlist.h"
#include "engine/nodes/nodes.h"

static void nodeset_free(struct nodeset *nodeset)
{
    g_ptr_array_unref(nodeset->nodes);
    g_free(nodeset->gate_reason);
    g_free(nodeset);
}

static void node_free(struct node *node)
{
    if (node->loss)
        row_fields_clear(ROW_NODE, node->loss);
    g_free(node->loss);
    g_free(node->erased_reason);
    g_free(node);
}

static void add_nodeset(struct engine *engine, const struct nodeset_config *config)
{
    struct nodeset *nodeset = g_new0(struct nodeset, 1);
    nodeset->config = config;
    nodeset->index = (int)engine->nodesets->len;
    nodeset->nodes = g_ptr_array_new();
    g_ptr_array_add(engine->nodesets, nodeset);
    EACH (char, name, config->nodes) {
        struct node *node = g_new0(struct node, 1);
        node->name = name;
        node->nodeset = nodeset;
        node->open = true;
        node->slurm = (struct slurm_node){.name = name, .address = name, .reason = ""};
        g_ptr_array_add(nodeset->nodes, node);
        g_ptr_array_add(engine->nodes, node);
        g_hash_table_insert(engine->node_by_name, name, node);
    }
    EACH (char, name, config->static_nodes)
        engine_node(engine, name)->is_static = true;
}

void nodes_create(struct engine *engine)
{
    engine->nodesets = OWNING_ARRAY(nodeset_free);
    engine->nodes = OWNING_ARRAY(node_free);
    engine->node_by_name = g_hash_table_new(g_str_hash, g_str_equal);
    engine->view_nodes = g_ptr_array_new();
    EACH (struct nodeset_config, nodeset, engine->config->nodesets)
        add_nodeset(engine, nodeset);
}

void nodes_destroy(struct engine *engine)
{
    g_ptr_array_unref(engine->view_nodes);
    g_hash_table_unref(engine->node_by_name);
    g_ptr_array_unref(engine->nodes);
    g_ptr_array_unref(engine->nodesets);
}

struct nodeset *engine_nodeset(const struct engine *engine, const char *name)
{
    EACH (struct nodeset, nodeset, engine->nodesets) {
        if (g_strcmp0(nodeset->config->name, name) == 0)
            return nodeset;
    }
    return NULL;
}

struct node *engine_node(const struct engine *engine, const char *name)
{
    return name ? g_hash_table_lookup(engine->node_by_name, name) : NULL;
}

GPtrArray *nodes_in(const struct engine *engine, const char *hostlist)
{
    GPtrArray *nodes = g_ptr_array_sized_new(1);
    struct node *single = engine_node(engine, hostlist);
    if (single) {
        g_ptr_array_add(nodes, single);
        return nodes;
    }
    g_autoptr(GPtrArray) names = hostlist && *hostlist ? hostlist_expand(hostlist, NULL) : NULL;
    for (guint i = 0; names && i < names->len; i++) {
        struct node *node = engine_node(engine, names->pdata[i]);
        if (node)
            g_ptr_array_add(nodes, node);
    }
    return nodes;
}

int64_t nodeset_idle_ms(const struct engine *engine, const struct nodeset *nodeset)
{
    int64_t suspend_ms = engine->suspend_times_ms ? engine->suspend_times_ms[nodeset->index] : 0;
    return suspend_ms ? suspend_ms : nodeset->config->idle_ms;
}
