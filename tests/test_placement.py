"""Where jobs run, on real Slurm: `single_pool` on warm nodes, `spot_for`, and reclaimed pools."""

import pytest

from harness.cluster import nodeset, pool
from harness.scenes import FIRST, instance_of, pool_status, wait_for_event
from harness.wait import wait_for


def warm_two_pools(cluster, **sections):
    """Leaves two nodes idle in each subnet. The first has no more."""
    cluster.ec2.set_capacity(FIRST, "subnet-a", 2)
    cluster.start({"c": nodeset("c-[1-4]", pool(FIRST, "subnet-a", name="a"),
                                pool(FIRST, "subnet-b", name="b"))}, **sections)
    for nodes in ("c-[1-2]", "c-[3-4]"):
        cluster.slurm.wait_for_job(cluster.slurm.submit("-w", nodes), "COMPLETED")
    assert subnets(cluster) == ["subnet-a"] * 2 + ["subnet-b"] * 2


def subnets(cluster):
    return sorted(instance.subnet for instance in cluster.ec2.live())


@pytest.mark.long
@pytest.mark.newer_slurm
def test_a_job_on_warm_nodes_of_two_pools_begins_once_and_on_one(cluster):
    warm_two_pools(cluster)
    cluster.slurm.run("srun", "-N4", "true")
    assert "Slurm cannot requeue srun" in wait_for_event(cluster, "misplaced")["summary"]

    first = cluster.slurm.submit("-w", "c-[3-4]", "--exclusive", script="sleep 600")
    cluster.slurm.wait_for_job(first, "RUNNING")
    job = cluster.slurm.submit("-N4", "--exclusive", "--no-requeue", "--open-mode=append",
                               script="squeue -h -j $SLURM_JOB_ID -O Requeue:1; srun echo up")
    behind = cluster.slurm.submit("-w", "c-3", "--exclusive", script="sleep 600")
    cluster.slurm.run("scancel", str(first))
    assert cluster.slurm.wait_for_job(job, "COMPLETED").restarts == 1
    cluster.slurm.wait_for_job(behind, "RUNNING")
    assert cluster.slurm.output(job).split() == ["0"] + ["up"] * 4
    assert subnets(cluster) == ["subnet-b"] * 4
    assert len(cluster.ec2.instances) == 6


@pytest.mark.long
@pytest.mark.newer_slurm
def test_instances_are_replaced_for_a_spread_job_only_if_it_needs_that_many_nodes(cluster):
    warm_two_pools(cluster)
    slurm = cluster.slurm
    fillers = [slurm.submit("-w", f"c-{n}", "-n3", "--mem=10", script="sleep 600")
               for n in range(1, 5)]
    for each in fillers:
        slurm.wait_for_job(each, "RUNNING")
    job = slurm.submit("-n3", "--mem=10")
    wait_for_event(cluster, "released")
    slurm.run("scancel", *map(str, fillers))
    assert slurm.wait_for_job(job, "COMPLETED").restarts == 1
    assert not cluster.events("drain") and len(cluster.ec2.instances) == 4

    slurm.wait_for_job(slurm.submit("-n3", "--ntasks-per-node=1", "--mem=10"), "COMPLETED")
    assert subnets(cluster).count("subnet-b") == 3


@pytest.mark.long
def test_the_queue_has_idle_instances_replaced_before_it_hands_a_job_over(gate):
    warm_two_pools(gate.cluster, queue={"run_on": "slurm"})
    assert gate.wait(gate.submit("--nodes", "4", "--", "true")) == 0
    assert subnets(gate.cluster) == ["subnet-b"] * 4
    assert not gate.cluster.events("moved")


@pytest.mark.long
@pytest.mark.newer_slurm
def test_a_job_that_cannot_be_rerun_keeps_off_spot_and_three_reclaims_close_spot(cluster):
    cluster.ec2.set_capacity(FIRST, "subnet-b", 0)
    cluster.start({"c": nodeset("c-[1-4]", pool(FIRST, name="spot", market="spot"),
                                pool(FIRST, "subnet-b", name="sure"), spot_for="requeueable")},
                  reconcile={"interval": "1s"})
    cluster.slurm.wait_for_job(cluster.slurm.submit("-N3"), "COMPLETED")
    job = cluster.slurm.submit("--no-requeue")
    wait_for(lambda: "keeps it off spot" in cluster.json("why", job)["summary"] and
             cluster.slurm.job(job).state == "PENDING")
    cluster.ec2.set_capacity(FIRST, "subnet-b")
    cluster.freshet("retry")
    node = cluster.slurm.wait_for_job(job, "COMPLETED").nodes
    assert instance_of(cluster, node).market == "on-demand"

    for instance in cluster.ec2.live():
        if instance.market == "spot":
            cluster.ec2.preempt(instance.id)
    status = wait_for(lambda: (spot := pool_status(cluster, "c"))["code"] == "Reclaimed" and spot)
    assert status["state"] == "unavailable"
    assert "3 instances were taken back" in cluster.freshet("status").stdout


def test_check_warns_of_only_spot_pools_and_of_a_missing_prolog(cluster):
    cluster.use_prolog = False
    cluster.configure(nodesets={"c": nodeset("c-1", pool(FIRST, market="spot"),
                                             spot_for="requeueable")})
    cluster.write_slurm_conf()
    done = cluster.freshet("check", check=False)
    assert "nodeset c has only spot pools" in done.stdout + done.stderr
    assert "not held to single_pool or spot_for" in done.stdout + done.stderr
