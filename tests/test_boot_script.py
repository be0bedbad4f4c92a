"""The boot script, against a scripted boot endpoint and stand-ins for slurmd and systemctl."""

import http.server
import os
import subprocess
import threading
from pathlib import Path

import pytest

from fakes.gce import FakeGce
from fakes.oci import FakeOci
from harness.cluster import nodeset, pool

# Whatever the host runs, the script sees systemd only where a test makes it so. What it
# writes under /etc is there at its next boot.
PRIVATE_MACHINE = """
mkdir -p $ETC/changes $ETC/work
mount -n -t overlay overlay -o lowerdir=/etc,upperdir=$ETC/changes,workdir=$ETC/work /etc || exit
for folder in /run /etc/default; do
    [ ! -d $folder ] || mount -n -t tmpfs tmpfs $folder || exit
done
"""
SYSTEMD = "mkdir -p /run/systemd/system /etc/systemd/system\n"
UNIT = "/etc/systemd/system/freshet-boot.service"
# As systemd would run it.
RUN_UNIT = f"""eval env $(sed -n 's/^Environment=//p; s/^ExecStart=//p' {UNIT})"""
SLURMD_UNIT = "/run/systemd/system/slurmd.service.d"
NAMED, DISCARDED = (200, "c5-1\n"), (410, "discarded\n")


class Machine:
    def __init__(self, cluster):
        self.cluster = cluster
        self.instance = cluster.ec2.add_instance()
        self.log = cluster.folder / "calls"
        self.log.touch()
        self.asked = []
        cluster.configure(
            nodesets={"c5": nodeset("c5-1", pool("c5.large"))},
            clouds={"aws": {"metadata_endpoint": cluster.ec2.metadata_url(self.instance.id)}})
        self.install("slurmd", '[ "$1" = -C ] || echo slurmd "$@"')
        self.layouts = []
        self.steps = []
        self.reports = []

    def install(self, name, script):
        program = self.cluster.slurm.bin_dir / name
        program.unlink(missing_ok=True)  # it may be a link to the real command
        program.write_text(f"#!/bin/sh\nexec >>{self.log}\n{script}\n")
        program.chmod(0o755)
        return str(program)

    def boot(self, *answers, before="", command=None):
        """Each answer is a status and a body, or None to hang up."""
        answers, machine = list(answers), self

        class Endpoint(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                machine.asked.append(self.path)
                machine.layouts.append(self.headers["Freshet-Layout"])
                machine.steps.append(self.headers["Freshet-Step"])
                self.answer()

            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                machine.reports.append({**self.headers, "path": self.path, "body": body.decode()})
                self.answer()

            def answer(self):
                if answer := answers.pop(0):
                    self.send_response(answer[0])
                    self.end_headers()
                    self.wfile.write(answer[1].encode())

        script = self.cluster.folder / "boot.sh"
        script.write_text(self.cluster.freshet("boot-script").stdout)
        with http.server.HTTPServer(("127.0.0.1", 6830), Endpoint) as server:
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            try:
                return subprocess.run(
                    ["unshare", "--mount", "sh", "-c",
                     f"{PRIVATE_MACHINE}{before}\n{command or f'sh {script}'}"],
                    env={"PATH": f"{self.cluster.slurm.bin_dir}:{os.environ['PATH']}",
                         "ETC": str(self.cluster.folder / "etc")},
                    capture_output=True, text=True, timeout=60)
            finally:
                server.shutdown()


@pytest.fixture
def machine(cluster):
    return Machine(cluster)


def test_it_asks_until_it_is_named_and_runs_the_setup_first(machine):
    setup = machine.install("setup", 'echo "setup of $FRESHET_NODE" \'$HOME\'')
    machine.cluster.configure(boot={"setup": setup})
    assert machine.boot((404, "not yet\n"), None, NAMED, NAMED).returncode == 0
    assert machine.asked == [f"/v1/whoami?instance={machine.instance.id}"] * 4
    assert machine.steps == ["setup"] * 3 + ["slurmd"]
    assert machine.log.read_text() == "setup of c5-1 $HOME\nslurmd -N c5-1 -b\n"


def test_where_slurmd_does_not_tell_the_layout_lscpu_does(machine):
    assert machine.boot((200, "c5-1\n")).returncode == 0
    rows = subprocess.check_output(["lscpu", "--parse=SOCKET"], text=True).splitlines()
    cpus = [row for row in rows if not row.startswith("#")]
    sockets, cores, threads = map(int, machine.layouts[0].split(","))
    assert (sockets, sockets * cores * threads) == (len(set(cpus)), len(cpus))


def test_on_oci_it_gives_the_instances_ocid(machine):
    machine.cluster.ec2.metadata.enabled = False
    with FakeOci() as oci:
        instance = oci.add_instance()
        machine.cluster.configure(clouds={"oracle": {
            **oci.cloud_settings(machine.cluster.folder),
            "metadata_endpoint": oci.metadata_url(instance.id)}})
        assert machine.boot((200, "c5-1\n")).returncode == 0
    assert machine.asked == [f"/v1/whoami?instance={instance.id}"]


@pytest.mark.parametrize("answer, cause", [
    ((410, "discarded\n"), "discarded"),
    ((200, "c5-1 -f /other.conf\n"), "no node name"),
    ((200, "c5-1\nc5-2\n"), "no node name"),
    ((200, ""), "no node name"),
])
def test_it_stops_without_a_good_name(machine, answer, cause):
    done = machine.boot(answer)
    assert done.returncode == 1 and cause in done.stderr
    assert machine.log.read_text() == ""


def test_an_id_in_the_environment_comes_first(machine):
    assert machine.boot((200, "c5-1\n"), before="export FRESHET_INSTANCE_ID=vm-7").returncode == 0
    done = machine.boot(before="export FRESHET_INSTANCE_ID='vm 7&x'")
    assert done.returncode == 1 and "FRESHET_INSTANCE_ID is no instance id" in done.stderr
    assert machine.asked == ["/v1/whoami?instance=vm-7"]


def test_beside_a_script_cloud_a_machine_without_metadata_goes_by_its_address(machine):
    machine.cluster.configure(clouds={"aws": {"metadata_endpoint": "http://127.0.0.1:9"},
                                      "lab": {"provider": "script", "program": "/bin/false"}})
    assert machine.boot((200, "c5-1\n")).returncode == 0
    assert machine.asked == ["/v1/whoami"]


def set_up_with(machine, script):
    setup = machine.cluster.folder / "setup"
    setup.write_text(script)
    machine.cluster.configure(boot={"setup": str(setup)})


def test_a_failed_setup_is_reported_until_that_is_acted_on_and_starts_no_slurmd(machine):
    set_up_with(machine, "seq 5000; echo no such export >/dev/stderr; exit 32")
    done = machine.boot(NAMED, None, (202, "again\n"), DISCARDED)
    assert done.returncode == 1 and "boot.setup failed, with status 32" in done.stderr
    assert done.stdout.startswith("1\n2\n") and machine.log.read_text() == ""
    report = machine.reports[0]
    assert machine.reports == [report] * 3 and report["body"] == done.stdout[-4096:]
    assert report["body"].endswith("5000\nno such export\n")
    assert report["path"] == f"/v1/failed?instance={machine.instance.id}"
    assert (report["Freshet-Step"], report["Freshet-Status"]) == ("setup", "32")
    assert f"sending report {report['Freshet-Proof']}\n" in done.stderr


@pytest.mark.parametrize("status, answer", [(0, NAMED), (1, (501, "an older freshetd"))])
def test_a_daemon_that_the_setup_leaves_holds_nothing_up_and_can_still_write(
        machine, status, answer):
    ended = machine.cluster.folder / "ended"
    os.mkfifo(ended)
    set_up_with(machine, f"(read -r _ <{ended}; echo still here) & exit {status}")
    done = machine.boot(NAMED, answer, before=f"trap 'echo >{ended}' EXIT")
    assert (done.returncode, done.stdout) == (status, "still here\n")


def test_a_long_setup_is_packed_to_fit_into_user_data(machine):
    set_up_with(machine, "".join(f"echo step {number} of the setup\n" for number in range(1000)))
    assert len(machine.cluster.freshet("boot-script").stdout) <= 16384
    done = machine.boot(NAMED, NAMED)
    assert done.returncode == 0 and done.stdout.endswith("step 999 of the setup\n")
    assert machine.log.read_text() == "slurmd -N c5-1 -b\n"


def test_it_warns_of_a_script_that_is_too_long_even_when_packed(machine):
    set_up_with(machine, "true")
    assert machine.cluster.freshet("boot-script").stderr == ""
    set_up_with(machine, "# " + os.urandom(12000).hex())
    assert "EC2 takes 16384" in machine.cluster.freshet("boot-script").stderr


def test_an_instance_that_was_given_up_during_its_setup_starts_no_slurmd(machine):
    set_up_with(machine, "true")
    assert machine.boot(NAMED, DISCARDED).returncode == 1
    assert machine.log.read_text() == ""


def test_under_systemd_only_the_first_start_reports_a_boot(machine):
    stale = Path("/etc/systemd/system/slurmd.service.d/freshet.conf")
    show = f"{{ ! test -e {stale} && cat {SLURMD_UNIT}/freshet.env; }}"
    machine.install("systemctl", f'[ "$1" != restart ] || {show}')
    done = machine.boot(NAMED, before=f"""{SYSTEMD}
        mkdir -p {stale.parent}; touch {stale}
        echo 'SLURMD_OPTIONS="--conf-server head"' >/etc/default/slurmd
        trap '{show}' EXIT""")
    assert machine.log.read_text() == 'SLURMD_OPTIONS="--conf-server head -N c5-1 -b"\n'
    assert done.stdout == 'SLURMD_OPTIONS="--conf-server head -N c5-1"\n'


def test_under_systemd_slurmd_pulls_the_watcher_in(machine):
    machine.install("systemctl", "")
    done = machine.boot((200, "c5-1\n"), before="""
        mkdir -p /run/systemd/system
        trap 'cd /run/systemd/system; cat slurmd.service.d/watch.conf freshet-watch.service
              shellcheck -s sh /run/freshet-watch && echo sound' EXIT""")
    assert "Wants=freshet-watch.service" in done.stdout and done.stdout.endswith("sound\n")
    assert "ExecStart=/bin/sh /run/freshet-watch\n" in done.stdout


def test_an_instance_that_has_notice_already_starts_no_slurmd(machine):
    machine.install("scontrol", '[ "$1" != update ] || echo "$3"')
    machine.cluster.ec2.metadata.give_spot_notice(machine.instance.id)
    assert machine.boot((200, "c5-1\n"), (200, "")).returncode == 0
    [told] = machine.log.read_text().splitlines()
    assert told.startswith("Comment=freshet-notice:spot:") and told.endswith(machine.instance.id)


def test_a_slurmd_unit_that_ends_at_once_is_reported_and_loses_its_name(machine):
    machine.install("systemctl", 'case $* in *is-active*) exit 3 ;; stop*) echo "$@" ;; esac')
    journal = machine.cluster.slurm.bin_dir / "journalctl"
    journal.write_text("#!/bin/sh\necho fatal: no slurm.conf\n")
    journal.chmod(0o755)
    done = machine.boot(NAMED, DISCARDED, before=f"{SYSTEMD}trap 'ls {SLURMD_UNIT}' EXIT")
    [report] = machine.reports
    assert (report["Freshet-Step"], report["body"]) == ("slurmd", "fatal: no slurm.conf\n")
    assert machine.log.read_text() == "stop slurmd.service\nstop freshet-watch.service\n"
    assert "freshet.conf" not in done.stdout


def test_after_a_reboot_the_setup_and_slurmd_run_once_and_only_on_the_same_instance(machine):
    machine.cluster.configure(boot={"setup": machine.install("setup", "echo setup")})
    machine.install("systemctl", f"""case $* in
        *enable*) echo "$@" ;;
        restart*) touch /run/active; cat {SLURMD_UNIT}/freshet.env ;;
        *is-active*) test -e /run/active ;;
        esac""")

    def calls_of_boot(command):
        machine.log.write_text("")
        done = machine.boot(*[NAMED] * 3, before=SYSTEMD, command=command)
        assert done.returncode == 0, done.stderr
        return machine.log.read_text().splitlines()

    user_data = f"sh {machine.cluster.folder}/boot.sh"
    enable, *boot = "-q enable freshet-boot", "setup", 'SLURMD_OPTIONS=" -N c5-1 -b"'
    assert calls_of_boot(f"{user_data} && systemd-analyze verify {UNIT}") == [enable, *boot]
    # GCE runs its startup script at every boot.
    assert calls_of_boot(f"{RUN_UNIT} && {user_data}") == [*boot, enable]
    assert calls_of_boot(f"touch /run/active; {RUN_UNIT}") == ["setup", 'SLURMD_OPTIONS=" -N c5-1"']
    assert calls_of_boot(f"sed -i 's/=i-/=i-0/' {UNIT}; {RUN_UNIT}") == []


def test_a_copy_of_a_machine_does_not_take_its_name_from_the_id_in_the_unit(machine):
    machine.install("systemctl", 'case $* in restart*) echo "$@" ;; esac')

    def starts_slurmd(uuid, command):
        machine.log.write_text("")
        assert machine.boot(NAMED, command=command, before=f"""{SYSTEMD}
            mount -n -t tmpfs tmpfs /sys/class; mkdir -p /sys/class/dmi/id
            echo {uuid} >/sys/class/dmi/id/product_uuid""").returncode == 0
        return machine.log.read_text() != ""

    assert starts_slurmd("1a", f"FRESHET_INSTANCE_ID=vm-7 sh {machine.cluster.folder}/boot.sh")
    assert starts_slurmd("1a", RUN_UNIT)
    assert not starts_slurmd("2b", RUN_UNIT)


@pytest.mark.parametrize("on_gce", [False, True])
def test_it_finds_out_whether_it_runs_on_gce(machine, on_gce):
    with FakeGce() as gce:
        cloud = gce if on_gce else machine.cluster.ec2
        instance = cloud.add_instance()
        here = {"metadata_endpoint": cloud.metadata_url(instance.id)}
        machine.cluster.configure(
            clouds={"aws": here, "google": {"provider": "gce", "project": gce.project, **here}})
        assert machine.boot((200, "c5-1\n")).returncode == 0
    assert machine.asked == [f"/v1/whoami?instance={instance.id}"]
    subprocess.run(["shellcheck", machine.cluster.folder / "boot.sh"], check=True)


def test_it_passes_shellcheck(machine):
    machine.cluster.configure(boot={"setup": machine.install("setup", "echo $unquoted")})
    script = machine.cluster.freshet("boot-script", "--cloud", "aws").stdout
    subprocess.run(["shellcheck", "-"], input=script, text=True, check=True)
    assert "no cloud 'gcp'" in machine.cluster.freshet("boot-script", "--cloud", "gcp",
                                                       check=False).stderr
