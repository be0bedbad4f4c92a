"""Saves a database as this build writes it, with what the commands then said, in tests/fixtures.

Run it once for each new format, after `make test-build`: `make fixture`.
"""

import contextlib
import json
import sqlite3
import time

from harness.cluster import Cluster
from harness.formats import FIXTURES, answers, configure
from harness.isolation import isolate
from harness.paths import FRESHET
from harness.scenes import FIRST, SECOND, instance_of, run_on, wait_for_event
from harness.wait import wait_for

ANONYMOUS = ["env", "-i", "-C", "/", "PATH=/usr/bin:/bin", "WORD=kept"]


def fill_the_queue(cluster: Cluster) -> None:
    def submit(*words: str) -> None:
        cluster.slurm.run(*ANONYMOUS, FRESHET, "submit", "--config", cluster.config_path,
                          "--output=/dev/null", *words)

    submit("--array=1-2", "--name=pair", "--gpus=1", "--time=1h", "--wrap", "exit $FRESHET_TASK_ID")
    cluster.freshet("wait", "f1", check=False)
    submit("--gpus=2", "--mem=1G", "--", "sleep", "60")
    submit("--gpus=2", "--", "sh", "-c", 'test "$WORD $0" = "kept two words"', "two words")
    submit("--after=f3", "true")
    wait_for(lambda: cluster.json("jobs", "f2")["jobs"][0]["state"] == "running")


def fill_the_cloud(cluster: Cluster) -> None:
    slurm, ec2 = cluster.slurm, cluster.ec2
    slurm.wait_for_job(slurm.submit("--nodelist=a-1", "-Abio", "-Jended"), "COMPLETED")
    run_on(cluster, "a-2", "-Achem", "-Jrunning")
    ec2.set_capacity(SECOND, count=0)
    slurm.submit("--constraint=b")
    wait_for_event(cluster, "parked")
    instance = instance_of(cluster, "a-1")
    slurm.update("NodeName=a-1", "State=POWER_DOWN_FORCE")
    wait_for(lambda: instance.id not in [each["id"] for each in cluster.instances()])
    calls = len(ec2.launch_calls())
    ec2.hang("CreateFleet")
    slurm.submit("--nodelist=a-3")
    wait_for(lambda: len(ec2.launch_calls()) > calls, f"a launch of {FIRST}")
    cluster.freshet("pause")


def main() -> None:
    isolate()
    with Cluster() as cluster:
        cluster.start(configure(cluster))
        fill_the_cloud(cluster)
        fill_the_queue(cluster)
        said = {"saved_ms": int(time.time() * 1000), "answers": answers(cluster)}
        with contextlib.closing(sqlite3.connect(cluster.state_dir / "freshet.db")) as db:
            [(version,)] = db.execute("PRAGMA user_version")
            db.execute("VACUUM INTO ?", [str(FIXTURES / f"format-{version}.db")])
        (FIXTURES / f"format-{version}.json").write_text(json.dumps(said, indent=1) + "\n")
        cluster.freshet("cancel", "f4", "f3", "f2")


if __name__ == "__main__":
    main()
