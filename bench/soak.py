"""Keeps one freshetd busy, and fails unless its memory and descriptors stay flat: `make soak`.

The first quarter warms up, and the last is compared with the second. Reloads come only in the first
half, since each builds the engine anew and so would hide what the engine hoards.
"""

import argparse
import contextlib
import math
import statistics
import sys
import time
from collections import Counter
from dataclasses import dataclass

from harness.cluster import Cluster
from harness.isolation import isolate
from soak_work import Chore, Workload
from table import print_table
from usage import usage_of

QUARTERS = 4
FEWEST_MINUTES = 3  # for jobs to complete in each
# Ended instances are remembered for an hour.
GROWTH_ALLOWED_MIB = 0.25
# As the store sets it. It fills as the database grows, and so does the journal's.
DATABASE_CACHE_MIB = 0.25
# Connections to the cloud are kept open for reuse.
MORE_DESCRIPTORS_ALLOWED = 2
# A soak that lacks one of these has not tried what it is meant to.
EXPECTED_EVENTS = ("boot-failed", "drain", "evicted", "job-retried", "kept", "notice", "power-up")


@dataclass
class Quarter:
    """The sizes are medians."""
    resident_mib: float
    own_mib: float
    database_mib: float
    journal_mib: float
    fewest_descriptors: int  # a leak raises this floor, whatever work is in flight
    most_descriptors: int
    cpu_s: float

    def cells(self) -> list[str]:
        sizes = self.resident_mib, self.own_mib, self.database_mib, self.journal_mib
        return [*(f"{mib:.2f} MiB" for mib in sizes),
                f"{self.fewest_descriptors} to {self.most_descriptors}", f"{self.cpu_s:.2f} s"]


def run_quarter(cluster: Cluster, chores: list[Chore], seconds: float) -> Quarter:
    files = cluster.state_dir / "freshet.db", cluster.state_dir.with_suffix(".journal") / "jobs.db"
    now = time.monotonic()
    end, due, samples, sizes = now + seconds, [now] * len(chores), [], []
    while time.monotonic() < end:
        for index, (period_s, chore) in enumerate(chores):
            if time.monotonic() >= due[index]:
                due[index] = time.monotonic() + period_s
                chore()
        time.sleep(0.5)
        samples.append(usage_of(cluster.daemon.pid))
        sizes.append([file.stat().st_size / 2**20 for file in files])
    descriptors = [each.descriptors for each in samples]
    return Quarter(statistics.median(each.resident_mib for each in samples),
                   statistics.median(each.own_mib for each in samples),
                   statistics.median(database for database, _ in sizes),
                   statistics.median(journal for _, journal in sizes),
                   min(descriptors), max(descriptors), samples[-1].cpu_s - samples[0].cpu_s)


def report(quarters: list[Quarter], done: Counter[str], events: Counter[str]) -> None:
    print(", ".join(f"{count:,} {what}" for what, count in done.items()))
    print("Events:", ", ".join(f"{count:,} {kind}" for kind, count in sorted(events.items())))
    print_table([["Quarter", "Resident", "Of that, its own", "Database", "Journal", "Descriptors",
                  "CPU"],
                 *([str(number), *each.cells()] for number, each in enumerate(quarters, 1))])


def growth(early: Quarter, late: Quarter) -> list[str]:
    def uncached_mib(quarter: Quarter) -> float:
        return quarter.own_mib - sum(min(mib, DATABASE_CACHE_MIB)
                                     for mib in (quarter.database_mib, quarter.journal_mib))

    faults = []
    if (more_mib := uncached_mib(late) - uncached_mib(early)) > GROWTH_ALLOWED_MIB:
        faults.append(f"memory grew by {more_mib:.2f} MiB more than SQLite's cache explains")
    if (more := late.fewest_descriptors - early.fewest_descriptors) > MORE_DESCRIPTORS_ALLOWED:
        faults.append(f"{more} more descriptors are open")
    return faults


def soak(cluster: Cluster, workload: Workload, minutes: float) -> list[str]:
    """Returns what went wrong."""
    quarters = []
    for number in range(1, QUARTERS + 1):
        print(f"quarter {number}", file=sys.stderr)
        reloads = [(100, workload.cloud.reload)] if number <= 2 else []
        before = workload.cloud.completed_jobs()
        quarters.append(run_quarter(cluster, workload.chores() + reloads, 60 * minutes / QUARTERS))
        assert workload.cloud.completed_jobs() - before, "no Slurm job completed in this quarter"
    workload.done["instances"] = len(cluster.ec2.instances)
    events = Counter(event["kind"] for event in cluster.events())
    report(quarters, workload.done, events)
    workload.wind_down()
    refused = [event["summary"] for event in cluster.events("reload-refused")]
    untried = [f"there was no {kind} event" for kind in EXPECTED_EVENTS if not events[kind]]
    return growth(quarters[1], quarters[-1]) + refused + untried


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("minutes", type=float, nargs="?", default=20)
    minutes = parser.parse_args().minutes
    if not FEWEST_MINUTES <= minutes < math.inf:
        parser.error(f"a soak takes at least {FEWEST_MINUTES} minutes")
    isolate()
    with Cluster() as cluster, contextlib.closing(Workload(cluster)) as workload:
        try:
            faults = soak(cluster, workload, minutes)
        except AssertionError:
            print(cluster.describe(), file=sys.stderr)
            raise
    if faults:
        sys.exit("; ".join(faults))
    print("Memory and descriptors are flat, and no instance is left.")


if __name__ == "__main__":
    main()
