"""Measures `freshet simulate`, from its start to its exit. These cases need no cluster."""

import gzip
import json
import os
import random
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness.paths import FRESHET
from table import Row, scaled

NODES, CPUS, GPUS = 10_000, 64, 8
JOBS, PROMISED_JOBS = 1_000_000, 200_000
# How often each size comes: (nodes, GPUs on each).
SIZES = {(1, 1): 450, (1, 2): 150, (1, 4): 120, (1, 8): 150, (2, 8): 60, (4, 8): 35, (8, 8): 20,
         (16, 8): 10, (64, 8): 4, (256, 8): 1}
CPUS_PER_GPU = (2, 4, 6, 8)
SHORTEST_S, LONGEST_S = 60, 24 * 3600
KTH_RUNS = 9


@dataclass
class Run:
    cpu_s: float
    wall_s: float
    peak_mib: float
    result: dict

    def __str__(self) -> str:
        return (f"{self.cpu_s:.3f} s CPU, {self.wall_s:.3f} s, {self.peak_mib:.0f} MiB "
                f"(mean wait {self.result['mean_wait_s']:.2f} s)")


def simulate(trace: Path, *options: str) -> Run:
    """Through GNU time: Linux counts into a child's peak the memory of the process it came from."""
    start = time.monotonic()
    with tempfile.NamedTemporaryFile("r") as peak, subprocess.Popen(
            ["time", "--quiet", "--format=%M", f"--output={peak.name}",
             str(FRESHET), "simulate", str(trace), "--json", *options],
            stdout=subprocess.PIPE) as process:
        assert process.stdout
        result = json.load(process.stdout)
        _, _, used = os.wait4(process.pid, 0)
        peak_mib = int(peak.read()) / 1024
    if "error" in result:
        raise SystemExit(result["error"]["message"])
    return Run(used.ru_utime + used.ru_stime, time.monotonic() - start, peak_mib, result)


def random_jobs(count: int) -> Iterator[tuple[int, int, int, int, int]]:
    """Nodes, CPUs, GPUs, run time and limit. Run times are even on a logarithmic scale."""
    dice = random.Random(1)
    sizes = [size for size, weight in SIZES.items() for _ in range(weight)]
    for _ in range(count):
        nodes, gpus = dice.choice(sizes)
        run_s = int(SHORTEST_S * (LONGEST_S / SHORTEST_S) ** dice.random())
        limit_s = (int(run_s * dice.uniform(1, 3)) // 600 + 1) * 600
        yield nodes, nodes * gpus * dice.choice(CPUS_PER_GPU), nodes * gpus, run_s, limit_s


def clock(seconds: int) -> str:
    return f"{seconds // 86400}-{time.strftime('%H:%M:%S', time.gmtime(seconds))}"


def write_trace(path: Path, count: int, load: float) -> None:
    """As sacct writes it. The jobs arrive at random, and ask for `load` times the GPUs."""
    gpu_s = sum(gpus * run_s for _, _, gpus, run_s, _ in random_jobs(count))
    rate = load * NODES * GPUS * count / gpu_s
    dice = random.Random(2)
    now = 1_700_000_000.0
    with path.open("w") as out:
        out.write("JobID|Submit|Elapsed|Timelimit|AllocTRES\n")
        for job, (nodes, cpus, gpus, run_s, limit_s) in enumerate(random_jobs(count), 1):
            now += dice.expovariate(rate)
            out.write(f"{job}|{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(now))}|{clock(run_s)}"
                      f"|{clock(limit_s)}|cpu={cpus},gres/gpu={gpus},node={nodes}\n")


def generated(count: int, load: float) -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "jobs.csv")
        write_trace(trace, count, load)
        run = simulate(trace, f"--nodes={NODES}", f"--cpus={CPUS}", f"--gpus={GPUS}")
    assert run.result["jobs"] == count
    return [Row(f"simulate {count:,} jobs on {NODES:,} GPU nodes, easy, load {load}", "has none",
                "30 s, 1 GiB", str(run))]


def simulate_million(scale: float) -> list[Row]:
    return generated(scaled(JOBS, scale), 0.9)


def simulate_overloaded(scale: float) -> list[Row]:
    """The queue grows from first to last, so every pass looks as deep as it may."""
    return generated(scaled(JOBS, scale), 1.5)


def simulate_conservative(scale: float) -> list[Row]:
    """At a tenth of the size the cluster never fills, so no job waits."""
    count = scaled(PROMISED_JOBS, scale)
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "jobs.csv")
        write_trace(trace, count, 0.9)
        easy, own = (simulate(trace, f"--nodes={NODES}", f"--cpus={CPUS}", f"--gpus={GPUS}",
                              f"--policy={policy}") for policy in ("easy", "conservative"))
    return [Row(f"simulate {count:,} jobs on {NODES:,} GPU nodes, conservative, load 0.9",
                f"easy {easy.cpu_s:.2f} s CPU", f"{5 * easy.cpu_s:.2f} s CPU", str(own))]


def copy_beginning(log: Path, share: float, copy: Path) -> Path:
    """The copy is packed if the log is."""
    packed = log.suffix == ".gz"
    lines = (gzip.decompress(log.read_bytes()) if packed else log.read_bytes()).splitlines(True)
    beginning = b"".join(lines[:scaled(len(lines), share)])
    copy.write_bytes(gzip.compress(beginning) if packed else beginning)
    return copy


def simulate_kth(scale: float) -> list[Row]:
    """The log is not ours to ship. It is KTH-SP2 in the Parallel Workloads Archive."""
    goals = ("pyss: 5.7 s CPU", "0.2 s")
    if not os.environ.get("KTH_LOG"):
        return [Row("simulate the KTH log", *goals, "not measured: set KTH_LOG to the log's path")]
    log = Path(os.environ["KTH_LOG"])
    with tempfile.TemporaryDirectory() as folder:
        trace = copy_beginning(log, scale, Path(folder, log.name)) if scale < 1 else log
        runs = [simulate(trace) for _ in range(KTH_RUNS)]
    run = sorted(runs, key=lambda run: run.cpu_s)[KTH_RUNS // 2]
    return [Row(f"simulate {run.result['jobs']:,} jobs of the KTH log, easy", *goals, str(run))]


CASES = {case.__name__: case for case in (simulate_kth, simulate_million, simulate_overloaded)}
ALONGSIDE = {simulate_conservative.__name__: simulate_conservative}
