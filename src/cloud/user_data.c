#include "cloud/user_data.h"

#include "base/file.h"
#include "config/boot_script.h"

#define MAX_FILE_BYTES ((size_t)1 << 20) /* more than any cloud takes */

/* With a byte order mark or a CR in its first line, an instance would not run it. */
static GString *read_file(const char *path, struct error *err)
{
    g_autoptr(GString) data = file_read(path, MAX_FILE_BYTES, err);
    if (data && (file_is_binary(data) || file_make_plain(data, err) == 0))
        return g_steal_pointer(&data);
    error_wrap(err, "user_data: %s", path);
    return NULL;
}

GString *user_data_read(const struct config *config, const struct pool_config *pool,
                        struct error *err)
{
    if (pool->user_data)
        return read_file(pool->user_data, err);
    if (pool->template)
        return g_string_new(NULL);
    g_autofree char *script = boot_script_generate(config, pool->cloud, err);
    return script ? g_string_new(script) : NULL;
}
