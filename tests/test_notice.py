"""A cloud's notice, from its metadata service through the real watcher and Slurm to the jobs."""

import json
import re
import time

import pytest

from fakes.gce import ZONE, FakeGce
from harness.cluster import nodeset, pool
from harness.scenes import FIRST, instance_of, run_on, wait_for_event
from harness.wait import wait_for

# It exits 0 on either signal, and takes a moment to save on TERM. A rerun ends at once.
TASK = """\
say() { echo "$1" >>"$name.log"; }
name=$1
trap 'say USR1; [ "$2" = patient ] || exit 0' USR1
trap 'sleep 1; say saved; exit 0' TERM
say "run ${SLURM_RESTART_COUNT:-0}"
[ -z "$SLURM_RESTART_COUNT" ] && [ ! -e "$name.again" ] || exit 0
touch "$name.again"
while :; do sleep 600 & wait; done
"""
# It takes as long to save on USR1 as the test wants, and TERM would end it.
STEP = """\
say() { echo "$1" >>"$name.log"; }
name=$1
trap 'say USR1; until [ -e "$name.may-end" ]; do sleep 0.2; done; say saved; exit 0' USR1
say "run ${SLURM_RESTART_COUNT:-0}"
[ -n "$SLURM_RESTART_COUNT" ] || while :; do sleep 0.2; done
"""


def log_of(cluster, name):
    path = cluster.folder / f"{name}.log"
    return path.read_text().splitlines() if path.exists() else []


def comment_of(slurm, node):
    match = re.search(r"^ *Comment=(.*)", slurm.run("scontrol", "show", "node", node), re.M)
    return match[1] if match else ""


@pytest.mark.newer_slurm
def test_a_spot_notice_lets_every_kind_of_job_save_and_run_again(gate):
    cluster, slurm = gate.cluster, gate.slurm
    cluster.start({"a": nodeset("a-[1-2]", pool(FIRST, market="spot"), cpus=8,
                                notice_signal="USR1")}, queue={"run_on": "slurm"})
    (cluster.folder / "task").write_text(TASK)
    hasty = slurm.submit("-wa-1", script="exec sh task hasty")
    after = slurm.submit(f"--dependency=afterok:{hasty}", script="cp hasty.log after.log")
    slurm.submit("-wa-1", "--array=1-2", script="exec sh task task$SLURM_ARRAY_TASK_ID patient")
    once = slurm.submit("-wa-1", "--no-requeue", script="exec sh task once")
    slurm.submit("-wa-1", script="""
        trap '' TERM; trap 'sleep 3; echo saved >script.log; exit 0' USR1
        [ -z "$SLURM_RESTART_COUNT" ] || exit 0
        touch script.again; while :; do sleep 600 & wait; done""")
    queued = gate.submit("--", "sh", "task", "queued", "patient")
    patient = ["task1", "task2", "queued"]
    wait_for(lambda: all((cluster.folder / f"{name}.again").exists()
                         for name in ["hasty", "once", "script", *patient]))
    assert gate.wait_for_state(queued, "running") and gate.nodes_of(queued) == ["a-1"]

    first = instance_of(cluster, "a-1")
    cluster.ec2.metadata.forget_tokens()
    cluster.ec2.metadata.give_spot_notice(first.id, lead_s=60)
    why = wait_for(lambda: (why := cluster.json("why", hasty))["code"] and why, interval=0.3)
    assert "the cloud took the instance back" in why["summary"]
    slurm.wait_for_job(after, "COMPLETED")
    assert log_of(cluster, "after") == ["run 0", "USR1", "run 1"]
    assert (slurm.job(once).state, log_of(cluster, "once")) == ("CANCELLED", ["run 0", "USR1"])
    assert gate.wait(queued) == 0
    wait_for(lambda: all(len(log_of(cluster, name)) == 4 for name in patient))
    for name in patient:
        assert log_of(cluster, name)[:3] == ["run 0", "USR1", "saved"]
    assert log_of(cluster, "script") == ["saved"]
    wait_for_event(cluster, "job-retried", "the cloud took the instance back")
    assert first.state != "running"


@pytest.mark.newer_slurm
def test_steps_get_the_signal_once_and_time_to_save_until_the_daemon_dies(cluster):
    cluster.start({"a": nodeset("a-[1-2]", pool(FIRST, market="spot"), cpus=8,
                                notice_signal="USR1")})
    slurm, folder = cluster.slurm, cluster.folder
    (folder / "task").write_text(STEP)
    wide = slurm.submit("-N2", script="srun -N1 -wa-2 sh task wide")
    slurm.submit("-wa-1", "--array=1-2", script="exec srun sh task task$SLURM_ARRAY_TASK_ID")
    slow = slurm.submit("-wa-1", script="srun sh task slow")
    names = ["wide", "task1", "task2", "slow"]
    wait_for(lambda: all(log_of(cluster, name) for name in names))

    cluster.ec2.metadata.give_spot_notice(instance_of(cluster, "a-1").id, lead_s=600)
    wait_for(lambda: all("USR1" in log_of(cluster, name) for name in names))
    # The watcher puts its notice back when it is due to requeue what freshetd has left.
    slurm.update("NodeName=a-1", "Comment=due? " + comment_of(slurm, "a-1") + " no")
    wait_for(lambda: comment_of(slurm, "a-1").startswith("due? no "))
    for name in names[:3]:
        (folder / f"{name}.may-end").touch()
    wait_for(lambda: slurm.job(wide).restarts == 1)
    for name in names[:3]:
        wait_for(lambda: log_of(cluster, name)[:3] == ["run 0", "USR1", "saved"])
    assert (slurm.job(slow).state, slurm.job(slow).restarts) == ("STOPPED", 0)

    cluster.kill_daemon()
    wait_for(lambda: slurm.job(slow).restarts == 1)
    assert log_of(cluster, "slow") == ["run 0", "USR1"]


def test_maintenance_keeps_long_jobs_away_until_it_is_called_off(cluster):
    cluster.start({"a": nodeset("a-1", pool(FIRST))})
    slurm, metadata = cluster.slurm, cluster.ec2.metadata
    job = run_on(cluster, "a-1")
    slurm.update("NodeName=a-1", "Comment=rack 4")
    instance = instance_of(cluster, "a-1")
    metadata.schedule(instance.id, time.time() - 3600, "system-reboot", "completed")
    event = metadata.schedule(instance.id, time.time() + 2 * 86400)
    wait_for(lambda: "freshet-until-" in slurm.run("scontrol", "show", "reservations"))
    endless, brief = slurm.submit(), slurm.submit("--time=60")
    slurm.wait_for_job(brief, "COMPLETED")
    assert slurm.job(endless).state == "PENDING"

    event["State"] = "canceled"
    slurm.wait_for_job(endless, "COMPLETED")
    assert (slurm.job(job).state, slurm.job(job).restarts) == ("RUNNING", 0)
    assert comment_of(slurm, "a-1") == "rack 4"


def test_on_gce_with_the_daemon_down_the_watcher_requeues_and_holds_the_shutdown(cluster):
    folder, slurm = cluster.folder, cluster.slurm
    # The machine's shutdown, as systemd does it: the watcher gets TERM, and is waited for.
    shutdown = f"""
        until [ -e {folder}/shutdown ]; do sleep 0.2; done
        kill $watching; wait $watching; cp {folder}/job.log {folder}/off.log"""
    with FakeGce() as gce:
        gce.add_template("node")
        (folder / "google.json").write_text(json.dumps(gce.auth.service_account()))
        cluster.env |= gce.env()
        gce.on_launch = lambda each: cluster.machines.power_on(each.id, each.address, re.sub(
            r"(setsid sh \$watcher .* &)", r"\1 watching=$!",
            cluster.machines.script.read_text()) + shutdown)
        cluster.start({"a": nodeset("a-1", {"cloud": "google", "template": "node", "zone": ZONE})},
                      clouds={"google": {"provider": "gce", "project": gce.project,
                                         "endpoint": gce.url, "metadata_endpoint": gce.url,
                                         "credentials": str(folder / "google.json")}})
        (folder / "task").write_text(TASK)
        job = slurm.submit(script="exec sh task job")
        wait_for((folder / "job.again").exists)
        [instance] = gce.live()
        gce.metadata.maintenance[instance.id] = "TERMINATE_ON_HOST_MAINTENANCE"
        wait_for_event(cluster, "notice", "for maintenance")
        slurm.update("NodeName=a-1", "State=DRAIN", "Reason=bad disk")
        cluster.kill_daemon()

        gce.metadata.preempted.add(instance.id)
        (folder / "shutdown").touch()
        wait_for(lambda: log_of(cluster, "off"))
        assert log_of(cluster, "off") == ["run 0", "saved"]
        assert slurm.wait_for_job(job, "PENDING").restarts == 1
        assert slurm.node("a-1").reason.startswith("bad disk")
        assert re.fullmatch(rf"freshet-notice:spot:\d+:{instance.id}", comment_of(slurm, "a-1"))
