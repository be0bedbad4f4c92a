/* Most of a listing is of no interest, so expat's handlers are swapped as it goes: inside an
 * unwanted element they only count depth, and text is asked for only inside a wanted one. */
#include "cloud/ec2/xml.h"

#include <expat.h>
#include <glib.h>
#include <string.h>

#define MAX_PATH_DEPTH 16
#define MAX_SKIPPED_DEPTH 256 /* expat keeps every open element */
#define MAX_TEXT_BYTES 262144
#define MAX_FIELDS 500000 /* a page of 1,000 instances with 50 tags each has a third of it */
#define MAX_UNPARSED_BYTES (4 << 20) /* expat keeps a tag or a comment until it ends */

struct xml_reader {
    XML_Parser parser;
    struct xml_path document;
    const struct xml_path *open[MAX_PATH_DEPTH];
    int depth;
    int skipped_depth; /* how far inside an element of no interest */
    GString *text;
    int field_count;
    XML_Index fed_bytes, parsed_bytes;
    bool failed;
    xml_field_fn on_field;
    void *arg;
};

static void give_up(struct xml_reader *reader)
{
    reader->failed = true;
    XML_StopParser(reader->parser, XML_FALSE);
}

static void on_start(void *arg, const char *name, const char **attributes);
static void on_end(void *arg, const char *name);

static void on_text(void *arg, const char *text, int size)
{
    struct xml_reader *reader = arg;
    g_string_append_len(reader->text, text, size);
    if (reader->text->len > MAX_TEXT_BYTES)
        give_up(reader);
}

static void listen_for_text(struct xml_reader *reader)
{
    bool wanted = !reader->skipped_depth && !reader->open[reader->depth]->children;
    XML_SetCharacterDataHandler(reader->parser, wanted ? on_text : NULL);
}

static void on_skipped_start(void *arg, const char *name G_GNUC_UNUSED,
                             const char **attributes G_GNUC_UNUSED)
{
    struct xml_reader *reader = arg;
    if (++reader->skipped_depth > MAX_SKIPPED_DEPTH)
        give_up(reader);
}

static void on_skipped_end(void *arg, const char *name G_GNUC_UNUSED)
{
    struct xml_reader *reader = arg;
    if (--reader->skipped_depth > 0)
        return;
    XML_SetElementHandler(reader->parser, on_start, on_end);
    listen_for_text(reader);
}

static const struct xml_path *find_child(const struct xml_path *parent, const char *name)
{
    for (const struct xml_path *child = parent->children; child && child->name; child++) {
        if (*child->name == *name && strcmp(child->name, name) == 0)
            return child;
    }
    return NULL;
}

static void on_start(void *arg, const char *name, const char **attributes G_GNUC_UNUSED)
{
    struct xml_reader *reader = arg;
    const struct xml_path *child = find_child(reader->open[reader->depth], name);
    if (child) {
        g_assert(reader->depth + 1 < MAX_PATH_DEPTH);
        reader->open[++reader->depth] = child;
    } else {
        reader->skipped_depth = 1;
        XML_SetElementHandler(reader->parser, on_skipped_start, on_skipped_end);
    }
    listen_for_text(reader);
}

static void on_end(void *arg, const char *name G_GNUC_UNUSED)
{
    struct xml_reader *reader = arg;
    int field = reader->open[reader->depth--]->field;
    if (field && ++reader->field_count > MAX_FIELDS)
        give_up(reader);
    else if (field)
        reader->on_field(field, reader->text->str, reader->arg);
    g_string_truncate(reader->text, 0);
    listen_for_text(reader);
}

static void on_doctype(void *reader, const char *name G_GNUC_UNUSED,
                       const char *system_id G_GNUC_UNUSED, const char *public_id G_GNUC_UNUSED,
                       int has_subset G_GNUC_UNUSED)
{
    give_up(reader);
}

struct xml_reader *xml_reader_new(const struct xml_path *roots, xml_field_fn on_field, void *arg)
{
    struct xml_reader *reader = g_new(struct xml_reader, 1);
    *reader = (struct xml_reader){
        .parser = XML_ParserCreate(NULL),
        .document = {.children = roots},
        .open = {&reader->document},
        .text = g_string_new(NULL),
        .on_field = on_field,
        .arg = arg,
    };
    XML_SetUserData(reader->parser, reader);
    XML_SetElementHandler(reader->parser, on_start, on_end);
    XML_SetStartDoctypeDeclHandler(reader->parser, on_doctype);
    return reader;
}

void xml_reader_free(struct xml_reader *reader)
{
    if (!reader)
        return;
    XML_ParserFree(reader->parser);
    g_string_free(reader->text, TRUE);
    g_free(reader);
}

void xml_reader_feed(struct xml_reader *reader, const char *data, size_t size)
{
    if (reader->failed)
        return;
    reader->fed_bytes += (XML_Index)size;
    reader->failed = XML_Parse(reader->parser, data, (int)size, XML_FALSE) != XML_STATUS_OK;
    /* The call that replaces it is in few releases of expat, and no reply comes near its limit. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    XML_Index parsed_bytes = XML_GetCurrentByteIndex(reader->parser);
#pragma GCC diagnostic pop
    reader->parsed_bytes = MAX(reader->parsed_bytes, parsed_bytes);
    reader->failed |= reader->fed_bytes - reader->parsed_bytes > MAX_UNPARSED_BYTES;
}

bool xml_reader_finish(struct xml_reader *reader)
{
    return !reader->failed && XML_Parse(reader->parser, "", 0, XML_TRUE) == XML_STATUS_OK;
}
