/* Reads XML by path as it arrives, keeping nothing but the text of the current element. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The elements of interest, as a tree. All others are skipped with what they hold. */
struct xml_path {
    const char *name;
    int field;                       /* reported when the element ends, unless 0 */
    const struct xml_path *children; /* ends with a NULL name; NULL for an element of text */
};

#define XML_CHILDREN(...) ((const struct xml_path[]){__VA_ARGS__, {0}})

/* `text` is empty for an element with children. */
typedef void (*xml_field_fn)(int field, const char *text, void *arg);

struct xml_reader;

/* `roots` lists the root elements that are understood. */
struct xml_reader *xml_reader_new(const struct xml_path *roots, xml_field_fn on_field, void *arg);
void xml_reader_free(struct xml_reader *reader);
void xml_reader_feed(struct xml_reader *reader, const char *data, size_t size);
/* Whether what was fed is one whole document, with no DTD and nothing of unreasonable size. */
bool xml_reader_finish(struct xml_reader *reader);
