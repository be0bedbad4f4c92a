/* Everything goes as arguments, and a change that is too large for them is split. scontrol's stdin
 * will not do: it has no escapes, and it is read through readline or in pieces of 4 KiB. The
 * exception is InstanceId, which takes a line for each node, and whose text is made plain. */
#include "slurm/update.h"

#include <string.h>

#include "base/each.h"
#include "base/hostlist.h"
#include "base/text.h"
#include "slurm/jobs.h"

#define MAX_ARGUMENT_BYTES 130000 /* the kernel's limit is 128 KiB */
#define MAX_JOBS_AT_ONCE 2000     /* each is a round trip, and all share one deadline */
#define MAX_TEXT_BYTES 1000
#define MAX_NAME_BYTES 255
#define NAME_LETTERS G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "._-"

static const char *const node_states[] = {
    [CHANGE_DRAIN] = "State=DRAIN",           [CHANGE_DOWN] = "State=DOWN",
    [CHANGE_POWER_DOWN] = "State=POWER_DOWN", [CHANGE_POWER_DOWN_FORCE] = "State=POWER_DOWN_FORCE",
    [CHANGE_UNDRAIN] = "State=UNDRAIN",       [CHANGE_RESUME] = "State=RESUME",
    [CHANGE_POWER_UP] = "State=POWER_UP",     [CHANGE_IDLE] = "State=IDLE",
    [CHANGE_KEEP_WARM] = "State=IDLE",        [CHANGE_CLEAR_COMMENT] = "Comment=",
};

static bool has_text(const struct slurm_change *change)
{
    return change->text && *change->text;
}

static bool is_made_of(const char *text, const char *letters)
{
    size_t length = strspn(text, letters);
    return length > 0 && length <= MAX_NAME_BYTES && !text[length];
}

static bool is_node_name(const char *text)
{
    return is_made_of(text, NAME_LETTERS) && g_ascii_strcasecmp(text, "ALL") != 0;
}

static bool is_address(const char *text)
{
    return is_made_of(text, NAME_LETTERS ":");
}

static int check_all(const GPtrArray *texts, bool (*is_valid)(const char *), const char *what,
                     struct error *err)
{
    EACH (const char, text, texts) {
        if (is_valid(text))
            continue;
        g_autofree char *shown = text_printable(text, 64);
        return error_set(err, ERROR_INVALID, "\"%s\" is no %s", shown, what);
    }
    return 0;
}

int slurm_update_check(const struct slurm_change *change, struct error *err)
{
    if (!change->targets || change->targets->len == 0)
        return error_set(err, ERROR_INVALID, "a change in Slurm needs a node or a job");
    if (slurm_change_is_for_jobs(change))
        return check_all(change->targets, slurm_is_job_label, "job", err);
    if ((change->kind == CHANGE_DRAIN || change->kind == CHANGE_DOWN) && !has_text(change))
        return error_set(err, ERROR_INVALID, "taking a node out of service needs a reason");
    if (slurm_change_is_for_fence(change) && !(has_text(change) && is_node_name(change->text) &&
                                               g_str_has_prefix(change->text, FENCE_PREFIX)))
        return error_set(err, ERROR_INVALID, "only a reservation of our own may be changed");
    if (change->kind == CHANGE_ADDRESS) {
        if (!change->addresses || change->addresses->len != change->targets->len)
            return error_set(err, ERROR_INVALID, "each node needs one address");
        if (check_all(change->addresses, is_address, "address", err) < 0)
            return -1;
    }
    if (change->kind == CHANGE_INSTANCE &&
        (!change->instance_ids || change->instance_ids->len != change->targets->len))
        return error_set(err, ERROR_INVALID, "each node needs one instance");
    return check_all(change->targets, is_node_name, "node name", err);
}

/* Where the targets from `from` on stop fitting into one command. */
static guint batch_end(const struct slurm_change *change, guint from)
{
    guint last = change->targets->len, to = from;
    if (slurm_change_is_for_jobs(change))
        last = MIN(last, from + MAX_JOBS_AT_ONCE);
    for (size_t target_bytes = 0, address_bytes = 0; to < last; to++) {
        target_bytes += strlen(change->targets->pdata[to]) + 2; /* a comma, and a bracket */
        if (change->kind == CHANGE_ADDRESS)
            address_bytes += strlen(change->addresses->pdata[to]) + 1;
        if (MAX(target_bytes, address_bytes) > MAX_ARGUMENT_BYTES)
            break;
    }
    return to;
}

static char *join(const char *prefix, const GPtrArray *texts, guint from, guint to)
{
    GString *word = g_string_new(prefix);
    for (guint i = from; i < to; i++)
        g_string_append(g_string_append(word, i > from ? "," : ""), texts->pdata[i]);
    return g_string_free(word, FALSE);
}

static void add_node_words(GPtrArray *words, const struct slurm_change *change, guint from,
                           guint to)
{
    g_autofree char *list =
        hostlist_compress(&(GPtrArray){change->targets->pdata + from, to - from});
    g_ptr_array_add(words, g_strconcat("NodeName=", list, NULL));
    if (change->kind == CHANGE_ADDRESS) {
        g_ptr_array_add(words, join("NodeAddr=", change->addresses, from, to));
        return;
    }
    g_ptr_array_add(words, g_strdup(node_states[change->kind]));
    if (change->kind <= CHANGE_POWER_DOWN_FORCE && has_text(change)) {
        /* scontrol drops one quote from each end, whether or not they are a pair. */
        g_autofree char *reason = text_printable(change->text, MAX_TEXT_BYTES);
        g_ptr_array_add(words, g_strconcat("Reason=\"", reason, "\"", NULL));
    }
}

/* Commands run in UTC. */
static char *time_setting(const char *key, int64_t time_s)
{
    g_autoptr(GDateTime) time = time_s ? g_date_time_new_from_unix_utc(time_s) : NULL;
    g_autofree char *text = time ? g_date_time_format(time, "%FT%T") : g_strdup("now");
    return g_strconcat(key, "=", text, NULL);
}

/* MAINT lets it overlap the site's own reservations, and IGNORE_JOBS the jobs that run. */
static GPtrArray *fence_words(const struct slurm_change *change)
{
    bool creates = change->kind == CHANGE_FENCE_CREATE,
         deletes = change->kind == CHANGE_FENCE_DELETE;
    GPtrArray *words = slurm_command_words("scontrol",
                                           creates   ? "create"
                                           : deletes ? "delete"
                                                     : "update",
                                           NULL);
    g_ptr_array_add(words, g_strconcat("ReservationName=", change->text, NULL));
    if (deletes)
        return words;
    g_autofree char *list = hostlist_compress(change->targets);
    g_ptr_array_add(words, g_strconcat("Nodes=", list, NULL));
    if (!creates)
        return words;
    bool has_begun = change->start_s * SECOND_MS <= clock_now().wall_ms;
    g_ptr_array_add(words, time_setting("StartTime", has_begun ? 0 : change->start_s));
    g_ptr_array_add(words, time_setting("EndTime", change->start_s + FENCE_LASTS_MS / SECOND_MS));
    g_ptr_array_add(words, g_strdup("Users=root"));
    g_ptr_array_add(words, g_strdup("Flags=MAINT,IGNORE_JOBS"));
    return words;
}

static char *job_setting(const struct slurm_change *change)
{
    if (change->kind == CHANGE_JOB_EXCLUDE)
        return g_strconcat("ExcNodeList=", change->text, NULL);
    if (change->kind == CHANGE_JOB_MAY_REQUEUE)
        return g_strconcat("Requeue=", change->text, NULL);
    if (change->kind == CHANGE_JOB_PRIORITY)
        return g_strconcat("Priority=", change->text, NULL);
    if (change->kind == CHANGE_JOB_COMMENT) {
        g_autofree char *comment = text_printable(change->text, MAX_TEXT_BYTES);
        bool would_append = g_str_has_prefix(comment, "+=");
        return g_strconcat("AdminComment=", would_append ? " " : "", comment, NULL);
    }
    return time_setting("StartTime", change->start_s);
}

/* A space would begin another setting, and a comma or a bracket a list. */
static void append_plain(GString *line, const char *key, const char *text)
{
    if (!text || !*text)
        return;
    g_autofree char *plain = g_strndup(text, MAX_NAME_BYTES);
    g_string_append_printf(line, " %s=%s", key, g_strcanon(plain, NAME_LETTERS ":/@", '_'));
}

char *slurm_update_input(const struct slurm_change *change)
{
    if (change->kind != CHANGE_INSTANCE)
        return NULL;
    GString *lines = g_string_new(NULL);
    EACH (const char, name, change->targets) {
        g_string_append_printf(lines, "update NodeName=%s", name);
        append_plain(lines, "InstanceId", change->instance_ids->pdata[name_at]);
        append_plain(lines, "InstanceType", change->text);
        g_string_append_c(lines, '\n');
    }
    return g_string_free(lines, FALSE);
}

/* Without --state, scancel would wait for a job that has just been requeued, and hit its rerun. */
static GPtrArray *eviction_words(const struct slurm_change *change, guint from, guint to)
{
    if (change->kind == CHANGE_JOB_EVICT) {
        g_autofree char *jobs = join("", change->targets, from, to);
        return slurm_command_words("scontrol", "requeue", "Incomplete", jobs, NULL);
    }
    GPtrArray *words = slurm_command_words("scancel", NULL);
    bool freezes = change->kind == CHANGE_JOB_FREEZE;
    if (change->kind != CHANGE_JOB_CANCEL) {
        g_ptr_array_add(words, g_strdup("--state=RUNNING"));
        g_ptr_array_add(words, g_strconcat("--signal=", freezes ? "STOP" : change->text, NULL));
    }
    if (freezes || change->kind == CHANGE_JOB_SIGNAL_SHELL)
        g_ptr_array_add(words, g_strdup("--batch"));
    else if (change->kind == CHANGE_JOB_SIGNAL)
        g_ptr_array_add(words, g_strdup("--full"));
    for (guint i = from; i < to; i++)
        g_ptr_array_add(words, g_strdup(change->targets->pdata[i]));
    return words;
}

GPtrArray *slurm_update_words(const struct slurm_change *change, guint *next)
{
    if (change->kind == CHANGE_INSTANCE) {
        *next = change->targets->len;
        return slurm_command_words("scontrol", NULL);
    }
    if (slurm_change_is_for_fence(change)) {
        *next = change->targets->len;
        return fence_words(change);
    }
    if (change->kind == CHANGE_JOB_MESSAGE) {
        g_autofree char *text = text_printable(change->text, MAX_TEXT_BYTES);
        return slurm_command_words("scontrol", "notify", change->targets->pdata[(*next)++], text,
                                   NULL);
    }
    guint from = *next, to = *next = batch_end(change, from);
    if (slurm_change_evicts(change))
        return eviction_words(change, from, to);
    bool is_requeue = change->kind == CHANGE_JOB_REQUEUE;
    GPtrArray *words = slurm_command_words("scontrol", is_requeue ? "requeue" : "update", NULL);
    if (!slurm_change_is_for_jobs(change)) {
        add_node_words(words, change, from, to);
        return words;
    }
    g_ptr_array_add(words, join(is_requeue ? "" : "JobId=", change->targets, from, to));
    if (!is_requeue)
        g_ptr_array_add(words, job_setting(change));
    return words;
}

static bool says_only_that_jobs_have_gone(const GString *errors)
{
    struct span rest = span_of(errors->str);
    for (struct span line; span_next(&rest, "\n", &line);)
        if (!span_find(line, "Invalid job id specified") && !span_find(line, "already finished"))
            return false;
    return errors->len > 0 && g_str_has_suffix(errors->str, "\n");
}

int slurm_update_result(const struct process_result *result, struct error *err)
{
    if (result->end == PROCESS_EXITED && says_only_that_jobs_have_gone(result->errors))
        return 0;
    return process_result_check(result, err);
}
