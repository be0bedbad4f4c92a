/* `freshet slurm-path`. The folder is the user's own and is made on demand, so that it needs no
 * root wherever the program lies. Each program and --config has its own. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/slurm_path/tool.h"

#define HASH_DIGITS 12

static int make_link(const char *folder, const char *name, const char *target, struct error *err)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    int cause = symlink(target, path) == 0 ? 0 : errno;
    g_autofree char *present = g_file_read_link(path, NULL);
    if (g_strcmp0(present, target) == 0)
        return 0;
    return error_set(err, ERROR_STORAGE, "cannot make the link %s: %s", path, g_strerror(cause));
}

/* `config` may be NULL. */
static char *make_folder(const char *config, struct error *err)
{
    g_autofree char *program = file_beside_program("freshet");
    g_autofree char *key = g_strjoin("\n", program, config, NULL);
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, key, -1);
    g_autofree char *below = g_strdup_printf("freshet/slurm-path/%.*s", HASH_DIGITS, hash);
    g_autofree char *data = g_canonicalize_filename(g_get_user_data_dir(), NULL);
    g_autofree char *folder = g_build_filename(data, below, NULL);
    if (strchr(folder, ':') || g_mkdir_with_parents(folder, 0755) < 0) {
        error_set(err, ERROR_STORAGE, "%s: %s; name another place with XDG_DATA_HOME", folder,
                  strchr(folder, ':') ? "a folder on PATH can have no colon" : g_strerror(errno));
        return NULL;
    }
    if (config && make_link(folder, CONFIG_LINK, config, err) < 0)
        return NULL;
    for (const struct slurm_tool *const *tool = slurm_tools; *tool; tool++) {
        if (make_link(folder, (*tool)->name, program, err) < 0)
            return NULL;
    }
    return g_steal_pointer(&folder);
}

static int run(struct invocation *invocation)
{
    struct error *err = &invocation->error;
    if (command_parse(invocation, NULL) < 0)
        return EXIT_USAGE;
    if (command_load_config(invocation) < 0 || tool_check_queue(invocation->config, err) < 0)
        return EXIT_FAILED;
    const char *given = invocation->config_given;
    g_autofree char *config = given ? g_canonicalize_filename(given, NULL) : NULL;
    g_autofree char *folder = make_folder(config, err);
    if (!folder)
        return EXIT_FAILED;
    json_auto_t *answer = json_pack("{s:o}", "path", protocol_text(folder));
    if (invocation->json)
        command_print_json(answer);
    else
        puts(folder);
    return EXIT_DONE;
}

const struct command slurm_path_command = {
    .name = "slurm-path",
    .summary = "Print a folder with sbatch and its kin, for the local queue",
    .details =
        "Put it first on PATH: export PATH=\"$(freshet slurm-path):$PATH\"\n"
        "It has sbatch, squeue, sacct, scancel, scontrol, sinfo and srun. There, job f7 is 7.",
    .run = run,
};
