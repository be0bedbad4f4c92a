"""`freshet cost` on real Slurm."""

import csv
import getpass
import json
import sqlite3
import time
from decimal import Decimal

import pytest

from harness.cluster import nodeset, pool
from harness.scenes import (FIRST, QUICK_PASSES, SECOND, UNTIL_FINISHED, finish, instance_of,
                            let_passes_go_by)
from harness.wait import wait_for

A_UNIT_A_SECOND = 3600
NASTY = "=cmd|<b>\x1b[2J,\"x\"\nnext"


def cost(cluster, *words):
    report = json.loads(cluster.freshet("cost", "--json", *words).stdout, parse_float=Decimal)
    assert sum(row["cost"] for row in report["rows"]) == report["total"]
    return {row["key"]: row for row in report["rows"]}, report


def seconds_run(cluster, job):
    times = cluster.slurm.run("env", "SLURM_TIME_FORMAT=%s", "squeue", "-h", "--states=all",
                              "-j", job, "-O", "StartTime,EndTime")
    start, end = map(int, times.split())
    return max(end - start, 1)


def final_rows(cluster, job):
    """A job pays for a second at least, so its cost can still grow after it has ended."""
    def look():
        report = cost(cluster, "--by=job")[1]
        rows = [row for row in report["rows"] if row["key"] == str(job) and not report["stale"]]
        return rows, report["total"]

    def stand_still():
        (rows, total), (later_rows, later_total) = look(), look()
        return later_total > total and later_rows == rows and rows

    return wait_for(stand_still, f"the cost of job {job} to stand still while its node's grows")


def test_jobs_share_the_cost_of_their_node(cluster, user):
    slurm = cluster.slurm
    user.be_a_stranger_to_the_daemon()
    cluster.start({"a": nodeset("a-1", pool(FIRST, price=A_UNIT_A_SECOND), cpus=4),
                   "b": nodeset("b-1", pool(SECOND))}, slurm_conf="PrivateData=cloud,jobs\n")
    with slurm.one_resume_call():
        small = slurm.submit("-Ca", "-c1", "-Abio", f"-J{NASTY}", script=UNTIL_FINISHED)
        large = slurm.submit("-Ca", "-c3", "-Achem", script=UNTIL_FINISHED)
        unpriced = slurm.submit("-Cb")
    slurm.wait_for_job(small, "RUNNING")
    slurm.wait_for_job(large, "RUNNING")
    together = int(time.time()) + 1
    window = [time.strftime(f"--{option}=%FT%TZ", time.gmtime(moment))
              for option, moment in (("since", together), ("until", together + 2))]
    wait_for(lambda: cost(cluster, *window)[1]["total"] == 2, "the whole window to be charged")
    cluster.restart_daemon()
    finish(cluster, small, large, unpriced)
    # It starts and ends between two of the daemon's looks at Slurm.
    brief = slurm.submit("-Ca", script="sleep 1")
    slurm.wait_for_job(brief, "COMPLETED")
    final_rows(cluster, brief)

    rows, report = cost(cluster, "--by=job")
    assert rows[str(unpriced)]["cost"] == 0 < rows.pop(str(unpriced))["core_hours"]
    assert set(rows) - {"(booting)"} == {str(small), str(large), str(brief), "(idle)"}
    assert rows[str(small)]["name"] == NASTY
    assert 0 < rows[str(brief)]["cost"] <= seconds_run(cluster, brief)
    assert (report["unpriced_instances"], report["stale"]) == (1, False)

    shared, _ = cost(cluster, "--by=job", "--share-overhead")
    assert not {"(booting)", "(idle)"} & set(shared)
    assert shared[str(large)]["booting"] > shared[str(small)]["booting"] > 0

    rows, _ = cost(cluster, "--by=account", *window)
    assert {key: row["cost"] for key, row in rows.items()} == {"bio": 0.5, "chem": 1.5}
    rows, _ = cost(cluster, *window)
    assert (rows["a"]["running"], rows["a"]["idle"]) == (2, 0)
    hidden = json.loads(user.freshet("cost", "--json", "--by=job", *window).stdout)
    assert [(row["key"], row["name"], row["cost"]) for row in hidden["rows"]] == [
        ("(others)", None, 2)]

    table = cluster.freshet("cost", "--by=job", *window).stdout
    assert "\x1b" not in table and "estimates from the configured prices" in table
    sheet = list(csv.DictReader(cluster.freshet("cost", "--by=job", "--csv", *window)
                                .stdout.splitlines()))
    assert list(sheet[0]) == ["job", "name", "user", "account", "cost"]
    assert [row["cost"] for row in sheet] == ["1.500000", "0.500000"]
    assert sheet[1]["name"].startswith("'=cmd|<b>") and sheet[1]["name"].endswith(',"x" next')

    slurm.wrap("squeue", "exit 1")
    rows, report = cost(cluster, "--by=user")
    assert report["stale"] and getpass.getuser() in rows


@pytest.mark.newer_slurm
def test_gpus_count_without_slurmdbd(cluster):
    """Each job shares its nodes with one that has an eighth of the CPUs and no GPU."""
    slurm = cluster.slurm
    slurm.fake_gpus({"NodeName=a-[1-7] Type=a10": 4})
    cluster.start({"a": nodeset("a-[1-7]", pool(FIRST, price=A_UNIT_A_SECOND), cpus=8, gpus=4,
                                gpu_type="a10")})
    cases = [(["-wa-1", "--gres=gpu:4"], 8 / 9),
             (["-wa-2", "--gres=gpu"], 2 / 3),
             (["-wa-[3-4]", "--gpus=a10:4"], 2 * 4 / 5),
             (["-wa-5", "--gpus-per-node=a10:3"], 6 / 7),
             (["-wa-6", "-N1", "-n2", "--gpus-per-task=2"], 8 / 9),
             (["-wa-7", "-N1", "-n2", "--sockets-per-node=2", "--gpus-per-socket=1"], 4 / 5)]
    with slurm.one_resume_call():
        jobs = [slurm.submit(*options, script=UNTIL_FINISHED) for options, _ in cases]
        beside = slurm.submit("-N7", script=UNTIL_FINISHED)
    for job in *jobs, beside:
        slurm.wait_for_job(job, "RUNNING")
    together = int(time.time()) + 1
    window = [time.strftime(f"--{option}=%FT%TZ", time.gmtime(moment))
              for option, moment in (("since", together), ("until", together + 1))]
    wait_for(lambda: cost(cluster, *window)[1]["total"] == 7, "the whole second to be charged")
    rows, _ = cost(cluster, "--by=job", *window)
    assert [float(rows[str(job)]["cost"]) for job in jobs] == pytest.approx(
        [share for _, share in cases], abs=0.001)


def test_a_job_pays_neither_for_a_boot_nor_after_its_requeue(cluster):
    slurm = cluster.slurm
    cluster.machines.boot_on_launch = False
    cluster.start({"a": nodeset("a-1", pool(FIRST, price=A_UNIT_A_SECOND), cpus=4)},
                  reconcile=QUICK_PASSES)
    slurm.submit()
    booting = instance_of(cluster, "a-1")
    let_passes_go_by(cluster, 1)
    # Slurm dates these two from their allocation, as they join a node that is booting already.
    cancelled = slurm.submit()
    requeued = slurm.submit("--time=60", script=f"trap '' TERM; {UNTIL_FINISHED}")
    slurm.wait_for_job(requeued, "CONFIGURING")
    let_passes_go_by(cluster, 2)
    slurm.run("scancel", cancelled)
    rows, _ = cost(cluster, "--by=job")
    assert set(rows) == {"(booting)"}

    cluster.machines.boot(booting)
    slurm.wait_for_job(requeued, "RUNNING")
    let_passes_go_by(cluster, 1)
    later, _ = cost(cluster, "--by=job")
    assert later["(booting)"]["cost"] >= rows["(booting)"]["cost"] and str(requeued) in later

    # While it is being killed, Slurm shows the times at which its next run might start and end.
    slurm.run("scontrol", "requeue", requeued)
    rows, _ = cost(cluster, "--by=job")
    let_passes_go_by(cluster, 1)
    later, _ = cost(cluster, "--by=job")
    assert slurm.job(requeued).state == "COMPLETING"
    assert later[str(requeued)]["cost"] == rows[str(requeued)]["cost"]
    finish(cluster)


def test_a_number_that_slurm_uses_again_is_another_job(cluster):
    slurm = cluster.slurm
    cluster.start({"a": nodeset("a-1", pool(FIRST, price=A_UNIT_A_SECOND))})

    def rows_after_a_run():
        slurm.wait_for_job(1, "COMPLETED")
        return final_rows(cluster, 1)

    assert slurm.submit() == 1
    [first] = rows_after_a_run()
    slurm.run("scontrol", "requeue", 1)
    slurm.update("JobId=1", "StartTime=now")
    [both] = rows_after_a_run()
    assert both["cost"] > first["cost"] and both["started"] == first["started"]

    slurm.stop_controller()
    for state in (cluster.folder / "controller").glob("job_state*"):
        state.unlink()
    slurm.start_controller()
    assert slurm.submit() == 1
    rows = rows_after_a_run()
    assert len(rows) == 2 and both in rows


def test_a_long_history_adds_up_in_each_form(cluster):
    cluster.start({"a": nodeset("a-1", pool(FIRST, price=1))})
    cluster.stop_daemon()
    start_ms = int(time.time() - 2 * 86400) * 1000
    with sqlite3.connect(cluster.state_dir / "freshet.db") as db:
        db.executemany(
            "INSERT INTO instances (cloud, id, nodeset, state, launched_ms, ready_ms, ended_ms,"
            " price_micros) VALUES ('aws', ?, ?, 4, ?, 0, ?, 333333)",
            [(f"i-{n}", f"set{n % 7}", start_ms, start_ms + 3600000) for n in range(3000)])
    db.close()
    cluster.start_daemon()

    rows, report = cost(cluster, "--since=3d")
    assert len(rows) == 7 and report["total"] == report["discarded"] == Decimal("999.999")
    *lines, total, _ = cluster.freshet("cost", "--since=3d").stdout.splitlines()[1:]
    assert sum(Decimal(line.split()[-1]) for line in lines) == Decimal(total.split()[-1]) == 1000
    assert cost(cluster, "--since=1d")[1]["total"] == 0
    assert not report["before_history"]
    assert "No history is kept" in cluster.freshet("cost", "--since=401d").stdout


def test_a_charge_back_adds_up(cluster, user):
    user.be_a_stranger_to_the_daemon()
    cluster.start({"a": nodeset("a-1", pool(FIRST, price=1))},
                  slurm_conf="PrivateData=cloud,jobs\n")
    cluster.stop_daemon()
    start_s = int(time.time() - 2 * 86400)

    def at(minute):
        return (start_s + 60 * minute) * 1000

    def option(name, minute):
        return time.strftime(f"--{name}=%FT%TZ", time.gmtime(at(minute) // 1000))

    with sqlite3.connect(cluster.state_dir / "freshet.db") as db:
        db.executemany(
            "INSERT INTO instances (cloud, id, nodeset, state, for_job, launched_ms, ready_ms,"
            " ended_ms, price_micros) VALUES ('aws', ?, 'a', 4, ?, ?, ?, ?, ?)",
            [("alone", 1, at(0), at(3), at(73), 6000000),
             ("shared", 1, at(0), at(1), at(9), 777777),
             ("static", 0, at(0), at(2), at(60), 600000), ("failed", 1, at(0), 0, at(5), 600000)])
        db.executemany(
            "INSERT INTO uses (cloud, instance, job_id, slurm_start_s, label, user, account, uid,"
            " share, start_ms, end_ms, idle_s)"
            " VALUES ('aws', ?1, ?2, 1, ?2, ?3, ?3, 7, ?4, ?5, ?6, ?7)",
            [("alone", 1, "bio", 1, at(3), at(63), 600), ("static", 4, "art", 1, at(9), at(19), 0),
             ("shared", 2, "chem", 1, at(1), at(4), 600),
             ("shared", 3, "math", 2, at(1), at(4), 600)])
    db.close()
    cluster.start_daemon()

    words = ["--by=account", "--share-overhead", option("since", 0)]
    rows, report = cost(cluster, *words)
    assert report["total"] == cost(cluster, option("since", 0))[1]["total"]
    assert {key: float(row["cost"]) for key, row in rows.items()} == pytest.approx(
        {"bio": 7.3, "chem": 0.038889, "math": 0.077778, "art": 0.1, "(booting)": 0.02,
         "(idle)": 0.48, "(discarded)": 0.05}, abs=3e-6)
    early, _ = cost(cluster, *words, option("until", 6))
    late, _ = cost(cluster, *words[:2], option("since", 6))
    for key, row in rows.items():
        assert sum(each[key]["cost"] for each in (early, late) if key in each) == row["cost"]
    assert cost(cluster, "--by=job", *words[1:])[0]["1"]["idle"] == 1

    first, *sheet = csv.DictReader(cluster.freshet("cost", "--csv", *words).stdout.splitlines())
    assert first == {"account": "bio", "booting": "0.300000", "running": "6.000000",
                     "idle": "1.000000", "discarded": "0.000000", "cost": "7.300000"}
    assert sum(Decimal(row["cost"]) for row in (first, *sheet)) == report["total"]
    *lines, total, _ = cluster.freshet("cost", *words).stdout.splitlines()[1:]
    assert sum(Decimal(line.split()[-1]) for line in lines) == Decimal(total.split()[-1])
    hidden = json.loads(user.freshet("cost", "--json", *words).stdout, parse_float=Decimal)
    assert [row["key"] for row in hidden["rows"]] == [
        "(others)", "(idle)", "(discarded)", "(booting)"]
    assert hidden["total"] == report["total"]

    words[1] = "--share-all"
    for by in "job", "user", "account":
        rows, whole = cost(cluster, f"--by={by}", *words[1:])
        assert len(rows) == 4 and whole["total"] == report["total"]
    assert float(rows["bio"]["cost"]) == pytest.approx(7.3 * 8.066667 / 7.516667, abs=1e-5)
    [others] = json.loads(user.freshet("cost", "--json", *words).stdout,
                          parse_float=Decimal)["rows"]
    assert others["cost"] == report["total"]
    with sqlite3.connect(cluster.state_dir / "freshet.db") as db:
        db.execute("DELETE FROM uses")
    db.close()
    assert set(cost(cluster, *words)[0]) == {"(booting)", "(idle)", "(discarded)"}


@pytest.mark.parametrize("words, complaint", [
    (["--share-overhead"], "--share-overhead needs --by job, user or account"),
    (["--by=colour"], "--by needs job, user, account or nodeset"),
    (["--since=yesterday"], "--since needs a time"),
    (["--since=7"], "--since needs a time"),
    (["--until=2026-02-30"], "--until needs a time"),
    (["--since=2026-02", "--until=2026-01-31T23:59"], "--until is before --since"),
])
def test_wrong_usage(cluster, words, complaint):
    refusal = cluster.freshet("cost", *words, check=False)
    assert refusal.returncode == 2 and complaint in refusal.stderr
