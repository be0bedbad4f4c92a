#include "cloud/token.h"

#include "base/each.h"

#define LOOK_AGAIN_MS MINUTE_MS

enum cause token_failure_cause(const struct http_response *response, bool known)
{
    if (response->outcome != HTTP_ANSWERED)
        return known || response->outcome == HTTP_BROKEN_OFF ? CAUSE_CLOUD_ERROR : CAUSE_AUTH;
    if (response->status == 429)
        return CAUSE_THROTTLED;
    return response->status / 100 == 4 && response->status != 408 ? CAUSE_AUTH : CAUSE_CLOUD_ERROR;
}

struct cloud_error token_error(enum cause cause, char *message)
{
    return (struct cloud_error){cause, cause == CAUSE_AUTH ? SCOPE_CLOUD : SCOPE_POOL,
                                .code = NO_CREDENTIALS, .message = message};
}

struct waiter {
    token_use_fn use;
    void *arg;
};

struct token_cache {
    int64_t ahead_ms;
    void (*look_up)(void *owner);
    void *owner;
    int64_t expires_ms; /* monotonic, as is the next */
    int64_t renew_ms;
    GPtrArray *waiters; /* struct waiter *; not empty while a look-up runs */
};

struct token_cache *token_cache_new(int64_t ahead_ms, void (*look_up)(void *owner), void *owner)
{
    struct token_cache *cache = g_new(struct token_cache, 1);
    *cache = (struct token_cache){ahead_ms, look_up, owner,
                                  .waiters = g_ptr_array_new_with_free_func(g_free)};
    return cache;
}

void token_cache_free(struct token_cache *cache)
{
    if (cache)
        g_ptr_array_unref(cache->waiters);
    g_free(cache);
}

bool token_cache_is_fresh(const struct token_cache *cache)
{
    return clock_now().mono_ms < cache->renew_ms;
}

void token_cache_get(struct token_cache *cache, token_use_fn use, void *arg)
{
    if (token_cache_is_fresh(cache)) {
        use(true, NULL, arg);
        return;
    }
    struct waiter waiter = {use, arg};
    g_ptr_array_add(cache->waiters, g_memdup2(&waiter, sizeof waiter));
    if (cache->waiters->len == 1)
        cache->look_up(cache->owner);
}

void token_cache_doubt(struct token_cache *cache, bool are_void)
{
    cache->renew_ms = 0;
    if (are_void)
        cache->expires_ms = 0;
}

/* Near their end a service may still hand out the same credentials, so it is asked at intervals. */
static void finish_look_up(struct token_cache *cache, const struct cloud_error *error,
                           int64_t now_ms)
{
    int64_t left_ms = cache->expires_ms - now_ms;
    bool usable = !error || left_ms > 0;
    int64_t wait_ms = left_ms > 0 ? MAX(left_ms - cache->ahead_ms, MIN(LOOK_AGAIN_MS, left_ms / 2))
                                  : LOOK_AGAIN_MS;
    cache->renew_ms = usable ? now_ms + wait_ms : 0;
    g_autoptr(GPtrArray) waiters = cache->waiters;
    cache->waiters = g_ptr_array_new_with_free_func(g_free);
    EACH (struct waiter, waiter, waiters)
        waiter->use(usable, error, waiter->arg);
}

void token_cache_renewed(struct token_cache *cache, int64_t life_ms)
{
    int64_t now_ms = clock_now().mono_ms;
    cache->expires_ms = now_ms + life_ms;
    finish_look_up(cache, NULL, now_ms);
}

void token_cache_failed(struct token_cache *cache, const struct cloud_error *error)
{
    finish_look_up(cache, error, clock_now().mono_ms);
}
