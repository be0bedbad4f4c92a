#include "cli/bill_lines.h"

#include <string.h>

#include "base/protocol.h"

#define TEXT_BLOCK_BYTES 65536

struct bill_lines {
    GArray *runs;      /* a line for each; in the end, all the lines */
    GHashTable *keyed; /* the lines that are no one job's */
    GStringChunk *texts;
};

struct figures figures_of_run(const json_t *run)
{
    struct figures figures = {.gpu_ms = protocol_get_integer(run, "gpu_ms"),
                              .core_ms = protocol_get_integer(run, "core_ms")};
    for (enum life_part part = 0; part < LIFE_PARTS; part++)
        figures.part_micros[part] =
            protocol_get_integer(run, part == LIFE_RUNNING ? "micros" : life_part_name(part));
    return figures;
}

void figures_add(struct figures *sum, const struct figures *more)
{
    for (enum life_part part = 0; part < LIFE_PARTS; part++)
        sum->part_micros[part] += more->part_micros[part];
    sum->gpu_ms += more->gpu_ms;
    sum->core_ms += more->core_ms;
}

int64_t figures_cost(const struct figures *figures)
{
    int64_t micros = 0;
    for (enum life_part part = 0; part < LIFE_PARTS; part++)
        micros += figures->part_micros[part];
    return micros;
}

const char *line_detail_name(enum line_detail detail)
{
    static const char *const names[LINE_DETAILS] = {"name", "user", "account"};
    return names[detail];
}

struct bill_lines *bill_lines_new(void)
{
    struct bill_lines *lines = g_new(struct bill_lines, 1);
    *lines = (struct bill_lines){g_array_new(FALSE, FALSE, sizeof(struct bill_line)),
                                 g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free),
                                 g_string_chunk_new(TEXT_BLOCK_BYTES)};
    return lines;
}

void bill_lines_free(struct bill_lines *lines)
{
    g_array_unref(lines->runs);
    g_hash_table_unref(lines->keyed);
    g_string_chunk_free(lines->texts);
    g_free(lines);
}

static const char *key_or_none(const char *key)
{
    return key ? key : "(none)";
}

void bill_lines_charge(struct bill_lines *lines, const char *key, const struct figures *figures)
{
    if (figures_cost(figures) <= 0 && figures->core_ms <= 0)
        return;
    struct bill_line *line = g_hash_table_lookup(lines->keyed, key_or_none(key));
    if (!line) {
        line = g_new0(struct bill_line, 1);
        line->key = g_string_chunk_insert(lines->texts, key_or_none(key));
        g_hash_table_insert(lines->keyed, (char *)line->key, line);
    }
    figures_add(&line->figures, figures);
}

void bill_lines_add_run(struct bill_lines *lines, const json_t *run)
{
    const json_t *restarts = json_object_get(run, "restarts");
    struct bill_line line = {
        g_string_chunk_insert(lines->texts, key_or_none(protocol_get_text(run, "job"))),
        .start_s = protocol_get_integer(run, "start_s"),
        .restarts = json_is_integer(restarts) ? (int)json_integer_value(restarts) : -1,
        .figures = figures_of_run(run),
    };
    for (enum line_detail detail = 0; detail < LINE_DETAILS; detail++) {
        const char *text = protocol_get_text(run, line_detail_name(detail));
        line.details[detail] = text ? g_string_chunk_insert_const(lines->texts, text) : NULL;
    }
    g_array_append_val(lines->runs, line);
}

static int compare_numbers(int64_t first, int64_t second)
{
    return (first > second) - (first < second);
}

static int compare_keys(const void *a, const void *b)
{
    const struct bill_line *first = a, *second = b;
    int order = strcmp(first->key, second->key);
    return order ? order : compare_numbers(first->start_s, second->start_s);
}

static int compare_costs(const void *a, const void *b)
{
    const struct figures *first = &((const struct bill_line *)a)->figures;
    const struct figures *second = &((const struct bill_line *)b)->figures;
    int order = compare_numbers(figures_cost(second), figures_cost(first));
    order = order ? order : compare_numbers(second->gpu_ms, first->gpu_ms);
    order = order ? order : compare_numbers(second->core_ms, first->core_ms);
    return order ? order : compare_keys(a, b);
}

/* A requeued job keeps its number, but so does another that Slurm gives the number again. Each
 * requeue raises the count of restarts. Equal details are one pointer here. */
static bool is_same_job(const struct bill_line *earlier, const struct bill_line *later)
{
    if (!g_str_equal(earlier->key, later->key))
        return false;
    return earlier->start_s == later->start_s ||
           (earlier->details[LINE_USER] == later->details[LINE_USER] &&
            earlier->details[LINE_NAME] == later->details[LINE_NAME] &&
            (later->restarts < 0 || later->restarts > MAX(earlier->restarts, 0)));
}

static void merge_runs(GArray *runs)
{
    g_array_sort(runs, compare_keys);
    struct bill_line *all = (struct bill_line *)(void *)runs->data, previous = {0};
    guint jobs = 0;
    for (guint i = 0; i < runs->len; i++) {
        bool is_same = i > 0 && is_same_job(&previous, &all[i]);
        previous = all[i];
        if (is_same)
            figures_add(&all[jobs - 1].figures, &previous.figures);
        else
            all[jobs++] = previous;
    }
    g_array_set_size(runs, jobs);
}

/* Each line takes its share of what is left, so that rounding loses nothing. */
static void spread(GArray *lines, struct figures rest)
{
    int64_t costs = 0;
    for (guint i = 0; i < lines->len; i++)
        costs += figures_cost(&g_array_index(lines, struct bill_line, i).figures);
    for (guint i = 0; costs > 0; i++) {
        struct figures *figures = &g_array_index(lines, struct bill_line, i).figures;
        int64_t cost = figures_cost(figures);
        for (enum life_part part = 0; part < LIFE_PARTS; part++) {
            __extension__ int64_t own = (int64_t)((__int128)rest.part_micros[part] * cost / costs);
            figures->part_micros[part] += own;
            rest.part_micros[part] -= own;
        }
        costs -= cost;
    }
}

const GArray *bill_lines_finish(struct bill_lines *lines, const struct figures *rest)
{
    merge_runs(lines->runs);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, lines->keyed);
    for (void *line; g_hash_table_iter_next(&iterator, NULL, &line);)
        g_array_append_vals(lines->runs, line, 1);
    if (rest)
        spread(lines->runs, *rest);
    g_array_sort(lines->runs, compare_costs);
    return lines->runs;
}
