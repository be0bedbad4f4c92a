#include "config/fallback.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/each.h"
#include "base/file.h"

#define COPY_NAME "accepted.yaml"
#define COPY_MODE 0644

/* A pipe cannot be read a second time. */
static bool has_plain_file(const struct config *config, struct stat *file)
{
    return config->path && stat(config->path, file) == 0 && S_ISREG(file->st_mode);
}

int config_keep_fallback(const struct config *config, struct error *err)
{
    struct stat file;
    g_autofree char *copy = g_build_filename(config->state_dir, COPY_NAME, NULL);
    if (!has_plain_file(config, &file)) {
        unlink(copy);
        return 0;
    }
    g_autoptr(GString) text = file_read_text(config->path, CONFIG_MAX_BYTES, err);
    if (!text)
        return error_wrap(err, "%s", config->path);
    g_autoptr(GError) failure = NULL;
    if (!g_file_set_contents_full(copy, text->str, (gssize)text->len,
                                  G_FILE_SET_CONTENTS_CONSISTENT, COPY_MODE, &failure))
        return error_set(err, ERROR_STORAGE, "%s", failure->message);
    /* The hooks may run as another user, but the copy shows nobody more than the file does. */
    if (chmod(copy, file.st_mode & COPY_MODE) < 0)
        return error_set(err, ERROR_STORAGE, "%s: %s", copy, g_strerror(errno));
    return 0;
}

bool config_differs_from_accepted(const struct config *config)
{
    struct stat file;
    struct error ignored;
    if (!has_plain_file(config, &file))
        return false;
    g_autofree char *copy = g_build_filename(config->state_dir, COPY_NAME, NULL);
    g_autoptr(GString) accepted = file_read(copy, CONFIG_MAX_BYTES, &ignored);
    g_autoptr(GString) text = file_read_text(config->path, CONFIG_MAX_BYTES, &ignored);
    return text && !(accepted && g_string_equal(text, accepted));
}

/* The copy names programs to run, and a state_dir may be shared with other users. */
static bool is_trusted(const char *copy)
{
    struct stat file;
    return lstat(copy, &file) == 0 && S_ISREG(file.st_mode) &&
           (file.st_uid == 0 || file.st_uid == geteuid());
}

/* A node of ours that passed for another would be launched twice. */
static bool knows_our_nodes(const struct config *config)
{
    EACH (const struct nodeset_config, nodeset, config->nodesets) {
        if (!nodeset->hostlist || nodeset->nodes->len == 0)
            return false;
    }
    return config->nodesets->len > 0;
}

static struct config *load_copy(const char *state_dir, const char *path)
{
    struct error ignored;
    g_autofree char *copy = g_build_filename(state_dir, COPY_NAME, NULL);
    g_autoptr(GString) text = is_trusted(copy) ? file_read(copy, CONFIG_MAX_BYTES, &ignored) : NULL;
    struct config *config = text ? config_parse_leniently(text->str, path) : NULL;
    if (config && config->nodesets->len > 0 && !knows_our_nodes(config))
        g_clear_pointer(&config, config_free);
    return config;
}

/* Where the text is not even YAML, its state_dir line may still be. */
static struct config *parse_state_dir(const char *text, const char *path)
{
    g_autoptr(GRegex) pattern =
        g_regex_new("^state_dir *:.*", G_REGEX_MULTILINE | G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    g_autofree char *line =
        g_regex_match(pattern, text, 0, &match) ? g_match_info_fetch(match, 0) : NULL;
    g_autofree char *part = g_strconcat("slurm:\n", line, NULL);
    return config_parse_leniently(part, path);
}

struct config *config_load_fallback(const char *path)
{
    struct error ignored;
    g_autoptr(GString) file = file_read_text(path, CONFIG_MAX_BYTES, &ignored);
    const char *text = file ? file->str : "";
    struct config *partial = file ? config_parse_leniently(text, path) : NULL;
    if (!partial)
        partial = parse_state_dir(text, path);
    struct config *config = partial ? load_copy(partial->state_dir, path) : NULL;
    if (!config && partial && knows_our_nodes(partial))
        return partial;
    config_free(partial);
    return config;
}
