/* GKeyFile cannot read these files: it refuses ";" comments and "key: value", and quotes the line
 * in its errors. */
#include "cloud/ini.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct reader {
    const char *profile;
    GHashTable *settings; /* NULL until the profile's heading */
    bool after_heading, inside;
    size_t group_indent; /* of the last key if it had no value, as "s3 =" has; else SIZE_MAX */
};

/* "[name]", and the AWS config file's "[profile name]", whose name may be in quotes. */
static const char *read_heading(struct reader *reader, char *line)
{
    char *end = strchr(line, ']');
    if (!end)
        return "lacks its ]";
    *end = '\0';
    char *name = g_strstrip(line + 1);
    if (g_str_has_prefix(name, "profile "))
        name = g_strstrip(g_strdelimit(name + strlen("profile "), "\"'", ' '));
    reader->after_heading = true;
    reader->inside = strcmp(name, reader->profile) == 0;
    reader->group_indent = SIZE_MAX;
    if (reader->inside && !reader->settings)
        reader->settings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    return NULL;
}

static const char *read_setting(struct reader *reader, char *line, size_t indent)
{
    char *separator = strpbrk(line, "=:");
    if (!separator)
        return "is not key = value";
    g_autofree char *key = g_strchomp(g_ascii_strdown(line, separator - line));
    const char *value = g_strchug(separator + 1);
    const char *earlier = g_hash_table_lookup(reader->settings, key);
    if (earlier && strcmp(earlier, value) != 0)
        return "repeats a key with another value; keep one";
    reader->group_indent = *value ? SIZE_MAX : indent;
    g_hash_table_insert(reader->settings, g_steal_pointer(&key), g_strdup(value));
    return NULL;
}

/* Returns what is wrong with it, or NULL. */
static const char *read_line(struct reader *reader, char *line)
{
    size_t indent = strspn(line, " \t");
    g_strstrip(line);
    if (!*line || *line == '#' || *line == ';')
        return NULL;
    if (*line == '[')
        return read_heading(reader, line);
    if (!reader->after_heading)
        return "comes before any [profile] heading";
    return reader->inside && indent <= reader->group_indent ? read_setting(reader, line, indent)
                                                            : NULL;
}

int ini_profile(const char *text, const char *profile, GHashTable **settings, struct error *err)
{
    struct reader reader = {profile};
    g_auto(GStrv) lines = g_strsplit_set(text, "\r\n", -1);
    for (int i = 0; lines[i]; i++) {
        const char *problem = read_line(&reader, lines[i]);
        if (problem) {
            g_clear_pointer(&reader.settings, g_hash_table_unref);
            return error_set(err, ERROR_INVALID, "line %d %s", i + 1, problem);
        }
    }
    *settings = reader.settings;
    return 0;
}
