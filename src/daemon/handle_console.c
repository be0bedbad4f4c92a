/* The socket's only two ways out for what instances have written. Both are for administrators. */
#include "daemon/handlers.h"
#include "engine/boot_failure.h"

static void reply_if_read(struct request *request, const struct error *failure)
{
    struct engine *engine = daemon_engine(request->daemon);
    const struct moment *asked = request->state;
    struct error err = {ERROR_UNAVAILABLE, "a reload took Slurm out of the configuration"};
    json_t *result = NULL;
    int needs_step = engine ? engine_console(engine, protocol_get_text(request->body, "name"),
                                             *asked, clock_now(), &result, &err)
                            : -1;
    if (result)
        request_reply(request, result);
    else if (needs_step < 0 || failure)
        request_fail(request, needs_step < 0 ? &err : failure);
    else if (needs_step)
        driver_wake(request->daemon->driver);
}

int handle_console(struct request *request, struct error *err)
{
    if (!protocol_get_text(request->body, "name"))
        return error_set(err, ERROR_INVALID, "`name` must be a node's or an instance's");
    struct moment now = clock_now();
    request->state = g_memdup2(&now, sizeof now);
    request_defer(request,
                  &(struct deferral){.turned = reply_if_read, .ended = request_free_state});
    driver_wake(request->daemon->driver);
    return 0;
}

json_t *with_boot_log(const struct request *request, json_t *explanation)
{
    const struct engine *engine = daemon_engine(request->daemon);
    if (engine && request->access == ACCESS_ADMIN &&
        cause_from_name(protocol_get_text(explanation, "cause")) == CAUSE_BOOT_FAILURE) {
        json_auto_t *log = engine_boot_log(engine, protocol_get_text(explanation, "nodeset"),
                                           protocol_get_text(explanation, "pool"));
        if (log)
            json_object_update(explanation, log);
    }
    return explanation;
}
