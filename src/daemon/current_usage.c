#include "daemon/current_usage.h"

void current_usage_ask(const struct request *request, struct moment asked)
{
    if (daemon_engine(request->daemon))
        engine_refresh_usage(daemon_engine(request->daemon), asked);
    driver_wake(request->daemon->driver);
}

bool current_usage_is_settled(const struct request *request, struct moment asked,
                              const struct error *failure, bool *stale)
{
    const struct engine *engine = daemon_engine(request->daemon);
    enum usage_state state = engine ? engine_usage_state(engine, asked) : USAGE_CURRENT;
    *stale = state != USAGE_CURRENT || failure;
    return state != USAGE_BEING_READ || failure;
}
