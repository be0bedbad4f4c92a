"""One queue and several users. Without root, all that can be checked is the refusals."""

import contextlib
import os
import pwd
import resource
import select
import signal
import socket
import stat
import subprocess
from pathlib import Path

from harness.paths import FRESHETD
from harness.processes import is_alive
from harness.queue import COUNTED, HELD, TRUE_AT_ROOT, copy, replace
from harness.socket_client import DAEMON_ENV, IS_ROOT, Connection, ask
from harness.wait import wait_for

ANN, BOB, PROJECT = 60001, 60002, 60100


def be(uid, groups="--clear-groups"):
    return {"prefix": ["setpriv", f"--reuid={uid}", f"--regid={uid}", groups]}


def share(queue, top=None, **settings):
    """Starts a shared queue, or sees it refuse to start without root and returns False."""
    queue.state_dir = queue.folder / "state"
    queue.rehearse(top={"user": "nobody", "state_dir": "state", **(top or {})}, multi_user=True,
                   **settings)
    if not IS_ROOT:
        done = subprocess.run([FRESHETD], env=queue.env, capture_output=True, text=True, timeout=60)
        assert done.returncode == 1 and "must be started as root" in done.stderr
        return False
    queue.folder.chmod(0o1777)
    queue.copy_programs()
    queue.start_daemon()
    return True


def test_a_private_queue_is_closed_to_others(queue):
    queue.state_dir = queue.folder / "state"
    queue.configure({"state_dir": "state"}, depth=10)
    queue.folder.chmod(0o711)
    queue.env.update(DAEMON_ENV)
    job = queue.hold()
    for request in [TRUE_AT_ROOT, *({"request": name, "jobs": job} for name in (
            "cancel", "jobs", "wait", "why-queued", "shutdown"))]:
        assert ask(queue.state_dir, request, ANN)["error"]["code"] == "denied", request
    assert ask(queue.state_dir, {"request": "status"}, ANN)["result"]["queue"] is None
    assert queue.states() == ["running"]


def test_jobs_run_as_their_submitters_and_are_theirs_alone(queue):
    if not share(queue):
        return
    assert (queue.state_dir / "freshet.db").stat().st_uid == pwd.getpwnam("nobody").pw_uid
    assert queue.output_of("--wrap", "id -u; id -G", **be(ANN, f"--groups={PROJECT}")) == \
        f"{ANN}\n{ANN} {PROJECT}\n"
    output = (queue.folder / "freshet-f1.out").stat()
    assert (output.st_uid, stat.S_IMODE(output.st_mode)) == (ANN, 0o600)
    assert queue.wait(queue.submit("-o", "freshet-f1.out", "true", **be(BOB))) == 126

    job = queue.hold("--name", "secretive", env={"TOKEN": "hunter2"}, **be(ANN))
    for words in ["cancel", job], ["logs", "f1"], ["shutdown"]:
        assert queue.json(*words, check=False, **be(BOB))["error"]["code"] == "denied"
    seen = queue.freshet("jobs", "--json", "--user", ANN, **be(BOB)).stdout
    assert "secretive" in seen and "hunter2" not in seen and '"f2"' not in seen
    # Bob was not the one who waited for his failed job, and Ann's does not hold him up.
    assert [queue.wait(**be(BOB)) for _ in range(2)] == [1, 0]
    assert "no job as root" in queue.freshet("submit", "true", check=False).stderr

    claimed = ask(queue.state_dir, TRUE_AT_ROOT | {"uid": ANN, "user": "root"}, BOB)
    assert queue.job(claimed["result"]["id"])["user"] == str(BOB)

    queue.crash()
    queue.start_daemon()
    assert queue.states(job) == ["running"]
    queue.freshet("cancel", job)
    assert queue.wait(job) == 125 and "administrator" in queue.job(job)["detail"]


def test_a_job_inherits_nothing_from_roots_spawner(queue):
    if not share(queue):
        return
    assert queue.output_of("ls", "/proc/self/fd", **be(ANN)).split() == ["0", "1", "2", "3"]
    lines = queue.output_of("cat", "/proc/self/status", **be(ANN)).splitlines()
    status = {line.split(":")[0]: line.split()[1:] for line in lines}
    assert status["Uid"] == status["Gid"] == [str(ANN)] * 4 and status["Groups"] == []
    assert status["NSsid"] == status["NSpid"]
    for key in "SigBlk", "SigIgn", "CapPrm", "CapEff", "CapAmb":
        assert int(status[key][0], 16) == 0, key


def test_one_users_500_tasks_do_not_block_another(queue):
    if not share(queue, gpus=4, order="fair", per_user={"gpus": 3}, depth=16):
        return
    queue.hold("--gpus", 1, "--array", "1-500", **be(ANN))
    assert queue.json("why", "f1")["cause"] == "user-limit"
    queue.hold("--gpus", 1, "--array", "1-2", **be(BOB))
    assert queue.states("f2") == ["running", "pending"]
    queue.let_go("f1_1")
    wait_for(lambda: queue.states("f2") == ["running", "running"])
    assert queue.states("f1_4") == ["pending"]
    queue.freshet("cancel", "f1", **be(ANN))


def test_waiting_leaves_a_user_room_to_submit(queue):
    if not share(queue):
        return
    job = queue.hold(**be(ANN))
    waits = [Connection(queue.state_dir, ANN).send({"request": "wait", "jobs": job})
             for _ in range(17)]
    answered = select.select([wait.socket for wait in waits], [], [], 60)[0]
    assert b'"later":true' in answered[0].recv(100, socket.MSG_PEEK)
    late = queue.begin("wait", job, **be(ANN))
    queue.submit("true", **be(ANN))
    queue.let_go()
    assert late.wait(60) == 0
    for wait in waits:
        with wait:
            assert "result" in wait.answer()


def test_a_queue_that_is_no_longer_shared_runs_no_other_users_job(queue):
    queue.rehearse()
    queue.submit("--after", queue.hold(), "touch", "ran")
    queue.freshet("shutdown")
    queue.sql("UPDATE submissions SET uid = ? WHERE id = 2", os.geteuid() + 1)
    queue.let_go()
    assert queue.wait("f2") == 126 and not (queue.folder / "ran").exists()


def spawners(queue):
    """The process ids of this queue's freshet-spawner and freshet-spare, once there are both."""
    def both():
        found = {}
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if (process / "exe").readlink() == queue.programs / "freshetd":
                    found[(process / "comm").read_text().strip()] = int(process.name)
        pids = [found.get(name) for name in ("freshet-spawner", "freshet-spare")]
        return all(pids) and pids

    return wait_for(both)


def runs_of(queue, name):
    return [len(path.read_text().split()) for path in queue.folder.glob(f"ran-{name}*")]


def test_a_spawner_that_is_killed_or_stopped_fails_no_job(queue):
    if not share(queue):
        return
    for which, how in (0, signal.SIGKILL), (1, signal.SIGKILL), (0, signal.SIGSTOP):
        victim = spawners(queue)[which]
        os.kill(victim, how)
        wait_for(lambda: how == signal.SIGSTOP or not is_alive(victim))
        array = queue.submit("--array", "1-8", "--", *COUNTED, "true", **be(ANN))
        assert (queue.wait(array), runs_of(queue, array)) == (0, [1] * 8)
    os.kill(victim, signal.SIGCONT)


def test_jobs_wait_for_a_restart_if_both_spawners_die_with_their_requests(queue):
    if not share(queue):
        return
    both = spawners(queue)
    for pid in both:
        os.kill(pid, signal.SIGSTOP)
    array = queue.submit("--array", "1-8", "--", *COUNTED, "true", **be(ANN))
    assert "running" in queue.states()
    for pid in both:
        os.kill(pid, signal.SIGKILL)
    wait_for(lambda: "restart freshetd" in str(queue.json("status")["warnings"]))
    assert "freshet-spawner" in queue.json("why", array)["summary"]
    wait_for(lambda: queue.json("why", array)["who_must_act"] == "administrator")
    queue.crash()
    queue.start_daemon()
    assert (queue.wait(array), runs_of(queue, array)) == (0, [1] * 8)


def test_a_user_who_may_have_no_more_processes_waits_and_holds_up_no_other(queue):
    if not share(queue):
        return
    hog = queue.hold(**be(ANN))
    wait_for((queue.folder / f"freshet-{hog}.out").exists)
    limits = resource.getrlimit(resource.RLIMIT_NPROC)
    for pid in spawners(queue):
        resource.prlimit(pid, resource.RLIMIT_NPROC, (0, limits[1]))
    job = queue.submit("true", **be(ANN))
    wait_for(lambda: "temporarily unavailable" in queue.json("why", job)["summary"])
    assert queue.wait(queue.submit("true", **be(BOB))) == 0
    for pid in spawners(queue):
        resource.prlimit(pid, resource.RLIMIT_NPROC, limits)
    assert queue.wait(job) == 0


def test_root_opens_no_file_of_a_users_process_that_looks_like_a_watcher(queue):
    if not share(queue):
        return
    (queue.folder / "run").write_text("echo >up; while [ -e held ]; do sleep 0.05; done")
    (queue.folder / "freshet-run").symlink_to("/bin/bash")
    bait = queue.folder / "bait"
    bait.write_text("unread")
    os.utime(bait, (1, 1))
    with open(bait, "a") as output:
        other = subprocess.Popen([*be(BOB)["prefix"], "./freshet-run", "run"], cwd=queue.folder,
                                 stdout=output)
    queue.read("up")
    job = queue.submit("--", *COUNTED, *HELD, **be(ANN))
    os.kill(int(queue.read(f"ran-{job}")), signal.SIGKILL)
    assert queue.wait(job) != 0
    queue.let_go()
    assert (other.wait(60), bait.stat().st_atime) == (0, 1)


def test_roots_watchers_are_followed_after_state_dir_is_replaced(queue):
    if not share(queue):
        return
    for _ in range(2):
        queue.read("ran-" + queue.submit("--", *COUNTED, *HELD, 5, **be(ANN)))
    queue.freshet("shutdown")
    replace(queue.state_dir, copy(queue.state_dir))
    queue.start_daemon()
    queue.freshet("cancel", "f1")
    assert (queue.wait("f1"), queue.states("f2")) == (125, ["running"])
    queue.let_go()
    assert queue.wait("f2") == 5


def test_a_slow_user_directory_holds_up_only_the_submit_that_needs_it(queue):
    getent = queue.folder / "getent"
    getent.write_text(f'#!/bin/sh\ncd {queue.folder}\necho "$3" >>asked\n'
                      'while [ -e held ] && [ ! -e go-getent ]; do sleep 0.01; done\n'
                      'echo "ann:x:$3:$3::/:"\n')
    getent.chmod(0o755)
    queue.env["PATH"] = f"{queue.folder}:{queue.env['PATH']}"
    if not share(queue):
        return
    with Connection(queue.state_dir, ANN) as submitter:
        submitter.send({**TRUE_AT_ROOT, "user": "root"})
        assert queue.read("asked") == f"{ANN}\n"
        assert ask(queue.state_dir, {"request": "status"})["result"]["queue"]["pending"] == 0
        queue.let_go("getent")
        assert submitter.answer() == {"result": {"id": "f1"}}
    assert ask(queue.state_dir, TRUE_AT_ROOT, ANN) == {"result": {"id": "f2"}}
    assert [queue.job(name)["user"] for name in ("f1", "f2")] == ["ann", "ann"]
    assert queue.read("asked") == f"{ANN}\n"


def test_a_job_gets_a_number_for_its_user_only_if_the_directory_says_that_there_is_no_name(queue):
    getent = queue.folder / "getent"
    getent.write_text(f'#!/bin/sh\n[ -e {queue.folder}/go-getent ] && exit 2\n'
                      'echo "no server" >&2\nexit 1\n')
    getent.chmod(0o755)
    queue.env["PATH"] = f"{queue.folder}:{queue.env['PATH']}"
    if not share(queue):
        return
    refusal = ask(queue.state_dir, TRUE_AT_ROOT, ANN)["error"]["message"]
    assert f"user {ANN} cannot be looked up" in refusal and "no server" in refusal
    queue.let_go("getent")
    wait_for(lambda: ask(queue.state_dir, TRUE_AT_ROOT, ANN) == {"result": {"id": "f1"}})
    assert queue.job("f1")["user"] == str(ANN)
