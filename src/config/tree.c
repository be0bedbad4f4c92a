#include "config/tree.h"

#include <string.h>
#include <yaml.h>

#include "base/each.h"

struct builder {
    yaml_parser_t parser;
    yaml_event_t event; /* the current one */
    const char *text;
    GHashTable *anchors; /* name to a copy of its value */
    size_t value_count, text_bytes;
    struct problems *problems;
};

static struct tree *read_value(struct builder *builder, int depth);

static void free_untyped(void *tree)
{
    tree_free(tree);
}

void tree_free(struct tree *tree)
{
    if (!tree)
        return;
    g_free(tree->key);
    g_free(tree->text);
    g_ptr_array_unref(tree->children);
    g_free(tree);
}

const struct tree *tree_find(const struct tree *map, const char *key)
{
    EACH (const struct tree, child, map->children)
        if (g_strcmp0(child->key, key) == 0)
            return child;
    return NULL;
}

static int current_line(const struct builder *builder)
{
    return (int)builder->event.start_mark.line + 1;
}

static struct tree *give_up(struct builder *builder, struct tree *unfinished, const char *message)
{
    problems_error(builder->problems, current_line(builder), "%s", message);
    tree_free(unfinished);
    return NULL;
}

static void report_syntax(struct builder *builder)
{
    const yaml_parser_t *parser = &builder->parser;
    if (parser->error == YAML_READER_ERROR) {
        int line = 1;
        for (size_t i = 0; i < parser->problem_offset; i++)
            line += builder->text[i] == '\n';
        problems_error(builder->problems, line, "%s; save the file as plain UTF-8 text",
                       parser->problem);
        return;
    }
    const char *context = parser->context ? parser->context : "";
    g_autofree char *start =
        *context ? g_strdup_printf(" %s from line %zu", context, parser->context_mark.line + 1)
                 : g_strdup("");
    problems_error(builder->problems, (int)parser->problem_mark.line + 1, "not YAML: %s%s; %s",
                   parser->problem ? parser->problem : "out of memory", start,
                   strstr(context, "flow")
                       ? "close each bracket, and inside { } or [ ] put a hostlist in quotes"
                       : "indent evenly, with spaces and not tabs, and put odd text in quotes");
}

static bool next_event(struct builder *builder)
{
    yaml_event_delete(&builder->event);
    if (yaml_parser_parse(&builder->parser, &builder->event))
        return true;
    report_syntax(builder);
    return false;
}

static struct tree *new_tree(struct builder *builder, enum tree_kind kind, const char *text,
                             int depth)
{
    if (depth > TREE_MAX_DEPTH)
        return give_up(builder, NULL, "nested more than " G_STRINGIFY(TREE_MAX_DEPTH) " deep");
    builder->text_bytes += text ? strlen(text) : 0;
    if (++builder->value_count > TREE_MAX_VALUES || builder->text_bytes > TREE_MAX_TEXT_BYTES)
        return give_up(builder, NULL, "too large once aliases are expanded; use fewer of them");
    struct tree *tree = g_new0(struct tree, 1);
    tree->kind = kind;
    tree->line = current_line(builder);
    tree->text = g_strdup(text);
    tree->children = g_ptr_array_new_with_free_func(free_untyped);
    return tree;
}

static struct tree *copy_tree(struct builder *builder, const struct tree *original, int depth)
{
    struct tree *copy = new_tree(builder, original->kind, original->text, depth);
    if (!copy)
        return NULL;
    copy->line = original->line;
    copy->key = g_strdup(original->key);
    builder->text_bytes += copy->key ? strlen(copy->key) : 0;
    copy->quoted = original->quoted;
    EACH (const struct tree, child, original->children) {
        struct tree *child_copy = copy_tree(builder, child, depth + 1);
        if (!child_copy) {
            tree_free(copy);
            return NULL;
        }
        g_ptr_array_add(copy->children, child_copy);
    }
    return copy;
}

static struct tree *read_alias(struct builder *builder, int depth)
{
    const struct tree *original =
        g_hash_table_lookup(builder->anchors, builder->event.data.alias.anchor);
    if (!original)
        return give_up(builder, NULL, "this *alias has no &anchor above it; put text in quotes");
    return copy_tree(builder, original, depth);
}

static struct tree *read_scalar(struct builder *builder, int depth)
{
    static const char *const nulls[] = {"", "~", "null", "Null", "NULL", NULL};
    const char *text = (const char *)builder->event.data.scalar.value;
    if (strlen(text) != builder->event.data.scalar.length)
        return give_up(builder, NULL, "this text holds a NUL character; remove it");
    bool quoted = builder->event.data.scalar.style != YAML_PLAIN_SCALAR_STYLE;
    bool empty = !quoted && g_strv_contains(nulls, text);
    struct tree *scalar = new_tree(builder, empty ? TREE_EMPTY : TREE_SCALAR, text, depth);
    if (scalar)
        scalar->quoted = quoted;
    return scalar;
}

/* Reads the value after `key`, which it frees. */
static struct tree *read_entry(struct builder *builder, struct tree *key, int depth)
{
    if (!key->text)
        return give_up(builder, key, "a key must be plain text");
    struct tree *value = next_event(builder) ? read_value(builder, depth) : NULL;
    if (value) {
        value->key = g_steal_pointer(&key->text);
        value->line = key->line;
    }
    tree_free(key);
    return value;
}

/* Moves to `map` the entries of `source`, a map or a list of maps, whose keys are not `seen`. */
static void merge(struct builder *builder, struct tree *map, struct tree *source, GHashTable *seen)
{
    if (source->kind != TREE_MAP && source->kind != TREE_LIST)
        problems_error(builder->problems, source->line, "<< takes the *alias of a section");
    for (guint i = 0; i < source->children->len; i++) {
        struct tree *child = source->children->pdata[i];
        if (source->kind == TREE_LIST) {
            merge(builder, map, child, seen);
        } else if (!g_hash_table_contains(seen, child->key)) {
            g_hash_table_insert(seen, child->key, child);
            g_ptr_array_add(map->children, g_steal_pointer(&source->children->pdata[i]));
        }
    }
}

/* Reports and drops repeated keys, and resolves `<<`. */
static void settle_keys(struct builder *builder, struct tree *map)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GPtrArray) entries = map->children;
    map->children = g_ptr_array_new_with_free_func(free_untyped);
    for (guint i = 0; i < entries->len; i++) {
        struct tree *entry = entries->pdata[i];
        const struct tree *first = g_hash_table_lookup(seen, entry->key);
        if (first) {
            problems_error(builder->problems, entry->line,
                           "duplicate key %s, also on line %d; keep one", entry->key, first->line);
            continue;
        }
        g_hash_table_insert(seen, entry->key, entry);
        if (strcmp(entry->key, "<<") != 0)
            g_ptr_array_add(map->children, g_steal_pointer(&entries->pdata[i]));
    }
    struct tree *source = g_hash_table_lookup(seen, "<<");
    if (source)
        merge(builder, map, source, seen);
}

static struct tree *read_collection(struct builder *builder, enum tree_kind kind, int depth)
{
    struct tree *tree = new_tree(builder, kind, NULL, depth);
    while (tree && next_event(builder)) {
        if (builder->event.type == YAML_SEQUENCE_END_EVENT)
            return tree;
        if (builder->event.type == YAML_MAPPING_END_EVENT) {
            settle_keys(builder, tree);
            return tree;
        }
        struct tree *child = read_value(builder, depth + 1);
        if (child && kind == TREE_MAP)
            child = read_entry(builder, child, depth + 1);
        if (!child)
            break;
        g_ptr_array_add(tree->children, child);
    }
    tree_free(tree);
    return NULL;
}

static struct tree *read_value(struct builder *builder, int depth)
{
    const yaml_event_t *event = &builder->event;
    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(builder, depth);
    /* The three kinds of event begin with the same two members. */
    if (event->data.scalar.tag)
        return give_up(builder, NULL, "YAML tags such as !!str are not supported; use quotes");
    g_autofree char *anchor = g_strdup((const char *)event->data.scalar.anchor);
    enum tree_kind kind = event->type == YAML_MAPPING_START_EVENT ? TREE_MAP : TREE_LIST;
    struct tree *tree = event->type == YAML_SCALAR_EVENT ? read_scalar(builder, depth)
                                                         : read_collection(builder, kind, depth);
    if (!tree || !anchor)
        return tree;
    struct tree *copy = copy_tree(builder, tree, depth);
    if (!copy) {
        tree_free(tree);
        return NULL;
    }
    g_hash_table_insert(builder->anchors, g_steal_pointer(&anchor), copy);
    return tree;
}

/* Steps over an event that holds nothing, such as the start of the stream. */
static bool skip_event(struct builder *builder)
{
    bool skipped = next_event(builder);
    return skipped && next_event(builder);
}

static struct tree *read_document(struct builder *builder)
{
    if (!skip_event(builder))
        return NULL;
    if (builder->event.type == YAML_STREAM_END_EVENT)
        return new_tree(builder, TREE_EMPTY, "", 0);
    struct tree *root = next_event(builder) ? read_value(builder, 0) : NULL;
    if (!root || !skip_event(builder)) {
        tree_free(root);
        return NULL;
    }
    if (builder->event.type != YAML_STREAM_END_EVENT)
        return give_up(builder, root, "a second document starts here; remove the --- line");
    return root;
}

struct tree *tree_parse(const char *text, size_t length, struct problems *problems)
{
    struct builder builder = {
        .text = text,
        .anchors = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_untyped),
        .problems = problems,
    };
    if (!yaml_parser_initialize(&builder.parser))
        g_error("out of memory");
    yaml_parser_set_input_string(&builder.parser, (const unsigned char *)text, length);
    struct tree *root = read_document(&builder);
    yaml_event_delete(&builder.event);
    yaml_parser_delete(&builder.parser);
    g_hash_table_unref(builder.anchors);
    return root;
}
