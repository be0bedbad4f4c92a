/* A partition's QOS comes before the job's, unless that has OverPartQOS. A limit that a QOS sets
 * replaces the associations' limits of the same name. Only slurmdbd tells a QOS's flags and
 * factors; without its answer, only what holds whatever they are is judged. */
#include "slurm/limits.h"

#include <inttypes.h>

#include "base/units.h"
#include "slurm/command.h"
#include "slurm/query.h"

#define NO_LIMIT (-1)
#define MAX_ACCOUNT_DEPTH 64
#define MAX_AMOUNT (INT64_C(1) << 60) /* and that of a job with no time limit */

enum measure { JOBS, TRES, TRES_MINUTES };

static const struct kind {
    const char *qos_key;
    const char *association_key; /* NULL if they have no such limit */
    enum measure measure;
    const char *whom;
} kinds[] = {
    {"MaxTRESPU=", NULL, TRES, "each user"},
    {"MaxTRESPA=", NULL, TRES, "each account"},
    {"GrpTRES=", "GrpTRES=", TRES, "in all"},
    {"MaxTRESRunMinsPU=", NULL, TRES_MINUTES, "each user"},
    {"MaxTRESRunMinsPA=", NULL, TRES_MINUTES, "each account"},
    {"GrpTRESRunMins=", "GrpTRESRunMins=", TRES_MINUTES, "in all"},
    {"GrpTRESMins=", "GrpTRESMins=", TRES_MINUTES, "in all"},
    {"MaxJobsPU=", "MaxJobs=", JOBS, "each user"},
    {"MaxJobsPA=", NULL, JOBS, "each account"},
    {"GrpJobs=", "GrpJobs=", JOBS, "in all"},
};

/* The lines that bear on the job in one partition. */
struct records {
    struct span qos[2]; /* in the order in which they count */
    bool knows_details;
    double limit_factor;                         /* on the associations' limits */
    double usage_factor;                         /* on the job's minutes */
    struct span associations[MAX_ACCOUNT_DEPTH]; /* the user's own, and then up the tree */
    int association_count;
};

struct limit {
    int64_t amount;
    const char *holder; /* "QOS" or "account" */
    struct span name;
};

/* Without the id in "lab(3)". */
static struct span name_after(struct span line, const char *key)
{
    struct span word = span_word_after(line, key), name;
    span_cut(&word, "(", &name);
    return name;
}

static struct span find_line(struct span text, const char *start, struct span name)
{
    for (struct span line; span_length(name) > 0 && span_next(&text, "\n", &line);) {
        span_skip(&line, "scontrol: ");
        if (span_find(line, start) == line.start && span_same(name_after(line, start), name))
            return line;
    }
    return span_of("");
}

static struct span find_association(struct span text, struct span account, const char *user,
                                    struct span partition)
{
    for (struct span line; span_length(account) > 0 && span_next(&text, "\n", &line);) {
        if (span_find(line, "ClusterName=") == line.start &&
            span_same(span_word_after(line, " Account="), account) &&
            span_is(name_after(line, " UserName="), user) &&
            span_same(span_word_after(line, " Partition="), partition))
            return line;
    }
    return span_of("");
}

struct qos_details {
    bool is_known;
    bool is_over_partition;
    double limit_factor; /* 0 if unset */
    double usage_factor;
};

static struct qos_details find_details(struct span table, struct span qos)
{
    for (struct span line, name, flags, limit; span_next(&table, "\n", &line);) {
        if (span_cut(&line, "|", &name) && span_same(name, qos) && span_cut(&line, "|", &flags) &&
            span_cut(&line, "|", &limit))
            return (struct qos_details){true, span_find(flags, "OverPartQOS") != NULL,
                                        g_ascii_strtod(limit.start, NULL),
                                        g_ascii_strtod(line.start, NULL)};
    }
    return (struct qos_details){0};
}

static struct records find_records(const struct limited_job *limited, struct span text,
                                   struct span partition)
{
    struct span none = span_of(""), account = limited->account;
    struct span own_qos = span_word_after(find_line(text, "PartitionName=", partition), " QoS=");
    struct qos_details of_job = find_details(limited->details, limited->qos);
    struct span first = of_job.is_over_partition ? limited->qos : own_qos;
    struct span second = of_job.is_over_partition ? own_qos : limited->qos;
    double factor = find_details(limited->details, first).limit_factor;
    if (!(factor > 0))
        factor = find_details(limited->details, second).limit_factor;
    struct records records = {{find_line(text, "QOS=", first), find_line(text, "QOS=", second)},
                              of_job.is_known,
                              factor > 0 ? factor : 1,
                              of_job.usage_factor};
    struct span line = find_association(text, account, limited->job->user, partition);
    if (span_length(line) == 0)
        line = find_association(text, account, limited->job->user, none);
    records.associations[records.association_count++] = line;
    while (span_length(account) > 0 && records.association_count < MAX_ACCOUNT_DEPTH) {
        line = find_association(text, account, "", none);
        records.associations[records.association_count++] = line;
        account = name_after(line, " ParentAccount=");
    }
    return records;
}

/* From "MaxJobsPU=5(0)", or with `tres` from "GrpTRES=cpu=N(0),mem=5000(0)". A QOS repeats its
 * limits for each user and account, so the first will do. */
static int64_t read_limit(struct span line, const char *key, struct span tres)
{
    struct span list = span_word_after(line, key), value = list;
    for (struct span name; span_length(tres) > 0;) {
        if (!span_next(&list, ",", &value))
            return NO_LIMIT;
        if (span_cut(&value, "=", &name) && span_same(name, tres))
            break;
    }
    int64_t amount;
    return span_take_number(&value, &amount) ? amount : NO_LIMIT;
}

static int64_t scale(int64_t amount, double factor)
{
    double scaled = (double)amount * factor;
    return scaled >= 0 && scaled < (double)MAX_AMOUNT ? (int64_t)scaled : MAX_AMOUNT;
}

static struct limit limit_in_force(const struct records *records, const struct kind *kind,
                                   struct span tres)
{
    struct limit limit = {NO_LIMIT};
    for (size_t i = 0; i < G_N_ELEMENTS(records->qos); i++) {
        int64_t amount = read_limit(records->qos[i], kind->qos_key, tres);
        if (amount > limit.amount && !(records->knows_details && limit.amount != NO_LIMIT))
            limit = (struct limit){amount, "QOS", name_after(records->qos[i], "QOS=")};
    }
    if (limit.amount != NO_LIMIT || !kind->association_key ||
        (kind->measure != JOBS && !records->knows_details))
        return limit;
    /* Each group's limit holds. Any other is handed down the tree, and may be replaced below. */
    int count = g_str_has_prefix(kind->association_key, "Grp") ? records->association_count : 1;
    for (int i = 0; i < count; i++) {
        struct span line = records->associations[i];
        int64_t amount = read_limit(line, kind->association_key, tres);
        if (amount != NO_LIMIT && kind->measure != JOBS)
            amount = scale(amount, records->limit_factor);
        if (amount != NO_LIMIT && (limit.amount == NO_LIMIT || amount < limit.amount))
            limit = (struct limit){amount, i == 0 ? "its owner's part of account" : "account",
                                   span_word_after(line, " Account=")};
    }
    return limit;
}

static char *judge_amount(const struct records *records, const struct kind *kind, struct span tres,
                          int64_t amount)
{
    struct limit limit = limit_in_force(records, kind, tres);
    if (limit.amount == NO_LIMIT || amount <= limit.amount)
        return NULL;
    g_autofree char *holder =
        g_strdup_printf("%s %.*s", limit.holder, (int)span_length(limit.name), limit.name.start);
    if (kind->measure == JOBS)
        return g_strdup_printf("The job cannot start while %s allows no running job", holder);
    if (amount == MAX_AMOUNT)
        return g_strdup_printf("The job has no time limit, and %s allows only %" PRId64
                               " %.*s minutes, so it cannot start without one",
                               holder, limit.amount, (int)span_length(tres), tres.start);
    bool is_size = span_is(tres, "mem");
    g_autofree char *needed =
        is_size ? units_format_size(amount) : g_strdup_printf("%" PRId64, amount);
    g_autofree char *allowed = is_size ? units_format_size_at_most(limit.amount)
                                       : g_strdup_printf("%" PRId64, limit.amount);
    return g_strdup_printf(
        "The job alone needs %s %.*s%s, and %s allows %s %s%s, so it cannot start as it is", needed,
        (int)span_length(tres), tres.start, kind->measure == TRES_MINUTES ? " minutes" : "", holder,
        allowed, g_str_has_prefix(kind->whom, "each") ? "for " : "", kind->whom);
}

static char *judge_kind(const struct limited_job *limited, const struct records *records,
                        const struct kind *kind)
{
    const char *reason = limited->job->reason;
    if (kind->measure == JOBS)
        return judge_amount(records, kind, span_of(""), 1);
    /* Whether a job's whole time counts against these is a setting, which the reason shows. */
    if (kind->measure == TRES_MINUTES && !(strstr(reason, "Min") && records->usage_factor > 0))
        return NULL;
    int64_t time_ms =
        limited->least_time_ms ? limited->least_time_ms : limited->job->request.time_limit_ms;
    struct span rest = limited->tres, item, name;
    char *verdict = NULL;
    while (!verdict && span_next(&rest, ",", &item) && span_cut(&item, "=", &name)) {
        bool is_memory = span_is(name, "mem");
        /* A job that names no memory shows a whole node's. */
        if (is_memory && !strstr(reason, "Mem"))
            continue;
        int64_t amount = is_memory ? units_size_mib(item) : span_number(item);
        if (kind->measure == TRES_MINUTES && amount > 0)
            amount = time_ms ? scale(amount, (double)time_ms / MINUTE_MS * records->usage_factor)
                             : MAX_AMOUNT;
        verdict = judge_amount(records, kind, name, amount);
    }
    return verdict;
}

char *slurm_limits_judge(const struct limited_job *limited, struct span text)
{
    char *verdict = NULL;
    struct span partitions = span_of(limited->job->request.partitions);
    for (struct span partition; span_next(&partitions, ",", &partition);) {
        struct records records = find_records(limited, text, partition);
        g_clear_pointer(&verdict, g_free);
        for (size_t i = 0; !verdict && i < G_N_ELEMENTS(kinds); i++)
            verdict = judge_kind(limited, &records, &kinds[i]);
        if (!verdict)
            break;
    }
    return verdict;
}

static char *judge_powered_nodes(const struct slurm_config *config, const struct slurm_job *job)
{
    g_autofree char *settings =
        slurm_query_text(config, slurm_command_words("scontrol", "show", "config", NULL), NULL);
    int most = settings ? span_count(span_word_after(span_of(settings), "max_powered_nodes=")) : 0;
    int nodes = job_request_least(&job->request).nodes;
    if (most == 0 || nodes <= most)
        return NULL;
    return g_strdup_printf("The job alone needs %d nodes, and the cluster may have %d powered up, "
                           "so it cannot start as it is",
                           nodes, most);
}

char *slurm_limit_exceeded(const struct slurm_config *config, const struct slurm_job *job)
{
    if (g_str_equal(job->reason, "MaxPoweredUpNodes"))
        return judge_powered_nodes(config, job);
    struct slurm_mark mark = slurm_mark_new();
    g_autofree char *format = g_strdup_printf("Account:0%s,QOS:0%s,tres-alloc:0%s,MinTime:0%s",
                                              mark.text, mark.text, mark.text, mark.text);
    g_autofree char *row = slurm_query_text(
        config,
        slurm_command_words("squeue", "-ah", "--noconvert", "-j", job->label, "-O", format, NULL),
        NULL);
    struct limited_job limited = {job};
    struct span rest = span_of(row ? row : ""), least_time;
    if (!span_cut(&rest, mark.text, &limited.account) ||
        !span_cut(&rest, mark.text, &limited.qos) || !span_cut(&rest, mark.text, &limited.tres) ||
        !span_cut(&rest, mark.text, &least_time))
        return NULL;
    limited.least_time_ms = units_time_limit_ms(least_time);
    g_autofree char *details =
        slurm_query_text(config,
                         slurm_command_words("sacctmgr", "-nP", "show", "qos",
                                             "format=Name,Flags,LimitFactor,UsageFactor", NULL),
                         NULL);
    limited.details = span_of(details ? details : "");
    g_autofree char *limits = slurm_query_text(
        config, slurm_command_words("scontrol", "-o", "show", "assoc_mgr", "flags=assoc,qos", NULL),
        NULL);
    g_autofree char *partitions = slurm_query_text(
        config, slurm_command_words("scontrol", "-a", "-o", "show", "partitions", NULL), NULL);
    if (!limits || !partitions)
        return NULL;
    g_autofree char *records = g_strconcat(limits, "\n", partitions, NULL);
    return slurm_limits_judge(&limited, span_of(records));
}
