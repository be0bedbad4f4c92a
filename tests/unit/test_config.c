#include "check.h"

#include "config/load.h"

#define CLOUDS \
    "cluster: c\nclouds: {aws: {provider: ec2, region: r}, here: {provider: local}}\nnodesets:\n"
#define NODESET(keys) CLOUDS "  n: {cpus: 1, memory: 1G, pools: [{cloud: here}], " keys "}\n"
#define POOLS(pools) CLOUDS "  n: {nodes: n1, cpus: 1, memory: 1G, pools: [" pools "]}\n"

static struct config *parse(const char *text)
{
    struct error err;
    struct config *config = config_parse(text, "/etc/f/f.yaml", &err);
    if (!config)
        fail_msg("%s", err.text);
    return config;
}

static char *manual_example(void)
{
    g_autofree char *manual = NULL;
    assert_true(g_file_get_contents(SOURCE_DIR "/docs/configuration.md", &manual, NULL, NULL));
    const char *start = strstr(manual, "```yaml\n") + strlen("```yaml\n");
    return g_strndup(start, (size_t)(strstr(start, "```") - start));
}

static void check_example(const char *text)
{
    struct config *config = parse(text);
    const struct nodeset_config *gpu = config->nodesets->pdata[0];
    const struct pool_config *first = gpu->pools->pdata[0], *second = gpu->pools->pdata[1];
    assert_string_equal(config->state_dir, "/var/lib/freshet");
    assert_string_equal(config->boot.url, "http://10.0.0.5:6830");
    assert_int_equal(config->breaker.max_cooldown_ms, 1800000);
    assert_string_equal(gpu->nodes->pdata[15], "gpu-016");
    assert_int_equal(gpu->memory_mib, 186000);
    assert_true(gpu->single_pool);
    assert_string_equal(first->name, "aws-g5.12xlarge-subnet-a-spot");
    assert_int_equal(first->price_micros, 2100000);
    assert_int_equal(first->cloud->max_batch, 500);
    assert_true(second->price_micros == PRICE_UNSET);
    assert_int_equal(second->after_ms, 900000);
    config_free(config);
}

static void test_manual_example_however_it_is_saved(void **state G_GNUC_UNUSED)
{
    g_autofree char *example = manual_example();
    check_example(example);
    g_autoptr(GString) windows = g_string_new(example);
    g_string_replace(windows, "\n", "\r\n\r\n", 0);
    check_example(g_string_prepend(windows, "\xEF\xBB\xBF")->str);
}

static void test_no_file(void **state G_GNUC_UNUSED)
{
    g_setenv("XDG_STATE_HOME", "/state", TRUE);
    struct config *config = config_load(NULL, NULL);
    assert_true(g_str_has_prefix(config->state_dir, "/state/freshet/"));
    assert_false(config->slurm.present);
    config_free(config);
    struct error err;
    assert_null(config_load("/nonexistent", &err));
    assert_contains(err.text, "No such file");
    assert_null(config_load("/dev/zero", &err));
    assert_contains(err.text, "limit");
}

static void test_aliases_paths_and_lists(void **state G_GNUC_UNUSED)
{
    struct config *config = parse(
        "boot: {setup: ../up.sh, timeout: 1m}\nbreaker: {enabled: no}\n" CLOUDS
        "  a: &a {nodes: 'a[1-3]', cpus: 2, memory: 1G, static: 2, features: 'no, y', pools: [\n"
        "    {cloud: aws, image: i, type: t, extra: {A: [1, '2', true]}}, {cloud: aws, template: "
        "x, type: t}]}\n"
        "  b: {<<: *a, nodes: b1 b2, static: b2}\n");
    const struct nodeset_config *a = config->nodesets->pdata[0], *b = config->nodesets->pdata[1];
    const struct pool_config *first = b->pools->pdata[0], *second = b->pools->pdata[1];
    assert_string_equal(config->boot.setup, "/etc/up.sh");
    assert_false(config->breaker.enabled);
    assert_int_equal(a->static_nodes->len, 2);
    assert_string_equal(a->features->pdata[0], "no");
    assert_int_equal(b->boot_timeout_ms, 60000);
    assert_int_equal(b->cpus, 2);
    assert_string_equal(b->hostlist, "b[1-2]");
    assert_string_equal(b->static_nodes->pdata[0], "b2");
    assert_int_equal(first->api, EC2_API_RUN_INSTANCES);
    assert_string_equal(second->name, "aws-t-on-demand-2");
    g_autofree char *extra = json_dumps(first->extra, JSON_COMPACT);
    assert_string_equal(extra, "{\"A\":[1,\"2\",true]}");
    config_free(config);
}

static void test_mistakes(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {"\nclustre: x", "f.yaml:2: unknown key \"clustre\"; did you mean cluster?"},
        {"a: 1\nb: 1\nc: 1\nd: 1\ne: 1", "and 2 more"},
        {"host: a\nhost: b", ":2: duplicate key host"},
        {"host:", "has no value"},
        {"queue: {partition: a}", "only for `run_on: slurm`"},
        {"queue: {run_on: slurm, policy: fcfs}", "only for `run_on: local`"},
        {"queue: {run_on: slurm, node_wait: {for: 2h}}", "longer than its `every`"},
        {"host: [a]", "single value"},
        {"host: \"a\\0b\"", "NUL"},
        {"host: !!str a", "tags"},
        {"host: \xff", "UTF-8"},
        {"host: a\n---\nhost: b", "second document"},
        {"host: &a [*a]", "no &anchor"},
        {"- a", "key: value"},
        {"boot:\n\tlisten: x", ":2: not YAML"},
        {"a: [[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[", "deep"},
        {"a: &a [1,1,1,1,1,1,1,1]\nb: &b [*a,*a,*a,*a,*a,*a,*a,*a]\nc: &c "
         "[*b,*b,*b,*b,*b,*b,*b,*b]\n"
         "d: &d [*c,*c,*c,*c,*c,*c,*c,*c]\ne: &e [*d,*d,*d,*d,*d,*d,*d,*d]\nf: [*e,*e,*e,*e,*e,*e]",
         "aliases"},
        {"web: {listen: x}", "an address and a port"},
        {"web: {}", "has no listen"},
        {"web: {listen: 'a:1'}\nboot: {listen: 'a:1'}", "a port of its own"},
        {"state_dir: ~/x", "not expanded"},
        {"boot: {listen: 'a:99999'}", "port"},
        {"boot: {url: 'http://u:p@h'}", "no password"},
        {"reconcile: {interval: 15}", "unit"},
        {"breaker: {enabled: maybe}", "true or false"},
        {"breaker: {max_cooldown: 1s}", "shorter"},
        {"clouds: {a: {provider: local}}", "cluster is missing"},
        {"cluster: c\nclouds: {a: {provider: azure}}", "use ec2, local, gce, oci or script"},
        {"cluster: c\nclouds: {a: {provider: ec2}}", "has no region"},
        {"queue: {policy: sjf}", "fcfs, easy, conservative or first-fit"},
        {"queue: {order: random}", "submit or fair"},
        {"queue: {depth: 0}", "depth"},
        {"queue: {per_user: {gpu: 1}}", "did you mean gpus?"},
        {"queue: {max_time: 60}", "unit"},
        {"queue: {max_time: 1h, defaults: {time: 2h}}", "longer than max_time"},
        {"queue: {multi_user: true}", "top-level `user"},
        {"queue: {ranks: []}", "must be a list"},
        {"queue: {inventory: [{hosts: a}]}", "has no cpus"},
        {"queue: {inventory: [{hosts: a, cpus: 1}, {hosts: a, cpus: 2}]}", "declared twice"},
        {"cluster: a b", "a name has"},
        {NODESET("nodes: n[1-2]"), "hostlist in quotes"},
        {NODESET("nodes: 'n[1-1000000000]'"), "more than"},
        {NODESET("nodes: 'n1,n1'"), "twice"},
        {NODESET("nodes: all"), "reserves"},
        {NODESET("nodes: n1, gpus: 010"), "octal"},
        {NODESET("nodes: n1, gpus: -1"), "whole number"},
        {NODESET("nodes: n1, gpu_type: a"), "no gpus"},
        {NODESET("nodes: n1, static: 2"), "lower it"},
        {NODESET("nodes: n1, static: n2"), "not among"},
        {NODESET("nodes: n1") "  m: {nodes: n1, cpus: 1, memory: 1}",
         ":5: nodeset m overlaps nodeset n"},
        {POOLS(""), "list of 1"},
        {POOLS("x"), "key: value"},
        {POOLS("{cloud: awz}"), "did you mean aws?"},
        {POOLS("{cloud: aws, template: t, reservation: r, type: [a, b]}"), "its own"},
        {POOLS("{cloud: aws}"), "needs a template"},
        {POOLS("{cloud: aws, template: t, capacity: 1}"), "does not suit"},
        {POOLS("{cloud: aws, image: i, type: [a, b]}"), "one type"},
        {POOLS("{cloud: aws, template: t, max_price: 1}"), "spot"},
        {POOLS("{cloud: aws, template: t, extra: {A: no}}"), "quotes"},
        {POOLS("{cloud: here, tags: {Freshet-Owner: x}}"), "clashes"},
        {POOLS("{cloud: here, name: a}, {cloud: here, name: a}"), "rename one"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct error err;
        if (config_parse(cases[i][0], "f.yaml", &err))
            fail_msg("accepted: %s", cases[i][0]);
        assert_contains(err.text, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_manual_example_however_it_is_saved),
        cmocka_unit_test(test_no_file),
        cmocka_unit_test(test_aliases_paths_and_lists),
        cmocka_unit_test(test_mistakes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
