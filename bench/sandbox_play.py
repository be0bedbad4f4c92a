"""Runs inside `freshet sandbox`: plays the workload in a JSON file, and prints what it came to."""

import json
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path


def run(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def freshet(*words: str) -> dict:
    return json.loads(run("freshet", *words, "--json"))


def mean_wait_s() -> float:
    lines = run("squeue", "--noheader", "--states=all", "--format=%T %k %S").splitlines()
    jobs = [line.split() for line in lines]
    assert all(state == "COMPLETED" for state, _, _ in jobs), jobs
    return sum(datetime.fromisoformat(start).timestamp() - float(submitted)
               for _, submitted, start in jobs) / len(jobs)


def main() -> None:
    # Slurm is to remember every job until the end.
    with Path(run("printenv", "SLURM_CONF").strip()).open("a") as conf:
        conf.write("MinJobAge=3600\n")
    run("scontrol", "reconfigure")
    begun = time.monotonic()
    for at_s, command in json.loads(Path(sys.argv[1]).read_text()):
        time.sleep(max(0, begun + at_s - time.monotonic()))
        if command[0] == "sbatch":
            # A requeue changes the submit time that Slurm shows.
            command.append(f"--comment={int(time.time())}")
        run(*command)
    while run("squeue", "--noheader") or freshet("instances")["instances"]:
        time.sleep(1)
    cost = freshet("cost")
    print(json.dumps({"cost": cost["total"], "cost_booting": cost["booting"] + cost["discarded"],
                      "cost_running": cost["running"], "cost_idle": cost["idle"],
                      "instances": sum(cost["priced_instances"].values()),
                      "mean_wait_s": mean_wait_s(),
                      "history": freshet("simulate", "--cloud", "--history", "1h")["runs"][0]}))


if __name__ == "__main__":
    main()
