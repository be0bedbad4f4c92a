#include "cli/bill.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/each.h"
#include "base/protocol.h"
#include "base/text.h"
#include "capacity/ledger.h"
#include "cli/job_runs.h"
#include "cli/table.h"

#define MICROS INT64_C(1000000)
#define MAX_CSV_CELL_BYTES 1024

static const char *const job_details[] = {"name", "user", "account"};
#define DETAILS G_N_ELEMENTS(job_details)

struct line {
    char *key;
    char *details[DETAILS];
    int64_t start_s; /* of a job's first run in the report */
    int64_t part_micros[LIFE_PARTS];
    int64_t micros;
    struct held_time held;
};

struct bill {
    const char *by;
    GPtrArray *lines;
    GHashTable *by_key;    /* those lines that are no one job's */
    struct job_runs *runs; /* in a report by job, until it is complete */
    struct line total;
};

static void line_free(void *data)
{
    struct line *line = data;
    for (size_t i = 0; i < DETAILS; i++)
        g_free(line->details[i]);
    g_free(line->key);
    g_free(line);
}

struct bill *bill_new(const char *by)
{
    if (!g_strv_contains((const char *[]){"job", "user", "account", "nodeset", NULL}, by))
        return NULL;
    struct bill *bill = g_new0(struct bill, 1);
    bill->by = by;
    bill->lines = g_ptr_array_new_with_free_func(line_free);
    bill->by_key = g_hash_table_new(g_str_hash, g_str_equal);
    bill->runs = g_str_equal(by, "job") ? job_runs_new() : NULL;
    bill->total.key = "Total";
    return bill;
}

void bill_free(struct bill *bill)
{
    if (!bill)
        return;
    g_hash_table_unref(bill->by_key);
    g_ptr_array_unref(bill->lines);
    job_runs_free(bill->runs);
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

static struct line *add_line(struct bill *bill, const char *key)
{
    struct line *line = g_new0(struct line, 1);
    line->key = g_strdup(key ? key : "(none)");
    g_ptr_array_add(bill->lines, line);
    return line;
}

static void charge_line(struct bill *bill, struct line *line, enum life_part part, int64_t micros,
                        struct held_time held)
{
    held_time_add(&line->held, held);
    held_time_add(&bill->total.held, held);
    line->micros += micros;
    line->part_micros[part] += micros;
    bill->total.micros += micros;
    bill->total.part_micros[part] += micros;
}

static void charge(struct bill *bill, const char *key, enum life_part part, int64_t micros,
                   struct held_time held)
{
    if (micros <= 0 && held.core_ms <= 0)
        return;
    struct line *line = g_hash_table_lookup(bill->by_key, key ? key : "(none)");
    if (!line) {
        line = add_line(bill, key);
        g_hash_table_insert(bill->by_key, line->key, line);
    }
    charge_line(bill, line, part, micros, held);
}

void bill_add(struct bill *bill, const json_t *charges)
{
    for (enum life_part part = 0; part < LIFE_PARTS; part++) {
        int64_t micros = protocol_get_integer(charges, life_part_name(part));
        g_autofree char *overhead = g_strdup_printf("(%s)", life_part_name(part));
        if (!bill_needs_jobs(bill))
            charge(bill, protocol_get_text(charges, "nodeset"), part, micros,
                   (struct held_time){0});
        else if (part != LIFE_RUNNING)
            charge(bill, overhead, part, micros, (struct held_time){0});
    }
    size_t i;
    const json_t *job;
    json_array_foreach (json_object_get(charges, "jobs"), i, job) {
        bool hidden = json_object_get(job, "hidden") != NULL;
        if (bill->runs && !hidden)
            job_runs_add(bill->runs, job);
        else
            charge(bill, hidden ? "(others)" : protocol_get_text(job, bill->by), LIFE_RUNNING,
                   protocol_get_integer(job, "micros"), held_time_of(job));
    }
}

static int line_compare(const void *a, const void *b)
{
    const struct line *first = *(struct line *const *)a;
    const struct line *second = *(struct line *const *)b;
    if (first->micros != second->micros)
        return first->micros > second->micros ? -1 : 1;
    if (first->held.gpu_ms != second->held.gpu_ms)
        return first->held.gpu_ms > second->held.gpu_ms ? -1 : 1;
    if (first->held.core_ms != second->held.core_ms)
        return first->held.core_ms > second->held.core_ms ? -1 : 1;
    int order = g_strcmp0(first->key, second->key);
    return order ? order : (first->start_s > second->start_s) - (first->start_s < second->start_s);
}

void bill_complete(struct bill *bill)
{
    g_autoptr(GArray) jobs = bill->runs ? job_runs_total(bill->runs) : NULL;
    for (guint i = 0; jobs && i < jobs->len; i++) {
        const struct job_run *job = &g_array_index(jobs, struct job_run, i);
        const char *details[DETAILS] = {job->name, job->user, job->account};
        struct line *line = add_line(bill, job->job);
        for (size_t k = 0; k < DETAILS; k++)
            line->details[k] = g_strdup(details[k]);
        line->start_s = job->start_s;
        charge_line(bill, line, LIFE_RUNNING, job->micros, job->held);
    }
    g_clear_pointer(&bill->runs, job_runs_free);
    g_ptr_array_sort(bill->lines, line_compare);
}

static size_t detail_count(const struct bill *bill)
{
    return bill_is_by_job(bill) ? DETAILS : 0;
}

static enum life_part part_count(const struct bill *bill)
{
    return bill_needs_jobs(bill) ? 0 : LIFE_PARTS;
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
static GPtrArray *cells_of(const struct bill *bill, const struct line *line, struct sheet *sheet)
{
    GPtrArray *cells = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(cells, g_strdup(line->key));
    for (size_t i = 0; i < detail_count(bill); i++)
        g_ptr_array_add(cells, g_strdup(line->details[i]));
    for (enum life_part part = 0; part < part_count(bill); part++)
        g_ptr_array_add(cells,
                        next_figure(&sheet->parts[part], line->part_micros[part], sheet->decimals));
    if (sheet->figures & BILL_MONEY)
        g_ptr_array_add(cells, next_figure(&sheet->cost, line->micros, sheet->decimals));
    if (sheet->figures & BILL_HOURS) {
        g_ptr_array_add(cells, next_figure(&sheet->gpu_hours, microhours(line->held.gpu_ms),
                                           sheet->hour_decimals));
        g_ptr_array_add(cells, next_figure(&sheet->core_hours, microhours(line->held.core_ms),
                                           sheet->hour_decimals));
    }
    return cells;
}

static GPtrArray *headings_of(const struct bill *bill, enum bill_figures figures, bool for_table)
{
    char *(*spell)(const char *, gssize) = for_table ? g_ascii_strup : g_ascii_strdown;
    GPtrArray *headings = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(headings, spell(bill->by, -1));
    for (size_t i = 0; i < detail_count(bill); i++)
        g_ptr_array_add(headings, spell(job_details[i], -1));
    for (enum life_part part = 0; part < part_count(bill); part++)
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

void bill_print_table(const struct bill *bill, enum bill_figures figures)
{
    g_autoptr(GPtrArray) headings = headings_of(bill, figures, true);
    g_ptr_array_add(headings, NULL);
    struct table *table = table_new((const char **)headings->pdata);
    struct sheet of_total = {figures, decimals_for(bill->total.micros),
                             decimals_for(microhours(bill->total.held.core_ms))};
    struct sheet of_rows = of_total;
    EACH (const struct line, line, bill->lines) {
        g_autoptr(GPtrArray) cells = cells_of(bill, line, &of_rows);
        table_add_row(table, (const char **)cells->pdata);
    }
    g_autoptr(GPtrArray) total = cells_of(bill, &bill->total, &of_total);
    table_add_row(table, (const char **)total->pdata);
    table_print(table);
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
    EACH (const struct line, line, bill->lines) {
        g_autoptr(GPtrArray) cells = cells_of(bill, line, &(struct sheet){figures, 6, 6});
        print_csv_row(cells);
    }
}

static void add_money(json_t *object, const char *sum_key, const struct line *line)
{
    json_object_set_new(object, sum_key, protocol_money(line->micros));
    for (enum life_part part = 0; part < LIFE_PARTS; part++)
        json_object_set_new(object, life_part_name(part), protocol_money(line->part_micros[part]));
}

static void add_hours(json_t *object, const struct bill *bill, const struct line *line)
{
    if (!bill_needs_jobs(bill))
        return;
    json_object_set_new(object, "gpu_hours",
                        json_real((double)microhours(line->held.gpu_ms) / MICROS));
    json_object_set_new(object, "core_hours",
                        json_real((double)microhours(line->held.core_ms) / MICROS));
}

void bill_to_json(const struct bill *bill, json_t *object)
{
    json_t *rows = json_array();
    EACH (const struct line, line, bill->lines) {
        json_t *row = json_pack("{s:s}", "key", line->key);
        for (size_t i = 0; i < detail_count(bill); i++)
            json_object_set_new(row, job_details[i], protocol_text(line->details[i]));
        if (detail_count(bill))
            json_object_set_new(row, "started", protocol_time(line->start_s * SECOND_MS));
        add_money(row, "cost", line);
        add_hours(row, bill, line);
        json_array_append_new(rows, row);
    }
    json_object_set_new(object, "by", json_string(bill->by));
    add_money(object, "total", &bill->total);
    add_hours(object, bill, &bill->total);
    json_object_set_new(object, "rows", rows);
}
