"""status, report, pause, retry, and switching a live cluster over with --observe and adopt."""

import json
import math

import pytest

from fakes.ec2 import LAUNCH
from harness.cluster import nodeset, pool
from harness.user import User
from harness.wait import wait_for

C5, P4D = "c5.4xlarge", "p4d.24xlarge"
NODESETS = {"c5": nodeset("c5-[1-3]", pool(C5, price=0.68)),
            "p4d": nodeset("p4d-1", pool(P4D, name="a"))}
BRISK = {"interval": "500ms", "orphan_age": "1s"}


def nodesets(cluster):
    return {each["name"]: each for each in cluster.json("status")["nodesets"]}


def test_status_and_retry(cluster):
    slurm, ec2 = cluster.slurm, cluster.ec2
    ec2.set_capacity(P4D, count=0)
    cluster.start(NODESETS, reconcile=BRISK)
    slurm.wait_for_job(slurm.submit("--constraint=c5", script="sleep 600"), "RUNNING")
    job = slurm.submit("--constraint=p4d")
    wait_for(lambda: nodesets(cluster)["p4d"]["blocked"] == 1 and cluster.events("parked"))

    status = cluster.json("status")
    c5, p4d = status["nodesets"]
    assert (status["stale"], status["cost_per_hour"]) == (False, 0.68)
    assert (c5["busy"], c5["idle"], c5["booting"], c5["off"]) == (1, 0, 0, 2)
    assert [c5["pools"][0][key] for key in ("state", "code", "since")] == ["ok", None, None]
    out = p4d["pools"][0]
    assert (out["state"], out["cause"]) == ("unavailable", "no-capacity")
    assert out["since"] < out["next_try"]
    text = cluster.freshet("status").stdout
    assert "1 instance, costing 0.68 an hour" in text and out["code"] in text

    assert "no nodeset p5" in cluster.freshet("retry", "p5", check=False).stderr
    assert cluster.freshet("retry", "c5", "p4d", check=False).returncode == 2
    ec2.set_capacity(P4D)
    cluster.freshet("retry", "c5")
    assert nodesets(cluster)["p4d"]["pools"][0]["state"] == "unavailable"
    cluster.freshet("retry", "p4d")
    slurm.wait_for_job(job, "COMPLETED")


def test_status_says_when_it_is_stale_and_fails_with_no_daemon(cluster):
    cluster.start(NODESETS, reconcile=BRISK)
    wait_for(lambda: not cluster.json("status")["stale"])
    cluster.ec2.fail("DescribeInstances", "UnauthorizedOperation", times=math.inf)
    cluster.slurm.wrap("scontrol", "echo no controller >&2; exit 1")
    wait_for(lambda: len(cluster.json("status")["stale_reasons"]) == 2)
    text = cluster.freshet("status").stdout
    assert all(part in text for part in ("STALE", "no controller", "UnauthorizedOperation"))
    cluster.ec2.clear_faults()
    cluster.slurm.unwrap("scontrol")
    wait_for(lambda: not cluster.json("status")["stale"])

    cluster.stop_daemon()
    done = cluster.freshet("status", "--json", check=False)
    assert (done.returncode, json.loads(done.stdout)["error"]["code"]) == (1, "unavailable")


def test_pause_holds_launches_through_a_restart(cluster):
    slurm, user = cluster.slurm, User(cluster)
    cluster.start(NODESETS, reconcile=BRISK)
    running = slurm.submit("--nodelist=c5-1", script="sleep 600")
    slurm.wait_for_job(running, "RUNNING")
    cluster.freshet("pause")
    job = user.submit("--nodelist=c5-2")
    cluster.restart_daemon()
    wait_for(lambda: user.why(job, on_login_node=True)["cause"] == "paused")
    cluster.wait_for_passes(4)

    answer = user.why(job)
    assert (answer["cause"], answer["waiting_helps"]) == ("paused", False)
    assert "PAUSED" in cluster.freshet("status").stdout
    assert len(cluster.ec2.launch_calls()) == 1
    cluster.freshet("unpause")
    slurm.wait_for_job(job, "COMPLETED")
    assert (slurm.job(running).state, slurm.job(running).restarts) == ("RUNNING", 0)
    wait_for(lambda: not any("DRAIN" in node.state for node in slurm.nodes().values()))


def test_only_administrators_steer(cluster):
    user = User(cluster)
    user.be_a_stranger_to_the_daemon()
    cluster.start(NODESETS)
    for words in ["pause"], ["unpause"], ["retry"], ["adopt"], ["adopt", "--dry-run"]:
        done = user.freshet(*words, "--json", check=False)
        assert (done.returncode, json.loads(done.stdout)["error"]["code"]) == (1, "denied")
    assert not json.loads(user.freshet("status", "--json").stdout)["paused"]


def test_a_report_holds_no_secrets(cluster):
    (cluster.folder / "user-data").write_text("#!/bin/sh\necho secret-user-data\n")
    secret_pool = pool(C5, api="run-instances", user_data="user-data", tags={"a": "secret-tag"},
                       extra={"KeyName": "secret-extra"})
    cluster.env["SITE_TOKEN"] = "secret-variable"
    cluster.ec2.fail(LAUNCH, "InvalidParameterValue", times=math.inf, message=(
        f"bad secret-extra for {cluster.ec2.access_key} at https://me:secret-pw@x/?t=secret-query "
        "with secret-variable"))
    cluster.start({"c5": nodeset("c5-1", secret_pool)})
    with cluster.config_path.open("a") as config:
        config.write("\n# secret-comment\n")
    cluster.slurm.submit("--job-name=secret-name", "--comment=secret-remark")
    wait_for(lambda: cluster.events("parked"))

    def report(*words):
        text = cluster.freshet("report", *words).stdout
        assert not any(secret in text for secret in
                       ("secret-", cluster.ec2.access_key, cluster.ec2.secret_key)), text
        return text

    parts = json.loads(report("--json"))
    assert parts["versions"]["freshet"] and parts["events"]
    assert parts["configuration"]["settings"]["cluster"] == "test"
    assert parts["status"]["nodesets"][0]["pools"][0]["code"] == "InvalidParameterValue"
    assert any("c5-1" in line for line in parts["slurm_nodes"]) and len(parts["slurm_jobs"]) == 2
    saved = cluster.folder / "report.txt"
    report("--output", saved)
    assert "== events" in saved.read_text() and saved.stat().st_mode & 0o777 == 0o600
    saved.write_text("an earlier, longer report\n" * 10000)
    report("--output", saved)
    assert "earlier" not in saved.read_text()

    cluster.stop_daemon()
    assert all(part in report() for part in ("no answer from freshetd", "ResumeProgram", C5))
    for wrong in {"password": "secret-key"}, {"endpoint": "ftp://me:secret-pw@x"}:
        cluster.configure(clouds={"aws": wrong})
        assert all(part in report() for part in ("freshet.yaml:", "ResumeProgram"))


@pytest.mark.long
def test_switching_over_a_live_cluster(cluster):
    slurm, ec2 = cluster.slurm, cluster.ec2
    cluster.start({"c5": nodeset("c5-[1-5]", pool(C5))}, reconcile=BRISK)
    jobs = [slurm.submit(f"--nodelist=c5-{number}", script="sleep 600") for number in (1, 2, 3)]
    for job in jobs:
        slurm.wait_for_job(job, "RUNNING")

    # Now it is as another tool would have left it.
    cluster.stop_daemon()
    for path in cluster.state_dir.glob("freshet.db*"):
        path.unlink()
    by_address = {instance.address: instance for instance in ec2.live()}
    first, second, foreign = (by_address[slurm.node(f"c5-{n}").address] for n in (1, 2, 3))
    first.tags, second.tags = {"Name": "one"}, {}
    foreign.tags = {"freshet-cluster": "test", "freshet-owner": "another"}
    bystander = ec2.add_instance(age_s=3600)
    ec2.calls.clear()
    changes = cluster.folder / "changes"
    slurm.wrap("scontrol", f'case "$*" in *update*|*requeue*) echo "$*" >>{changes};; esac')

    def outcomes(*words):
        return {row["node"]: (row["outcome"], row["id"])
                for row in cluster.json("adopt", *words)["nodes"]}

    cluster.start_daemon("--observe")
    waiting = slurm.submit("--nodelist=c5-4")
    wait_for(lambda: any("not done" in event["summary"] for event in cluster.events()))
    assert "OBSERVING" in cluster.freshet("status").stdout
    assert "--observe" in cluster.json("why", waiting)["summary"]
    for command in "pause", "unpause", "retry":
        done = cluster.freshet(command, check=False)
        assert done.returncode == 1 and "--observe" in done.stderr
    assert outcomes("--dry-run") == {"c5-1": ("would-adopt", first.id),
                                     "c5-2": ("would-adopt", second.id),
                                     "c5-3": ("other-owner", foreign.id)}
    assert "would be adopted" in cluster.freshet("adopt", "--dry-run").stdout
    cluster.wait_for_passes(4)
    assert not changes.exists()
    assert all(call.action.startswith(("Describe", "Get")) for call in ec2.calls)

    ec2.fail("CreateTags", "UnauthorizedOperation", times=math.inf)
    done = cluster.freshet("adopt", check=False)
    assert done.returncode == 1 and "UnauthorizedOperation" in done.stderr
    ec2.clear_faults()
    assert [outcome for outcome, _ in outcomes().values()] == ["adopted", "adopted", "other-owner"]
    assert first.tags["Name"] == "one" and first.tags["freshet-cluster"] == "test"

    cluster.restart_daemon()
    slurm.wait_for_job(waiting, "COMPLETED")
    wait_for(lambda: {("c5-1", first.id), ("c5-2", second.id)}
             <= {(row["node"], row["id"]) for row in cluster.instances()})
    assert outcomes().keys() == {"c5-3"}
    assert all((slurm.job(job).state, slurm.job(job).restarts) == ("RUNNING", 0) for job in jobs)

    slurm.run("scancel", *jobs)
    slurm.update("NodeName=c5-[1-3]", "State=POWER_DOWN")
    wait_for(lambda: first.state == second.state == "terminated")
    cluster.wait_for_passes(4)
    assert (foreign.state, foreign.tags["freshet-owner"]) == ("running", "another")
    assert (bystander.state, bystander.tags) == ("running", {})
