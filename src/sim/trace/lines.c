/* Cuts a file into lines as it arrives, and hands each to the reader's format. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>
#include <zlib.h>

#include "base/file.h"
#include "sim/trace/reader.h"

#define CHUNK_BYTES (64 << 10)

static int refuse_binary(struct reader *reader, struct span line)
{
    const char *what = "this is not text; unpack it, or save it as CSV";
    if (file_is_utf16(line))
        what = "the file is in UTF-16; save it as UTF-8";
    return error_set(reader->err, ERROR_INVALID, "%s", what);
}

static int parse_partial(struct reader *reader)
{
    GString *partial = reader->partial;
    reader->line++;
    /* Files that were joined have a mark in the middle too. */
    struct span line = file_without_mark((struct span){partial->str, partial->str + partial->len});
    int result = memchr(line.start, '\0', span_length(line)) ? refuse_binary(reader, line)
                                                             : reader->take_line(reader, line);
    g_string_truncate(partial, 0);
    return result < 0 ? error_wrap(reader->err, "line %" PRId64, reader->line) : 0;
}

/* A line ends with LF, CRLF or CR. */
static int feed(struct reader *reader, struct span rest)
{
    while (rest.start < rest.end && reader->titles <= MAX_TITLE_LINES) {
        if (reader->after_return)
            span_skip(&rest, "\n");
        const char *end = rest.start;
        while (end < rest.end && *end != '\n' && *end != '\r')
            end++;
        if (reader->partial->len + (end - rest.start) > TRACE_MAX_LINE_BYTES)
            return error_set(reader->err, ERROR_INVALID,
                             "line %" PRId64 ": longer than the limit of %d KiB", reader->line + 1,
                             TRACE_MAX_LINE_BYTES >> 10);
        g_string_append_len(reader->partial, rest.start, end - rest.start);
        reader->after_return = end < rest.end && *end == '\r';
        if (end == rest.end)
            return 0;
        if (parse_partial(reader) < 0)
            return -1;
        rest.start = end + 1;
    }
    return 0;
}

/* Returns the chunk's length, 0 at the end, or -1. zlib 1.3.2 tells of a cut only until the next
 * read, so it is asked after each. */
static int read_chunk(gzFile file, char *chunk, struct error *err)
{
    int length = gzread(file, chunk, CHUNK_BYTES);
    int cause = errno;
    int status;
    gzerror(file, &status);
    if (status == Z_ERRNO)
        return file_fail(cause, err);
    if (status != Z_OK)
        return error_set(err, ERROR_INVALID, "the gzip data is %s",
                         status == Z_BUF_ERROR ? "cut off" : "damaged");
    return length;
}

static int feed_file(struct reader *reader, gzFile file, struct trace_progress progress)
{
    char chunk[CHUNK_BYTES];
    int length = 0;
    while (reader->titles <= MAX_TITLE_LINES &&
           (length = read_chunk(file, chunk, reader->err)) > 0) {
        if (feed(reader, (struct span){chunk, chunk + length}) < 0)
            return -1;
        if (progress.report)
            progress.report(progress.arg, reader->trace->jobs->len);
    }
    return MIN(length, 0);
}

static int finish(struct reader *reader, int result)
{
    reader->unended = reader->partial->len > 0;
    if (result == 0 && reader->unended)
        result = parse_partial(reader);
    g_string_free(g_steal_pointer(&reader->partial), TRUE);
    return result;
}

int lines_parse(struct reader *reader, struct span text)
{
    reader->partial = g_string_new(NULL);
    return finish(reader, feed(reader, text));
}

int lines_read(struct reader *reader, const char *path, struct trace_progress progress)
{
    int fd = g_str_equal(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return file_fail(errno, reader->err);
    gzFile file = gzdopen(fd, "r");
    g_assert(file);
    reader->partial = g_string_new(NULL);
    int result = feed_file(reader, file, progress);
    gzclose(file);
    return finish(reader, result);
}
