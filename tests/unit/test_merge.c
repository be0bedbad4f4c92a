#include "check.h"

#include "sched/merge.h"

static int compare_numbers(const void *a, const void *b, void *arg G_GNUC_UNUSED)
{
    return GPOINTER_TO_INT(*(void *const *)a) - GPOINTER_TO_INT(*(void *const *)b);
}

static void the_first_finds_any_place(void **state G_GNUC_UNUSED)
{
    for (int others = 0; others < 12; others++) {
        for (int place = 0; place <= others; place++) {
            g_autoptr(GPtrArray) lines = g_ptr_array_new();
            g_ptr_array_add(lines, GINT_TO_POINTER(place));
            for (int i = 0; i < others; i++)
                g_ptr_array_add(lines, GINT_TO_POINTER(i + (i >= place)));
            merge_reorder_first(lines, compare_numbers, NULL);
            for (int i = 0; i <= others; i++)
                assert_int_equal(GPOINTER_TO_INT(lines->pdata[i]), i);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_first_finds_any_place)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
