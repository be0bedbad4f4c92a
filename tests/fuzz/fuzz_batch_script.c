/* Any script is refused with a cause, or asks for counts that are in range. */
#include "cli/slurm_path/directives.h"
#include "cli/slurm_path/job_options.h"
#include "queue/request.h"
#include "run/shebang.h"
#include "support.h"

static int read_shape(char **words, struct error *err)
{
    const struct tool_option *const tables[] = {job_options, NULL};
    g_autoptr(GHashTable) of_script = options_new();
    g_autoptr(GHashTable) given = options_new();
    g_autoptr(GPtrArray) notes = g_ptr_array_new_with_free_func(g_free);
    g_auto(GStrv) rest = options_read(tables, words, true, of_script, err);
    struct job_shape shape;
    if (!rest || job_options_overlay(given, of_script, err) < 0 ||
        options_judge(tables, given, notes, err) < 0 || job_shape_read(given, 0, &shape, err) < 0)
        return -1;
    g_assert(shape.tasks >= 0 && shape.tasks <= MAX_REQUESTED_COUNT);
    g_assert(shape.cpus >= shape.cpus_per_task && shape.cpus <= MAX_REQUESTED_COUNT);
    g_assert(shape.gpus >= -1 && shape.gpus <= MAX_REQUESTED_COUNT);
    g_assert(shape.time_ms >= 0 || shape.time_ms == TIME_UNLIMITED);
    return 0;
}

static int read_script(const GString *script, struct error *err)
{
    if (directives_check_script(script, err) < 0)
        return -1;
    struct directives found;
    int result = directives_read(script->str, &found, err);
    if (result == 0)
        result = read_shape((char **)found.words->pdata, err);
    g_ptr_array_unref(found.words);
    return result;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GString) script = g_string_new_len((const char *)data, (gssize)size);
    struct shebang shebang;
    if (shebang_parse(script->str, &shebang))
        g_assert(*shebang.interpreter && !strpbrk(shebang.interpreter, " \t\r\n"));
    struct error err = {0};
    if (read_script(script, &err) < 0)
        g_assert(*err.text);
    return 0;
}
