#include "check.h"

#include "cloud/ec2/head_node.h"

static void prefers_what_slurm_says(void **state G_GNUC_UNUSED)
{
    const struct {
        char *controller, *listen;
        const char *hostname, *address;
    } cases[] = {
        {"head(10.0.0.5)", "10.0.0.9:6830", "head", "10.0.0.5"},
        {"head(fd00::5),spare(fd00::6)", NULL, "head", "fd00::5"},
        {"head,spare(10.0.0.6)", "10.0.0.9:6830", "head", "10.0.0.9"},
        {"head(head.lab)", "[fd00::9]:6830", "head", "fd00::9"},
        {"localhost(127.0.0.1)", "10.0.0.9:6830", g_get_host_name(), "10.0.0.9"},
        {"head", "0.0.0.0:6830", "head", NULL},
        {NULL, "[::]:6830", g_get_host_name(), NULL},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct config config = {.boot.listen = cases[i].listen};
        struct provider_context context = {.config = &config, .controller = cases[i].controller};
        g_autofree char *hostname = head_node_hostname(&context);
        g_autofree char *address = head_node_address(&context, "");
        assert_string_equal(hostname, cases[i].hostname);
        assert_int_equal(g_strcmp0(address, cases[i].address), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(prefers_what_slurm_says)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
