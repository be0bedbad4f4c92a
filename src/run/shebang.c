#include "run/shebang.h"

#include <string.h>

#define BLANKS " \t"

bool shebang_parse(const char *text, struct shebang *shebang)
{
    const char *end = text + strcspn(text, "\n");
    if (strncmp(text, "#!", 2) != 0 || end - text >= MAX_SHEBANG_BYTES)
        return false;
    *shebang = (struct shebang){.ends_in_cr = end[-1] == '\r'};
    while (strchr(BLANKS "\r", end[-1]))
        end--;
    const char *word = text + 2 + strspn(text + 2, BLANKS);
    size_t length = strcspn(word, BLANKS "\r\n");
    const char *rest = word + length + strspn(word + length, BLANKS);
    memcpy(shebang->interpreter, word, length);
    if (rest < end)
        memcpy(shebang->argument, rest, (size_t)(end - rest));
    return length > 0;
}
