#include "slurm/resume_file.h"

#include "base/file.h"
#include "base/json_text.h"

#define MAX_FILE_BYTES (32 << 20)

void resume_file_free(struct resume_file *file)
{
    if (!file)
        return;
    g_array_unref(file->jobs);
    g_string_chunk_free(file->strings);
    g_free(file);
}

static const char *job_nodes(const json_t *job)
{
    static const char *const keys[] = {"nodes_alloc", "nodes", "nodes_resume"};
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        const char *nodes = json_string_value(json_object_get(job, keys[i]));
        if (nodes && *nodes)
            return nodes;
    }
    return NULL;
}

static int read_jobs(struct resume_file *file, const json_t *jobs, struct error *err)
{
    if (!json_is_array(jobs))
        return error_set(err, ERROR_INVALID, "it has no list of jobs");
    for (size_t i = 0; i < json_array_size(jobs); i++) {
        const json_t *entry = json_array_get(jobs, i);
        json_int_t id = json_integer_value(json_object_get(entry, "job_id"));
        if (id < 1 || id > UINT32_MAX)
            return error_set(err, ERROR_INVALID, "entry %zu of jobs has no valid job_id", i + 1);
        const char *nodes = job_nodes(entry);
        if (!nodes)
            return error_set(err, ERROR_INVALID, "job %u has no nodes", (unsigned)id);
        struct resume_job job = {(uint32_t)id, g_string_chunk_insert(file->strings, nodes)};
        g_array_append_val(file->jobs, job);
    }
    return 0;
}

struct resume_file *resume_file_parse(const char *text, size_t length, struct error *err)
{
    json_t *root = json_text_parse((struct span){text, text + length}, JSON_CLUSTER_VALUES, err);
    if (!root)
        return NULL;
    struct resume_file *file = g_new(struct resume_file, 1);
    file->jobs = g_array_new(FALSE, FALSE, sizeof(struct resume_job));
    file->strings = g_string_chunk_new(4096);
    if (read_jobs(file, json_object_get(root, "jobs"), err) < 0)
        g_clear_pointer(&file, resume_file_free);
    json_decref(root);
    return file;
}

struct resume_file *resume_file_load(const char *path, struct error *err)
{
    g_autoptr(GString) text = file_read(path, MAX_FILE_BYTES, err);
    struct resume_file *file = text ? resume_file_parse(text->str, text->len, err) : NULL;
    if (!file)
        error_wrap(err, "resume file %s", path);
    return file;
}
