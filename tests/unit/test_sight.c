/* What a login node makes of Slurm's answers. */
#include "check.h"

#include "cli/remote/sight.h"
#include "config/load.h"
#include "slurm/node_instances.h"

static const struct node_shape gpu = {.partitions = "all", .features = "gpu,a100"};
static const struct node_shape plain = {.partitions = "old,all", .features = ""};

struct setting {
    struct config *config;
    struct slurm_identity *identity;
    struct sight sight;
};

static struct setting setting_new(const char *yaml, const char *slurm, const char *records)
{
    g_autofree char *output =
        g_strconcat("ClusterName   = lab\nSlurmctldHost[0] = head\n", slurm, NULL);
    struct setting setting = {config_parse(yaml, NULL, NULL),
                              slurm_identity_parse(span_of(output), NULL)};
    setting.sight = (struct sight){setting.config, setting.identity, slurm_view_new(),
                                   slurm_node_instances_parse(span_of(records)), 1000};
    return setting;
}

static void setting_clear(struct setting *setting)
{
    config_free(setting->config);
    slurm_identity_free(setting->identity);
    slurm_view_free(setting->sight.view);
    g_hash_table_unref(setting->sight.instances);
}

static void add(struct setting *setting, const char *name, const struct node_shape *shape,
                enum slurm_node_base base, unsigned flags)
{
    struct slurm_node node = {name, "10.0.0.7", "", base, flags, shape};
    g_array_append_val(setting->sight.view->nodes, node);
}

/* Takes `value`. Quotes are written as '. */
static void assert_json_has(json_t *value, const char *part)
{
    char *text = g_strdelimit(json_dumps(value, 0), "\"", '\'');
    assert_contains(text, part);
    free(text);
    json_decref(value);
}

static void test_the_controllers_are_read(void **state G_GNUC_UNUSED)
{
    struct slurm_identity *identity = slurm_identity_parse(
        span_of("Configuration data as of 1\nClusterName             = lab\n"
                "PrivateData             = jobs,nodes\nSLURM_VERSION           = 24.11.5\n"
                "SlurmctldHost[0]        = a,b(10.0.0.5)\nSlurmctldHost[1]        = c(10.0.0.6)\n"),
        NULL);
    assert_string_equal(identity->address, "10.0.0.5");
    assert_int_equal(identity->controllers->len, 3);
    assert_string_equal(identity->controllers->pdata[2], "c");
    assert_int_equal(identity->release, 2411);
    assert_true(slurm_keeps_private(identity->private_data, "node"));
    assert_false(slurm_keeps_private(identity->private_data, "cloud"));
    slurm_identity_free(identity);
    assert_null(slurm_identity_parse(span_of("ClusterName = lab\n"), NULL));
}

static void test_hidden_nodes_are_unknown_and_not_none(void **state G_GNUC_UNUSED)
{
    struct setting old = setting_new("", "SLURM_VERSION = 22.05.8\nPrivateData = none\n", "");
    assert_json_has(sight_status(&old.sight), "'nodesets': null");
    add(&old, "g1", &gpu, NODE_BASE_BUSY, NODE_CLOUD);
    assert_json_has(
        sight_status(&old.sight),
        "'name': 'gpu', 'nodes': null, 'busy': 1, 'idle': 0, 'booting': 0, 'off': null");
    old.sight.view->job_error = g_strdup("squeue failed");
    assert_json_has(sight_status(&old.sight), "'jobs': null");
    setting_clear(&old);

    struct setting new = setting_new("", "SLURM_VERSION = 26.05.5\n", "");
    add(&new, "own1", &gpu, NODE_BASE_BUSY, 0);
    assert_json_has(sight_status(&new.sight), "Slurm shows no cloud nodes");
    add(&new, "p1", &plain, NODE_BASE_IDLE, NODE_CLOUD | NODE_POWERED_DOWN);
    assert_json_has(sight_status(&new.sight), "[{'name': 'old', 'nodes': 1, 'busy': 0");
    setting_clear(&new);

    struct setting named = setting_new(
        "cluster: lab\nclouds: {here: {provider: local}}\n"
        "nodesets: {g: {nodes: 'g[1-3]', cpus: 1, memory: 1G, pools: [{cloud: here}]}}\n",
        "SLURM_VERSION = 22.05.8\n", "");
    add(&named, "g1", &gpu, NODE_BASE_IDLE, NODE_CLOUD);
    add(&named, "other1", &gpu, NODE_BASE_IDLE, NODE_CLOUD);
    assert_json_has(sight_status(&named.sight),
                    "[{'name': 'g', 'nodes': 3, 'busy': 0, 'idle': 1, 'booting': 0, 'off': 0, "
                    "'blocked': 0, 'down': 0, 'unknown': 2, 'floor': null, 'pools': null}]");
    setting_clear(&named);
}

static void test_instances(void **state G_GNUC_UNUSED)
{
    static const char named[] = "scontrol: NodeName=g1 Comment=a InstanceId=no InstanceId=i-1 "
                                "InstanceType=big\nNodeName=g2 InstanceId=i-2\nmark\n";
    static const struct {
        const char *slurm, *records;
        enum slurm_node_base base;
        unsigned flags;
        const char *expected;
    } cases[] = {
        {"SLURM_VERSION = 26.05.5\n", named, NODE_BASE_BUSY, 0,
         "'id': 'i-1', 'node': 'g1', 'nodeset': 'gpu', 'type': 'big', 'state': 'running'"},
        {"SLURM_VERSION = 26.05.5\n", "NodeName=g1 InstanceId=(null)\n", NODE_BASE_BUSY,
         NODE_POWERING_UP | NODE_NOT_RESPONDING,
         "'id': null, 'node': 'g1', 'nodeset': 'gpu', 'type': null, 'state': 'booting', "
         "'address': '10.0.0.7'"},
        {"SLURM_VERSION = 22.05.8\n", "", NODE_BASE_BUSY, NODE_POWERING_UP,
         "'state': 'booting', 'address': null"},
        {"", "", NODE_BASE_DOWN, 0, "'state': null"},
        {"", named, NODE_BASE_IDLE, NODE_POWERED_DOWN, "[]"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct setting setting = setting_new("", cases[i].slurm, cases[i].records);
        add(&setting, "g1", &gpu, cases[i].base, NODE_CLOUD | cases[i].flags);
        assert_json_has(sight_instances(&setting.sight), cases[i].expected);
        setting_clear(&setting);
    }
}

static void test_changes_become_events(void **state G_GNUC_UNUSED)
{
    struct setting before = setting_new("", "", ""), after = setting_new("", "", "");
    add(&before, "g1", &gpu, NODE_BASE_IDLE, NODE_CLOUD);
    add(&after, "g2", &gpu, NODE_BASE_BUSY, NODE_CLOUD | NODE_POWERING_UP);
    add(&after, "g3", &gpu, NODE_BASE_BUSY, NODE_CLOUD | NODE_POWERING_UP);
    assert_json_has(sight_events(&before.sight, &after.sight), "g[2-3]: booting, was unknown");
    assert_json_has(sight_events(&before.sight, &after.sight), "g1: unknown, was idle");
    assert_json_has(sight_events(&after.sight, &after.sight), "[]");
    assert_json_has(sight_events(NULL, &after.sight), "cloud nodes: 2 booting");
    setting_clear(&before);
    setting_clear(&after);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_controllers_are_read),
        cmocka_unit_test(test_hidden_nodes_are_unknown_and_not_none),
        cmocka_unit_test(test_instances),
        cmocka_unit_test(test_changes_become_events),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
