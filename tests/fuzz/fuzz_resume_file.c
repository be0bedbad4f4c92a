#include "slurm/resume_file.h"
#include "support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err;
    struct resume_file *file = resume_file_parse((const char *)data, size, &err);
    if (!file)
        fuzz_assert_printable(err.text);
    for (guint i = 0; file && i < file->jobs->len; i++) {
        const struct resume_job *job = &g_array_index(file->jobs, struct resume_job, i);
        g_assert(job->id > 0 && *job->nodes);
    }
    resume_file_free(file);
    return 0;
}
