#include "slurm/runs.h"

#include "base/units.h"
#include "capacity/gres.h"

#define GOING_ON "R,S,ST"
/* Not CG: it shows only the nodes that are left, and for a requeued job the next run's times. */
#define OVER "CD,CA,F,TO,NF,PR,DL,OOM"

enum column {
    ID,
    LABEL,
    STATE,
    START,
    END,
    UID,
    USER,
    ACCOUNT,
    NODES,
    TRES,
    NAME,
    RESTARTS,
    PER_JOB,
    PER_NODE,
    PER_TASK,
    PER_SOCKET,
    TASKS,
    SOCKETS,
    SUBMIT,
    ELIGIBLE,
    TIME_LIMIT,
    PARTITION,
    FEATURES,
    COLUMN_COUNT
};

static const char *const column_names[COLUMN_COUNT] = {
    "JobID",        "JobArrayID",    "StateCompact",  "StartTime",       "EndTime",  "UserID",
    "UserName",     "Account",       "NodeList",      "tres-alloc",      "Name",     "RestartCnt",
    "tres-per-job", "tres-per-node", "tres-per-task", "tres-per-socket", "NumTasks", "Sockets",
    "SubmitTime",   "EligibleTime",  "TimeLimit",     "Partition",       "Feature"};

GPtrArray *slurm_runs_words(const struct slurm_mark *mark)
{
    g_autoptr(GString) format = g_string_new(NULL);
    for (int i = 0; i < COLUMN_COUNT; i++)
        g_string_append_printf(format, "%s%s:0%s", i ? "," : "", column_names[i], mark->text);
    return slurm_command_words("squeue", "-a", "--noconvert", "--states=" GOING_ON "," OVER, "-O",
                               format->str, NULL);
}

static bool take_row(struct span *output, const struct slurm_mark *mark, struct span *row)
{
    for (int i = 0; i < COLUMN_COUNT; i++)
        if (!span_cut(output, mark->text, &row[i]))
            return false;
    return span_skip(output, "\n");
}

static void read_tres(struct span tres, struct slurm_run *run)
{
    for (struct span item; span_next(&tres, ",", &item);) {
        if (span_skip(&item, "cpu="))
            run->cpus = span_count(item);
        else if (span_skip(&item, "node="))
            run->node_count = span_count(item);
        else if (span_skip(&item, "gres/gpu="))
            run->gpus = span_count(item);
        else if (span_skip(&item, "mem="))
            run->memory_mib = units_size_mib(item);
    }
}

static int64_t gpus_in(struct span list, int64_t times)
{
    struct gres gpu = {.name = span_of("gpu"), .type = span_of("")};
    return MIN(gres_offered(list, &gpu), G_MAXUINT16) * MAX(times, 1);
}

/* What it was given shows GPUs only where slurmdbd counts them. Each of these is a least number. */
static int gpus_asked_for(const struct span *row, int nodes)
{
    int64_t sockets = (int64_t)nodes * CLAMP(span_count(row[SOCKETS]), 1, G_MAXUINT8);
    int64_t asked[] = {gpus_in(row[PER_JOB], 1), gpus_in(row[PER_NODE], nodes),
                       gpus_in(row[PER_TASK], span_count(row[TASKS])),
                       gpus_in(row[PER_SOCKET], sockets)};
    int64_t most = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(asked); i++)
        most = MAX(most, asked[i]);
    return (int)MIN(most, G_MAXINT);
}

static const char *gpu_type_asked_for(const struct span *row, GStringChunk *strings)
{
    for (enum column column = PER_JOB; column <= PER_SOCKET; column++) {
        struct gres item;
        for (struct span list = row[column]; gres_next(&list, &item);) {
            if (item.understood && span_is(item.name, "gpu") && span_length(item.type))
                return span_keep(item.type, strings);
        }
    }
    return NULL;
}

static const char *keep_if_set(struct span text, GStringChunk *strings)
{
    return span_length(text) && !span_is(text, "(null)") ? span_keep(text, strings) : NULL;
}

static struct slurm_run read_run(const struct span *row, GStringChunk *strings)
{
    bool goes_on =
        span_is(row[STATE], "R") || span_is(row[STATE], "S") || span_is(row[STATE], "ST");
    struct slurm_run run = {
        .id = (uint32_t)span_number(row[ID]),
        .label = span_keep(row[LABEL], strings),
        .name = span_keep(row[NAME], strings),
        .user = span_keep(row[USER], strings),
        .account = span_is(row[ACCOUNT], "(null)") ? "" : span_keep(row[ACCOUNT], strings),
        .nodes = span_keep(row[NODES], strings),
        .uid = (uint32_t)span_number(row[UID]),
        .start_s = (uint32_t)span_number(row[START]),
        .restarts = span_count(row[RESTARTS]),
        .eligible_s = MAX((uint32_t)span_number(row[SUBMIT]), (uint32_t)span_number(row[ELIGIBLE])),
        .time_limit_ms = units_time_limit_ms(row[TIME_LIMIT]),
        .partition = keep_if_set(row[PARTITION], strings),
        .features = keep_if_set(row[FEATURES], strings),
        .gpu_type = gpu_type_asked_for(row, strings),
    };
    run.end_s = goes_on ? 0 : MAX((uint32_t)span_number(row[END]), run.start_s);
    read_tres(row[TRES], &run);
    if (!run.gpus)
        run.gpus = gpus_asked_for(row, run.node_count);
    return run;
}

struct slurm_runs *slurm_runs_parse(struct span output, const struct slurm_mark *mark)
{
    struct slurm_runs *runs = slurm_runs_new();
    struct span row[COLUMN_COUNT];
    bool is_whole = take_row(&output, mark, row);
    while (is_whole && span_length(output) > 0) {
        is_whole = take_row(&output, mark, row);
        struct slurm_run run = is_whole ? read_run(row, runs->strings) : (struct slurm_run){0};
        if (run.id && run.start_s)
            g_array_append_val(runs->runs, run);
    }
    if (!is_whole)
        g_clear_pointer(&runs, slurm_runs_free);
    return runs;
}
