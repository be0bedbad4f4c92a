#include "check.h"

#include "queue/selection.h"

static const struct {
    const char *text;
    const char *ranges; /* NULL if it is refused */
    const char *named;
} cases[] = {
    {"f7", "f7..f7_max", "f7"},
    {"f7_3", "f7_3..f7_3", "f7_3"},
    {"f3-f9", "f3..f9_max", ""},
    {"f3-9", "f3..f9_max", ""},
    {"f[9,3-5]", "f3..f5_max f9..f9_max", ""},
    {"f1_2-5", "f1_2..f1_5", "f1"},
    {"f1_2-f1_5", "f1_2..f1_5", "f1"},
    {"f1_[0,4-9:4%2],f2", "f1_0..f1_0 f1_4..f1_4 f1_8..f1_8 f2..f2_max", "f1 f2"},
    {"f4_1,f2-f6,f5-f8,f3", "f2..f8_max", "f4_1 f3"},
    {"f1_[2147483646-2147483647:9]", "f1_2147483646..f1_2147483646", "f1"},
    {"f1-f999999999999999999", "f1..f999999999999999999_max", ""},
    {"7"},
    {"f"},
    {"f1,"},
    {",f1"},
    {"f1 f2"},
    {"f9-f3"},
    {"f0_1"},
    {"f1_"},
    {"f1_[]"},
    {"f1_[1-2"},
    {"f1_[1-5:0]"},
    {"f1_[1]2"},
    {"f1_2-f2_5"},
    {"f1-f2_5"},
    {"f1_2147483648"},
    {"f[1-999999999999999999:2]"},
};

static void add_name(GString *text, const char *lead, struct job_name name)
{
    g_string_append(text, text->len ? lead : "");
    if (name.task == INT_MAX)
        g_string_append_printf(text, "%s_max", job_label((struct job_name){name.id, NO_TASK}).text);
    else
        g_string_append(text, job_label(name).text);
}

static void test_forms(void **state G_GNUC_UNUSED)
{
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(job_selection_t) selection = {0};
        if ((job_selection_parse(&selection, cases[i].text, NULL, NULL) == 0) != !!cases[i].ranges)
            fail_msg("%s", cases[i].text);
        if (!cases[i].ranges)
            continue;
        g_autoptr(GString) ranges = g_string_new(NULL), named = g_string_new(NULL);
        for (guint at = 0; at < selection.ranges->len; at++) {
            add_name(ranges, " ", g_array_index(selection.ranges, struct job_range, at).first);
            add_name(ranges, "..", g_array_index(selection.ranges, struct job_range, at).last);
        }
        for (guint at = 0; at < selection.named->len; at++)
            add_name(named, " ", g_array_index(selection.named, struct job_name, at));
        assert_string_equal(ranges->str, cases[i].ranges);
        assert_string_equal(named->str, cases[i].named);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_forms)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
