"""Requests about more jobs than the daemon deals with in one turn."""

import contextlib
import os
import signal
import sqlite3
import time
from itertools import takewhile
from pathlib import Path

import pytest

from harness.queue import HELD, TRUE_AT_ROOT
from harness.small_disk import SmallDisk
from harness.socket_client import Connection, ask
from harness.wait import wait_for
from harness.web import WEB, refusal

TASKS = 5000
ARRAY = f"--array=1-{TASKS}"


def counts(queue, job):
    return dict(queue.sql("SELECT state || iif(held, 'h', ''), count(*) FROM tasks WHERE id = ?"
                          " GROUP BY 1", job))


@contextlib.contextmanager
def under_way(queue, request):
    """The daemon has committed a first part."""
    with Connection(queue.state_dir) as connection:
        assert connection.send(request).line() == {}
        yield connection


def test_each_command_reaches_every_task(queue):
    queue.rehearse()
    queue.hold("--exclusive")
    queue.submit(ARRAY, "true")
    queue.submit(ARRAY, "--after=f2", "true")
    assert queue.json("why", f"f2_{TASKS}")["place"] == TASKS

    assert queue.json("hold", f"f2_[2-{TASKS}]")["changed"] == TASKS - 1
    assert counts(queue, 2) == {"0": 1, "0h": TASKS - 1}
    assert queue.json("why", "f2_1")["place"] == 1
    assert queue.json("release", "f2")["changed"] == TASKS
    assert queue.json("update", "--priority=3", f"f2_[1-{TASKS}:2]")["changed"] == TASKS / 2
    assert queue.json("why", "f2_2")["place"] == TASKS / 2 + 1

    assert queue.json("cancel", "f2")["changed"] == TASKS
    assert queue.json("rerun", "f2", "f3")["changed"] == 2 * TASKS
    assert counts(queue, 2) == counts(queue, 3) == {"0": TASKS}
    assert queue.json("why", f"f3_{TASKS}")["cause"] == "dependency"

    queue.freshet("cancel", "f2")
    told = ask(queue.state_dir, {"request": "wait", "jobs": "f2,f3"})["result"]
    assert told == {"count": 2 * TASKS, "unsuccessful": 2 * TASKS, "example": "f2_1"}
    assert queue.sql("SELECT id, count(*) FROM tasks WHERE reported GROUP BY id") == [(3, TASKS)]
    assert queue.sql("SELECT count(*) FROM events WHERE kind = 'job-ended'") == [(4,)]


def test_others_are_served_during_a_cancel_and_no_task_starts(queue):
    queue.rehearse(cores=2)
    queue.hold("--array=1-60000")
    with under_way(queue, {"request": "cancel", "jobs": "f1"}) as cancel:
        assert ask(queue.state_dir, TRUE_AT_ROOT)["result"] == {"id": "f2"}
        assert queue.sql("SELECT count(*) > 0 FROM tasks WHERE id = 1 AND state = 0") == [(1,)]
        os.kill(queue.daemon_pid(), signal.SIGHUP)
        assert cancel.answer()["result"]["changed"] == 60000
    assert queue.wait("f2") == 0
    assert queue.sql("SELECT task FROM tasks WHERE id = 1 AND attempts > 0") == [(1,), (2,)]


@contextlib.contextmanager
def during_reload(queue, *requests):
    """The daemon finds the signal and the connections at once, and reads those a turn later."""
    pid = queue.daemon_pid()
    ask(queue.state_dir, {"request": "instances"})  # so that it is not stopped while it accepts
    with contextlib.ExitStack() as stack:
        os.kill(pid, signal.SIGSTOP)
        try:
            wait_for(lambda: "State:\tT" in Path(f"/proc/{pid}/status").read_text())
            os.kill(pid, signal.SIGHUP)
            sent = [stack.enter_context(Connection(queue.state_dir)).send(request)
                    for request in requests]
        finally:
            os.kill(pid, signal.SIGCONT)
        yield sent


def reloads(queue):
    return [kind for kind, in queue.sql("SELECT kind FROM events WHERE kind GLOB 'reload*'")]


def test_a_reload_goes_in_parts_and_loses_nothing_that_happens_meanwhile(queue):
    queue.rehearse()
    queue.hold("--exclusive")
    queue.submit("--hold", "true")
    queue.submit("--array=1-150000", "--after=f2", "true")
    queue.hold("--exclusive")
    queue.hold("--exclusive", "--array=1-40000")
    with during_reload(queue, TRUE_AT_ROOT, {"request": "cancel", "jobs": "f5_1"},
                       {"request": "why-queued", "jobs": "f3"}) as (submit, cancel, why):
        assert submit.line() == cancel.line() == {}
        assert why.line()["result"]["cause"] == "dependency"
        queue.let_go("f1")
        queue.rehearse(max_time="1h")
        os.kill(queue.daemon_pid(), signal.SIGHUP)
        assert submit.answer()["result"] == {"id": "f6"}
        assert cancel.answer()["result"]["changed"] == 1
    assert queue.wait("f1") == 0
    wait_for(lambda: reloads(queue) == ["reload", "reload"])
    assert "max_time" in queue.freshet("submit", "--time=2h", "true", check=False).stderr
    assert queue.states("f4", "f5_1") == ["running", "cancelled"]
    assert queue.json("why", "f6")["place"] == 40000

    with during_reload(queue, {"request": "shutdown"}):
        wait_for(lambda: not queue.daemon_pid())
    assert queue.states("f4") == ["running"]
    queue.freshet("drain")


def test_a_wait_that_begins_in_a_reload_counts_a_job_that_failed_in_it(queue):
    queue.submit("--", *HELD, 3)
    queue.submit("--hold", "--array=1-150000", "true")
    with during_reload(queue, TRUE_AT_ROOT) as (submit,), Connection(queue.state_dir) as wait:
        assert submit.line() == {}
        queue.let_go()
        wait_for(lambda: not ask(queue.state_dir, {"request": "status"})
                 ["result"]["queue"]["running"], interval=0.01)
        wait.send({"request": "wait"})
        assert next(filter(None, iter(wait.line, None)))["item"]["first"] == 1


def test_a_run_whose_client_dies_in_a_reload_is_cancelled(queue):
    queue.hold("--exclusive")
    client = queue.begin("run", "true")
    wait_for(lambda: len(queue.jobs()) == 2)
    for _ in range(2):
        queue.submit("--hold", "--array=1-250000", "true")
    with during_reload(queue, TRUE_AT_ROOT) as (submit,):
        assert submit.line() == {}
        client.kill()
        assert "result" in submit.answer()
    wait_for(lambda: queue.states("f2") == ["cancelled"])


def test_the_page_is_not_at_a_new_address_before_its_configuration_is_in_use(queue):
    queue.rehearse()
    queue.submit("--hold", "--array=1-150000", "true")
    queue.rehearse(top={"web": WEB})
    with during_reload(queue, TRUE_AT_ROOT) as (submit,):
        assert submit.line() == {}
        assert refusal("/page.json")[0] == 503 or reloads(queue) == ["reload"]
        assert "result" in submit.answer()
    assert refusal("/page.json")[0] == 200


def test_the_old_queue_goes_on_if_a_reload_is_refused_halfway(queue):
    queue.rehearse()
    queue.hold()
    queue.submit("--hold", "--array=1-60000", "true")
    queue.sql("DELETE FROM tasks WHERE task = 60000")
    with during_reload(queue, TRUE_AT_ROOT) as (submit,):
        assert submit.line() == {}
        queue.let_go()
        assert submit.answer()["result"] == {"id": "f3"}
    assert queue.wait("f1", "f3") == 0
    assert reloads(queue) == ["reload-refused"]


def test_a_large_array_is_folded_whole(queue):
    queue.submit("--hold", "--array=1-70000", "true")
    queue.freshet("cancel", "f1_[2-14:2]", "f1_[69990-69999]")
    queue.freshet("update", "--priority=1", "f1_[1-13:2]")
    for most in 0, 40:
        with Connection(queue.state_dir) as connection:
            connection.send({"request": "jobs", "fold_above": 1, "most": most})
            lines = iter(connection.line, None)
            items = [line["item"] for line in takewhile(lambda line: "result" not in line, lines)
                     if line]
        assert {item["tasks"]: item["count"] for item in items} == {
            "1,3,5,7,9,11,...": 7, "2,4,6,8,10,12,...": 17, "15-69989,70000": 69976}


def test_large_arrays_that_are_submitted_together_are_all_queued(queue):
    queue.rehearse()
    queue.start_daemon()
    sizes = 9000, 30000, 9000, 20000
    clients = [queue.begin("submit", "--hold", f"--array=1-{size}", "true") for size in sizes]
    assert [client.wait() for client in clients] == [0] * len(sizes)
    assert queue.json("status")["queue"]["pending"] == sum(sizes)


def test_a_large_array_that_is_refused_or_abandoned_holds_up_no_other(queue):
    queue.rehearse()
    queue.start_daemon()
    refused = queue.freshet("submit", "--after=f99", "--array=1-30000", "true", check=False)
    assert "f99" in refused.stderr
    queue.submit("--hold", "--array=1-9000", "true")
    with Connection(queue.state_dir) as connection:
        connection.send({**TRUE_AT_ROOT, "array": "1-250000"})
    queue.submit("--hold", "--array=1-10000", "true")
    assert queue.json("status")["queue"]["pending"] == 19000


def test_a_submit_that_is_cut_short_leaves_no_job(queue):
    queue.rehearse()
    queue.hold("--exclusive")
    large = {**TRUE_AT_ROOT, "array": "1-250000"}
    with under_way(queue, large):
        assert [job["id"] for job in queue.jobs()] == ["f1"]
        assert "no job f2" in queue.freshet("submit", "--after=f2", "true", check=False).stderr
    wait_for(lambda: queue.json("status")["queue"]["pending"] == 0)
    with under_way(queue, large):
        queue.crash()
    assert queue.submit("true") == "f4"
    assert [job["id"] for job in queue.jobs()] == ["f1", "f4"]
    wait_for(lambda: queue.sql("SELECT DISTINCT id FROM tasks") == [(1,), (4,)])


def test_a_crash_lets_no_task_run_whose_dependency_has_failed(queue):
    queue.rehearse()
    queue.submit("--hold", "true")
    queue.submit("--array=1-40000", "--after=f1", "true")
    assert "result" in ask(queue.state_dir, {"request": "cancel", "jobs": "f1"})
    queue.crash()
    assert set(counts(queue, 2)) == {"0", "5"}
    assert queue.wait("f2") != 0
    assert queue.sql("SELECT count(*), sum(attempts) FROM tasks WHERE id = 2 AND detail NOT NULL"
                     ) == [(40000, 0)]


def with_ended_jobs(queue, count):
    queue.submit("--wait", "--name=common", "true")
    queue.freshet("shutdown")
    for table in "submissions", "tasks":
        columns = ", ".join(row[1] for row in queue.sql(f"PRAGMA table_info({table})")[1:])
        queue.sql(f"WITH RECURSIVE ids(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM ids LIMIT ?)"
                  f" INSERT INTO {table} SELECT n, {columns} FROM ids, {table} WHERE id = 1",
                  count - 1)


def test_old_jobs_and_stray_rows_are_found_among_many_recent_jobs(queue):
    with_ended_jobs(queue, 3000)
    queue.sql("UPDATE submissions SET submitted_ms = 1 WHERE id IN (512, 1535)")
    queue.sql("UPDATE tasks SET ended_ms = 1 WHERE id IN (512, 1535)")
    queue.sql("DELETE FROM submissions WHERE id = 2500")
    queue.start_daemon()
    wait_for(lambda: not queue.sql("SELECT id FROM tasks WHERE id IN (512, 1535, 2500)"))
    assert queue.sql("SELECT count(*) FROM tasks") == [(2997,)]


def test_a_search_goes_on_past_many_jobs_that_it_does_not_want(queue):
    with_ended_jobs(queue, 9001)
    queue.sql("UPDATE submissions SET name = 'rare' WHERE id IN (1, 9001)")
    assert [job["id"] for job in queue.jobs("--name=rare")] == ["f1", "f9001"]
    folded = ask(queue.state_dir, {"request": "jobs", "fold_above": 1, "most": 3})
    assert folded["result"]["ended"] == 9001


@pytest.mark.parametrize("auto_vacuum", [None, "NONE"], ids=["new", "of the first release"])
def test_the_database_shrinks_when_old_jobs_are_forgotten(queue, auto_vacuum):
    def size():
        return max(path.stat().st_size for path in queue.databases())

    queue.submit("--hold", "--name=kept", "true")
    queue.freshet("cancel", queue.submit("--hold", "--array=1-2", "true"))
    queue.submit("--hold", "true")
    queue.freshet("shutdown")
    for path in queue.databases():
        with contextlib.closing(sqlite3.connect(path)) as db:
            assert db.execute("PRAGMA auto_vacuum").fetchall() == [(2,)]
            db.executescript(f"""
                WITH RECURSIVE ids(n) AS (SELECT 3 UNION ALL SELECT n + 1 FROM ids LIMIT {TASKS})
                INSERT INTO tasks (id, task, state, detail) SELECT 2, n, 5, hex(zeroblob(400))
                FROM ids;
                UPDATE submissions SET submitted_ms = 1;
                UPDATE tasks SET ended_ms = {time.time() - 9 * 86400:.0f}000 WHERE id = 2""")
            if auto_vacuum:
                db.executescript(f"PRAGMA auto_vacuum = {auto_vacuum}; VACUUM")
    assert size() > 4e6
    assert [job["id"] for job in queue.jobs()] == ["f1", "f3"]
    wait_for(lambda: size() < 1.5e6)
    assert queue.sql("PRAGMA integrity_check") == [("ok",)]
    queue.freshet("release", "f1")
    assert queue.wait("f1") == 0


def test_a_rewrite_that_does_not_fit_leaves_the_disk_its_room(queue):
    with SmallDisk(queue.state_dir.parent) as disk:
        disk.remount("size=32m")
        queue.submit("--hold", "true")
        queue.freshet("shutdown")
        with contextlib.closing(sqlite3.connect(queue.databases()[0])) as db:
            db.executescript("""
                INSERT INTO events (summary) VALUES (hex(zeroblob(2500000))), (zeroblob(3000000));
                PRAGMA auto_vacuum = NONE; VACUUM;
                DELETE FROM events WHERE typeof(summary) = 'blob'""")
        used = sum(path.stat().st_size for path in queue.databases())
        disk.remount(f"size={used + 2000000}")
        queue.start_daemon()
        assert os.statvfs(queue.state_dir).f_bavail > 0
        assert "journal" not in str(queue.json("status")["warnings"])
        queue.freshet("release", "f1")
        assert queue.wait("f1") == 0
        queue.freshet("shutdown")
