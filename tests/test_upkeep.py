"""Warm nodes and rolls, on real Slurm."""

import re

import pytest

from harness.cluster import nodeset, pool
from harness.scenes import FIRST, QUICK_PASSES, finish, instance_of, run_on, start
from harness.wait import wait_for


@pytest.mark.newer_slurm
@pytest.mark.long
def test_a_warm_node_outlasts_its_idle_time_with_no_edit_of_slurm_conf(cluster):
    slurm, ec2 = start(cluster, settings={"idle": "6s"})
    cluster.reload_daemon(timezone="Europe/Berlin", nodesets={"a": {"warm": [{"count": 1}]}})
    wait_for(lambda: slurm.node("a-1").is_up)
    warm = instance_of(cluster, "a-1")
    assert cluster.json("status")["nodesets"][0]["floor"] == 1
    assert "SuspendExcNodes" not in cluster.freshet("slurm-conf").stdout

    def idle_since():
        return re.search(r"LastBusyTime=(\S+)", slurm.run("scontrol", "show", "node", "a-1"))[1]

    seen = set()
    wait_for(lambda: seen.add(idle_since()) or len(seen) > 6)
    assert [each.id for each in ec2.live()] == [warm.id]
    cluster.reload_daemon(nodesets={"a": {"warm": None}})
    wait_for(lambda: not ec2.live())
    assert len(ec2.launch_calls()) == 1


@pytest.mark.newer_slurm
@pytest.mark.long
def test_a_roll_replaces_instances_as_their_jobs_end(cluster):
    data = cluster.folder / "user-data"
    data.write_text("#!/bin/sh\necho old\n")
    cluster.start({"a": nodeset("a-[1-2]", pool(FIRST, user_data=str(data)), static=1)},
                  reconcile=QUICK_PASSES)
    slurm = cluster.slurm
    job = run_on(cluster, "a-2")
    wait_for(lambda: slurm.node("a-1").is_up)
    static, busy = instance_of(cluster, "a-1"), instance_of(cluster, "a-2")
    assert [each["outdated"] for each in cluster.instances()] == [False, False]
    assert "No instance is known to be outdated" in cluster.freshet("roll").stdout
    assert "no nodeset b" in cluster.freshet("roll", "b", check=False).stderr

    data.write_text("#!/bin/sh\necho new\n")
    assert f"{data} has changed since" in cluster.freshet("roll", check=False).stderr
    cluster.reload_daemon()
    assert cluster.freshet("instances").stdout.count("outdated: user_data") == 2
    rolled = cluster.json("roll", "a")["instances"]
    assert {each["id"] for each in rolled if each["rolling"]} == {static.id, busy.id}
    cluster.kill_daemon()
    cluster.start_daemon()

    def states():
        return {each["node"]: each["outdated"] for each in cluster.instances()
                if each["state"] == "running"}

    wait_for(lambda: states() == {"a-1": False, "a-2": True})
    assert "DRAIN" in slurm.node("a-2").state and "freshet roll" in slurm.node("a-2").reason
    assert finish(cluster, job) == [0]
    wait_for(lambda: busy not in cluster.ec2.live() and slurm.node("a-2").is_available)
