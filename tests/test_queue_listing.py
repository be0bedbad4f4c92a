"""What `freshet jobs` and `freshet cost` show of a local queue."""

import csv
import fcntl
import os
import re
import struct
import subprocess
import termios
import time
import unicodedata

import pytest

from harness.socket_client import Connection
from harness.wait import wait_for
from test_queue_users import ANN, BOB, be, share

HOUR_MS = 3_600_000


def lines(queue, *words, **screen):
    env = {"LINES": "", "COLUMNS": "", **{name: str(size) for name, size in screen.items()}}
    return queue.freshet("jobs", *words, env=env).stdout.splitlines()


def on_terminal(queue, rows, columns):
    ours, theirs = os.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
    subprocess.run([queue.programs / "freshet", "jobs"], stdout=theirs, check=True, timeout=120,
                   env={**queue.env, "LINES": "", "COLUMNS": ""})
    os.write(theirs, b"\0")
    shown = b""
    while not shown.endswith(b"\0"):
        shown += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    return shown[:-1].decode().splitlines()


def width(line):
    return sum(1 + (unicodedata.east_asian_width(letter) == "W") for letter in line)


def sent(queue, **request):
    """The jobs that the daemon itself sends."""
    with Connection(queue.state_dir) as connection:
        connection.send({"request": "jobs", **request})
        items = []
        while "item" in (line := connection.line()):
            items.append(line["item"]["id"])
        assert "result" in line
        return items


def test_each_waiting_job_has_the_place_and_cause_that_why_gives(queue):
    queue.rehearse(gpus=4, per_user={"gpus": 3}, policy="fcfs")
    first = queue.hold("--gpus", 2, "-n", 3, "-e", "errors-%j")
    queue.hold("--gpus", 2, "--array", "1-3%2")
    queue.hold("--after", first)
    queue.hold("--cpus", 2, "--priority", 5)
    queue.hold("--cpus", 4)
    running, *waiting = queue.jobs()

    assert (running["place"], running["reason"], running["attempts"]) == (None, None, 1)
    assert (running["error"], running["directory"], running["command"][0]) == (
        str(queue.folder / "errors-f1"), str(queue.folder), "sh")
    assert running["needs"]["tasks"] == 3
    assert [job["place"] for job in waiting] == [2, 3, None, None, 1, 4]
    for job in waiting:
        why = queue.json("why", job["id"])
        assert (job["place"], job["reason"]["cause"]) == (why["place"], why["cause"])
        assert job["reason"]["text"] in why["summary"]
    assert queue.job("f4")["reason"]["text"] == "waits for 2 CPUs"


def test_the_daemon_sends_only_the_jobs_that_are_asked_for(queue):
    queue.rehearse(cores=2)
    queue.wait(queue.submit("--name", "it's old", "true"))
    queue.wait(queue.submit("--name", "new", "--array", "1-2", "--wrap", "exit $FRESHET_TASK_ID"))
    queue.hold("--name", "new", "--cpus", 2, "--array", "1-600")
    queue.sql("UPDATE tasks SET ended_ms = ended_ms - ? WHERE id = 1", 2 * HOUR_MS)
    array = [f"f3_{task}" for task in range(1, 601)]
    user = queue.job("f1")["user"]

    for words, request, wanted in [
            (["-s", "running,completed"], {"states": ["running", "completed"]}, ["f1", "f3_1"]),
            (["--name", "it's old"], {"names": ["it's old"]}, ["f1"]),
            (["--name", "new"], {"names": ["new"]}, ["f2_1", "f2_2", *array]),
            (["-u", "someone"], {"users": ["someone"]}, []),
            (["-u", user, "f3", "-s", "pending"],
             {"users": [user], "jobs": "f3", "states": ["pending"]}, array[1:]),
            (["--since", "1h"], {"since_ms": int(time.time() * 1000) - HOUR_MS},
             ["f2_1", "f2_2", *array])]:
        assert sent(queue, **request) == [job["id"] for job in queue.jobs(*words)] == wanted
    assert [job["place"] for job in queue.jobs("-s", "pending")] == list(range(1, 600))
    assert "--since needs a time" in queue.freshet("jobs", "--since=soon", check=False).stderr


def test_arrays_are_folded_unless_they_are_named_or_all_is_asked_for(queue):
    queue.rehearse()
    queue.wait(queue.submit("--array", "1-5,9", "--wrap", "exit $((FRESHET_TASK_ID == 4))"))
    queue.hold("--gpus", 2, "--mem", "1536", "--time", "2h", "--array", "0-200:2", "-J", "sweep")

    _, completed, failed, running, waiting = lines(queue)
    assert re.match(r"f1_\[1-3,5,9\] +\S+ +5 completed ", completed)
    assert re.match(r"f1_4 +\S+ +failed +1 .* RAM [\d.]+M", failed)
    assert re.match(r"f2_0 .* running .*s/2h +2gpu,1.5G +sweep +on \S+:gpu0,1$", running)
    assert re.match(r"f2_\[2,4,[\d,]+\.\.\.\] .* 100 pending +- +1 .* waits for 2 GPUs$", waiting)
    assert len(lines(queue, "f1")) == 1 + 6
    assert len(lines(queue, "f2", LINES=24)) == 1 + 2
    assert len(lines(queue, "--all", LINES=24)) == 1 + len(queue.jobs()) == 1 + 107


def test_the_list_fits_the_screen_and_says_what_it_leaves_out(queue):
    queue.rehearse()
    for _ in range(12):
        queue.submit("--wait", "-J", "長い名前" * 9, "true")
    for _ in range(12):
        queue.hold("--gpus", 2, "--cpus", 4, "--mem", "100M", "-t", "1d")
    queue.hold("--gpus", 1, "--priority", 1)

    shown = on_terminal(queue, 12, 80)
    assert len(shown) == len(lines(queue, LINES=12)) == 11
    assert [line.split()[0] for line in shown[1:-1]] == [
        "f9", "f10", "f11", "f12", "f13", "f14", "f15", "f16", "f25"]
    assert "#1 for 1 GPU" in shown[-2] and max(map(width, shown)) <= 80
    assert shown[-1] == "Not shown without --all: 8 pending, 8 ended."
    for columns in 1, 20, 61, 100:
        assert max(map(width, lines(queue, COLUMNS=columns))) <= columns
    assert len(lines(queue)) == 1 + 25 and "長い名前" * 9 in lines(queue)[1]


def test_sizes_come_back_as_they_were_written_and_a_far_start_has_its_date(queue):
    queue.rehearse()
    refusal = queue.freshet("submit", "--mem", "900G", "true", check=False).stderr
    assert "needs 900G of memory on a node, and the most that any node has is 32G" in refusal
    queue.hold("--mem", "20001M", "--time", "4d")
    said = queue.freshet("why", queue.hold("--mem", "16G")).stdout
    assert "waits for 16G of memory; the most that any node has free is 12.4G" in said
    assert re.search(r"Expected start: +\d{4}-\d\d-\d\d at \d\d:\d\d \(in (3d23h|4d)\)", said)


def hours(queue, *words, **options):
    report = queue.json("cost", *words, **options)
    return {row["key"]: (row["gpu_hours"], row["core_hours"]) for row in report["rows"]}


def test_cost_counts_the_hours_that_jobs_held(queue):
    queue.rehearse()
    queue.submit("--wait", "--gpus", 2, "--cpus", 3, "true")
    queue.submit("--wait", "--exclusive", "--array", "1-2", "true")
    user = queue.job("f1")["user"]
    queue.freshet("shutdown")
    noon_ms = (int(time.time()) // 86400 - 20) * 24 * HOUR_MS + 12 * HOUR_MS
    queue.sql("UPDATE runs SET started_ms = ?, ended_ms = ?", noon_ms, noon_ms + 2 * HOUR_MS)
    queue.sql("DELETE FROM tasks")
    one = time.strftime("%Y-%m-%dT%H:%M", time.gmtime(noon_ms / 1000 + 3600))

    assert hours(queue, "--by=job", "--since=30d") == {"f1": (4, 6), "f2_1": (0, 8), "f2_2": (0, 8)}
    assert hours(queue, "--by=user", f"--since={one}") == {user: (2, 11)}
    assert hours(queue, "--by=user", "--since=30d", f"--until={one}") == {user: (2, 11)}
    table = queue.freshet("cost", "--by=user", "--since=30d").stdout.splitlines()
    assert [line.split() for line in table[:2]] == [["USER", "GPU-HOURS", "CORE-HOURS"],
                                                    [user, "4.00", "22.00"]]
    sheet = queue.freshet("cost", "--by=user", "--since=30d", "--csv").stdout.splitlines()
    assert [row["gpu_hours"] for row in csv.DictReader(sheet)] == ["4.000000"]
    assert "--by user gives GPU-hours" in queue.freshet("cost").stdout

    queue.hold("--gpus", 1, "--cpus", 2)
    gpu_hours, core_hours = wait_for(lambda: (held := hours(queue, "--by=user", "--since=1d"))
                                     and held[user][0] > 0.0001 and held[user])
    assert core_hours == pytest.approx(2 * gpu_hours, abs=2e-6)


def test_a_long_record_of_runs_adds_up(queue):
    queue.submit("--wait", "true")
    start_ms = int(time.time() * 1000) - 5 * HOUR_MS
    queue.sql("WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 3000)"
              " INSERT INTO runs (ended_ms, id, task, attempt, started_ms, user, cores, milligpus)"
              " SELECT ?, 9, i / 2, i % 2, ?, 'u' || (i % 3), 1, 250 FROM n",
              start_ms + HOUR_MS, start_ms)
    assert hours(queue, "--by=user", "--since=1d", "--until=1h") == {
        f"u{n}": (250, 1000) for n in range(3)}


def test_users_see_their_own_jobs_first_and_only_their_own_commands(queue):
    if not share(queue):
        return
    for _ in range(5):
        queue.hold("--gpus", 2, **be(ANN))
    own = queue.hold("--gpus", 1, **be(BOB))
    jobs = queue.json("jobs", **be(BOB))["jobs"]
    assert [job["id"] for job in jobs if job["command"]] == [own]
    assert not [job for job in queue.jobs() if job["command"]]
    shown = queue.freshet("jobs", env={"LINES": "5", "COLUMNS": "60"}, **be(BOB)).stdout
    assert [line.split()[:2] for line in shown.splitlines()[1:3]] == [["f1", str(ANN)],
                                                                      [own, str(BOB)]]
    assert list(hours(queue, "--by=user", **be(BOB))) == [str(ANN)]


def test_a_shared_gpu_counts_by_its_part_and_a_retry_counts_too(queue):
    queue.rehearse(inventory=[{"hosts": "node", "cpus": 4, "gpu_memory": "80G"}])
    queue.wait(queue.submit("--gpu-mem", "20G", "--retries", 1, "false"))
    start_ms = int(time.time() * 1000) - 5 * HOUR_MS
    queue.sql("UPDATE runs SET started_ms = ?, ended_ms = ?", start_ms, start_ms + HOUR_MS)
    assert hours(queue, "--by=job", "--since=1d") == {"f1": (0.5, 2)}
    assert " 1gpu:20G " in lines(queue)[1] and "attempt 2" in lines(queue)[1]
