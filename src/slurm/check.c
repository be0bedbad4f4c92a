#include "slurm/check.h"

#include <pwd.h>
#include <string.h>
#include <unistd.h>

#include "base/each.h"
#include "base/file.h"
#include "slurm/conf_lines.h"
#include "slurm/conf_nodes.h"

#define MAX_WRAPPER_BYTES (256 << 10)

struct checker {
    const struct config *config;
    const GPtrArray *entries;
    struct problems *problems;
};

/* Points at the key's line, or at slurm.conf as a whole if it is not set. */
static int line_of(const struct checker *checker, const char *key)
{
    const struct slurm_conf_entry *entry = slurm_conf_find(checker->entries, key);
    checker->problems->file = checker->config->slurm.conf;
    return entry ? conf_point_at(checker->problems, entry) : 0;
}

/* The reader's errors begin with their file, and perhaps a line. */
static void add_reading_error(const struct config *config, const struct error *err,
                              struct problems *problems)
{
    g_auto(GStrv) parts = g_regex_split_simple("^(.*?):(\\d*):? (.*)$", err->text, 0, 0);
    bool placed = g_strv_length(parts) > 3;
    problems->file = placed ? parts[1] : config->slurm.conf;
    problems_error(problems, placed ? (int)g_ascii_strtoll(parts[2], NULL, 10) : 0,
                   "%s; freshetd cannot start until that is corrected",
                   placed ? parts[3] : err->text);
    problems->file = NULL;
}

/* A hook goes by the name that it is called under, so the name decides, or a wrapper's text. */
static bool runs_hook(const char *program, const char *hook)
{
    g_autofree char *name = g_path_get_basename(program);
    if (strcmp(name, hook) == 0)
        return true;
    bool is_file = g_file_test(program, G_FILE_TEST_IS_REGULAR);
    g_autoptr(GString) text = is_file ? file_read(program, MAX_WRAPPER_BYTES, NULL) : NULL;
    g_autofree char *pattern = g_strconcat(hook, "(?![\\w-])", NULL);
    return text && g_regex_match_simple(pattern, text->str, G_REGEX_RAW, 0);
}

static void check_hook(const struct checker *checker, const char *key, const char *hook,
                       bool needed)
{
    struct problems *problems = checker->problems;
    const struct slurm_conf_entry *entry = slurm_conf_find(checker->entries, key);
    int line = line_of(checker, key);
    if (!entry)
        (needed ? problems_error : problems_warning)(
            problems, line, "%s is not set; add the line that `freshet slurm-conf` prints for %s",
            key, hook);
    else if (!runs_hook(entry->value, hook))
        problems_error(problems, line,
                       "%s is %s, which is not %s or a script that runs it; name that, and put any "
                       "program for other nodes in slurm.other_nodes",
                       key, entry->value, hook);
    else if (*entry->value != '/')
        problems_error(problems, line, "%s is not an absolute path; write it out", key);
    else if (access(entry->value, X_OK) < 0)
        problems_warning(problems, line,
                         "%s: %s cannot be run on this machine; check that the controller has it",
                         key, entry->value);
}

static void check_controllers(const struct checker *checker)
{
    int count = 0;
    EACH (const struct slurm_conf_entry, entry, checker->entries) {
        bool is_host = g_ascii_strcasecmp(entry->key, "SlurmctldHost") == 0;
        bool is_backup = is_host ? count++ > 0 || strchr(entry->value, ',')
                                 : g_ascii_strcasecmp(entry->key, "BackupController") == 0;
        if (is_backup)
            problems_warning(checker->problems, conf_point_at(checker->problems, entry),
                             "hooks on a second SlurmctldHost cannot reach freshetd, so launches "
                             "are slower while it is in charge; run freshetd on the first only");
    }
}

static void check_settings(const struct checker *checker, int release)
{
    struct problems *problems = checker->problems;
    if (conf_number(checker->entries, "ResumeRate", CONF_UNSET) != 0)
        problems_error(problems, line_of(checker, "ResumeRate"),
                       "ResumeRate is not 0, so Slurm splits a job's nodes over several calls; set "
                       "ResumeRate=0");
    if (release < FIRST_RELEASE_SHOWING_CLOUD_NODES &&
        !conf_has_word(checker->entries, "PrivateData", "cloud"))
        (release == SLURM_RELEASE_UNKNOWN ? problems_warning : problems_error)(
            problems, line_of(checker, "PrivateData"),
            "Slurm before 23.02 hides powered-down nodes from Freshet; set PrivateData=cloud, or "
            "add cloud to its list");
    if (conf_has_word(checker->entries, "SlurmctldParameters", "idle_on_node_suspend"))
        problems_warning(problems, line_of(checker, "SlurmctldParameters"),
                         "idle_on_node_suspend clears administrators' drains; remove it");
    if (conf_has_word(checker->entries, "SlurmctldParameters", "cloud_reg_addrs"))
        problems_warning(
            problems, line_of(checker, "SlurmctldParameters"),
            "cloud_reg_addrs competes with the addresses that Freshet sets; remove it");
}

static bool is_same_user(const char *name, const char *name_or_uid)
{
    const struct passwd *entry = getpwnam(name);
    g_autofree char *uid = entry ? g_strdup_printf("%u", entry->pw_uid) : NULL;
    return g_str_equal(name, name_or_uid) || g_strcmp0(uid, name_or_uid) == 0;
}

/* Operators exist only in slurmdbd, which is not asked. */
static void check_queue_user(const struct checker *checker)
{
    const struct config *config = checker->config;
    const struct slurm_conf_entry *admin = slurm_conf_find(checker->entries, "SlurmUser");
    if (config->queue.run_on != RUN_ON_SLURM || !config->queue.multi_user || !config->user ||
        (admin && is_same_user(config->user, admin->value)))
        return;
    bool has_operators =
        conf_has_word(checker->entries, "AccountingStorageType", "accounting_storage/slurmdbd");
    (has_operators ? problems_warning : problems_error)(
        checker->problems, line_of(checker, "SlurmUser"),
        "the queue must see, hold and cancel everyone's jobs, but its `user`, %s, is not "
        "SlurmUser; %s",
        config->user,
        has_operators ? "see that its AdminLevel in sacctmgr is Operator"
                      : "without slurmdbd, make them the same account, and not root");
}

static void check_conf(const struct config *config, const struct slurm_conf *conf, int release,
                       struct problems *problems)
{
    struct checker checker = {config, slurm_conf_entries(conf), problems};
    struct slurm_settings settings;
    struct error err;
    if (slurm_conf_settings(conf, &settings, &err) < 0)
        add_reading_error(config, &err, problems);
    check_controllers(&checker);
    check_queue_user(&checker);
    if (config->nodesets->len == 0)
        return;
    check_hook(&checker, "ResumeProgram", "freshet-resume", true);
    check_hook(&checker, "SuspendProgram", "freshet-suspend", true);
    check_hook(&checker, "ResumeFailProgram", "freshet-resume-fail", false);
    check_settings(&checker, release);
    slurm_check_nodes(config, conf, problems);
}

void slurm_check(const struct config *config, int release, struct problems *problems)
{
    problems->file = config->slurm.conf;
    struct error err;
    struct slurm_conf *conf = slurm_conf_load(config->slurm.conf, &err);
    if (conf)
        check_conf(config, conf, release, problems);
    else if (err.kind == ERROR_NOT_FOUND && !g_file_test(config->slurm.conf, G_FILE_TEST_EXISTS))
        problems_warning(problems, 0,
                         "this file is not there, so nothing was compared with it; set slurm.conf "
                         "in freshet.yaml, or check on the controller");
    else
        add_reading_error(config, &err, problems);
    problems->file = NULL;
    slurm_conf_free(conf);
}
