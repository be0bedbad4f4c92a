#include "config/edit.h"

#include "base/each.h"
#include "base/span.h"
#include "base/text.h"
#include "config/nodesets.h"
#include "config/pools.h"

struct editor {
    const struct config_edit *edit;
    const struct config *original;
    const struct tree *original_root;
    struct problems *problems;
};

static void edit_within(const struct editor *editor, struct tree *parent, const char *holder,
                        const char *path, int depth);

/* Names may hold dots, so a path is matched against them rather than split. */
static bool starts_with_name(const char *path, const char *name)
{
    return g_str_has_prefix(path, name) && strchr(".", path[strlen(name)]);
}

static void set_lines(struct tree *tree, int line)
{
    tree->line = line;
    EACH (struct tree, child, tree->children)
        set_lines(child, line);
}

/* Takes the place of `old`, which is among the parent's children. */
static void replace(const struct editor *editor, struct tree *parent, struct tree *old)
{
    const char *text = editor->edit->value;
    if (g_str_equal(text, EDIT_REMOVES)) {
        /* Another edit may count on the items' numbers. */
        if (parent->kind == TREE_LIST)
            problems_error(editor->problems, old->line,
                           "one item of a list cannot be left out; vary the whole list");
        else
            g_ptr_array_remove(parent->children, old);
        return;
    }
    struct tree *value = tree_parse(text, strlen(text), editor->problems);
    if (!value)
        return;
    set_lines(value, old->line);
    value->key = g_steal_pointer(&old->key);
    struct tree before = *old;
    *old = *value;
    *value = before;
    tree_free(value);
    /* A nodeset has one of these two. */
    const char *other = g_strcmp0(old->key, "max") == 0     ? "nodes"
                        : g_strcmp0(old->key, "nodes") == 0 ? "max"
                                                            : NULL;
    if (other && tree_find(parent, other))
        g_ptr_array_remove(parent->children, (void *)tree_find(parent, other));
}

/* `rest` is what follows the child's own part of the path. */
static void edit_child(const struct editor *editor, struct tree *parent, struct tree *child,
                       const char *rest, int depth)
{
    if (*rest)
        edit_within(editor, child, parent->key, rest + 1, depth + 1);
    else
        replace(editor, parent, child);
}

static void refuse_name(const struct editor *editor, const struct tree *parent, const char *path,
                        const GPtrArray *names)
{
    const char *last_dot = strrchr(path, '.');
    g_autofree char *name =
        g_strndup(path, parent->kind == TREE_LIST && last_dot ? (size_t)(last_dot - path)
                                                              : strcspn(path, "."));
    g_autofree char *cure = problems_suggest(name, names);
    problems_error(editor->problems, parent->line, "%s has no \"%.80s\"; %s", parent->key, name,
                   cure);
}

static void edit_map(const struct editor *editor, struct tree *map, const char *path, int depth)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    struct tree *found = NULL;
    EACH (struct tree, child, map->children) {
        g_ptr_array_add(names, child->key);
        if (starts_with_name(path, child->key) &&
            (!found || strlen(child->key) > strlen(found->key)))
            found = child;
    }
    if (!found && depth == 1 &&
        (g_str_equal(map->key, "nodesets") || g_str_equal(map->key, "clouds"))) {
        refuse_name(editor, map, path, names);
        return;
    }
    if (!found) {
        found = tree_parse("", 0, editor->problems);
        found->key = g_strndup(path, strcspn(path, "."));
        found->line = map->line;
        map->kind = TREE_MAP;
        g_ptr_array_add(map->children, found);
    }
    edit_child(editor, map, found, path + strlen(found->key), depth);
}

/* The loader makes up most pools' names, so they are looked up in what it made before any edit. */
static void edit_pool_by_name(const struct editor *editor, struct tree *list,
                              const struct nodeset_config *nodeset, const char *path, int depth)
{
    const struct tree *root = editor->original_root;
    const struct tree *entries =
        tree_find(tree_find(tree_find(root, "nodesets"), nodeset->name), "pools");
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    EACH (const struct tree, entry, entries->children) {
        guint count = pools_in_entry(entry, tree_find(root, "clouds"));
        for (guint i = 0; i < count && entry_at < list->children->len; i++) {
            char *name = ((const struct pool_config *)nodeset->pools->pdata[names->len])->name;
            g_ptr_array_add(names, name);
            if (!starts_with_name(path, name))
                continue;
            if (count == 1)
                edit_child(editor, list, list->children->pdata[entry_at], path + strlen(name),
                           depth);
            else
                problems_error(editor->problems, entry->line,
                               "the pool %s shares its entry with another market; write pools.%u "
                               "to change both, or give each an entry of its own",
                               name, entry_at);
            return;
        }
    }
    refuse_name(editor, list, path, names);
}

static void edit_list(const struct editor *editor, struct tree *list, const char *holder,
                      const char *path, int depth)
{
    struct span rest = span_of(path);
    int64_t index = 0;
    bool is_number = span_take_number(&rest, &index) && strchr(".", *rest.start);
    const struct nodeset_config *nodeset =
        g_strcmp0(list->key, "pools") == 0 ? nodesets_find(editor->original, holder) : NULL;
    if (is_number && index < list->children->len)
        edit_child(editor, list, list->children->pdata[index], rest.start, depth);
    else if (nodeset && !is_number)
        edit_pool_by_name(editor, list, nodeset, path, depth);
    else
        problems_error(editor->problems, list->line,
                       "%s is a list of %u item%s; name one by its number, counting from 0",
                       list->key ? list->key : "this", list->children->len,
                       plural(list->children->len));
}

/* `holder` is the key of the section that has `parent`. */
static void edit_within(const struct editor *editor, struct tree *parent, const char *holder,
                        const char *path, int depth)
{
    if (depth > TREE_MAX_DEPTH || *path == '.' || !*path) {
        problems_error(editor->problems, 0, "this is no key such as nodesets.gpu.idle");
    } else if (parent->kind == TREE_SCALAR) {
        problems_error(editor->problems, parent->line, "%s is a single value, and has no %.80s",
                       parent->key ? parent->key : "this", path);
    } else if (starts_with_name(path, "*") && parent->children->len && path[1]) {
        EACH (struct tree, child, parent->children)
            edit_child(editor, parent, child, path + 1, depth);
    } else if (parent->kind == TREE_LIST) {
        edit_list(editor, parent, holder, path, depth);
    } else {
        edit_map(editor, parent, path, depth);
    }
}

void config_edit_apply(const struct config_edit *edit, struct tree *root,
                       const struct config *original, struct problems *problems)
{
    g_autoptr(GString) path = g_string_new(edit->key);
    /* pools[0] is pools.0. */
    g_string_replace(path, "[", ".", 0);
    g_string_replace(path, "]", "", 0);
    struct tree *original_root = tree_parse(original->text, strlen(original->text), problems);
    edit_within(&(struct editor){edit, original, original_root, problems}, root, NULL, path->str,
                0);
    tree_free(original_root);
}
