"""Measures `freshet simulate --cloud`, from its start to its exit."""

import math
import random
import tempfile
import time
from pathlib import Path

from simulator import clock, simulate
from table import Row, scaled

JOBS_A_MONTH = 100_000
MONTH_S, DAY_S = 30 * 86400, 86400
START_S = 1_700_000_000
CONFIG = """
cluster: bench
slurm: {}
boot: {listen: "127.0.0.1:1"}
clouds: {aws: {provider: ec2, region: us-east-1, pool_defaults: {template: node}}}
nodesets:
  cpu:
    {max: 600, cpus: 64, memory: 240G, partition: cpu, idle: 10m, pools: [
      {cloud: aws, name: spot, type: m7i.16xlarge, market: spot, price: 1.20},
      {cloud: aws, name: full, type: m7i.16xlarge, price: 3.20}]}
  big:
    {max: 100, cpus: 64, memory: 970G, partition: cpu, idle: 10m, pools: [
      {cloud: aws, type: x2idn.16xlarge, price: 6.70}]}
  gpu:
    {max: 300, cpus: 96, memory: 700G, gpus: 8, partition: gpu, idle: 10m, pools: [
      {cloud: aws, type: p4d.24xlarge, price: 22}]}
"""
# How often each kind comes: (partition, nodes, and the CPUs, GPUs and GiB on each).
KINDS = {("cpu", 1, 4, 0, 8): 200, ("cpu", 1, 16, 0, 60): 170, ("cpu", 1, 64, 0, 200): 220,
         ("cpu", 4, 64, 0, 200): 40, ("cpu", 16, 64, 0, 200): 10, ("cpu", 1, 32, 0, 800): 70,
         ("gpu", 1, 12, 1, 80): 150, ("gpu", 1, 48, 4, 320): 60, ("gpu", 1, 96, 8, 640): 65,
         ("gpu", 4, 96, 8, 640): 15}
SHORTEST_S, LONGEST_S = 60, DAY_S


def stamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))


def write_trace(path: Path, count: int) -> None:
    """Jobs come one by one at random, three times as many at noon as at midnight."""
    dice = random.Random(1)
    kinds = [kind for kind, weight in KINDS.items() for _ in range(weight)]
    now = float(START_S)
    with path.open("w") as out:
        out.write("JobID|Submit|Elapsed|Timelimit|Partition|AllocTRES\n")
        for job in range(1, count + 1):
            now += dice.expovariate(JOBS_A_MONTH / MONTH_S
                                    * (1 - math.cos(now / DAY_S * math.tau) / 2))
            partition, nodes, cpus, gpus, gib = dice.choice(kinds)
            run_s = int(SHORTEST_S * (LONGEST_S / SHORTEST_S) ** dice.random())
            limit_s = (int(run_s * dice.uniform(1, 3)) // 600 + 1) * 600
            out.write(f"{job}|{stamp(now)}|{clock(run_s)}|{clock(limit_s)}|{partition}|"
                      f"cpu={nodes * cpus},gres/gpu={nodes * gpus},mem={nodes * gib}G,"
                      f"node={nodes}\n")


def replay(count: int, config: str, case: str, target: str) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        trace, path = Path(folder, "jobs.csv"), Path(folder, "freshet.yaml")
        write_trace(trace, count)
        path.write_text(config)
        run = simulate(trace, "--cloud", f"--config={path}")
    result = run.result["runs"][0]
    assert result["jobs_run"] == count
    return Row(f"replay {count:,} jobs on 1,000 cloud nodes{case}", "has none", target,
               f"{run.cpu_s:.2f} s CPU, {run.wall_s:.2f} s, {run.peak_mib:.0f} MiB "
               f"({result['instances']:,} instances)")


def what_if(scale: float) -> list[Row]:
    return [replay(scaled(JOBS_A_MONTH, scale), CONFIG, "", "10 s, 256 MiB")]


def what_if_budget(scale: float) -> list[Row]:
    """Three days, in which the engine keeps closing and opening nodes."""
    return [replay(scaled(JOBS_A_MONTH // 10, scale), CONFIG + "budget: {per_hour: 2500}\n",
                   ", held back by a budget", "none")]


CASES = {case.__name__: case for case in (what_if, what_if_budget)}
