"""Prints, as JSON, what submitit makes of an array, two ranks, and jobs that go wrong."""

import json
import os
import time
from pathlib import Path

import submitit


def rank():
    job = submitit.JobEnvironment()
    return job.global_rank, job.num_tasks, os.environ["CUDA_VISIBLE_DEVICES"]


def linger(name):
    Path(name).touch()
    time.sleep(600)


class Resumable:
    def __call__(self, resumed=False):
        if not resumed:
            linger("began")
        return f"from its checkpoint, in run {int(os.environ['SLURM_RESTART_COUNT']) + 1}"

    def checkpoint(self):
        return submitit.helpers.DelayedSubmission(self, True)


def until(condition):
    while not condition():
        time.sleep(0.1)


def final_state(job):
    until(lambda: job.get_info(mode="force").get("State") not in (None, "PENDING", "RUNNING"))
    return job.state


def executor(**parameters):
    made = submitit.AutoExecutor(folder="logs/%j")
    made.update_parameters(timeout_min=10, mem_gb=0.5, slurm_partition="dev", **parameters)
    return made


seen = {"executor": executor().cluster}
squares = executor(slurm_array_parallelism=2).map_array(pow, range(3), [2] * 3)
ranks = executor(tasks_per_node=2, slurm_gpus_per_task=1).submit(rank)
failing = executor().submit(divmod, 1, 0)
endless = executor().submit(linger, "lingers")
resumable = executor().submit(Resumable())

until(Path("lingers").exists)
endless.cancel()
until(Path("began").exists)
resumable._interrupt()  # submitit's own way to stage a preemption

seen["squares"] = [job.result() for job in squares]
seen["ranks"] = ranks.results()
seen["failure"] = [final_state(failing),
                   "ZeroDivisionError" in str(failing.exception()) and "ZeroDivisionError"]
seen["cancelled"] = final_state(endless)
seen["resumed"] = resumable.result()
for job in *squares, ranks, resumable:
    assert final_state(job) == "COMPLETED"
print(json.dumps(seen))
