"""The job runner and freshet-run, driven by tests/tools/run_jobs.c in the daemon's place."""

import contextlib
import itertools
import json
import os
import pwd
import select
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from harness import processes
from harness.paths import BUILD
from harness.processes import is_alive
from harness.queue import copy, replace
from harness.socket_client import IS_ROOT
from harness.stand_ins import StandIns
from harness.user import STRANGER
from harness.wait import wait_for

# A job that is left behind ends when the test's folder goes.
UNTIL_GO = "while [ -e held ]; do sleep 0.05; done"
DAEMONISED = f"(env -i setsid sh -c 'echo $$ >child; {UNTIL_GO}' &)"


class Runner:
    def __init__(self, folder):
        self.folder, self.process = folder, None
        self.argv = [BUILD / "run_jobs", folder]
        (folder / "held").touch()

    def send(self, verb, job="f1", **fields):
        self.process = self.process or subprocess.Popen(
            [*processes.DIE_WITH_CALLER, *self.argv], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            bufsize=0)
        self.process.stdin.write(json.dumps({"verb": verb, "id": job, **fields}).encode())

    def start(self, command, job="f1", **fields):
        self.send("start", job, **{
            "argv": ["sh", "-c", command] if isinstance(command, str) else command,
            "environment": ["PATH=/usr/bin:/bin"], "directory": str(self.folder),
            "output": str(self.folder / "out"), "umask": 0o22, **fields})

    def receive(self):
        assert select.select([self.process.stdout], [], [], 60)[0], "the runner is silent"
        return json.loads(self.process.stdout.readline())

    def end(self):
        end = self.receive()
        self.detail = end["detail"]
        return end["kind"], end["status"]

    def run(self, command, job="f1", **fields):
        self.start(command, job, **fields)
        return self.end()

    def read(self, name="out"):
        """Waits until the file has a whole line."""
        path = self.folder / name
        wait_for(lambda: path.exists() and path.read_text().endswith("\n"), interval=0.01)
        return path.read_text()

    def let_go(self):
        (self.folder / "held").unlink()

    def crash(self):
        self.process.kill()
        self.stop()

    def stop(self):
        if self.process:
            self.process.communicate(timeout=60)
        self.process = None


@pytest.fixture
def runner():
    with tempfile.TemporaryDirectory(prefix="freshet-runner-") as folder:
        started = Runner(Path(folder))
        yield started
        started.stop()


def test_arguments_are_passed_as_given(runner):
    words = ["two words", "", "$HOME", "*", "a;b", "line\nbreak", "é"]
    assert runner.run(["printf", "%s|", *words]) == ("exited", 0)
    assert (runner.folder / "out").read_text() == "|".join(words) + "|"


def test_the_environment_is_the_submitters_alone_and_is_not_stored(runner):
    environment = ["PATH=/usr/bin:/bin", "TOKEN=hunter2 =\n", "EMPTY="]
    assert runner.run(["env"], environment=environment) == ("exited", 0)
    assert runner.read() == "\n".join(environment) + "\n"
    assert "hunter2" not in (runner.folder / "runs/f1").read_text()


def test_directory_umask_and_files(runner):
    (runner.folder / "out").write_text("from an earlier job\n")
    script = "pwd; umask >&2; cat; ls /proc/$$/fd"
    assert runner.run(script, directory="/usr", umask=0o27) == ("exited", 0)
    assert runner.read().split() == ["/usr", "0027", "0", "1", "2"]


def test_no_signal_is_blocked_or_ignored(runner):
    runner.argv[:0] = ["env", "--ignore-signal=HUP,PIPE", "--block-signal=USR1"]
    runner.run(["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"])
    assert runner.read().split()[1::2] == ["0" * 16] * 2


def test_binding(runner):
    allowed = sorted(os.sched_getaffinity(0))
    show = ["/usr/bin/python3", "-c", "import os; print(sorted(os.sched_getaffinity(0)))"]
    for job, cpus in enumerate([allowed[-1:], allowed[:2], None]):
        runner.run(show, f"f{job}", cpus=cpus and ",".join(map(str, cpus)))
        assert json.loads(runner.read()) == (cpus or allowed)


@pytest.mark.parametrize("command, fields, end, detail", [
    ("exit 127", {}, ("exited", 127), None),
    ("kill -USR1 $$", {}, ("signalled", signal.SIGUSR1), None),
    (["no-such-program"], {}, ("not-started", 127), "cannot run no-such-program: No such file"),
    (["/etc/passwd"], {}, ("not-started", 126), "cannot run /etc/passwd: Permission denied"),
    ("true", {"directory": "/nowhere"}, ("not-started", 126), "cannot enter /nowhere"),
    ("true", {"output": "/dev/null/out"}, ("not-started", 126), "cannot write to /dev/null/out"),
    ("true", {"cpus": "8000"}, ("not-started", 126), "cannot bind to CPUs 8000"),
    (UNTIL_GO, {"time_ms": 50}, ("timed-out", signal.SIGTERM), None),
])
def test_how_a_job_ends(runner, command, fields, end, detail):
    assert runner.run(command, **fields) == end
    assert detail in runner.detail if detail else runner.detail is None


def test_cancelling_sends_term_and_then_kill_to_daemonised_children_too(runner):
    (runner.folder / "stubborn").write_text(
        f"trap 'echo TERM >warned' TERM; echo $$ >child; {UNTIL_GO}")
    runner.start(f"(env -i setsid sh stubborn &); {UNTIL_GO}")
    child = runner.read("child")
    runner.send("cancel")
    assert runner.end() == ("cancelled", signal.SIGTERM)
    assert runner.read("warned") == "TERM\n"
    assert not is_alive(child)


def test_what_a_job_leaves_behind_is_ended_and_other_jobs_are_not(runner):
    runner.start(f"echo $$ >other; {UNTIL_GO}", "f2")
    other = runner.read("other")
    assert runner.run(f"{DAEMONISED}; until [ -s child ]; do sleep 0.01; done; exit 3") == (
        "exited", 3)
    assert not is_alive(runner.read("child"))
    assert is_alive(other)


@pytest.mark.parametrize("ends_unwatched", [False, True])
def test_the_next_daemon_gets_the_real_exit_code(runner, ends_unwatched):
    runner.start(f"echo $PPID >watcher; {UNTIL_GO}; exit 42")
    watcher = runner.read("watcher")
    runner.crash()
    if not ends_unwatched:
        runner.send("adopt")
        assert runner.run("true", "f2") == ("exited", 0)
    runner.let_go()
    if ends_unwatched:
        wait_for(lambda: not is_alive(watcher))
        runner.send("adopt")
    assert runner.end() == ("exited", 42)


def test_an_adopted_job_can_be_cancelled(runner):
    runner.start(f"{DAEMONISED}; {UNTIL_GO}")
    child = runner.read("child")
    runner.crash()
    runner.send("adopt")
    runner.send("cancel")
    assert runner.end() == ("cancelled", signal.SIGTERM)
    assert not is_alive(child)


@pytest.mark.parametrize("files", ["kept", "copied"])
def test_an_adopted_job_takes_signals_and_a_new_limit(runner, files):
    runner.start(f"trap 'echo leader >>got' USR1 USR2; "
                 f"(trap 'echo child >>got' USR1 USR2; echo up; {UNTIL_GO}) & {UNTIL_GO}",
                 time_ms=3600_000)
    runner.read()
    runner.crash()
    if files == "copied":
        replace(runner.folder / "runs", copy(runner.folder / "runs"))
    runner.send("adopt")
    runner.send("retime", time_ms=0)
    runner.send("signal", signal=signal.SIGUSR1, leader_only=True)
    assert runner.read("got") == "leader\n"
    runner.send("signal", signal=signal.SIGUSR2)
    wait_for(lambda: sorted(runner.read("got").split()) == ["child", "leader", "leader"])
    runner.send("retime", time_ms=1)
    assert runner.end() == ("timed-out", signal.SIGTERM)


def test_the_warning_moves_with_the_limit(runner):
    runner.start(f"trap 'echo >>got' USR1; echo up; {UNTIL_GO}", time_ms=7200_000,
                 warning_signal=signal.SIGUSR1, warning_before_ms=3600_000)
    runner.read()
    for times in 1, 2:
        runner.send("retime", time_ms=3600_001)
        wait_for(lambda: runner.read("got") == "\n" * times)
        runner.send("retime", time_ms=7200_000)
    runner.let_go()
    assert runner.end() == ("exited", 0)


def test_a_watcher_of_the_first_release_is_sent_nothing_but_a_cancellation(runner):
    """It would take any byte for one. The test stands in for it, with a mark of that release."""
    runs = runner.folder / "runs"
    runs.mkdir()
    (runs / "f1").touch()
    os.mkfifo(runs / "f1.control")
    with open(runs / "f1.control", "r+b", buffering=0) as control:
        runner.send("adopt")
        for job, record in ("f2", ""), ("f3", f"begun {(1 << 62) - 1}\n"):
            (runs / "f1").write_text(record)
            runner.send("retime", time_ms=1)
            runner.send("signal", signal=signal.SIGUSR1)
            assert runner.run("true", job) == ("exited", 0)
        runner.send("cancel")
        assert control.read(100) == b"c"


def test_no_job_starts_twice(runner):
    script = f"echo started >>starts; {UNTIL_GO}; exit 7"
    runner.start(script)
    runner.read("starts")
    runner.crash()
    runner.start(script)
    runner.start(script)
    assert runner.run("true", "f2") == ("exited", 0)
    runner.let_go()
    assert [runner.end(), runner.end()] == [("exited", 7)] * 2
    runner.crash()
    assert runner.run(script) == ("exited", 7)
    assert runner.read("starts") == "started\n"


def test_a_job_that_never_began_may_be_started_unless_the_machine_rebooted(runner):
    runner.send("adopt")
    assert runner.end() == ("never-begun", 0)
    assert runner.run("exit 5") == ("exited", 5)
    runner.send("adopt", "f2", boot_id="an earlier boot")
    assert (runner.end(), runner.detail) == (("lost", 0), "the machine was restarted")


def test_a_job_whose_watcher_is_killed_is_ended_before_it_is_reported(runner):
    runner.start(f"{DAEMONISED}; echo $PPID $$ >pids; {UNTIL_GO}")
    child, (watcher, main) = runner.read("child"), runner.read("pids").split()
    os.kill(int(watcher), signal.SIGKILL)
    assert (runner.end(), runner.detail) == (("lost", 0), "its freshet-run was killed")
    assert not is_alive(child) and not is_alive(main)


def test_a_reused_record_tells_nothing_of_the_job_that_had_it(runner):
    runner.run("exit 3", "f1")
    old = (runner.folder / "runs/f1").read_text()
    with open(runner.folder / "runs/f1") as record:
        runner.send("forget", "f1")
        assert runner.run("exit 4", "f2") == ("exited", 4)
        assert "ended f2 " in record.read()
    runner.crash()
    (runner.folder / "runs/f2").write_text(old)  # as a power cut could leave it
    runner.send("adopt", "f2", boot_id="an earlier boot")
    assert runner.end() == ("lost", 0)


def test_only_the_files_of_ended_jobs_are_forgotten(runner):
    runner.run("true", "f1")
    runner.run("true", "f2")
    runner.send("forget", "f2")
    runner.start(f"echo up; {UNTIL_GO}", "f3")
    runner.read()
    runner.crash()
    assert not (runner.folder / "runs/f2").exists()
    runner.send("forget-others")
    runner.stop()
    assert sorted(os.listdir(runner.folder / "runs")) == ["f3", "f3.control"]


@pytest.mark.parametrize("controllers, others, limited", [
    ("cpu memory pids", "", True), ("cpu pids", "", False), ("cpu memory pids", "1\n", False),
], ids=["delegated", "no controller", "shared"])
def test_memory_is_limited_or_else_said_not_to_be(runner, controllers, others, limited):
    kernel = StandIns(runner.folder / "kernel")
    kernel.set_in_own_cgroup("cgroup.controllers", controllers)
    kernel.set_in_own_cgroup("cgroup.procs", others)
    runner.argv[:0] = kernel.prefix
    runner.send("inventory")
    assert ("memory is not enforced" in str(runner.receive()["warnings"])) != limited
    runner.start(f"echo $$; {UNTIL_GO}; kill -KILL $$", memory_mib=64)
    pid = runner.read()
    groups = list((kernel.root / "sys").rglob("job-*"))
    assert len(groups) == limited
    for group in groups:
        assert (group / "memory.max").read_text() == "64M\n"
        assert (group / "cgroup.procs").read_text() == pid
        assert (group.parent / "cgroup.subtree_control").read_text() == "+memory"
        (group / "memory.events").write_text("oom 1\noom_kill 1\n")
    runner.let_go()
    assert runner.end() == ("signalled", signal.SIGKILL)
    assert runner.detail == ("it ran out of its 64M of memory" if limited else None)


def test_jobs_go_in_a_named_cgroup_and_the_daemon_stays_in_its_own(runner):
    kernel = StandIns(runner.folder / "kernel")
    kernel.set_in_own_cgroup("cgroup.controllers", "memory")
    named = kernel.write("sys/fs/cgroup/jobs/cgroup.controllers", "memory").parent
    runner.argv[:0] = [*kernel.prefix, "env", "FRESHET_CGROUP=/sys/fs/cgroup/jobs"]
    runner.send("inventory")
    assert "memory is not enforced" not in str(runner.receive()["warnings"])
    assert runner.run("true", memory_mib=64) == ("exited", 0)
    assert [path.read_text() for path in named.glob("job-*/memory.max")] == ["64M\n"]
    assert (named / "cgroup.subtree_control").read_text() == "+memory"
    assert not list((kernel.root / "sys").rglob("freshetd"))


def test_a_shared_queue_runs_jobs_and_opens_output_as_the_submitter(runner):
    """Without root, all that can be checked is the refusal."""
    runner.folder.chmod(0o755)
    for program in "run_jobs", "freshet-run":
        shutil.copy(BUILD / program, runner.folder)
    runner.argv = [runner.folder / "run_jobs", runner.folder / "state", "nobody"]
    if not IS_ROOT:
        done = subprocess.run(runner.argv, capture_output=True, text=True, timeout=60)
        assert done.returncode == 1 and "must be started as root" in done.stderr
        return
    home, private = runner.folder / "home", runner.folder / "private"
    home.mkdir()
    os.chown(home, STRANGER, STRANGER)
    private.write_text("root's\n")
    (home / "link").symlink_to(private)
    user = {"uid": STRANGER, "gid": STRANGER, "group": STRANGER + 1, "output": str(home / "out")}

    assert runner.run("id -u; id -G", **user) == ("exited", 0)
    assert runner.read("home/out") == f"{STRANGER}\n{STRANGER} {STRANGER + 1}\n"
    status = (home / "out").stat()
    assert (status.st_uid, status.st_mode & 0o777) == (STRANGER, 0o600)
    assert (runner.folder / "state/runs").stat().st_uid == pwd.getpwnam("nobody").pw_uid
    for job, change, detail in [("f2", {"output": str(home / "link")}, "Permission denied"),
                                ("f3", {"uid": 0}, "no job as root"),
                                ("f4", {"group": 0}, "not a member of the system group 0")]:
        assert runner.run("echo ran", job, **{**user, **change}) == ("not-started", 126)
        assert detail in runner.detail
    assert private.read_text() == "root's\n"


def test_a_watcher_that_takes_another_job_keeps_nothing_of_the_last(runner):
    """It takes one only in its first second, which a busy machine may use up."""
    look = r"tr '\0' '\n' </proc/$PPID/cmdline; ls /proc/$$/fd"
    seen = {}

    def a_watcher_was_reused():
        job = "f" + "1" * (len(seen) % 60) + f"_{len(seen)}"
        assert runner.run(f"echo $PPID; {look}; exit 3", job) == ("exited", 3)
        watcher, _, verb, name, _, mark, state_dir, *rest = runner.read().split("\n")
        assert (verb, name, state_dir) == ("run", job, str(runner.folder))
        assert (runner.folder / "runs" / job).read_text().startswith(f"begun {mark}\n")
        assert rest[-4:] == ["0", "1", "2", ""] and "3" not in rest
        seen[job] = watcher
        return list(seen.values()).count(watcher) > 1

    wait_for(a_watcher_was_reused, interval=0)
    wait_for(lambda: not children_of(runner.process.pid))


def children_of(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return []


@contextlib.contextmanager
def stopped_idle_watcher(runner, **fields):
    """Gives the id of one that has run a job with these fields, and has offered to take another."""
    numbers = itertools.count()

    def stop_if_idle():
        assert runner.run("echo $PPID", f"f9_{next(numbers)}", **fields) == ("exited", 0)
        pid = int(runner.read())
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            os.kill(pid, signal.SIGSTOP)
            wait_for(lambda: Path(f"/proc/{pid}/stat").read_text().split()[2] in "TZ", interval=0)
            if b"idle" in Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0"):
                return pid
            os.kill(pid, signal.SIGCONT)
        return None

    watcher = wait_for(stop_if_idle, interval=0)
    try:
        yield watcher
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(watcher, signal.SIGCONT)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_to_an_idle_watcher_does_not_fall_on_the_next_job(runner, how):
    with stopped_idle_watcher(runner) as watcher:
        os.kill(watcher, how)
        wait_for(lambda: how == signal.SIGTERM or not is_alive(watcher), interval=0.01)
        runner.start(f"echo up >up; {UNTIL_GO}")
        runner.send("inventory")
        runner.receive()
    runner.read("up")
    runner.let_go()
    assert runner.end() == ("exited", 0)


def test_a_watcher_that_was_told_to_stop_takes_no_other_job(runner):
    assert runner.run(f"echo $PPID; kill $PPID; {UNTIL_GO}") == ("lost", signal.SIGTERM)
    stopped = runner.read()
    assert runner.run("echo $PPID", "f2") == ("exited", 0)
    assert runner.read() != stopped


def writable_memory(pid):
    """Without the sanitizers' own regions, which are too large to read."""
    with open(f"/proc/{pid}/mem", "rb") as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, access = line.split()[:2]
            start, end = (int(address, 16) for address in span.split("-"))
            if access == "rw-p" and end - start < 8 << 20:
                yield os.pread(memory.fileno(), end - start, start)


def test_a_job_that_is_starting_holds_nothing_of_other_jobs(runner):
    """Until its program runs it is a copy of the watcher, though it is already its user's."""
    secret = "hunter2" * 30  # longer than what saved registers can hold of it
    with stopped_idle_watcher(runner, environment=[f"TOKEN={secret}"]) as watcher:
        assert not any(secret.encode() in part for part in writable_memory(watcher))
        offers = os.readlink(f"/proc/{watcher}/fd/4")
    os.mkfifo(runner.folder / "fifo")
    runner.start("true", output=str(runner.folder / "fifo"))
    [job] = wait_for(lambda: [job for watcher in children_of(runner.process.pid)
                              for job in children_of(watcher)], interval=0.01)
    wait_for(lambda: "\nSigBlk:\t" + "0" * 16 in Path(f"/proc/{job}/status").read_text())
    held = [os.readlink(file) for file in Path(f"/proc/{job}/fd").iterdir()]
    (runner.folder / "fifo").read_text()
    assert runner.end() == ("exited", 0) and offers not in held


def test_a_signal_reaches_the_child_of_a_thread(runner):
    child = f"trap 'echo got >got; exit' USR1; echo up; {UNTIL_GO}"
    runner.start([sys.executable, "-c", "import signal, subprocess, sys, threading\n"
                  "signal.signal(signal.SIGUSR1, lambda *_: None)\n"
                  "threading.Thread(target=subprocess.run, args=[sys.argv[1:]]).start()",
                  "sh", "-c", child])
    runner.read()
    runner.send("signal", signal=signal.SIGUSR1)
    assert (runner.end(), runner.read("got")) == (("exited", 0), "got\n")
