"""`freshet why` on real Slurm, as an ordinary user, with the socket and on a login node."""

import json
import math
import re

import pytest

from fakes.ec2 import LAUNCH
from harness.cluster import nodeset, pool
from harness.scenes import FIRST, QUICK_PASSES, SECOND, drained, start
from harness.socket_client import IS_ROOT, ask
from harness.wait import wait_for

C5, P4D = "c5.4xlarge", "p4d.24xlarge"
STOCKOUT = "InsufficientInstanceCapacity"
NODESETS = {"c5": nodeset("c5-[1-3]", pool(C5)), "p4d": nodeset("p4d-[1-2]", pool(P4D, name="a"))}
CONTRACT = {"job", "cause", "summary", "waiting_helps", "code", "message", "nodeset", "pool",
            "since", "next_try"}


def wait_for_cause(user, job, cause, **options):
    """What the daemon and a login node say, once both give this cause."""
    def both():
        answers = [user.why(job), user.why(job, on_login_node=True)]
        return all(answer["cause"] == cause for answer in answers) and answers
    answers = wait_for(both, f"job {job} to wait for {cause}", **options)
    assert [answer["source"] for answer in answers] == ["daemon", "slurm"]
    assert all(answer.keys() >= CONTRACT for answer in answers)
    return answers


def wait_until_parked(cluster, job):
    wait_for(lambda: (seen := cluster.slurm.job(job)).state == "PENDING" and seen.restarts
             and "next_try=" in seen.admin_comment and cluster.events("parked"))


def test_a_stockout(cluster, user):
    slurm = cluster.slurm
    updates = cluster.folder / "updates"
    slurm.wrap("scontrol", f'case "$*" in *AdminComment*) echo "$*" >>{updates};; esac')
    cluster.ec2.set_capacity(P4D, count=0)
    cluster.start(NODESETS, reconcile={"interval": "500ms"})
    job = user.submit("--constraint=p4d", "--comment=mine", script="sleep 600")
    wait_until_parked(cluster, job)

    here, there = wait_for_cause(user, job, "no-capacity")
    assert {**here, "source": "slurm"} == there
    assert (here["job"], here["code"], here["nodeset"], here["pool"]) == (
        str(job), STOCKOUT, "p4d", "a")
    assert here["waiting_helps"] and here["who_must_act"] == "nobody" and here["attempts"] == 1
    assert here["message"] and here["since"] < here["next_try"]
    assert here["alternative"] == {"nodeset": "c5", "option": "--constraint=c5"}
    assert here["summary"] in slurm.job(job).admin_comment
    text = user.freshet("why", job).stdout
    assert text.startswith(f"Job {job} waits for p4d nodes: the cloud has no {P4D} in subnet-a")
    assert all(part in text for part in (STOCKOUT, "Since:", "Next try:", "--constraint=c5"))

    written = updates.read_text()
    cluster.wait_for_passes(3)
    assert updates.read_text() == written

    # With an administrator's own comment, a login node goes by the nodes' Reason.
    annotated = user.submit("--constraint=p4d", "--hold")
    slurm.update(f"JobId={annotated}", "AdminComment=ticket 12")
    user.run("scontrol", "release", annotated)
    assert [answer["code"] for answer in wait_for_cause(user, annotated, "no-capacity")] == [
        STOCKOUT, STOCKOUT]
    cluster.wait_for_passes(3)
    assert slurm.job(annotated).admin_comment == "ticket 12"

    # A hold outranks a comment that nobody has cleared yet.
    cluster.stop_daemon()
    assert user.why(job)["cause"] == "daemon-down"
    assert user.why(job, on_login_node=True)["cause"] == "no-capacity"
    user.run("scontrol", "hold", job)
    assert user.why(job, on_login_node=True)["cause"] == "held"
    user.run("scontrol", "release", job)

    cluster.start_daemon()
    cluster.ec2.set_capacity(P4D)
    cluster.freshet("retry")
    slurm.wait_for_job(job, "RUNNING")
    wait_for(lambda: slurm.job(job).admin_comment == "")
    assert slurm.run("squeue", "-h", f"-j{job}", "-o%k").strip() == "mine"
    assert user.freshet("why", job).stdout == f"Job {job} is running.\n"


@pytest.mark.parametrize("code, cause", [("UnauthorizedOperation", "auth"),
                                         ("InvalidLaunchTemplateName.NotFound", "bad-config")])
def test_a_refusal_that_needs_an_administrator_and_holds_escapes(cluster, user, code, cause):
    message = "no \x9b31m\u202eentry\n\"here\" [cause=none] JobId=1 Priority=0"
    cluster.ec2.fail(LAUNCH, code, times=math.inf, message=message)
    cluster.start(NODESETS)
    job = user.submit("--constraint=p4d")
    wait_until_parked(cluster, job)

    for answer in wait_for_cause(user, job, cause):
        assert (answer["code"], answer["who_must_act"]) == (code, "administrator")
        assert not answer["waiting_helps"] and "Priority=0" in answer["message"]
    for text in (user.freshet("why", job).stdout, user.freshet("status").stdout,
                 user.freshet("why", job, on_login_node=True).stdout,
                 user.freshet("report").stdout, cluster.slurm.job(job).admin_comment):
        assert "31m" in text and text.replace("\n", "").isprintable()


def test_a_job_larger_than_the_quota(cluster, user):
    cluster.ec2.set_quota(C5, 1)
    cluster.start(NODESETS)
    job = user.submit("--constraint=c5", "-N3")
    wait_until_parked(cluster, job)
    for answer in wait_for_cause(user, job, "quota"):
        assert not answer["waiting_helps"] and answer["who_must_act"] == "administrator"
        assert "needs 3 c5 nodes" in answer["summary"] and answer["alternative"] is None


def test_throttling_and_booting(cluster, user):
    cluster.machines.boot_on_launch = False
    throttle = cluster.ec2.fail(LAUNCH, "RequestLimitExceeded", times=math.inf)
    cluster.start(NODESETS)
    job = user.submit("--constraint=c5")
    assert all(answer["waiting_helps"] for answer in wait_for_cause(user, job, "throttled"))
    throttle.release()
    wait_for(cluster.ec2.live)
    here, _ = wait_for_cause(user, job, "booting")
    assert here["nodeset"] == "c5" and here["waiting_helps"]


def test_slurms_own_reasons(cluster, user):
    slurm = cluster.slurm
    cluster.start(NODESETS)
    whole = ("--constraint=c5", "-N3", "--exclusive")
    running = user.submit(*whole, script="sleep 600")
    slurm.wait_for_job(running, "RUNNING")
    held = user.submit("--hold")
    array = user.submit("--hold", "--array=1-9")
    heterogeneous = user.submit("--hold", "-N1", ":", "-N1")
    too_large = user.submit("--hold", "-N9")  # 24.11 refuses it unless it is held
    user.run("scontrol", "release", too_large)
    cases = [
        (running, "none", "nobody"),
        (user.submit(*whole), "resources", "nobody"),
        (user.submit(*whole), "priority", "nobody"),
        (held, "held", "user"),
        (array, "held", "user"),
        (f"{array}_7", "held", "user"),
        (heterogeneous, "held", "user"),
        (f"{heterogeneous}+0", "held", "user"),
        (user.submit(f"--dependency=afterok:{held}"), "dependency", "nobody"),
        (user.submit("--begin=now+1hour"), "other", "nobody"),
        (too_large, "too-large", "user"),
    ]
    for job, cause, actor in cases:
        for answer in wait_for_cause(user, job, cause):
            assert (answer["job"], answer["who_must_act"]) == (str(job), actor)
    assert not any(job.admin_comment for job in slurm.jobs().values())

    # Nodes that are up need no daemon.
    cluster.stop_daemon()
    assert user.why(cases[1][0])["cause"] == "resources"


def test_drained_nodes(cluster, user):
    cluster.start(NODESETS, reconcile={"interval": "500ms"})
    cluster.slurm.update("NodeName=c5-[2-3]", "State=DRAIN", "Reason=bad \x1b[2Jfan")
    for options, example in (["-N2", "--constraint=c5"], "c5-2"), (["--nodelist=c5-3"], "c5-3"):
        job = user.submit(*options)
        wait_for(lambda: user.why(job)["who_must_act"] == "administrator")
        for answer in wait_for_cause(user, job, "nodes-down"):
            assert f"{example} (bad  [2Jfan)" in answer["summary"] and not answer["waiting_helps"]


def test_nodes_that_slurm_does_not_show(cluster, user):
    slurm = cluster.slurm
    cluster.start(NODESETS, slurm_conf="PrivateData=usage\n")
    slurm.update("NodeName=c5-[1-3]", "State=DRAIN", "Reason=work")
    job = user.submit("--constraint=c5")
    # Only 22.05 hides powered-down nodes.
    expected = "(work)" if "c5-1" in slurm.run("sinfo", "-hN") else "PrivateData=cloud"
    wait_for(lambda: expected in user.why(job)["summary"])
    assert all(expected in answer["summary"] for answer in wait_for_cause(user, job, "nodes-down"))


def test_a_daemon_that_is_down(cluster, user):
    cluster.start(NODESETS)
    cluster.kill_daemon()
    job, annotated = user.submit("--nodelist=c5-1"), user.submit("--nodelist=c5-2", "--hold")
    cluster.slurm.update(f"JobId={annotated}", "AdminComment=ticket 12")
    assert user.why(annotated)["cause"] == "held"
    user.run("scontrol", "release", annotated)
    cluster.slurm.wait_for_job(annotated, "CONFIGURING")
    wait_for(lambda: cluster.slurm.job(job).admin_comment)

    for answer in user.why(job), user.why(job, on_login_node=True), user.why(annotated):
        assert (answer["cause"], answer["who_must_act"]) == ("daemon-down", "administrator")
    cluster.configure(host="elsewhere")
    assert user.why(annotated)["cause"] == "booting"

    cluster.configure(host=None)
    cluster.machines.boot_on_launch = False
    cluster.start_daemon()
    wait_for_cause(user, job, "booting")


def test_what_is_not_a_job(cluster, user):
    cluster.start(NODESETS, daemon=False)
    answer = user.why(4711)
    assert answer.keys() >= CONTRACT and not answer["found"] and not answer["waiting_helps"]
    assert "no job 4711" in user.freshet("why", 4711).stdout
    for words in [], ["banana"], ["1", "2"], ["0"], ["1_"], ["1,2"], ["99999999999"]:
        done = user.freshet("why", *words, "--json", check=False)
        assert (done.returncode, json.loads(done.stdout)["error"]["code"]) == (2, "usage")

    job = user.submit("--hold")
    cluster.config_path.write_text("nodesets: [")
    done = user.freshet("why", job)
    assert "is held" in done.stdout and "without the configuration" in done.stderr
    assert user.freshet("why", job, "--config", cluster.config_path, check=False).returncode == 1


def test_private_jobs(cluster, user):
    user.be_a_stranger_to_the_daemon()
    cluster.machines.boot_on_launch = False
    cluster.ec2.set_capacity(P4D, count=0)
    cluster.start(NODESETS, slurm_conf="PrivateData=cloud,jobs\nFirstJobId=70001\n")
    booting = cluster.slurm.submit("--nodelist=c5-1")
    parked = cluster.slurm.submit("--constraint=p4d")
    wait_until_parked(cluster, parked)
    if IS_ROOT:  # These need a second user in Slurm itself.
        own = user.submit("--nodelist=c5-2")
        wait_for(lambda: (answer := user.why(own))["cause"] == "booting" and answer["since"])
        assert not user.why(parked)["found"]
        assert not re.search(rf"\b({booting}|{parked})\b", user.freshet("report").stdout)

    def claim(job, uid, **changes):
        facts = {"id": job, "state": 1, "nodes": "c5-1", "requeueable": True, "uid": uid,
                 **dict.fromkeys(["reason", "partitions", "features", "gres_per_node",
                                  "gres_per_job", "required_nodes", "excluded_nodes",
                                  "reservation"], ""),
                 **dict.fromkeys(["restarts", "eligible_s", "node_count", "cpus", "cpus_per_node",
                                  "memory_mib", "scratch_mib"], 0), **changes}
        return ask(cluster.state_dir, {"request": "why", "job": facts}, uid)

    assert claim(booting, 0)["result"]["since"]
    assert claim(booting, user.uid) == claim(4711, user.uid)
    for wrong in ({"state": 9}, {"nodes": None}, {"nodes": "a[1-999]b[1-999]"},
                  {"eligible_s": 2**62}, {"cpus": -1}):
        assert claim(booting, user.uid, **wrong)["error"]["code"] == "invalid"

    assert str(parked) in cluster.freshet("events").stdout
    for command in "events", "status", "instances":
        assert not re.search(rf"\b({booting}|{parked})\b", user.freshet(command).stdout)
    assert "job (hidden) can run nowhere else" in user.freshet("events").stdout


def test_the_alternative_is_in_a_partition_that_would_run_the_job(cluster):
    cluster.ec2.set_capacity(FIRST, count=0)
    cluster.start({name: nodeset(f"{name}-1", pool(kind), partition=name) for name, kind in
                   zip("abcd", [FIRST, SECOND, SECOND, SECOND])}, reconcile=QUICK_PASSES)
    cluster.slurm.update("PartitionName=b", "MaxTime=10")
    cluster.slurm.update("PartitionName=c", "State=DOWN")
    job = cluster.slurm.submit("--partition=a", "--time=60")
    assert wait_for(lambda: cluster.json("why", job)["alternative"])["nodeset"] == "d"


def test_a_dropped_nodesets_drain_is_the_administrators_to_lift(cluster):
    cluster.ec2.set_capacity(FIRST, count=0)
    slurm, _ = start(cluster, b="b-1")
    slurm.submit("-Ca")
    wait_for(lambda: len(drained(cluster)) == 4)
    cluster.reload_daemon(nodesets={"a": None})
    job = slurm.submit("-Ca")
    wait_for(lambda: cluster.json("why", job)["who_must_act"] == "administrator")
