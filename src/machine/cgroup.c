#include "machine/cgroup.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

#define MOUNT "/sys/fs/cgroup"
#define DAEMON_GROUP "freshetd"
/* Before version 254, systemd cannot start a service again while its group has jobs below it. So a
 * service names another unit's group for them. */
#define JOBS_GROUP_VARIABLE "FRESHET_CGROUP"
#define MAX_SETTING_BYTES 65536

/* Without its final newline; empty if it cannot be read. */
static char *read_setting(const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    GString *text = file_read(path, MAX_SETTING_BYTES, NULL);
    return text ? g_strchomp(g_string_free(text, FALSE)) : g_strdup("");
}

static bool write_setting(const char *folder, const char *name, const char *value)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    FILE *file = fopen(path, "we");
    if (file)
        fputs(value, file);
    return file && fclose(file) == 0;
}

static bool lists_memory(const char *folder, const char *name)
{
    g_autofree char *text = read_setting(folder, name);
    g_auto(GStrv) words = g_strsplit(text, " ", -1);
    return g_strv_contains((const char *const *)words, "memory");
}

static char *own_group(void)
{
    g_autofree char *text = read_setting("/proc/self", "cgroup");
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line; line++)
        if (g_str_has_prefix(*line, "0::"))
            return g_build_filename(MOUNT, *line + strlen("0::"), NULL);
    return NULL;
}

/* A group that is shared, as with a login shell, is not ours to rearrange. */
static bool holds_only_this_process(const char *folder)
{
    g_autofree char *members = read_setting(folder, "cgroup.procs");
    g_autofree char *self = g_strdup_printf("%d", getpid());
    return g_str_equal(members, self);
}

static char *find_delegated(bool by_root, bool *must_move)
{
    const char *named = g_getenv(JOBS_GROUP_VARIABLE);
    if (named) {
        *must_move = false;
        bool writable = by_root || access(named, W_OK) == 0;
        return writable && lists_memory(named, "cgroup.controllers") ? g_strdup(named) : NULL;
    }
    g_autofree char *own = own_group();
    if (!own)
        return NULL;
    *must_move = !g_str_has_suffix(own, "/" DAEMON_GROUP);
    g_autofree char *folder = *must_move ? g_strdup(own) : g_path_get_dirname(own);
    bool writable = access(folder, W_OK) == 0;
    bool usable = *must_move ? writable && holds_only_this_process(folder)
                             : writable || (by_root && lists_memory(own, "cgroup.controllers"));
    return usable && lists_memory(folder, "cgroup.controllers") ? g_steal_pointer(&folder) : NULL;
}

bool cgroup_limits_memory(bool by_root)
{
    bool must_move;
    g_autofree char *folder = find_delegated(by_root, &must_move);
    return folder != NULL;
}

char *cgroup_claim(void)
{
    bool must_move;
    g_autofree char *folder = find_delegated(false, &must_move);
    if (!folder)
        return NULL;
    g_autofree char *leaf = g_build_filename(folder, DAEMON_GROUP, NULL);
    if (must_move &&
        (g_mkdir_with_parents(leaf, 0755) < 0 || !write_setting(leaf, "cgroup.procs", "0")))
        return NULL;
    return write_setting(folder, "cgroup.subtree_control", "+memory") ? g_steal_pointer(&folder)
                                                                      : NULL;
}

int64_t cgroup_memory_ceiling_mib(void)
{
    int64_t ceiling_mib = INT64_MAX;
    g_autofree char *folder = own_group();
    for (; folder && g_str_has_prefix(folder, MOUNT); *strrchr(folder, '/') = '\0') {
        g_autofree char *limit = read_setting(folder, "memory.max");
        gint64 bytes;
        if (g_ascii_string_to_signed(limit, 10, 0, INT64_MAX, &bytes, NULL))
            ceiling_mib = MIN(ceiling_mib, bytes >> 20);
    }
    return ceiling_mib;
}
