#include "cli/screen.h"

#include <glib.h>
#include <sys/ioctl.h>
#include <unistd.h>

static int size_from(const char *variable, int otherwise)
{
    const char *text = g_getenv(variable);
    guint64 size = 0;
    return text && g_ascii_string_to_unsigned(text, 10, 1, G_MAXUINT16, &size, NULL) ? (int)size
                                                                                     : otherwise;
}

struct screen screen_measure(void)
{
    struct winsize size = {0};
    /* A serial line does not know its size. */
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && (!size.ws_row || !size.ws_col))
        size = (struct winsize){.ws_row = 24, .ws_col = 80};
    return (struct screen){size_from("LINES", size.ws_row), size_from("COLUMNS", size.ws_col)};
}
