#include "check.h"

#include "capacity/fit.h"

static const struct node_shape small = {"p,wide", "a,x", "", 4, 8000, 0};
static const struct node_shape large = {"p", "b,x", "", 16, 64000, 1000};
static const struct node_shape gpu = {"gpu,wide", "g", "gpu:a10:4(S:0,1),bw:no_consume:2G", 8,
                                      64000};

/* `needed` is for small, large and gpu; `whole` is for four nodes of each. */
static const struct {
    struct job_request request;
    int needed[3];
    enum fit whole;
} cases[] = {
    {{.nodes = 1}, {1, 1, 1}, FIT_YES},
    {{"p", .nodes = 8}, {8, 8, 0}, FIT_YES},
    {{"p,gpu", .nodes = 9}, {9, 9, 9}, FIT_NO},
    {{"gp", .nodes = 1}, {0, 0, 0}, FIT_NO},
    {{"p", .nodes = 1, .cpus = 80}, {20, 5, 0}, FIT_YES},
    {{"p", .nodes = 1, .cpus = 81}, {21, 6, 0}, FIT_NO},
    {{.nodes = 1, .cpus_per_node = 9}, {0, 1, 0}, FIT_YES},
    {{.nodes = 1, .memory_mib = 8001}, {0, 1, 1}, FIT_YES},
    {{.cpus = 8, .cpus_per_node = 2, .memory_mib = 4000, .memory_per_cpu = true},
     {4, 1, 1},
     FIT_YES},
    {{.cpus = 8, .cpus_per_node = 3, .memory_mib = 4000, .memory_per_cpu = true},
     {0, 1, 1},
     FIT_YES},
    {{.nodes = 1, .scratch_mib = 1000}, {0, 1, 0}, FIT_YES},
    {{.features = "a|b", .nodes = 8}, {8, 8, 0}, FIT_YES},
    {{.features = "[a|b]", .nodes = 4}, {4, 4, 0}, FIT_YES},
    {{.features = "[a|b]", .nodes = 5}, {5, 5, 0}, FIT_NO},
    {{.features = "[a|g]&x"}, {1, 0, 0}, FIT_YES},
    {{.features = "g|b&x"}, {0, 1, 0}, FIT_YES},
    {{.features = "g|(b&x)"}, {0, 1, 1}, FIT_YES},
    {{.features = "a,b"}, {0, 0, 0}, FIT_NO},
    {{.features = "[a*3&b*1]", .nodes = 4}, {3, 1, 0}, FIT_YES},
    {{.features = "[(a&x)*3&(b)*1]", .nodes = 6}, {5, 3, 0}, FIT_YES},
    {{.features = "[a*5&b*1]", .nodes = 6}, {5, 1, 0}, FIT_NO},
    {{.features = "[a*4&x*5]", .nodes = 9}, {9, 5, 0}, FIT_NO},
    {{.features = "g*1", .nodes = 3}, {2, 2, 3}, FIT_YES},
    {{.features = "!a"}, {1, 1, 1}, FIT_UNKNOWN},
    {{.features = "[a|b"}, {1, 1, 1}, FIT_UNKNOWN},
    {{.features = "((((((((((((a))))))))))))"}, {1, 1, 1}, FIT_UNKNOWN},
    {{.gres_per_node = "gres:gpu:4"}, {0, 0, 1}, FIT_YES},
    {{.gres_per_node = "gres/gpu:a10=4,gres/bw:1G"}, {0, 0, 1}, FIT_YES},
    {{.gres_per_node = "gres/gpu:a10"}, {0, 0, 1}, FIT_YES},
    {{.gres_per_node = "gres/gpu:5"}, {0, 0, 0}, FIT_NO},
    {{.gres_per_node = "gres:gpu:h100:1"}, {0, 0, 0}, FIT_NO},
    {{.gres_per_node = "license/x:1"}, {1, 1, 1}, FIT_UNKNOWN},
    {{.gres_per_job = "gres:gpu:13"}, {0, 0, 4}, FIT_YES},
    {{.gres_per_job = "gres:gpu:17"}, {0, 0, 5}, FIT_NO},
    {{"gpu", .reservation = "r"}, {0, 0, 1}, FIT_UNKNOWN},
};

static void test_requests(void **state G_GNUC_UNUSED)
{
    const struct fit_group groups[] = {{&small, 4}, {&large, 4}, {&gpu, 4}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        const struct job_request *request = &cases[i].request;
        enum fit possible = cases[i].whole == FIT_UNKNOWN ? FIT_UNKNOWN : FIT_YES;
        for (size_t j = 0; j < G_N_ELEMENTS(groups); j++) {
            int needed = fit_nodes_needed(request, groups[j].shape);
            if (needed != cases[i].needed[j] ||
                fit_shape(request, groups[j].shape) != (needed ? possible : FIT_NO))
                fail_msg("case %zu, shape %zu: needs %d", i, j, needed);
        }
        if (fit_job(request, groups, G_N_ELEMENTS(groups)) != cases[i].whole)
            fail_msg("case %zu as a whole", i);
        assert_int_equal(fit_job(request, NULL, 0), FIT_NO);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_requests)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
