"""`status`, `instances` and `events` on a login node, and what the other commands say there."""

import contextlib
import http.server
import json
import math
import shutil
import socket
import sqlite3
import threading
import urllib.error

import pytest

from harness.cluster import nodeset, pool
from harness.login import CONTROLLER, NAMED_CONTROLLER, LoginNode
from harness.paths import BUILD
from harness.socket_client import IS_ROOT, ask
from harness.wait import wait_for
from harness.web import WEB, fetch

TAG = "a-private-tag"
NODESETS = {"c5": nodeset("c5-[1-3]", pool("c5.4xlarge", price=0.68), features=["avx"]),
            "p4d": nodeset("p4d-[1-2]", pool("p4d.24xlarge", tags={"team": TAG}))}
EVERYWHERE = {"listen": "0.0.0.0:6831"}
NO_CAPACITY = "InsufficientInstanceCapacity"
COLUMNS = ("name", "nodes", "busy", "idle", "booting", "off", "blocked", "down", "unknown")


@pytest.fixture
def login(cluster, user):
    return LoginNode(cluster, user)


def without_source(answer):
    return {key: value for key, value in answer.items() if key not in ("source", "note")}


def counts(status):
    return [[each[column] for column in COLUMNS] for each in status["nodesets"]]


def start_daemon_alone(cluster, slurm_conf="", **sections):
    cluster.configure(nodesets=NODESETS, **sections)
    cluster.write_slurm_conf(NAMED_CONTROLLER + slurm_conf)
    cluster.slurm.wrap("scontrol", "echo no controller >&2; exit 1")
    cluster.start_daemon()


@contextlib.contextmanager
def following(login, *words):
    with login.begin("events", "-f", *words) as follower:
        try:
            yield follower
        finally:
            follower.kill()


def read_until(follower, part):
    return next(line for line in follower.stdout if part in line)


@pytest.mark.long
def test_a_stockout_is_seen_through_the_web_and_through_slurm(cluster, user, login):
    slurm = cluster.slurm
    cluster.ec2.fail("CreateFleet", NO_CAPACITY, times=math.inf, message=f"none for {TAG}\x9b2J")
    cluster.start(NODESETS, NAMED_CONTROLLER + "PrivateData=cloud,jobs\n"
                  "SlurmctldParameters=enable_configless\n", web=EVERYWHERE)
    others = slurm.submit("--constraint=p4d")
    wait_for(lambda: cluster.events("parked"))
    cluster.ec2.clear_faults()
    own = user.submit("--constraint=p4d")
    slurm.wait_for_job(slurm.submit("--nodelist=c5-1", script="sleep 600"), "RUNNING")
    slurm.update("NodeName=c5-3", "State=DRAIN", "Reason=fan\x1b[2J")
    expected = [["c5", 3, 1, 0, 0, 1, 0, 1, 0], ["p4d", 2, 0, 0, 0, 0, 2, 0, 0]]
    wait_for(lambda: counts(cluster.json("status")) == expected and slurm.job(own).admin_comment
             and cluster.instances()[0]["state"] == "running")
    status, [instance] = cluster.json("status"), cluster.instances()
    assert status["source"] == "daemon"

    # The controller's own file, a dead socket, and a proxy that would lead nowhere.
    login.share_config()
    login.env.update(http_proxy="http://127.0.0.1:9", ALL_PROXY="http://127.0.0.1:9")
    seen = login.json("status")
    assert (seen["source"], seen.keys(), counts(seen)) == ("web", status.keys(), expected)
    assert (seen["cost_per_hour"], seen["nodesets"][1]["pools"][0]["code"]) == (0.68, NO_CAPACITY)
    assert login.json("instances")["instances"] == [instance]
    text = login.freshet("status").stdout + login.freshet("events").stdout
    assert text.startswith("From freshetd at 127.0.0.1:6831.\n") and "none for (removed)" in text
    assert "job (hidden)" in text and f"job {others}" not in text and TAG not in text
    assert login.json("why", own)["cause"] == "no-capacity"

    # Without web.listen, then without a file, and then without a slurm.conf either.
    for prepare in lambda: login.share_config(web=None), login.config_path.unlink, \
            login.be_configless:
        prepare()
        seen = login.json("status")
        assert (seen["source"], counts(seen)) == ("slurm", expected)
        assert seen.keys() == status.keys() | {"reasons", "jobs"} and CONTROLLER in seen["note"]
        assert all(seen[key] is None for key in ("stale", "paused", "instances", "cost_per_hour"))
        assert [(each["nodes"], each["code"]) for each in seen["reasons"]] == [
            ("c5-3", None), ("p4d-[1-2]", NO_CAPACITY)]
        jobs = {int(each["job"]): each["cause"] for each in seen["jobs"]}
        # Without root, Slurm knows the user as its administrator.
        assert jobs[own] == "no-capacity" and (others in jobs) != IS_ROOT
        [shown] = login.json("instances")["instances"]
        assert shown.keys() == instance.keys() and shown["price"] is None
        assert all(shown[key] == instance[key] for key in ("node", "nodeset", "state", "address"))
    text = login.freshet("status").stdout
    assert text.startswith("From Slurm's cluster test") and "c5-3: fan [2J" in text
    assert NO_CAPACITY in text and "not known from Slurm" in text
    assert login.events()[0].keys() == cluster.events()[0].keys()
    assert seen["nodesets"][0].keys() == status["nodesets"][0].keys()
    assert {each["kind"] for each in login.events()} == {"node-reason", "job-comment", "no-history"}

    if "InstanceId" in slurm.run("sh", "-c", "scontrol update NodeName=c5-1 InstanceId=i-7 "
                                 "InstanceType=big; scontrol show node c5-1"):
        [shown] = login.json("instances")["instances"]
        assert (shown["id"], shown["type"]) in [("i-7", "big"), (instance["id"], instance["type"])]
    else:
        assert shown["id"] is None

    with following(login, "-n", "1") as follower:
        assert "no-history" in follower.stdout.readline()
        slurm.update("NodeName=c5-2", "State=DRAIN", "Reason=work")
        assert follower.stdout.readline().endswith("c5-2: work\n")
        assert read_until(follower, "node-state").endswith("c5-2: down, was off\n")

    # A stopped daemon is a failure on the controller, whatever else could answer.
    cluster.kill_daemon()
    for command in "status", "instances", "events":
        done = cluster.freshet(command, check=False)
        assert (done.returncode, done.stdout) == (1, "")
        assert f"no answer from freshetd at {cluster.state_dir}/freshet.sock" in done.stderr
    login.share_config(slurm={"conf": "/only/on/the/controller", "bin_dir": "/likewise"})
    seen = login.json("status", "--config", login.config_path)
    assert seen["source"] == "slurm" and "127.0.0.1:6831: it refuses" in seen["note"]


def test_long_lists_come_whole_and_events_are_followed(cluster, login):
    start_daemon_alone(cluster, web=EVERYWHERE, clouds={"aws": {"endpoint": "http://127.0.0.1:9"}})
    cluster.stop_daemon()
    with contextlib.closing(sqlite3.connect(cluster.state_dir / "freshet.db")) as db, db:
        db.executemany("INSERT INTO instances (cloud, id, nodeset, pool, state, launched_ms)"
                       " VALUES ('aws', ?, 'c5', 'a', 3, ?)",
                       [(f"i-{n}&a +%é", 10**12 + n) for n in range(1100)])
        db.executemany("INSERT INTO events (time_ms, kind, summary) VALUES (?, 'old', ?)",
                       [(10**12 + n, f"number {n}") for n in range(1100)])
    cluster.start_daemon()
    login.config_path.write_text("cluster: test\nslurm: {}\nweb: {listen: '0.0.0.0:6831'}\n")
    instances = cluster.instances()
    assert len(instances) == 1100 and login.json("instances")["instances"] == instances
    events = list(map(without_source, cluster.events("old")))
    assert [without_source(each) for each in login.events() if each["kind"] == "old"] == events
    assert [len(login.events("-n", count)) for count in (0, 1, 500)] == [0, 1, 500]
    for path, code in ("events?last=-1", 400), ("events?after", 400), ("instances?after=i", 410):
        with pytest.raises(urllib.error.HTTPError, match=str(code)):
            fetch(f"/v1/{path}")

    with following(login, "-n", "1") as follower:
        follower.stdout.readline()
        ask(cluster.state_dir, {"request": "nudge", "problems": ["two\nlines\x1b[2J"]})
        assert read_until(follower, " hook ").endswith("warning: two lines [2J\n")
        cluster.stop_daemon()
        assert follower.wait(60) == 1 and "no answer from" in follower.stderr.read()


def test_private_nodes_stay_private(cluster, login):
    cluster.start(NODESETS, NAMED_CONTROLLER + "PrivateData=cloud,nodes\n", web=EVERYWHERE)
    cluster.stop_daemon()
    with contextlib.closing(sqlite3.connect(cluster.state_dir / "freshet.db")) as db, db:
        db.executemany("INSERT INTO events (time_ms, kind, summary) VALUES (1, 'old', 'c5-1')",
                       [()] * 100)
    cluster.start_daemon()
    login.share_config()
    assert len(login.events()) == 40 and "only the newest" in login.freshet("events").stderr
    with pytest.raises(urllib.error.HTTPError, match="403"):
        fetch("/v1/instances")
    if IS_ROOT:
        assert login.refusal("instances").count("PrivateData=nodes") == 2
        login.config_path.unlink()
        assert "PrivateData=nodes" in login.refusal("status")


def test_the_web_shows_only_a_shared_queue_and_none_of_its_private_jobs(queue):
    (queue.folder / "slurm.conf").write_text(
        "ClusterName=test\nSlurmctldHost=localhost\nPrivateData=jobs\n")
    queue.state_dir = queue.folder / "state"
    top = {"state_dir": "state", "web": WEB, "slurm": {"conf": "slurm.conf", "bin_dir": "."}}
    queue.rehearse(top=top, run_on="local")
    queue.start_daemon()
    assert queue.json("status")["queue"]
    assert json.loads(fetch("/v1/status"))["status"]["queue"] is None
    if not IS_ROOT:
        return
    queue.freshet("shutdown")
    shutil.rmtree(queue.state_dir)
    queue.rehearse(top={**top, "user": "nobody"}, run_on="local", multi_user=True)
    queue.folder.chmod(0o1777)
    queue.copy_programs()
    queue.start_daemon()
    queue.hold("--gpus=1", prefix=["setpriv", "--reuid=60001", "--regid=60001", "--clear-groups"])
    wait_for(lambda: queue.states() == ["running"])
    devices = json.loads(fetch("/v1/status"))["status"]["queue"]["devices"]
    assert sorted((each["held"], each["job"], each["user"]) for each in devices) == [
        (False, None, None), (True, None, None)]
    assert [each["jobs"] for each in devices] == [[], []]


class Stranger(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        with contextlib.suppress(OSError):
            self.wfile.write(self.server.reply)


def reply(answer, status="200 OK"):
    body = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
    return f"HTTP/1.0 {status}\r\nLocation: /\r\n\r\n".encode() + body


def test_what_else_may_be_at_the_port(cluster, login):
    start_daemon_alone(cluster, web=EVERYWHERE)
    good = json.loads(fetch("/v1/status"))
    event = {"time": "\x1b[2J", "kind": "\x9b", "summary": "\u202e\a"}
    login.share_config(web={"listen": "0.0.0.0:6832"})
    with http.server.HTTPServer(("127.0.0.1", 6832), Stranger) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        for command, server.reply, cause in [
            ("status", reply({**good, "cluster": "other"}), "its `cluster` is other, not test"),
            ("status", reply({**good, "slurm_cluster": "b\x1b"}), "its ClusterName is b , not"),
            ("status", reply(b"the page is at /", "404 Not Found"), "an older freshetd"),
            ("status", reply(b"", "302 Found"), "HTTP 302"),
            ("status", reply(b"<html>"), "not one that freshet"),
            ("status", reply({**good, "status": {}}), "not one that freshet"),
            ("status", reply(b" " * (9 << 20)), "larger than 8 MiB"),
            ("status", b"SSH-2.0-OpenSSH\r\n", "not HTTP"),
            ("instances", reply(good), "not one that freshet"),
            ("instances", reply({**good, "instances": [], "more": True}), "1,000 pages"),
            ("events", reply({**good, "events": [{}], "reached": 1, "newest": 1}), "not one that"),
        ]:
            message = login.refusal(command)
            assert cause in message and "no controller" in message and CONTROLLER in message
        server.reply = reply({**good, "events": [event], "reached": 1, "newest": 2})
        done = login.freshet("events", check=False)
        assert (done.returncode, done.stdout.split()) == (1, ["[2J"])
        server.shutdown()

    # With its backlog full, a listener drops packets as a firewall does.
    with socket.create_server(("127.0.0.1", 6832), backlog=0), \
            socket.create_connection(("127.0.0.1", 6832)):
        assert "as behind a firewall" in login.refusal("status")
    # Any user of the login node could be listening on its loopback.
    login.share_config(web={"listen": "127.0.0.1:6831"})
    assert "closed to other machines" in login.refusal("status")


ADMINISTRATORS = ["pause", "unpause", "retry", "roll", "adopt", "test-notify", "cost"]


def test_each_command_says_where_to_go(cluster, login):
    cluster.start(NODESETS, NAMED_CONTROLLER, daemon=False)
    login.share_config()
    for words in ["jobs"], ["submit", "true"], ["why", "f1"]:
        assert f"work on {CONTROLLER}" in login.refusal(*words)
    assert f"run `freshet pause` on {CONTROLLER}" in login.refusal("pause")
    login.config_path.write_text("from_a_later_release: 1\n")
    login.config_path.chmod(0o444)
    done = login.freshet("status")
    assert "going on without" in done.stderr and done.stdout.startswith("From Slurm")

    login.config_path.unlink()
    for command in ADMINISTRATORS:
        assert f"run `freshet {command}` on {CONTROLLER}" in login.refusal(command)
    assert f"run `freshet console` on {CONTROLLER}" in login.refusal("console", "c5-1")
    for command in "cancel", "logs", "wait", "why":
        assert "use squeue" in login.refusal(command, "f1")
    for words in ["drain"], ["hold", "--name", "train"], ["cancel", "--state", "pending"]:
        assert "no queue on this machine" in login.refusal(*words)
    assert login.json("jobs") == {"jobs": []} and login.json("wait")["count"] == 0
    assert all(CONTROLLER in login.freshet(command).stderr for command in ("jobs", "shutdown"))
    assert "freshet.sock" not in login.freshet("report").stdout
    assert all("not installed" in login.refusal(*words)
               for words in (["submit", "true"], ["resources"]))
    assert list(login.home.iterdir()) == []

    # A queue of one's own comes first, running or not.
    for program in "freshetd", "freshet-run":
        shutil.copy(BUILD / program, login.folder)
    try:
        assert "use sbatch" in login.freshet("submit", "--wait", "true").stderr
        status = login.json("status")
        assert status["queue"]["pending"] == 0 and "--cluster" in status["note"]
        assert login.json("status", "--cluster")["source"] == "slurm"
        assert f"on {CONTROLLER}" in login.refusal("pause")
    finally:
        login.freshet("shutdown")
    assert "your own queue on this machine is not running" in login.refusal("status")

    # The controller is no login node, even where its freshet.yaml is not found.
    cluster.config_path.unlink()
    done = cluster.freshet("status", "--cluster", check=False)
    assert done.returncode == 1 and "name one with --config" in done.stderr


def test_with_neither_a_configuration_nor_slurm(queue):
    for command in "status", "instances", "events", *ADMINISTRATORS:
        done = queue.freshet(command, check=False)
        assert done.returncode == 1 and str(queue.folder) not in done.stderr
        assert all(part in done.stderr for part in ("--config", "controller", "freshet submit"))
