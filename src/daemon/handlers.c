#include "daemon/handlers.h"

static const struct handler handlers[] = {
    {"resume", ACCESS_ADMIN, true, handle_resume},
    {"nudge", ACCESS_ADMIN, true, handle_nudge},
    {"prolog", ACCESS_ADMIN, true, handle_prolog},
    {"instances", ACCESS_ANYONE, false, handle_instances},
    {"events", ACCESS_ANYONE, false, handle_events},
    {"cost", ACCESS_ANYONE, false, handle_cost},
    {"history", ACCESS_ANYONE, true, handle_history},
    {"why", ACCESS_ANYONE, true, handle_why},
    {"status", ACCESS_ANYONE, false, handle_status},
    {"pause", ACCESS_ADMIN, true, handle_pause},
    {"unpause", ACCESS_ADMIN, true, handle_unpause},
    {"retry", ACCESS_ADMIN, true, handle_retry},
    {"roll", ACCESS_ADMIN, true, handle_roll},
    {"adopt", ACCESS_ADMIN, true, handle_adopt},
    {"console", ACCESS_ADMIN, true, handle_console},
    {"test-notify", ACCESS_ADMIN, false, handle_test_notify},
    {"shutdown", ACCESS_ADMIN, false, handle_shutdown},
    {"submit", ACCESS_ANYONE, false, handle_submit},
    {"cancel", ACCESS_ANYONE, false, handle_control},
    {"cancel-matching", ACCESS_ANYONE, false, handle_control},
    {"signal", ACCESS_ANYONE, false, handle_control},
    {"hold", ACCESS_ANYONE, false, handle_control},
    {"release", ACCESS_ANYONE, false, handle_control},
    {"update", ACCESS_ANYONE, false, handle_control},
    {"rerun", ACCESS_ANYONE, false, handle_control},
    {"requeue", ACCESS_ANYONE, false, handle_control},
    {"jobs", ACCESS_ANYONE, false, handle_jobs},
    {"wait", ACCESS_ANYONE, false, handle_wait},
    {"why-queued", ACCESS_ANYONE, false, handle_why_queued},
    {"drain", ACCESS_ADMIN, false, handle_drain},
    {"undrain", ACCESS_ADMIN, false, handle_undrain},
    {"resources", ACCESS_ANYONE, false, handle_resources},
};

const struct handler *handler_find(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(handlers); i++) {
        if (g_str_equal(handlers[i].name, name))
            return &handlers[i];
    }
    return NULL;
}
