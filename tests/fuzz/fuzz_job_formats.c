/* The text is a format of squeue's, in both notations, and the pattern of a job's output. A line
 * is at least as wide as its cells, and a file's path is absolute. */
#include "cli/slurm_path/cells.h"
#include "contract/output.h"
#include "support.h"

static char *value_of(const void *subject, int field)
{
    return field ? g_strdup(subject) : NULL;
}

static void check_format(const char *format, bool by_name)
{
    static const struct column columns[] = {
        {'i', "JobID", "JOBID", 1}, {'j', "Name", "NAME", 1}, {0, "Gres", "GRES", 0, "N/A"}, {0}};
    struct error err = {0};
    g_autoptr(GArray) cells = cells_parse(format, by_name, columns, &err);
    if (!cells) {
        g_assert(*err.text);
        return;
    }
    size_t width = 0;
    for (guint i = 0; i < cells->len; i++) {
        const struct cell *cell = &g_array_index(cells, struct cell, i);
        g_assert(cell->width >= 0 && cell->width <= MAX_CELL_WIDTH);
        width += cell->width;
    }
    g_autofree char *titles = cells_format(cells, NULL, NULL);
    g_autofree char *line = cells_format(cells, value_of, "déjà vu");
    g_assert(strlen(titles) >= width && strlen(line) >= width);
}

static void check_pattern(const char *pattern, char *sbatch)
{
    struct submission_row row = {
        .id = 7, .count = 20, .name = "fit", .user = "ann", .directory = "/home", .sbatch = sbatch};
    g_autofree char *path = output_expand(&row, pattern, 3);
    g_assert(*path == '/');
    g_assert(strchr(pattern, '%') || output_pattern_is_shared(&row, pattern));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = fuzz_text(fuzz_span(data, size));
    check_format(text, false);
    check_format(text, true);
    check_pattern(text, "{}");
    if (output_check(text, NULL) == 0)
        check_pattern(text, NULL);
    return 0;
}
