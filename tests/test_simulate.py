"""freshet simulate, on traces small enough to work out by hand."""

import csv
import gzip
import json
import random
import re
import select
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness.paths import FRESHET, ROOT
from harness.wait import wait_for


def swf(jobs, procs=4):
    """Each job is (submit, run, processors, limit)."""
    return f"; MaxProcs: {procs}\n" + "".join(
        f"{number} {submit} -1 {run} {cpus} -1 -1 {cpus} {limit}{' -1' * 9}\n"
        for number, (submit, run, cpus, limit) in enumerate(jobs, 1))


# Job 4 would delay job 3 but not job 2, and job 5 would delay job 2.
SIX = swf([(0, 100, 2, 100), (1, 100, 3, 100), (2, 100, 4, 100), (3, 250, 1, 250),
           (4, 300, 1, 300), (5, 50, 1, 60)])
STARTS = {
    "fcfs": [0, 100, 200, 300, 300, 300],
    "easy": [0, 100, 253, 3, 353, 5],
    "conservative": [0, 100, 200, 300, 300, 5],
    "first-fit": [0, 253, 353, 3, 4, 100],
}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def simulate(trace, *words, status=0):
    Path("trace").write_bytes(trace.encode() if isinstance(trace, str) else trace)
    done = subprocess.run([FRESHET, "simulate", "trace", "--json", *words], capture_output=True)
    assert done.returncode == status, done
    return json.loads(done.stdout)["error"]["message"] if status else json.loads(done.stdout)


def jobs_out(trace, *words):
    simulate(trace, "--jobs-out", "jobs.csv", *words)
    return list(csv.DictReader(Path("jobs.csv").read_text().splitlines()))


def starts(trace, *words):
    return [int(job["start"]) for job in jobs_out(trace, *words)]


def test_the_manuals_example():
    manual = (ROOT / "docs/simulate.md").read_text()
    Path("jobs.csv").write_text(re.search(r"```csv\n(.*?)```", manual, re.S)[1])
    command, output = re.search(r"```console\n\$ freshet (.*?)\n(.*?)```", manual, re.S).groups()
    assert subprocess.check_output([FRESHET, *command.split()], text=True) == output


def test_each_policy_alone_and_all_together():
    together = jobs_out(SIX, "--policy", "all")
    for policy, expected in STARTS.items():
        assert starts(SIX, "--policy", policy) == expected
        assert [int(job["start"]) for job in together if job["policy"] == policy] == expected
    assert Path("jobs.csv").read_text().startswith("id,submit,start,end\n1,0,0,100\n")
    assert starts(SIX, "--depth", "1") == STARTS["fcfs"]


def test_the_figures():
    trace = swf([(10, 100, 4, 40), (20, 2, 2, -1), (30, 60, 5, 60), (30, -1, 1, 60)])
    result = simulate(trace, "--policy", "FCFS", "--policy", "easy,fcfs")
    figures = {"policy": "fcfs", "mean_wait_s": 15, "max_wait_s": 30, "makespan_s": 42,
               "bounded_slowdown": pytest.approx((1 + 3.2) / 2),
               "utilization": pytest.approx(164 / 168), "gpu_utilization": None}
    assert result == {
        **figures, "policies": [figures, {**figures, "policy": "easy"}], "jobs": 2, "skipped": 2,
        "skipped_by_reason": [{"reason": "no-run-time", "count": 1, "first_line": 5},
                              {"reason": "too-large", "count": 1, "first_line": 4}],
        "notes": [], "depth": 1024, "machine": {"nodes": None, "cpus": 4, "gpus": 0}}
    assert simulate(trace, "--procs", "010")["machine"]["cpus"] == 10


def test_fcfs_agrees_with_the_textbook_on_a_random_trace():
    dice = random.Random(1)
    jobs = sorted((dice.randrange(3000), dice.randint(1, 200), dice.randint(1, 8), 200)
                  for _ in range(500))
    free_at, expected = [0] * 32, [0]
    for submit, run, cpus, _ in jobs:
        expected.append(max(submit, expected[-1], free_at[cpus - 1]))
        free_at = sorted(free_at[cpus:] + [expected[-1] + run] * cpus)
    assert starts(swf(jobs, procs=32), "--policy", "fcfs") == expected[1:]


def test_jobs_are_placed_on_nodes_with_their_gpus():
    trace = ("Submit,Elapsed,Timelimit,NNodes,NCPUS,NGPUS\n"
             "0,10,1m,2,2,5\n"  # three GPUs on each node
             "0,10,1m,1,1,2\n"  # two are free, but not on one node
             "0,10,1m,,9,\n"    # five CPUs on each node
             "0,10,1m,1,,\n"    # a whole node
             "0,10,1m,1,1,5\n")
    machine = "--nodes", "2", "--cpus", "8", "--gpus", "4"
    assert starts(trace, *machine) == [0, 10, 0, 10]
    assert simulate(trace, *machine)["gpu_utilization"] == pytest.approx(80 / 160)
    assert "GPUs are ignored" in simulate(trace, "--procs", "16")["notes"][0]


def test_a_job_without_a_limit_is_not_backfilled_ahead_of_a_reservation():
    trace = "Submit,Elapsed,Timelimit,NCPUS\n0,50,1m,1\n1,10,1m,2\n2,10,UNLIMITED,1\n"
    for policy in "easy", "conservative":
        assert starts(trace, "--procs", "2", "--policy", policy) == [0, 50, 60]


def test_gzip_and_lines_that_span_reads():
    trace = swf([(second, 1, 1, 1) for second in range(5000)]).replace("\n", "\r\n") + "x\r\n"
    result = simulate(trace)
    assert (result["jobs"], result["skipped_by_reason"][0]["first_line"]) == (5000, 5002)
    packed = gzip.compress(trace.encode())
    assert simulate(packed) == result
    assert "cut off" in simulate(packed[:-20], status=1)
    assert "damaged" in simulate(packed[:-8] + bytes(8), status=1)


@pytest.mark.parametrize("trace, words, status, cause", [
    (SIX, ["--policy", "sjf"], 2, "first-fit"),
    (SIX, ["--policy", ""], 2, "unknown policy"),
    (SIX, ["--depth", "0"], 2, "--depth"),
    (SIX, ["--procs", "4", "--nodes", "2"], 2, "either"),
    (SIX, ["--nodes", "2"], 2, "--cpus"),
    (SIX, ["--date-order", "ymd"], 2, "dmy"),
    (SIX, ["another"], 2, "one trace"),
    (SIX, ["--plot", "no/plot.svg"], 1, "no/plot.svg"),
    (SIX, ["--jobs-out", "/dev/full"], 1, "No space"),
    (SIX, ["--jobs-out", "./trace"], 1, "the trace itself"),
    (SIX, ["--jobs-out", "a", "--plot", "a"], 1, "same file"),
    (SIX.partition("\n")[2], [], 1, "--procs"),
    (swf([(0, 1, 5, 1)]), [], 1, "1 row: too large for the machine (line 2)"),
    (SIX.encode("utf-16"), [], 1, "UTF-16"),
    (gzip.compress(b"x" * (2 << 20)), [], 1, "longer than the limit"),
], ids=lambda value: value if isinstance(value, str) and len(value) < 25 else "")
def test_refusals_name_the_cause(trace, words, status, cause):
    assert cause in simulate(trace, *words, status=status)
    assert Path("trace").read_bytes() == (trace.encode() if isinstance(trace, str) else trace)


def test_date_order_settles_what_is_ambiguous():
    trace = "Submit,Elapsed,NCPUS\n01/02/1970,1,1\n"
    assert starts(trace, "--procs", "1", "--date-order", "mdy") == [86400]
    assert starts(trace, "--procs", "1", "--date-order", "dmy") == [31 * 86400]


def test_ids_stay_text():
    trace = 'JobID|Submit|Elapsed|NCPUS\n=1+1|0|1|1\na,"b\x1b|0|1|1\n7_2|0|1|1\n'
    assert [job["id"] for job in jobs_out(trace, "--procs", "1")] == ["'=1+1", 'a,"b ', "7_2"]


def test_the_plot_shows_use_and_queue_length():
    Path("<a&b>").write_text(swf([(0, 110, 4, 110), (0, 110, 2, 110)]))
    subprocess.run([FRESHET, "simulate", "<a&b>", "--plot", "plot.svg", "--policy", "fcfs,easy"],
                   check=True)
    svg = ElementTree.parse("plot.svg").getroot()
    assert {"<a&b>: 2 jobs on 4 processors", "fcfs", "easy"} <= set(svg.itertext())
    use, waiting = ([float(point.split(",")[1]) for point in line.get("points").split()]
                    for line in svg.findall("{*}polyline[@class='easy']"))

    def heights_of(tick):
        return [float(text.get("y")) - 4 for text in svg.findall("{*}text[@text-anchor='end']")
                if text.text == tick]

    assert use == heights_of("100") * 110 + heights_of("50") * 110
    assert waiting == heights_of("1") * 110 + heights_of("0")[1:] * 110


def test_a_long_run_shows_progress_beside_its_json():
    with subprocess.Popen([FRESHET, "simulate", "-", "--json"], stdin=subprocess.PIPE, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdin.write(SIX)

        def feed_until_it_speaks():
            process.stdin.write(f";{' ' * 70_000}\n")
            return select.select([process.stderr], [], [], 0)[0]

        wait_for(feed_until_it_speaks)
        output, progress = process.communicate()
    assert progress.startswith("reading: 6 jobs\n") and json.loads(output)["jobs"] == 6
