#include "check.h"

#include "slurm/limits.h"

#define QOS(name, rest) "QOS=" name "(2) UsageRaw=0.0 " rest "\n"
#define USER(rest) "ClusterName=c Account=team UserName=ann(7) Partition= ParentAccount= " rest "\n"
#define ACCOUNTS(team, lab) \
    "ClusterName=c Account=lab UserName= Partition= ParentAccount=root(1) " lab "\n" \
    "ClusterName=c Account=team UserName= Partition= ParentAccount=lab(3) " team "\n" \
    "ClusterName=c Account=other UserName= Partition= ParentAccount=root(1) GrpTRES=cpu=1(0)\n"
#define PARTITION(name, qos) "PartitionName=" name " AllowQos=ALL QoS=" qos " State=UP\n"
#define RUN_MINUTES "QOSGrpCPURunMinutesLimit"
#define TWO_GPUS "MaxTRESPU=gres/gpu=2(2)"
#define ONE_GPU "User Limits= 7={MaxJobsPU=N(0) MaxTRESPU=cpu=N(0),gres/gpu=1(0)}"

static void test_which_limits_a_job_exceeds_alone(void **state G_GNUC_UNUSED)
{
    static const struct {
        const char *records;
        const char *words; /* NULL if waiting may help */
        const char *reason;
        const char *partitions;
        const char *details;
        int64_t least_minutes; /* -1 for a job with no time limit */
    } cases[] = {
        {QOS("q", ONE_GPU), "needs 2 gres/gpu, and QOS q allows 1 for each user"},
        {QOS("q", "MaxTRESPU=gres/gpu:a10=1(0),gres/gpu=2(2)")},
        {QOS("another", ONE_GPU)},
        {QOS("q", "team={MaxTRESPA=cpu=3(0)}"), "allows 3 for each account"},
        {QOS("q", "GrpTRES=mem=999(0)"), "1000M mem", "QOSGrpMemLimit"},
        {QOS("q", "GrpTRES=mem=999(0)")},
        {QOS("q", "GrpTRESRunMins=cpu=39(0)"), "40 cpu minutes", RUN_MINUTES},
        {QOS("q", "GrpTRESMins=cpu=39(0)")},
        {QOS("q", "GrpJobs=0(0)"), "allows no running job"},
        {QOS("q", "GrpJobs=1(1)")},
        {USER("MaxJobs=0(0)"), "owner's part of account team"},
        {USER("MaxJobs=1(1)") ACCOUNTS("MaxJobs=0(0)", "")},
        {USER("") ACCOUNTS("GrpTRES=cpu=9(0)", "GrpTRES=cpu=3(0)"), "account lab allows 3 in all"},
        {USER("") ACCOUNTS("", "GrpTRES=cpu=4(4)")},
        {QOS("q", "GrpTRES=cpu=4(4)") USER("") ACCOUNTS("", "GrpTRES=cpu=3(0)")},
        {QOS("own", ONE_GPU) PARTITION("p", "own"), "QOS own"},
        {QOS("q", ONE_GPU) QOS("own", TWO_GPUS) PARTITION("p", "own")},
        {QOS("q", TWO_GPUS) QOS("own", ONE_GPU) PARTITION("p", "own"), "QOS own"},
        {QOS("q", TWO_GPUS) QOS("own", ONE_GPU) PARTITION("p", "own"),
         .details = "q|OverPartQOS||1"},
        {QOS("q", TWO_GPUS) QOS("own", ONE_GPU) PARTITION("p", "own"), .details = ""},
        {USER("") ACCOUNTS("", "GrpTRES=cpu=3(0)"), .details = "q||2.0|1.0"},
        {USER("") ACCOUNTS("", "GrpTRES=cpu=6(0)"), "allows 3", .details = "q||0.5|1.0"},
        {USER("") ACCOUNTS("", "GrpTRES=cpu=3(0)"), .details = ""},
        {QOS("q", "GrpTRESRunMins=cpu=39(0)"), NULL, RUN_MINUTES, .details = "q|||0.25"},
        {QOS("q", "GrpTRESRunMins=cpu=39(0)"), NULL, RUN_MINUTES, .least_minutes = 9},
        {QOS("q", "GrpTRESRunMins=cpu=39(0)"), "no time limit", RUN_MINUTES, .least_minutes = -1},
        {QOS("own", ONE_GPU) PARTITION("p", "own") PARTITION("r", "N/A"), NULL, NULL, "p,r"},
        {"ClusterName=c Account=team UserName= Partition= ParentAccount=team(1)\n"},
        {""},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct slurm_job job = {
            .user = "ann",
            .reason = cases[i].reason ? cases[i].reason : "QOSGrpGRES",
            .request = {cases[i].partitions ? cases[i].partitions : "p",
                        .time_limit_ms = cases[i].least_minutes < 0 ? 0 : 10 * MINUTE_MS}};
        struct limited_job limited = {
            &job,
            span_of("team"),
            span_of("q"),
            span_of("cpu=4,mem=1000M,node=1,gres/gpu=2"),
            span_of(cases[i].details ? cases[i].details : "q|||1.000000\n"),
            MAX(0, cases[i].least_minutes) * MINUTE_MS};
        g_autofree char *verdict = slurm_limits_judge(&limited, span_of(cases[i].records));
        if (!verdict != !cases[i].words)
            fail_msg("case %zu: %s", i, verdict ? verdict : "no limit is exceeded");
        else if (verdict)
            assert_contains(verdict, cases[i].words);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_which_limits_a_job_exceeds_alone)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
