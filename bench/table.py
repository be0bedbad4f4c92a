"""The benchmarks' tables."""

from collections.abc import Sequence
from typing import NamedTuple


class Row(NamedTuple):
    case: str
    baseline: str
    target: str
    measured: str


def scaled(size: int, scale: float) -> int:
    return max(1, round(size * scale))


def print_table(lines: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*lines)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
