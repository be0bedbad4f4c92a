#include "check.h"

#include "base/hostlist.h"

static char *expanded(const char *list)
{
    g_autoptr(GPtrArray) names = hostlist_expand(list, NULL);
    assert_non_null(names);
    g_ptr_array_add(names, NULL);
    return g_strjoinv(" ", (char **)names->pdata);
}

static void test_expands_and_compresses(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][3] = {
        {"", "", ""},
        {"a,,b c", "a b c", "a,b,c"},
        {"n[08-11]", "n08 n09 n10 n11", "n[08-11]"},
        {"n[9-010]", "n9 n10", "n[9-10]"},
        {"n9,n010,n11", "n9 n010 n11", "n[9,010,11]"},
        {"n[3,1,1-2]", "n3 n1 n1 n2", "n[3,1,1-2]"},
        {"n[1,01,2]", "n1 n01 n2", "n[1,01,2]"},
        {"n[1-2]-ib", "n1-ib n2-ib", "n1-ib,n2-ib"},
        {"r[0-1]n[2-3]", "r0n2 r0n3 r1n2 r1n3", "r0n[2-3],r1n[2-3]"},
        {"a[1-2]b[1-2]c[1]", "a1b1c1 a2b1c1 a1b2c1 a2b2c1", "a1b1c1,a2b1c1,a1b2c1,a2b2c1"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *text = expanded(cases[i][0]);
        assert_string_equal(text, cases[i][1]);
        g_autoptr(GPtrArray) names = hostlist_expand(cases[i][0], NULL);
        g_autofree char *list = hostlist_compress(names);
        assert_string_equal(list, cases[i][2]);
    }
}

static void test_refuses(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {"n[3-1]", "rising"},
        {"n[]", "rising"},
        {"n[1-", "rising"},
        {"n[", "rising"},
        {"n[1,,2]", "rising"},
        {"n[[1]]", "rising"},
        {"n[99999999999999999999]", "rising"},
        {"n1]", "no ["},
        {"n[1-1000000000]", "more than"},
        {"a[1-9999]b[1-9999]", "more than"},
        {"n[1-1000000],x", "more than"},
        {"[1][1][1][1][1][1][1][1][1]", "brackets"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct error err;
        assert_null(hostlist_expand(cases[i][0], &err));
        assert_contains(err.text, cases[i][1]);
    }
}

static void test_keeps_ranges_within_slurms_limit(void **state G_GNUC_UNUSED)
{
    g_autoptr(GPtrArray) names = hostlist_expand("n[1-70000]", NULL);
    g_autofree char *list = hostlist_compress(names);
    assert_string_equal(list, "n[1-65536,65537-70000]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_expands_and_compresses),
        cmocka_unit_test(test_refuses),
        cmocka_unit_test(test_keeps_ranges_within_slurms_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
