#include "base/each.h"
#include "config/slurm_options.h"
#include "slurm/checker.h"
#include "slurm/conf_program.h"
#include "slurm/release.h"

/* The site's line for `key`, if a later one of Freshet's replaces it. */
static const struct slurm_conf_entry *find_hidden(const struct checker *checker, const char *key)
{
    const struct slurm_conf_entry *last = slurm_conf_find(checker->entries, key);
    return last && last->generated ? slurm_conf_find(checker->site->entries, key) : NULL;
}

/* Compares a line that was printed earlier with what would be printed now. */
static void check_setting(const struct checker *checker, const struct conf_setting *setting)
{
    struct problems *problems = checker->problems;
    const char *key = setting->key;
    const struct slurm_conf_entry *ours = slurm_conf_find(checker->entries, key);
    if (!ours || !ours->generated)
        return;
    const struct slurm_conf_entry *own = find_hidden(checker, key);
    const char *wanted = setting->value ? setting->value : own ? own->value : NULL;
    bool is_outdated =
        setting->kind == SETTING_TIMEOUT
            ? conf_number(checker->entries, key, 0) < conf_number(checker->site->entries, key, 0)
            : g_strcmp0(ours->value, wanted) != 0;
    if (own && is_outdated)
        problems_error(problems, conf_point_at(problems, own),
                       "this %s is hidden by the one at %s:%d, which is out of date; %s", key,
                       ours->file, ours->line, CONF_GENERATE_AGAIN);
    else if (own && setting->kind == SETTING_OTHER && !g_str_equal(own->value, ours->value))
        problems_advice(problems, conf_point_at(problems, own),
                        "this %s has no effect, since Freshet needs %s (%s:%d); remove it", key,
                        ours->value, ours->file, ours->line);
    else if (is_outdated && setting->kind == SETTING_LIST &&
             !problems_mention(problems, ours->file, ours->line))
        problems_advice(problems, conf_point_at(problems, ours), "%s is out of date; %s", key,
                        CONF_GENERATE_AGAIN);
}

static void check_settings(const struct checker *checker)
{
    bool hooks_only = true;
    EACH (const struct conf_partition, partition, checker->nodes->partitions)
        hooks_only &= !partition->entry->generated;
    g_autoptr(GPtrArray) settings = conf_merge(checker->site, hooks_only);
    EACH (const struct conf_setting, setting, settings)
        check_setting(checker, setting);
}

/* `suspended` lists the site's nodes that Slurm powers down, or is NULL. Returns whether the hook
 * leaves them without a program, and nothing has said so yet. */
static bool check_program(const struct checker *checker, const char *key, const char *hook,
                          const char *option, const char *passed_to, const char *suspended)
{
    struct problems *problems = checker->problems;
    const struct slurm_conf_entry *own = find_hidden(checker, key);
    if (!own || conf_is_hook(checker->entries, own->value, hook)) {
        const struct slurm_conf_entry *last = slurm_conf_find(checker->entries, key);
        return suspended && !passed_to && last && conf_is_hook(checker->entries, last->value, hook);
    }
    int line = conf_point_at(problems, own);
    struct conf_program program = conf_program_of(checker->entries, own->value);
    bool needs_script = program.has_arguments || program.runs_on_node;
    if (conf_runs_hook(checker->entries, own->value, hook))
        problems_error(problems, line, "this %s is hidden by Freshet's; %s", key,
                       CONF_GENERATE_AGAIN);
    else if (suspended && (needs_script ? !passed_to : g_strcmp0(passed_to, program.path) != 0))
        (passed_to ? problems_warning : problems_error)(
            problems, line, "%s: Freshet's %s hides this one; set slurm.other_nodes.%s to %s%s%s",
            suspended, key, option, needs_script ? "a script that runs " : "", program.command,
            program.runs_on_node ? " on each node" : "");
    else if (!passed_to)
        problems_advice(problems, line,
                        "Freshet's %s hides this one; remove it, or name it in "
                        "slurm.other_nodes.%s if nodes of your own need it",
                        key, option);
    return false;
}

static void check_programs(const struct checker *checker)
{
    const struct slurm_config *slurm = &checker->config->slurm;
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    EACH (char, name, checker->others) {
        const struct conf_node *node = g_hash_table_lookup(checker->nodes->by_name, name);
        /* Cloud nodes that nothing starts have been reported. */
        bool is_reported =
            conf_node_is_cloud(node) && !slurm->other_resume && !checker->site->saves_power;
        if (conf_node_suspends(node) && !is_reported && !node->line->entry->generated)
            g_ptr_array_add(names, name);
    }
    g_autofree char *list = names->len > 0 ? conf_shown_list(names) : NULL;
    bool unserved = check_program(checker, "ResumeProgram", "freshet-resume", "resume",
                                  slurm->other_resume, list);
    unserved |= check_program(checker, "SuspendProgram", "freshet-suspend", "suspend",
                              slurm->other_suspend, list);
    check_program(checker, "ResumeFailProgram", "freshet-resume-fail", "resume_fail",
                  slurm->other_resume_fail, list);
    if (!unserved)
        return;
    const struct conf_node *first = g_hash_table_lookup(checker->nodes->by_name, names->pdata[0]);
    const struct slurm_conf_entry *spared = slurm_conf_find(checker->entries, "SuspendExcNodes");
    problems_error(checker->problems,
                   conf_point_at(checker->problems, spared ? spared : first->line->entry),
                   "%s: in no nodeset, yet Slurm would power them down, with no program to stop "
                   "and start them; %s, or set resume and suspend in slurm.other_nodes",
                   list, checker_cure(spared, "add them to SuspendExcNodes"));
}

static bool needs_prolog_to_place_jobs(const struct config *config)
{
    EACH (const struct nodeset_config, nodeset, config->nodesets) {
        EACH (const struct pool_config, pool, nodeset->pools) {
            if (nodeset->single_pool && (pool_at > 0 || pool->subnets->len > 1))
                return true;
        }
        if (nodeset->spot_for == SPOT_FOR_REQUEUEABLE)
            return true;
    }
    return false;
}

static void check_prolog(const struct checker *checker)
{
    struct problems *problems = checker->problems;
    const char *key = "PrologSlurmctld";
    const struct slurm_conf_entry *last = slurm_conf_find(checker->entries, key);
    const struct slurm_conf_entry *own = find_hidden(checker, key);
    bool runs_all = checker->release >= RELEASE_RUNNING_EVERY_PROLOG, runs_ours = false;
    EACH (const struct slurm_conf_entry, entry, checker->entries) {
        if (slurm_conf_is(entry, key) && (runs_all || entry == last))
            runs_ours |= entry->generated ||
                         conf_runs_hook(checker->entries, entry->value, "freshet-prolog");
    }
    if (own && !runs_all && !g_str_equal(own->value, last->value))
        problems_error(problems, conf_point_at(problems, own),
                       "this PrologSlurmctld is hidden by the one at %s:%d; %s", last->file,
                       last->line, CONF_GENERATE_AGAIN);
    else if (!runs_ours && needs_prolog_to_place_jobs(checker->config))
        problems_advice(problems, checker_line_of(checker, key),
                        "no PrologSlurmctld runs freshet-prolog, so jobs on warm nodes are not "
                        "held to single_pool or spot_for, and those on new nodes start up to 30 s "
                        "later; have one call it");
    else if (last && !runs_ours)
        problems_advice(problems, conf_point_at(problems, last),
                        "this PrologSlurmctld does not run freshet-prolog, so jobs on new nodes "
                        "start up to 30 s later; have it call that");
}

static void check_default_partition(const struct checker *checker)
{
    const struct slurm_conf_entry *own = NULL, *last = NULL;
    EACH (const struct conf_partition, partition, checker->nodes->partitions) {
        if (partition->is_default)
            last = partition->entry;
        if (partition->is_default && !partition->entry->generated)
            own = partition->entry;
    }
    if (own && own != last && !g_str_equal(own->value, last->value) &&
        !slurm_option_find(partition_options(checker->config, last->value), "Default"))
        problems_error(checker->problems, conf_point_at(checker->problems, own),
                       "partition %s (%s:%d) takes the default from this one, so plain jobs go to "
                       "the cloud; %s",
                       last->value, last->file, last->line, CONF_GENERATE_AGAIN);
}

void check_site(const struct checker *checker)
{
    check_programs(checker);
    check_prolog(checker);
    check_default_partition(checker);
    check_settings(checker);
}
