#include "queue/places.h"

#include "base/protocol.h"
#include "queue/core.h"

struct submission_places {
    int64_t id;
    int count;
    int of[]; /* as its jobs are ordered */
};

struct places {
    GHashTable *by_id; /* struct submission_places */
    int taken;
};

static bool take_place(const struct sched_job *waiting, void *arg)
{
    struct places *places = arg;
    const struct submission *submission = waiting->owner;
    struct submission_places *own = g_hash_table_lookup(places->by_id, &submission->id);
    if (!own) {
        own = g_malloc0(sizeof *own + submission->count * sizeof(int));
        own->id = submission->id;
        own->count = submission->count;
        g_hash_table_insert(places->by_id, &own->id, own);
    }
    own->of[(const struct queued_job *)waiting - submission->jobs] = ++places->taken;
    return true;
}

struct places *places_take(struct queue *queue)
{
    struct places *places = g_new0(struct places, 1);
    places->by_id = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
    queue->options.backend->walk_line(queue->backend, take_place, places);
    return places;
}

void places_free(struct places *places)
{
    if (places)
        g_hash_table_unref(places->by_id);
    g_free(places);
}

static struct queued_job *find_pending(const struct queue *queue, struct job_name name)
{
    struct queued_job *job = NULL;
    return queue_find(queue, name, &job) == 1 && job->state == JOB_STATE_PENDING ? job : NULL;
}

static int place_of(const struct places *places, const struct queued_job *job)
{
    const struct submission *submission = submission_of(job);
    const struct submission_places *own = g_hash_table_lookup(places->by_id, &submission->id);
    return own && own->count == submission->count ? own->of[job - submission->jobs] : 0;
}

int places_find(const struct places *places, const struct queue *queue, struct job_name name)
{
    const struct queued_job *job = find_pending(queue, name);
    return job && job->admitted ? place_of(places, job) : 0;
}

/* "The job waits for 8 GPUs; the most that ..." comes to "waits for 8 GPUs". */
static json_t *pack_reason(const char *cause, const char *sentence)
{
    bool of_job = g_str_has_prefix(sentence, "The job ");
    g_autofree char *text = g_strdup(of_job ? sentence + strlen("The job ") : sentence);
    static const char *const endings[] = {"; ", ": ", ". "};
    for (size_t i = 0; i < G_N_ELEMENTS(endings); i++) {
        char *ending = strstr(text, endings[i]);
        if (ending)
            *ending = '\0';
    }
    if (g_str_has_suffix(text, "."))
        text[strlen(text) - 1] = '\0';
    return json_pack("{s:s, s:o}", "cause", cause, "text", protocol_text(text));
}

json_t *places_reason(const struct places *places, struct queue *queue, struct job_name name,
                      struct moment now)
{
    const struct queue_backend *backend = queue->options.backend;
    struct queued_job *job = find_pending(queue, name);
    if (!job)
        return NULL;
    if (!job->admitted) {
        json_auto_t *whole = queue_explain(queue, name, now);
        return pack_reason(protocol_get_text(whole, "cause"), protocol_get_text(whole, "summary"));
    }
    struct explanation out = {0};
    if (!backend->explain_block ||
        !backend->explain_block(queue->backend, submission_of(job), now, &out))
        backend->explain_at(queue->backend, job, place_of(places, job), now, &out);
    json_t *reason = pack_reason(cause_name(out.cause), out.summary);
    explanation_clear(&out);
    return reason;
}
