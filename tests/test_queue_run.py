"""`freshet run`, on pipes and on a real terminal."""

import contextlib
import fcntl
import os
import select
import signal
import socket
import struct
import subprocess
import termios
import uuid

import pytest

from harness.processes import is_alive
from harness.queue import HELD
from harness.wait import wait_for
from test_queue_jobs import in_group_alone, pack, send
from test_queue_users import ANN, be, share

UNTIL_GO = "while [ -e held ]; do sleep 0.05; done"


def start(queue, *words, prefix=(), stdin=subprocess.PIPE, stdout=subprocess.PIPE,
          stderr=subprocess.PIPE):
    return subprocess.Popen([*prefix, queue.programs / "freshet", "run", *map(str, words)],
                            cwd=queue.folder, env=queue.env, stdin=stdin, stdout=stdout,
                            stderr=stderr)


def finish(client, given=None):
    out, err = client.communicate(given, timeout=120)
    return client.returncode, out, err


class Terminal:
    """A user's, with `freshet run` in its foreground."""

    def __init__(self, queue, *words, prefix=(), **streams):
        self.master, self.side = os.openpty()
        self.resize(24, 80)
        self.usual, self.seen = termios.tcgetattr(self.side), b""
        self.client = start(queue, *words, prefix=["setsid", "--ctty", *prefix],
                            **{name: self.side for name in ("stdin", "stdout", "stderr")} | streams)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.kill()
        self.client.communicate()
        for file in self.master, self.side:
            with contextlib.suppress(OSError):
                os.close(file)

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, keys):
        os.write(self.master, keys.encode())

    def expect(self, text):
        """Returns what came before it."""
        while text.encode() not in self.seen:
            assert select.select([self.master], [], [], 60)[0], self.seen[-500:]
            self.seen += os.read(self.master, 65536)
        before, self.seen = self.seen.split(text.encode(), 1)
        return before.decode()


def test_the_streams_stay_apart_and_the_status_is_the_jobs(queue):
    queue.rehearse()
    data = bytes(range(256)) * 4096
    script = "cat; echo $CUDA_VISIBLE_DEVICES $FRESHET_ATTACHMENT >&2; exit 3"
    assert finish(start(queue, "--gpus", 1, "sh", "-c", script), data) == (3, data, b"0\n")
    assert queue.job("f1")["exit_code"] == 3 and not list(queue.folder.glob("*.out"))
    assert queue.wait() == 0 and "no file" in queue.freshet("logs", "f1").stderr


@pytest.mark.parametrize("words, status, said", [
    (["no-such-program"], 127, "cannot run no-such-program"),
    (["-o", "held/out", "true"], 126, "cannot write to"),
    (["--wrap", "kill -KILL $$"], 137, "signal 9"),
    (["--wrap", f"kill -KILL $PPID; {UNTIL_GO}"], 1, "its freshet-run was killed"),
    (["--time", "100ms", "--", *HELD], 124, "ran out of time"),
    (["--array", "1-2", "true"], 2, "--array is only for `freshet submit`"),
    (["--retries", "1", "true"], 2, "--retries is only for"),
    (["--gpus", "999", "true"], 1, "GPU"),
    ([], 2, "freshet run -- python"),
])
def test_it_says_why_a_job_did_not_complete(queue, words, status, said):
    done = queue.freshet("run", *words, check=False)
    assert (done.returncode, done.stdout) == (status, "") and said in done.stderr
    assert status != 127 or done.stderr.count(said) == 1


def test_a_stream_may_go_to_a_file(queue):
    both = ["--wrap", "echo out; echo err >&2"]
    assert finish(start(queue, "-e", "%j.err", *both)) == (0, b"out\n", b"")
    assert finish(start(queue, "-o", "log", *both)) == (0, b"", b"")
    assert finish(start(queue, "-o", "/dev/null", *both)) == (0, b"", b"")
    assert (queue.read("f1.err"), queue.read("log")) == ("err\n", "out\nerr\n")


def start_waiting(queue):
    queue.rehearse()
    queue.hold("--gpus", 2)
    client = start(queue, "--gpus", 1, "--wrap", "echo >ran")
    assert client.stderr.readline().startswith(b"freshet: f2 waits. ")
    return client


@pytest.mark.parametrize("crashes", [False, True])
def test_it_waits_for_its_turn(queue, crashes):
    client = start_waiting(queue)
    if crashes:
        queue.crash()
    queue.let_go()
    status, _, said = finish(client)
    assert status == 0 and queue.read("ran") and b"f2 starts" in said


def test_a_waiting_job_can_be_cancelled(queue):
    client = start_waiting(queue)
    queue.freshet("cancel", "f2")
    assert finish(client)[0] == 125


@pytest.mark.parametrize("daemon", ["up", "down", "down until its turn"])
def test_a_waiting_job_goes_with_its_client(queue, daemon):
    client = start_waiting(queue)
    client.send_signal(signal.SIGSTOP)
    if daemon != "up":
        queue.crash()
    client.kill()
    finish(client)
    if daemon == "down until its turn":
        queue.let_go()
    assert queue.wait("f2") == 125 and "has gone" in queue.job("f2")["detail"]
    assert not (queue.folder / "ran").exists()


def start_running(queue, before="", **options):
    client = start(queue, "--wrap", f"{before} echo $$; {UNTIL_GO}; exit 7", **options)
    return client, int(client.stdout.readline())


@pytest.mark.parametrize("crashes", [False, True])
def test_a_running_job_goes_with_its_client(queue, crashes):
    client, pid = start_running(queue)
    if crashes:
        queue.crash()
    client.kill()
    finish(client)
    wait_for(lambda: not is_alive(pid))
    assert queue.wait("f1") == 125 and "has gone" in queue.job("f1")["detail"]


def test_it_needs_no_daemon_once_the_job_runs(queue):
    client, _ = start_running(queue)
    queue.crash()
    queue.let_go()
    assert finish(client)[0] == 7 and not queue.daemon_pid()
    assert queue.wait("f1") == 7


@pytest.mark.parametrize("sent, before, status", [
    (signal.SIGINT, "", 130), (signal.SIGINT, "trap 'exit 5' INT;", 5),
    (signal.SIGUSR1, "trap 'exit 6' USR1;", 6), (signal.SIGTERM, "", 143), (None, "", 125),
])
def test_signals_reach_the_job(queue, sent, before, status):
    client, pid = start_running(queue, before, prefix=["env", "--default-signal"])
    client.send_signal(sent) if sent else queue.freshet("cancel", "f1")
    assert finish(client)[0] == status and not is_alive(pid)


def use_bash(queue, **options):
    queue.env |= {"PS1": "ready> ", "TERM": "dumb", "HISTFILE": ""}
    with Terminal(queue, "--", "bash", "--norc", **options) as terminal:
        assert "no job control" not in terminal.expect("ready> ")
        terminal.type("stty size </dev/tty; echo uid=$((UID))\r")
        terminal.expect("24 80")
        terminal.expect("uid=")
        uid = int(terminal.expect("ready> "))
        queue.crash()

        terminal.type("sh -c 'trap \"stty size\" WINCH; "
                      f"echo u\"\"p; {UNTIL_GO}'\r")
        terminal.expect("up\r\n")
        terminal.resize(50, 132)
        terminal.expect("50 132")
        terminal.type("\x03")
        terminal.expect("ready> ")

        terminal.type("(echo u''p; exec cat)\r")
        terminal.expect("up\r\n")
        terminal.type("\x1a")
        terminal.expect("Stopped")
        terminal.expect("ready> ")
        terminal.type("fg\r")
        terminal.expect("exec cat")
        terminal.type("again\r")
        terminal.expect("again\r\nagain\r\n")
        terminal.type("\x04")
        terminal.expect("ready> ")

        terminal.type("seq 50000; exit 9\r")
        terminal.expect("49999\r\n50000\r\n")
        assert terminal.client.wait(60) == 9
        assert termios.tcgetattr(terminal.side) == terminal.usual
    return uid


def test_bash_has_a_real_terminal(queue):
    assert use_bash(queue) == os.getuid()


def test_the_job_of_a_shared_queue_attaches_as_its_user(queue):
    if not share(queue):
        return
    assert queue.freshet("run", "id", "-u", **be(ANN)).stdout == f"{ANN}\n"
    assert use_bash(queue, **be(ANN)) == ANN


def test_a_job_does_not_attach_to_another_user(queue):
    if not share(queue):
        return
    token = uuid.uuid4()
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener, \
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as beacon:
        listener.bind(f"\0freshet-run-{token}")
        listener.listen()
        beacon.bind(f"\0freshet-beacon-{token}")
        with in_group_alone(ANN):
            job = send(queue, "touch", "ran", uid=ANN, conduct={"attached": True},
                       environment=pack(f"FRESHET_ATTACHMENT={token}"))
        assert queue.wait(job) == 125 and not (queue.folder / "ran").exists()
        with listener.accept()[0] as connection:
            assert connection.recv(100) == b""


def test_on_slurm_it_points_to_srun(gate):
    gate.start_on({"n1": "CPUs=2 RealMemory=1000"})
    done = gate.freshet("run", "true", check=False)
    assert done.returncode == 1 and "`run_on: slurm`; use Slurm's srun" in done.stderr


def test_closing_the_terminal_ends_the_job(queue):
    with Terminal(queue, "--wrap", f"echo up; {UNTIL_GO}") as terminal:
        terminal.expect("up")
        os.close(terminal.master)
        assert terminal.client.wait(60) == 128 + signal.SIGHUP
    assert queue.wait("f1") == 125


def test_a_pipe_beside_the_terminal_gets_plain_bytes(queue):
    with Terminal(queue, "--wrap", "echo out; echo err >&2", stdout=subprocess.PIPE) as terminal:
        assert finish(terminal.client)[:2] == (0, b"out\n")
        terminal.expect("err")
    with Terminal(queue, "--wrap", "tty; echo err >&2", stderr=subprocess.PIPE) as terminal:
        terminal.expect("/dev/pts/")
        assert finish(terminal.client) == (0, None, b"err\n")
