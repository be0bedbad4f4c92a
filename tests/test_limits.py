"""Past each limit of docs/limits.md the refusal is clear and takes little memory, and no client
keeps another waiting."""

import base64
import contextlib
import json
import re
import resource
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from fakes.ec2 import FakeEc2
from fakes.gce import ZONE, FakeGce
from fakes.oci import POOL, FakeOci
from harness.cluster import nodeset, pool
from harness.paths import BUILD, FRESHET
from harness.provider import Provider
from harness.socket_client import DAEMON_ENV, Connection, ask
from harness.wait import wait_for
from harness.web import WEB, page_data

MIB = 1 << 20
CAP = 256 * MIB
STRANGER = 60001
# ASan reserves terabytes of addresses, so it gets a cap on each allocation instead.
SANITIZED = "FRESHET_SANITIZE:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text()
ASAN_CAP = ":quarantine_size_mb=1:allocator_may_return_null=1:max_allocation_size_mb=80"


@pytest.fixture(autouse=True)
def capped_sanitizer(sanitizer_reports, monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", ASAN_CAP, prepend=":")


@contextlib.contextmanager
def capped(process):
    if not SANITIZED:
        resource.prlimit(process.pid, resource.RLIMIT_AS, (CAP, CAP))
    yield
    status = Path(f"/proc/{process.pid}/status").read_text()
    assert int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 < CAP


def run_capped(*arguments, env=None):
    cap = [] if SANITIZED else ["prlimit", f"--as={CAP}"]
    return subprocess.run([*cap, FRESHET, *arguments], env=env, text=True, capture_output=True,
                          timeout=120)


def excuse_failed_allocations(reports):
    for report in reports.iterdir():
        assert all("failed to allocate" in line for line in report.read_text().splitlines())
        report.unlink()


def check(cluster):
    done = run_capped("check", env=cluster.env)
    assert done.returncode == 1, done.stderr
    return done.stdout


def empty_objects(size):
    """The JSON that takes the most memory for its size."""
    return b"[" + b"{}," * (size // 3 - 1) + b"{}]"


def words(*texts):
    return base64.b64encode("".join(text + "\0" for text in texts).encode()).decode()


@pytest.fixture
def site(cluster):
    cluster.configure(nodesets={"c5": nodeset("c5-[1-3]", pool("c5.large"))}, web=WEB)
    cluster.write_slurm_conf()
    cluster.env.update(DAEMON_ENV)
    return cluster


def test_the_configuration(site):
    def nodesets(*hostlists):
        return json.dumps({**site.config, "nodesets": {
            f"set{i}": nodeset(nodes, pool("c5.large")) for i, nodes in enumerate(hostlists)}})

    aliases = "a0: &a0 x\n" + "".join(
        f"a{i}: &a{i} [{f'*a{i - 1},' * 9}]\n" for i in range(1, 20))
    for text, cause in [
        ("#" * (2 * MIB), "larger than the limit of 1024 KiB"),
        ("[" * 500_000, "nested more than 32 deep"),
        (aliases, "too large once aliases are expanded"),
        (f"a: &a {'x' * 500_000}\nb: [{'*a,' * 1000}]", "too large once aliases are expanded"),
        (nodesets("n[1-1000000000]"), "more than 1000000 names"),
        (nodesets("x" * 200 + "[1-400000]"), "more than 64 MiB"),
        (nodesets(*(f"n{i}-[1-900000]" for i in range(50))), "500000"),
    ]:
        site.config_path.write_text(text)
        assert cause in check(site)


def test_slurm_conf(site):
    start = site.slurm.conf.read_text()
    for text, cause in [
        ("#" * (33 * MIB), "larger than the limit of 32768 KiB"),
        ("Include slurm.conf\n", "includes nest too deeply"),
        ("a=b\n" * 1_500_000, "more than 1500000 settings"),
        ("NodeName=a[1-2000]\nNodeName=b[1-999000]\n", "more than 1000000 nodes"),
    ]:
        site.slurm.conf.write_text(start + text)
        assert cause in check(site)


def test_requests(site):
    site.start_daemon()
    with capped(site.daemon):
        for uid, request, cause in [
            (STRANGER, b" " * MIB, "larger than 256 KiB"),
            (STRANGER, empty_objects(200_000), "more than 1000 values"),
            (STRANGER, b"[" * 65 + b"]" * 65, "nested more than 64 deep"),
            (0, b" " * (17 * MIB), "larger than 16384 KiB"),
            (0, empty_objects(15 * MIB), "more than 2000000 values"),
        ]:
            assert cause in ask(site.state_dir, request + b"\n", uid)["error"]["message"]
        jobs = [[job, "c5-1"] for job in range(1, 100_001)]
        assert "result" in ask(site.state_dir, {"request": "resume", "nodes": "c5-1", "jobs": jobs})


def test_the_queue(site):
    site.configure(queue={})
    site.start_daemon()
    job = {"request": "submit", "arguments": words("true"), "environment": words(), "umask": 0,
           "texts": words(str(site.folder), "out", "name")}
    with capped(site.daemon):
        for request, cause in [
            ({**job, "array": "0-2000000000"}, "at most 250000 tasks"),
            ({**job, "array": "1-200000," * 20_000 + "1"}, "at most 250000 tasks"),
        ]:
            assert cause in ask(site.state_dir, request)["error"]["message"]
    assert ask(site.state_dir, job) == {"result": {"id": "f1"}}
    repeated = {"request": "wait", "jobs": "f1," * 50_000 + "f1"}
    assert ask(site.state_dir, repeated)["result"]["count"] == 1


def test_a_slurm_command_that_prints_without_end(site, sanitizer_reports):
    go = site.folder / "go"
    for command in "squeue", "scontrol":
        site.slurm.wrap(command, f"until [ -e {go} ]; do sleep 0.1; done; exec yes")
    site.start_daemon()
    with capped(site.daemon):
        go.touch()
        wait_for(lambda: "printed too much" in site.daemon_log())
        assert site.instances() == []
    site.stop_daemon()
    excuse_failed_allocations(sanitizer_reports)


def test_a_trace_that_outgrows_the_memory(tmp_path, sanitizer_reports):
    trace = tmp_path / "long.csv"
    trace.write_text("Submit,Elapsed,NCPUS\n" + "1,1,1\n" * 2_500_000)
    done = run_capped("simulate", "--json", "--procs", "4", trace)
    assert done.returncode == 1
    assert json.loads(done.stdout)["error"]["message"].startswith("out of memory")
    excuse_failed_allocations(sanitizer_reports)


def refusal(provider):
    error = provider.list()["error"]
    assert error["cause"] == "cloud-error"
    return error["message"]


def test_a_script(tmp_path):
    program = tmp_path / "program"
    program.write_text(f"#!/bin/sh\nexec cat {tmp_path}/reply\n")
    program.chmod(0o755)
    with Provider(tmp_path, {"provider": "script", "program": "program"}, {}, {}) as provider, \
            capped(provider.process):
        for reply, cause in [(b" " * (33 * MIB), "over 32 MiB"),
                             (empty_objects(31 * MIB), "more than 2000000 values")]:
            (tmp_path / "reply").write_bytes(reply)
            assert cause in refusal(provider)


def test_ec2(tmp_path):
    record = b"<item><instanceId>i-1</instanceId></item>"
    start = b"<DescribeInstancesResponse><reservationSet><item><instancesSet>"
    with FakeEc2() as ec2, Provider(
            tmp_path, {"provider": "ec2", "region": ec2.region, "endpoint": ec2.url},
            {"template": "node"}, ec2.env()) as provider, capped(provider.process):
        for reply in [b" " * (65 * MIB), start + b"<a>" * MIB, start + b"<!--" + b"x" * (63 * MIB),
                      start + record * (63 * MIB // len(record))]:
            ec2.reply_with("DescribeInstances", 200, reply)
            assert "too large" in refusal(provider)


def assert_json_pages_are_limited(fake, action, provider):
    with provider, capped(provider.process):
        for reply, cause in [(b" " * (17 * MIB), "too large"), (b"[" * MIB, "more than 64 deep"),
                             (empty_objects(15 * MIB), "more than 300000 values")]:
            fake.reply_with(action, 200, reply)
            assert cause in refusal(provider)


def test_gce(tmp_path):
    with FakeGce() as gce:
        cloud = {"provider": "gce", "project": gce.project, "endpoint": gce.url}
        provider = Provider(tmp_path, cloud, {"template": "node", "zone": ZONE}, gce.env())
        assert_json_pages_are_limited(gce, "instances.aggregatedList", provider)


def test_oci(tmp_path):
    with FakeOci() as oci:
        provider = Provider(tmp_path, oci.cloud_settings(tmp_path), POOL, {"HOME": str(tmp_path)})
        assert_json_pages_are_limited(oci, "ListInstances", provider)


def test_silent_clients_and_those_that_never_read_delay_nobody(site):
    site.start_daemon()
    with contextlib.ExitStack() as stack:
        for port, path in (6830, b"/v1/whoami"), (6831, b"/page.json"):
            whole = b"GET " + path + b" HTTP/1.1\r\n\r\n"
            for text in b"", whole[:-3], whole * 100:
                stack.enter_context(socket.create_connection(("127.0.0.1", port))).sendall(text)
        silent = stack.enter_context(Connection(site.state_dir, STRANGER))
        assert page_data()["cluster"] == "test"
        assert ask(site.state_dir, {"request": "nudge"}) == {"result": {}}
        assert "in time" in silent.answer()["error"]["message"]


def test_a_flood_of_requests_goes_behind_the_hooks(site):
    """Each answer to `events` shows whether it was made before or after the hook's."""
    def saw_hook(connection):
        kinds = []
        while "item" in (line := connection.line()):
            kinds.append(line["item"]["kind"])
        return "hook" in kinds

    site.start_daemon()
    wait_for(lambda: site.events("start"))
    site.daemon.send_signal(signal.SIGSTOP)
    wait_for(lambda: "State:\tT" in Path(f"/proc/{site.daemon.pid}/status").read_text())
    with contextlib.ExitStack() as stack:
        def send(uid, request):
            return stack.enter_context(Connection(site.state_dir, uid)).send(request)

        flood = [send(STRANGER, {"request": "events"}) for _ in range(32)]
        hook = send(0, {"request": "nudge", "problems": ["here"]})
        site.daemon.send_signal(signal.SIGCONT)
        assert hook.answer() == {"result": {}}
        assert [saw_hook(each) for each in flood].count(False) <= 2
