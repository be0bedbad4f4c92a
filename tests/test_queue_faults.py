"""A fault of the machine is no job's failure: the jobs wait, the cause is named, and each runs once
when it has passed."""

import contextlib
import os
import resource
import shutil

import pytest

from harness.paths import BUILD
from harness.processes import is_alive
from harness.queue import COUNTED, HELD
from harness.small_disk import SmallDisk
from harness.stand_ins import StandIns
from harness.wait import wait_for

TASKS = 12


def wait_until_named(queue, job, cause):
    wait_for(lambda: cause in str(queue.json("status")["warnings"]))
    wait_for(lambda: cause in queue.json("why", job)["summary"])


def assert_each_runs_once(queue, array):
    assert queue.wait(array) == 0
    ran = [path.read_text().split() for path in queue.folder.glob(f"ran-{array}_*")]
    assert [len(each) for each in ran] == [1] * TASKS
    assert "fault" not in str(queue.json("status")["warnings"])


@contextlib.contextmanager
def no_room(queue, runs, daemon):
    runs.fill()
    yield "No space left on device"
    runs.make_room()


@contextlib.contextmanager
def no_inodes(queue, runs, daemon):
    runs.use_up_inodes()
    yield "No space left on device"
    runs.remount("nr_inodes=1000")


@contextlib.contextmanager
def read_only(queue, runs, daemon):
    runs.remount("ro")
    yield "Read-only file system"
    runs.remount("rw")


@contextlib.contextmanager
def few_descriptors(queue, runs, daemon):
    limits = resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE)
    used = set(map(int, os.listdir(f"/proc/{daemon.pid}/fd")))
    free = sorted(set(range(max(used) + 4)) - used)
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (free[2], limits[1]))
    yield "Too many open files"
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, limits)


@contextlib.contextmanager
def watcher_being_upgraded(queue, runs, daemon):
    program = queue.programs / "freshet-run"
    program.chmod(0o644)
    program.unlink()
    yield "freshet-run, which runs the jobs: No such file"
    shutil.copy(BUILD / "freshet-run", queue.programs / "draft")
    (queue.programs / "draft").rename(program)


@pytest.mark.parametrize("fault", [no_room, no_inodes, read_only, few_descriptors,
                                   watcher_being_upgraded])
def test_jobs_wait_for_a_fault_to_pass(queue, fault):
    queue.rehearse()
    queue.copy_programs()
    with SmallDisk(queue.state_dir / "runs") as runs:
        daemon = queue.start_daemon()
        queue.jobs()
        with fault(queue, runs, daemon) as cause:
            array = queue.submit("--array", f"1-{TASKS}", "--", *COUNTED, "true")
            wait_until_named(queue, array, cause)
            assert set(queue.states()) <= {"pending", "running"}
        assert_each_runs_once(queue, array)
        assert "machine-fault" in queue.freshet("events", "--json").stdout


def test_a_disk_that_fills_midway_through_an_array_fails_no_task(queue):
    queue.rehearse()
    with SmallDisk(queue.state_dir) as disk:
        array = queue.submit("--array", f"1-{TASKS}", "--", *COUNTED, *HELD)
        queue.read(f"ran-{array}_4")
        disk.fill()
        queue.let_go()
        wait_for(lambda: "full" in str(queue.json("status")["warnings"]))
        why = queue.json("why", array)
        assert why["state"] == "pending" and "disk is full" in why["summary"]
        disk.make_room()
        assert_each_runs_once(queue, array)
        queue.freshet("shutdown")


def test_an_end_that_does_not_fit_on_the_disk_is_recorded_when_it_does(queue):
    with SmallDisk(queue.state_dir / "runs") as runs:
        job = queue.submit("--", "sh", "-c", 'echo $$ >pid; exec "$@"', "sh", *HELD, 5)
        pid = queue.read("pid")
        [record] = (path for path in (queue.state_dir / "runs").iterdir() if path.is_file())
        # The end then needs a block of its own, as it does where blocks are copied on write.
        with open(record, "ab") as file:
            file.write(b"\n" * (-file.tell() % os.statvfs(record).f_bsize))
        runs.fill()
        queue.let_go()
        wait_for(lambda: not is_alive(pid))
        runs.make_room()
        assert queue.wait(job) == 5


def test_a_deleted_run_folder_is_made_again_and_no_job_runs_twice(queue):
    job = queue.submit("--", *COUNTED, *HELD, 5)
    watcher = queue.read(f"ran-{job}")
    shutil.rmtree(queue.state_dir / "runs")
    queue.let_go()
    assert (queue.wait(job), queue.read(f"ran-{job}")) == (5, watcher)
    assert queue.wait(queue.submit("true")) == 0


def test_a_job_whose_cgroup_cannot_be_made_waits_and_holds_up_no_other(queue):
    kernel = StandIns(queue.folder / "kernel")
    group = kernel.write("sys/fs/cgroup/jobs/cgroup.controllers", "memory").parent
    queue.start_daemon([*kernel.prefix, "env", "FRESHET_CGROUP=/sys/fs/cgroup/jobs"])
    group.rename(group.with_name("gone"))
    array = queue.submit("--array", f"1-{TASKS}", "--mem", "10M", "--", *COUNTED, "true")
    assert queue.wait(queue.submit("--exclusive", "true")) == 0
    wait_until_named(queue, array, "cannot limit its memory")
    group.with_name("gone").rename(group)
    assert_each_runs_once(queue, array)


def test_a_job_waits_for_room_for_its_output_and_fails_if_that_is_its_own_mistake(queue):
    queue.rehearse()
    with SmallDisk(queue.folder / "logs") as logs:
        logs.use_up_inodes()
        array = queue.submit("--array", f"1-{TASKS}", "-o", "logs/%j", "--", *COUNTED, "true")
        wait_until_named(queue, array, "No space left on device")
        assert queue.wait(queue.submit("-o", "held/out", "true")) == 126
        logs.remount("nr_inodes=1000")
        assert_each_runs_once(queue, array)
