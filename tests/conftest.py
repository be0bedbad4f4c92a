"""Every test runs with no network but loopback, and fails on any sanitizer report."""

import contextlib
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from harness.cluster import Cluster
from harness.gate import Gate
from harness.isolation import isolate
from harness.paths import BUILD
from harness.queue import Queue
from harness.user import User

isolate()
# A run started in the background ignores Ctrl-C, and so would all that the tests send it to.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def sanitizer_reports(monkeypatch):
    """Collects the reports of all our processes, whoever started them and as whatever user."""
    folder = Path(tempfile.mkdtemp(prefix="freshet-reports-"))
    folder.chmod(0o1777)
    monkeypatch.setenv("ASAN_OPTIONS", f"log_path={folder}/report")
    monkeypatch.setenv("UBSAN_OPTIONS", f"log_path={folder}/report:print_stacktrace=1")
    yield folder
    reports = []
    # Hooks get no environment from Slurm, and report to the build folder (sanitizer_log.c).
    for path in [*folder.iterdir(), *BUILD.glob("hook-report.*")]:
        with contextlib.suppress(FileNotFoundError):
            reports.append(path.read_text(errors="replace"))
            path.unlink()
    shutil.rmtree(folder)
    if any(reports):
        pytest.fail("\n".join(reports), pytrace=False)


@pytest.fixture
def cluster(sanitizer_reports):
    """Not yet started; see harness/cluster.py."""
    with Cluster() as started_by_the_test:
        yield started_by_the_test


@pytest.fixture
def user(cluster):
    return User(cluster)


@pytest.fixture
def queue(sanitizer_reports):
    """See harness/queue.py."""
    with Queue() as own:
        yield own


@pytest.fixture
def gate(cluster):
    return Gate(cluster)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    cluster = getattr(item, "funcargs", {}).get("cluster")
    if report.when == "call" and report.failed and isinstance(cluster, Cluster):
        report.sections.append(("cluster", cluster.describe()))
