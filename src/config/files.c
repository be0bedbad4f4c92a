#include "config/files.h"

#include <errno.h>
#include <unistd.h>

#include "base/each.h"

static const struct {
    const char *keys[6]; /* "*" is every child */
    int access;
    bool is_folder;
} places[] = {
    {{"slurm", "bin_dir"}, X_OK, .is_folder = true},
    {{"slurm", "other_nodes", "*"}, X_OK},
    {{"boot", "setup"}, R_OK},
    {{"clouds", "*", "program"}, X_OK},
    {{"clouds", "*", "credentials"}, R_OK},
    {{"nodesets", "*", "pools", "*", "user_data"}, R_OK},
};

/* NULL if the value is no path, which the loader has reported. */
static char *path_of(const struct reader *reader, const struct tree *value)
{
    struct reader quiet = {problems_new(), reader->folder, reader->config};
    char *path = NULL;
    read_path(&quiet, &(struct field){0}, value, &path);
    problems_free(quiet.problems);
    return path;
}

static void check_file(struct reader *reader, const struct tree *value, size_t place)
{
    g_autofree char *path = value->key ? path_of(reader, value) : NULL;
    if (!path)
        return;
    if (access(path, places[place].access) < 0) {
        int cause = errno;
        problems_error(reader->problems, value->line, "%s: cannot %s %s: %s; correct %s",
                       value->key, places[place].access == R_OK ? "read" : "run", path,
                       g_strerror(cause),
                       cause == EACCES ? "its mode, or check as freshetd's user" : "the path");
    } else if (g_file_test(path, G_FILE_TEST_IS_DIR) != places[place].is_folder) {
        problems_error(reader->problems, value->line, "%s: %s is %s folder; correct the path",
                       value->key, path, places[place].is_folder ? "no" : "a");
    }
}

static void visit(struct reader *reader, const struct tree *tree, size_t place, int depth)
{
    const char *key = places[place].keys[depth];
    if (!key) {
        check_file(reader, tree, place);
        return;
    }
    EACH (const struct tree, child, tree->children) {
        if (*key == '*' || g_strcmp0(child->key, key) == 0)
            visit(reader, child, place, depth + 1);
    }
}

void files_check(struct reader *reader, const struct tree *root)
{
    for (size_t place = 0; place < G_N_ELEMENTS(places); place++)
        visit(reader, root, place, 0);
}
