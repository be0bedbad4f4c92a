/* This is needed only for a job that is silent for a while. Of the others, and of any that is
 * forgotten here, the file's own time tells: see run/log_file.c. */
#include "daemon/queue/shared_outputs.h"

#include <stdbool.h>

#include "base/each.h"

#define MAX_CLOSED_FILES 4096

struct output_file {
    int writers;
    int64_t kept_since_ms;
    int64_t closed_ms;
};

struct shared_outputs {
    GHashTable *files; /* struct output_file by path */
    GHashTable *runs;  /* by id, a GPtrArray of those */
};

struct shared_outputs *shared_outputs_new(void)
{
    struct shared_outputs *outputs = g_new(struct shared_outputs, 1);
    *outputs = (struct shared_outputs){
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref),
    };
    return outputs;
}

void shared_outputs_free(struct shared_outputs *outputs)
{
    if (!outputs)
        return;
    g_hash_table_unref(outputs->runs);
    g_hash_table_unref(outputs->files);
    g_free(outputs);
}

static gboolean is_closed(void *path G_GNUC_UNUSED, void *file, void *arg G_GNUC_UNUSED)
{
    return ((struct output_file *)file)->writers == 0;
}

int64_t shared_outputs_open(struct shared_outputs *outputs, const char *run, const char *path,
                            int64_t kept_since_ms)
{
    if (g_hash_table_size(outputs->files) > 2 * g_hash_table_size(outputs->runs) + MAX_CLOSED_FILES)
        g_hash_table_foreach_remove(outputs->files, is_closed, NULL);
    struct output_file *file = g_hash_table_lookup(outputs->files, path);
    if (!file) {
        file = g_new0(struct output_file, 1);
        g_hash_table_insert(outputs->files, g_strdup(path), file);
    }
    bool overlaps = file->writers++ > 0 || file->closed_ms > kept_since_ms;
    file->kept_since_ms = overlaps ? MIN(file->kept_since_ms, kept_since_ms) : kept_since_ms;
    if (!g_hash_table_contains(outputs->runs, run))
        g_hash_table_insert(outputs->runs, g_strdup(run), g_ptr_array_new());
    g_ptr_array_add(g_hash_table_lookup(outputs->runs, run), file);
    return file->kept_since_ms;
}

void shared_outputs_close(struct shared_outputs *outputs, const char *run, int64_t now_ms)
{
    const GPtrArray *files = g_hash_table_lookup(outputs->runs, run);
    if (!files)
        return;
    EACH (struct output_file, file, files) {
        file->writers--;
        file->closed_ms = MAX(file->closed_ms, now_ms);
    }
    g_hash_table_remove(outputs->runs, run);
}
