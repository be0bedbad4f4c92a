#include "base/text.h"
#include "cli/command.h"
#include "slurm/conf.h"
#include "slurm/conf_lines.h"
#include "slurm/release.h"

#define SYSTEM_CONFIG "/etc/freshet/freshet.yaml"

/* Slurm lets a hook have no option and no variable of ours. */
static void add_location_advice(GString *out, const struct config *config)
{
    if (g_str_equal(config->path, SYSTEM_CONFIG))
        return;
    g_autofree char *slurm_dir = g_path_get_dirname(config->slurm.conf);
    g_autofree char *beside = g_build_filename(slurm_dir, "freshet.yaml", NULL);
    g_autofree char *path = text_printable(config->path, PATH_MAX);
    g_string_append_printf(out,
                           "\n# %s will not find %s by itself:\n"
                           "# link it from " SYSTEM_CONFIG
                           ", or set FRESHET_CONFIG in a wrapper.\n",
                           g_str_equal(config->path, beside) ? "freshet-prolog" : "A hook", path);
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
    if (command_load_config_file(invocation) < 0)
        return EXIT_FAILED;
    g_autoptr(GError) failure = NULL;
    g_autofree char *program = g_file_read_link("/proc/self/exe", &failure);
    if (!program) {
        error_set(&invocation->error, ERROR_SYSTEM, "finding the hooks: %s", failure->message);
        return EXIT_FAILED;
    }
    g_autofree char *hook_dir = g_path_get_dirname(program);
    /* A new cluster has none yet, and `check` reports one that cannot be read. */
    struct error ignored;
    struct slurm_conf *conf = slurm_conf_load(invocation->config->slurm.conf, &ignored);
    struct conf_lines_options wanted = {.hook_dir = hook_dir,
                                        .slurm_release =
                                            slurm_installed_release(&invocation->config->slurm),
                                        .hooks_only = hooks_only,
                                        .existing = conf ? slurm_conf_entries(conf) : NULL};
    g_autofree char *lines = conf_lines_generate(invocation->config, &wanted);
    slurm_conf_free(conf);
    g_autoptr(GString) text = g_string_new(lines);
    add_location_advice(text, invocation->config);
    command_print_text(invocation, text->str);
    return EXIT_DONE;
}

const struct command slurm_conf_command = {
    .name = "slurm-conf",
    .summary = "Print the lines that slurm.conf needs",
    .details = "They suit the Slurm that is installed here. Add them at the end of slurm.conf, or\n"
               "save them in a file that it includes there, and restart slurmctld.",
    .run = run,
};
