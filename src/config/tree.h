/* YAML as a small tree with line numbers. Scalars stay text: the key decides what they mean. */
#pragma once

#include <stdbool.h>

#include "config/problems.h"

#define TREE_MAX_DEPTH 32
#define TREE_MAX_VALUES 200000         /* counting what an alias stands for each time it is used */
#define TREE_MAX_TEXT_BYTES (16 << 20) /* likewise */

enum tree_kind { TREE_EMPTY, TREE_SCALAR, TREE_LIST, TREE_MAP };

/* A list's items, or a map's values, are its children. Aliases and `<<` are resolved. */
struct tree {
    enum tree_kind kind;
    int line;  /* of its key, if it has one */
    char *key; /* in a map; unique there */
    char *text;
    bool quoted;
    GPtrArray *children; /* struct tree *; never NULL */
};

/* NULL, with a problem added, if the text cannot be read at all. */
struct tree *tree_parse(const char *text, size_t length, struct problems *problems);
void tree_free(struct tree *tree);

/* NULL if the map has no such key. */
const struct tree *tree_find(const struct tree *map, const char *key);
