"""freshet sandbox and the local provider, as a user who is not root."""

import contextlib
import json
import os
import pty
import pwd
import select
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import processes
from harness.cluster import nodeset
from harness.paths import BUILD, ROOT
from harness.slurm import FIRST_NODE_PORT
from harness.wait import wait_for

UNTIL = 'until_true() { until eval "$1"; do sleep 0.2; done; }\n'
CLOUD_CONFIG = """\
cluster: lab
state_dir: state
slurm: {conf: missing/slurm.conf}
boot: {listen: "127.0.0.9:6830"}
clouds:
  aws: {provider: ec2, region: us-east-1, endpoint: "http://127.0.0.1:9",
        metadata_endpoint: "http://127.0.0.1:9"}
nodesets:
  big:
    nodes: big-[01-04]
    cpus: 48
    memory: 186000M
    gpus: 4
    gpu_type: a10g
    pools:
      - {cloud: aws, template: gpu, type: g5.12xlarge, subnet: subnet-a, market: spot, price: 2.10}
"""


class User:
    """Somebody with no privileges, a home folder, and a copy of the programs."""

    def __init__(self, folder):
        self.home, self.programs = folder / "home", folder / "bin"
        folder.chmod(0o755)
        self.home.mkdir()
        self.programs.mkdir()
        for program in BUILD.glob("freshet*"):
            shutil.copy(program, self.programs, follow_symlinks=False)
        self.become = ["setpriv", "--inh-caps=-all", "--pdeathsig", "KILL"]
        if os.getuid() == 0:
            account = pwd.getpwnam("daemon")  # Slurm reserves `nobody` from 25.11
            os.chown(self.home, account.pw_uid, account.pw_gid)
            self.become += [f"--reuid={account.pw_uid}", f"--regid={account.pw_gid}",
                            "--clear-groups"]
        self.env = {name: value for name, value in os.environ.items() if "SAN_OPTIONS" in name}
        self.env.update(PATH="/usr/local/bin:/usr/bin:/bin", HOME=str(self.home),
                        TMPDIR=str(self.home))

    def start(self, *words, **options):
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE,
                   "stderr": subprocess.PIPE, "start_new_session": True, **options}
        return subprocess.Popen([*self.become, self.programs / "freshet", "sandbox", *words],
                                cwd=self.home, env=self.env, text=True, **options)

    def sandbox(self, *words):
        with self.start(*words) as process:
            try:
                output, errors = process.communicate(timeout=150)
            finally:
                process.kill()
        return subprocess.CompletedProcess(words, process.returncode, output, errors)

    def script(self, text, *options):
        """What it printed. A script that fails or hangs shows the daemon's log."""
        log = "cat /run/freshet-sandbox/log/freshetd.log >&2"
        done = self.sandbox(*options, "--", "sh", "-c",
                            f'timeout 90 sh -ec "$0" || {{ {log}; exit 1; }}', UNTIL + text)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


@pytest.fixture
def user():
    with tempfile.TemporaryDirectory(prefix="freshet-") as folder:
        yield User(Path(folder))


def descendants(pid):
    """Handles that stay true to their processes, unlike pids."""
    found = []
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for child in processes.children(pid):
            found += descendants(child)
        found.append(os.pidfd_open(pid))
    return found


def test_the_reference_example(user):
    for name in "reference.yaml", "reference.sh":
        shutil.copy(ROOT / "examples" / name, user.home)
    output = user.script("./reference.sh", "--config", "reference.yaml")

    assert all(f"job 3 ran on c5-{number}" in output for number in (1, 2, 3))
    assert "(Code:InsufficientInstanceCapacity)" in output
    assert "Job 1 waits for p4d nodes" in output and "job 4 ran on g5-1" in output
    assert "saved a checkpoint\nwent on from the checkpoint" in output
    assert "mount.nfs" in output
    assert sorted(os.listdir(user.home)) == ["reference.sh", "reference.yaml"]


@pytest.mark.parametrize("command, status", [
    (["sh", "-c", "exit 7"], 7), (["sh", "-c", "kill -TERM $$"], 143), (["no-such-program"], 127)])
def test_it_exits_with_the_commands_status(user, command, status):
    assert user.sandbox("--", *command).returncode == status


def test_it_runs_for_the_caller_of_the_tests_too(tmp_path):
    """That is root in CI, which gets no user namespace."""
    done = subprocess.run([BUILD / "freshet", "sandbox", "--", "srun", "printenv",
                           "SLURMD_NODENAME"], cwd=tmp_path, text=True, stdout=subprocess.PIPE,
                          env={**os.environ, "XDG_CONFIG_HOME": str(tmp_path)}, timeout=150)
    assert (done.returncode, done.stdout) == (0, "cpu-1\n")


def test_a_reclaim_passes_over_a_kept_instance(user):
    (user.home / "freshet.yaml").write_text(
        CLOUD_CONFIG.replace(':6830"}', ':6830", keep_failed: 30m}'))
    output = user.script("""
        freshet sandbox fail-boot big on
        sbatch -w big-01 --wrap true
        until_true 'freshet instances | grep kept'
        scancel 1
        until_true '! freshet instances | grep "booting\\|spare"'
        ! freshet sandbox reclaim big-01 2>&1""", "--config", "freshet.yaml")
    assert "no instance for a node 'big-01'" in output


def test_a_reclaimed_nodes_job_saves_and_runs_again(user):
    output = user.script("""
        sbatch --open-mode=append --wrap 'trap "echo saved; exit 0" TERM; echo run
                                          [ -n "$SLURM_RESTART_COUNT" ] || sleep 600 & wait'
        until_true 'grep -qs run slurm-1.out'
        ! freshet sandbox reclaim cpu-8 2>&1
        ! freshet sandbox reclaim cpu-1 --notice soon 2>&1
        freshet sandbox reclaim cpu-1
        until_true 'freshet why 1 | grep "took the instance back"'
        until_true 'squeue -h -j 1 -t COMPLETED | grep -q .'
        grep -x 'run\\|saved' slurm-1.out""")
    assert "no instance for a node 'cpu-8'" in output and "--notice: " in output
    assert output.endswith("run\nsaved\nrun\n")


def test_nodes_need_no_cgroups(user):
    hide = 'mount -n -t tmpfs tmpfs /sys/fs/cgroup && exec "$@"'
    user.become = ["unshare", "--mount", "sh", "-c", hide, "sh", *user.become]
    assert user.script("srun printenv SLURMD_NODENAME") == "cpu-1\n"


def test_a_configuration_is_rehearsed_with_local_instances_and_fake_gpus(user):
    (user.home / "lab.yaml").write_text(CLOUD_CONFIG)
    devices, listing = user.script(
        "srun --gres=gpu:a10g:3 --mem=100G printenv CUDA_VISIBLE_DEVICES\n"
        "freshet instances --json", "--config", "lab.yaml").splitlines()

    [instance] = json.loads(listing)["instances"]
    assert devices == "0,1,2"
    assert instance["node"] == "big-01"
    assert instance["address"].startswith("127.")
    assert os.listdir(user.home) == ["lab.yaml"]


def test_the_queue_on_slurm_is_rehearsed(user):
    assert user.script("""
        freshet submit --gpus 2 --wait -- printenv SLURMD_NODENAME CUDA_VISIBLE_DEVICES
        freshet logs f1""").split() == ["f1", "gpu-1", "0,1"]


def test_capacity_can_be_changed_while_it_runs(user):
    output = user.script("""
        freshet sandbox capacity gpu 0
        sbatch --quiet --constraint=gpu --wrap 'echo it ran'
        until_true 'freshet events | grep -q InsufficientInstanceCapacity'
        freshet sandbox capacity gpu/a 1
        until_true 'grep -s ran slurm-1.out'
        freshet sandbox capacity gpu/z 1 2>&1 || true
        freshet sandbox capacity gpu many 2>&1 || true
    """)
    assert "it ran" in output
    assert "no pool 'gpu/z'" in output
    assert "not 'many'" in output


def test_an_instance_that_ends_takes_its_jobs_processes_with_it(user):
    user.script("""
        sbatch --quiet --nodelist=cpu-1 --wrap 'setsid -f sh -c "echo \\$\\$ >pid; exec sleep 999"'
        until_true 'test -s pid'
        until_true '[ -z "$(squeue --noheader)" ]'
        test -d /proc/$(cat pid)
        scontrol update NodeName=cpu-1 State=POWER_DOWN
        until_true '! test -d /proc/$(cat pid)'
    """)


@pytest.mark.parametrize("ending", ["exit", "ctrl-c", "sigterm", "kill-9"])
def test_nothing_is_left_behind(user, ending):
    job = "touch started; sleep 999"
    with user.start("--", "sh", "-c", f"sbatch -o /dev/null --wrap '{job}'; read -r _",
                    stdin=subprocess.PIPE) as sandbox:
        try:
            wait_for((user.home / "started").exists)
            handles = descendants(sandbox.pid)
            {"exit": sandbox.stdin.close,
             "ctrl-c": lambda: os.killpg(sandbox.pid, signal.SIGINT),
             "sigterm": sandbox.terminate,
             "kill-9": sandbox.kill}[ending]()
            status = sandbox.wait(60)
        finally:
            sandbox.kill()

    assert status == {"exit": 1, "ctrl-c": 130, "sigterm": 143, "kill-9": -9}[ending]
    assert len(handles) >= 8  # ours, the three daemons, the command, an instance and its slurmd
    wait_for(lambda: len(select.select(handles, [], [], 0)[0]) == len(handles))
    for handle in handles:
        os.close(handle)
    assert os.listdir(user.home) == ["started"]
    assert not os.path.exists("/run/freshet-sandbox")


def test_with_no_command_it_is_a_shell_that_ctrl_c_does_not_end(user):
    keyboard, terminal = pty.openpty()
    user.become = ["setsid", "--ctty", *user.become]
    user.env["SHELL"] = "/bin/bash"
    with user.start(stdin=terminal, stdout=terminal, stderr=terminal,
                    start_new_session=False) as sandbox:
        try:
            os.write(keyboard, b"sh -c 'touch waiting; exec sleep 999'\n")
            wait_for((user.home / "waiting").exists)
            os.write(keyboard, b"\x03")
            os.write(keyboard, b"sinfo -ho %N >nodes && freshet instances && exit 5\n")
            assert sandbox.wait(60) == 5
        finally:
            sandbox.kill()
            os.close(keyboard)
            os.close(terminal)
    assert (user.home / "nodes").read_text() == "cpu-[1-8],gpu-[1-4]\n"


def test_a_mistake_in_the_configuration_is_named_by_its_own_file_and_line(user):
    (user.home / "lab.yaml").write_text(CLOUD_CONFIG.replace("cpus:", "cpsu:"))
    done = user.sandbox("--config", "lab.yaml", "--", "true")
    assert done.returncode == 1
    assert "lab.yaml:" in done.stderr and "cpsu" in done.stderr


def test_missing_slurm_is_named(user):
    user.become[0] = shutil.which("setpriv")
    user.env["PATH"] = str(user.home)
    done = user.sandbox("--", "true")
    assert done.returncode == 1
    assert "needs Slurm" in done.stderr


def test_missing_user_namespaces_are_named(user):
    """The limit is set in a user namespace of the test's own, and holds only there."""
    forbid = 'echo 0 >/proc/sys/user/max_user_namespaces && exec "$@"'
    user.become += ["unshare", "--map-current-user", "--keep-caps", "sh", "-c", forbid, "sh"]
    done = user.sandbox("--", "true")
    assert done.returncode == 1
    assert "user namespaces" in done.stderr


def test_capacity_outside_a_sandbox_is_refused(user):
    done = user.sandbox("capacity", "cpu", "1")
    assert done.returncode == 1
    assert "inside a sandbox" in done.stderr


def test_local_instances_need_no_boot_endpoint_and_outlive_the_daemon(cluster):
    slurm = cluster.slurm
    cluster.start({"n": nodeset("n-[1-2]", {"cloud": "here"})}, boot=None,
                  clouds={"aws": None, "here": {"provider": "local"}},
                  slurm_conf=f"SlurmdSpoolDir={cluster.folder}/spool-%n\n"
                             f"SlurmdPidFile={cluster.folder}/%n.pid")
    job = slurm.submit("--nodelist=n-1", script="until [ -e go ]; do sleep 0.1; done")
    slurm.wait_for_job(job, "RUNNING")
    [before] = cluster.instances()
    cluster.kill_daemon()
    cluster.start_daemon()
    (cluster.folder / "go").touch()

    assert slurm.wait_for_job(job, "COMPLETED").restarts == 0
    assert [row["id"] for row in cluster.instances()] == [before["id"]]
    slurm.update("NodeName=n-1", "State=POWER_DOWN")
    wait_for(lambda: not cluster.instances())
    assert not processes.accepts(("127.0.0.1", FIRST_NODE_PORT))


def test_a_staged_boot_failure_is_reported_and_can_be_mended(user):
    assert "only inside a sandbox" in user.sandbox("fail-boot", "cpu", "on").stderr
    output = user.script("""
        freshet sandbox fail-boot cpus on 2>&1 || freshet sandbox fail-boot cpu yes 2>&1 || true
        freshet sandbox fail-boot cpu on
        sbatch -w cpu-1 --wrap 'echo ran'
        until_true 'freshet why 1 | grep mount.nfs'
        freshet sandbox fail-boot cpu off
        freshet console cpu-1
        until_true 'grep -s ran slurm-1.out'
        freshet console cpu-1
    """)
    assert "no nodeset 'cpus'" in output and "expected: fail-boot NODESET on|off" in output
    assert "boot.setup failed, with status 32" in output and "(staged by" in output
    assert "is running.\nIts console:" in output
