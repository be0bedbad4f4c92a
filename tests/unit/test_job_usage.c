#include "check.h"
#include "slurm/job_usage.h"

static void only_jobs_whose_every_step_has_ended_have_a_usage(void **state G_GNUC_UNUSED)
{
    g_autoptr(GArray) usages = slurm_job_usage_parse(span_of("7|100|03:04.067|\n"
                                                             "7.batch|100|00:00.067|900K\n"
                                                             "7.0|99|03:04|81920.50K\n"
                                                             "8|100|00:00:00|\n"
                                                             "8.batch|Unknown|00:00:00|\n"
                                                             "8.0|99|00:00:00|5K\n"
                                                             "9|Unknown|00:00:00|\n"
                                                             "10|101|1-02:03:04|\n"
                                                             "11|102|00:0"));
    const struct job_usage wanted[] = {{7, 100, 184067000, 81920}, {10, 101, 93784000000, 0}};
    assert_int_equal(usages->len, G_N_ELEMENTS(wanted));
    for (guint i = 0; i < usages->len; i++) {
        struct job_usage usage = g_array_index(usages, struct job_usage, i);
        assert_int_equal(usage.id, wanted[i].id);
        assert_int_equal(usage.end_s, wanted[i].end_s);
        assert_int_equal(usage.cpu_micros, wanted[i].cpu_micros);
        assert_int_equal(usage.max_rss_kib, wanted[i].max_rss_kib);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_jobs_whose_every_step_has_ended_have_a_usage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
