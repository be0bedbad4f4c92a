"""Holds, changes, reruns and retries of a queue on Slurm."""

import json
import os
import shutil

from harness import processes
from harness.paths import BUILD
from harness.scenes import UNTIL_FINISHED
from harness.socket_client import IS_ROOT
from harness.wait import wait_for
from test_queue_control import job_events, refusal

NODE = {"n1": "CPUs=2 RealMemory=1000"}


def test_a_job_is_retried_rerun_and_requeued_under_its_name(gate):
    gate.start_on(NODE)
    runs = gate.folder / "runs"
    job = gate.submit("--retries", 1, "--wrap",
                      f"echo >>runs; [ $(wc -l <runs) -gt 2 ] || exit 3; {UNTIL_FINISHED}")
    handler = gate.submit("--dependency", f"afternotok:{job}", "true")
    assert (gate.wait(job), gate.wait(handler), gate.job(job)["attempts"]) == (3, 0, 2)

    gate.freshet("rerun", "--failed", job)
    gate.wait_for_state(job, "running")
    wait_for(lambda: runs.read_text() == "\n" * 3)
    assert "run_on: slurm" in refusal(gate, "update", "--time", "1h", job)
    gate.freshet("rerun", "--running", job)
    gate.cluster.kill_daemon()
    gate.cluster.start_daemon()
    wait_for(lambda: runs.read_text() == "\n" * 4)
    (gate.folder / "finish").touch()
    assert (gate.wait(job), gate.job(job)["attempts"]) == (0, 4)


def test_a_job_that_is_pending_in_slurm_is_taken_back_to_be_held_and_changed(gate):
    gate.start_on(NODE)
    gate.slurm.wrap("sbatch", f'mkdir {gate.folder}/once 2>/dev/null && '
                              '{ $real --begin=now+1hour "$@"; exit; }')
    job = gate.submit("--time", "1h", "--wrap", UNTIL_FINISHED)
    wait_for(lambda: gate.job(job)["slurm_job"])
    assert "hold it first" in refusal(gate, "update", "--time", "2h", job)
    assert "taken back" in gate.freshet("hold", job).stderr
    wait_for(lambda: not gate.job(job)["slurm_job"])
    assert gate.why(job)["cause"] == "held" and gate.slurm.job(1).state == "CANCELLED"
    gate.freshet("update", "--time", "2h", job)
    gate.freshet("release", job)
    running = gate.wait_for_state(job, "running")
    assert running["attempts"] == 1
    assert "TimeLimit=02:00:00" in gate.slurm.run("scontrol", "show", "job", running["slurm_job"])


def test_with_private_data_a_user_sees_only_the_events_of_their_own_jobs(gate, user):
    user.be_a_stranger_to_the_daemon()
    gate.start_on(NODE, slurm_conf="PrivateData=jobs\n")
    cluster = gate.cluster
    gate.submit("--wait", "--name", "secretive", "true")
    assert len(job_events(gate)) == 2 and "secretive" not in user.freshet("events").stdout
    if not IS_ROOT:
        return
    cluster.stop_daemon()
    for program in "freshetd", "freshet-run":
        shutil.copy(BUILD / program, gate.folder)
    for folder in gate.folder.glob(f"{cluster.state_dir.name}*"):
        for path in folder, *folder.rglob("*"):
            shutil.chown(path, "bin")
    cluster.configure(user="bin", queue={"multi_user": True})
    cluster.daemon = processes.start([gate.folder / "freshetd"], gate.folder / "log/freshetd.log",
                                     env=cluster.env)
    processes.wait_until_serving(cluster.daemon, cluster.state_dir / "freshet.sock")
    os.chown(gate.folder / "login", user.uid, -1)
    user.freshet("submit", "--hold", "--", "true")
    user.freshet("cancel", "f2")
    seen = map(json.loads, user.freshet("events", "--json").stdout.splitlines())
    assert [event["job"] for event in seen if "job" in event] == ["f2"]
    assert len(job_events(gate)) == 3
