/* Each point is the exact mean over its slice of time, so the picture's size is fixed. */
#include "sim/trace/plot.h"

#include <math.h>

#include "base/each.h"
#include "sim/trace/svg.h"

#define SLICES 220
#define LEFT SVG_LEFT
#define WIDTH (4 * SLICES)
#define RIGHT 30
#define TOP 80
#define HEIGHT 170
#define PANEL_STEP (HEIGHT + 60)
#define LEGEND_STEP 130

enum panel { PANEL_CPUS, PANEL_GPUS, PANEL_WAITING, PANELS };

static const char *const headings[PANELS] = {"CPUs in use (%)", "GPUs in use (%)", "Jobs waiting"};
/* By policy. They stay apart for colour-blind readers. */
static const char *const colours[] = {"#d55e00", "#0072b2", "#009e73", "#cc79a7"};

struct series {
    enum queue_policy policy;
    double means[PANELS][SLICES + 1]; /* at first, each slice's rise over the one before */
};

struct plot {
    FILE *out;
    double span_s;
    GPtrArray *series;
};

/* The value rises by `amount` at that position, counted in slices. */
static void add_rise(double *rises, double position, double amount)
{
    if (position >= SLICES)
        return;
    int slice = (int)position;
    rises[slice] += amount * (slice + 1 - position);
    rises[slice + 1] += amount * (position - slice);
}

static struct series *series_of(const struct trace *trace, const struct replay_machine *machine,
                                const struct replay *replay, double span_s)
{
    struct series *series = g_new0(struct series, 1);
    series->policy = replay->policy;
    const struct trace_job *jobs = (const struct trace_job *)trace->jobs->data;
    double scale = SLICES / span_s;
    for (guint i = 0; i < trace->jobs->len; i++) {
        struct replay_share share = replay_share_of(machine, &jobs[i]);
        double percent = 100.0 * share.nodes / machine->nodes;
        double amounts[PANELS] = {percent * share.cpus / machine->cpus,
                                  percent * share.gpus / MAX(machine->gpus, 1), 1};
        int64_t start_s = replay->starts_s[i];
        for (int panel = 0; panel < PANELS; panel++) {
            int64_t from_s = panel == PANEL_WAITING ? jobs[i].submit_s : start_s;
            int64_t to_s = panel == PANEL_WAITING ? start_s : start_s + jobs[i].run_s;
            add_rise(series->means[panel], (double)(from_s - jobs->submit_s) * scale,
                     amounts[panel]);
            add_rise(series->means[panel], (double)(to_s - jobs->submit_s) * scale,
                     -amounts[panel]);
        }
    }
    for (int panel = 0; panel < PANELS; panel++) {
        for (int slice = 1; slice < SLICES; slice++)
            series->means[panel][slice] += series->means[panel][slice - 1];
    }
    return series;
}

static void write_tick(FILE *out, double x, double y, const char *anchor, double value)
{
    fprintf(out, "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"%s\">%.0f</text>\n", x, y, anchor,
            value);
}

static void write_time_axis(const struct plot *plot, int bottom, bool named)
{
    struct svg_time_unit unit = svg_time_unit(plot->span_s);
    double range = plot->span_s / unit.s;
    double step = svg_round_step(range, 10);
    for (int tick = 0; tick * step <= range; tick++) {
        double x = LEFT + WIDTH * tick * step / range;
        fprintf(plot->out, "<path d=\"M%.1f %dv5\" stroke=\"#888\"/>\n", x, bottom);
        write_tick(plot->out, x, bottom + 19, "middle", tick * step);
    }
    g_autofree char *name = g_strconcat(unit.name, " since the first submission", NULL);
    if (named)
        svg_text(plot->out, LEFT + WIDTH / 2.0, bottom + 42, "text-anchor=\"middle\"", name);
}

/* Returns the value at the panel's top. */
static double write_value_axis(const struct plot *plot, enum panel panel, int bottom)
{
    double most = 1;
    EACH (const struct series, series, plot->series) {
        for (int slice = 0; slice < SLICES; slice++)
            most = MAX(most, series->means[panel][slice] * (1 - 1e-9));
    }
    double step = panel == PANEL_WAITING ? svg_round_step(most, 5) : 25;
    int steps = panel == PANEL_WAITING ? (int)ceil(most / step) : 4;
    for (int tick = 0; tick <= steps; tick++) {
        double y = bottom - (double)HEIGHT * tick / steps;
        fprintf(plot->out, "<path d=\"M%d %.1fh%d\" stroke=\"%s\"/>\n", LEFT, y, WIDTH,
                tick ? "#e4e4e4" : "#888");
        write_tick(plot->out, LEFT - 8, y + 4, "end", tick * step);
    }
    return steps * step;
}

static void write_panel(const struct plot *plot, enum panel panel, int top)
{
    int bottom = top + HEIGHT;
    svg_text(plot->out, LEFT, top - 10, "font-weight=\"bold\"", headings[panel]);
    double full = write_value_axis(plot, panel, bottom);
    write_time_axis(plot, bottom, panel == PANELS - 1);
    EACH (const struct series, series, plot->series) {
        fprintf(plot->out,
                "<polyline class=\"%s\" fill=\"none\" stroke=\"%s\" stroke-width=\"1.5\" "
                "stroke-opacity=\"0.85\" stroke-linejoin=\"round\" points=\"",
                queue_policy_names[series->policy], colours[series->policy]);
        for (int slice = 0; slice < SLICES; slice++)
            fprintf(plot->out, "%.0f,%.1f ", LEFT + (slice + 0.5) * WIDTH / SLICES,
                    bottom - HEIGHT * series->means[panel][slice] / full);
        fputs("\"/>\n", plot->out);
    }
}

static void write_heading(const struct plot *plot, const char *title, int height)
{
    svg_begin(plot->out, title, LEFT + WIDTH + RIGHT, height);
    int x = LEFT + WIDTH - (int)plot->series->len * LEGEND_STEP;
    EACH (const struct series, series, plot->series) {
        fprintf(plot->out, "<path d=\"M%d %dh24\" stroke=\"%s\" stroke-width=\"3\"/>\n", x,
                TOP - 24, colours[series->policy]);
        svg_text(plot->out, x + 30, TOP - 20, "", queue_policy_names[series->policy]);
        x += LEGEND_STEP;
    }
}

void plot_write(FILE *out, const char *title, const struct trace *trace,
                const struct replay_machine *machine, const GPtrArray *replays)
{
    g_autoptr(GPtrArray) series = g_ptr_array_new_with_free_func(g_free);
    struct plot plot = {out, .series = series};
    EACH (const struct replay, replay, replays)
        plot.span_s = MAX(plot.span_s, (double)replay->span_s);
    EACH (const struct replay, replay, replays)
        g_ptr_array_add(series, series_of(trace, machine, replay, plot.span_s));
    write_heading(&plot, title, TOP + (machine->gpus ? PANELS : PANELS - 1) * PANEL_STEP);
    for (int panel = 0, drawn = 0; panel < PANELS; panel++) {
        if (panel != PANEL_GPUS || machine->gpus)
            write_panel(&plot, panel, TOP + drawn++ * PANEL_STEP);
    }
    fputs("</svg>\n", out);
}
