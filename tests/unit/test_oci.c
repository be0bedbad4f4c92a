#include "check.h"
#include "cloud/oci/descriptor.h"
#include "cloud/oci/endpoint.h"
#include "cloud/oci/pace.h"

static int sent_in_ten_seconds(struct oci_pace *pace, int64_t *now_ms)
{
    int sent = 0;
    for (int64_t end_ms = *now_ms + 10000; *now_ms < end_ms;) {
        int64_t wait_ms = oci_pace_take(pace, *now_ms);
        sent += wait_ms == 0;
        *now_ms += wait_ms;
    }
    return sent;
}

static void throttling_halves_the_pace_and_service_restores_it(void **state G_GNUC_UNUSED)
{
    int64_t now_ms = 0;
    struct oci_pace pace = oci_pace_new(now_ms);
    assert_in_range(sent_in_ten_seconds(&pace, &now_ms), 218, 220);
    for (int i = 0; i < 8; i++)
        oci_pace_throttled(&pace, now_ms);
    assert_in_range(sent_in_ten_seconds(&pace, &now_ms), 98, 100);
    for (int i = 0; i < 8; i++)
        oci_pace_throttled(&pace, now_ms += 1000);
    assert_in_range(sent_in_ten_seconds(&pace, &now_ms), 18, 20);
    for (int i = 0; i < 1000; i++)
        oci_pace_served(&pace);
    assert_in_range(sent_in_ten_seconds(&pace, &now_ms), 198, 220);
}

static void the_compartment_gives_the_realm(void **state G_GNUC_UNUSED)
{
    static char *const cases[][2] = {
        {"ocid1.compartment.oc1..a", "https://iaas.r-1.oraclecloud.com"},
        {"ocid1.tenancy.oc19..a", "https://iaas.r-1.oraclecloud.eu"},
        {"ocid1.compartment.oc8..a", "https://iaas.r-1.oraclecloud8.com"},
        {"ocid1.compartment.oc999..a", NULL},
        {"nodes", NULL},
    };
    g_unsetenv("OCI_DEFAULT_REALM");
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct cloud_config cloud = {.region = "r-1", .own = &(struct oci_cloud){cases[i][0]}};
        g_autofree char *url = oci_endpoint(&cloud, "iaas", NULL);
        assert_int_equal(g_strcmp0(url, cases[i][1]), 0);
    }
}

static void tokens_come_from_the_machines_own_region(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {"eu-frankfurt-1", "https://auth.eu-frankfurt-1.oraclecloud.com"},
        {"phx", "https://auth.us-phoenix-1.oraclecloud.com"},
        {"xyz", "https://auth.r-1.oraclecloud.com"},
        {"a-b.example/", "https://auth.r-1.oraclecloud.com"},
    };
    struct cloud_config cloud = {.region = "r-1",
                                 .own = &(struct oci_cloud){"ocid1.compartment.oc1..a"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *url = oci_token_endpoint(&cloud, cases[i][0], NULL);
        assert_string_equal(url, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(throttling_halves_the_pace_and_service_restores_it),
        cmocka_unit_test(the_compartment_gives_the_realm),
        cmocka_unit_test(tokens_come_from_the_machines_own_region),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
