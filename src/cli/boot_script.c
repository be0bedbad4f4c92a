#include "config/boot_script.h"
#include "base/each.h"
#include "cli/command.h"
#include "config/descriptor.h"

static const struct cloud_config *find_cloud(const struct config *config, const char *name)
{
    EACH (const struct cloud_config, cloud, config->clouds) {
        if (g_strcmp0(cloud->name, name) == 0)
            return cloud;
    }
    return NULL;
}

static bool is_for_ec2(const struct config *config, const struct cloud_config *only)
{
    EACH (const struct cloud_config, cloud, config->clouds) {
        if ((!only || cloud == only) && g_str_equal(cloud->provider->name, "ec2"))
            return true;
    }
    return false;
}

static int run(struct invocation *invocation)
{
    g_autofree char *name = NULL;
    const GOptionEntry options[] = {
        {"cloud", 0, 0, G_OPTION_ARG_FILENAME, &name, "For the instances of this cloud only",
         "NAME"},
        {NULL},
    };
    if (command_parse(invocation, options) < 0)
        return EXIT_USAGE;
    if (command_load_config_file(invocation, NEED_NO_TYPES) < 0)
        return EXIT_FAILED;
    const struct cloud_config *cloud = find_cloud(invocation->config, name);
    if (name && !cloud) {
        error_set(&invocation->error, ERROR_NOT_FOUND, "%s has no cloud '%s'",
                  invocation->config->path, name);
        return EXIT_FAILED;
    }
    g_autofree char *script = boot_script_generate(invocation->config, cloud, &invocation->error);
    if (!script)
        return EXIT_FAILED;
    if (strlen(script) > EC2_USER_DATA_BYTES && is_for_ec2(invocation->config, cloud))
        g_printerr(
            "freshet: warning: the script has %zu bytes though it is packed, and EC2 takes %d; "
            "have boot.setup fetch its long parts\n",
            strlen(script), EC2_USER_DATA_BYTES);
    command_print_text(invocation, script);
    return EXIT_DONE;
}

const struct command boot_script_command = {
    .name = "boot-script",
    .summary = "Print the script that an instance runs at boot",
    .details = "Make it the user data of your launch templates. It needs sh and curl. It asks\n"
               "freshetd for the node's name, runs boot.setup, and starts slurmd under that name.",
    .run = run,
};
