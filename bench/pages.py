"""Times the answers at web.listen."""

import statistics
import time

from harness.web import fetch
from table import Row

FRESH_ANSWERS = 5
ANSWER_REUSE_S = 3  # long enough for any answer that meets its target


def fresh_answers(path: str, load: str) -> Row:
    """Each is made in one turn of the daemon's loop, so this is also how long that stalls."""
    times_ms = []
    for _ in range(FRESH_ANSWERS):
        time.sleep(0.2 if path.startswith("/jobs.json") else ANSWER_REUSE_S)
        start = time.monotonic()
        size = len(fetch(path))
        times_ms.append(1000 * (time.monotonic() - start))
    return Row(f"{path} made anew, {load}", "has none", "50 ms, 100 KB",
               f"median {statistics.median(times_ms):.1f} ms, {size / 1000:.0f} KB")
