/* Sends each receiver one message, past whatever waits for it, and says how that went. */
#include "base/each.h"
#include "daemon/handlers.h"
#include "daemon/notify/delivery.h"
#include "daemon/notify/notifier.h"

struct trial {
    struct daemon *daemon;
    struct delivery *delivery; /* NULL once it has ended */
    json_t *result;
};

static void trial_free(void *data)
{
    struct trial *trial = data;
    delivery_cancel(trial->delivery);
    json_decref(trial->result);
    g_free(trial);
}

static void on_delivered(enum delivery_end end G_GNUC_UNUSED, const char *problem, const char *said,
                         void *arg)
{
    struct trial *trial = arg;
    trial->delivery = NULL;
    g_autofree char *text = problem ? g_strconcat(problem, *said ? ": " : "", said, NULL) : NULL;
    json_object_set_new(trial->result, "problem", protocol_text(text));
    /* Someone has mended it, so what waits need not sit out its back-off. */
    if (!problem)
        notifier_configure(trial->daemon->notifier);
    driver_wake(trial->daemon->driver);
}

static void reply_if_ended(struct request *request, const struct error *failure G_GNUC_UNUSED)
{
    json_auto_t *results = json_array();
    EACH (const struct trial, trial, (GPtrArray *)request->state) {
        if (trial->delivery)
            return;
        json_array_append(results, trial->result);
    }
    request_reply(request, json_pack("{s:O}", "receivers", results));
}

static void free_trials(struct request *request)
{
    g_ptr_array_unref(request->state);
}

int handle_test_notify(struct request *request, struct error *err)
{
    struct daemon *daemon = request->daemon;
    if (daemon->config->receivers->len == 0)
        return error_set(err, ERROR_NOT_FOUND,
                         "freshetd has nobody to tell; add `notify` to its configuration, and "
                         "reload it");
    struct event_row event = {clock_now().wall_ms, "test",
                              "this is a test by freshet test-notify; nothing is wrong"};
    GPtrArray *trials = request->state = g_ptr_array_new_with_free_func(trial_free);
    EACH (const struct receiver_config, receiver, daemon->config->receivers) {
        struct trial *trial = g_new(struct trial, 1);
        *trial =
            (struct trial){daemon, delivery_start(daemon, receiver, &event, 0, on_delivered, trial),
                           json_pack("{s:o}", "name", protocol_text(receiver_name(receiver)))};
        g_ptr_array_add(trials, trial);
    }
    request_defer(request, &(struct deferral){.turned = reply_if_ended, .ended = free_trials});
    return 0;
}
