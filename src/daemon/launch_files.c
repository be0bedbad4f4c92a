#include "daemon/launch_files.h"

#include "base/each.h"
#include "base/file.h"
#include "config/load.h"

#define MAX_FILE_BYTES ((size_t)1 << 20) /* more than any cloud takes */

static char *digest_of(const char *path)
{
    struct error ignored;
    g_autoptr(GString) data = file_read(path, MAX_FILE_BYTES, &ignored);
    return data ? g_compute_checksum_for_data(G_CHECKSUM_SHA256, (guchar *)data->str, data->len)
                : g_strdup("");
}

static void add_file(GHashTable *digests, char *path)
{
    if (path && !g_hash_table_contains(digests, path))
        g_hash_table_insert(digests, path, digest_of(path));
}

GHashTable *launch_files_digest(const struct config *config)
{
    GHashTable *digests = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    add_file(digests, config->boot.setup);
    EACH (const struct nodeset_config, nodeset, config->nodesets) {
        EACH (const struct pool_config, pool, nodeset->pools)
            add_file(digests, pool->user_data);
    }
    return digests;
}

const char *launch_files_changed(const struct config *config, GHashTable *digests)
{
    struct error ignored;
    g_autoptr(GString) text =
        config->path ? file_read_text(config->path, CONFIG_MAX_BYTES, &ignored) : NULL;
    if (text && !g_str_equal(text->str, config->text))
        return config->path;
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, digests);
    for (char *path, *before; g_hash_table_iter_next(&iter, (void **)&path, (void **)&before);) {
        g_autofree char *digest = digest_of(path);
        if (!g_str_equal(digest, before))
            return path;
    }
    return NULL;
}
