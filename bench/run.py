"""Runs the benchmarks, each at several sizes, and prints their tables: `make bench`."""

import argparse
import sys
from collections.abc import Callable

import cloud
import queueing
import simulator
import stored
import what_if
import what_if_truth
from harness.isolation import isolate
from table import Row, print_table

MEASURED_ALONGSIDE = "In the same run"
# The cases, by the heading of their baselines. Each takes its share of the full size.
TABLES: dict[str, dict[str, Callable[[float], list[Row]]]] = {
    "ParallelCluster 3.11.1": {**cloud.CASES},
    "pyss": {**simulator.CASES, **what_if.CASES},
    MEASURED_ALONGSIDE: {**queueing.CASES, **simulator.ALONGSIDE, **stored.CASES,
                         **what_if_truth.CASES},
}


def parse_arguments() -> argparse.Namespace:
    known = [name for cases in TABLES.values() for name in cases]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=known, help=", ".join(known))
    parser.add_argument("--scale", type=float, nargs="+", default=[0.1, 1],
                        help="shares of the full size; by default 0.1 and 1")
    arguments = parser.parse_args()
    if not set(arguments.cases) <= set(known):
        parser.error(f"the cases are: {', '.join(known)}")
    if not all(0.1 <= scale <= 1 for scale in arguments.scale):
        parser.error("a scale is from 0.1 to 1")
    return arguments


def measure(heading: str, name: str, scale: float) -> list[Row]:
    print(f"measuring: {name}, scale {scale:g}", file=sys.stderr)
    rows = TABLES[heading][name](scale)
    if scale == 1 or heading == MEASURED_ALONGSIDE:
        return rows
    return [row._replace(baseline="", target="in step") for row in rows]


def main() -> None:
    arguments = parse_arguments()
    isolate()
    for heading, cases in TABLES.items():
        rows: list[Row] = []
        for name in [name for name in arguments.cases if name in cases]:
            for sizes in zip(*(measure(heading, name, scale) for scale in arguments.scale)):
                rows += sizes
        if rows:
            print_table([Row("Case", heading, "Target", "Measured"), *rows])


if __name__ == "__main__":
    main()
