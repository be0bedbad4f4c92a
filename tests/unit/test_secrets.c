#include "check.h"

#include "base/secrets.h"

static void a_setting_is_blanked_only_where_it_could_be_a_quotation(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][3] = {
        {"(", "waits: no p4d.24xlarge in subnet-a", "waits: no p4d.24xlarge in subnet-a"},
        {NULL, "no p4d.24xlarge, nor any 24xlarge", "no p4d.24xlarge, nor any 24xlarge"},
        {"(", "waits: instances fail (bad instances)", "waits: instances fail (bad (removed))"},
        {":(", "refused 2 instances: bad instances", "refused 2 instances: bad (removed)"},
        {NULL, "InsufficientInstanceCapacity", "InsufficientInstanceCapacity"},
        {NULL, "Capacity Capacity,Capacity", "(removed) (removed),(removed)"},
        {"(", "grant-1234 xgrant-1234y", "(removed) x(removed)y"},
        {"(", "plainpassword", "(removed)"},
        {NULL, "mysql -pOpensesame k%3DOpensesame", "mysql -p(removed) k%3D(removed)"},
        {NULL, "a\\ndatabase Opensesamex databases", "a\\n(removed) (removed)x databases"},
        {"", "i-1 (a-1): instances, grant-1234", "i-1 (a-1): instances, (removed)"},
        {NULL, "bad token-5678", "bad (removed)"},
    };
    g_setenv("MY_PASSWORD", "plainpassword", TRUE);
    struct secrets *secrets = secrets_new();
    json_auto_t *config =
        json_pack("{s:s, s:s, s:[ssssssss]}", "type", "p4d.24xlarge", "endpoint",
                  "https://host/?key=token-5678", "tags", "p4d.24xlarge", "24xlarge", "instances",
                  "Capacity", "grant-1234", "Opensesame", "database", "token-5678");
    secrets_take_from_config(secrets, config);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        json_auto_t *text = json_string(cases[i][1]);
        secrets_scrub_sentence(secrets, text, cases[i][0]);
        assert_string_equal(json_string_value(text), cases[i][2]);
    }
    secrets_free(secrets);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_setting_is_blanked_only_where_it_could_be_a_quotation)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
