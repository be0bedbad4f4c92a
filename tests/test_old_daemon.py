"""Today's commands and a daemon of release 0.1.0, which runs on after an upgrade."""

import base64
import json
import socketserver
import threading

import pytest

RESULTS = {"submit": {"id": "f1"}, "cancel": {}, "jobs": {},
           "wait": {"count": 1, "unsuccessful": 0}, "cost": {"since": "", "until": ""}}
JOBS = [{"id": "f1", "name": "a", "state": "running"},
        {"id": "f2", "name": "b", "state": "pending"}]


class OldDaemon(socketserver.StreamRequestHandler):
    """Like the real one, it passes over unknown fields, but counts a job's texts."""

    def handle(self):
        line = self.rfile.readline()
        if not line:
            return
        request = json.loads(line)
        name = request["request"]
        if name not in RESULTS:
            self.refuse(f"freshetd 0.1.0 knows no request '{name}'")
        elif name == "submit" and base64.b64decode(request["texts"]).count(0) != 3:
            self.refuse("the job lacks a command, environment or directory")
        else:
            self.server.obeyed.append(name)
            for job in JOBS if name == "jobs" else []:
                self.say(item=job)
            self.say(result=RESULTS[name])

    def refuse(self, message):
        self.say(error={"code": "invalid", "message": message})

    def say(self, **line):
        self.wfile.write(json.dumps(line).encode() + b"\n")


@pytest.fixture
def obeyed(queue):
    """The requests that the daemon has carried out."""
    queue.state_dir.mkdir(parents=True)
    with socketserver.UnixStreamServer(str(queue.state_dir / "freshet.sock"), OldDaemon) as server:
        server.obeyed = []
        threading.Thread(target=server.serve_forever).start()
        yield server.obeyed
        server.shutdown()


def test_what_that_release_had_goes_on_working(queue, obeyed):
    assert queue.submit("--wait", "-G", "a100:1", "-n2", "-c2", "--mem=1G", "--tmp=1G", "-t1h",
                        "--exclusive", "-a1-3", "-d", "afterok:f1", "-o", "out", "true") == "f1"
    queue.freshet("cancel", "f1", "f2_3")
    queue.freshet("logs", "f2")
    queue.freshet("cost")
    assert obeyed == ["submit", "wait", "cancel", "jobs", "cost"]
    for words, wanted in ([], ["f1", "f2"]), (["-s", "pending"], ["f2"]), (["--name=a"], ["f1"]):
        assert [job["id"] for job in queue.jobs(*words)] == wanted


def test_what_it_would_pass_over_is_refused_with_the_cure(queue, obeyed):
    (queue.folder / "lines").write_text("a\n")
    submits = ["--hold", "--priority=1", "--retries=1", "--error=e", "--input=lines",
               "--dependency=afterany:f1", "--dependency=afternotok:f1", "--each-line=lines",
               "--gpu-mem=1G", "--signal=USR1", "--open-mode=append"]
    for words in [*(f"submit {option} true" for option in submits), "run true", "hold f1",
                  "cancel --state pending f1", "cancel -s USR1 f1", "drain", "cost --by user"]:
        done = queue.freshet(*words.split(), check=False)
        assert done.returncode == 1 and "Run `freshet shutdown`" in done.stderr, words
    folder = queue.freshet("slurm-path").stdout.strip()
    for tool in "scancel --state=PENDING 1", "squeue":
        done = queue.freshet(prefix=["sh", "-c", f"{folder}/{tool}"], check=False)
        assert done.returncode == 1 and "Run `freshet shutdown`" in done.stderr, tool
    assert obeyed == []

    queue.configure({"user": "bin", "state_dir": str(queue.state_dir)}, multi_user=True)
    assert "An administrator must restart it" in queue.freshet("hold", "f1", check=False).stderr
