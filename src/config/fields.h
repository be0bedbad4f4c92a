/* Fills a struct from a YAML section, as a table of its keys directs. */
#pragma once

#include <stddef.h>

#include "config/config.h"
#include "config/tree.h"

struct reader {
    struct problems *problems;
    char *folder; /* where relative paths start */
    struct config *config;
    enum config_need need;
    bool tries_files; /* a path that names nothing of use is a mistake */
};

enum named_file { FILE_UNCHECKED, FILE_TO_READ, FILE_TO_RUN, FOLDER_OF_PROGRAMS };

struct field;
/* Stores the value in `member`, or adds a problem and leaves `member` alone. */
typedef void field_reader(struct reader *reader, const struct field *field,
                          const struct tree *value, void *member);

/* A table ends with an entry that has no key. */
struct field {
    const char *key;
    field_reader *read;
    size_t offset;
    bool required;
    bool positive;               /* a number that may not be 0 */
    bool own;                    /* the offset is in the provider's own struct */
    enum named_file names;       /* for read_path */
    const char *const *choices;  /* for read_choice, in the order of the enum */
    const struct field *section; /* for read_section */
};

void fields_read(struct reader *reader, const struct field *fields, const struct tree *section,
                 void *target);

/* The keys that a cloud's provider adds to a section. */
struct provider_keys {
    const struct field *fields; /* NULL if the provider is not known */
    void *own;
    bool (*is_any_providers)(const char *key);
};

void fields_read_with(struct reader *reader, const struct field *fields,
                      const struct provider_keys *more, const struct tree *section, void *target);
/* Frees a provider's own struct, with the text that its `fields` have put there. */
void fields_free_own(const struct field *fields, void *own);
/* NULL if there is no such key, or no table. */
const struct field *fields_find(const struct field *fields, const char *key);

/* Each adds a problem and returns NULL or false unless the value is what it asks for. */
const char *fields_scalar(struct reader *reader, const struct tree *value);
bool fields_is_section(struct reader *reader, const struct tree *value);
bool fields_check_name(struct reader *reader, int line, const char *what, const char *name);

/* Into a char *. A name is safe as a cloud's tag, in Slurm and in a file name. */
field_reader read_text, read_name, read_path, read_url, read_listen;
/* Into a GPtrArray of char *, from a list or from text with commas. */
field_reader read_words;
field_reader read_count, read_choice;              /* into an int or an enum */
field_reader read_size, read_duration, read_money; /* into an int64_t */
field_reader read_flag;                            /* into a bool */
field_reader read_tags;                            /* into a GPtrArray of struct tag * */
field_reader read_json;                            /* into a json_t * */
field_reader read_section;                         /* into a struct */
field_reader read_later;                           /* the table's owner reads it itself */
