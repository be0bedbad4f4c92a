#include "config/fields.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/each.h"
#include "base/units.h"

#define MAX_NAME_BYTES 63
#define MAX_TEXT_BYTES 4096
#define MAX_COUNT 1000000000
#define MAX_TAGS 40 /* EC2 allows 50, ours included */
#define MAX_TAG_KEY_BYTES 128
#define MAX_TAG_VALUE_BYTES 256

static const char *title(const struct tree *value)
{
    return value->key ? value->key : "this entry";
}

static void refuse(struct reader *reader, const struct tree *value, const char *cure)
{
    problems_error(reader->problems, value->line, "%s: cannot use \"%.80s\"; %s", title(value),
                   value->text, cure);
}

static bool matches(const char *pattern, const char *text)
{
    return g_regex_match_simple(pattern, text, G_REGEX_DOLLAR_ENDONLY, 0);
}

static bool is_one_line(const char *text)
{
    for (const char *at = text; *at; at++)
        if (g_ascii_iscntrl(*at) || at - text >= MAX_TEXT_BYTES)
            return false;
    return true;
}

const char *fields_scalar(struct reader *reader, const struct tree *value)
{
    const char *problem = NULL;
    if (!value->text)
        problem = "takes a single value; put it in quotes if it starts with a bracket";
    else if (value->kind == TREE_EMPTY || !*value->text)
        problem = "has no value; give it one, or remove it";
    else if (strpbrk(value->text, "\r\n"))
        problem = "must be on one line";
    if (!problem)
        return value->text;
    problems_error(reader->problems, value->line, "%s %s", title(value), problem);
    return NULL;
}

bool fields_is_section(struct reader *reader, const struct tree *value)
{
    if (value->kind == TREE_MAP || value->kind == TREE_EMPTY)
        return true;
    problems_error(reader->problems, value->line, "%s must be made of `key: value` lines",
                   title(value));
    return false;
}

bool fields_check_name(struct reader *reader, int line, const char *what, const char *name)
{
    size_t length = strspn(name, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "._-");
    if (g_ascii_isalnum(*name) && !name[length] && length <= MAX_NAME_BYTES)
        return true;
    problems_error(reader->problems, line,
                   "%s: cannot use \"%.80s\"; a name has up to %d letters, digits, dots, dashes "
                   "and underscores, and starts with a letter or digit",
                   what, name, MAX_NAME_BYTES);
    return false;
}

const struct field *fields_find(const struct field *fields, const char *key)
{
    for (; fields && fields->key; fields++) {
        if (strcmp(fields->key, key) == 0)
            return fields;
    }
    return NULL;
}

static void report_unknown(struct reader *reader, const struct field *fields,
                           const struct provider_keys *more, const struct tree *entry)
{
    if (more->is_any_providers && more->is_any_providers(entry->key)) {
        if (more->fields)
            problems_error(reader->problems, entry->line,
                           "%s does not suit this cloud's provider; remove it", entry->key);
        return;
    }
    g_autoptr(GPtrArray) keys = g_ptr_array_new();
    for (const struct field *field = fields; field->key; field++)
        g_ptr_array_add(keys, (char *)field->key);
    for (const struct field *field = more->fields; field && field->key; field++)
        g_ptr_array_add(keys, (char *)field->key);
    g_autofree char *cure = problems_suggest(entry->key, keys);
    problems_error(reader->problems, entry->line, "unknown key \"%.80s\"; %s", entry->key, cure);
}

static void report_missing(struct reader *reader, const struct field *fields,
                           const struct tree *section)
{
    for (const struct field *field = fields; field && field->key; field++) {
        if (field->required && !tree_find(section, field->key))
            problems_error(reader->problems, section->line, "%s has no %s; add it", title(section),
                           field->key);
    }
}

void fields_read_with(struct reader *reader, const struct field *fields,
                      const struct provider_keys *more, const struct tree *section, void *target)
{
    if (!fields_is_section(reader, section))
        return;
    EACH (const struct tree, entry, section->children) {
        const struct field *field = fields_find(fields, entry->key);
        if (!field)
            field = fields_find(more->fields, entry->key);
        if (field)
            field->read(reader, field, entry,
                        (char *)(field->own ? more->own : target) + field->offset);
        else
            report_unknown(reader, fields, more, entry);
    }
    report_missing(reader, fields, section);
    report_missing(reader, more->fields, section);
}

void fields_read(struct reader *reader, const struct field *fields, const struct tree *section,
                 void *target)
{
    fields_read_with(reader, fields, &(struct provider_keys){0}, section, target);
}

static void free_member(const struct field *field, char *base)
{
    field_reader *read = field->read;
    if (read == read_text || read == read_name || read == read_path || read == read_url)
        g_free(*(char **)(base + field->offset));
    for (const struct field *inner = field->section; inner && inner->key; inner++)
        free_member(inner, base + field->offset);
}

void fields_free_own(const struct field *fields, void *own)
{
    for (; fields->key; fields++) {
        if (fields->own)
            free_member(fields, own);
    }
    g_free(own);
}

/* Every reader has these parameters, and few need them all. */
#define READER(name) \
    void name(struct reader *reader G_GNUC_UNUSED, const struct field *field G_GNUC_UNUSED, \
              const struct tree *value G_GNUC_UNUSED, void *member G_GNUC_UNUSED)

static const char *short_scalar(struct reader *reader, const struct tree *value)
{
    const char *text = fields_scalar(reader, value);
    if (!text || is_one_line(text))
        return text;
    refuse(reader, value, "it is too long, or holds a control character");
    return NULL;
}

READER(read_text)
{
    *(char **)member = g_strdup(short_scalar(reader, value));
}

READER(read_name)
{
    const char *text = fields_scalar(reader, value);
    if (text && fields_check_name(reader, value->line, title(value), text))
        *(char **)member = g_strdup(text);
}

static void try_file(struct reader *reader, const struct tree *value, enum named_file kind,
                     const char *path)
{
    bool wants_folder = kind == FOLDER_OF_PROGRAMS;
    if (access(path, kind == FILE_TO_READ ? R_OK : X_OK) < 0) {
        int cause = errno;
        problems_error(reader->problems, value->line, "%s: cannot %s %s: %s; correct %s",
                       value->key, kind == FILE_TO_READ ? "read" : "run", path, g_strerror(cause),
                       cause == EACCES ? "its mode, or check as freshetd's user" : "the path");
    } else if (g_file_test(path, G_FILE_TEST_IS_DIR) != wants_folder) {
        problems_error(reader->problems, value->line, "%s: %s is %s folder; correct the path",
                       value->key, path, wants_folder ? "no" : "a");
    }
}

READER(read_path)
{
    const char *text = short_scalar(reader, value);
    if (!text)
        return;
    if (*text == '~' || *text == '$') {
        refuse(reader, value, "~ and variables are not expanded, so write the path out");
        return;
    }
    const char *path = *(char **)member = g_canonicalize_filename(text, reader->folder);
    if (reader->tries_files && field->names)
        try_file(reader, value, field->names, path);
}

#define HOST_PATTERN "([A-Za-z0-9._-]+|\\[[0-9A-Fa-f:.]+\\])"

READER(read_url)
{
    const char *text = short_scalar(reader, value);
    if (!text)
        return;
    if (!matches("^https?://" HOST_PATTERN "(:[0-9]{1,5})?(/[A-Za-z0-9._~%/-]*)?$", text)) {
        /* Not repeated in the message: it may hold a password. */
        problems_error(reader->problems, value->line,
                       "%s must be a URL such as https://host:443, with no password or query",
                       title(value));
        return;
    }
    size_t length = strlen(text);
    while (text[length - 1] == '/')
        length--;
    *(char **)member = g_strndup(text, length);
}

READER(read_listen)
{
    const char *text = short_scalar(reader, value);
    if (!text)
        return;
    if (matches("^" HOST_PATTERN ":[1-9][0-9]*$", text) &&
        g_ascii_string_to_unsigned(strrchr(text, ':') + 1, 10, 1, UINT16_MAX, NULL, NULL))
        *(char **)member = g_strdup(text);
    else
        refuse(reader, value, "write an address and a port, such as 10.0.0.5:6830");
}

static void add_words(struct reader *reader, const char *key, const struct tree *value,
                      GPtrArray *words)
{
    const char *text = short_scalar(reader, value);
    g_auto(GStrv) parts = g_strsplit(text ? text : "", ",", -1);
    for (char **part = parts; *part && words->len <= MAX_TEXT_BYTES; part++) {
        const char *word = g_strstrip(*part);
        if (g_ptr_array_find_with_equal_func(words, word, g_str_equal, NULL))
            problems_error(reader->problems, value->line, "%s has %s twice; keep one", key, word);
        else if (fields_check_name(reader, value->line, key, word))
            g_ptr_array_add(words, g_strdup(word));
    }
}

READER(read_words)
{
    GPtrArray *words = *(GPtrArray **)member;
    if (value->kind != TREE_LIST)
        add_words(reader, value->key, value, words);
    else
        EACH (const struct tree, item, value->children)
            add_words(reader, value->key, item, words);
    if (words->len > MAX_TEXT_BYTES)
        problems_error(reader->problems, value->line, "%s has too many entries", value->key);
}

static const char *number_text(struct reader *reader, const struct tree *value)
{
    const char *text = fields_scalar(reader, value);
    if (!text || text[0] != '0' || !g_ascii_isdigit(text[1]))
        return text;
    refuse(reader, value, "a leading zero can mean octal, so remove it");
    return NULL;
}

READER(read_count)
{
    const char *text = number_text(reader, value);
    guint64 count;
    if (text && g_ascii_string_to_unsigned(text, 10, field->positive, MAX_COUNT, &count, NULL))
        *(int *)member = (int)count;
    else if (text)
        refuse(reader, value,
               field->positive ? "write a whole number from 1 to " G_STRINGIFY(MAX_COUNT)
                               : "write a whole number from 0 to " G_STRINGIFY(MAX_COUNT));
}

static void read_quantity(struct reader *reader, const struct field *field,
                          const struct tree *value, int64_t *member,
                          int (*parse)(const char *, int64_t *, struct error *))
{
    const char *text = number_text(reader, value);
    int64_t quantity;
    struct error err;
    if (!text)
        return;
    if (parse(text, &quantity, &err) < 0)
        problems_error(reader->problems, value->line, "%s: %s", title(value), err.text);
    else if (field->positive && quantity == 0)
        refuse(reader, value, "it must be more than zero");
    else
        *member = quantity;
}

READER(read_size)
{
    read_quantity(reader, field, value, member, units_parse_size);
}

READER(read_duration)
{
    read_quantity(reader, field, value, member, units_parse_duration);
}

READER(read_money)
{
    read_quantity(reader, field, value, member, units_parse_money);
}

READER(read_choice)
{
    const char *text = fields_scalar(reader, value);
    if (!text)
        return;
    g_autoptr(GPtrArray) choices = g_ptr_array_new();
    for (int i = 0; field->choices[i]; i++) {
        if (strcmp(text, field->choices[i]) == 0) {
            *(int *)member = i;
            return;
        }
        g_ptr_array_add(choices, (char *)field->choices[i]);
    }
    g_autofree char *cure = problems_suggest(text, choices);
    refuse(reader, value, cure);
}

READER(read_flag)
{
    const char *text = short_scalar(reader, value);
    if (text && matches("(?i)^(true|yes|on)$", text))
        *(bool *)member = true;
    else if (text && matches("(?i)^(false|no|off)$", text))
        *(bool *)member = false;
    else if (text)
        refuse(reader, value, "write true or false");
}

static const char *tag_problem(const struct tree *entry)
{
    if (entry->kind != TREE_SCALAR)
        return "needs a single value; write \"\" for an empty one";
    if (!*entry->key || !is_one_line(entry->key) || !is_one_line(entry->text))
        return "must be one line of text";
    if (strlen(entry->key) > MAX_TAG_KEY_BYTES || strlen(entry->text) > MAX_TAG_VALUE_BYTES)
        return "is too long; a key may have 128 bytes and a value 256";
    if (matches("(?i)^(freshet-|aws:)", entry->key))
        return "clashes with the tags of Freshet or of the cloud; choose another key";
    return NULL;
}

READER(read_tags)
{
    if (!fields_is_section(reader, value))
        return;
    if (value->children->len > MAX_TAGS) {
        problems_error(reader->problems, value->line, "too many tags; keep %d at most", MAX_TAGS);
        return;
    }
    EACH (const struct tree, entry, value->children) {
        const char *problem = tag_problem(entry);
        if (problem) {
            problems_error(reader->problems, entry->line, "tag \"%.80s\" %s", entry->key, problem);
            continue;
        }
        struct tag tag = {g_strdup(entry->key), g_strdup(entry->text)};
        g_ptr_array_add(*(GPtrArray **)member, g_memdup2(&tag, sizeof tag));
    }
}

/* Unquoted text is a number or a boolean only where JSON and every version of YAML agree. */
static json_t *scalar_to_json(struct reader *reader, const struct tree *value)
{
    if (value->quoted)
        return json_string(value->text);
    json_t *literal = json_loads(value->text, JSON_DECODE_ANY, NULL);
    if (literal)
        return literal;
    if (matches("(?i)^(true|false|yes|no|on|off|[-+]?[0-9_]+|0x[0-9a-f]+)$", value->text))
        refuse(reader, value, "put text in quotes, or write true, false or a plain number");
    return json_string(value->text);
}

static json_t *tree_to_json(struct reader *reader, const struct tree *value)
{
    if (value->kind == TREE_EMPTY) {
        fields_scalar(reader, value);
        return json_null();
    }
    if (value->kind == TREE_SCALAR)
        return scalar_to_json(reader, value);
    json_t *json = value->kind == TREE_MAP ? json_object() : json_array();
    EACH (const struct tree, child, value->children) {
        if (value->kind == TREE_MAP)
            json_object_set_new(json, child->key, tree_to_json(reader, child));
        else
            json_array_append_new(json, tree_to_json(reader, child));
    }
    return json;
}

READER(read_json)
{
    if (fields_is_section(reader, value) && value->kind == TREE_MAP)
        *(json_t **)member = tree_to_json(reader, value);
}

READER(read_section)
{
    fields_read(reader, field->section, value, member);
}

READER(read_later)
{
}
