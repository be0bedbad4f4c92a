#include "cloud/console_text.h"

#include <string.h>

void console_text_set(struct cloud_reply *reply, const char *bytes, size_t size)
{
    size_t kept = MIN(size, MAX_CONSOLE_BYTES);
    g_autofree char *text = g_utf8_make_valid(bytes + size - kept, (gssize)kept);
    /* Each byte that was replaced has become three. */
    size_t length = strlen(text);
    g_free(reply->console);
    reply->console =
        g_strdup(length > MAX_CONSOLE_BYTES
                     ? g_utf8_find_next_char(text + length - MAX_CONSOLE_BYTES - 1, NULL)
                     : text);
}

void console_text_set_base64(struct cloud_reply *reply, const char *base64)
{
    gsize size = 0;
    g_autofree guchar *bytes = g_base64_decode(base64, &size);
    console_text_set(reply, bytes ? (const char *)bytes : "", size);
}
