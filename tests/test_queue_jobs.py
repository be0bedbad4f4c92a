"""What a job of the local queue gets: its files, its script, its signals, and a record of use."""

import base64
import contextlib
import os
import shutil
import signal
import time

import pytest

from harness.queue import HELD, TRUE_AT_ROOT, copy, replace
from harness.socket_client import ask
from harness.wait import wait_for
from test_queue_users import ANN, be, share

UNTIL_GO = "while [ -e held ]; do sleep 0.05; done"


def pack(*words):
    return base64.b64encode(b"".join(str(word).encode() + b"\0" for word in words)).decode()


def send(queue, *arguments, output="out", uid=None, **fields):
    """Submits what only our sbatch asks for."""
    if not queue.daemon_pid():
        queue.start_daemon()
    request = TRUE_AT_ROOT | {"arguments": pack(*arguments), "umask": 0o22,
                              "environment": pack("PATH=/usr/bin:/bin"),
                              "texts": pack(queue.folder, output, "fit"), **fields}
    return ask(queue.state_dir, request, *([uid] if uid else []))["result"]["id"]


@contextlib.contextmanager
def in_group_alone(gid):
    """A shared queue refuses a user who has root's groups."""
    own, groups = os.getegid(), os.getgroups()
    try:
        os.setgroups([])
        os.setegid(gid)
        yield
    finally:
        os.setegid(own)
        os.setgroups(groups)


def write_old(path, text):
    path.write_text(text)
    os.utime(path, (time.time() - 60,) * 2)


def test_errors_and_input_have_files_of_their_own(queue):
    (queue.folder / "in-2").write_text("fed\n")
    write_old(queue.folder / "err", "stale\n")
    queue.submit("--wait", "-a", "2", "-o", "out", "-e", "err", "-i", "in-%a",
                 "--wrap", "cat; echo $FRESHET_ATTEMPT >&2")
    assert (queue.read("out"), queue.read("err")) == ("fed\n", "1\n")
    queue.submit("--wait", "-o", "out", "-e", "./out", "--open-mode", "append",
                 "--wrap", "echo a; echo b >&2; echo c")
    assert queue.read("out") == "fed\na\nb\nc\n"
    job = queue.submit("-i", "absent", "cat")
    assert queue.wait(job) == 126 and "cannot read" in queue.job(job)["detail"]


@pytest.mark.parametrize("tasks", ["1-6", "1-6%1"])
@pytest.mark.parametrize("option, name", [("-o", "all.log"), ("-e", "all.log"), ("-o", "%x.log")])
def test_tasks_that_share_a_file_empty_it_only_once(queue, tasks, option, name):
    queue.rehearse(cores=6)
    write_old(queue.folder / "all.log", "stale\n")
    queue.submit("--wait", "-J", "all", "-a", tasks, option, name,
                 "--wrap", "echo $FRESHET_TASK_ID >&2")
    assert sorted(queue.read("all.log").split()) == list("123456")


def test_a_shared_file_is_kept_through_a_crash(queue):
    queue.submit("-a", "1-2%1", "-o", "all.log", "--wrap", f"echo $FRESHET_TASK_ID; {UNTIL_GO}")
    queue.read("all.log")
    queue.crash()
    queue.let_go()
    assert queue.wait("f1") == 0 and queue.read("all.log") == "1\n2\n"


@pytest.mark.parametrize("later", [[], ["--after", "f1"]], ids=["beside", "after"])
def test_a_job_keeps_the_output_of_one_that_had_not_ended_at_its_submission(queue, later):
    queue.rehearse()
    queue.submit("-o", "log", "--wrap", f"echo first; {UNTIL_GO}")
    queue.read("log")
    second = queue.submit("-o", "log", *later, "--", "echo", "second")
    assert later or queue.wait(second) == 0
    queue.let_go()
    assert queue.wait() == 0 and queue.read("log") == "first\nsecond\n"
    queue.submit("--wait", "-o", "log", "--", "echo", "afresh")
    assert queue.read("log") == "afresh\n"


@pytest.mark.parametrize("database", ["kept", "old"])
def test_a_later_attempt_appends_and_is_adopted_as_that_attempt(queue, database):
    script = f"echo $FRESHET_ATTEMPT; [ $FRESHET_ATTEMPT = 2 ] || exit 1; echo >up; {UNTIL_GO}"
    job = queue.submit("--hold", "--retries", 1, "--wrap", script)
    queue.freshet("shutdown")
    old = copy(queue.state_dir / "freshet.db")
    queue.freshet("release", job)
    queue.read("up")
    queue.freshet("shutdown")
    if database == "old":
        replace(queue.state_dir / "freshet.db", old)
        shutil.rmtree(f"{queue.state_dir}.journal")
    assert (queue.job(job)["state"], queue.job(job)["attempts"]) == ("running", 2)
    queue.freshet("cancel", job)
    assert queue.wait(job) == 125 and queue.freshet("logs", job).stdout == "1\n2\n"


def test_folders_for_output_are_made_but_not_the_jobs_own(queue):
    queue.submit("--wait", "-a", "1-3", "-o", "logs/%A/%a.out", "-e", "errs/%03a/e",
                 "--wrap", "echo $FRESHET_TASK_ID; echo e >&2")
    assert [queue.read(f"logs/f1/{task}.out") for task in "123"] == ["1\n", "2\n", "3\n"]
    assert queue.read("errs/002/e") == "e\n"
    (queue.folder / "work").mkdir()
    job = queue.submit("--after", queue.hold(), "-D", "work", "true")
    (queue.folder / "work").rmdir()
    queue.let_go()
    assert queue.wait(job) == 126 and not (queue.folder / "work").exists()


@pytest.mark.parametrize("pattern, array, name", [
    ("%j-%A-%J-%3j-%t-%2n-%s-%x", None, "1-1-1-001-0-00-batch-fit"),
    ("%A_%4a.%j", "12", "1_0012.1000011021"),
    ("%a-%q-%%-%", None, "4294967294-%q-%-%"),
    ("a\\%j%A", None, "a%j%A"),
    ("%N", None, os.uname().nodename.split(".")[0]),
])
def test_a_job_of_sbatch_has_slurms_patterns(queue, pattern, array, name):
    fields = {"array": array} if array else {}
    assert queue.wait(send(queue, "echo", "x", output=pattern, conduct={"sbatch": "{}"},
                           **fields)) == 0
    assert queue.read(name) == "x\n"


@pytest.mark.parametrize("script, status, said", [
    ('#!/bin/bash -e\nexec 3>x 9>x; echo "$1|$2"; head -c4 "$0"; false; pwd', 1, "a b|c\n#!/b"),
    ("echo plain $#", 0, "plain 2\n"),
    ("#! /usr/bin/env python3\nimport subprocess\nsubprocess.run(['head', '-c4', __file__])", 0,
     "#! /"),
    ('#!/bin/sh\ncd "$(dirname "$(realpath "$0")")"; stat -c "%n %a" . *', 0,
     ". 555\nslurm_script 500\n"),
    ("#!/no/such/shell\n", 127, "freshet: cannot run job.sh: its interpreter /no/such/shell: No "
     "such file or directory\n"),
])
def test_a_script_runs_from_a_copy(queue, script, status, said):
    assert queue.wait(send(queue, "job.sh", "a b", "c", script=pack(script))) == status
    assert (queue.folder / "out").read_text() == said


def test_a_users_script_and_folders_are_the_users_own(queue):
    if not share(queue):
        return
    with in_group_alone(ANN):
        job = send(queue, "x", output="deep/er/out", uid=ANN,
                   script=pack('id -u; wc -c <"$0"; echo "$0"; stat -c %u "${0%/*}"'))
    assert queue.wait(job, **be(ANN)) == 0
    uid, size, path, keeper = queue.read("deep/er/out").split()
    assert (int(uid), size, keeper) == (ANN, "51", "0")
    assert not os.path.exists(os.path.dirname(path))
    assert (queue.folder / "deep").stat().st_uid == (queue.folder / "deep/er").stat().st_uid == ANN


def test_the_copy_of_a_script_goes_even_if_its_watcher_is_killed(queue):
    job = send(queue, "x", script=pack(f'echo $PPID "$0"; {UNTIL_GO}'))
    watcher, path = queue.read("out").split()
    assert os.path.isfile(path)
    os.kill(int(watcher), signal.SIGKILL)
    assert queue.wait(job) != 0 and not os.path.exists(os.path.dirname(path))


TRAPS = ("trap 'echo leader >>got' USR1; "
         f"sh -c \"trap 'echo child >>got' USR1; echo >child; {UNTIL_GO}\" & "
         "ln -s /usr/bin/timeout srun; ./srun 600 "
         f"sh -c \"trap 'echo step >>got' USR1; echo >step; {UNTIL_GO}\" & "
         f"{UNTIL_GO}; wait")


@pytest.mark.parametrize("conduct, told", [
    ({}, ["child", "leader", "step"]), ({"signal_leader_only": True}, ["leader"]),
    ({"sbatch": "{}"}, ["step"]),
])
def test_a_job_is_warned_of_its_limit_with_no_daemon(queue, conduct, told):
    job = send(queue, "sh", "-c", TRAPS, wishes={"time_ms": 3603_000},
               conduct={"signal": 10, "signal_before_s": 3600, **conduct})
    queue.read("child"), queue.read("step")
    queue.crash()
    wait_for(lambda: sorted(queue.read("got").split()) == told)
    queue.let_go()
    assert queue.wait(job) == 0 and sorted(queue.read("got").split()) == told


def test_a_signal_with_no_limit_to_warn_of_gets_a_remark(queue):
    assert "this job has none" in queue.freshet("submit", "--signal", "USR1@5", "true").stderr
    assert queue.freshet("submit", "--signal", "USR1@5", "-t", "1m", "true").stderr == ""


def test_kill_wait_is_the_time_between_term_and_kill(queue):
    queue.configure(kill_wait="1h")
    job = queue.submit("--wrap", f"trap 'echo >term' TERM; echo $PPID >up; {UNTIL_GO}; echo >saved")
    queue.read("up")
    queue.freshet("cancel", job)
    queue.read("term")
    queue.let_go()
    assert queue.wait(job) == 125 and queue.read("saved")
    queue.freshet("shutdown")
    queue.configure(kill_wait="0s")
    (queue.folder / "held").touch()
    job = queue.submit("--", "sh", "-c", 'trap "" TERM; echo >up2; exec "$@"', "sh", *HELD)
    queue.read("up2")
    queue.freshet("cancel", job)
    assert queue.wait(job) == 125


GREEDY = """
import os, time
os.fork()
memory = bytearray(b"x") * (100 << 20)
while time.process_time() < 0.3:
    pass
print(flush=True)
while os.path.exists("held"):
    time.sleep(0.05)
try:
    os.wait()
except ChildProcessError:
    pass
"""


def test_the_cpu_time_and_memory_of_all_processes_are_recorded(queue):
    job = queue.submit("-o", "out", "--", "sh", "-c", 'echo $PPID >watcher; exec "$@"', "sh",
                       "/usr/bin/python3", "-c", GREEDY)
    wait_for(lambda: queue.read("out") == "\n\n")

    def sleeps():
        with open(f"/proc/{int(queue.read('watcher'))}/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith("voluntary"))

    # Nothing but a sample wakes the watcher.
    before = sleeps()
    wait_for(lambda: sleeps() > before + 2)
    queue.let_go()
    assert queue.wait(job) == 0
    [(cpu_micros, rss_kib)] = queue.sql("SELECT cpu_micros, max_rss_kib FROM tasks")
    assert cpu_micros >= 600_000 and 200 << 10 <= rss_kib < 300 << 10
