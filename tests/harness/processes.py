"""Programs that a test starts, each ended by its own pid, and ended too if the test is killed."""

import contextlib
import os
import signal
import socket
import subprocess
from pathlib import Path

from harness.wait import wait_for

DIE_WITH_CALLER = ["setpriv", "--pdeathsig", "KILL"]
OWN_PROCESSES = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]


def start(argv, log, stdin=subprocess.DEVNULL, **options):
    with open(log, "ab") as output:
        return subprocess.Popen(argv, stdin=stdin, stdout=output, stderr=output,
                                start_new_session=True, **options)


def children(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def is_alive(pid):
    try:
        return Path(f"/proc/{int(pid)}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def kill_contained(process):
    """Ends a program started under OWN_PROCESSES, and returns once its descendants are gone."""
    if process.poll() is None:
        for first in children(process.pid) or [process.pid]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(first, signal.SIGKILL)
    process.wait()


def accepts(address):
    """Whether anything listens on a (host, port) or on a socket's path."""
    is_port = isinstance(address, tuple)
    with socket.socket(socket.AF_INET if is_port else socket.AF_UNIX) as probe:
        return probe.connect_ex(address if is_port else str(address)) == 0


def wait_until_serving(process, address):
    wait_for(lambda: process.poll() is not None or accepts(address), interval=0.02)
    assert process.poll() is None, f"{process.args} ended with status {process.returncode}"
