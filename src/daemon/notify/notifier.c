#include "daemon/notify/notifier.h"

#include "base/each.h"
#include "daemon/notify/delivery.h"
#include "daemon/notify/receiver.h"
#include "store/settings.h"

#define STORAGE_FAILING_MS MINUTE_MS

struct notifier {
    struct daemon *daemon;
    GPtrArray *receivers;      /* struct receiver, beside the configuration's */
    GPtrArray *stored;         /* struct row: the places, until the first configuration */
    int64_t storage_failed_ms; /* on the monotonic clock; 0 while it works */
    bool storage_told;
};

struct notifier *notifier_create(struct daemon *daemon, struct error *err)
{
    GPtrArray *stored = store_read_settings(daemon->store, RECEIVER_SETTING_PREFIX, err);
    if (!stored)
        return NULL;
    struct notifier *notifier = g_new(struct notifier, 1);
    *notifier = (struct notifier){daemon, g_ptr_array_new(), stored};
    return notifier;
}

void notifier_destroy(struct notifier *notifier)
{
    if (!notifier)
        return;
    EACH (struct receiver, receiver, notifier->receivers)
        receiver_destroy(receiver);
    g_ptr_array_unref(notifier->receivers);
    g_ptr_array_unref(notifier->stored);
    g_free(notifier);
}

/* One that is listed again, with other kinds, has a place of its own. */
static char *setting_of(const GPtrArray *configs, guint index)
{
    const char *name = receiver_name(configs->pdata[index]);
    int earlier = 0;
    for (guint i = 0; i < index; i++)
        earlier += g_str_equal(receiver_name(configs->pdata[i]), name);
    return g_strdup_printf(RECEIVER_SETTING_PREFIX "%s:%d", name, earlier);
}

static struct receiver *take_or_create(struct notifier *notifier, const char *setting)
{
    EACH (struct receiver, receiver, notifier->receivers) {
        if (g_str_equal(receiver_setting(receiver), setting))
            return g_ptr_array_remove_index(notifier->receivers, receiver_at);
    }
    int64_t place = store_last_event(notifier->daemon->store);
    EACH (struct row, row, notifier->stored) {
        if (g_str_equal(row->as.setting.name, setting)) {
            place = MIN(place, row->as.setting.value);
            g_ptr_array_remove_index(notifier->stored, row_at);
            break;
        }
    }
    return receiver_create(notifier->daemon, setting, place);
}

/* Otherwise it would get all that it missed, if it were ever listed again. */
static void forget_place(struct notifier *notifier, const char *setting)
{
    struct row *row = row_new(ROW_SETTING, &(struct setting_row){(char *)setting});
    row->deleted = true;
    driver_save(notifier->daemon->driver, row);
}

void notifier_configure(struct notifier *notifier)
{
    if (notifier->daemon->observe)
        return;
    const GPtrArray *configs = notifier->daemon->config->receivers;
    GPtrArray *receivers = g_ptr_array_new();
    EACH (const struct receiver_config, config, configs) {
        g_autofree char *setting = setting_of(configs, config_at);
        struct receiver *receiver = take_or_create(notifier, setting);
        receiver_configure(receiver, config);
        g_ptr_array_add(receivers, receiver);
    }
    EACH (struct receiver, removed, notifier->receivers) {
        forget_place(notifier, receiver_setting(removed));
        receiver_destroy(removed);
    }
    EACH (const struct row, row, notifier->stored)
        forget_place(notifier, row->as.setting.name);
    g_ptr_array_set_size(notifier->stored, 0);
    g_ptr_array_unref(notifier->receivers);
    notifier->receivers = receivers;
}

/* The one incident that cannot go by way of the store. */
static void watch_storage(struct notifier *notifier, const struct error *failure)
{
    struct moment now = clock_now();
    if (!failure || !notifier->storage_failed_ms)
        notifier->storage_failed_ms = failure ? now.mono_ms : 0;
    bool lasts = failure && now.mono_ms - notifier->storage_failed_ms >= STORAGE_FAILING_MS;
    if (lasts == notifier->storage_told)
        return;
    notifier->storage_told = lasts;
    g_autofree char *summary =
        lasts ? g_strconcat("nothing is started or terminated, since the database cannot be "
                            "written: ",
                            failure->text, NULL)
              : g_strdup("the database can be written again");
    struct event_row event = {now.wall_ms, "storage-failing", summary, .warning = lasts,
                              .incident = "storage-failing"};
    EACH (struct receiver, receiver, notifier->receivers)
        receiver_offer(receiver, &event);
}

void notifier_turned(struct notifier *notifier, const struct error *failure)
{
    if (notifier->receivers->len == 0)
        return;
    watch_storage(notifier, failure);
    EACH (struct receiver, receiver, notifier->receivers)
        receiver_wake(receiver);
}

void notifier_report(const struct notifier *notifier, json_t *status)
{
    json_t *receivers = json_array(), *warnings = json_object_get(status, "warnings");
    EACH (const struct receiver, receiver, notifier->receivers)
        json_array_append_new(receivers, receiver_report(receiver, warnings));
    json_object_set_new(status, "receivers", receivers);
    if (notifier->daemon->observe && notifier->daemon->config->receivers->len > 0)
        json_array_append_new(
            warnings, json_string("notify tells nobody while freshetd runs with --observe"));
}
