/* The #! line of a script, as Linux reads it. */
#pragma once

#include <stdbool.h>

#define MAX_SHEBANG_BYTES 1024

struct shebang {
    char interpreter[MAX_SHEBANG_BYTES];
    char argument[MAX_SHEBANG_BYTES]; /* all the rest of the line, or empty */
    bool ends_in_cr;                  /* which is in neither, though Linux would have it there */
};

/* False if `text` does not begin with such a line. */
bool shebang_parse(const char *text, struct shebang *shebang);
