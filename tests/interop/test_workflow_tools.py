"""The real Snakemake, submitit and dask-jobqueue, unchanged, on `freshet slurm-path`."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness.slurm_path import shell, use_slurm_path
from harness.wait import wait_for

WORKFLOWS = Path(__file__).parent / "workflows"


@pytest.fixture
def box(queue):
    queue.rehearse(cores=4, gpus=2)
    use_slurm_path(queue)
    queue.env.update(USER=queue.env.get("USER", "root"), PYTHONDONTWRITEBYTECODE="")
    shutil.copytree(WORKFLOWS, queue.folder, dirs_exist_ok=True)
    yield queue
    queue.freshet("cancel", "--state", "pending,running", check=False)


def drive(box, script):
    done = subprocess.run([os.environ["WORKFLOW_PYTHON"], script], cwd=box.folder, env=box.env,
                          capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_snakemake(box):
    with open(box.folder / "log", "w") as log:
        snakemake = subprocess.Popen(
            ["snakemake", "--slurm", "-j4", "--keep-going", "--max-status-checks-per-second=1"],
            cwd=box.folder, env=box.env, stdout=log, stderr=log)
    try:
        wait_for(lambda: (box.folder / "endless").exists() or snakemake.poll() is not None,
                 timeout=180)
        shell(box, f"scancel {box.read('endless')}")
        assert snakemake.wait(300) == 1
    finally:
        snakemake.send_signal(signal.SIGKILL)
    log = box.read("log")
    assert box.read("second.txt") == "2 cores, 1 GPU\nsecond\n", log
    assert "status is: 'FAILED'" in log and "status is: 'CANCELLED'" in log
    assert sorted(box.states()) == ["cancelled", "completed", "completed", "failed"]
    [failure] = box.folder.glob(".snakemake/slurm_logs/rule_failing/*.log")
    assert "no luck" in failure.read_text()


def test_submitit(box):
    assert drive(box, "with_submitit.py") == {
        "executor": "slurm", "squares": [0, 1, 4], "ranks": [[0, 2, "0"], [1, 2, "1"]],
        "failure": ["FAILED", "ZeroDivisionError"], "cancelled": "CANCELLED",
        "resumed": "from its checkpoint, in run 2"}
    assert box.states() == ["completed"] * 4 + ["failed", "cancelled", "completed"]


def test_dask_jobqueue(box):
    assert drive(box, "with_dask.py") == {
        "sum": 285, "jobs": ["1", "2"], "error": "ZeroDivisionError", "after_cancel": 4,
        "broken": "FAILED"}
    box.wait()
    assert box.states("f1") == ["cancelled"] and box.states("f3") == ["failed"]
    assert "Start worker" in box.read("logs/dask-worker-1.err")
