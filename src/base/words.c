#include "base/words.h"

#include <glib.h>
#include <string.h>

char *words_pack(const char *const *words)
{
    g_autoptr(GString) bytes = g_string_new(NULL);
    for (; *words; words++)
        g_string_append_len(bytes, *words, (gssize)strlen(*words) + 1);
    return g_base64_encode((const guchar *)bytes->str, bytes->len);
}

char **words_unpack(const char *text)
{
    if (!text)
        return NULL;
    gsize length = 0;
    g_autofree char *bytes = (char *)g_base64_decode(text, &length);
    if ((length + 2) / 3 * 4 != strlen(text) || (length > 0 && bytes[length - 1] != '\0'))
        return NULL;
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    for (gsize at = 0; at < length; at += strlen(bytes + at) + 1)
        g_strv_builder_add(builder, bytes + at);
    return g_strv_builder_end(builder);
}
