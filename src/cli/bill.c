#include "cli/bill.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/protocol.h"
#include "base/text.h"
#include "cli/bill_lines.h"
#include "cli/command.h"
#include "cli/table.h"

#define MICROS INT64_C(1000000)
#define MAX_CSV_CELL_BYTES 1024

struct bill {
    const char *by;
    enum bill_sharing sharing;
    struct figures overhead; /* what no job was charged for */
    bool has_payers;
    struct bill_lines *sums;
    const GArray *lines; /* this and the total are set once it is complete */
    struct bill_line total;
};

struct bill *bill_new(const char *by, enum bill_sharing sharing)
{
    if (!g_strv_contains((const char *[]){"job", "user", "account", "nodeset", NULL}, by))
        return NULL;
    struct bill *bill = g_new(struct bill, 1);
    *bill = (struct bill){by, sharing, .sums = bill_lines_new(), .total.key = "Total"};
    return bill;
}

void bill_free(struct bill *bill)
{
    if (bill)
        bill_lines_free(bill->sums);
    g_free(bill);
}

bool bill_needs_jobs(const struct bill *bill)
{
    return !g_str_equal(bill->by, "nodeset");
}

bool bill_is_by_job(const struct bill *bill)
{
    return g_str_equal(bill->by, "job");
}

bool bill_shares_overhead(const struct bill *bill)
{
    return bill->sharing != SHARE_NOTHING;
}

void bill_add(struct bill *bill, const json_t *charges)
{
    for (enum life_part part = 0; part < LIFE_PARTS; part++) {
        struct figures figures = {0};
        figures.part_micros[part] = protocol_get_integer(charges, life_part_name(part));
        if (!bill_needs_jobs(bill))
            bill_lines_charge(bill->sums, protocol_get_text(charges, "nodeset"), &figures);
        else if (part != LIFE_RUNNING)
            figures_add(&bill->overhead, &figures);
    }
    size_t i;
    const json_t *run;
    json_array_foreach (json_object_get(charges, "jobs"), i, run) {
        struct figures figures = figures_of_run(run);
        bill->has_payers |= figures_cost(&figures) > 0;
        if (json_object_get(run, "hidden"))
            bill_lines_charge(bill->sums, "(others)", &figures);
        else if (bill_is_by_job(bill))
            bill_lines_add_run(bill->sums, run);
        else
            bill_lines_charge(bill->sums, protocol_get_text(run, bill->by), &figures);
    }
}

/* The total follows the last. */
static const struct bill_line *line_at(const struct bill *bill, guint position)
{
    return position < bill->lines->len ? &g_array_index(bill->lines, struct bill_line, position)
                                       : &bill->total;
}

static void give_overhead_rows(struct bill *bill)
{
    for (enum life_part part = 0; part < LIFE_PARTS; part++) {
        struct figures figures = {0};
        figures.part_micros[part] = bill->overhead.part_micros[part];
        g_autofree char *key = g_strdup_printf("(%s)", life_part_name(part));
        bill_lines_charge(bill->sums, key, &figures);
    }
}

void bill_complete(struct bill *bill)
{
    bool spreads = bill->sharing == SHARE_ALL && bill->has_payers;
    if (!spreads)
        give_overhead_rows(bill);
    bill->lines = bill_lines_finish(bill->sums, spreads ? &bill->overhead : NULL);
    for (guint i = 0; i < bill->lines->len; i++)
        figures_add(&bill->total.figures, &line_at(bill, i)->figures);
}

static enum line_detail detail_count(const struct bill *bill)
{
    return bill_is_by_job(bill) ? LINE_DETAILS : 0;
}

static enum life_part part_count(const struct bill *bill, enum bill_figures figures)
{
    if (!bill_needs_jobs(bill))
        return LIFE_PARTS;
    return bill_shares_overhead(bill) && (figures & BILL_MONEY) ? LIFE_PARTS : 0;
}

/* Rounds the running sum rather than each figure, so that a column adds up as printed. */
static char *next_figure(int64_t *sum_micros, int64_t micros, int decimals)
{
    int64_t unit = MICROS;
    for (int i = 0; i < decimals; i++)
        unit /= 10;
    int64_t before = (*sum_micros + unit / 2) / unit;
    *sum_micros += micros;
    int64_t shown = ((*sum_micros + unit / 2) / unit - before) * unit;
    return g_strdup_printf("%" G_GINT64_FORMAT ".%0*" G_GINT64_FORMAT, shown / MICROS, decimals,
                           shown % MICROS / unit);
}

static int64_t microhours(int64_t ms)
{
    return (int64_t)((double)ms * MICROS / HOUR_MS + 0.5);
}

/* What is printed, and the sums of the rows so far in millionths. */
struct sheet {
    enum bill_figures figures;
    int decimals;
    int hour_decimals;
    int64_t parts[LIFE_PARTS];
    int64_t cost, gpu_hours, core_hours;
};

/* The key, the job's details or the parts of the cost, the cost, and the hours. */
static GPtrArray *cells_of(const struct bill *bill, const struct bill_line *line,
                           struct sheet *sheet)
{
    GPtrArray *cells = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(cells, g_strdup(line->key));
    for (enum line_detail i = 0; i < detail_count(bill); i++)
        g_ptr_array_add(cells, g_strdup(line->details[i]));
    for (enum life_part part = 0; part < part_count(bill, sheet->figures); part++)
        g_ptr_array_add(cells, next_figure(&sheet->parts[part], line->figures.part_micros[part],
                                           sheet->decimals));
    if (sheet->figures & BILL_MONEY)
        g_ptr_array_add(cells,
                        next_figure(&sheet->cost, figures_cost(&line->figures), sheet->decimals));
    if (sheet->figures & BILL_HOURS) {
        g_ptr_array_add(cells, next_figure(&sheet->gpu_hours, microhours(line->figures.gpu_ms),
                                           sheet->hour_decimals));
        g_ptr_array_add(cells, next_figure(&sheet->core_hours, microhours(line->figures.core_ms),
                                           sheet->hour_decimals));
    }
    return cells;
}

static GPtrArray *headings_of(const struct bill *bill, enum bill_figures figures, bool for_table)
{
    char *(*spell)(const char *, gssize) = for_table ? g_ascii_strup : g_ascii_strdown;
    GPtrArray *headings = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(headings, spell(bill->by, -1));
    for (enum line_detail i = 0; i < detail_count(bill); i++)
        g_ptr_array_add(headings, spell(line_detail_name(i), -1));
    for (enum life_part part = 0; part < part_count(bill, figures); part++)
        g_ptr_array_add(headings, spell(life_part_name(part), -1));
    if (figures & BILL_MONEY)
        g_ptr_array_add(headings, spell("cost", -1));
    if (figures & BILL_HOURS) {
        g_ptr_array_add(headings, g_strdup(for_table ? "GPU-HOURS" : "gpu_hours"));
        g_ptr_array_add(headings, g_strdup(for_table ? "CORE-HOURS" : "core_hours"));
    }
    return headings;
}

static int decimals_for(int64_t total_millionths)
{
    return total_millionths < 10 * MICROS ? 4 : 2;
}

static void print_table_row(struct table *table, const char *const *cells)
{
    table_add_row(table, cells);
    table_flush(table);
}

static void each_table_row(const struct bill *bill, enum bill_figures figures, struct table *table,
                           void (*take)(struct table *table, const char *const *cells))
{
    struct sheet of_total = {figures, decimals_for(figures_cost(&bill->total.figures)),
                             decimals_for(microhours(bill->total.figures.core_ms))};
    struct sheet of_rows = of_total;
    for (guint i = 0; i <= bill->lines->len; i++) {
        g_autoptr(GPtrArray) cells =
            cells_of(bill, line_at(bill, i), i < bill->lines->len ? &of_rows : &of_total);
        take(table, (const char **)cells->pdata);
    }
}

void bill_print_table(const struct bill *bill, enum bill_figures figures)
{
    g_autoptr(GPtrArray) headings = headings_of(bill, figures, true);
    g_ptr_array_add(headings, NULL);
    struct table *table = table_new((const char **)headings->pdata);
    each_table_row(bill, figures, table, table_fit_row);
    each_table_row(bill, figures, table, print_table_row);
    table_free(table);
}

static void print_csv_row(const GPtrArray *cells)
{
    for (guint i = 0; i < cells->len; i++) {
        g_autofree char *cell = text_csv_cell(cells->pdata[i], MAX_CSV_CELL_BYTES);
        printf("%s%c", cell, i + 1 < cells->len ? ',' : '\n');
    }
}

void bill_print_csv(const struct bill *bill, enum bill_figures figures)
{
    g_autoptr(GPtrArray) headings = headings_of(bill, figures, false);
    print_csv_row(headings);
    for (guint i = 0; i < bill->lines->len; i++) {
        g_autoptr(GPtrArray) cells =
            cells_of(bill, line_at(bill, i), &(struct sheet){figures, 6, 6});
        print_csv_row(cells);
    }
}

static void add_money(json_t *object, const char *sum_key, const struct bill_line *line)
{
    json_object_set_new(object, sum_key, protocol_money(figures_cost(&line->figures)));
    for (enum life_part part = 0; part < LIFE_PARTS; part++)
        json_object_set_new(object, life_part_name(part),
                            protocol_money(line->figures.part_micros[part]));
}

static void add_hours(json_t *object, const struct bill *bill, const struct bill_line *line)
{
    if (!bill_needs_jobs(bill))
        return;
    json_object_set_new(object, "gpu_hours",
                        json_real((double)microhours(line->figures.gpu_ms) / MICROS));
    json_object_set_new(object, "core_hours",
                        json_real((double)microhours(line->figures.core_ms) / MICROS));
}

static json_t *row_at(size_t position, const void *arg)
{
    const struct bill *bill = arg;
    const struct bill_line *line = line_at(bill, position);
    json_t *row = json_pack("{s:s}", "key", line->key);
    for (enum line_detail i = 0; i < detail_count(bill); i++)
        json_object_set_new(row, line_detail_name(i), protocol_text(line->details[i]));
    if (detail_count(bill))
        json_object_set_new(row, "started", protocol_time(line->start_s * SECOND_MS));
    add_money(row, "cost", line);
    add_hours(row, bill, line);
    return row;
}

void bill_print_json(const struct bill *bill, json_t *object)
{
    json_object_set_new(object, "by", json_string(bill->by));
    add_money(object, "total", &bill->total);
    add_hours(object, bill, &bill->total);
    command_print_json_list(object, "rows", bill->lines->len, row_at, bill);
}
