#include "cli/simulate/outputs.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/file.h"

static bool same_file(const char *path, const char *other)
{
    struct stat a;
    struct stat b;
    return other && stat(path, &a) == 0 && stat(other, &b) == 0 && S_ISREG(a.st_mode) &&
           a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

int outputs_open(struct output outputs[OUTPUTS], const struct input_file *inputs,
                 size_t input_count, struct error *err)
{
    for (int i = 0; i < OUTPUTS; i++) {
        struct output *output = &outputs[i];
        if (!output->path)
            continue;
        for (const struct input_file *input = inputs; input < inputs + input_count; input++) {
            if (same_file(output->path, g_strcmp0(input->path, "-") ? input->path : "/dev/stdin"))
                return error_set(err, ERROR_INVALID, "%s is %s itself", output->path, input->what);
        }
        if (i == PLOT && same_file(output->path, outputs[JOBS_OUT].path))
            return error_set(err, ERROR_INVALID, "--jobs-out and --plot name the same file");
        if (!(output->file = fopen(output->path, "we"))) {
            file_fail(errno, err);
            return error_wrap(err, "%s", output->path);
        }
    }
    return 0;
}

int outputs_close(struct output outputs[OUTPUTS], struct error *err)
{
    for (struct output *output = outputs; output < outputs + OUTPUTS; output++) {
        if (!output->file)
            continue;
        bool failed = ferror(output->file);
        if (fclose(g_steal_pointer(&output->file)) != 0 || failed) {
            file_fail(errno, err);
            return error_wrap(err, "writing %s", output->path);
        }
    }
    return 0;
}

void outputs_clear(struct output outputs[OUTPUTS])
{
    for (int i = 0; i < OUTPUTS; i++) {
        g_clear_pointer(&outputs[i].file, fclose);
        g_free(outputs[i].path);
    }
}
