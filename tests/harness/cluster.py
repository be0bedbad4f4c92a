"""Real munged, slurmctld, slurmd and freshetd around the fake EC2: the `cluster` fixture.

    def test_a_job_runs(cluster):
        cluster.ec2.set_capacity("p4d.24xlarge", count=0)
        cluster.start({"c5": nodeset("c5-[1-3]", pool("c5.4xlarge"))}, breaker={"cooldown": "5s"})
        job = cluster.slurm.submit("-N2")
        cluster.slurm.wait_for_job(job, "COMPLETED")
        assert len(cluster.ec2.live()) == 2

`cluster.slurm` is harness.slurm.Slurm, `cluster.ec2` is fakes.ec2.FakeEc2, and `cluster.machines`
boots its instances unless told `boot_on_launch = False`.
"""

import contextlib
import json
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from fakes.ec2 import FakeEc2
from harness import processes
from harness.machines import Machines
from harness.paths import BUILD, FRESHET, FRESHETD
from harness.slurm import CONTROLLER, Slurm
from harness.wait import wait_for

BOOT_LISTEN = "127.0.0.1:6830"
SHORT_TIMEOUTS = "ResumeTimeout=120\nSuspendTimeout=5\n"
LOG_LINES_SHOWN = 80


def pool(type, subnet="subnet-a", **settings):
    return {"cloud": "aws", "template": "node", "type": type, "subnet": subnet, **settings}


def nodeset(nodes, *pools, **settings):
    return {"nodes": nodes, "cpus": 4, "memory": "1G", "pools": list(pools), **settings}


class Cluster:
    def __init__(self):
        # Not pytest's tmp_path, which can be too long for a socket's name.
        self.folder = Path(tempfile.mkdtemp(prefix="freshet-"))
        self.folder.chmod(0o755)
        self.config_path = self.folder / "freshet.yaml"
        self.state_dir = self.folder / "state"
        self.slurm = Slurm(self.folder)
        self.ec2 = FakeEc2()
        self.ec2.add_template("node")
        self.machines = Machines(self.folder, self.slurm.env)
        self.ec2.on_launch = self.machines.launched
        self.ec2.on_terminate = self.machines.power_off
        self.env = {**self.slurm.env, **self.ec2.env()}
        self.daemon = None
        self.use_prolog = True
        self.config = {
            "cluster": "test",
            "state_dir": str(self.state_dir),
            "slurm": {"conf": str(self.slurm.conf), "bin_dir": str(self.slurm.bin_dir)},
            "boot": {"listen": BOOT_LISTEN},
            "clouds": {"aws": {"provider": "ec2", "region": self.ec2.region,
                               "endpoint": self.ec2.url, "metadata_endpoint": self.ec2.url}},
        }

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def start(self, nodesets, slurm_conf="", daemon=True, **sections):
        """`sections` are merged into the configuration, and `slurm_conf` ends slurm.conf."""
        self.configure(nodesets=nodesets, **sections)
        self.write_slurm_conf(slurm_conf)
        if "boot" in self.config:
            self.machines.script.write_text(self.freshet("boot-script").stdout)
        self.slurm.start()
        if daemon:
            self.start_daemon()

    def configure(self, **sections):
        """Merges into freshet.yaml. None removes a key. The daemon is not told."""
        _merge(self.config, sections)
        draft = self.folder / "freshet.draft"
        draft.write_text(json.dumps(self.config, indent=2))
        draft.replace(self.config_path)

    def write_slurm_conf(self, extra=""):
        """From the present configuration. The controller is not told."""
        prolog = self.folder / "prolog"
        prolog.write_text(f"#!/bin/sh\nexport SLURM_CONF={self.slurm.conf}\n"
                          f"exec {shlex.quote(str(BUILD))}/freshet-prolog\n")
        prolog.chmod(0o755)
        line = f"PrologSlurmctld={prolog}" if self.use_prolog else ""
        lines = re.sub(r"^PrologSlurmctld=.*", line, self.freshet("slurm-conf").stdout, flags=re.M)
        self.slurm.write_conf(lines, SHORT_TIMEOUTS + extra)

    def close(self):
        try:
            if self.daemon:
                self.stop_daemon()
        finally:
            self.kill_daemon()
            self.ec2.close()
            self.machines.close()
            self._end_local_instances()
            self.slurm.close()
            shutil.rmtree(self.folder)

    def _end_local_instances(self):
        for switch in self.state_dir.glob("local/*.switch"):
            with open(switch, "r+b", buffering=0) as fifo:
                fifo.write(b"\n")

    # freshetd

    def start_daemon(self, *options):
        self.daemon = processes.start([*processes.DIE_WITH_CALLER, FRESHETD, *options],
                                      self.folder / "log/freshetd.log", env=self.env)
        processes.wait_until_serving(self.daemon, self.state_dir / "freshet.sock")

    def stop_daemon(self):
        self.daemon.terminate()
        status = self.daemon.wait(60)
        self.daemon = None
        assert status == 0, f"freshetd ended with status {status}:\n{self.daemon_log()[-2000:]}"

    def kill_daemon(self):
        if self.daemon:
            self.daemon.kill()
            self.daemon.wait()
        self.daemon = None

    def restart_daemon(self):
        self.stop_daemon()
        self.start_daemon()

    def reload_daemon(self, **sections):
        """Changes the configuration as configure() does, and waits for the daemon's verdict."""
        self.configure(**sections)
        seen = len(self.daemon_log())
        self.daemon.send_signal(signal.SIGHUP)
        wait_for(lambda: "configuration" in self.daemon_log()[seen:])

    def wait_for_passes(self, count):
        enough = len(self.ec2.calls_to("DescribeInstances")) + count
        wait_for(lambda: len(self.ec2.calls_to("DescribeInstances")) >= enough)

    def daemon_log(self):
        return (self.folder / "log/freshetd.log").read_text(errors="replace")

    # freshet

    def freshet(self, *words, check=True):
        return self._run([FRESHET, *words], check)

    def hook(self, name, nodes, check=True, **env):
        """Runs freshet-NAME by hand, with more environment variables."""
        return self._run([BUILD / f"freshet-{name}", nodes], check, env)

    def json(self, *words):
        return json.loads(self.freshet(*words, "--json").stdout)

    def instances(self):
        return self.json("instances")["instances"]

    def events(self, kind=None):
        events = map(json.loads, self.freshet("events", "--json").stdout.splitlines())
        return [event for event in events if kind in (None, event["kind"])]

    def _run(self, argv, check, env=None):
        done = subprocess.run(list(map(str, argv)), env={**self.env, **(env or {})}, text=True,
                              stdin=subprocess.DEVNULL, capture_output=True, timeout=120)
        assert not check or done.returncode == 0, f"{argv}: {done.stdout}{done.stderr}"
        return done

    # For a test that failed

    def describe(self):
        parts = {log.name: log.read_text(errors="replace").splitlines()
                 for log in sorted(self.folder.glob("log/*")) if log.name != "munged.log"}
        parts["EC2 calls"] = [f"{call.time:.1f} {call.action} {call.error or ''} {call.launched}"
                              for call in self.ec2.calls]
        if processes.accepts(CONTROLLER):
            with contextlib.suppress(AssertionError, subprocess.TimeoutExpired):
                parts["nodes"] = list(map(str, self.slurm.nodes().values()))
                parts["jobs"] = list(map(str, self.slurm.jobs().values()))
        return "\n".join(f"--- {name}\n" + "\n".join(lines[-LOG_LINES_SHOWN:])
                         for name, lines in parts.items())


def _merge(target, changes):
    for key, value in changes.items():
        if value is None:
            target.pop(key, None)
        elif isinstance(value, dict):
            _merge(target.setdefault(key, {}), value)
        else:
            target[key] = value
