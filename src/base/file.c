#include "base/file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

int file_fail(int cause, struct error *err)
{
    enum error_kind kind = cause == EACCES ? ERROR_DENIED : ERROR_SYSTEM;
    return error_set(err, cause == ENOENT ? ERROR_NOT_FOUND : kind, "%s", g_strerror(cause));
}

static GString *fail(int cause, struct error *err)
{
    file_fail(cause, err);
    return NULL;
}

GString *file_read_stream(FILE *file, size_t max_bytes, struct error *err)
{
    g_autoptr(GString) text = g_string_new(NULL);
    char buffer[16 << 10];
    while (text->len <= max_bytes && !feof(file) && !ferror(file))
        g_string_append_len(text, buffer, (gssize)fread(buffer, 1, sizeof buffer, file));
    if (ferror(file))
        return fail(errno, err);
    if (text->len <= max_bytes)
        return g_steal_pointer(&text);
    error_set(err, ERROR_INVALID, "larger than the limit of %zu KiB", max_bytes >> 10);
    return NULL;
}

GString *file_read(const char *path, size_t max_bytes, struct error *err)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return fail(errno, err);
    GString *text = file_read_stream(file, max_bytes, err);
    fclose(file);
    return text;
}

struct span file_without_mark(struct span text)
{
    while (span_skip(&text, "\xEF\xBB\xBF"))
        continue;
    return text;
}

bool file_is_utf16(struct span text)
{
    return span_skip(&text, "\xFF\xFE") || span_skip(&text, "\xFE\xFF");
}

bool file_is_binary(const GString *content)
{
    return strlen(content->str) != content->len && !file_is_utf16(span_of(content->str));
}

static int decode_utf16(GString *text, struct error *err)
{
    gsize length = 0;
    g_autofree char *decoded =
        g_convert(text->str, (gssize)text->len, "UTF-8", "UTF-16", NULL, &length, NULL);
    if (!decoded || strlen(decoded) != length)
        return error_set(err, ERROR_INVALID, "it is cut-off or broken UTF-16; save it as UTF-8");
    g_string_assign(text, decoded);
    return 0;
}

/* A CR alone ends a line only where no LF does: in a script it may be meant. */
static void settle_line_ends(GString *text)
{
    bool has_line_feed = strchr(text->str, '\n');
    size_t length = 0;
    for (const char *from = text->str; *from; from++) {
        if (*from == '\r' && !has_line_feed)
            text->str[length++] = '\n';
        else if (*from != '\r' || from[1] != '\n')
            text->str[length++] = *from;
    }
    g_string_truncate(text, length);
}

int file_make_plain(GString *text, struct error *err)
{
    if (file_is_binary(text))
        return error_set(err, ERROR_INVALID, "it holds NUL bytes; save it as UTF-8 text");
    if (file_is_utf16(span_of(text->str)) && decode_utf16(text, err) < 0)
        return -1;
    g_string_erase(text, 0, file_without_mark(span_of(text->str)).start - text->str);
    settle_line_ends(text);
    return 0;
}

GString *file_read_text(const char *path, size_t max_bytes, struct error *err)
{
    g_autoptr(GString) text = file_read(path, max_bytes, err);
    return text && file_make_plain(text, err) == 0 ? g_steal_pointer(&text) : NULL;
}

char *file_beside_program(const char *name)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *folder = g_path_get_dirname(self ? self : "/");
    return g_build_filename(folder, name, NULL);
}
