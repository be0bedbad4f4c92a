/* Most of a listing is of no interest, and a general parser spent more on it than the daemon spends
 * on all else. So this one only finds the tags, and checks that they nest. It decodes and validates
 * only the text that is wanted. It knows no DTD, and no encoding but UTF-8. */
#include "cloud/ec2/xml.h"

#include <glib.h>
#include <string.h>

#define MAX_DEPTH 256
#define MAX_NAME_BYTES 128
#define MAX_TEXT_BYTES 262144
#define MAX_FIELDS 500000      /* a page of 1,000 instances with 50 tags each has a third of it */
#define MAX_MARKUP_BYTES 65536 /* of a tag, comment or CDATA section that has yet to end */

struct element {
    const struct xml_path *path; /* NULL if it is of no interest */
    size_t name_size;
    char name[MAX_NAME_BYTES];
};

struct xml_reader {
    GString *unread; /* from the start of markup that has yet to end */
    GString *text;   /* of the present element, with its references still in it */
    struct xml_path document;
    int depth;
    int field_count;
    bool has_root;
    bool failed;
    xml_field_fn on_field;
    void *arg;
    struct element open[MAX_DEPTH + 1]; /* the first is the document */
};

/* The character that `&name;` stands for, or 0. */
static gunichar referenced_character(const char *name)
{
    static const char *const names[] = {"lt", "gt", "amp", "quot", "apos"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        if (strcmp(name, names[i]) == 0)
            return (gunichar) "<>&\"'"[i];
    }
    bool hex = g_str_has_prefix(name, "#x");
    guint64 code = 0;
    if (*name == '#')
        g_ascii_string_to_unsigned(name + 1 + hex, hex ? 16 : 10, 1, 0x10ffff, &code, NULL);
    return (gunichar)code;
}

/* In place, since no reference is shorter than its character. */
static bool resolve_references(GString *text)
{
    char *to = text->str;
    for (char *from = text->str; *from; from++) {
        if (*from != '&') {
            *to++ = *from;
            continue;
        }
        char *name = from + 1;
        from = strchr(name, ';');
        if (!from)
            return false;
        *from = '\0';
        gunichar character = referenced_character(name);
        if (!character)
            return false;
        to += g_unichar_to_utf8(character, to);
    }
    g_string_truncate(text, (gsize)(to - text->str));
    return true;
}

static bool is_allowed(const GString *text)
{
    for (const char *at = text->str; at < text->str + text->len; at++) {
        if ((guchar)*at < ' ' && *at != '\t' && *at != '\n' && *at != '\r')
            return false;
    }
    return g_utf8_validate(text->str, (gssize)text->len, NULL);
}

static bool decode(GString *text)
{
    const char *at = text->str, *end = at + text->len;
    while (at < end && (signed char)*at >= ' ' && *at != '&')
        at++;
    return at == end || (is_allowed(text) && resolve_references(text) && is_allowed(text));
}

static bool is_space(char character)
{
    return character == ' ' || character == '\n' || character == '\t' || character == '\r';
}

static void take_text(struct xml_reader *reader, const char *start, const char *end)
{
    const struct xml_path *path = reader->open[reader->depth].path;
    if (path && !path->children) {
        g_string_append_len(reader->text, start, end - start);
        reader->failed |= reader->text->len > MAX_TEXT_BYTES;
    }
    for (; reader->depth == 0 && start < end; start++)
        reader->failed |= !is_space(*start);
}

static const struct xml_path *find_child(const struct xml_path *parent, const char *name,
                                         size_t size)
{
    for (const struct xml_path *child = parent->children; child && child->name; child++) {
        if (*child->name == *name && strncmp(child->name, name, size) == 0 && !child->name[size])
            return child;
    }
    return NULL;
}

static void open_element(struct xml_reader *reader, const char *name, size_t size)
{
    if (size == 0 || size > MAX_NAME_BYTES || reader->depth == MAX_DEPTH ||
        (reader->depth == 0 && reader->has_root)) {
        reader->failed = true;
        return;
    }
    const struct xml_path *parent = reader->open[reader->depth].path;
    struct element *element = &reader->open[++reader->depth];
    element->path = parent ? find_child(parent, name, size) : NULL;
    element->name_size = size;
    /* Not memcpy(): for a size with a known limit, GCC makes that a slow `rep movs`. */
    memmove(element->name, name, size);
    reader->has_root = true;
}

static void close_element(struct xml_reader *reader)
{
    const struct xml_path *path = reader->open[reader->depth--].path;
    if (!path)
        return;
    if (path->field && (++reader->field_count > MAX_FIELDS || !decode(reader->text)))
        reader->failed = true;
    else if (path->field)
        reader->on_field(path->field, reader->text->str, reader->arg);
    if (reader->text->len > 0)
        g_string_truncate(reader->text, 0);
}

/* Each read_*() starts just past what opens its markup. It returns where that ends, or NULL if more
 * has to arrive first. The text ends with a NUL, and has no other. */

static const char *read_start_tag(struct xml_reader *reader, const char *name)
{
    const char *name_end = name + strcspn(name, "<>/ \t\r\n"), *at = name_end;
    for (; *at != '>'; at++) {
        reader->failed |= *at == '<';
        if (*at == '"' || *at == '\'')
            at = strchr(at + 1, *at);
        if (!at || !*at)
            return NULL;
    }
    open_element(reader, name, (size_t)(name_end - name));
    if (at[-1] == '/' && !reader->failed)
        close_element(reader);
    return at + 1;
}

static const char *read_end_tag(struct xml_reader *reader, const char *name, const char *end)
{
    const struct element *element = &reader->open[reader->depth];
    if ((size_t)(end - name) <= element->name_size)
        return NULL;
    const char *at = name + element->name_size;
    while (is_space(*at))
        at++;
    if (at == end)
        return NULL;
    if (reader->depth > 0 && *at == '>' && memcmp(name, element->name, element->name_size) == 0)
        close_element(reader);
    else
        reader->failed = true;
    return at + 1;
}

static const char *read_past(const char *at, const char *closing)
{
    const char *found = strstr(at, closing);
    return found ? found + strlen(closing) : NULL;
}

static const char *read_cdata(struct xml_reader *reader, const char *at)
{
    const char *end = read_past(at, "]]>");
    if (!end)
        return NULL;
    g_autoptr(GString) text = g_string_new_len(at, end - strlen("]]>") - at);
    g_string_replace(text, "&", "&amp;", 0);
    take_text(reader, text->str, text->str + text->len);
    return end;
}

/* A DTD never ends, so its document is refused. */
static const char *read_markup(struct xml_reader *reader, const char *at, const char *end)
{
    if (*at == '/')
        return read_end_tag(reader, at + 1, end);
    if (*at == '?')
        return read_past(at + 1, "?>");
    if (*at != '!')
        return read_start_tag(reader, at);
    if (g_str_has_prefix(at, "!--"))
        return read_past(at + strlen("!--"), "-->");
    return g_str_has_prefix(at, "![CDATA[") ? read_cdata(reader, at + strlen("![CDATA[")) : NULL;
}

/* Returns how far it got. */
static const char *read_all(struct xml_reader *reader, const char *at, const char *end)
{
    while (at < end && !reader->failed) {
        const char *next = *at == '<' ? read_markup(reader, at + 1, end) : strchrnul(at, '<');
        if (!next)
            break;
        if (*at != '<')
            take_text(reader, at, next);
        at = next;
    }
    return at;
}

struct xml_reader *xml_reader_new(const struct xml_path *roots, xml_field_fn on_field, void *arg)
{
    struct xml_reader *reader = g_new0(struct xml_reader, 1);
    reader->unread = g_string_new(NULL);
    reader->text = g_string_new(NULL);
    reader->document.children = roots;
    reader->open[0].path = &reader->document;
    reader->on_field = on_field;
    reader->arg = arg;
    return reader;
}

void xml_reader_free(struct xml_reader *reader)
{
    if (!reader)
        return;
    g_string_free(reader->unread, TRUE);
    g_string_free(reader->text, TRUE);
    g_free(reader);
}

void xml_reader_feed(struct xml_reader *reader, const char *data, size_t size)
{
    reader->failed |= size > 0 && memchr(data, '\0', size);
    if (reader->failed)
        return;
    GString *unread = g_string_append_len(reader->unread, data, (gssize)size);
    g_string_erase(unread, 0,
                   read_all(reader, unread->str, unread->str + unread->len) - unread->str);
    reader->failed |= unread->len > MAX_MARKUP_BYTES;
}

bool xml_reader_finish(struct xml_reader *reader)
{
    return !reader->failed && reader->has_root && reader->depth == 0 && reader->unread->len == 0;
}
