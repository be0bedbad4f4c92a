#include "run/program.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "run/shebang.h"

/* The interpreter is started by hand, as the machine may forbid running what is in /tmp. */
static void run_script(char **argv, char *path, struct shebang *shebang)
{
    size_t count = 1, at = 0;
    while (argv[count])
        count++;
    char **words = calloc(count + 3, sizeof *words);
    if (!words)
        return;
    words[at++] = shebang->interpreter;
    if (*shebang->argument)
        words[at++] = shebang->argument;
    words[at++] = path;
    memcpy(words + at, argv + 1, count * sizeof *words);
    execv(words[0], words);
    free(words);
}

static bool read_shebang(const char *path, struct shebang *shebang)
{
    char text[MAX_SHEBANG_BYTES + 1] = "";
    int file = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (file < 0)
        return false;
    bool has_one = pread(file, text, sizeof text - 1, 0) > 0 && shebang_parse(text, shebang);
    close(file);
    return has_one;
}

/* "No such file" is also what Linux says if the program is there and what it needs is not. */
static void explain_absence(const char *program, char *cause)
{
    struct shebang shebang;
    struct stat status;
    if (stat(program, &status) < 0 || !S_ISREG(status.st_mode))
        return;
    if (!strchr(program, '/'))
        snprintf(cause, MAX_DETAIL_BYTES,
                 "it is not in PATH; for the one in its folder, write ./%.100s", program);
    else if (!read_shebang(program, &shebang))
        snprintf(cause, MAX_DETAIL_BYTES, "it is there, but the loader that it names is not");
    else if (shebang.ends_in_cr)
        snprintf(cause, MAX_DETAIL_BYTES, "its lines end in CRLF, as on Windows");
    else
        snprintf(cause, MAX_DETAIL_BYTES, "its interpreter %.150s does not exist",
                 shebang.interpreter);
}

int program_run(char **argv, char *script, char cause[static MAX_DETAIL_BYTES])
{
    struct shebang shebang;
    if (!*script || !read_shebang(script, &shebang))
        shebang = (struct shebang){"/bin/sh"};
    if (*script)
        run_script(argv, script, &shebang);
    else
        execvp(argv[0], argv);
    int failure = errno;
    if (*script)
        snprintf(cause, MAX_DETAIL_BYTES, "its interpreter %.120s: %s", shebang.interpreter,
                 strerror(failure));
    else
        snprintf(cause, MAX_DETAIL_BYTES, "%s", strerror(failure));
    if (!*script && failure == ENOENT)
        explain_absence(argv[0], cause);
    return failure;
}
