/* Counting agrees with expanding, and compressing gives a list of the same names. */
#include "base/hostlist.h"
#include "support.h"

#define MOST_EXPANDED 2000 /* more only costs time */

static void check_round_trip(const GPtrArray *names)
{
    g_autofree char *list = hostlist_compress(names);
    g_autoptr(GPtrArray) again = hostlist_expand(list, NULL);
    g_assert(again && again->len == names->len);
    for (guint i = 0; i < names->len; i++)
        g_assert_cmpstr(names->pdata[i], ==, again->pdata[i]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *list = fuzz_text(fuzz_span(data, size));
    uint64_t count = hostlist_count(list);
    if (count > MOST_EXPANDED && count <= HOSTLIST_MAX_NAMES)
        return 0;
    struct error err;
    g_autoptr(GPtrArray) names = hostlist_expand(list, &err);
    if (!names) {
        fuzz_assert_printable(err.text);
        return 0;
    }
    g_assert(names->len == count);
    check_round_trip(names);
    return 0;
}
