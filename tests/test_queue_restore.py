"""A database or a state_dir that is new, old or moved costs no job of the local queue."""

import os
import shutil
import signal
import subprocess

import pytest

from harness.processes import is_alive
from harness.queue import COUNTED, HELD, copy, replace
from harness.wait import wait_for

# What release 0.1.0's watcher looks like from outside: `freshet-run run ID CGROUP`.
MARK = 2**61 + 5
OLD_WATCHER = f"""echo begun {MARK}
prlimit --locks={MARK}: sh -c 'echo $$ >job; while [ -e held ]; do sleep 0.05; done'
echo ended $1 exited 9 0"""


def journal_of(queue):
    return queue.state_dir.with_name(queue.state_dir.name + ".journal")


def move_database_away(queue):
    (queue.state_dir / "freshet.db").rename(queue.folder / "away.db")


def delete_state(queue):
    shutil.rmtree(queue.state_dir)


def copy_state_over_itself(queue):
    replace(queue.state_dir, copy(queue.state_dir))


def copy_state_and_journal_over_themselves(queue):
    replace(queue.state_dir.parent, copy(queue.state_dir.parent))


def copy_state_elsewhere(queue):
    old, queue.state_dir = queue.state_dir, copy(queue.state_dir)
    shutil.rmtree(old)
    queue.rehearse(top={"state_dir": str(queue.state_dir)})


def move_only_the_database_elsewhere(queue):
    old, queue.state_dir = queue.state_dir, queue.folder / "elsewhere"
    queue.state_dir.mkdir()
    (old / "freshet.db").rename(queue.state_dir / "freshet.db")
    queue.rehearse(top={"state_dir": str(queue.state_dir)})


def gpus_of(job):
    return [gpu for share in job["allocation"] for gpu in share["gpus"]]


@pytest.mark.parametrize("mishap", [
    move_database_away, delete_state, copy_state_over_itself,
    copy_state_and_journal_over_themselves, copy_state_elsewhere, move_only_the_database_elsewhere])
def test_running_jobs_keep_their_names_resources_and_exit_codes(queue, mishap):
    queue.rehearse()
    queue.submit("--gpus", 1, "--cpus", 1, "--", *COUNTED, *HELD, 5)
    queue.submit("--", *COUNTED, *HELD)
    queue.submit("--", *COUNTED, *HELD, 6)
    watchers = [queue.read(f"ran-f{job}") for job in (1, 2, 3)]
    before = queue.job("f1")
    queue.freshet("shutdown")
    mishap(queue)
    ends_unwatched = mishap is not copy_state_and_journal_over_themselves
    if ends_unwatched:
        queue.let_go("f3")
        wait_for(lambda: not is_alive(watchers[2]))

    assert queue.submit("--gpus", 1, "--wrap", "touch x; exit 7") == "f4"
    assert queue.wait("f4") == 7 and (queue.folder / "x").exists()
    # The journal has no commands.
    assert {**queue.job("f1"), "command": None} == {**before, "command": None}
    assert gpus_of(queue.job("f4")) != gpus_of(before)
    all_gpus, all_cpus = queue.submit("--gpus", 2, "true"), queue.submit("--cpus", 4, "true")
    queue.freshet("cancel", "f2")
    queue.let_go("f3")
    assert (queue.wait("f2"), queue.wait("f3")) == (125, 6)
    assert queue.states("f1", all_gpus, all_cpus) == ["running", "pending", "pending"]
    queue.crash()
    assert queue.states("f1") == ["running"]
    queue.let_go()
    assert (queue.wait("f1"), queue.wait(all_gpus, all_cpus)) == (5, 0)
    assert [queue.read(f"ran-f{job}") for job in (1, 2, 3)] == watchers
    wait_for(lambda: not any((journal_of(queue) / "runs").iterdir()))


@pytest.mark.parametrize("part", ["freshet.db", ""], ids=["database", "state_dir"])
def test_an_old_copy_runs_nothing_twice_and_gives_out_no_name_again(queue, part):
    queue.rehearse()
    queue.submit("--gpus", 2, "--", *COUNTED, *HELD, 3)
    queue.submit("--gpus", 2, "--", *COUNTED, "sh", "-c", "exit 4")
    queue.submit("--gpus", 2, "--", *COUNTED, *HELD, 5)
    for _ in range(2):
        queue.submit("--gpus", 2, "--", *COUNTED, "true")
    queue.read("ran-f1")
    queue.freshet("shutdown")
    old = copy(queue.state_dir / part)
    queue.freshet("cancel", "f5")
    queue.submit("--wait", "echo", "kept")
    queue.submit("--gpus", 2, "true")
    queue.let_go("f1")
    queue.read("ran-f3")
    queue.freshet("shutdown")
    replace(queue.state_dir / part, old)

    assert queue.submit("true") == "f8"
    assert queue.states("f3", "f4") == ["running", "pending"]
    queue.let_go()
    assert [queue.wait(f"f{job}") for job in range(1, 8)] == [3, 4, 5, 0, 125, 0, 1]
    assert "lost with the database" in queue.job("f7")["detail"]
    assert queue.freshet("logs", "f6").stdout == "kept\n"
    assert [len(path.read_text().split()) for path in queue.folder.glob("ran-*")] == [1] * 4


def test_waiting_jobs_come_back_with_their_database(queue):
    queue.rehearse()
    queue.submit("--gpus", 2, "--", *HELD, 3)
    queue.submit("--gpus", 2, "true")
    queue.submit("--after", queue.submit("--after", "f1", "true"), "true")
    queue.freshet("shutdown")
    move_database_away(queue)
    assert queue.states() == ["running", "failed", "failed", "failed"]
    queue.let_go()
    assert queue.wait("f1") == 3
    queue.freshet("shutdown")
    replace(queue.state_dir / "freshet.db", queue.folder / "away.db")
    assert [queue.wait(f"f{job}") for job in range(1, 5)] == [3, 0, 125, 125]


def test_with_no_record_at_all_a_running_job_keeps_every_gpu(queue):
    queue.rehearse()
    queue.submit("--gpus", 1, "--", *COUNTED, *HELD)
    queue.read("ran-f1")
    queue.freshet("shutdown")
    shutil.rmtree(queue.state_dir.parent)

    assert queue.submit("--gpus", 1, "true") == "f2"
    assert queue.wait(queue.submit("--wrap", "exit 7")) == 7
    assert "end of f1," in queue.json("why", "f2")["summary"]
    assert any("not on record: f1" in each for each in queue.json("status")["warnings"])
    queue.let_go()
    assert queue.wait("f2") == 0
    assert "not on record" not in str(queue.json("status")["warnings"])


def test_without_the_journal_a_job_that_runs_is_not_started_again(queue):
    queue.rehearse()
    queue.submit("--after", queue.hold(), "--gpus", 1, "--", *COUNTED, *HELD, 5)
    queue.freshet("shutdown")
    old = copy(queue.state_dir.parent)
    queue.let_go("f1")
    queue.jobs()
    watcher = queue.read("ran-f2")
    queue.freshet("shutdown")
    replace(queue.state_dir.parent, old)

    later = queue.submit("--gpus", 1, "true")
    queue.wait("f1")
    assert queue.states("f2", later) == ["running", "pending"]
    queue.let_go()
    assert (queue.wait("f2"), queue.wait(later), queue.read("ran-f2")) == (5, 0, watcher)


def test_another_databases_job_of_the_same_name_is_another_job(queue):
    queue.rehearse()
    queue.submit("--gpus", 2, "--wrap", "exit 7")
    queue.wait("f1")
    queue.freshet("shutdown")
    queue.sql("UPDATE commands SET arguments = 'ZmFsc2UA', environment = ''")  # `false`
    queue.sql("UPDATE tasks SET state = 0")
    move_database_away(queue)
    shutil.rmtree(queue.state_dir.parent)
    assert queue.submit("--gpus", 1, "--", *COUNTED, *HELD) == "f1"
    watcher = queue.read("ran-f1")
    queue.freshet("shutdown")
    replace(queue.state_dir / "freshet.db", queue.folder / "away.db")

    assert queue.states() == ["pending"] and is_alive(watcher)
    queue.let_go()
    assert queue.wait("f1") == 1


@pytest.mark.parametrize("mishap", [copy_state_over_itself, delete_state])
def test_a_watcher_of_the_first_release_is_followed(queue, mishap):
    # The kernel names its record by the real path.
    (queue.folder / "real").mkdir()
    (queue.folder / "link").symlink_to("real")
    queue.state_dir = queue.folder / "link/state"
    queue.rehearse(top={"state_dir": f"{queue.state_dir}/"})
    queue.submit("--gpus", 1, "--", *COUNTED, *HELD)
    watcher = int(queue.read("ran-f1"))
    queue.freshet("shutdown")
    os.kill(watcher, signal.SIGTERM)
    wait_for(lambda: not is_alive(watcher))
    runs = queue.state_dir / "runs"
    for folder in journal_of(queue), runs:
        shutil.rmtree(folder)
    runs.mkdir()
    os.mkfifo(runs / "f1.control")
    (queue.folder / "run").write_text(OLD_WATCHER)
    (queue.folder / "freshet-run").symlink_to("/bin/bash")
    with open(runs / "f1.control", "r+b", buffering=0) as control, open(runs / "f1", "a") as record:
        old = subprocess.Popen([queue.folder / "freshet-run", "run", "f1", ""], cwd=queue.folder,
                               stdin=control, stdout=record)
    job = queue.read("job")
    mishap(queue)

    assert queue.submit("--gpus", 2, "true") == "f2"
    assert queue.wait(queue.submit("true")) == 0
    assert queue.states("f2") == ["pending"] and is_alive(job)
    queue.let_go()
    assert (old.wait(60), queue.wait("f2")) == (0, 0)
    assert mishap is delete_state or queue.wait("f1") == 9


def test_a_daemon_whose_state_dir_is_deleted_gives_way_to_the_next(queue):
    queue.rehearse()
    first = queue.start_daemon()
    queue.submit("--", *COUNTED, *HELD, 5)
    queue.read("ran-f1")
    delete_state(queue)
    assert queue.states() == ["running"]
    second = queue.daemon_pid()
    queue.let_go()
    assert (queue.wait("f1"), first.wait(60), queue.daemon_pid()) == (5, 1, second)


def test_a_journal_that_is_of_no_use_stops_nothing(queue):
    queue.submit("--wait", "true")
    queue.freshet("shutdown")
    (journal_of(queue) / "jobs.db").write_text("no database" * 100)
    assert queue.submit("--wait", "true") == "f2"
    assert any("journal is not kept" in each for each in queue.json("status")["warnings"])
