/* Drives the Slurm client from the command line, for tests against real Slurm.
 *   slurm_probe read | nodes | job LABEL          prints the view as JSON
 *   slurm_probe KIND TEXT [TARGET[=ADDRESS]...]   makes a change; targets are on stdin if none */
#include <stdio.h>
#include <string.h>

#include "slurm/client.h"
#include "slurm/query.h"

static const char *const kinds[] = {
    [CHANGE_ADDRESS] = "address",
    [CHANGE_DRAIN] = "drain",
    [CHANGE_DOWN] = "down",
    [CHANGE_POWER_DOWN] = "power-down",
    [CHANGE_POWER_DOWN_FORCE] = "power-down-force",
    [CHANGE_UNDRAIN] = "undrain",
    [CHANGE_RESUME] = "resume",
    [CHANGE_POWER_UP] = "power-up",
    [CHANGE_IDLE] = "idle",
    [CHANGE_INSTANCE] = "instance",
    [CHANGE_FENCE_CREATE] = "fence",
    [CHANGE_FENCE_UPDATE] = "refence",
    [CHANGE_FENCE_DELETE] = "unfence",
    [CHANGE_JOB_REQUEUE] = "requeue",
    [CHANGE_JOB_START] = "start",
    [CHANGE_JOB_EXCLUDE] = "exclude",
    [CHANGE_JOB_COMMENT] = "comment",
};

static int kind_named(const char *name)
{
    for (int kind = 0; kind < (int)G_N_ELEMENTS(kinds); kind++) {
        if (g_strcmp0(kinds[kind], name) == 0)
            return kind;
    }
    return -1;
}

static json_t *node_json(const struct slurm_node *node)
{
    static const char *const bases[] = {"other", "idle", "busy", "down"};
    const struct node_shape *shape = node->shape;
    return json_pack("{ss ss ss ss si ss ss ss si sI sI}", "name", node->name, "address",
                     node->address, "reason", node->reason, "base", bases[node->base], "flags",
                     node->flags, "partitions", shape->partitions, "features", shape->features,
                     "gres", shape->gres, "cpus", shape->cpus, "memory", shape->memory_mib,
                     "scratch", shape->scratch_mib);
}

static json_t *job_json(const struct slurm_job *job)
{
    static const char *const states[] = {"pending", "configuring", "running", "completing",
                                         "ended"};
    const struct job_request *asks = &job->request;
    return json_pack("{si ss ss ss ss sb sb si sI si sI ss ss ss ss ss ss ss ss si si si sI sb sI}",
                     "id", job->id, "label", job->label, "state", states[job->state], "reason",
                     job->reason, "nodes", job->nodes, "requeueable", job->requeueable, "held",
                     job->held, "restarts", job->restarts, "priority", (json_int_t)job->priority,
                     "uid", job->uid, "eligible", job->eligible_s, "comment", job->admin_comment,
                     "partitions", asks->partitions, "features", asks->features, "gres_per_node",
                     asks->gres_per_node, "gres_per_job", asks->gres_per_job, "required",
                     asks->required_nodes, "excluded", asks->excluded_nodes, "reservation",
                     asks->reservation, "node_count", asks->nodes, "cpus", asks->cpus,
                     "cpus_per_node", asks->cpus_per_node, "memory", asks->memory_mib,
                     "memory_per_cpu", asks->memory_per_cpu, "scratch", asks->scratch_mib);
}

static void on_change(const struct error *err, void *status)
{
    if (err)
        fprintf(stderr, "%s: %s\n", error_kind_name(err->kind), err->text);
    *(int *)status = err != NULL;
}

static void on_read(struct slurm_view *view, const struct error *err, void *status)
{
    on_change(view ? NULL : err, status);
    if (!view)
        return;
    json_t *nodes = json_array(), *jobs = json_array();
    for (guint i = 0; i < view->nodes->len; i++)
        json_array_append_new(nodes, node_json(&g_array_index(view->nodes, struct slurm_node, i)));
    for (guint i = 0; i < view->jobs->len; i++)
        json_array_append_new(jobs, job_json(&g_array_index(view->jobs, struct slurm_job, i)));
    json_t *all =
        json_pack("{so so ss?}", "nodes", nodes, "jobs", jobs, "job_error", view->job_error);
    json_dumpf(all, stdout, 0);
    json_decref(all);
    slurm_view_free(view);
}

static void add_target(struct slurm_change *change, const char *word)
{
    size_t length = strcspn(word, "=");
    g_ptr_array_add(change->targets, g_strndup(word, length));
    if (word[length])
        g_ptr_array_add(change->addresses, g_strdup(word + length + 1));
}

static struct slurm_change read_change(char **words)
{
    struct slurm_change change = {kind_named(words[0]), g_ptr_array_new_with_free_func(g_free),
                                  g_ptr_array_new_with_free_func(g_free), g_strdup(words[1]),
                                  g_ascii_strtoll(words[1], NULL, 10)};
    if (change.kind == CHANGE_INSTANCE)
        change.instance_ids = g_ptr_array_ref(change.addresses);
    if (slurm_change_is_for_fence(&change)) {
        g_free(change.text);
        change.text = g_strconcat(FENCE_PREFIX, words[1], NULL);
    }
    for (char **word = words + 2; *word; word++)
        add_target(&change, *word);
    for (char word[256]; !words[2] && scanf("%255s", word) == 1;)
        add_target(&change, word);
    return change;
}

int main(int argc, char **argv)
{
    struct slurm_config config = {.conf = getenv("SLURM_CONF")};
    struct event_base *events = event_base_new();
    struct slurm_client *client = slurm_client_create(events, &config);
    struct slurm_change change = {0};
    struct error err;
    int status = 2;
    if (argc == 2 && strcmp(argv[1], "read") == 0) {
        slurm_client_read(client, on_read, &status);
    } else if (argc == 2 && strcmp(argv[1], "nodes") == 0) {
        on_read(slurm_query_nodes(&config, &err), &err, &status);
    } else if (argc == 3 && strcmp(argv[1], "job") == 0) {
        on_read(slurm_query_job(&config, argv[2], &err), &err, &status);
    } else if (argc >= 3 && kind_named(argv[1]) >= 0) {
        change = read_change(argv + 1);
        slurm_client_change(client, &change, on_change, &status);
    }
    event_base_dispatch(events);
    slurm_change_clear(&change);
    slurm_client_destroy(client);
    event_base_free(events);
    return status;
}
