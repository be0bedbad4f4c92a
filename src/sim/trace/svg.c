#include "sim/trace/svg.h"

#include <glib.h>

#include "base/text.h"

#define MAX_TITLE_BYTES 100

double svg_round_step(double range, int most)
{
    double least = MAX(range / most, 1);
    double power = 1; /* pow() would make every `freshet submit` load libm */
    while (10 * power <= least)
        power *= 10;
    return power * (least <= power ? 1 : least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
}

void svg_text(FILE *out, double x, double y, const char *attributes, const char *text)
{
    g_autofree char *escaped = g_markup_escape_text(text, -1);
    fprintf(out, "<text x=\"%.1f\" y=\"%.1f\" %s>%s</text>\n", x, y, attributes, escaped);
}

void svg_begin(FILE *out, const char *title, int width, int height)
{
    fprintf(out,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
            "viewBox=\"0 0 %d %d\" font-family=\"sans-serif\" font-size=\"13\" fill=\"#222\">\n"
            "<rect width=\"%d\" height=\"%d\" fill=\"#fff\"/>\n",
            width, height, width, height, width, height);
    g_autofree char *printable = text_printable(title, MAX_TITLE_BYTES);
    svg_text(out, SVG_LEFT, 30, "font-size=\"16\" font-weight=\"bold\"", printable);
}

struct svg_time_unit svg_time_unit(double range_s)
{
    static const struct svg_time_unit units[] = {
        {"Days", 86400}, {"Hours", 3600}, {"Minutes", 60}, {"Seconds", 1}};
    size_t unit = 0;
    while (unit + 1 < G_N_ELEMENTS(units) && range_s < 4 * units[unit].s)
        unit++;
    return units[unit];
}
