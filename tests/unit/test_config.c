#include "check.h"

#include "cloud/ec2/descriptor.h"
#include "config/load.h"
#include "engine/engine.h"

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
    assert_int_equal(ec2_pool(first)->api, EC2_API_RUN_INSTANCES);
    assert_string_equal(second->name, "aws-t-on-demand-2");
    g_autofree char *extra = json_dumps(first->extra, JSON_COMPACT);
    assert_string_equal(extra, "{\"A\":[1,\"2\",true]}");
    config_free(config);
}

static const struct pool_config *pool_at(const struct config *config, guint nodeset, guint pool)
{
    return ((struct nodeset_config *)config->nodesets->pdata[nodeset])->pools->pdata[pool];
}

static void test_defaults_markets_and_max(void **state G_GNUC_UNUSED)
{
    struct config *config =
        parse("cluster: c\nclouds:\n"
              "  aws: {provider: ec2, region: r, pool_defaults: {template: t, subnet: [a, b],\n"
              "        max_price: 2, market: [spot, on-demand]}}\n"
              "nodesets:\n"
              "  n: {max: 12, static: 1, cpus: 1, memory: 1G, pools: [{cloud: aws, type: x},\n"
              "      {cloud: aws, name: own, template: u, subnet: c, market: [on-demand, spot]},\n"
              "      {cloud: aws, name: last, market: on-demand}]}\n"
              "  m: {max: 1, cpus: 1, memory: 1G, pools: [{cloud: aws}]}\n");
    const char *const names[] = {"aws-x-a-spot", "aws-x-a-on-demand", "own-on-demand", "own-spot",
                                 "last"};
    const struct nodeset_config *n = config->nodesets->pdata[0], *m = config->nodesets->pdata[1];
    assert_string_equal(n->hostlist, "n-[1-12]");
    assert_string_equal(n->static_nodes->pdata[0], "n-1");
    assert_string_equal(m->hostlist, "m-1");
    assert_int_equal(n->pools->len, G_N_ELEMENTS(names));
    for (guint i = 0; i < G_N_ELEMENTS(names); i++) {
        const struct pool_config *pool = pool_at(config, 0, i);
        bool spot = g_str_has_suffix(names[i], "spot"), own = g_str_has_prefix(names[i], "own");
        assert_string_equal(pool->name, names[i]);
        assert_int_equal(pool->market, spot ? MARKET_SPOT : MARKET_ON_DEMAND);
        assert_int_equal(pool->max_price_micros, spot ? 2000000 : PRICE_UNSET);
        assert_string_equal(pool->template, own ? "u" : "t");
        assert_int_equal(pool->subnets->len, own ? 1 : 2);
    }
    config_free(config);
}

/* Databases hold these, as the first release computed them. */
static void test_identities_of_clouds_never_change(void **state G_GNUC_UNUSED)
{
    struct config *config = parse("cluster: lab\nclouds:\n"
                                  "  ec2: {provider: ec2, region: r}\n"
                                  "  local: {provider: local}\n"
                                  "  gce: {provider: gce, project: p}\n"
                                  "  oci: {provider: oci, region: r, compartment: c}\n"
                                  "  script: {provider: script, program: p}\n");
    assert_int_equal(cloud_identity(config, "o", "ec2"), 238348187660402770);
    assert_int_equal(cloud_identity(config, "o", "local"), 352141665835223236);
    assert_int_equal(cloud_identity(config, "o", "gce"), 1134516804724655203);
    assert_int_equal(cloud_identity(config, "o", "oci"), 103921517319406259);
    assert_int_equal(cloud_identity(config, "o", "script"), 20364413919439148);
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
        {"queue: {run_on: slurm, kill_wait: 1m}", "set KillWait in slurm.conf"},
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
        {NODESET("nodes: n1, max: 2"), "both nodes and max"},
        {NODESET("max: 0"), "whole number from 1"},
        {NODESET("max: 900000000"), "more than"},
        {NODESET("weight: 1"), "has no nodes"},
        {NODESET("max: 1, sockets: 3"), "do not divide among 3 sockets"},
        {NODESET("max: 1, partition: []"), "partition is empty"},
        {NODESET("max: 1, partition: [a, Default]"), "reserves the name Default"},
        {NODESET("max: 1, node_options: {realmemory: 1}"), "set the nodeset's memory"},
        {NODESET("max: 1, node_options: {Gres: 'a:1,gpu:2'}"), "may not have GPUs"},
        {NODESET("max: 1, node_options: {CoreSpecCount=2}"), "write `Key: value`"},
        {NODESET("max: 1, node_options: {Port: 1, PORT: 2}"), "twice"},
        {NODESET("max: 1, node_options: {Reason: 'a\" State=IDLE'}"), "double quote"},
        {NODESET("max: 1, node_options: {Reason: \"a\\nInclude b\"}"), "on one line"},
        {NODESET("max: 1") "partitions: {cloud: {Nodes: ALL}}", "each nodeset's `partition`"},
        {NODESET("max: 1") "partitions: {clod: {MaxTime: 1}}", "did you mean cloud?"},
        {"cluster: c\nclouds: {a: {provider: local, pool_defaults: [a]}}", "key: value"},
        {"cluster: c\nclouds: {a: {provider: local, pool_defaults: {name: a}}}", "unknown key"},
        {"cluster: c\nclouds: {a: {provider: local, pool_defaults: {zone: a}}}", "does not suit"},
        {"cluster: c\nclouds: {a: {provider: local, pool_defaults: {market: [sopt]}}}", "spot?"},
        {POOLS("{cloud: here, market: []}"), "1 to 3 markets"},
        {POOLS("{cloud: here, market: [spot, spot]}"), "twice"},
        {POOLS("{cloud: here, market: [[spot]]}"), "single value"},
        {POOLS("{cloud: aws, template: t, reservation: r, market: [spot, on-demand]}"),
         "cannot use a res"},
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
        cmocka_unit_test(test_defaults_markets_and_max),
        cmocka_unit_test(test_identities_of_clouds_never_change),
        cmocka_unit_test(test_mistakes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
