"""Spot prices, quotas and Capacity Blocks as the daemon follows them, on real Slurm."""

import time

from harness.cluster import nodeset, pool
from harness.scenes import (FIRST, QUICK_PASSES, SECOND, UNTIL_FINISHED, drained, finish,
                            let_passes_go_by, pool_status, run_on)
from harness.wait import wait_for


def why_with(cluster, job, words):
    return wait_for(lambda: words in (why := cluster.json("why", job))["summary"] and why,
                    f"why to say {words!r}")


def test_a_spot_price_that_rises_past_the_cap_retires_a_node_after_its_job(cluster):
    slurm, ec2 = cluster.slurm, cluster.ec2
    ec2.set_spot_price(SECOND, 1)
    nodesets = {"a": nodeset("a-[1-2]", pool(SECOND, market="spot"))}
    cluster.configure(nodesets=nodesets)
    cluster.freshet("types", "--update")
    cluster.start(nodesets, budget={"per_hour": 3}, reconcile=QUICK_PASSES)
    job = run_on(cluster, "a-[1-2]")
    ec2.set_spot_price(SECOND, 2)
    cluster.freshet("retry")
    [name] = wait_for(lambda: drained(cluster))
    assert slurm.node(name).reason.startswith("(Code:Budget)freshet: ")
    assert [(each["type"], each["price"], each["price_kind"]) for each in cluster.instances()] \
        == [(SECOND, 2, "spot")] * 2
    assert finish(cluster, job) == [0]
    wait_for(lambda: len(ec2.live()) == 1)
    assert cluster.json("cost")["priced_instances"] == {"configured": 0, "on-demand": 0, "spot": 2}
    assert "from the cloud's spot prices of the time." in cluster.freshet("cost").stdout


def test_a_job_over_the_quota_is_told_the_sum_and_buys_nothing(cluster):
    slurm, ec2 = cluster.slurm, cluster.ec2
    ec2.set_vcpu_quota(FIRST, 120)
    cluster.start({"a": nodeset("a-[1-3]", pool(FIRST), strategy="best-effort")},
                  reconcile=QUICK_PASSES)
    job = slurm.submit("-N2")
    why = why_with(cluster, job, "needs 192 vCPUs; the quota for on-demand P instances is 120")
    assert (why["cause"], why["waiting_helps"]) == ("quota", False)
    assert pool_status(cluster)["quota"]["instances"] == 1
    assert ec2.launch_calls() == []
    ec2.set_vcpu_quota(FIRST, 192)
    slurm.wait_for_job(job, "COMPLETED")


def test_a_block_serves_from_its_start_and_only_jobs_that_end_in_time(cluster):
    slurm, ec2 = cluster.slurm, cluster.ec2
    block = ec2.add_reservation("cr-0123456789abcdef0", FIRST, "subnet-a", count=2, block=True,
                                start=time.time() + 86400, end=time.time() + 2 * 86400)
    cluster.start({"a": nodeset("a-[1-2]", pool(FIRST, market="capacity-block",
                                                reservation=block.id))}, reconcile=QUICK_PASSES)
    wait_for(lambda: drained(cluster) == {"a-1", "a-2"})
    endless = slurm.submit("--time=3-0")
    brief = slurm.submit("--time=60", script=UNTIL_FINISHED)
    day = time.strftime("%Y-%m-%d", time.localtime(block.start))
    assert why_with(cluster, brief, f"its reservation begins on {day}")["waiting_helps"]
    assert ec2.launch_calls() == []

    block.start = time.time()
    slurm.wait_for_job(brief, "RUNNING")
    wait_for(lambda: pool_status(cluster)["reservation"]["free"] == 1)
    status = cluster.freshet("status").stdout
    assert "its reservation is active, with 1 of 2 free" in status and "went wrong" not in status
    assert not why_with(cluster, endless, "would outlast the reservation")["waiting_helps"]
    assert finish(cluster, brief) == [0]

    # The block is extended.
    block.end += 7 * 86400
    assert slurm.wait_for_job(endless, "COMPLETED").restarts == 0
    assert slurm.run("scontrol", "-o", "show", "reservations").count("freshet-until-") == 1


def test_the_queue_gives_a_block_only_jobs_that_end_in_time(gate):
    cluster = gate.cluster
    block = cluster.ec2.add_reservation("cr-0123456789abcdef0", FIRST, "subnet-a", block=True,
                                        end=time.time() + 86400)
    cluster.start({"a": nodeset("a-1", pool(FIRST, market="capacity-block", reservation=block.id))},
                  queue={"run_on": "slurm"}, reconcile=QUICK_PASSES)
    wait_for(lambda: "freshet-until-" in gate.slurm.run("scontrol", "show", "reservations"))
    let_passes_go_by(cluster, 1)
    endless = gate.submit("--exclusive", "--", "true")
    cluster.freshet("wait", gate.submit("--time=5m", "--", "true"))
    assert not why_with(cluster, endless, "Its time limit is unlimited")["waiting_helps"]
    assert len(gate.slurm.jobs()) == 1
