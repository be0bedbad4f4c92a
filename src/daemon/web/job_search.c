#include "daemon/web/job_search.h"

#include <string.h>

#include "base/protocol.h"
#include "daemon/queue/queue_request.h"
#include "daemon/web/snapshot.h"
#include "engine/overview.h"
#include "queue/search.h"
#include "slurm/jobs.h"

#define MAX_WORDS 8

static bool has_rows(const json_t *found)
{
    return json_array_size(json_object_get(found, "jobs")) > 0;
}

static void say_missing(json_t *answer, const char *label, const char *state, int64_t ended_ms)
{
    json_object_set_new(answer, "missing",
                        json_pack("{s:s, s:s, s:o}", "job", label, "state", state, "ended",
                                  protocol_time(ended_ms)));
}

/* The tasks of an array that have never started are one job to Slurm, under the array's number. */
static json_t *find_rest_of_array(struct engine *engine, const char *label, struct moment now)
{
    g_autofree char *array = g_strndup(label, strcspn(label, "_"));
    json_auto_t *all = engine_find_rows(engine, array, SNAPSHOT_JOBS, now);
    size_t i;
    json_t *row;
    json_array_foreach (json_object_get(all, "jobs"), i, row) {
        if (g_strcmp0(protocol_get_text(row, "job"), array) == 0 &&
            protocol_get_integer(row, "count") > 1)
            return json_pack("{s:[O], s:O, s:i}", "jobs", row, "waiting",
                             json_object_get(row, "count"), "running", 0);
    }
    return NULL;
}

static void find_in_slurm(struct engine *engine, const char *label, json_t *answer)
{
    struct moment now = clock_now();
    json_auto_t *found = engine ? engine_find_rows(engine, label, SNAPSHOT_JOBS, now) : NULL;
    json_t *rest = engine && !has_rows(found) && strchr(label, '_')
                       ? find_rest_of_array(engine, label, now)
                       : NULL;
    if (has_rows(found)) {
        json_object_set(answer, "slurm", found);
    } else if (rest) {
        json_object_set_new(answer, "slurm", rest);
        say_missing(answer, label, "in-array", 0);
    } else if (engine) {
        say_missing(answer, label,
                    engine_last_read(engine, NULL, now).current ? "not-in-slurm" : "unreadable", 0);
    } else {
        say_missing(answer, label, "no-slurm", 0);
    }
}

/* Only how it ended: the reason can name its program, and its name is shown while it lasts. */
static int find_ended(struct store *store, struct job_name name, json_t *answer, struct error *err)
{
    g_autoptr(row_t) row = queue_first_job(store, name, err);
    const struct task_row *job = row ? &row->as.task : NULL;
    if (!job && err->kind != ERROR_NOT_FOUND)
        return -1;
    if (!job)
        say_missing(answer, job_label(name).text, "unknown", 0);
    else if (job->task != name.task || job->state <= JOB_STATE_RUNNING)
        say_missing(answer, job_label(name).text, "ended", 0);
    else
        say_missing(answer, job_label(name).text, job_state_name(job->state), job->ended_ms);
    return 0;
}

static int find_in_queue(struct daemon *daemon, struct job_name name, json_t *answer,
                         struct error *err)
{
    const struct queue_io *queue_io = driver_queue_io(daemon->driver);
    json_t *row = queue_io ? queue_find_row(queue_io->queue, name, clock_now()) : NULL;
    if (!row)
        return find_ended(daemon->store, name, answer, err);
    json_object_set_new(answer, "queue",
                        json_pack("{s:O, s:O, s:[o]}", "waiting", json_object_get(row, "count"),
                                  "running", json_object_get(row, "running"), "jobs", row));
    return 0;
}

static void find_words(struct daemon *daemon, char **words, json_t *answer)
{
    const struct job_query query = {words, SNAPSHOT_JOBS};
    struct engine *engine = daemon_engine(daemon);
    const struct queue_io *queue_io = driver_queue_io(daemon->driver);
    if (engine)
        json_object_set_new(answer, "slurm", engine_search(engine, &query, clock_now()));
    if (queue_io)
        json_object_set_new(answer, "queue", queue_search(queue_io->queue, &query, clock_now()));
}

static int find(struct daemon *daemon, char **words, bool only_id, json_t *answer,
                struct error *err)
{
    const char *id = words[1] ? "" : words[0];
    struct job_name name;
    if (slurm_is_job_label(id)) {
        find_in_slurm(daemon_engine(daemon), id, answer);
    } else if (job_name_parse(id, &name, NULL) == 0) {
        if (find_in_queue(daemon, name, answer, err) < 0)
            return -1;
    } else if (only_id) {
        return error_set(err, ERROR_INVALID, "a job's id looks like 812, 812_7, 812+1 or f7");
    }
    if (!only_id && !has_rows(json_object_get(answer, "slurm")) &&
        !has_rows(json_object_get(answer, "queue")))
        find_words(daemon, words, answer);
    return 0;
}

json_t *job_search(struct daemon *daemon, const char *text, bool only_id, struct error *err)
{
    bool readable = strlen(text) <= JOB_SEARCH_MAX_BYTES && g_utf8_validate(text, -1, NULL);
    g_autofree char *trimmed = g_strstrip(g_strdup(readable ? text : ""));
    g_auto(GStrv) words = g_regex_split_simple("[ \\t]+", trimmed, 0, 0);
    if (!*trimmed || g_strv_length(words) > MAX_WORDS) {
        error_set(err, ERROR_INVALID, "a search takes 1 to %d words, of %d bytes of UTF-8 in all",
                  MAX_WORDS, JOB_SEARCH_MAX_BYTES);
        return NULL;
    }
    json_auto_t *answer = json_pack("{s:n, s:n, s:n}", "slurm", "queue", "missing");
    if (find(daemon, words, only_id, answer, err) < 0)
        return NULL;
    snapshot_clean(daemon->config, answer);
    return g_steal_pointer(&answer);
}
