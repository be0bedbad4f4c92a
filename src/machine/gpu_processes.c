#include "machine/gpu_processes.h"

#include <pwd.h>

#include "base/file.h"
#include "base/protocol.h"
#include "base/text.h"
#include "base/words.h"
#include "machine/gpu_drivers.h"
#include "machine/nvidia_smi.h"
#include "run/contract.h"

#define MAX_PROC_BYTES (4 << 20)
#define MAX_ANCESTORS 4096
#define MAX_NAME_BYTES 60

static GString *read_proc(json_int_t pid, const char *name)
{
    g_autofree char *path = g_strdup_printf("/proc/%" JSON_INTEGER_FORMAT "/%s", pid, name);
    return file_read(path, MAX_PROC_BYTES, NULL);
}

/* What follows such as "\nUid:" in a process's status. */
static const char *field(const GString *status, const char *label)
{
    const char *line = status ? strstr(status->str, label) : NULL;
    return line ? line + strlen(label) : "";
}

static const char *argument(const GString *command, int position)
{
    size_t at = 0;
    for (; position > 0 && at < command->len; position--)
        at += strlen(command->str + at) + 1;
    return at < command->len ? command->str + at : "";
}

/* A watcher adopts its job's orphans, so it is an ancestor of them all. The caller frees it. */
static char *find_run(json_int_t pid, const char *state_dir)
{
    for (int i = 0; i < MAX_ANCESTORS && pid > 1; i++) {
        g_autoptr(GString) command = read_proc(pid, "cmdline");
        if (command && strstr(command->str, WATCHER_NAME) &&
            g_str_equal(argument(command, ARG_VERB), VERB_RUN) &&
            g_strcmp0(argument(command, ARG_STATE_DIR), state_dir) == 0)
            return g_strdup(argument(command, ARG_ID));
        g_autoptr(GString) status = read_proc(pid, "status");
        pid = g_ascii_strtoll(field(status, "\nPPid:"), NULL, 10);
    }
    return NULL;
}

/* Arguments may hold secrets, and some programs write them into their first word. */
static json_t *program_name(const char *path)
{
    if (!path || !*path)
        return json_null();
    const char *options = strstr(path, " -");
    g_autofree char *bare = g_strndup(path, options ? (size_t)(options - path) : strlen(path));
    g_autofree char *name = g_path_get_basename(bare);
    name[strcspn(name, " ")] = '\0';
    g_autofree char *printable = text_printable(name, MAX_NAME_BYTES);
    return json_string(printable);
}

static json_t *user_name(const GString *status)
{
    uid_t uid = (uid_t)g_ascii_strtoull(field(status, "\nUid:"), NULL, 10);
    const struct passwd *entry = getpwuid(uid);
    return entry ? protocol_text(entry->pw_name) : json_sprintf("%u", uid);
}

/* It has an id in each namespace from ours down to its own. */
static bool is_contained(const GString *status)
{
    char *rest;
    g_ascii_strtoll(field(status, "\nNSpid:"), &rest, 10);
    return *rest == '\t';
}

static void describe(json_t *process, enum gpu_vendor vendor, const char *state_dir)
{
    json_int_t pid = protocol_get_integer(process, "pid");
    g_autoptr(GString) status = read_proc(pid, "status");
    g_autoptr(GString) command = read_proc(pid, "cmdline");
    g_autofree char *run = find_run(pid, state_dir);
    /* One that is on its way out has lost its command line, and may have lost its parent. */
    bool visible = status && command && command->len > 0;
    json_object_update_new(
        process,
        json_pack("{s:s, s:b, s:b, s:o, s:o, s:o}", "vendor", gpu_vendor_name(vendor), "visible",
                  visible, "contained", is_contained(status), "user",
                  status ? user_name(status) : json_null(), "run", protocol_text(run), "program",
                  program_name(visible ? command->str : protocol_get_text(process, "program"))));
}

/* Takes `found`, which may be NULL. */
static void add_processes(json_t *report, json_t *found, enum gpu_vendor vendor,
                          const char *state_dir)
{
    size_t i;
    json_t *process;
    json_array_foreach (found, i, process)
        describe(process, vendor, state_dir);
    json_array_extend(json_object_get(report, "processes"), found);
    json_decref(found);
}

static int ask_nvidia(json_t *report, bool for_cards, const char *state_dir, struct error *err)
{
    if (for_cards && json_object_set_new(report, "cards", nvidia_smi_cards(err)) < 0)
        return -1;
    json_t *found = nvidia_smi_processes(err);
    if (!found)
        return -1;
    add_processes(report, found, GPU_NVIDIA, state_dir);
    return 0;
}

int gpu_processes_run_child(struct error *err)
{
    json_auto_t *order = json_loadf(stdin, 0, NULL);
    const char *packed = protocol_get_text(order, "state_dir");
    g_auto(GStrv) words = packed ? words_unpack(packed) : NULL;
    if (!words || !words[0])
        return error_set(err, ERROR_INVALID, "--" LOOK_OPTION " is for freshetd's own use");
    json_auto_t *report = json_pack("{s:[]}", "processes");
    struct error problem;
    if (json_is_true(json_object_get(order, "nvidia")) &&
        ask_nvidia(report, json_is_true(json_object_get(order, "cards")), words[0], &problem) < 0)
        json_object_set_new(report, "problem", protocol_text(problem.text));
    add_processes(report, amd_find_processes("/"), GPU_AMD, words[0]);
    json_dumpf(report, stdout, JSON_COMPACT);
    return 0;
}
