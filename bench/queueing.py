"""Measures the local queue beside task-spooler and xargs, with its state on the build's disk."""

import contextlib
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from harness.paths import BUILD, FRESHET
from harness.queue import TRUE_AT_ROOT, Queue
from harness.socket_client import Connection
from harness.wait import wait_for
from harness.web import WEB, fetch
from pages import fresh_answers
from table import Row, scaled
from usage import usage_of

JOBS = 1000
ROUNDS = 3
BATCHES, AT_ONCE = 1000, 100
SUBMITS = 200
RUNNING = 440


def shell_s(queue: Queue, script: str) -> float:
    env = {**queue.env, "TS_SOCKET": str(queue.folder / "ts"), "TMPDIR": str(queue.folder)}
    start = time.monotonic()
    subprocess.run(["sh", "-ec", script], cwd=queue.folder, env=env, check=True,
                   stdout=subprocess.DEVNULL)
    return time.monotonic() - start


def repeated(count: int, command: str) -> str:
    return f"for i in $(seq {count}); do {command}; done"


def medians(*measures: Callable[[], float]) -> list[float]:
    """They take turns, so that any other load falls on all alike."""
    rounds = [[measure() for measure in measures] for _ in range(ROUNDS)]
    return [statistics.median(column) for column in zip(*rounds)]


def slots(queue: Queue) -> int:
    queue.jobs()
    return int(queue.json("status")["queue"]["cpus"])


def daemon_mib(queue: Queue) -> str:
    return f"{usage_of(queue.daemon_pid()).peak_mib:.0f} MiB"


def syncs_s(queue: Queue, count: int) -> float:
    with open(queue.folder / "synced", "wb", buffering=0) as file:
        start = time.monotonic()
        for _ in range(count):
            file.write(bytes(4096))
            os.fsync(file.fileno())
        return time.monotonic() - start


def submits(scale: float) -> list[Row]:
    jobs = scaled(JOBS, scale)
    with Queue(BUILD) as queue:
        def spooler_s() -> float:
            shell_s(queue, f"tsp -S {slots(queue)}")
            try:
                return shell_s(queue, repeated(jobs, "tsp true") + "; tsp -w")
            finally:
                shell_s(queue, "tsp -K")

        script = repeated(jobs, f"'{FRESHET}' submit true") + f"; '{FRESHET}' wait"
        spooler, syncs, own = medians(spooler_s, lambda: syncs_s(queue, jobs),
                                      lambda: shell_s(queue, script))
        assert queue.states() == ["completed"] * jobs * ROUNDS
        return [Row(f"{jobs:,} jobs, submitted one by one",
                    f"task-spooler {spooler:.2f} s, {jobs:,} fsyncs {syncs:.2f} s",
                    f"{1.25 * spooler + syncs:.2f} s", f"{own:.2f} s, {daemon_mib(queue)}")]


def array(scale: float) -> list[Row]:
    jobs = scaled(JOBS, scale)
    with Queue(BUILD) as queue:
        width = slots(queue)
        xargs, own = medians(
            lambda: shell_s(queue, f"seq {jobs} | xargs -P{width} -n1 true"),
            lambda: shell_s(queue, f"'{FRESHET}' submit --wait --array 1-{jobs} true"))
        return [Row(f"an array of {jobs:,}", f"xargs -P{width} {xargs:.2f} s",
                    f"{1.5 * xargs:.2f} s", f"{own:.2f} s, {daemon_mib(queue)}")]


def conservative(scale: float) -> list[Row]:
    """Each task ends long before its limit, so every promise behind it moves."""
    jobs = scaled(JOBS, scale)

    def daemon_ms(policy: str) -> float:
        with Queue(BUILD) as queue:
            queue.configure(policy=policy)
            queue.jobs()
            daemon = queue.daemon_pid()
            before_s = usage_of(daemon).cpu_s
            queue.submit("--wait", "--time", "1h", "--array", f"1-{jobs}", "true")
            return 1000 * (usage_of(daemon).cpu_s - before_s) / jobs

    easy, own = medians(lambda: daemon_ms("easy"), lambda: daemon_ms("conservative"))
    return [Row(f"the daemon's CPU for each of {jobs:,} jobs, conservative", f"easy {easy:.2f} ms",
                f"{2 * easy:.2f} ms", f"{own:.2f} ms")]


def tree_cpu_s(pid: int) -> float:
    """Of a daemon, and of its watchers and their jobs once it has reaped them all."""
    wait_for(lambda: not Path(f"/proc/{pid}/task/{pid}/children").read_text())
    used = usage_of(pid)
    return used.cpu_s + used.children_cpu_s


def cancel(scale: float) -> list[Row]:
    """The same number of jobs that end by themselves is the floor. Both include their starts."""
    jobs = scaled(RUNNING, scale)
    with Queue(BUILD) as queue:
        queue.rehearse(ranks=jobs, cores=2, gpus=0)
        queue.jobs()
        daemon = queue.daemon_pid()
        os.mkfifo(queue.folder / "input")

        def cpu_s(cancels: bool) -> float:
            before = tree_cpu_s(daemon)
            with open(queue.folder / "input", "r+b", buffering=0):
                name = queue.submit("--array", f"1-{jobs}", "--", "sh", "-c",
                                    "exec <input; echo; exec cat")
                for task in range(1, jobs + 1):
                    queue.read(f"freshet-{name}_{task}.out")
                if cancels:
                    queue.freshet("cancel", name)
                    queue.wait(name)
            queue.wait(name)
            return tree_cpu_s(daemon) - before

        ended, cancelled = medians(lambda: cpu_s(False), lambda: cpu_s(True))
    return [Row(f"start and cancel {jobs} running jobs", f"left to end {ended:.2f} s CPU",
                f"{1.5 * ended:.2f} s CPU", f"{cancelled:.2f} s CPU")]


def submit_batch(queue: Queue) -> None:
    """Separate submissions, which cost more memory than an array's tasks, sharing their commits."""
    with contextlib.ExitStack() as stack:
        batch = [stack.enter_context(Connection(queue.state_dir)).send(TRUE_AT_ROOT)
                 for _ in range(AT_ONCE)]
        assert all("result" in connection.answer() for connection in batch)


def backlog(scale: float) -> list[Row]:
    """One job holds the whole machine, so that all others wait."""
    batches = scaled(BATCHES, scale)
    with Queue(BUILD) as empty, Queue(BUILD) as full:
        def submit_ms(queue: Queue) -> float:
            return 1000 * shell_s(queue, repeated(SUBMITS, f"'{FRESHET}' submit true")) / SUBMITS

        for queue in empty, full:
            queue.hold("--exclusive")
        for _ in range(batches):
            submit_batch(full)
        alone, behind = medians(lambda: submit_ms(empty), lambda: submit_ms(full))
        peak = daemon_mib(full)
        for queue in empty, full:
            queue.freshet("shutdown")
    return [Row(f"one submit, {batches * AT_ONCE:,} jobs waiting", f"empty queue {alone:.1f} ms",
                f"{2 * alone:.1f} ms, 100 MiB", f"{behind:.1f} ms, {peak}")]


def search(scale: float) -> list[Row]:
    """The job that is looked for is the last in line, and every other job is called x."""
    batches = scaled(BATCHES, scale)
    with Queue(BUILD) as queue:
        queue.configure({"web": WEB})
        queue.hold("--exclusive")
        for _ in range(batches):
            submit_batch(queue)
        last = queue.submit("--name=needle", "true")
        assert f'"place":{batches * AT_ONCE + 1}' in fetch("/jobs.json?q=needle")
        rows = [fresh_answers(path, f"{batches * AT_ONCE:,} jobs in the queue") for path in (
            "/page.json", "/jobs.json?q=needle", "/jobs.json?q=x", f"/jobs.json?job={last}")]
        queue.freshet("shutdown")
    return rows


CASES = {case.__name__: case for case in (submits, array, conservative, cancel, backlog, search)}
