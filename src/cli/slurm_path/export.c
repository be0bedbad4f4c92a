#include "cli/slurm_path/export.h"

#include "base/environment.h"
#include "base/process.h"

#define LOGIN_TIMEOUT_MS (20 * SECOND_MS)
#define MAX_LOGIN_BYTES (4 << 20)
#define LOGIN_MARK "--freshet-environment--" /* profiles may print things first */

/* Commas part the items, except inside quotes. */
static GPtrArray *split_list(const char *list)
{
    GPtrArray *items = g_ptr_array_new_with_free_func(g_free);
    for (const char *at = list; *at; at += *at == ',') {
        GString *item = g_string_new(NULL);
        const char *close = *at == '"' || *at == '\'' ? strchr(at + 1, *at) : NULL;
        if (close) {
            g_string_append_len(item, at + 1, close - at - 1);
            at = close + 1;
        }
        for (char quote = 0; *at && (quote || *at != ','); at++) {
            if (*at == quote || (!quote && (*at == '"' || *at == '\'') && strchr(at + 1, *at)))
                quote = (char)(quote ? 0 : *at);
            g_string_append_c(item, *at);
        }
        g_ptr_array_add(items, g_string_free(item, FALSE));
    }
    return items;
}

static gboolean is_word(const void *item, const void *word)
{
    return g_ascii_strcasecmp(item, word) == 0;
}

bool export_is_all(const char *list)
{
    g_autoptr(GPtrArray) items = split_list(list ? list : "ALL");
    return g_ptr_array_find_with_equal_func(items, "ALL", is_word, NULL);
}

static char **put(char **environment, const char *assignment)
{
    g_auto(GStrv) parts = g_strsplit(assignment, "=", 2);
    if (!parts[0] || !*parts[0] || !parts[1])
        return environment;
    return g_environ_setenv(environment, parts[0], parts[1], TRUE);
}

static char **log_in(struct tool_call *call)
{
    const char *shell = environment_get("SHELL") ? environment_get("SHELL") : "/bin/sh";
    char **environment = g_strdupv((char *[]){"PATH=/usr/local/bin:/usr/bin:/bin", NULL});
    environment = g_environ_setenv(environment, "HOME", g_get_home_dir(), TRUE);
    environment = g_environ_setenv(environment, "USER", g_get_user_name(), TRUE);
    environment = g_environ_setenv(environment, "LOGNAME", g_get_user_name(), TRUE);
    environment = g_environ_setenv(environment, "SHELL", shell, TRUE);
    /* On standard input, as csh takes no other option beside -l. */
    struct process_spec spec = {
        (const char *[]){shell, "-l", NULL}, (const char *const *)environment,
        "echo " LOGIN_MARK "; /usr/bin/env -0\n", LOGIN_TIMEOUT_MS, MAX_LOGIN_BYTES};
    struct process_result result;
    process_run(&spec, &result);
    const char *end = result.output->str + result.output->len;
    const char *mark = strstr(result.output->str, LOGIN_MARK "\n");
    for (const char *at = mark ? mark + strlen(LOGIN_MARK "\n") : end;
         at < end && at + strlen(at) < end; at += strlen(at) + 1)
        environment = put(environment, at);
    if (!mark)
        tool_note(call, "%s gave no login environment, so the job gets a bare one", shell);
    process_result_clear(&result);

    g_autofree char *folder = tool_folder();
    g_autofree char *path = g_strjoin(":", folder, g_environ_getenv(environment, "PATH"), NULL);
    return g_environ_setenv(environment, "PATH", path, TRUE);
}

/* Slurm's own always go along, and so must what leads to the queue and to the job's GPUs. */
static bool always_passes(const char *variable)
{
    static const char *const starts[] = {"SLURM",
                                         "FRESHET_",
                                         "XDG_CONFIG_HOME=",
                                         "XDG_STATE_HOME=",
                                         "CUDA_VISIBLE_DEVICES=",
                                         "CUDA_DEVICE_ORDER=",
                                         "ROCR_VISIBLE_DEVICES=",
                                         "HIP_VISIBLE_DEVICES="};
    for (size_t i = 0; i < G_N_ELEMENTS(starts); i++) {
        if (g_str_has_prefix(variable, starts[i]))
            return true;
    }
    return false;
}

char **export_apply(struct tool_call *call, char **own, const char *list, bool from_login)
{
    bool all = export_is_all(list);
    char **environment = from_login ? log_in(call) : g_strdupv(all ? own : (char *[]){NULL});
    for (char **variable = own; (from_login || !all) && *variable; variable++) {
        if (all || always_passes(*variable))
            environment = put(environment, *variable);
    }
    g_autoptr(GPtrArray) items = split_list(list ? list : "");
    for (guint i = 0; i < items->len; i++) {
        const char *item = items->pdata[i];
        if (strchr(item, '='))
            environment = put(environment, item);
        else if (*item && g_environ_getenv(own, item))
            environment = g_environ_setenv(environment, item, g_environ_getenv(own, item), TRUE);
    }
    g_strfreev(own);
    return environment;
}
