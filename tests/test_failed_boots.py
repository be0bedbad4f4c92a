"""A boot that fails, with real Slurm and the real boot script. The decisions are in
tests/unit/test_boot_cases.c."""

import contextlib
import http.client
import json

import pytest

from harness.cluster import BOOT_LISTEN, nodeset, pool
from harness.user import User
from harness.wait import wait_for

NODESETS = {"c5": nodeset("c5-[1-2]", pool("c5.large"))}
ERROR = "mount.nfs: access denied"
REPORT = {"Freshet-Step": "setup", "Freshet-Status": "32"}


def report(instance, source, body=b"", headers=REPORT, method="POST"):
    connection = http.client.HTTPConnection(BOOT_LISTEN, timeout=60, source_address=(source, 0))
    with contextlib.closing(connection):
        connection.request(method, f"/v1/failed?instance={instance.id}", body, headers)
        return connection.getresponse().status


def silent_instance(cluster, **sections):
    cluster.machines.boot_on_launch = False
    cluster.start(NODESETS, **sections)
    job = cluster.slurm.submit("-wc5-1")
    wait_for(lambda: cluster.slurm.node("c5-1").address != "c5-1")
    return job, cluster.ec2.live()[0]


@pytest.mark.long
@pytest.mark.newer_slurm
def test_a_failed_setup_explains_itself_to_administrators_and_one_instance_is_kept(cluster):
    user = User(cluster)
    user.be_a_stranger_to_the_daemon()
    mended, setup = cluster.folder / "mended", cluster.folder / "setup"
    setup.write_text(f"[ ! -e {mended} ] || exit 0\n"
                     f"printf '\\033[31m{ERROR}\\033[0m \\377 password=hunter2\\n'; exit 32\n")
    cluster.start(NODESETS, boot={"setup": str(setup), "keep_failed": "30m"})
    job = user.submit()

    why = wait_for(lambda: (why := cluster.json("why", job))["boot_log"] and why)
    assert (why["cause"], why["who_must_act"]) == ("boot-failure", "administrator")
    assert why["boot_log"] == f"{ERROR} \ufffd password=(removed)"
    wait_for(lambda: cluster.json("status")["nodesets"][0]["pools"][0]["state"] != "ok")
    wait_for(lambda: len(cluster.ec2.live()) == 1)
    assert f"| {ERROR}" in cluster.freshet("why", job).stdout

    for place in False, True:
        wait_for(lambda: user.why(job, on_login_node=place)["who_must_act"] == "administrator")
        assert user.why(job, on_login_node=place)["boot_log"] is None
    [kept] = cluster.ec2.live()
    assert "only root" in user.freshet("console", kept.id, check=False).stderr
    for text in (cluster.daemon_log(), json.dumps(cluster.events()), user.freshet("report").stdout,
                 user.run("scontrol", "show", "job").stdout,
                 user.run("sinfo", "-RN", "-o%E").stdout):
        assert "boot.setup failed" in text and ERROR not in text

    cluster.kill_daemon()
    cluster.start_daemon()
    kept.console = cluster.machines.log_path(kept).read_bytes()
    console = cluster.json("console", kept.id)
    assert (console["state"], console["address"]) == ("kept", kept.address)
    assert console["report"] == {"step": "setup", "status": 32, "output": why["boot_log"] + "\n"}
    assert console["report"]["output"] in console["console"]
    assert f"log in to it at {kept.address}" in cluster.freshet("console", kept.id).stdout

    mended.touch()
    cluster.machines.reboot(kept)
    wait_for(lambda: b"was discarded" in cluster.machines.log_path(kept).read_bytes())
    cluster.freshet("retry")
    cluster.slurm.wait_for_job(job, "COMPLETED")
    assert [(each["id"], bool(each["kept_until"])) for each in cluster.instances()
            if each["state"] == "kept"] == [(kept.id, True)]
    cluster.reload_daemon(boot={"keep_failed": None})
    wait_for(lambda: kept not in cluster.ec2.live())


def test_from_another_address_only_the_console_can_bear_a_report_out(cluster):
    _, instance = silent_instance(cluster)
    proven = {**REPORT, "Freshet-Proof": "0123456789abcdef" * 2}
    assert report(instance, instance.address, b"x" * 4097) == 413
    assert report(instance, instance.address, headers={}) == 400
    assert report(instance, instance.address, method="GET") == 405
    assert report(instance, "127.0.0.1") == 403
    wait_for(lambda: report(instance, "127.0.0.1", headers=proven) == 202
             and len(cluster.ec2.calls_to("GetConsoleOutput")) >= 2)
    assert not cluster.events("boot-failed")

    instance.console = f"[9.1] freshet-boot: sending report {proven['Freshet-Proof']}\r\n".encode()
    wait_for(lambda: report(instance, "127.0.0.1", ERROR.encode(), proven) == 410)
    assert cluster.json("console", instance.id)["report"]["step"] == "setup"


def test_a_silent_instance_leaves_its_console(cluster):
    job, instance = silent_instance(cluster, boot={"timeout": "4s"})
    instance.console = b"\033[2JKernel panic\r\n"
    assert cluster.json("console", instance.id)["console"] == "Kernel panic\n"
    instance.console += b"not syncing\r\n"
    wait_for(lambda: instance not in cluster.ec2.live())
    instance.console = b""
    cluster.restart_daemon()
    shown = cluster.freshet("console", instance.id).stdout
    assert "did not register within 4s" in shown and "  | Kernel panic\n  | not syncing\n" in shown
    wait_for(lambda: cluster.json("why", job)["boot_log"] == "Kernel panic\nnot syncing")
    assert "is no node" in cluster.freshet("console", "c9-1", check=False).stderr
    assert cluster.freshet("console", check=False).returncode == 2
