#include "config/boot_script_packed.h"

#include <zlib.h>

#define WINDOW_WITH_GZIP_HEADER (MAX_WBITS + 16)
#define BYTES_PER_LINE 57

static GByteArray *gzip(const GString *text)
{
    z_stream stream = {.next_in = (Bytef *)text->str, .avail_in = (uInt)text->len};
    int status = deflateInit2(&stream, Z_BEST_COMPRESSION, Z_DEFLATED, WINDOW_WITH_GZIP_HEADER,
                              MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY);
    g_assert(status == Z_OK);
    GByteArray *packed =
        g_byte_array_set_size(g_byte_array_new(), (guint)deflateBound(&stream, text->len));
    stream.next_out = packed->data;
    stream.avail_out = packed->len;
    status = deflate(&stream, Z_FINISH);
    g_assert(status == Z_STREAM_END);
    g_byte_array_set_size(packed, (guint)stream.total_out);
    deflateEnd(&stream);
    return packed;
}

char *boot_script_pack(const GString *script)
{
    GString *out = g_string_new("#!/bin/sh\n"
                                "# From `freshet boot-script`, packed to fit into user data.\n"
                                "script=$(mktemp) || exit 1\n"
                                "trap 'rm -f \"$script\"' EXIT\n"
                                "base64 -d <<'END_OF_SCRIPT' | gzip -d >\"$script\" || exit 1\n");
    g_autoptr(GByteArray) packed = gzip(script);
    for (guint at = 0; at < packed->len; at += BYTES_PER_LINE) {
        g_autofree char *line =
            g_base64_encode(packed->data + at, MIN(BYTES_PER_LINE, packed->len - at));
        g_string_append_printf(out, "%s\n", line);
    }
    g_string_append(out, "END_OF_SCRIPT\nsh \"$script\"\n");
    return g_string_free(out, FALSE);
}
