"""freshet simulate --cloud: its inputs, and what it prints."""

import csv
import json
import re
import sqlite3
import subprocess
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness.cluster import nodeset, pool
from harness.paths import FRESHET, ROOT
from harness.scenes import (FIRST, QUICK_BREAKER, QUICK_PASSES, UNTIL_FINISHED, finish,
                            wait_for_event)

CONFIG = """\
cluster: lab
slurm: {conf: slurm.conf}
clouds:
  aws: {provider: ec2, region: us-east-1, pool_defaults: {template: node}}
nodesets:
  gpu:
    nodes: gpu-[1-4]
    cpus: 8
    memory: 32G
    gpus: 4
    gpu_type: a10g
    partition: gpu
    pools: [{cloud: aws, type: g5.12xlarge, price: 6}]
"""
TWO_NODESETS = CONFIG + """\
  cpu:
    max: 2
    cpus: 4
    memory: 8G
    features: [fast]
    partition: cpu
    pools: [{cloud: aws, type: c5.xlarge, market: spot, price: 1},
            {cloud: aws, type: c5.xlarge, name: sure, price: 2}]
"""
ONE_JOB = "JobID,Submit,Elapsed,Timelimit,NCPUS\n1,2024-03-04 09:00,1h,2h,8\n"
CPU_JOB = "JobID,Submit,Elapsed,Timelimit,NCPUS,Partition\n1,2024-03-04 09:00,1h,2h,4,cpu\n"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(trace, *words, config=CONFIG, status=0):
    Path("freshet.yaml").write_text(config)
    Path("trace").write_text(trace)
    done = subprocess.run([FRESHET, "simulate", "trace", "--cloud", "--config=freshet.yaml",
                           *words], capture_output=True, text=True)
    assert done.returncode == status, done
    return done.stdout


def replay(trace, *words, **options):
    answer = json.loads(run(trace, "--json", *words, **options))
    return answer["error"]["message"] if "error" in answer else answer


def figures(answer, name):
    return [each[name] for each in answer["runs"]]


def noted(answer, text):
    return any(text in note for note in answer["notes"])


def sheet(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_an_hour_at_six_costs_seven_thirty():
    answer = replay(ONE_JOB, "--boot", "3m")
    [only] = answer["runs"]
    assert only == {
        "settings": {}, "cost": pytest.approx(7.30, abs=0.03),
        "cost_booting": pytest.approx(0.3, abs=0.01), "cost_running": pytest.approx(6, abs=0.01),
        "cost_idle": pytest.approx(1, abs=0.03), "instances": 1,
        "mean_wait_s": pytest.approx(180, abs=5), "p95_wait_s": only["mean_wait_s"], "requeues": 0,
        "jobs_run": 1, "never_ran": [], "real_waits": None}
    assert noted(answer, "no job gives its memory") and not noted(answer, "--boot")


def test_the_manuals_examples(monkeypatch):
    manual = (ROOT / "docs/what-if.md").read_text()
    monkeypatch.setenv("FRESHET_CONFIG", "freshet.yaml")
    monkeypatch.setenv("SLURM_CONF", "absent")
    Path("freshet.yaml").write_text(re.search(r"```yaml\n(.*?)```", manual, re.S)[1])
    jobs, stockouts = re.findall(r"```csv\n(.*?)```", manual, re.S)
    Path("jobs.csv").write_text(jobs)
    Path("stockouts.csv").write_text(stockouts)
    examples = re.findall(r"```console\n\$ freshet (.*?)\n(.*?)```", manual, re.S)
    assert len(examples) >= 2
    for command, output in examples:
        assert subprocess.check_output([FRESHET, *command.split()], text=True) == output


def test_each_combination_gets_a_run():
    answer = replay(ONE_JOB, "--vary", "nodesets.*.idle=5m, 20m", "--vary", "boot=1m,6m",
                    "--vary", "nodesets.gpu.pools.aws-g5.12xlarge-on-demand.price=60",
                    "--vary", "breaker.cooldown=1m")
    assert [list(each.values())[:2] for each in figures(answer, "settings")] == [
        ["5m", "1m"], ["5m", "6m"], ["20m", "1m"], ["20m", "6m"]]
    assert figures(answer, "cost") == pytest.approx([66, 71, 81, 86], abs=0.3)
    assert not noted(answer, "no difference")

    answer = replay(CPU_JOB, "--vary", "nodesets.cpu.pools[0].market=spot,[spot,on-demand]",
                    "--vary", "nodesets.cpu.pools.sure.price=2,3", "--boot=6m", "--boot=cpu=1m",
                    config=TWO_NODESETS)
    assert figures(answer, "mean_wait_s") == pytest.approx([60] * 4, abs=5)
    assert noted(answer, "nodesets.cpu.pools.sure.price made no difference")


def test_rows_that_ran_less_say_so():
    trace = ("JobID,Submit,Start,Elapsed,NNodes\n"
             "=a,0,100,10m,1\nb,0,,10m,1\nwide,5000,5400,10m,2\n")
    words = "--vary", "nodesets.gpu.max=1,2", "--vary", "budget.per_hour=none,99"
    answer = replay(trace, *words, "--jobs-out", "jobs.csv", "--plot", "plot.svg")
    assert figures(answer, "jobs_run") == [2, 2, 3, 3]
    assert figures(answer, "never_ran")[1:3] == [
        [{"reason": "too-large", "count": 1, "first_job": "wide", "first_line": 4}], []]
    real = figures(answer, "real_waits")
    assert [(each["jobs"], each["mean_wait_s"], each["p95_wait_s"]) for each in real[1:3]] == [
        (1, 100, 100), (2, 250, 400)]
    assert real[0]["replay_mean_wait_s"] < 190 < 400 < answer["runs"][0]["mean_wait_s"]
    assert noted(answer, "only because it ran less")

    jobs = sheet("jobs.csv")
    assert len(jobs) == 12 and (jobs[0]["id"], jobs[1]["real_start"]) == ("'=a", "")
    assert int(jobs[0]["end"]) - int(jobs[0]["start"]) == 600
    assert jobs[5] == {"id": "wide", "submit": "5000", "start": "", "end": "", "real_start": "5400",
                       "nodesets.gpu.max": "1", "budget.per_hour": "99"}

    svg = ElementTree.parse("plot.svg").getroot()
    points = {each.findtext("{*}title"): each for each in svg.findall("{*}circle")}
    assert len(points) == 4 and set(points) <= {each.text for each in svg.findall("{*}text")}
    few, many = points["max=1, per_hour=99"], points["max=2, per_hour=99"]
    assert float(few.get("cx")) > float(many.get("cx")) and few.get("fill") != many.get("fill")
    assert float(few.get("cy")) > float(many.get("cy"))

    table = run(trace, *words)
    assert "1 job never ran in 2 rows with max=1: " in table and "2 of 3" in table


def test_the_plots_labels_stay_text():
    run(ONE_JOB, "--vary", "nodesets.gpu.idle=1m #<b>&", "--plot", "plot.svg")
    assert "idle=1m #<b>&" in set(ElementTree.parse("plot.svg").getroot().itertext())


def test_jobs_bring_their_partition_memory_gpus_and_features():
    trace = ("JobID|Submit|Elapsed|Partition|Constraints|AllocTRES\n"
             "fits|0|60|gpu||cpu=1,gres/gpu:a10g=4,mem=32G,node=1\n"
             "fast|0|60|cpu|fast|cpu=1,node=1\n"
             "memory|0|60|cpu||cpu=1,mem=9G,node=1\n"
             "type|0|60|gpu||cpu=1,gres/gpu:h100=1,node=1\n"
             "feature|0|60|gpu|fast|cpu=1,node=1\n"
             "ours|0|60|basement||cpu=1,node=1\n")

    def started(*words, config=TWO_NODESETS):
        answer = replay(trace, "--jobs-out", "jobs.csv", *words, config=config)
        return [job["id"] for job in sheet("jobs.csv") if job["start"]], answer

    ids, answer = started()
    assert ids == ["fits", "fast"] and noted(answer, "basement; such jobs are not run")
    assert [(each["reason"], each["count"]) for each in answer["runs"][0]["never_ran"]] == [
        ("partition", 1), ("too-large", 3)]
    assert started("--any-partition")[0] == ["fits", "fast", "ours"]
    ids, answer = started(config=CONFIG.replace("partition: gpu", "").replace("gpu_type: a10g", ""))
    assert ids == ["fits", "memory", "type", "ours"]
    assert noted(answer, "go to the default one") and noted(answer, "GPU types are ignored")


def test_stockouts_choose_their_pools():
    def with_stockouts(text, *words, status=0):
        Path("out.csv").write_text(text)
        return replay(CPU_JOB, "--stockouts", "out.csv", *words, config=TWO_NODESETS, status=status)

    morning = "2024-03-04 08:00,2024-03-04 09:30"
    answer = with_stockouts(f"start,end,market\n{morning},spot\n2025-01-01,2025-01-02\n")
    assert figures(answer, "cost_running") == pytest.approx([2], abs=0.01)
    assert noted(answer, "out.csv: line 3: outside the trace")
    [out] = with_stockouts(f"start,end,cloud,type\n{morning},aws,c5.xlarge\n")["runs"]
    assert out["mean_wait_s"] > 1800 and out["requeues"] > 0
    [lost] = with_stockouts("start,nodeset,kind\n2024-03-04 09:30,cpu,reclaim\n")["runs"]
    assert (lost["instances"], lost["requeues"]) == (2, 1)

    for text, cause in [(f"start,end,pool\n{morning},sur\n", 'pool "sur"; did you mean sure?'),
                        (f"start,end,nodeset,pool\n{morning},gpu,sure\n", "other columns"),
                        ("start,end\n0,3600\n", "outside the trace, which goes from 2024-03-04")]:
        message = with_stockouts(text, status=1)
        assert message.startswith("out.csv: ") and cause in message


def test_a_reclaim_takes_so_many_spot_instances_unless_it_names_others():
    def reclaim(row, *words, status=0):
        Path("out.csv").write_text(f"kind,start,end,nodeset,pool,count\nreclaim,1800,3600,{row}\n")
        return replay("Submit,Elapsed,NNodes,Partition\n0,1h,1,cpu\n0,1h,1,cpu\n0,1h,1,gpu\n",
                      "--stockouts", "out.csv", *words, config=TWO_NODESETS, status=status)

    every = reclaim(",,", "--vary", "nodesets.cpu.pools.0.market=spot,on-demand")
    assert figures(every, "requeues") == [2, 0] and figures(every, "instances") == [5, 3]
    assert every["runs"][0]["p95_wait_s"] < 2400
    assert figures(reclaim(",,1"), "requeues") == [1]
    assert figures(reclaim("gpu,aws-g5.12xlarge-on-demand,"), "requeues") >= [1]
    assert "line 2: none of the row's pools is on spot" in reclaim("gpu,,", status=1)


def test_saved_prices_and_the_sites_slurm_conf():
    Path("freshet.types.json").write_text((ROOT / "tests/fuzz/seeds/saved_types/ec2").read_text())
    Path("slurm.conf").write_text("ClusterName=lab\nSlurmctldHost=head\nResumeTimeout=1800\n"
                                  "SuspendTime=60\nNodeName=gpu-[1-4] State=CLOUD\n"
                                  "SelectTypeParameters=CR_Core\n")
    trace = "Submit,Elapsed,NCPUS,Mem\n0,1h,4,32G\n0,1h,4,32G\n"
    answer = replay(trace, "--boot=20m", "--vary=nodesets.gpu.pools.0.market=on-demand,spot",
                    config=CONFIG.replace("g5.12xlarge, price: 6", "g5.xlarge"))
    assert figures(answer, "cost") == pytest.approx([1.5 * 1.006, 1.5 * 0.4024], abs=0.01)
    assert noted(answer, "ResumeTimeout is 30m as in ") and noted(answer, "SuspendTime of 1m")


def test_refusals_name_the_cause_before_any_run():
    many = ",".join(map(str, range(1, 18)))
    for words, status, cause in [
        ("--vary nodesets.gpu.idel=1m", 1, 'unknown key "idel"; did you mean idle?'),
        ("--vary nodesets.gpuu.idle=1m", 1, "did you mean gpu?"),
        ("--vary nodesets.gpu.idle=1m,5", 1, "with nodesets.gpu.idle=5: "),
        ("--vary nodesets.gpu.pools.1.price=1", 1, "counting from 0"),
        ("--vary nodesets.gpu.cpus.x=1", 1, "is a single value"),
        ("--vary nodesets.gpu.pools.0.price=1,none", 1, "g5.12xlarge-on-demand has no price"),
        ("--vary queue.policy=fcfs", 1, "cannot affect a replay"),
        ("--vary boot=1m,20m", 1, "ResumeTimeout"),
        ("--vary idle", 2, "a key and its values"),
        ("--vary boot=1m,,2m", 2, "empty"),
        ("--vary boot=1m --vary boot=2m", 2, "twice"),
        ("--vary boot=1m --boot 2m", 2, "either"),
        (f"--vary a={many} --vary b={many}", 2, "limit of 256"),
        ("--boot 3", 2, "--boot: \"3\" is not a duration"),
        ("--boot gpo=3m", 1, "did you mean gpu?"),
        ("--policy easy", 2, "does not go with --cloud"),
        ("--history 1d", 2, "either a trace or --history"),
        ("--stockouts absent", 1, "absent: "),
    ]:
        assert cause in replay(ONE_JOB, *words.split(), "--jobs-out", "jobs.csv", status=status)
        assert not Path("jobs.csv").exists()
    assert "the configuration itself" in replay(ONE_JOB, "--plot", "freshet.yaml", status=1)
    assert "no nodesets" in replay(ONE_JOB, config="cluster: lab\n", status=1)
    assert "shares its entry" in replay(
        ONE_JOB, "--vary", "nodesets.gpu.pools.aws-g5.12xlarge-spot.price=1", status=1,
        config=CONFIG.replace("price: 6", "price: 6, market: [spot, on-demand]"))
    plain = subprocess.run([FRESHET, "simulate", "trace", "--boot=3m"], capture_output=True)
    assert plain.returncode == 2 and b"--boot needs --cloud" in plain.stderr


def history(cluster, since, *words):
    path = cluster.folder / "jobs.csv"
    answer = cluster.json("simulate", "--cloud", "--history", since, "--jobs-out", path, *words)
    return answer, sheet(path)


def test_history_records_what_a_job_asked_for_and_its_first_wait(cluster, user):
    slurm = cluster.slurm
    user.be_a_stranger_to_the_daemon()
    cluster.ec2.set_capacity(FIRST, count=0)
    cluster.start({"a": nodeset("a-[1-2]", pool(FIRST, price=6), features=["fast"], partition="p")},
                  slurm_conf="PrivateData=cloud,jobs\nSelectTypeParameters=CR_Core_Memory\n",
                  breaker=QUICK_BREAKER, reconcile=QUICK_PASSES)
    assert "no job has started" in cluster.freshet("simulate", "--cloud", "--history=1h",
                                                   check=False).stderr
    before_s = int(time.time())
    job = slurm.submit("-N2", "--mem=300M", "-t7", "-Cfast", script=UNTIL_FINISHED)
    after_s = time.time()
    wait_for_event(cluster, "breaker", "probing")
    cluster.ec2.set_capacity(FIRST)
    assert finish(cluster, job) >= [1]

    answer, [row] = history(cluster, "1h")
    assert row["id"] == str(job) and before_s <= int(row["submit"]) <= after_s + 1
    assert answer["runs"][0]["instances"] == 2 and answer["runs"][0]["requeues"] >= 1
    assert answer["runs"][0]["real_waits"]["mean_wait_s"] >= 2
    assert noted(answer, "1 stockout and 0 reclaims") and noted(answer, "median of 2 on record")
    assert not noted(answer, "earlier release")
    assert "PrivateData" in user.freshet("simulate", "--cloud", "--history=1h", check=False).stderr
    cluster.stop_daemon()
    with sqlite3.connect(cluster.state_dir / "freshet.db") as db:
        assert db.execute("SELECT limit_s, memory_mib, partition, features FROM uses"
                          ).fetchall() == [(420, 300, "p", "fast")] * 2
    db.close()


def test_history_joins_runs_and_says_what_older_rows_lack(cluster):
    cluster.start({"a": nodeset("a-[1-2]", pool(FIRST, price=6, name="p"))})
    cluster.stop_daemon()
    start_s = int(time.time() - 86400)

    def at(minute):
        return (start_s + 60 * minute) * 1000

    with sqlite3.connect(cluster.state_dir / "freshet.db") as db:
        db.executemany(
            "INSERT INTO instances (cloud, id, nodeset, pool, launch, state, launched_ms, ready_ms,"
            " ended_ms, reclaim_counted) VALUES ('aws', ?, 'a', 'p', 't', 4, ?, ?, ?, ?)",
            [("taken", at(0), at(1), at(20), 1), ("next", at(22), at(23), at(70), 0),
             ("old", at(100), at(101), at(200), 0),
             *((f"i-{n}", at(-9), 0, at(-8), 0) for n in range(600))])
        db.executemany(
            "INSERT INTO uses (cloud, instance, job_id, slurm_start_s, label, share, millicores,"
            " queued_ms, start_ms, end_ms) VALUES ('aws', ?1, ?2, ?5 / 1000, ?3, 1000000, ?7, ?4,"
            " ?5, ?6)",
            [("taken", 7, "7 0", at(0), at(1), at(20), 4000),
             ("next", 7, "7 1", at(21), at(23), at(53), 4000),
             ("old", 8, "8", 0, at(101), at(111), 0), ("old", 9, "9", 0, at(115), at(120), 0),
             ("old", 7, "7 0", at(121), at(121), at(122), 1000)])
        db.executemany(
            "INSERT INTO events (time_ms, kind, nodeset, pool, cause) VALUES (?, ?, 'a', ?, ?)",
            [*[(at(0), "launch", "p", 0)] * 600, (at(300), "refused", "p", 0),
             (at(310), "refused", "p", 2), (at(600), "refused", "p", 2),
             (at(700), "refused", "p", 3), (at(700), "refused", "gone", 2)])
    db.close()
    cluster.start_daemon()

    answer, rows = history(cluster, "2d")
    assert [(row["id"], (int(row["submit"]) - start_s) / 60, int(row["end"]) - int(row["start"]),
             row["real_start"] and (int(row["real_start"]) - start_s) / 60) for row in rows] == [
        ("7", 0, 1800, 23), ("8", 100, 600, ""), ("9", 115, 300, ""), ("7", 121, 60, 121)]
    assert answer["runs"][0]["requeues"] == 1
    for text in ("recorded 2 jobs", "2 stockouts and 1 reclaim;", "count as stockouts (1)",
                 "a quota, are left out (1)", "no longer has are left out (1)", "a boots in 1m,"):
        assert noted(answer, text), answer["notes"]
    moved, _ = history(cluster, "2d", "--vary=nodesets.a.pools.0.market=on-demand,spot")
    assert figures(moved, "requeues") == [1, 0]
    assert [row["id"] for row in history(cluster, "1330m", "--boot=10s")[1]] == ["9", "7"]
