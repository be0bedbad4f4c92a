/* All arithmetic is in integers, and nothing is rounded to zero or wrapped silently. */
#include "base/units.h"

#include <inttypes.h>
#include <stdbool.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"

#define MILLION INT64_C(1000000)
#define MAX_WHOLE_DIGITS 12
#define MAX_DURATION_MS (HOUR_MS * 24 * 365 * 100)

static const struct {
    const char *name;
    int64_t ms;
} time_units[] = {
    {"d", 24 * HOUR_MS}, {"h", HOUR_MS}, {"m", MINUTE_MS}, {"s", SECOND_MS}, {"ms", 1}};

/* Reads "12" or "1.5" in millionths. Further digits are left for the caller to trip over. */
static bool read_decimal(const char **at, int64_t *millionths)
{
    int digits = 0;
    for (*millionths = 0; g_ascii_isdigit(**at); ++*at) {
        if (++digits > MAX_WHOLE_DIGITS)
            return false;
        *millionths = *millionths * 10 + (**at - '0') * MILLION;
    }
    if (**at == '.' && g_ascii_isdigit((*at)[1])) {
        ++*at;
        for (int64_t place = MILLION / 10; g_ascii_isdigit(**at) && (place || **at == '0');
             place /= 10)
            *millionths += (*(*at)++ - '0') * place;
    }
    return digits > 0;
}

static int refuse(const char *text, const char *what, struct error *err)
{
    g_autofree char *shown = text_printable(text, 60);
    return error_set(err, ERROR_INVALID, "\"%s\" is not %s", shown, what);
}

/* 0 for a unit that is none. */
static int64_t size_unit_kib(const char *unit)
{
    static const char letters[] = "KMGTP";
    if (!*unit)
        return 1024;
    const char *letter = strchr(letters, g_ascii_toupper(*unit++));
    if (!letter || (*unit && g_ascii_strcasecmp(unit, "B") && g_ascii_strcasecmp(unit, "iB")))
        return 0;
    return INT64_C(1) << (10 * (letter - letters));
}

int units_parse_size(const char *text, int64_t *size_mib, struct error *err)
{
    const char *at = text;
    int64_t millionths;
    int64_t unit_kib = read_decimal(&at, &millionths) ? size_unit_kib(at + strspn(at, " ")) : 0;
    if (!unit_kib)
        return refuse(text, "a size such as 512M, 8G or 1.5T", err);
    int64_t kib;
    if (__builtin_mul_overflow(millionths / MILLION, unit_kib, &kib) || kib > INT64_MAX / 2048)
        return refuse(text, "a size that a machine can have", err);
    kib += (millionths % MILLION * unit_kib + MILLION - 1) / MILLION;
    *size_mib = (kib + 1023) / 1024;
    return 0;
}

int units_parse_duration(const char *text, int64_t *duration_ms, struct error *err)
{
    const char *at = text;
    int64_t total_ms = 0;
    size_t unit = 0; /* units must come from large to small */
    do {
        int64_t millionths;
        size_t length = read_decimal(&at, &millionths) ? strspn(at, "dhms") : 0;
        while (unit < G_N_ELEMENTS(time_units) && (strlen(time_units[unit].name) != length ||
                                                   strncmp(at, time_units[unit].name, length) != 0))
            unit++;
        if (unit == G_N_ELEMENTS(time_units))
            return refuse(text, "a duration with a unit, such as 90s, 10m or 1h30m", err);
        int64_t unit_ms = time_units[unit++].ms;
        if (millionths / MILLION > (MAX_DURATION_MS - total_ms) / unit_ms)
            return refuse(text, "a duration of under 100 years", err);
        total_ms += millionths / MILLION * unit_ms +
                    (millionths % MILLION * unit_ms + MILLION - 1) / MILLION;
        at += length + strspn(at + length, " ");
    } while (*at);
    *duration_ms = total_ms;
    return 0;
}

static bool read_slurm_time(struct span text, int64_t *time_ms)
{
    int64_t parts[G_N_ELEMENTS(time_units) - 1];
    size_t count = 0;
    bool with_days = span_find(text, "-") != NULL;
    do {
        if (count + !with_days == G_N_ELEMENTS(parts) || !span_take_number(&text, &parts[count]) ||
            parts[count++] > INT32_MAX)
            return false;
    } while (span_skip(&text, with_days && count == 1 ? "-" : ":"));
    size_t first_unit = with_days ? 0 : count == 3 ? 1 : 2;
    *time_ms = 0;
    for (size_t i = 0; i < count; i++)
        *time_ms += parts[i] * time_units[first_unit + i].ms;
    return span_length(text) == 0 && *time_ms <= MAX_DURATION_MS;
}

int units_parse_time_limit(const char *text, int64_t *limit_ms, struct error *err)
{
    int64_t ms = 0;
    if (g_ascii_strcasecmp(text, "unlimited") != 0 && g_ascii_strcasecmp(text, "infinite") != 0 &&
        !read_slurm_time(span_of(text), &ms) && (units_parse_duration(text, &ms, NULL) < 0 || !ms))
        return refuse(text, "a time such as 90s, 1h30m, 45 (minutes), 2:30:00 or 1-12", err);
    *limit_ms = ms;
    return 0;
}

int units_parse_money(const char *text, int64_t *micros, struct error *err)
{
    const char *at = text;
    int64_t millionths;
    if (!read_decimal(&at, &millionths) || *at)
        return refuse(text, "an amount such as 2.10, with at most six decimals", err);
    *micros = millionths;
    return 0;
}

int64_t units_size_mib(struct span text)
{
    char copy[32];
    int64_t size = 0;
    if (span_length(text) >= sizeof copy)
        return 0;
    *(char *)mempcpy(copy, text.start, span_length(text)) = '\0';
    return units_parse_size(copy, &size, NULL) == 0 ? size : 0;
}

int64_t units_time_limit_ms(struct span text)
{
    if (span_length(text) == 0 || !g_ascii_isdigit(*text.start))
        return 0;
    g_autofree char *copy = g_strndup(text.start, span_length(text));
    int64_t limit_ms = 0;
    return units_parse_time_limit(copy, &limit_ms, NULL) < 0 ? 0 : limit_ms;
}

char *units_format_duration(int64_t duration_ms)
{
    if (duration_ms <= 0)
        return g_strdup("0s");
    size_t unit = 0;
    while (duration_ms < time_units[unit].ms)
        unit++;
    GString *out = g_string_new(NULL);
    g_string_printf(out, "%" PRId64 "%s", duration_ms / time_units[unit].ms, time_units[unit].name);
    int64_t rest_ms = duration_ms % time_units[unit].ms;
    if (time_units[unit].ms > SECOND_MS && rest_ms >= time_units[++unit].ms)
        g_string_append_printf(out, "%" PRId64 "%s", rest_ms / time_units[unit].ms,
                               time_units[unit].name);
    return g_string_free(out, FALSE);
}

static const char size_letters[] = "MGTP";

char *units_format_size(int64_t size_mib)
{
    for (int unit = (int)strlen(size_letters) - 1; unit > 0; unit--) {
        int64_t quarter_mib = INT64_C(1) << (10 * unit - 2), quarters = size_mib / quarter_mib;
        if (quarters >= 4 && size_mib % quarter_mib == 0)
            return g_strdup_printf("%" PRId64 "%s%c", quarters / 4,
                                   (const char *[]){"", ".25", ".5", ".75"}[quarters % 4],
                                   size_letters[unit]);
    }
    return g_strdup_printf("%" PRId64 "M", size_mib);
}

char *units_format_rough_size(int64_t size_mib)
{
    double size = (double)size_mib;
    size_t unit = 0;
    for (; size >= 1024 && size_letters[unit + 1]; unit++)
        size /= 1024;
    char number[G_ASCII_DTOSTR_BUF_SIZE];
    g_ascii_formatd(number, sizeof number, size < 100 ? "%.3g" : "%.0f", size);
    return g_strdup_printf("%s%c", number, size_letters[unit]);
}

char *units_format_size_at_most(int64_t size_mib)
{
    for (int unit = (int)strlen(size_letters) - 1; unit > 0; unit--) {
        int64_t unit_mib = INT64_C(1) << (10 * unit), whole = size_mib / unit_mib;
        if (whole >= 10 && size_mib % (unit_mib / 4) != 0)
            return g_strdup_printf("%" PRId64 ".%d%c", whole,
                                   (int)(size_mib % unit_mib * 10 / unit_mib), size_letters[unit]);
    }
    return units_format_size(size_mib);
}

char *units_format_money(int64_t micros)
{
    char *text = g_strdup_printf("%s%" PRIdMAX ".%06" PRIdMAX, micros < 0 ? "-" : "",
                                 imaxabs(micros / MILLION), imaxabs(micros % MILLION));
    for (char *last = text + strlen(text) - 1; *last == '0' && last[-2] != '.'; last--)
        *last = '\0';
    return text;
}
