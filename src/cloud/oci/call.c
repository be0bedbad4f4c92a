#include "cloud/oci/call.h"

#include <string.h>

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

static void on_page(const struct oci_response *response, void *arg)
{
    struct oci_call *call = arg;
    bool readable = json_is_array(response->json);
    for (size_t i = 0; i < json_array_size(response->json); i++)
        readable &= call->pages.take(call, json_array_get(response->json, i));
    if (readable)
        paging_turn(&call->pages.paging, NULL,
                    g_hash_table_lookup(response->headers, "opc-next-page"));
    else
        paging_turn(&call->pages.paging, response->error ? response->error : oci_malformed(), NULL);
}

static void ask_for_page(void *arg, const char *page)
{
    struct oci_call *call = arg;
    g_autofree char *path = oci_query(call->pages.path, "page", page, NULL);
    oci_client_send(call->client, &(struct oci_request){"GET", path}, on_page, call);
}

static void after_pages(void *arg, const struct cloud_error *error)
{
    struct oci_call *call = arg;
    call->pages.then(call, error);
}

void oci_call_pages(struct oci_call *call, const char *path, oci_take_fn take, oci_outcome_fn then)
{
    g_free(call->pages.path);
    call->pages.path = g_strdup(path);
    call->pages.take = take;
    call->pages.then = then;
    paging_begin(&call->pages.paging, (struct paging){ask_for_page, after_pages, call});
}

static bool start_item(void *arg, guint index)
{
    struct oci_call *call = arg;
    return call->start_item(call, index);
}

static void after_items(void *arg)
{
    struct oci_call *call = arg;
    call->after_items(call);
}

void oci_call_items(struct oci_call *call, guint count, oci_start_fn start, oci_step_fn then)
{
    call->start_item = start;
    call->after_items = then;
    fan_out_begin(&call->items, (struct fan_out){count, MAX_ITEMS_IN_FLIGHT, start_item,
                                                 after_items, call, call->deadline_ms});
}

void oci_call_item_done(struct oci_call *call)
{
    fan_out_item_done(&call->items);
}
