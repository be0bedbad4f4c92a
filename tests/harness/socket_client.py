"""Speaks to freshetd's socket directly, as any user."""

import fcntl
import json
import os
import socket
import termios
import uuid

from harness.paths import ROOT

# Only root can be other users. Anyone else names one to a library that freshetd gets preloaded.
IS_ROOT = os.geteuid() == 0
PEER_UID_LIBRARY = ROOT / "build-test/tests/libpeer_uid.so"
DAEMON_ENV = {} if IS_ROOT else {"LD_PRELOAD": str(PEER_UID_LIBRARY)}


class Connection:
    def __init__(self, state_dir, uid=None):
        """Another uid needs DAEMON_ENV. The kernel notes who we are when we connect."""
        self.socket = socket.socket(socket.AF_UNIX)
        own = os.geteuid()
        if uid is not None and IS_ROOT:
            os.seteuid(uid)
        elif uid is not None:
            assert PEER_UID_LIBRARY.exists(), "acting as another user needs `make test-build`"
            self.socket.bind(f"\0uid={uid}/{uuid.uuid4()}")
        try:
            self.socket.connect(str(state_dir / "freshet.sock"))
        finally:
            os.seteuid(own)
        self.socket.settimeout(60)
        self._lines = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._lines.close()
        self.socket.close()

    def send(self, request):
        data = request if isinstance(request, bytes) else json.dumps(request).encode() + b"\n"
        try:
            self.socket.sendall(data)
        except (BrokenPipeError, ConnectionResetError):
            pass  # It refused early, and the reason is there to read.
        return self

    def was_read(self):
        """Whether the daemon has taken in all that was sent."""
        return not any(fcntl.ioctl(self.socket, termios.TIOCOUTQ, bytes(4)))

    def line(self):
        return json.loads(self._lines.readline())

    def answer(self):
        while not (line := self.line()) or "item" in line:
            pass
        return line


def ask(state_dir, request, uid=None):
    with Connection(state_dir, uid) as connection:
        return connection.send(request).answer()
