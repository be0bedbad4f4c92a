#include "daemon/queue/stored_dependencies.h"

#include "store/outcomes.h"

bool dependencies_need_store(const struct queue *queue, const struct submission_row *submission)
{
    g_autoptr(GArray) all = dependencies_parse(submission, NULL);
    for (guint i = 0; all && i < all->len; i++) {
        if (dependency_state(queue, g_array_index(all, struct dependency, i)) == DEPENDENCY_UNKNOWN)
            return true;
    }
    return false;
}

int dependencies_find_impossible(struct store *store, const struct queue *queue,
                                 const struct submission_row *submission, char **why,
                                 struct error *err)
{
    g_autoptr(GArray) all = dependencies_parse(submission, err);
    g_autofree char *found = NULL;
    *why = NULL;
    for (guint i = 0; all && i < all->len; i++) {
        struct dependency dependency = g_array_index(all, struct dependency, i);
        enum dependency_state state = dependency_state(queue, dependency);
        struct job_tally tally = {0};
        if (state == DEPENDENCY_UNKNOWN &&
            store_tally_roughly(store, dependency.name, &tally, err) < 0)
            return -1;
        if (tally.count > 0)
            state = dependency_judge(dependency.kind, 0, tally.unsuccessful);
        if (state == DEPENDENCY_UNKNOWN && !submission->id)
            return error_set(err, ERROR_NOT_FOUND, "there is no job %s to run after",
                             job_label(dependency.name).text);
        if (state == DEPENDENCY_IMPOSSIBLE && !found)
            found = dependency_describe_impossible(dependency);
    }
    *why = g_steal_pointer(&found);
    return all ? 0 : -1;
}
