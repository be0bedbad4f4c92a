#include "check.h"

#include "base/units.h"

#define REFUSED (-1)
#define SIZE units_parse_size
#define TIME units_parse_duration
#define LIMIT units_parse_time_limit
#define MONEY units_parse_money

static void test_parses(void **state G_GNUC_UNUSED)
{
    static const struct {
        int (*parse)(const char *, int64_t *, struct error *);
        const char *text;
        int64_t value;
    } cases[] = {
        {SIZE, "186000M", 186000},
        {SIZE, "1.5T", 1572864},
        {SIZE, "8GiB", 8192},
        {SIZE, "8 gb", 8192},
        {SIZE, "7", 7},
        {SIZE, "1K", 1},
        {SIZE, "0", 0},
        {SIZE, "", REFUSED},
        {SIZE, "-1", REFUSED},
        {SIZE, "1,5G", REFUSED},
        {SIZE, "8Gx", REFUSED},
        {SIZE, "999999999999P", REFUSED},
        {TIME, "90s", 90000},
        {TIME, "1h30m", 5400000},
        {TIME, "250ms", 250},
        {TIME, "1.5d", 129600000},
        {TIME, "90", REFUSED},
        {TIME, "1h30", REFUSED},
        {TIME, "1m1h", REFUSED},
        {TIME, "", REFUSED},
        {TIME, "5min", REFUSED},
        {TIME, "999999999999d", REFUSED},
        {LIMIT, "90s", 90000},
        {LIMIT, "45", 2700000},
        {LIMIT, "1:30", 90000},
        {LIMIT, "2:00:01", 7201000},
        {LIMIT, "1-12", 129600000},
        {LIMIT, "1-0:01", 86460000},
        {LIMIT, "1-0:0:1", 86401000},
        {LIMIT, "0", 0},
        {LIMIT, "UNLIMITED", 0},
        {LIMIT, "0s", REFUSED},
        {LIMIT, "-1", REFUSED},
        {LIMIT, "1:", REFUSED},
        {LIMIT, "1:2-3", REFUSED},
        {LIMIT, "1:2:3:4", REFUSED},
        {LIMIT, "1-2:3:4:5", REFUSED},
        {LIMIT, "999999999999999999", REFUSED},
        {MONEY, "2.10", 2100000},
        {MONEY, "0.0104000000", 10400},
        {MONEY, "0.0000001", REFUSED},
        {MONEY, "$2", REFUSED},
        {MONEY, "1e3", REFUSED},
        {MONEY, "9999999999999", REFUSED},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        int64_t value = REFUSED;
        int status = cases[i].parse(cases[i].text, &value, NULL);
        if (value != cases[i].value || (status < 0) != (value == REFUSED))
            fail_msg("\"%s\" gave %" G_GINT64_FORMAT, cases[i].text, value);
    }
}

static void test_formats(void **state G_GNUC_UNUSED)
{
    static const struct {
        char *(*format)(int64_t);
        int64_t value;
        const char *text;
    } cases[] = {
        {units_format_duration, 0, "0s"},
        {units_format_duration, 250, "250ms"},
        {units_format_duration, 45500, "45s"},
        {units_format_duration, 5401000, "1h30m"},
        {units_format_duration, 3601000, "1h"},
        {units_format_money, 0, "0.00"},
        {units_format_money, 2100000, "2.10"},
        {units_format_money, -10400, "-0.0104"},
        {units_format_size, 921600, "900G"},
        {units_format_size, 1536, "1.5G"},
        {units_format_size, 1000, "1000M"},
        {units_format_size, 1025, "1025M"},
        {units_format_size, 1572864, "1.5T"},
        {units_format_size, 0, "0M"},
        {units_format_size_at_most, 515711, "503.6G"},
        {units_format_size_at_most, 3500, "3500M"},
        {units_format_size_at_most, 65536, "64G"},
        {units_format_rough_size, 1240, "1.21G"},
        {units_format_rough_size, 1000, "1000M"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *text = cases[i].format(cases[i].value);
        assert_string_equal(text, cases[i].text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_parses),
        cmocka_unit_test(test_formats),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
