#include "cloud/oci/call.h"

#include <string.h>

#define MAX_PAGES 1000
#define MAX_ITEMS_IN_FLIGHT 8

void oci_call_finish(struct oci_call *call, const struct cloud_error *error)
{
    oci_error_keep(call->reply, error);
    call_finish(call->base);
}

void oci_call_get(struct oci_call *call, const char *collection, const char *id, guint index,
                  oci_response_fn done)
{
    g_autofree char *escaped = g_uri_escape_string(id, NULL, FALSE);
    g_autofree char *path = g_strconcat(collection, "/", escaped, NULL);
    oci_client_send(call->client, &(struct oci_request){"GET", path, .index = index}, done, call);
}

char *oci_query(const char *collection, ...)
{
    GString *path = g_string_new(collection);
    va_list pairs;
    va_start(pairs, collection);
    for (const char *name; (name = va_arg(pairs, const char *));) {
        const char *value = va_arg(pairs, const char *);
        if (!value)
            continue;
        g_string_append_printf(path, "%c%s=", strchr(path->str, '?') ? '&' : '?', name);
        g_string_append_uri_escaped(path, value, NULL, FALSE);
    }
    va_end(pairs);
    return g_string_free(path, FALSE);
}

static void ask_for_page(struct oci_call *call, const char *page);

static void on_page(const struct oci_response *response, void *arg)
{
    static const struct cloud_error endless = {CAUSE_CLOUD_ERROR, .code = "TooManyPages",
                                               .message = "the listing does not end"};
    struct oci_call *call = arg;
    bool readable = json_is_array(response->json);
    for (size_t i = 0; i < json_array_size(response->json); i++)
        readable &= call->pages.take(call, json_array_get(response->json, i));
    if (!readable) {
        call->pages.then(call, response->error ? response->error : oci_malformed());
        return;
    }
    const char *next = g_hash_table_lookup(response->headers, "opc-next-page");
    if (!next || !*next)
        call->pages.then(call, NULL);
    else if (++call->pages.count == MAX_PAGES)
        call->pages.then(call, &endless);
    else
        ask_for_page(call, next);
}

static void ask_for_page(struct oci_call *call, const char *page)
{
    g_autofree char *path = oci_query(call->pages.path, "page", page, NULL);
    oci_client_send(call->client, &(struct oci_request){"GET", path}, on_page, call);
}

void oci_call_pages(struct oci_call *call, const char *path, oci_take_fn take, oci_outcome_fn then)
{
    g_free(call->pages.path);
    call->pages.path = g_strdup(path);
    call->pages.count = 0;
    call->pages.take = take;
    call->pages.then = then;
    ask_for_page(call, NULL);
}

static void start_items(struct oci_call *call)
{
    /* However late it is, the first few go, so that a repeated call gets somewhere. */
    bool late = call->items.next > 0 && clock_now().mono_ms >= call->deadline_ms;
    while (!call->items.halted && !late && call->items.next < call->items.count &&
           call->items.in_flight < MAX_ITEMS_IN_FLIGHT)
        call->items.in_flight += call->items.start(call, call->items.next++);
    if (call->items.in_flight == 0)
        call->items.then(call);
}

void oci_call_items(struct oci_call *call, guint count, oci_start_fn start, oci_step_fn then)
{
    call->items.count = count;
    call->items.next = 0;
    call->items.halted = false;
    call->items.start = start;
    call->items.then = then;
    start_items(call);
}

void oci_call_item_done(struct oci_call *call)
{
    call->items.in_flight--;
    start_items(call);
}
