/* The prices of Linux with no licence on shared hosts, in US dollars. */
#include <string.h>

#include "base/each.h"
#include "base/json_text.h"
#include "base/protocol.h"
#include "cloud/ec2/form.h"
#include "cloud/ec2/lookup.h"

/* AWS lists what it does not sell at 0. */
static int64_t parse_price(const char *text)
{
    char *end;
    double amount = g_ascii_strtod(text ? text : "", &end);
    return amount > 0 && !*end ? price_from_amount(amount) : PRICE_UNSET;
}

static const char *current_type(const struct ec2_call *call)
{
    const struct ec2_lookup *lookup = call->state;
    return lookup->types->pdata[lookup->next];
}

static int64_t on_demand_price(const json_t *product)
{
    int64_t most = PRICE_UNSET;
    const char *key;
    json_t *term, *dimension;
    json_object_foreach (json_object_get(json_object_get(product, "terms"), "OnDemand"), key,
                         term) {
        json_object_foreach (json_object_get(term, "priceDimensions"), key, dimension) {
            int64_t price =
                parse_price(protocol_get_text(json_object_get(dimension, "pricePerUnit"), "USD"));
            most = MAX(most, price);
        }
    }
    return most;
}

/* Each product is JSON inside a string. */
static void on_products(struct cloud_reply *outcome, struct ec2_response *response, void *arg)
{
    struct ec2_call *call = arg;
    size_t index;
    json_t *text;
    json_array_foreach (json_object_get(response->json, "PriceList"), index, text) {
        json_auto_t *product =
            json_is_string(text)
                ? json_text_parse(span_of(json_string_value(text)), JSON_PAGE_VALUES, NULL)
                : NULL;
        int64_t price = on_demand_price(product);
        if (price != PRICE_UNSET)
            cloud_prices_add(call->reply->prices, current_type(call), NULL, price);
    }
    paging_turn(&call->pages.paging, outcome->error.cause ? &outcome->error : NULL,
                protocol_get_text(response->json, "NextToken"));
}

static void ask_products(void *arg, const char *token)
{
    struct ec2_call *call = arg;
    bool metal = strstr(current_type(call), ".metal");
    const char *const terms[][2] = {
        {"instanceType", current_type(call)},
        {"regionCode", call->request->cloud->region},
        {"operatingSystem", "Linux"},
        {"preInstalledSw", "NA"},
        {"capacitystatus", "Used"},
        {"marketoption", "OnDemand"},
        {"tenancy", metal ? "Dedicated" : "Shared"},
        {"productFamily", metal ? "Compute Instance (bare metal)" : "Compute Instance"},
    };
    json_t *filters = json_array();
    for (size_t i = 0; i < G_N_ELEMENTS(terms); i++)
        json_array_append_new(filters, json_pack("{ss ss ss}", "Type", "TERM_MATCH", "Field",
                                                 terms[i][0], "Value", terms[i][1]));
    ec2_client_send_json(call->client, AWS_PRICING, "GetProducts",
                         json_pack("{ss so si ss*}", "ServiceCode", "AmazonEC2", "Filters", filters,
                                   "MaxResults", 100, "NextToken", token),
                         on_products, call);
}

static void ask_next_type(struct ec2_call *call, const struct cloud_error *error);

static void after_products(void *arg, const struct cloud_error *error)
{
    struct ec2_call *call = arg;
    ((struct ec2_lookup *)call->state)->next++;
    ask_next_type(call, error);
}

static void ask_next_type(struct ec2_call *call, const struct cloud_error *error)
{
    const struct ec2_lookup *lookup = call->state;
    if (error || lookup->next == lookup->types->len)
        ec2_call_end(call, error);
    else
        paging_begin(&call->pages.paging, (struct paging){ask_products, after_products, call});
}

void ec2_call_list_prices(struct ec2_call *call)
{
    ec2_lookup_begin(call, false, ask_next_type);
}

static char *key_of(const char *type, const char *zone)
{
    return g_strconcat(type, " ", zone, NULL);
}

/* "TYPE ZONE" -> its newest row. */
static GHashTable *rows_in_force(const struct ec2_lookup *lookup)
{
    GHashTable *rows = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    EACH (struct ec2_record, row, lookup->records) {
        if (!row->facts[FACT_TYPE] || !row->facts[FACT_ZONE] ||
            parse_price(row->facts[FACT_PRICE]) == PRICE_UNSET)
            continue;
        g_autofree char *key = key_of(row->facts[FACT_TYPE], row->facts[FACT_ZONE]);
        const struct ec2_record *kept = g_hash_table_lookup(rows, key);
        if (!kept || ec2_record_time_ms(row, FACT_TIME) > ec2_record_time_ms(kept, FACT_TIME))
            g_hash_table_insert(rows, g_steal_pointer(&key), row);
    }
    return rows;
}

/* In `zone`, or with NULL the highest in any. */
static int64_t spot_price(GHashTable *rows, const char *type, const char *zone)
{
    const struct ec2_record *row;
    if (zone) {
        g_autofree char *key = key_of(type, zone);
        row = g_hash_table_lookup(rows, key);
        return row ? parse_price(row->facts[FACT_PRICE]) : PRICE_UNSET;
    }
    int64_t most = PRICE_UNSET;
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, rows);
    while (g_hash_table_iter_next(&iter, NULL, (void **)&row)) {
        if (strcmp(row->facts[FACT_TYPE], type) == 0)
            most = MAX(most, parse_price(row->facts[FACT_PRICE]));
    }
    return most;
}

static void tell_spot_prices(struct ec2_call *call, const struct cloud_error *error)
{
    const struct ec2_lookup *lookup = call->state;
    if (error && error->cause != CAUSE_AUTH) {
        ec2_call_end(call, error);
        return;
    }
    g_autoptr(GHashTable) rows = rows_in_force(lookup);
    EACH (const char, type, lookup->types) {
        for (guint i = 0; i < MAX(lookup->subnets->len, 1); i++) {
            const char *subnet = lookup->subnets->len ? lookup->subnets->pdata[i] : NULL;
            int64_t price =
                spot_price(rows, type, subnet ? g_hash_table_lookup(lookup->zones, subnet) : NULL);
            if (price != PRICE_UNSET)
                cloud_prices_add(call->reply->prices, type, subnet, price);
        }
    }
    ec2_call_finish(call);
}

static void on_history(struct ec2_call *call, const struct cloud_error *error)
{
    if (error)
        ec2_call_end(call, error);
    else
        ec2_lookup_zones(call, tell_spot_prices);
}

/* A template that may not be read only leaves the zone unknown. */
static void ask_history(struct ec2_call *call, const struct cloud_error *error)
{
    if (error && error->cause != CAUSE_AUTH) {
        ec2_call_end(call, error);
        return;
    }
    g_autofree char *now = clock_rfc3339(clock_now().wall_ms);
    GString *form = ec2_form_new("DescribeSpotPriceHistory");
    ec2_form_add_list(form, "InstanceType", ((struct ec2_lookup *)call->state)->types);
    ec2_form_add(form, "ProductDescription.1", "Linux/UNIX");
    ec2_form_add(form, "ProductDescription.2", "Linux/UNIX (Amazon VPC)");
    ec2_form_add(form, "StartTime", now);
    ec2_form_add(form, "MaxResults", "1000");
    ec2_call_pages(call, "DescribeSpotPriceHistory", form, ec2_lookup_take, on_history);
}

void ec2_call_spot_prices(struct ec2_call *call)
{
    ec2_lookup_begin(call, call->request->pool->subnets->len == 0, ask_history);
}
