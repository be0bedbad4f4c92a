#include "config/notify.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/each.h"
#include "base/event_kind.h"
#include "base/file.h"

#define MAX_URL_BYTES 4096

static void read_kinds(struct reader *reader, const struct field *field, const struct tree *value,
                       void *member)
{
    read_words(reader, field, value, member);
    if (value->kind == TREE_LIST && value->children->len == 0)
        problems_error(reader->problems, value->line,
                       "kinds is empty; name some, or remove it to get whatever needs a person");
    g_autoptr(GPtrArray) known = g_ptr_array_new();
    for (const struct event_kind *kind = event_kinds_known; kind->name; kind++)
        g_ptr_array_add(known, (char *)kind->name);
    EACH (const char, name, *(GPtrArray **)member) {
        if (event_kind_find(name))
            continue;
        g_autofree char *guess = problems_suggest(name, known);
        problems_error(reader->problems, value->line, "kinds: no event is of kind \"%s\"; %s", name,
                       g_str_has_suffix(guess, "?") ? guess
                                                    : "`freshet events` shows each event's kind");
    }
}

#define AT(member) offsetof(struct receiver_config, member)

static const struct field receiver_fields[] = {
    {"command", read_path, AT(command), .names = FILE_TO_RUN},
    {"url_file", read_path, AT(url_file)},
    {"kinds", read_kinds, AT(kinds)},
    {NULL},
};

void receiver_config_free(void *data)
{
    struct receiver_config *receiver = data;
    g_free(receiver->command);
    g_free(receiver->url_file);
    g_ptr_array_unref(receiver->kinds);
    g_free(receiver);
}

char *notify_read_url(const char *path, struct error *err)
{
    struct stat file;
    g_autoptr(GString) text = NULL;
    if (stat(path, &file) < 0)
        file_fail(errno, err);
    else if (!S_ISREG(file.st_mode)) /* a pipe would block the daemon */
        error_set(err, ERROR_INVALID, "it is no plain file");
    else
        text = file_read_text(path, MAX_URL_BYTES, err);
    if (!text) {
        error_wrap(err, "cannot read %s", path);
        return NULL;
    }
    const char *url = g_strstrip(text->str);
    if (g_regex_match_simple("^https?://(?![/?#])[!-~]+\\z", url, G_REGEX_RAW, 0))
        return g_strdup(url);
    error_set(err, ERROR_INVALID, "%s must hold one URL, which begins with https:// or http://",
              path);
    return NULL;
}

static void try_url_file(struct reader *reader, int line, const char *path)
{
    struct error err;
    struct stat file;
    g_autofree char *url = notify_read_url(path, &err);
    if (!url)
        problems_error(reader->problems, line, "url_file: %s", err.text);
    else if (stat(path, &file) == 0 && (file.st_mode & S_IROTH))
        problems_advice(reader->problems, line,
                        "url_file: any user may read %s, and so post to its URL; give it to "
                        "freshetd's user, with mode 600",
                        path);
}

static void read_receiver(struct reader *reader, const struct tree *entry)
{
    struct receiver_config *receiver = g_new0(struct receiver_config, 1);
    receiver->kinds = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(reader->config->receivers, receiver);
    if (!fields_is_section(reader, entry))
        return;
    fields_read(reader, receiver_fields, entry, receiver);
    if (!tree_find(entry, "command") == !tree_find(entry, "url_file"))
        problems_error(reader->problems, entry->line,
                       "each item of notify needs either a command or a url_file");
    else if (receiver->url_file && reader->tries_files)
        try_url_file(reader, tree_find(entry, "url_file")->line, receiver->url_file);
}

/* Paths and mistakes are shown to everyone, and both would quote it. */
static const struct tree *find_url(const struct tree *tree)
{
    if ((tree->key && strstr(tree->key, "://")) || (tree->text && strstr(tree->text, "://")))
        return tree;
    const struct tree *found = NULL;
    for (guint i = 0; !found && i < tree->children->len; i++)
        found = find_url(tree->children->pdata[i]);
    return found;
}

void notify_read(struct reader *reader, const struct tree *list)
{
    const struct tree *url = find_url(list);
    if (url)
        problems_error(reader->problems, url->line,
                       "notify takes the paths of files; a URL is a secret, so put it in a file "
                       "and name that as url_file");
    else if (list->kind != TREE_LIST)
        problems_error(reader->problems, list->line,
                       "notify must be a list, each item like `- command: PATH` or "
                       "`- url_file: PATH`");
    else if (list->children->len > MAX_RECEIVERS)
        problems_error(reader->problems, list->line, "notify has over %d items; list fewer",
                       MAX_RECEIVERS);
    else
        EACH (const struct tree, entry, list->children)
            read_receiver(reader, entry);
}
