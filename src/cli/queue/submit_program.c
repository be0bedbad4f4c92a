#include "cli/queue/submit_program.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/command.h"
#include "contract/each_line.h"
#include "run/shebang.h"

#define FIRST_BYTES 256
#define HEAD_BYTES (64 << 10)
#define CONVERT "convert it with dos2unix"

/* The start of a regular file that may be a script, or NULL. */
static GString *read_head(const char *path)
{
    struct stat status;
    int file =
        stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0)
        return NULL;
    /* A compiled program shows itself in its first bytes, and is read no further. */
    g_autoptr(GString) head = g_string_set_size(g_string_new(NULL), FIRST_BYTES);
    ssize_t size = read(file, head->str, head->len);
    if (size == FIRST_BYTES && !file_is_binary(head))
        size = pread(file, g_string_set_size(head, HEAD_BYTES)->str, HEAD_BYTES, 0);
    close(file);
    g_string_truncate(head, MAX(size, 0));
    return size < 0 || file_is_binary(head) ? NULL : g_steal_pointer(&head);
}

static char *seen_from(const char *directory, const char *path)
{
    return *path == '/' ? g_strdup(path) : g_build_filename(directory, path, NULL);
}

/* As the job will look for it; NULL if it is not there. */
static char *find_in_path(const char *directory, const char *program)
{
    const char *list = g_getenv("PATH");
    g_auto(GStrv) folders = g_strsplit(list ? list : "/bin:/usr/bin", ":", -1);
    for (char **folder = folders; *folder; folder++) {
        g_autofree char *relative = g_build_filename(*folder, program, NULL);
        g_autofree char *path = seen_from(directory, relative);
        if (access(path, X_OK) == 0 && g_file_test(path, G_FILE_TEST_IS_REGULAR))
            return g_steal_pointer(&path);
    }
    return NULL;
}

static void remark_on_directives(const char *name, const char *text)
{
    text = file_without_mark(span_of(text)).start;
    if (g_str_has_prefix(text, "#SBATCH") || strstr(text, "\n#SBATCH"))
        command_remark("warning: this ignores the #SBATCH lines of %s. The sbatch in the folder "
                       "that `freshet slurm-path` prints reads them.",
                       name);
}

static bool has_crlf(const char *text)
{
    const char *line_end = strchr(text, '\n');
    return line_end && line_end > text && line_end[-1] == '\r';
}

/* As in `bash -e job.sh`; NULL if there is none. */
static const char *interpreted_file(char **words)
{
    g_autofree char *name = g_path_get_basename(*words);
    if (!is_shell(name) && !g_str_has_prefix(name, "python") && !g_str_equal(name, "Rscript") &&
        !g_str_equal(name, "source") && !g_str_equal(name, "."))
        return NULL;
    while (*++words && **words == '-') {
        if (g_str_has_suffix(*words, "o") && words[1])
            words++;
    }
    return *words;
}

static void remark_on_operand(char **words, const char *directory)
{
    const char *name = interpreted_file(words);
    g_autofree char *path = name ? seen_from(directory, name) : NULL;
    g_autoptr(GString) head = path ? read_head(path) : NULL;
    if (!head)
        return;
    remark_on_directives(name, head->str);
    if (is_shell(*words) && has_crlf(head->str))
        command_remark("warning: the lines of %s end in CRLF, which a shell takes for part of each "
                       "command; " CONVERT ".",
                       name);
}

/* Only the first command of such a script is understood. */
static void remark_on_wrapped(const char *script, const char *directory)
{
    remark_on_directives("the script", script);
    g_autofree char *first = g_strndup(script, strcspn(script, ";&|\n"));
    g_auto(GStrv) words = NULL;
    if (!g_shell_parse_argv(first, NULL, &words, NULL))
        return;
    g_autofree char *path = seen_from(directory, *words);
    g_autoptr(GString) head = strchr(*words, '/') ? read_head(path) : NULL;
    if (head)
        remark_on_directives(*words, head->str);
    remark_on_operand(words, directory);
}

static bool runs_in_shell(const struct shebang *shebang)
{
    g_auto(GStrv) words = g_strsplit_set(shebang->argument, " \t", -1);
    bool found = is_shell(shebang->interpreter);
    for (char **word = words; *word; word++)
        found |= is_shell(*word);
    return found;
}

static void run_through(char ***arguments, const char *interpreter, const char *argument)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add(builder, interpreter);
    if (*argument)
        g_strv_builder_add(builder, argument);
    for (char **word = *arguments; *word; word++)
        g_strv_builder_add(builder, *word);
    g_strfreev(*arguments);
    *arguments = g_strv_builder_end(builder);
}

/* `path` is the file of the first argument, which has a slash. */
static int prepare_script(char ***arguments, const char *path, const GString *head,
                          const char *directory, struct error *err)
{
    const char *name = **arguments, *text = file_without_mark(span_of(head->str)).start;
    if (file_is_utf16(span_of(text)))
        return error_set(err, ERROR_INVALID, "%s is saved as UTF-16; save it as UTF-8", name);
    struct shebang shebang;
    bool has_shebang = shebang_parse(text, &shebang), executable = access(path, X_OK) == 0;
    bool has_mark = text != head->str;
    bool for_shell = has_shebang ? runs_in_shell(&shebang) : g_str_has_suffix(name, ".sh");
    if (for_shell && (has_crlf(text) || has_mark))
        return error_set(err, ERROR_INVALID, "%s has %s, which a shell cannot read; " CONVERT, name,
                         has_crlf(text) ? "lines that end in CRLF" : "a byte order mark");
    g_autofree char *interpreter = has_shebang ? seen_from(directory, shebang.interpreter) : NULL;
    g_autofree char *bash = find_in_path(directory, "bash");
    if (interpreter && access(interpreter, F_OK) < 0)
        command_remark("warning: %s names the interpreter %s, which does not exist here.", name,
                       shebang.interpreter);
    if (has_shebang && (!executable || has_mark || shebang.ends_in_cr))
        run_through(arguments, shebang.interpreter, shebang.argument);
    else if (for_shell && !executable)
        run_through(arguments, bash ? "bash" : "/bin/sh", "");
    else if (!executable)
        command_remark("warning: %s is not executable and has no #! line. Name what is to run it, "
                       "as in `-- python %s`.",
                       name, name);
    return 0;
}

int submit_program_prepare(char ***arguments, const char *directory, struct error *err)
{
    char **words = *arguments;
    int script = each_line_find_script((const char *const *)words);
    if (script >= 0)
        remark_on_wrapped(words[script], directory);
    else
        remark_on_operand(words, directory);
    g_autofree char *found = strchr(*words, '/') ? NULL : find_in_path(directory, *words);
    g_autofree char *path = found ? g_strdup(found) : seen_from(directory, *words);
    if (!g_file_test(path, G_FILE_TEST_IS_REGULAR))
        return 0;
    g_autoptr(GString) head = read_head(path);
    if (head)
        remark_on_directives(*words, head->str);
    if (found)
        return 0;
    if (!strchr(*words, '/')) {
        g_autofree char *bare = *words;
        *words = g_strconcat("./", bare, NULL);
    }
    return head ? prepare_script(arguments, path, head, directory, err) : 0;
}
