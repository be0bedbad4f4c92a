/* The watcher puts a notice in its node's Comment, after whatever an administrator has there, and
 * drains the node unless someone has. Only root can do either, and Slurm keeps both while freshetd
 * is down. The script goes into user data, so it is terse. */
#include "config/notice_watcher.h"

#include "base/each.h"
#include "config/descriptor.h"

/* With an argument it looks once, and succeeds only if the instance is being reclaimed. It gives up
 * on a metadata service that stays silent, and leaves it to systemd to start it again.
 *
 * A stopped job is one whose steps freshetd lets save, so it is spared while freshetd answers. */
const char notice_watcher_text[] =
    "get() {\n"
    "    body=$(curl -s --globoff --noproxy '*' --max-time 2 -w ' %{http_code}' \"$@\")\n"
    "    case $body in *' 200') body=${body% *} ;; *' 404') body='' ;; *) return 1 ;; esac\n"
    "}\n"
    "jobs_here() { squeue -ah -w \"$node\" -t \"$1\" -o %i | sed 's/+.*//' | paste -sd,; }\n"
    "tell() {\n"
    "    shown=$(SLURM_TIME_FORMAT=%s scontrol -a show node \"$node\") || return\n"
    "    own=$(field 'Comment=\\(.*\\)' | sed 's/ *freshet-notice:[^ ]*//')\n"
    "    set -- \"NodeName=$node\" \"Comment=$own${notice:+${own:+ "
    "}freshet-notice:$notice:$id}\"\n"
    "    state=$(field 'State=\\([^ ]*\\).*') booted=$(field 'BootTime=\\([0-9]*\\).*')\n"
    "    # A node that has booted since is another machine's.\n"
    "    [ \"${booted:-0}\" -le $((born + 30)) ] || state=POWERED\n"
    "    case $state:$notice:$due in\n"
    "    *POWER[EI]* | *DRAIN* | *DOWN* | *FAIL* | *REBOOT*) ;;\n"
    "    *:spot:* | *:due)\n"
    "        set -- \"$@\" State=DRAIN \"Reason=(Code:Notice)freshet: the cloud takes the "
    "instance back\" ;;\n"
    "    esac\n"
    "    scontrol update \"$@\" || return\n"
    "    echo \"$notice\" >\"$memory\"\n"
    "    get \"$url/v1/notice\" && spared=yes states=R,S || spared='' states=R,S,ST\n"
    "    # freshetd has not done it, so it may be down.\n"
    "    case $state:$due in *POWER[EI]*) ;; *:due)\n"
    "        left=$(jobs_here \"$states\")\n"
    "        [ -z \"$left\" ] || scontrol requeue Incomplete \"$left\" ;;\n"
    "    esac\n"
    "    told=$notice:$due\n"
    "}\n"
    "field() { printf '%s\\n' \"$shown\" | sed -n \"s/^ *$1/\\\\1/p\" | head -n 1; }\n"
    "notice=$(grep -sv spot \"$memory\") told=: due='' stopping='' turn=0 failures=0 born=$(date "
    "+%s)\n"
    "[ -z \"$notice\" ] || told=''\n"
    "trap 'stopping=yes' TERM\n"
    "while :; do\n"
    "    case $notice in spot:*) ;; *)\n"
    "        now=$(date +%s)\n"
    "        \"$ask_notice\" && failures=0 || [ $((failures += 1)) -lt 15 ] || exit 1\n"
    "    esac\n"
    "    case $notice in\n"
    "    spot:*) due_at=$((now + 10)) ;;\n"
    "    *) [ -z \"$stopping${1:-}\" ] || exit 3; due_at=$((${notice#*:} - 40)) ;;\n"
    "    esac\n"
    "    due=''\n"
    "    [ -z \"$notice\" ] || [ \"$(date +%s)\" -lt \"$due_at\" ] || due=due\n"
    "    [ $((turn += 1)) -lt 150 ] || { turn=0; [ -z \"$notice\" ] || told=''; }\n"
    "    [ -z \"$due\" ] || [ -z \"${spared:-}\" ] || get \"$url/v1/notice\" || told=''\n"
    "    [ \"$notice:$due\" = \"$told\" ] || tell\n"
    "    [ -z \"${1:-}\" ] || exit 0\n"
    "    # The shutdown waits for this, and so leaves slurmd and the jobs time to save.\n"
    "    [ -z \"$stopping\" ] || [ -n \"$(jobs_here R,S,ST,CG)\" ] || exit 0\n"
    "    sleep 2 & wait $!\n"
    "done\n";

/* slurmd's unit pulls the watcher's in, and is stopped after it. The boot script runs again after a
 * reboot, which only the last notice has to outlast: the reboot may have been its maintenance. A
 * boot that fails runs $unwatch, since its instance may be kept while another is the node. */
static const char install_begins[] =
    "if [ -n \"${ask_notice:-}\" ]; then\n"
    "    watcher=/run/freshet-watch memory=/run/freshet-notice units=/run/systemd/system\n"
    "    if [ -d $units ] && systemctl cat slurmd.service >/dev/null 2>&1; then\n"
    "        memory=/etc/systemd/freshet-notice.${query#*=}\n"
    "        mkdir -p $units/slurmd.service.d\n"
    "        printf '[Unit]\\nWants=freshet-watch.service\\n' "
    ">$units/slurmd.service.d/watch.conf\n"
    "        printf '%s\\n' '[Unit]' 'After=slurmd.service slurmstepd.scope' '[Service]' \\\n"
    "            \"ExecStart=/bin/sh $watcher\" Restart=always RestartSec=2 KillMode=mixed \\\n"
    "            SuccessExitStatus=3 >$units/freshet-watch.service\n"
    "        unwatch='systemctl stop freshet-watch.service'\n"
    "    fi\n"
    "    keep() { printf \"%s='%s'\\n\" \"$1\" \"$(printf %s \"$2\" | sed "
    "\"s/'/'\\\\\\\\''/g\")\"; }\n"
    "    {\n"
    "        keep node \"$node\"; keep id \"${query#*=}\"; keep url \"$url\"; keep memory "
    "\"$memory\"\n"
    "        keep ask_notice \"$ask_notice\"; keep metadata \"${metadata:-}\"\n"
    "        [ -z \"${SLURM_CONF:-}\" ] || keep 'export SLURM_CONF' \"$SLURM_CONF\"\n";

static const char install_ends[] = "END_OF_WATCHER\n"
                                   "    } >$watcher\n"
                                   "    if sh $watcher once </dev/null; then\n"
                                   "        say 'the cloud is taking this instance back already'\n"
                                   "        exit 0\n"
                                   "    elif [ ! -e $units/freshet-watch.service ]; then\n"
                                   "        setsid sh $watcher </dev/null >/dev/null 2>&1 &\n"
                                   "        unwatch=\"kill $!\"\n"
                                   "    fi\n"
                                   "fi\n"
                                   "\n";

static bool is_used(const struct provider_descriptor *provider, const struct config *config,
                    const struct cloud_config *only)
{
    EACH (const struct cloud_config, cloud, config->clouds) {
        if ((!only || cloud == only) && cloud->provider == provider)
            return true;
    }
    return false;
}

void notice_watcher_add(GString *script, const struct config *config,
                        const struct cloud_config *cloud)
{
    g_autoptr(GString) snippets = g_string_new(NULL);
    for (const struct provider_descriptor *const *each = provider_descriptors; *each; each++) {
        if ((*each)->notice_snippet && is_used(*each, config, cloud))
            g_string_append(snippets, (*each)->notice_snippet);
    }
    if (snippets->len == 0)
        return;
    g_autofree char *bin_dir = config->slurm.bin_dir ? g_shell_quote(config->slurm.bin_dir) : NULL;
    g_string_append(script, install_begins);
    g_string_append_printf(script, "        keep PATH \"$PATH\"%s%s\n", bin_dir ? ":" : "",
                           bin_dir ? bin_dir : "");
    g_string_append_printf(script, "        cat <<'END_OF_WATCHER'\n%s%s%s", snippets->str,
                           notice_watcher_text, install_ends);
}
