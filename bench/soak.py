"""Keeps one freshetd busy, and fails unless its memory and descriptors stay flat: `make soak`.

The first quarter warms up, and the last is compared with the second. Reloads come only in the first
half, since each builds the engine anew and so would hide what the engine hoards.
"""

import argparse
import itertools
import math
import random
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from harness.cluster import Cluster, nodeset, pool
from harness.isolation import isolate
from harness.scenes import FIRST, SECOND
from harness.wait import wait_for
from harness.web import WEB, fetch
from table import print_table
from usage import usage_of

QUARTERS = 4
FEWEST_MINUTES = 3  # for jobs to complete in each
# Ended instances are remembered for an hour.
GROWTH_ALLOWED_MIB = 0.25
# SQLite's default. It fills as the database grows.
DATABASE_CACHE_MIB = 2
# Connections to the cloud are kept open for reuse.
MORE_DESCRIPTORS_ALLOWED = 2
# Slurm tries a dead node's address for 10 s, and here any address leads to the node's next slurmd.
# One that came sooner would be sent a requeued job twice.
BOOT_S = 11
MOST_SLURM_JOBS = 8
WIND_DOWN_S = 300

NODESETS = {
    "a": nodeset("a-[1-6]", pool(FIRST, price=3), pool(FIRST, "subnet-b", price=4), weight=1,
                 idle="3s"),
    "b": nodeset("b-[1-4]", pool(SECOND, price=1, market="spot"), weight=2, idle="3s"),
}
# The subnets in which nodeset a finds nothing, one weather after another.
STOCKOUTS = ((), ("subnet-a",), ("subnet-a", "subnet-b"))
SLURM_JOBS = (["-N1"], ["-N2"], ["-N3", "-Ca"], ["-N1", "-Cb"], ["-N2", "-Cb"])
QUEUE_JOBS = (["true"], ["false"], ["--array=1-5", "true"], ["--time=1s", "sleep", "60"],
              ["--wait", "true"])
QUESTIONS = (["status"], ["instances"], ["events"], ["jobs"], ["cost", "--by=job"], ["resources"],
             ["cost", "--by=nodeset"])

Chore = tuple[int, Callable[[], None]]  # with the seconds between its turns


class Workload:
    def __init__(self, cluster: Cluster):
        self.cluster = cluster
        self.done: Counter[str] = Counter()
        self._dice = random.Random(1)
        self._stockouts = itertools.cycle(STOCKOUTS)
        self._questions = itertools.cycle(QUESTIONS)

    def chores(self) -> list[Chore]:
        return [(7, self.submit_to_slurm), (30, self.change_capacity), (50, self.preempt),
                (3, self.submit_to_queue), (20, self.cancel_in_queue), (2, self.ask),
                (3, self.view_page)]

    def slurm_jobs(self) -> list[str]:
        return self.cluster.slurm.run("squeue", "--noheader", "--format=%i").split()

    def completed_slurm_jobs(self) -> set[int]:
        return {id for id, job in self.cluster.slurm.jobs().items() if job.state == "COMPLETED"}

    def submit_to_slurm(self) -> None:
        jobs = self.slurm_jobs()
        for job in jobs:
            self.cluster.freshet("why", job)
            self.done["questions"] += 1
        if len(jobs) < MOST_SLURM_JOBS:
            self.cluster.slurm.submit("--exclusive", "--output=/dev/null",
                                      *self._dice.choice(SLURM_JOBS), script="sleep 2")
            self.done["Slurm jobs"] += 1

    def change_capacity(self) -> None:
        self.sell_out(next(self._stockouts))

    def sell_out(self, subnets: tuple[str, ...]) -> None:
        for subnet in STOCKOUTS[-1]:
            self.cluster.ec2.set_capacity(FIRST, subnet, 0 if subnet in subnets else math.inf)
        self.done["stockouts"] += bool(subnets)

    def preempt(self) -> None:
        spot = [each for each in self.cluster.ec2.live() if each.market == "spot"]
        if spot:
            self.cluster.ec2.preempt(spot[0].id)
            self.done["preemptions"] += 1

    def _submit(self, *words: str) -> str:
        self.done["queue submits"] += 1
        return self.cluster.freshet("submit", "--output=/dev/null", *words).stdout.strip()

    def submit_to_queue(self) -> None:
        self._submit(*self._dice.choice(QUEUE_JOBS))

    def cancel_in_queue(self) -> None:
        first = self._submit("sleep", "60")
        self.cluster.freshet("why", self._submit(f"--after={first}", "true"))
        self.cluster.freshet("cancel", first)

    def ask(self) -> None:
        self.cluster.freshet(*next(self._questions))
        self.done["questions"] += 1

    def view_page(self) -> None:
        for path in "/", "/page.json", "/metrics":
            fetch(path)
            self.done["page requests"] += 1

    def reload(self) -> None:
        self.done["reloads"] += 1
        self.cluster.reload_daemon(budget={"per_hour": 20 + self.done["reloads"] % 2})

    def wind_down(self) -> None:
        self.sell_out(())
        wait_for(lambda: not self.slurm_jobs(), "Slurm's jobs to end", WIND_DOWN_S, 1)
        self.cluster.freshet("wait", check=False)
        wait_for(lambda: not self.cluster.ec2.live(), "the last instance to end", WIND_DOWN_S, 1)


@dataclass
class Quarter:
    """The sizes are medians."""
    resident_mib: float
    own_mib: float
    database_mib: float
    fewest_descriptors: int  # a leak raises this floor, whatever work is in flight
    most_descriptors: int
    cpu_s: float

    def cells(self) -> list[str]:
        return [*(f"{mib:.2f} MiB" for mib in (self.resident_mib, self.own_mib, self.database_mib)),
                f"{self.fewest_descriptors} to {self.most_descriptors}", f"{self.cpu_s:.2f} s"]


def run_quarter(cluster: Cluster, chores: list[Chore], seconds: float) -> Quarter:
    now = time.monotonic()
    end, due, samples, sizes = now + seconds, [now] * len(chores), [], []
    while time.monotonic() < end:
        for index, (period_s, chore) in enumerate(chores):
            if time.monotonic() >= due[index]:
                due[index] = time.monotonic() + period_s
                chore()
        time.sleep(0.5)
        samples.append(usage_of(cluster.daemon.pid))
        sizes.append((cluster.state_dir / "freshet.db").stat().st_size / 2**20)
    descriptors = [each.descriptors for each in samples]
    return Quarter(statistics.median(each.resident_mib for each in samples),
                   statistics.median(each.own_mib for each in samples), statistics.median(sizes),
                   min(descriptors), max(descriptors), samples[-1].cpu_s - samples[0].cpu_s)


def report(quarters: list[Quarter], done: Counter[str]) -> None:
    print(", ".join(f"{count:,} {what}" for what, count in done.items()))
    print_table([["Quarter", "Resident", "Of that, its own", "Database", "Descriptors", "CPU"],
                 *([str(number), *each.cells()] for number, each in enumerate(quarters, 1))])


def growth(early: Quarter, late: Quarter) -> list[str]:
    def uncached_mib(quarter: Quarter) -> float:
        return quarter.own_mib - min(quarter.database_mib, DATABASE_CACHE_MIB)

    faults = []
    if (more_mib := uncached_mib(late) - uncached_mib(early)) > GROWTH_ALLOWED_MIB:
        faults.append(f"memory grew by {more_mib:.2f} MiB more than SQLite's cache explains")
    if (more := late.fewest_descriptors - early.fewest_descriptors) > MORE_DESCRIPTORS_ALLOWED:
        faults.append(f"{more} more descriptors are open")
    return faults


def soak(cluster: Cluster, minutes: float) -> list[str]:
    """Returns what went wrong."""
    setup = cluster.folder / "setup.sh"
    setup.write_text(f"sleep {BOOT_S}\n")
    cluster.start(NODESETS, web=WEB, queue={"run_on": "local"}, reconcile={"interval": "5s"},
                  breaker={"cooldown": "10s", "max_cooldown": "20s"},
                  budget={"per_hour": 20, "per_month": 100_000}, boot={"setup": str(setup)})
    workload, quarters = Workload(cluster), []
    for number in range(1, QUARTERS + 1):
        print(f"quarter {number}", file=sys.stderr)
        reloads = [(100, workload.reload)] if number <= 2 else []
        before = workload.completed_slurm_jobs()
        quarters.append(run_quarter(cluster, workload.chores() + reloads, 60 * minutes / QUARTERS))
        assert workload.completed_slurm_jobs() - before, "no Slurm job completed in this quarter"
    workload.done["instances"] = len(cluster.ec2.instances)
    workload.done["failed nodes"] = len(cluster.events("node-failed"))
    report(quarters, workload.done)
    workload.wind_down()
    refused = [event["summary"] for event in cluster.events("reload-refused")]
    return growth(quarters[1], quarters[-1]) + refused


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("minutes", type=float, nargs="?", default=20)
    minutes = parser.parse_args().minutes
    if not FEWEST_MINUTES <= minutes < math.inf:
        parser.error(f"a soak takes at least {FEWEST_MINUTES} minutes")
    isolate()
    with Cluster() as cluster:
        try:
            faults = soak(cluster, minutes)
        except AssertionError:
            print(cluster.describe(), file=sys.stderr)
            raise
    if faults:
        sys.exit("; ".join(faults))
    print("Memory and descriptors are flat, and no instance is left.")


if __name__ == "__main__":
    main()
