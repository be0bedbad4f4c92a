/* A `url_file`. What is accepted is one URL that cannot add a header, and no error quotes the file.
 */
#include "config/notify.h"
#include "support.h"

#define SECRET "T0KEN"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_write("url", fuzz_span(data, size));
    g_autofree char *path = fuzz_path("url");
    struct error err;
    g_autofree char *url = notify_read_url(path, &err);
    if (!url) {
        fuzz_assert_printable(err.text);
        g_assert(!strstr(err.text, SECRET) || strstr(path, SECRET));
        return 0;
    }
    g_assert(g_str_has_prefix(url, "https://") || g_str_has_prefix(url, "http://"));
    for (const char *at = url; *at; at++)
        g_assert(g_ascii_isgraph(*at));
    return 0;
}
