/* It looks for each client in turn, and holds no connection: none would outlast the daemon, and a
 * user's waiting clients could use up its descriptors. */
#include "daemon/queue/attached_jobs.h"

#include "base/words.h"
#include "run/attachment.h"
#include "store/jobs.h"

#define LOOK_EVERY_MS 500

struct attached_jobs {
    struct store *store;
    struct queue *queue;
    struct event *timer;
    GHashTable *tokens; /* by id; NULL until it has been read */
    void (*fed)(void *arg);
    void *arg;
};

char *attached_jobs_token(const struct command_row *command)
{
    g_auto(GStrv) environment = words_unpack(command->environment);
    const char *token = g_environ_getenv(environment, ATTACHMENT_VARIABLE);
    return g_strdup(token && *token ? token : "none");
}

static void plan_look(struct attached_jobs *attached)
{
    struct timeval delay = clock_timeval(LOOK_EVERY_MS);
    if (g_hash_table_size(attached->tokens) > 0 && !evtimer_pending(attached->timer, NULL))
        evtimer_add(attached->timer, &delay);
}

static char *read_token(struct store *store, int64_t id)
{
    g_autoptr(row_t) command = store_read_by_id(store, ROW_COMMAND, id, NULL);
    return command ? attached_jobs_token(&command->as.command) : NULL;
}

static void look(evutil_socket_t file G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *arg)
{
    struct attached_jobs *attached = arg;
    bool changed = false;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, attached->tokens);
    for (void *id, *token; attached->queue && g_hash_table_iter_next(&iterator, &id, &token);) {
        struct job_name name = {*(int64_t *)id, NO_TASK};
        if (!queue_holds(attached->queue, name, NULL)) {
            g_hash_table_iter_remove(&iterator);
            continue;
        }
        if (!token) {
            token = read_token(attached->store, name.id);
            g_hash_table_iter_replace(&iterator, token);
        }
        if (token && queue_has_pending(attached->queue, name) && attachment_is_abandoned(token)) {
            queue_cancel(attached->queue, name, CLIENT_GONE, clock_now());
            changed = true;
        }
    }
    plan_look(attached);
    if (changed)
        attached->fed(attached->arg);
}

struct attached_jobs *attached_jobs_new(struct event_base *events, struct store *store,
                                        void (*fed)(void *arg), void *arg)
{
    struct attached_jobs *attached = g_new(struct attached_jobs, 1);
    *attached = (struct attached_jobs){
        .store = store,
        .timer = evtimer_new(events, look, attached),
        .tokens = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, g_free),
        .fed = fed,
        .arg = arg,
    };
    return attached;
}

void attached_jobs_free(struct attached_jobs *attached)
{
    if (!attached)
        return;
    event_free(attached->timer);
    g_hash_table_unref(attached->tokens);
    g_free(attached);
}

void attached_jobs_serve(struct attached_jobs *attached, struct queue *queue)
{
    attached->queue = queue;
}

void attached_jobs_add(struct attached_jobs *attached, int64_t id)
{
    g_hash_table_insert(attached->tokens, g_memdup2(&id, sizeof id), NULL);
    plan_look(attached);
}
