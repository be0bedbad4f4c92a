#include "slurm/locate.h"

#include "base/environment.h"
#include "slurm/command.h"

static const char *const system_folders[] = {"/usr/local/bin", "/usr/bin", "/bin", NULL};

static bool has_commands(const char *folder)
{
    g_autofree char *program = g_build_filename(folder, "scontrol", NULL);
    return g_file_test(program, G_FILE_TEST_IS_EXECUTABLE) && !slurm_command_is_ours(program);
}

static bool system_has_commands(void)
{
    for (const char *const *folder = system_folders; *folder; folder++) {
        if (has_commands(*folder))
            return true;
    }
    return false;
}

static char *folder_on_path(void)
{
    g_auto(GStrv) folders = g_strsplit(g_getenv("PATH") ? g_getenv("PATH") : "", ":", -1);
    for (char **folder = folders; *folder; folder++) {
        if (has_commands(*folder))
            return g_canonicalize_filename(*folder, NULL);
    }
    return NULL;
}

/* `bin_dir` may be NULL. */
static char *find_conf(const char *bin_dir)
{
    g_autofree char *beside =
        bin_dir ? g_canonicalize_filename("../etc/slurm.conf", bin_dir) : NULL;
    const char *const places[] = {beside, DEFAULT_SLURM_CONF, OPT_SLURM_CONF,
                                  "/usr/local/etc/slurm.conf", "/usr/local/etc/slurm/slurm.conf"};
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        if (places[i] && g_file_test(places[i], G_FILE_TEST_EXISTS))
            return g_strdup(places[i]);
    }
    return NULL;
}

char *slurm_locate_conf(void)
{
    if (environment_get("SLURM_CONF"))
        return g_canonicalize_filename(environment_get("SLURM_CONF"), NULL);
    g_autofree char *on_path = folder_on_path();
    return find_conf(on_path);
}

/* Any argument may be NULL. */
static char *find_bin_dir(const char *conf, const char *on_path)
{
    g_autofree char *beside = conf ? g_canonicalize_filename("../../bin", conf) : NULL;
    const char *const places[] = {beside, on_path,
                                  system_has_commands() ? NULL : OPT_SLURM_BIN_DIR};
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        if (places[i] && has_commands(places[i]))
            return g_strv_contains(system_folders, places[i]) ? NULL : g_strdup(places[i]);
    }
    return NULL;
}

char *slurm_locate_bin_dir(const char *conf)
{
    g_autofree char *on_path = folder_on_path();
    return find_bin_dir(conf, on_path);
}

bool slurm_locate_report(const struct config *config, struct problems *problems)
{
    const struct slurm_config *slurm = &config->slurm;
    g_autofree char *on_path = folder_on_path();
    /* Another slurm.conf that was named on purpose may be that of another cluster. */
    bool lacks_conf = g_str_equal(slurm->conf, DEFAULT_SLURM_CONF) &&
                      !g_file_test(slurm->conf, G_FILE_TEST_EXISTS);
    g_autofree char *found =
        lacks_conf ? find_conf(slurm->bin_dir ? slurm->bin_dir : on_path) : NULL;
    const char *conf = found ? found : slurm->conf;
    bool lacks_commands = slurm->bin_dir ? !has_commands(slurm->bin_dir) : !system_has_commands();
    g_autofree char *folder = lacks_commands || (found && !slurm->bin_dir)
                                  ? find_bin_dir(conf, slurm->bin_dir ? NULL : on_path)
                                  : NULL;
    if (!found && !folder)
        return false;
    const char *bin_dir = folder ? folder : slurm->bin_dir;
    problems->file = config->path;
    problems_error(problems, 0,
                   "freshetd and the hooks would not find %s; write `slurm: {conf: %s%s%s}`",
                   !folder ? "slurm.conf"
                   : found ? "slurm.conf or Slurm's commands"
                           : "Slurm's commands",
                   conf, bin_dir ? ", bin_dir: " : "", bin_dir ? bin_dir : "");
    return true;
}
