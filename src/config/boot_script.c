/* EC2 takes 16 KiB of user data, boot.setup included. So the reasons are given here, and not in the
 * script. */
#include "config/boot_script.h"

#include <string.h>

#include "base/each.h"
#include "base/file.h"
#include "config/boot_script_packed.h"
#include "config/descriptor.h"
#include "config/notice_watcher.h"

#define METADATA_ENDPOINT "http://169.254.169.254"
#define MAX_SETUP_BYTES (1 << 20)
#define MAX_REPORT G_STRINGIFY(MAX_BOOT_REPORT_BYTES)

static const char helpers[] =
    "\n"
    "say() { printf 'freshet-boot: %s\\n' \"$*\" >&2; }\n"
    "fail() { say \"$*\"; exit 1; }\n"
    "fetch() { curl -s --globoff --noproxy '*' --connect-timeout 2 --max-time 10 \"$@\"; }\n"
    "is_word() { case $1 in '' | -* | *[!A-Za-z0-9._-]*) return 1 ;; esac; }\n"
    "\n";

static const char ask_name[] =
    "# SOCKETS,CORES,THREADS, for the daemon to compare with slurm.conf. The setup may have yet\n"
    "# to install slurmd.\n"
    "describe() {\n"
    "    timeout 10 slurmd -C | tr ' ' '\\n' | awk -F= '{ n[$1] = $2 } END {\n"
    "        if (!n[\"CPUs\"]) exit 1\n"
    "        print n[\"Boards\"] * n[\"SocketsPerBoard\"] \",\" n[\"CoresPerSocket\"] + 0 \",\" "
    "\\\n"
    "            n[\"ThreadsPerCore\"] + 0 }' && return\n"
    "    LC_ALL=C lscpu | awk -F: '{ sub(/^ */, \"\"); n[$1] = $2 + 0 } END {\n"
    "        print n[\"Socket(s)\"] \",\" n[\"Core(s) per socket\"] \",\" \\\n"
    "            n[\"Thread(s) per core\"] }'\n"
    "}\n"
    "layout=$(describe 2>/dev/null </dev/null)\n"
    "\n"
    "# Sets $node, or $problem if it is worth asking again.\n"
    "ask_name() {\n"
    "    problem='the metadata service gives no instance id'\n"
    "    [ -n \"$query\" ] || identify || return 1\n"
    "    problem=\"$url does not answer\"\n"
    "    status=$(fetch -o \"$work/name\" -w '%{http_code}' -H \"Freshet-Layout: $layout\" \\\n"
    "        -H \"Freshet-Step: $1\" \"$url/v1/whoami$query\") || return 1\n"
    "    problem=\"$url has no name for this instance yet (HTTP $status)\"\n"
    "    [ \"$status\" != 410 ] || fail 'this instance was discarded'\n"
    "    [ \"$status\" = 200 ] || return 1\n"
    "    node=$(cat \"$work/name\")\n"
    "    is_word \"$node\" || fail \"$url answered with something that is no node name\"\n"
    "}\n"
    "\n"
    "command -v curl >/dev/null || fail 'curl is not installed'\n"
    "work=$(mktemp -d) || exit 1\n"
    "trap 'rm -rf \"$work\"' EXIT\n"
    "query='' told='' tries=0\n"
    "if [ -n \"${FRESHET_INSTANCE_ID:-}\" ]; then\n"
    "    is_word \"$FRESHET_INSTANCE_ID\" || fail 'FRESHET_INSTANCE_ID is no instance id'\n"
    "    query=\"?instance=$FRESHET_INSTANCE_ID\"\n"
    "fi\n"
    "await_name() {\n"
    "    until ask_name \"$1\"; do\n"
    "        [ \"$problem\" = \"$told\" ] || say \"$problem; trying again\"\n"
    "        told=$problem tries=$((tries + 1))\n"
    "        sleep $((tries < 60 ? 1 : 5))\n"
    "    done\n"
    "}\n"
    "\n";

/* A daemon that the command leaves may hold the pipe for ever, so tee is not waited for, but given
 * a second. A file would not do: `>/dev/stderr` truncates it. The report is repeated until freshetd
 * has acted on it, which lets that be restarted meanwhile. */
static const char run_step[] =
    "# step NAME TITLE COMMAND...: if it fails, tells the daemon and stops.\n"
    "step() {\n"
    "    name=$1 title=$2 log=$work/$1.log tries=0\n"
    "    shift 2\n"
    "    mkfifo \"$log.pipe\" || exit 1\n"
    "    tee \"$log\" <\"$log.pipe\" &\n"
    "    \"$@\" >\"$log.pipe\" 2>&1 </dev/null && return\n"
    "    code=$?\n"
    "    [ -z \"${unwatch:-}\" ] || $unwatch\n"
    "    proof=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \\n')\n"
    "    sleep 1\n"
    "    tail -c " MAX_REPORT " \"$log\" >\"$log.end\"\n"
    "    say \"$title, with status $code\"\n"
    "    echo \"" BOOT_PROOF_LEAD "$proof\" >&2\n"
    "    while [ $((tries += 1)) -le 120 ]; do\n"
    "        case $(fetch -o /dev/null -w '%{http_code}' -H \"Freshet-Step: $name\" \\\n"
    "            -H \"Freshet-Status: $code\" -H \"Freshet-Proof: $proof\" \\\n"
    "            --data-binary \"@$log.end\" \"$url/v1/failed$query\") in\n"
    "        000 | 202 | 50[234]) sleep $((tries < 30 ? 1 : 5)) ;;\n"
    "        *) break ;;\n"
    "        esac\n"
    "    done\n"
    "    exit 1\n"
    "}\n"
    "\n";

/* EC2 and OCI run user data once, and what boot.setup mounts is gone after a reboot. So a unit runs
 * the whole script again. GCE does that itself, and the first of the two to make the link goes on.
 * An image that was made from this machine has the unit too, which stops for another instance. The
 * firmware's id tells where FRESHET_INSTANCE_ID, which the unit has to carry, cannot. */
static const char survive_reboots[] =
    "say \"this is $node\"\n"
    "export FRESHET_NODE=\"$node\"\n"
    "\n"
    "# Under systemd, this script runs once at each boot of this instance.\n"
    "runner=${FRESHET_REBOOT_OF:+unit} copy=/etc/freshet-boot.sh\n"
    "self=id$query$(cat /sys/class/dmi/id/product_uuid 2>/dev/null)\n"
    "[ \"${FRESHET_REBOOT_OF:-$self}\" = \"$self\" ] || exit 0\n"
    "if [ -d /run/systemd/system ]; then\n"
    "    if [ -z \"$runner\" ] && grep -qs FRESHET_REBOOT_OF \"$0\"; then\n"
    "        cat >/etc/systemd/system/freshet-boot.service <<END\n"
    "[Unit]\n"
    "Description=Freshet's boot script, after a reboot\n"
    "Wants=network-online.target\n"
    "After=network-online.target\n"
    "[Service]\n"
    "Environment=FRESHET_REBOOT_OF=$self FRESHET_INSTANCE_ID=${FRESHET_INSTANCE_ID:-}\n"
    "ExecStart=/bin/sh -c $copy\n"
    "RemainAfterExit=yes\n"
    "KillMode=process\n"
    "StandardOutput=journal+console\n"
    "[Install]\n"
    "WantedBy=multi-user.target\n"
    "END\n"
    "        install -m 700 \"$0\" $copy.new && mv $copy.new $copy && systemctl -q enable "
    "freshet-boot\n"
    "    fi\n"
    "    [ -x $copy ] || say 'this script has no file to copy, and runs only this once'\n"
    "    ln -s \"by-$runner\" /run/freshet-boot 2>/dev/null ||\n"
    "        [ \"$(readlink /run/freshet-boot)\" = \"by-$runner\" ] || exit 0\n"
    "fi\n"
    "unset FRESHET_REBOOT_OF\n"
    "\n";

/* Without -b, Slurm ignores a machine that booted before it asked for the node. With it, the boot
 * time can come out a second early, so a name that came at once has to wait. A later restart must
 * not pass for a reboot, which would end the node's jobs.
 *
 * Where this script will run again, the name is kept under /run, so that after a reboot slurmd
 * waits for boot.setup. One in the image's /etc would win over it. A unit of Type=simple has
 * "started" even if slurmd ends at once. One that failed is not left to be restarted, since the
 * instance may be kept while another is its node. */
static const char start_slurmd[] =
    "for defaults in /etc/default/slurmd /etc/sysconfig/slurmd; do\n"
    "    # shellcheck source=/dev/null\n"
    "    [ ! -r \"$defaults\" ] || . \"$defaults\"\n"
    "done\n"
    "options=\"${SLURMD_OPTIONS:-} -N $node\"\n"
    "\n"
    "start_unit() {\n"
    "    unit=/etc/systemd/system/slurmd.service.d booted=' -b'\n"
    "    rm -f \"$unit/freshet.conf\"\n"
    "    [ ! -x $copy ] || unit=/run${unit#/etc}\n"
    "    [ -z \"$runner\" ] || ! systemctl -q is-active slurmd.service || booted=''\n"
    "    mkdir -p \"$unit\"\n"
    "    printf '[Service]\\nEnvironmentFile=%s\\n' \"$unit/freshet.env\" >\"$unit/freshet.conf\"\n"
    "    printf 'SLURMD_OPTIONS=\"%s\"\\n' \"$options$booted\" >\"$unit/freshet.env\"\n"
    "    systemctl daemon-reload\n"
    "    if systemctl restart slurmd.service; then\n"
    "        printf 'SLURMD_OPTIONS=\"%s\"\\n' \"$options\" >\"$unit/freshet.env\"\n"
    "        sleep 2\n"
    "        systemctl -q is-active slurmd.service && return\n"
    "    fi\n"
    "    systemctl stop slurmd.service\n"
    "    rm \"$unit/freshet.conf\"\n"
    "    systemctl daemon-reload\n"
    "    journalctl -b -n 30 -o cat -u slurmd.service\n"
    "    return 1\n"
    "}\n"
    "\n"
    "sleep 1\n"
    "if [ -d /run/systemd/system ] && systemctl cat slurmd.service >/dev/null 2>&1; then\n"
    "    step slurmd 'slurmd did not start' start_unit\n"
    "else\n"
    "    # shellcheck disable=SC2086\n"
    "    step slurmd 'slurmd did not start' slurmd $options -b\n"
    "fi\n";

static void add_quoted(GString *out, const char *before, const char *word)
{
    g_autofree char *quoted = g_shell_quote(word);
    g_string_append(out, before);
    g_string_append(out, quoted);
}

static void add_url(GString *out, const char *before, const char *url)
{
    size_t length = strlen(url);
    while (length > 0 && url[length - 1] == '/')
        length--;
    g_autofree char *base = g_strndup(url, length);
    add_quoted(out, before, base);
}

/* Returns whether any cloud is of this provider. */
static bool add_attempts(GString *attempts, const struct provider_descriptor *provider,
                         const struct config *config, const struct cloud_config *only)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    EACH (struct cloud_config, cloud, config->clouds) {
        char *endpoint = cloud->metadata_endpoint ? cloud->metadata_endpoint : METADATA_ENDPOINT;
        if ((!only || cloud == only) && cloud->provider == provider &&
            g_hash_table_add(seen, endpoint)) {
            g_string_append_printf(attempts, "%s%s_id", attempts->len ? " || " : "",
                                   provider->name);
            add_url(attempts, " ", endpoint);
        }
    }
    return g_hash_table_size(seen) > 0;
}

static bool any_known_by_address(const struct config *config)
{
    EACH (const struct cloud_config, cloud, config->clouds) {
        if (cloud->provider->known_by_address)
            return true;
    }
    return false;
}

static void add_identify(GString *out, const struct config *config, const struct cloud_config *only)
{
    g_autoptr(GString) attempts = g_string_new(NULL);
    for (const struct provider_descriptor *const *each = provider_descriptors; *each; each++) {
        if ((*each)->boot_snippet && add_attempts(attempts, *each, config, only))
            g_string_append(out, (*each)->boot_snippet);
    }
    /* A machine with no metadata service may be one that goes by its address. */
    if (attempts->len && !only && any_known_by_address(config))
        g_string_append(attempts, " || :");
    if (attempts->len)
        g_string_append_printf(out, "identify() { %s; }\n\n", attempts->str);
    else
        g_string_append(out, "# No metadata service: the daemon goes by this machine's address.\n"
                             "identify() { :; }\n\n");
}

static GString *read_setup(const char *path, struct error *err)
{
    GString *script = file_read_text(path, MAX_SETUP_BYTES, err);
    if (!script) {
        error_wrap(err, "boot.setup: %s", path);
        return NULL;
    }
    if (!g_str_has_suffix(script->str, "\n"))
        g_string_append_c(script, '\n');
    return script;
}

/* Reads the #! line as the kernel would, because the temporary folder may be mounted noexec. */
static void add_interpreter(GString *out, const char *script)
{
    if (!g_str_has_prefix(script, "#!")) {
        g_string_append(out, "sh");
        return;
    }
    g_autofree char *line = g_strndup(script + 2, strcspn(script + 2, "\n"));
    g_auto(GStrv) words = g_strsplit_set(g_strstrip(line), " \t", 2);
    add_quoted(out, "", words[0] ? words[0] : "sh");
    if (words[0] && words[1])
        add_quoted(out, " ", g_strstrip(words[1]));
}

static void add_setup(GString *out, const char *script)
{
    g_autoptr(GString) end = g_string_new("END_OF_SETUP");
    while (strstr(script, end->str))
        g_string_append_c(end, '_');
    g_string_append_printf(out, "cat >\"$work/setup\" <<'%s'\n%s%s\n", end->str, script, end->str);
    g_string_append(out, "step setup 'boot.setup failed' ");
    add_interpreter(out, script);
    /* The instance may have been given up meanwhile, and kept. */
    g_string_append(out, " \"$work/setup\"\nawait_name slurmd\n\n");
}

char *boot_script_generate(const struct config *config, const struct cloud_config *cloud,
                           struct error *err)
{
    if (!config->boot.url) {
        error_set(err, ERROR_INVALID,
                  "boot.listen is not set, so an instance has nowhere to ask for its name");
        return NULL;
    }
    g_autoptr(GString) setup = config->boot.setup ? read_setup(config->boot.setup, err) : NULL;
    if (config->boot.setup && !setup)
        return NULL;

    g_autoptr(GString) out =
        g_string_new("#!/bin/sh\n"
                     "# From `freshet boot-script`: asks for this instance's node name, "
                     "and starts slurmd under it.\n"
                     "PATH=$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin");
    if (config->slurm.bin_dir) {
        g_autofree char *sbin = g_canonicalize_filename("../sbin", config->slurm.bin_dir);
        add_quoted(out, ":", sbin);
    }
    add_url(out, "\nurl=", config->boot.url);
    g_string_append_c(out, '\n');
    g_string_append(out, helpers);
    add_identify(out, config, cloud);
    g_string_append(out, ask_name);
    g_string_append(out, run_step);
    g_string_append(out, setup ? "await_name setup\n" : "await_name slurmd\n");
    g_string_append(out, survive_reboots);
    if (setup)
        add_setup(out, setup->str);
    notice_watcher_add(out, config, cloud);
    g_string_append(out, start_slurmd);
    return out->len > EC2_USER_DATA_BYTES ? boot_script_pack(out) : g_strdup(out->str);
}
