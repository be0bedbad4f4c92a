/* No quantity is negative, and what is printed reads back. */
#include "base/clock.h"
#include "base/units.h"
#include "support.h"

typedef int (*parser_fn)(const char *text, int64_t *value, struct error *err);

/* -1 if it is refused. */
static int64_t parse(parser_fn parser, const char *text)
{
    int64_t value;
    struct error err;
    if (parser(text, &value, &err) < 0) {
        fuzz_assert_printable(err.text);
        return -1;
    }
    g_assert(value >= 0);
    return value;
}

static void check_duration(int64_t duration_ms)
{
    g_autofree char *text = units_format_duration(duration_ms);
    int64_t shown_ms = parse(units_parse_duration, text);
    g_assert(shown_ms <= duration_ms && shown_ms >= duration_ms / 2);
}

static void check_money(int64_t micros)
{
    g_autofree char *text = units_format_money(micros);
    g_assert(parse(units_parse_money, text) == micros);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = fuzz_text(fuzz_span(data, size));
    int64_t size_mib = parse(units_parse_size, text);
    g_assert(size_mib != 0 || !strpbrk(text, "123456789"));
    check_duration(MAX(0, parse(units_parse_duration, text)));
    parse(units_parse_time_limit, text);
    check_money(MAX(0, parse(units_parse_money, text)));
    return 0;
}
