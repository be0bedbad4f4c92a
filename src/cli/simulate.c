/* freshet simulate: reads the options and the trace, and replays it under each policy. */
#include <errno.h>
#include <sys/stat.h>

#include "base/file.h"
#include "cli/command.h"
#include "cli/simulate/progress.h"
#include "cli/simulate/results.h"

#define POLICIES (POLICY_FIRST_FIT + 1)

enum count { DEPTH, PROCS, NODES, CPUS, GPUS, COUNTS };

struct output {
    void (*write)(const struct results *results, FILE *out);
    char *path;
    FILE *file;
};
enum { JOBS_OUT, PLOT, OUTPUTS };

struct simulation {
    /* As typed. */
    char **policy_words;
    char *count_words[COUNTS];
    char *date_order_word;
    struct output outputs[OUTPUTS];

    const char *path;
    enum queue_policy policies[POLICIES];
    int policy_count;
    int counts[COUNTS]; /* 0 if not given */
    enum date_order date_order;
    struct trace *trace;
    struct progress progress;
};

static void add_policy(struct simulation *simulation, enum queue_policy policy)
{
    for (int i = 0; i < simulation->policy_count; i++) {
        if (simulation->policies[i] == policy)
            return;
    }
    simulation->policies[simulation->policy_count++] = policy;
}

static int read_policies(struct simulation *simulation, struct error *err)
{
    if (!simulation->policy_words) {
        add_policy(simulation, POLICY_EASY);
        return 0;
    }
    g_autofree char *joined = g_strjoinv(",", simulation->policy_words);
    g_auto(GStrv) names = g_strsplit(*joined ? joined : " ", ",", -1);
    for (char **name = names; *name; name++) {
        bool known = false;
        for (int policy = 0; policy < POLICIES; policy++) {
            if (g_ascii_strcasecmp(g_strstrip(*name), queue_policy_names[policy]) != 0 &&
                g_ascii_strcasecmp(*name, "all") != 0)
                continue;
            known = true;
            add_policy(simulation, policy);
        }
        g_autofree char *choices = g_strjoinv(", ", (char **)queue_policy_names);
        if (!known)
            return error_set(err, ERROR_INVALID, "unknown policy '%s'; choose from %s, or all",
                             *name, choices);
    }
    return 0;
}

/* Not left to GLib, which would read 010 as 8. */
static int read_counts(struct simulation *simulation, struct error *err)
{
    static const struct {
        const char *option;
        int least;
        int most;
    } ranges[COUNTS] = {
        [DEPTH] = {"depth", 1, G_MAXINT},
        [PROCS] = {"procs", 1, TRACE_MAX_COUNT},
        [NODES] = {"nodes", 1, REPLAY_MAX_NODES},
        [CPUS] = {"cpus", 1, TRACE_MAX_COUNT},
        [GPUS] = {"gpus", 0, REPLAY_MAX_GPUS_PER_NODE},
    };
    for (int i = 0; i < COUNTS; i++) {
        const char *word = simulation->count_words[i];
        gint64 count = 0;
        if (word &&
            !g_ascii_string_to_signed(word, 10, ranges[i].least, ranges[i].most, &count, NULL))
            return error_set(err, ERROR_INVALID, "--%s takes a number from %d to %d, not '%s'",
                             ranges[i].option, ranges[i].least, ranges[i].most, word);
        simulation->counts[i] = (int)count;
    }
    const int *counts = simulation->counts;
    if (counts[PROCS] && (counts[NODES] || counts[CPUS] || counts[GPUS]))
        return error_set(err, ERROR_INVALID, "give either --procs, or --nodes, --cpus and --gpus");
    if (!counts[CPUS] && (counts[NODES] || counts[GPUS]))
        return error_set(err, ERROR_INVALID, "--cpus must say how many CPUs each node has");
    return 0;
}

static int read_date_order(struct simulation *simulation, struct error *err)
{
    const char *word = simulation->date_order_word;
    if (!word)
        return 0;
    if (g_ascii_strcasecmp(word, "dmy") != 0 && g_ascii_strcasecmp(word, "mdy") != 0)
        return error_set(err, ERROR_INVALID, "--date-order takes dmy or mdy, not '%s'", word);
    simulation->date_order = g_ascii_tolower(*word) == 'd' ? DATE_ORDER_DMY : DATE_ORDER_MDY;
    return 0;
}

static int read_options(struct simulation *simulation, struct invocation *invocation)
{
    char **counts = simulation->count_words;
    const GOptionEntry options[] = {
        {"policy", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &simulation->policy_words,
         "fcfs, easy (the default), conservative, first-fit; a list of them; or all", "P,..."},
        {"depth", 0, 0, G_OPTION_ARG_FILENAME, &counts[DEPTH],
         "Waiting jobs that one pass looks at (" G_STRINGIFY(QUEUE_DEFAULT_DEPTH) ")", "N"},
        {"procs", 0, 0, G_OPTION_ARG_FILENAME, &counts[PROCS],
         "Processors in all, with no regard to nodes", "N"},
        {"nodes", 0, 0, G_OPTION_ARG_FILENAME, &counts[NODES], "Nodes (1)", "N"},
        {"cpus", 0, 0, G_OPTION_ARG_FILENAME, &counts[CPUS], "CPUs on each node", "N"},
        {"gpus", 0, 0, G_OPTION_ARG_FILENAME, &counts[GPUS], "GPUs on each node (0)", "N"},
        {"date-order", 0, 0, G_OPTION_ARG_FILENAME, &simulation->date_order_word,
         "How to read a date such as 03/04/2024", "dmy|mdy"},
        {"jobs-out", 0, 0, G_OPTION_ARG_FILENAME, &simulation->outputs[JOBS_OUT].path,
         "Write each job's id, submit, start and end as CSV", "FILE"},
        {"plot", 0, 0, G_OPTION_ARG_FILENAME, &simulation->outputs[PLOT].path,
         "Draw use and queue length over time as SVG", "FILE"},
        {NULL},
    };
    struct error *err = &invocation->error;
    if (command_parse(invocation, options) < 0)
        return -1;
    if (g_strv_length(invocation->operands) != 1)
        return error_set(err, ERROR_INVALID, "name one trace");
    simulation->path = invocation->operands[0];
    if (read_policies(simulation, err) < 0 || read_counts(simulation, err) < 0)
        return -1;
    return read_date_order(simulation, err);
}

static bool asks_for_gpus(const struct trace *trace)
{
    for (guint i = 0; i < trace->jobs->len; i++) {
        if (g_array_index(trace->jobs, struct trace_job, i).gpus > 0)
            return true;
    }
    return false;
}

static int refuse_empty(const struct trace *trace, struct error *err)
{
    g_autofree char *skipped = results_describe_skipped(trace);
    return error_set(err, ERROR_INVALID, "it holds no job that could run%s", skipped);
}

static int load(struct simulation *simulation, struct replay_machine *machine, struct error *err)
{
    const int *counts = simulation->counts;
    struct trace *trace = simulation->trace =
        trace_read(simulation->path, simulation->date_order,
                   progress_task(&simulation->progress, "reading", 0), err);
    if (!trace)
        return -1;
    if (trace->jobs->len == 0)
        return refuse_empty(trace, err);
    if (counts[CPUS])
        *machine = (struct replay_machine){MAX(counts[NODES], 1), counts[CPUS], counts[GPUS]};
    else
        *machine = (struct replay_machine){1, counts[PROCS] ?: trace->procs, .pooled = true};
    if (machine->cpus == 0)
        return error_set(err, ERROR_INVALID,
                         "it does not say how large the machine is; give --procs N, or --nodes N "
                         "--cpus N");
    if (machine->pooled && asks_for_gpus(trace))
        g_ptr_array_add(trace->notes, g_strdup("the jobs' GPUs are ignored; to count them, give "
                                               "--nodes, --cpus and --gpus"));
    replay_skip_unfit(trace, machine);
    return trace->jobs->len ? 0 : refuse_empty(trace, err);
}

static bool same_file(const char *path, const char *other)
{
    struct stat a;
    struct stat b;
    return other && stat(path, &a) == 0 && stat(other, &b) == 0 && S_ISREG(a.st_mode) &&
           a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

/* Before the replays, so that a wrong path does not cost a long run. */
static int open_outputs(struct simulation *simulation, struct error *err)
{
    const char *trace = g_str_equal(simulation->path, "-") ? "/dev/stdin" : simulation->path;
    for (int i = 0; i < OUTPUTS; i++) {
        struct output *output = &simulation->outputs[i];
        if (!output->path)
            continue;
        if (same_file(output->path, trace))
            return error_set(err, ERROR_INVALID, "%s is the trace itself", output->path);
        if (i == PLOT && same_file(output->path, simulation->outputs[JOBS_OUT].path))
            return error_set(err, ERROR_INVALID, "--jobs-out and --plot name the same file");
        if (!(output->file = fopen(output->path, "we"))) {
            file_fail(errno, err);
            return error_wrap(err, "%s", output->path);
        }
    }
    return 0;
}

static int write_output(struct output *output, const struct results *results, struct error *err)
{
    if (!output->file)
        return 0;
    output->write(results, output->file);
    bool failed = ferror(output->file);
    if (fclose(g_steal_pointer(&output->file)) == 0 && !failed)
        return 0;
    file_fail(errno, err);
    return error_wrap(err, "writing %s", output->path);
}

static int simulate(struct simulation *simulation, struct invocation *invocation)
{
    struct error *err = &invocation->error;
    const char *source = g_str_equal(simulation->path, "-") ? "standard input" : simulation->path;
    g_autofree char *name = g_path_get_basename(source);
    g_autoptr(GPtrArray) replays = g_ptr_array_new_with_free_func((GDestroyNotify)replay_free);
    struct results results = {name, .depth = simulation->counts[DEPTH] ?: QUEUE_DEFAULT_DEPTH,
                              .replays = replays};
    if (load(simulation, &results.machine, err) < 0)
        return error_wrap(err, "%s", source);
    if (open_outputs(simulation, err) < 0)
        return -1;
    results.trace = simulation->trace;
    for (int i = 0; i < simulation->policy_count; i++) {
        enum queue_policy policy = simulation->policies[i];
        struct trace_progress progress = progress_task(
            &simulation->progress, queue_policy_names[policy], results.trace->jobs->len);
        g_ptr_array_add(
            replays, replay_run(results.trace, &results.machine, policy, results.depth, progress));
    }
    progress_end(&simulation->progress);
    for (int i = 0; i < OUTPUTS; i++) {
        if (write_output(&simulation->outputs[i], &results, err) < 0)
            return -1;
    }
    (invocation->json ? results_print_json : results_print)(&results);
    return 0;
}

static void simulation_clear(struct simulation *simulation)
{
    progress_end(&simulation->progress);
    trace_free(simulation->trace);
    g_strfreev(simulation->policy_words);
    g_free(simulation->date_order_word);
    for (int i = 0; i < COUNTS; i++)
        g_free(simulation->count_words[i]);
    for (int i = 0; i < OUTPUTS; i++) {
        g_clear_pointer(&simulation->outputs[i].file, fclose);
        g_free(simulation->outputs[i].path);
    }
}

static int run(struct invocation *invocation)
{
    struct simulation simulation = {
        .outputs = {[JOBS_OUT] = {results_write_jobs}, [PLOT] = {results_write_plot}},
        .progress = progress_begin(),
    };
    int status = EXIT_USAGE;
    if (read_options(&simulation, invocation) == 0)
        status = simulate(&simulation, invocation) == 0 ? EXIT_DONE : EXIT_FAILED;
    simulation_clear(&simulation);
    return status;
}

const struct command simulate_command = {
    .name = "simulate",
    .operands = "TRACE",
    .summary = "Replay a log of jobs through the queue's scheduler, and compare policies",
    .details =
        "TRACE is in Standard Workload Format, or CSV with a header; it may be gzipped, and - is\n"
        "standard input. An SWF header can give the machine's size. From a Slurm cluster:\n\n"
        "  sacct -aXP -S now-30days -o JobID,Submit,Elapsed,Timelimit,AllocTRES > jobs.csv\n"
        "  freshet simulate jobs.csv --nodes 16 --cpus 64 --gpus 4 --policy all",
    .run = run,
};
