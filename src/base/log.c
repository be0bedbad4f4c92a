#include "base/log.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"

#define MAX_LINE_BYTES 4096

G_GNUC_PRINTF(2, 0) static void log_line(const char *level, const char *format, va_list args)
{
    g_autofree char *raw = g_strdup_vprintf(format, args);
    g_autofree char *line = text_printable(raw, MAX_LINE_BYTES);
    g_autofree char *time = clock_rfc3339(clock_now().wall_ms);
    fprintf(stderr, "%s %s%s\n", time, level, line);
}

void log_info(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    log_line("", format, args);
    va_end(args);
}

void log_warning(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    log_line("warning: ", format, args);
    va_end(args);
}
