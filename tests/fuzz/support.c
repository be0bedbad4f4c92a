#include "support.h"

#include <ftw.h>
#include <stdio.h>

#include "base/text.h"
#include "config/load.h"

#define OPEN_FOLDERS 8

char *fuzz_text(struct span span)
{
    return g_strndup(span.start, span_length(span));
}

void fuzz_assert_printable(const char *text)
{
    g_autofree char *printable = text_printable(text, SIZE_MAX);
    g_assert_cmpstr(text, ==, printable);
}

void fuzz_assert_printable_lines(const char *text)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line; line++)
        fuzz_assert_printable(*line);
}

static int remove_entry(const char *path, const struct stat *status G_GNUC_UNUSED,
                        int kind G_GNUC_UNUSED, struct FTW *place G_GNUC_UNUSED)
{
    return remove(path);
}

void fuzz_remove(const char *path)
{
    nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

static void remove_folder(void)
{
    g_autofree char *folder = fuzz_path(NULL);
    fuzz_remove(folder);
}

char *fuzz_path(const char *name)
{
    static char *folder;
    if (!folder) {
        folder = g_dir_make_tmp("freshet-fuzz-XXXXXX", NULL);
        g_assert(folder);
        atexit(remove_folder);
    }
    return g_build_filename(folder, name, NULL);
}

void fuzz_write(const char *name, struct span content)
{
    g_autofree char *path = fuzz_path(name), *folder = g_path_get_dirname(path);
    g_mkdir_with_parents(folder, 0700);
    fuzz_remove(path); /* some releases of GLib would leave the end of a longer file */
    if (!g_file_set_contents_full(path, content.start, (gssize)span_length(content),
                                  G_FILE_SET_CONTENTS_NONE, 0600, NULL))
        g_error("cannot write %s", path);
}

struct config *fuzz_config(const char *yaml)
{
    struct error err;
    g_autofree char *path = fuzz_path("freshet.yaml");
    struct config *config = config_parse(yaml, path, &err);
    if (!config)
        g_error("%s", err.text);
    return config;
}

void fuzz_forget_environment(void)
{
    g_autofree char *folder = fuzz_path(NULL);
    clearenv();
    g_setenv("HOME", folder, TRUE);
}
