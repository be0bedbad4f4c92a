#include "cli/old_daemon.h"

#include <string.h>

#include "base/words.h"
#include "cli/queue/self_start.h"

#define FIRST_TEXTS 3 /* of a job: its folder, output and name */

/* The requests that have grown, with the fields that 0.1.0 heeds or that do no harm if it does not.
 * Nothing is ever added to a list, so a new field is guarded without a thought. */
static const struct first_form {
    const char *request;
    const char *fields[28];
} first_forms[] = {
    {"submit",
     {"arguments",
      "environment",
      "umask",
      "texts",
      "array",
      "after",
      "wait",
      "slurm.partition",
      "slurm.account",
      "slurm.qos",
      "slurm.constraint",
      "wishes.nodes",
      "wishes.cpus",
      "wishes.gpus",
      "wishes.cpus_per_node",
      "wishes.gpus_per_node",
      "wishes.memory_mib",
      "wishes.memory_per_cpu_mib",
      "wishes.scratch_mib",
      "wishes.time_ms",
      "wishes.gpu_type",
      "wishes.exclusive",
      "conduct.tasks",
      "conduct.cpus_per_task"}},
    /* `freshet jobs` applies its filters and cuts to what comes, too. */
    {"jobs", {"jobs", "for_logs", "states", "users", "names", "since_ms", "most", "fold_above"}},
    {"cancel", {"jobs"}},
    {"wait", {"jobs", "first", "last"}},
    {"cost", {"since_ms", "until_ms", "jobs"}},
};

static bool has_only(const json_t *object, const char *prefix, const struct first_form *form)
{
    const char *key;
    const json_t *value;
    json_object_foreach ((json_t *)object, key, value) {
        g_autofree char *path = g_strjoin(".", prefix ? prefix : key, prefix ? key : NULL, NULL);
        bool is_known = json_is_object(value)
                            ? has_only(value, path, form)
                            : g_str_equal(path, "request") || g_strv_contains(form->fields, path);
        if (!is_known)
            return false;
    }
    return true;
}

/* The later texts are empty unless they were given. False if one was. */
static bool drop_later_texts(json_t *request)
{
    g_auto(GStrv) texts = words_unpack(protocol_get_text(request, "texts"));
    guint count = texts ? g_strv_length(texts) : 0;
    if (count <= FIRST_TEXTS)
        return true;
    for (guint i = FIRST_TEXTS; i < count; i++) {
        if (*texts[i])
            return false;
    }
    g_autofree char *packed = words_pack((const char *[]){texts[0], texts[1], texts[2], NULL});
    json_object_set_new(request, "texts", json_string(packed));
    return true;
}

json_t *old_daemon_guard(const json_t *request)
{
    json_t *sent = json_copy((json_t *)request);
    const char *name = protocol_get_text(request, "request");
    for (size_t i = 0; i < G_N_ELEMENTS(first_forms); i++) {
        if (g_strcmp0(first_forms[i].request, name) == 0 &&
            !(has_only(request, NULL, &first_forms[i]) && drop_later_texts(sent)))
            json_object_set_new(sent, "request", json_sprintf("%s" SECOND_FORM, name));
    }
    return sent;
}

void old_daemon_advise(const struct config *config, struct error *err)
{
    if (err->kind != ERROR_INVALID || !g_str_has_prefix(err->text, "freshetd ") ||
        !strstr(err->text, UNKNOWN_REQUEST))
        return;
    error_set(err, ERROR_INVALID,
              "the freshetd that is running is older than this command, and cannot do this. %s; "
              "jobs run on",
              self_start_is_allowed(config)
                  ? "Run `freshet shutdown`, and this command again, which starts the new one"
                  : "An administrator must restart it");
}
