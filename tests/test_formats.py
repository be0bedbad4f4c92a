"""A database of each released format opens whole. Never change or remove one of those fixtures."""

import contextlib
import json
import os
import shutil
import sqlite3
import time

import pytest

from harness.formats import FIXTURES, answers, configure
from harness.queue import COUNTED, HELD

SAVED = sorted(FIXTURES.glob("format-*.db"))
DURATIONS = {("submissions", "time_ms"), ("tasks", "time_ms")}


def make_it_recent_and_ours(path, age_ms):
    """Or its history would have expired, and its jobs be another user's."""
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        columns = db.execute("SELECT tables.name, columns.name FROM sqlite_master AS tables,"
                             " pragma_table_info(tables.name) AS columns"
                             " WHERE tables.type = 'table' AND columns.name GLOB '*_ms'"
                             ).fetchall()
        for table, column in set(columns) - DURATIONS:
            db.execute(f"UPDATE {table} SET {column} = {column} + ? WHERE {column} > 0", [age_ms])
        db.execute("UPDATE settings SET value = value + ? WHERE name GLOB '*_ms'", [age_ms])
        db.execute("UPDATE submissions SET uid = ?", [os.getuid()])
        db.execute("UPDATE tasks SET boot = 'an earlier one' WHERE boot IS NOT NULL")


@pytest.mark.parametrize("fixture", SAVED, ids=lambda path: path.stem)
def test_it_opens_whole(cluster, fixture):
    saved = json.loads(fixture.with_suffix(".json").read_text())
    cluster.configure(nodesets=configure(cluster))
    cluster.write_slurm_conf()
    cluster.state_dir.mkdir()
    database = shutil.copy(fixture, cluster.state_dir / "freshet.db")
    make_it_recent_and_ours(database, int(time.time() * 1000) - saved["saved_ms"])
    # With Slurm down and the cloud silent, nothing contradicts it.
    cluster.ec2.hang("DescribeInstances", times=100)
    cluster.start_daemon()

    said, expected = answers(cluster), saved["answers"]
    del said["events"][len(expected["events"]):]
    assert said == expected
    used = {row["key"] for row in cluster.json("cost", "--by=job", "--since=1d")["rows"]}
    assert {"f1_1", "f1_2"} <= used
    # The job that ran is lost, as after a reboot. The next has its arguments and environment.
    assert cluster.freshet("wait", "f3", "f4").returncode == 0
    assert cluster.json("jobs", "f2")["jobs"][0]["state"] == "failed"
    assert cluster.freshet("submit", "--wait", "--output=/dev/null", "true").stdout == "f5\n"
    with contextlib.closing(sqlite3.connect(database)) as db:
        assert db.execute("SELECT count FROM launches").fetchall() == [(1,)]
        assert db.execute("SELECT nodeset FROM displaced_jobs").fetchall() == [("b",)]


def put_back_into_format_1(path):
    """With the tables and columns of the first release, and the rows that it has now."""
    old = shutil.copy(FIXTURES / "format-1.db", path.with_name("old.db"))
    with contextlib.closing(sqlite3.connect(old)) as db, db:
        db.execute("ATTACH ? AS present", [str(path)])
        for [table] in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            columns = ", ".join(row[1] for row in db.execute(f"PRAGMA main.table_info({table})"))
            db.execute(f"DELETE FROM main.{table}")
            db.execute(f"INSERT INTO main.{table} SELECT {columns} FROM present.{table}")
    os.replace(old, path)


@pytest.mark.parametrize("keeps_database", [True, False])
def test_jobs_run_on_and_wait_on_through_the_migration_from_format_1(queue, keeps_database):
    queue.rehearse()
    queue.submit("--gpus", 1, "--", *COUNTED, *HELD, 7)
    queue.submit("--gpus", 2, "--array", "0-1%1", "--", *COUNTED, "true")
    queue.submit("--after", "f2", "--", *COUNTED, "true")
    queue.read("ran-f1")
    queue.freshet("shutdown")
    database = queue.state_dir / "freshet.db"
    put_back_into_format_1(database)
    put_back_into_format_1(queue.state_dir.with_name(f"{queue.state_dir.name}.journal") / "jobs.db")
    if not keeps_database:
        database.unlink()

    assert (queue.job("f1")["state"], queue.job("f1")["attempts"]) == ("running", 1)
    assert queue.states("f2", "f3") == ["pending" if keeps_database else "failed"] * 3
    assert queue.submit("--gpus", 2, "true") == "f4"
    assert queue.json("why", "f4")["blocked_by"] == "f1"
    queue.let_go()
    assert (queue.wait("f1"), queue.wait("f4")) == (7, 0)
    if keeps_database:
        assert queue.wait("f2", "f3") == 0
        for job in "f1", "f2_0", "f2_1", "f3":
            assert len(queue.read(f"ran-{job}").split()) == 1


def test_the_present_format_has_a_fixture_and_is_what_that_says(queue):
    def schema(path):
        with contextlib.closing(sqlite3.connect(f"file:{path}?immutable=1", uri=True)) as db:
            [(version,)] = db.execute("PRAGMA user_version")
            return version, sorted(db.execute("SELECT name, sql FROM sqlite_master"))

    queue.jobs()
    queue.freshet("shutdown")
    version, tables = schema(queue.state_dir / "freshet.db")
    assert (version, tables) == schema(FIXTURES / f"format-{version}.db"), "add a migration"
