/* A label goes in the nearest free place beside its point. Where there is none, it shows only when
 * the pointer rests on the point. */
#include "sim/trace/cost_plot.h"

#include <glib.h>

#include "base/text.h"
#include "sim/trace/svg.h"

#define LEFT (SVG_LEFT + 20)
#define WIDTH 860
#define RIGHT 30
#define TOP 80
#define HEIGHT 440
#define BOTTOM (TOP + HEIGHT)
#define RADIUS 5
#define LINE_HEIGHT 15
#define LETTER_WIDTH 7.5
#define MAX_LINES_AWAY 8
#define MAX_LABEL_BYTES 80
#define MICROS_A_CENT 10000.0
#define COLOUR "#0072b2"

struct axis {
    double least;
    double step;
    int steps;
};

struct box {
    double left, top, right, bottom;
};

struct plot {
    FILE *out;
    struct svg_time_unit unit;
    struct axis waits; /* in that unit */
    struct axis cents;
    GArray *taken; /* struct box: the points, and then the labels */
};

/* With some room at both ends. */
static struct axis axis_over(double least, double most, int steps)
{
    double margin = most > least ? (most - least) / 20 : most / 10;
    struct axis axis = {.step = svg_round_step(most - least + 2 * margin, steps)};
    axis.least = (double)(int64_t)(MAX(least - margin, 0) / axis.step) * axis.step;
    axis.steps = (int)((most + margin - axis.least) / axis.step) + 1;
    return axis;
}

static double part_of(const struct axis *axis, double value)
{
    return (value - axis->least) / (axis->step * axis->steps);
}

static void choose_axes(struct plot *plot, const struct cost_point *points, int count)
{
    struct cost_point least = *points, most = *points;
    for (int i = 1; i < count; i++) {
        least.cost_micros = MIN(least.cost_micros, points[i].cost_micros);
        most.cost_micros = MAX(most.cost_micros, points[i].cost_micros);
        least.wait_s = MIN(least.wait_s, points[i].wait_s);
        most.wait_s = MAX(most.wait_s, points[i].wait_s);
    }
    plot->unit =
        svg_time_unit(most.wait_s > least.wait_s ? most.wait_s - least.wait_s : most.wait_s / 5);
    plot->waits = axis_over(least.wait_s / plot->unit.s, most.wait_s / plot->unit.s, 10);
    plot->cents = axis_over((double)least.cost_micros / MICROS_A_CENT,
                            (double)most.cost_micros / MICROS_A_CENT, 8);
}

static void write_axes(const struct plot *plot)
{
    for (int tick = 0; tick <= plot->cents.steps; tick++) {
        double y = BOTTOM - (double)HEIGHT * tick / plot->cents.steps;
        g_autofree char *text =
            g_strdup_printf("%.*f", plot->cents.step < 100 ? 2 : 0,
                            (plot->cents.least + tick * plot->cents.step) / 100);
        fprintf(plot->out, "<path d=\"M%d %.1fh%d\" stroke=\"%s\"/>\n", LEFT, y, WIDTH,
                tick ? "#e4e4e4" : "#888");
        svg_text(plot->out, LEFT - 8, y + 4, "text-anchor=\"end\"", text);
    }
    for (int tick = 0; tick <= plot->waits.steps; tick++) {
        double x = LEFT + (double)WIDTH * tick / plot->waits.steps;
        g_autofree char *text =
            g_strdup_printf("%.0f", plot->waits.least + tick * plot->waits.step);
        fprintf(plot->out, "<path d=\"M%.1f %dv5\" stroke=\"#888\"/>\n", x, BOTTOM);
        svg_text(plot->out, x, BOTTOM + 19, "text-anchor=\"middle\"", text);
    }
    g_autofree char *unit = g_ascii_strdown(plot->unit.name, -1);
    g_autofree char *name = g_strdup_printf("Mean wait (%s)", unit);
    svg_text(plot->out, LEFT + WIDTH / 2.0, BOTTOM + 42,
             "text-anchor=\"middle\" font-weight=\"bold\"", name);
    svg_text(plot->out, LEFT - 8, TOP - 16, "text-anchor=\"end\" font-weight=\"bold\"", "Cost");
}

static void write_point(struct plot *plot, const struct cost_point *point)
{
    double x = LEFT + WIDTH * part_of(&plot->waits, point->wait_s / plot->unit.s);
    double y = BOTTOM - HEIGHT * part_of(&plot->cents, (double)point->cost_micros / MICROS_A_CENT);
    g_autofree char *label = text_printable(point->label, MAX_LABEL_BYTES);
    g_autofree char *escaped = g_markup_escape_text(label, -1);
    fprintf(plot->out,
            "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"%d\" stroke=\"" COLOUR "\" stroke-width=\"1.5\" "
            "fill=\"%s\"><title>%s</title></circle>\n",
            x, y, RADIUS, point->ran_fewer ? "#fff" : COLOUR, escaped);
    struct box box = {x - RADIUS, y - RADIUS, x + RADIUS, y + RADIUS};
    g_array_append_val(plot->taken, box);
}

static bool is_free(const struct plot *plot, struct box box)
{
    for (guint i = 0; i < plot->taken->len; i++) {
        const struct box *other = &g_array_index(plot->taken, struct box, i);
        if (box.left < other->right && other->left < box.right && box.top < other->bottom &&
            other->top < box.bottom)
            return false;
    }
    return box.left >= LEFT && box.right <= LEFT + WIDTH + RIGHT && box.top >= TOP - LINE_HEIGHT &&
           box.bottom <= BOTTOM;
}

static void write_label(struct plot *plot, struct box point, const char *raw)
{
    g_autofree char *label = text_printable(raw, MAX_LABEL_BYTES);
    double width = LETTER_WIDTH * (double)g_utf8_strlen(label, -1), y = point.top + RADIUS;
    /* Right and left of the point, then a line above, a line below, and so on. */
    for (int place = 0; place < 2 + 4 * MAX_LINES_AWAY; place++) {
        int lines = (place + 2) / 4 * (place % 4 < 2 ? 1 : -1), side = place % 2 ? -1 : 1;
        double edge = side > 0 ? point.right : point.left, x = edge + side * (lines ? 14 : 4);
        double middle = y + lines * (LINE_HEIGHT + 1);
        struct box box = {MIN(x, x + side * width), middle - LINE_HEIGHT / 2.0,
                          MAX(x, x + side * width), middle + LINE_HEIGHT / 2.0};
        if (!is_free(plot, box))
            continue;
        g_array_append_val(plot->taken, box);
        if (lines)
            fprintf(plot->out, "<path d=\"M%.1f %.1fL%.1f %.1f\" stroke=\"#888\"/>\n", edge, y,
                    x - side * 2, middle);
        svg_text(plot->out, x, middle + 4, side > 0 ? "" : "text-anchor=\"end\"", label);
        return;
    }
}

void cost_plot_write(FILE *out, const char *title, const struct cost_point *points, int count)
{
    g_autoptr(GArray) taken = g_array_new(FALSE, FALSE, sizeof(struct box));
    struct plot plot = {out, .taken = taken};
    choose_axes(&plot, points, count);
    svg_begin(out, title, LEFT + WIDTH + RIGHT, BOTTOM + 60);
    write_axes(&plot);
    bool any_ran_fewer = false;
    for (int i = 0; i < count; i++) {
        write_point(&plot, &points[i]);
        any_ran_fewer |= points[i].ran_fewer;
    }
    for (int i = 0; i < count; i++)
        write_label(&plot, g_array_index(taken, struct box, i), points[i].label);
    if (any_ran_fewer)
        svg_text(out, LEFT + WIDTH, TOP - 24, "text-anchor=\"end\"",
                 "A hollow point ran fewer jobs than the others.");
    fputs("</svg>\n", out);
}
