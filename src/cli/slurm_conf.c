#include <stdio.h>

#include "base/text.h"
#include "cli/command.h"
#include "slurm/conf.h"
#include "slurm/conf_lines.h"
#include "slurm/release.h"

#define SYSTEM_CONFIG "/etc/freshet/freshet.yaml"

/* Slurm lets a hook have no option and no variable of ours. */
static char *location_advice(const struct config *config)
{
    if (g_str_equal(config->path, SYSTEM_CONFIG))
        return NULL;
    g_autofree char *slurm_dir = g_path_get_dirname(config->slurm.conf);
    g_autofree char *beside = g_build_filename(slurm_dir, "freshet.yaml", NULL);
    g_autofree char *path = text_printable(config->path, PATH_MAX);
    return g_strdup_printf("\n# %s will not find %s by itself:\n"
                           "# link it from " SYSTEM_CONFIG
                           ", or set FRESHET_CONFIG in a wrapper.\n",
                           g_str_equal(config->path, beside) ? "freshet-prolog" : "A hook", path);
}

/* The lines are printed all the same: the shell may have emptied the file that Slurm includes. */
static void warn_if_unread(const struct slurm_conf *conf)
{
    const struct error *failure = slurm_conf_failure(conf);
    if (!failure)
        return;
    g_autofree char *cause = text_printable(failure->text, sizeof failure->text);
    fprintf(stderr, "freshet: warning: these lines may leave out settings of yours: %s\n", cause);
}

static int run(struct invocation *invocation)
{
    gboolean hooks_only = FALSE;
    const GOptionEntry options[] = {
        {"hooks", 0, 0, G_OPTION_ARG_NONE, &hooks_only, "Leave out nodes and partitions", NULL},
        {NULL},
    };
    if (command_parse(invocation, options) < 0)
        return EXIT_USAGE;
    if (command_load_config_file(invocation, NEED_SHAPES) < 0)
        return EXIT_FAILED;
    g_autoptr(GError) failure = NULL;
    g_autofree char *program = g_file_read_link("/proc/self/exe", &failure);
    if (!program) {
        error_set(&invocation->error, ERROR_SYSTEM, "finding the hooks: %s", failure->message);
        return EXIT_FAILED;
    }
    g_autofree char *hook_dir = g_path_get_dirname(program);
    const struct config *config = invocation->config;
    struct slurm_conf *conf = slurm_conf_read(config->slurm.conf);
    warn_if_unread(conf);
    g_autofree char *advice = location_advice(config);
    struct conf_lines_options wanted = {.hook_dir = hook_dir,
                                        .slurm_release = slurm_installed_release(&config->slurm),
                                        .hooks_only = hooks_only,
                                        .existing = slurm_conf_entries(conf),
                                        .footnote = advice};
    g_autofree char *lines = conf_lines_generate(config, &wanted);
    slurm_conf_free(conf);
    command_print_text(invocation, lines);
    return EXIT_DONE;
}

const struct command slurm_conf_command = {
    .name = "slurm-conf",
    .summary = "Print the lines that slurm.conf needs",
    .details =
        "They suit the Slurm that is installed here, and keep what slurm.conf has set. Save\n"
        "them in a file that it includes at its end. `freshet check` then says what is left\n"
        "to do before you restart slurmctld.",
    .run = run,
};
