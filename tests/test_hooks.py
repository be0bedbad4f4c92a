"""The four programs that slurmctld runs."""

import json
import signal
import socket
import subprocess

import pytest

from harness.cluster import nodeset, pool
from harness.paths import BUILD
from harness.socket_client import Connection
from harness.wait import wait_for

NODESETS = {"c5": nodeset("c5-[1-3]", pool("c5.4xlarge"))}
PROLOG = BUILD / "freshet-prolog"


@pytest.fixture
def site(cluster):
    """Files only: no controller and no daemon. Slurm's commands fail at once."""
    cluster.configure(nodesets=NODESETS)
    cluster.write_slurm_conf()
    for command in "scontrol", "squeue", "sinfo":
        cluster.slurm.wrap(command, "exit 1")
    return cluster


@pytest.fixture
def listener(site):
    """In the daemon's place, to see what a hook sends."""
    site.state_dir.mkdir()
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(site.state_dir / "freshet.sock"))
        server.listen()
        server.settimeout(60)
        yield server


def resume_file(cluster, text='{"jobs": []}'):
    path = cluster.folder / "resume.json"
    path.write_text(text)
    return {"SLURM_RESUME_FILE": str(path)}


def start_as_slurm_does(cluster, name, *arguments, **env):
    """With no PATH, and descriptors 0, 1 and 2 closed."""
    env = [f"{key}={value}" for key, value in {"SLURM_CONF": cluster.slurm.conf, **env}.items()]
    return subprocess.Popen(["sh", "-c", 'exec env -i "$@" <&- >&- 2>&-', "sh", *env,
                             BUILD / f"freshet-{name}", *arguments])


def take_request(listener):
    connection, _ = listener.accept()
    with connection.makefile() as lines:
        return connection, json.loads(lines.readline())


def serve_one(listener):
    connection, request = take_request(listener)
    with connection:
        connection.sendall(b'{"result": {}}\n')
    return request


def test_resume_sends_each_jobs_nodes_in_order(site, listener):
    jobs = [{"job_id": 9, "nodes_alloc": "c5-[1-3]", "nodes_resume": "c5-[1-2]", "extra": None},
            {"job_id": 7, "nodes_alloc": "c5-2", "nodes_resume": "c5-2"}]
    hook = start_as_slurm_does(site, "resume", "c5-[1-2]",
                               **resume_file(site, json.dumps({"jobs": jobs})))
    assert serve_one(listener) == {"request": "resume", "nodes": "c5-[1-2]", "problems": [],
                                   "jobs": [[9, "c5-[1-3]"], [7, "c5-2"]]}
    assert hook.wait(60) == 0


@pytest.mark.parametrize("nodes, text, cause", [
    ("c5-[1-2]", '{"jobs": [', "resume.json"),
    ("c5-[1-2]", None, "SLURM_RESUME_FILE"),
    ("c5-1,n[1-1000000000],c5-2", '{"jobs": []}', "n[1-1000000000]"),
    ("c5-[1,2],n[3-", '{"jobs": []}', "n[3-"),
    ("c5-1,stray,c5-2", '{"jobs": []}', "stray"),
    pytest.param("c5-[1-2]", '{"jobs": []}' + " " * (32 << 20), "larger than the limit",
                 id="large"),
    pytest.param("c5-[1-2]", '{"jobs": [' + "{}," * 2_000_000 + "{}]}", "more than 2000000 values",
                 id="many values"),
    pytest.param("c5-[1-2]", '{"jobs": ' + "[" * 100_000, "more than 64 deep", id="deep"),
])
def test_bad_input_is_named_and_the_good_nodes_are_still_sent(site, listener, nodes, text, cause):
    hook = start_as_slurm_does(site, "resume", nodes, **(resume_file(site, text) if text else {}))
    request = serve_one(listener)
    assert request["nodes"] == "c5-[1-2]" and cause in request["problems"][0]
    assert hook.wait(60) == 1


def test_a_problem_reaches_stderr_and_the_events(site):
    site.start_daemon()
    done = site.hook("resume", "c5-1", check=False, SLURM_RESUME_FILE="/no/such/file")
    assert done.returncode == 1 and "/no/such/file" in done.stderr
    assert "stray" in site.hook("suspend", "stray").stderr
    missing, stray = site.events("hook")
    assert "/no/such/file" in missing["summary"] and "stray" in stray["summary"]


def test_a_hook_that_finds_no_daemon_says_so_in_syslog(site):
    path = site.folder / "syslog"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as syslog:
        syslog.bind(str(path))
        syslog.settimeout(60)
        private_dev = 'mount -n -t tmpfs tmpfs /dev && ln -s "$1" /dev/log && exec "$2" c5-1'
        done = subprocess.run(["unshare", "--mount", "sh", "-c", private_dev, "sh", path,
                               BUILD / "freshet-suspend"], env=site.env, timeout=60)
        message = syslog.recv(4096).decode()
    assert done.returncode == 1
    assert "freshet-suspend[" in message and "no answer from freshetd" in message


@pytest.mark.parametrize("name", ["resume", "suspend", "resume-fail"])
def test_other_nodes_get_their_program_with_the_daemon_down(site, name):
    program, seen = site.folder / "other", site.folder / "seen"
    program.write_text(f'#!/bin/sh\n{{ echo "$@"; /bin/cat "$SLURM_RESUME_FILE"; }} >{seen}\n')
    program.chmod(0o755)
    programs = {"resume": "/bin/false", "suspend": "/bin/false", name.replace("-", "_"): "other"}
    site.configure(slurm={"other_nodes": programs})
    assert start_as_slurm_does(site, name, "old1,c5-1,old2", **resume_file(site)).wait(60) == 1
    assert seen.read_text() == 'old[1-2]\n{"jobs": []}'
    assert start_as_slurm_does(site, name, "old3", **resume_file(site)).wait(60) == 0
    assert seen.read_text().startswith("old3\n")


OTHER_NODES_YAML = """\
cluster: test
state_dir: state
slurm: {bin_dir: /nowhere, other_nodes: {resume: other}}
clouds: {here: {provider: local}}
nodesets:
  c5: {nodes: "c5-[1-3]", cpus: 4, memory: 1G, pools: [{cloud: here}]}
"""


@pytest.mark.parametrize("good, bad, cause, daemon_ran, served", [
    ("cpus", "cups", "cups", False, True),
    ("{nodes", "{nodez", "nodez", False, False),
    ("nodesets", "nodsets", "nodsets", False, False),
    ("{nodes", "{nodez", "nodez", True, True),
    ("other_nodes", "other_node", "other_node", True, True),
    ("here}]}", "here}]", "freshet.yaml:", True, True),
])
def test_a_mistake_in_the_configuration_stops_no_node(site, good, bad, cause, daemon_ran, served):
    program, seen = site.folder / "other", site.folder / "seen"
    program.write_text(f'#!/bin/sh\necho "$@" >{seen}\n')
    program.chmod(0o755)
    site.config_path.write_text(OTHER_NODES_YAML)
    if daemon_ran:
        site.start_daemon()
        site.freshet("instances")
        site.stop_daemon()
    site.config_path.write_text(OTHER_NODES_YAML.replace(good, bad))
    done = site.hook("resume", "old1,c5-1", check=False, **resume_file(site))
    assert done.returncode == 1 and cause in done.stderr
    assert (seen.exists() and seen.read_text()) == (served and "old1\n")
    assert ("no answer from freshetd" in done.stderr) == served


def test_a_failure_of_the_other_program_is_reported(site):
    site.configure(slurm={"other_nodes": {"resume": "/no/such/program", "suspend": "/bin/false"}})
    site.start_daemon()
    for name, program in ("resume", "/no/such/program"), ("suspend", "/bin/false"):
        done = site.hook(name, "old1", check=False, **resume_file(site))
        assert done.returncode == 1 and program in done.stderr
        assert program in site.events("hook")[-1]["summary"]


def test_jobs_are_told_that_the_daemon_is_down(cluster):
    cluster.start(NODESETS, daemon=False)
    slurm = cluster.slurm
    with slurm.one_resume_call():
        plain, annotated = slurm.submit("-w", "c5-1"), slurm.submit("-w", "c5-2")
        held = slurm.submit("--hold")
        slurm.update(f"JobId={annotated}", "AdminComment=ask Support first")
    comment = wait_for(lambda: slurm.job(plain).admin_comment)
    assert comment.startswith("freshet: ") and "[cause=daemon-down" in comment
    assert cluster.hook("resume", "c5-[1-2]", check=False, **resume_file(cluster)).returncode == 1
    assert slurm.job(annotated).admin_comment == "ask Support first"
    assert slurm.job(held).admin_comment == ""


# freshet-prolog

def test_the_prolog_exits_0_whatever_is_wrong(site):
    for env, cause in [
        ({}, "SLURM_JOB_NODELIST"),
        ({"SLURM_JOB_NODELIST": "c5-["}, "c5-["),
        ({"SLURM_JOB_NODELIST": "c5-1"}, "no answer from freshetd"),
        ({"FRESHET_CONFIG": "/no/such.yaml"}, "/no/such.yaml"),
    ]:
        done = subprocess.run([PROLOG], env={**site.env, **env}, capture_output=True, text=True,
                              timeout=60)
        assert done.returncode == 0 and cause in done.stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGABRT, signal.SIGSEGV])
def test_the_prolog_exits_0_on_a_signal(site, listener, number):
    prolog = start_as_slurm_does(site, "prolog", SLURM_JOB_NODELIST="c5-1")
    connection, request = take_request(listener)
    with connection:
        connection.sendall(b'{"item": {}}\n')
        prolog.send_signal(number)
        assert prolog.wait(60) == 0
    assert request == {"request": "prolog", "nodes": "c5-1"}


@pytest.mark.parametrize("setting, first_word", [("", b""),
                                                 ("PrologEpilogTimeout=2", b'{"item": {}}\n')])
def test_the_prolog_leaves_a_daemon_that_hangs(site, listener, setting, first_word):
    site.write_slurm_conf(setting)
    prolog = start_as_slurm_does(site, "prolog", SLURM_JOB_NODELIST="c5-1")
    connection, _ = take_request(listener)
    with connection:
        connection.sendall(first_word)
        assert prolog.wait(60) == 0


def test_a_waiting_prolog_asks_the_next_daemon(site, listener):
    prolog = start_as_slurm_does(site, "prolog", SLURM_JOB_NODELIST="c5-1", SLURM_JOB_ID=7)
    connection, request = take_request(listener)
    with connection:
        connection.sendall(b'{"item": {}}\n')
    take_request(listener)[0].close()
    assert serve_one(listener) == request
    assert prolog.wait(60) == 0


def test_the_prolog_of_other_nodes_asks_nothing(site):
    done = subprocess.run([PROLOG], env={**site.env, "SLURM_JOB_NODELIST": "old[1-2]"},
                          capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")


def test_the_daemon_holds_a_prolog_through_a_reload_until_the_node_is_up(cluster):
    cluster.machines.boot_on_launch = False
    cluster.start(NODESETS)
    cluster.slurm.submit("-w", "c5-1")
    [instance] = wait_for(cluster.ec2.live)
    with Connection(cluster.state_dir) as prolog:
        assert "item" in prolog.send({"request": "prolog", "nodes": "c5-1"}).line()
        cluster.reload_daemon()
        cluster.machines.boot(instance)
        assert prolog.line() == {"result": {}}
        assert cluster.slurm.node("c5-1").is_up
