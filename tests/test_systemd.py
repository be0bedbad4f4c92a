"""What freshetd tells systemd, as read from a notification socket of the test's own."""

import contextlib
import os
import signal
import socket
import time

import pytest

from harness import processes
from harness.cluster import nodeset, pool
from harness.wait import wait_for

PING = "WATCHDOG=1"
PERIOD_US = 60_000


@pytest.fixture
def manager(cluster):
    cluster.configure(nodesets={"c5": nodeset("c5-[1-3]", pool("c5.4xlarge"))})
    cluster.write_slurm_conf()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.settimeout(60)
        yield listener


def listen(cluster, manager, name=None, **variables):
    name = name or str(cluster.folder / "notify")
    manager.bind(name.replace("@", "\0", 1))
    cluster.env.update(NOTIFY_SOCKET=name, **variables)


def hear(manager):
    return manager.recv(4096).decode()


def hear_past_pings(manager):
    while (message := hear(manager)) == PING:
        pass
    return message


@pytest.mark.parametrize("name", [None, "@freshet-test"], ids=["path", "abstract"])
def test_ready_reloading_and_stopping(cluster, manager, name):
    listen(cluster, manager, name)
    cluster.start_daemon()
    assert hear(manager) == "READY=1" and processes.accepts(cluster.state_dir / "freshet.sock")

    for change in {"reconcile": {"interval": "20s"}}, {"refused": True}:
        before_us = time.monotonic_ns() // 1000
        cluster.reload_daemon(**change)
        state, _, sent_us = hear(manager).partition("\nMONOTONIC_USEC=")
        assert state == "RELOADING=1" and before_us <= int(sent_us) <= time.monotonic_ns() // 1000
        assert hear(manager) == "READY=1"

    cluster.stop_daemon()
    assert hear(manager) == "STOPPING=1"


def test_a_start_that_fails_is_never_ready(cluster, manager):
    listen(cluster, manager)
    with socket.create_server(("127.0.0.1", 6830)), pytest.raises(AssertionError, match="status 1"):
        cluster.start_daemon()
    cluster.kill_daemon()
    manager.setblocking(False)
    with pytest.raises(BlockingIOError):
        hear(manager)


def test_the_watchdog_is_fed_only_while_the_loop_turns(cluster, manager):
    """A reload logs from the loop, so a log that nobody reads stalls it in a live process."""
    log = cluster.folder / "log/freshetd.log"
    os.mkfifo(log)
    pipe = os.open(log, os.O_RDWR | os.O_NONBLOCK)
    try:
        listen(cluster, manager, WATCHDOG_USEC=str(PERIOD_US))
        cluster.start_daemon()
        assert [hear(manager) for _ in range(4)] == ["READY=1", PING, PING, PING]

        with contextlib.suppress(BlockingIOError):
            while os.write(pipe, b"\n"):
                pass
        cluster.daemon.send_signal(signal.SIGHUP)
        manager.settimeout(20 * PERIOD_US / 1e6)

        def is_silent():
            try:
                hear(manager)
            except TimeoutError:
                return True

        wait_for(is_silent, interval=0)
        assert cluster.daemon.poll() is None

        os.read(pipe, 1 << 20)
        manager.settimeout(60)
        wait_for(lambda: [hear(manager), hear(manager)] == [PING, PING], interval=0)
        cluster.daemon.terminate()
        assert hear_past_pings(manager) == "STOPPING=1"
        cluster.stop_daemon()
    finally:
        cluster.kill_daemon()
        log.unlink()
        os.close(pipe)


def test_a_watchdog_meant_for_another_process_is_not_fed(cluster, manager):
    listen(cluster, manager, WATCHDOG_USEC="1000", WATCHDOG_PID=str(os.getpid()))
    cluster.start_daemon()
    cluster.json("status")
    cluster.stop_daemon()
    assert [hear(manager), hear(manager)] == ["READY=1", "STOPPING=1"]


def test_a_child_cannot_speak_for_the_daemon(cluster, manager):
    program, seen = cluster.folder / "provider", cluster.folder / "environment"
    program.write_text(f"#!/bin/sh\nenv >{seen}.new && mv {seen}.new {seen}\n")
    program.chmod(0o755)
    cluster.configure(clouds={"lab": {"provider": "script", "program": str(program)}})
    listen(cluster, manager, WATCHDOG_USEC="600000000")
    cluster.start_daemon()
    wait_for(seen.exists)
    assert "PATH=" in seen.read_text()
    assert "NOTIFY_SOCKET" not in seen.read_text() and "WATCHDOG" not in seen.read_text()
