"""Plays one workload twice, in the sandbox on real Slurm and in the replay, and compares them."""

import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from harness.paths import FRESHET
from simulator import simulate
from table import Row, scaled

JOBS, SPAN_S = 60, 300
TOLERANCE = 0.1
BOOT = "1s"  # what the sandbox's instances take
CONFIG = """
cluster: truth
slurm: {}
boot: {listen: "127.0.0.1:6830"}
clouds: {here: {provider: local}}
breaker: {cooldown: 15s, max_cooldown: 30s}
nodesets:
  cpu:
    {max: 12, cpus: 4, memory: 16G, partition: cpu, idle: 20s, pools: [
      {cloud: here, name: cheap, price: 36}, {cloud: here, name: dear, price: 108}]}
  gpu:
    {max: 4, cpus: 8, memory: 64G, gpus: 2, partition: gpu, idle: 20s, pools: [
      {cloud: here, name: only, price: 180}]}
"""
# Nodeset, pool, and from when to when, as shares of the whole time.
STOCKOUTS = [("cpu", "cheap", 0.25, 0.6), ("gpu", "only", 0.55, 0.8)]
# Partition, nodes, and the CPUs and GPUs on each.
KINDS = [("cpu", 1, 4, 0), ("cpu", 1, 4, 0), ("cpu", 1, 2, 0), ("cpu", 1, 1, 0), ("cpu", 2, 4, 0),
         ("gpu", 1, 4, 1), ("gpu", 1, 8, 2)]


class Job(NamedTuple):
    submit_s: int
    run_s: int
    partition: str
    nodes: int
    cpus: int
    gpus: int


def workload(count: int, span_s: int) -> list[Job]:
    """Jobs come in bursts, so that nodes are let go in between."""
    dice = random.Random(1)
    bursts = range(0, span_s, 75)
    return sorted(Job(dice.choice(bursts) + dice.randrange(25), dice.randint(10, 40),
                      *dice.choice(KINDS)) for _ in range(count))


def sbatch(job: Job) -> list[str]:
    return ["sbatch", "--output=/dev/null", "--time=2", f"--partition={job.partition}",
            f"--nodes={job.nodes}", f"--cpus-per-task={job.cpus}", "--mem=1G",
            *([f"--gres=gpu:{job.gpus}"] if job.gpus else []), f"--wrap=sleep {job.run_s}"]


def in_sandbox(folder: Path, jobs: list[Job], span_s: int) -> dict:
    steps = [(float(job.submit_s), sbatch(job)) for job in jobs]
    for nodeset, pool, start, end in STOCKOUTS:
        capacity = ["freshet", "sandbox", "capacity", f"{nodeset}/{pool}"]
        steps += [(start * span_s, [*capacity, "0"]), (end * span_s, [*capacity, "unlimited"])]
    (folder / "steps.json").write_text(json.dumps(sorted(steps)))
    played = subprocess.run(
        [FRESHET, "sandbox", "--config", folder / "freshet.yaml", "--", sys.executable,
         Path(__file__).with_name("sandbox_play.py").resolve(), folder / "steps.json"],
        check=True, stdout=subprocess.PIPE, text=True)
    return json.loads(played.stdout)


def in_replay(folder: Path, jobs: list[Job], span_s: int) -> dict:
    header = "Submit,Elapsed,Timelimit,Partition,Nodes,CPUs,GPUs\n"
    (folder / "jobs.csv").write_text(header + "".join(
        f"{job.submit_s},{job.run_s},120,{job.partition},{job.nodes},{job.nodes * job.cpus},"
        f"{job.gpus}\n" for job in jobs))
    (folder / "stockouts.csv").write_text("nodeset,pool,start,end\n" + "".join(
        f"{nodeset},{pool},{start * span_s:.0f},{end * span_s:.0f}\n"
        for nodeset, pool, start, end in STOCKOUTS))
    return simulate(folder / "jobs.csv", "--cloud", f"--config={folder / 'freshet.yaml'}",
                    f"--boot={BOOT}", f"--stockouts={folder / 'stockouts.csv'}").result["runs"][0]


def describe(run: dict) -> str:
    return (f"{run['cost']:.2f} ({run['cost_booting']:.2f} booting, {run['cost_idle']:.2f} idle), "
            f"{run['instances']} instances, mean wait {run['mean_wait_s']:.1f} s")


def what_if_truth(scale: float) -> list[Row]:
    jobs, span_s = workload(scaled(JOBS, scale), scaled(SPAN_S, scale)), scaled(SPAN_S, scale)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "freshet.yaml").write_text(CONFIG)
        replayed = in_replay(folder, jobs, span_s)
        real = in_sandbox(folder, jobs, span_s)
    rows = []
    for source, run in ("a trace", replayed), ("--history", real["history"]):
        off = max(abs(run[key] / real[key] - 1) for key in ("cost", "instances"))
        rows.append(Row(f"{len(jobs)} jobs and two stockouts, replayed from {source}",
                        f"sandbox: {describe(real)}", f"within {TOLERANCE:.0%}",
                        f"{describe(run)}: {off:.1%} off"))
    return rows


CASES = {"what_if_truth": what_if_truth}
