"""A database of each released format opens whole. Never change or remove one of those fixtures."""

import contextlib
import json
import os
import shutil
import sqlite3
import time

import pytest

from harness.formats import FIXTURES, answers, configure

SAVED = sorted(FIXTURES.glob("format-*.db"))
DURATIONS = {("submissions", "time_ms")}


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
    # The job that ran is lost, as after a reboot. The next has its arguments and environment.
    assert cluster.freshet("wait", "f3", "f4").returncode == 0
    assert cluster.json("jobs", "f2")["jobs"][0]["state"] == "failed"
    assert cluster.freshet("submit", "--wait", "--output=/dev/null", "true").stdout == "f5\n"
    with contextlib.closing(sqlite3.connect(database)) as db:
        assert db.execute("SELECT count FROM launches").fetchall() == [(1,)]
        assert db.execute("SELECT nodeset FROM displaced_jobs").fetchall() == [("b",)]


def test_the_present_format_has_a_fixture_and_is_what_that_says(queue):
    def schema(path):
        with contextlib.closing(sqlite3.connect(f"file:{path}?immutable=1", uri=True)) as db:
            [(version,)] = db.execute("PRAGMA user_version")
            return version, sorted(db.execute("SELECT name, sql FROM sqlite_master"))

    queue.jobs()
    queue.freshet("shutdown")
    version, tables = schema(queue.state_dir / "freshet.db")
    assert (version, tables) == schema(FIXTURES / f"format-{version}.db"), "add a migration"
