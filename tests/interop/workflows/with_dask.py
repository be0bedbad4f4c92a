"""Prints, as JSON, what dask-jobqueue makes of two workers, one cancelled, and one that fails."""

import json
import subprocess
import time

from dask_jobqueue import SLURMCluster
from distributed import Client


def cluster(**settings):
    return SLURMCluster(cores=1, memory="1GB", walltime="00:10:00", queue="normal", nanny=False,
                        log_directory="logs", **settings,
                        scheduler_options={"host": "127.0.0.1", "dashboard_address": None})


def until(condition):
    while not (value := condition()):
        time.sleep(0.1)
    return value


def final_state(job):
    state = subprocess.check_output(["sacct", "-nPX", "-j", job, "-o", "State"], text=True).strip()
    return state not in ("PENDING", "RUNNING") and state


seen = {}
with cluster() as workers, Client(workers) as client:
    workers.scale(jobs=2)
    client.wait_for_workers(2)
    seen["sum"] = client.submit(sum, client.map(pow, range(10), [2] * 10)).result()
    seen["jobs"] = sorted(client.run(lambda: __import__("os").environ["SLURM_JOB_ID"]).values())
    assert seen["jobs"] == sorted(job.job_id for job in workers.workers.values())
    seen["error"] = type(client.submit(divmod, 1, 0).exception()).__name__
    subprocess.run(["scancel", "1"], check=True)
    until(lambda: len(client.nthreads()) == 1)
    seen["after_cancel"] = client.submit(abs, -4).result()
until(lambda: final_state("2"))

with cluster(job_script_prologue=["exit 3"]) as workers:
    workers.scale(jobs=1)
    seen["broken"] = until(lambda: final_state("3"))
print(json.dumps(seen))
