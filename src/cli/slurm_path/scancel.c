#include <signal.h>
#include <unistd.h>

#include "base/signals.h"
#include "cli/slurm_path/listing.h"

static const struct tool_option options[] = {
    {"account", 'A', FORM_VALUE},
    {"batch", 'b'},
    {"full", 'f'},
    {"me"},
    {"name", 'n', FORM_VALUE},
    {"jobname", 0, FORM_VALUE, FATE_MOOT},
    {"partition", 'p', FORM_VALUE},
    {"qos", 'q', FORM_VALUE},
    {"quiet", 'Q'},
    {"signal", 's', FORM_VALUE},
    {"state", 't', FORM_VALUE},
    {"user", 'u', FORM_VALUE},
    {"wckey", 0, FORM_VALUE},
    {"ctld", .fate = FATE_MOOT},
    {"hurry", 'H', .fate = FATE_MOOT},
    {"clusters", 'M', FORM_VALUE, FATE_REFUSED, "it has no other cluster"},
    {"interactive", 'i', .fate = FATE_REFUSED},
    {"nodelist", 'w', FORM_VALUE, FATE_REFUSED},
    {"reservation", 'R', FORM_VALUE, FATE_REFUSED, "it has no reservations"},
    {NULL},
};

static const char *const labels[] = {"account", "partition", "qos", "wckey", NULL};
static const char *const own_filters[] = {"me", "name", "state", "user", NULL};

static bool has_any(GHashTable *given, const char *const *names)
{
    while (*names && !option_has(given, *names))
        names++;
    return *names != NULL;
}

struct search {
    struct tool_call *call;
    GHashTable *ids; /* as text, of the submissions that pass */
};

static void keep_if_admitted(const struct listed_job *job, void *arg)
{
    struct search *search = arg;
    if (listing_admits(search->call, job))
        g_hash_table_add(search->ids, g_strdup_printf("%" G_GINT64_FORMAT, job->name.id));
}

/* The daemon knows nothing of sbatch's labels. Returns those of `ids`, or of all jobs if there are
 * none, that have them. */
static char **narrow_by_labels(struct tool_call *call, char **ids)
{
    g_autoptr(GHashTable) passed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    if (!*ids && geteuid() != 0 && !option_has(call->given, "user"))
        g_hash_table_insert(call->given, "me", g_strdup(""));
    json_auto_t *filter = listing_filter(call, UNFINISHED_STATES);
    json_object_set_new(filter, "fold_above", json_integer(1));
    if (listing_visit(call, &(struct listing_query){filter}, keep_if_admitted,
                      &(struct search){call, passed}) < 0)
        return NULL;
    g_autofree char **all = (char **)g_hash_table_get_keys_as_array(passed, NULL);
    g_autoptr(GStrvBuilder) kept = g_strv_builder_new();
    for (char **id = *ids ? ids : all; *id; id++) {
        g_autoptr(GArray) names = g_array_new(FALSE, FALSE, sizeof(struct job_name));
        if (listing_parse_ids(*id, names, call->err) < 0)
            return NULL;
        g_autofree char *whole =
            g_strdup_printf("%" G_GINT64_FORMAT, g_array_index(names, struct job_name, 0).id);
        if (g_hash_table_contains(passed, whole))
            g_strv_builder_add(kept, *id);
    }
    return g_strv_builder_end(kept);
}

/* 0 if no job can be in those states. */
static int add_filters(struct tool_call *call, json_t *request)
{
    const char *text = option_text(call->given, "state");
    unsigned states = UNFINISHED_STATES;
    if (text && listing_parse_states(text, &states, call->err) < 0)
        return -1;
    states &= UNFINISHED_STATES;
    if (text && states && states != UNFINISHED_STATES)
        json_object_set_new(request, "states",
                            json_string(states & 1U << JOB_STATE_PENDING ? "pending" : "running"));
    else if (text)
        json_object_set_new(request, "states", json_string("pending,running"));
    if (option_has(call->given, "name"))
        json_object_set_new(request, "name", protocol_text(option_text(call->given, "name")));
    if (option_has(call->given, "me"))
        json_object_set_new(request, "user", json_sprintf("%u", geteuid()));
    else if (option_has(call->given, "user"))
        json_object_set_new(request, "user", protocol_text(option_text(call->given, "user")));
    return states != 0;
}

/* An unset variable in `scancel -u "$U" -t PD` must not widen what is cancelled. */
static int check_filters(struct tool_call *call, const char *const *names)
{
    for (; *names; names++) {
        if (!g_str_equal(*names, "me") && option_has(call->given, *names) &&
            !option_text(call->given, *names))
            return error_set(call->err, ERROR_INVALID, "--%s is empty", *names);
    }
    return 0;
}

static json_t *make_request(struct tool_call *call)
{
    const char *name = g_hash_table_lookup(call->given, "signal");
    int number = name ? signal_parse(name, call->err) : SIGKILL;
    if (number < 0)
        return NULL;
    if (number == SIGKILL)
        return json_pack("{s:s}", "request", "cancel");
    bool to_batch = option_has(call->given, "batch"), to_all = option_has(call->given, "full");
    return json_pack("{s:s, s:i, s:b, s:b}", "request", "signal", "signal", number, "leader_only",
                     to_batch && !to_all, "steps_only", !to_batch && !to_all);
}

static int run(struct tool_call *call)
{
    GHashTable *given = call->given;
    if (option_has(given, "jobname"))
        g_hash_table_insert(given, "name", g_strdup(g_hash_table_lookup(given, "jobname")));
    g_autofree char *list = g_strjoinv(",", call->operands);
    g_auto(GStrv) ids = listing_split_ids(list);
    bool by_labels = has_any(given, labels);
    if (!*ids && (*call->operands || (!by_labels && !has_any(given, own_filters))))
        return error_set(call->err, ERROR_INVALID, "No job identification provided");
    if (check_filters(call, labels) < 0 || check_filters(call, own_filters) < 0 ||
        tool_open(call) < 0)
        return -1;
    json_auto_t *request = make_request(call);
    int possible = request ? add_filters(call, request) : -1;
    if (possible <= 0)
        return possible;
    g_auto(GStrv) narrowed = by_labels ? narrow_by_labels(call, ids) : NULL;
    if (by_labels && !narrowed)
        return -1;
    bool may_be_unknown =
        !json_object_get(request, "signal") || option_has(given, "quiet") || !*ids;
    return listing_control(call, request, by_labels ? narrowed : *ids ? ids : NULL, may_be_unknown);
}

const struct slurm_tool scancel_tool = {"scancel", "[JOB...]", options, .run = run};
