"""Talks to a provider through tests/tools/cloud_call.c."""

import json
import os
import subprocess
import uuid

from harness.paths import BUILD

MAX_POLLS = 50
TAGS = {"freshet-cluster": "lab", "freshet-owner": "0123abcd", "freshet-nodeset": "cpu",
        "freshet-pool": "a", "freshet-launch": "7"}


def launch_request(count=1, minimum=1, **fields):
    return {"op": "launch", "count": count, "minimum": minimum, "token": str(uuid.uuid4()),
            "tags": TAGS, **fields}


def ids_of(reply):
    return [each["id"] for each in reply["instances"]]


def states_of(reply):
    return {each["id"]: each["state"] for each in reply["instances"]}


def shape_of(type):
    return tuple(type[key] for key in ("cpus", "threads_per_core", "memory_mib", "gpus",
                                       "gpu_type"))


def quotas_of(reply):
    assert reply["error"] is None
    return [(each["name"], each["each"], each["limit"], each["used"]) for each in reply["quotas"]]


def verdict(reply):
    error = reply["error"]
    return error["cause"], error["code"], error["outcome_unknown"], reply["token_spent"]


def settle(provider, request, handle=None, keep_handle=True):
    """Asks again while the launch is pending, as the engine does."""
    for _ in range(MAX_POLLS):
        reply = provider.call({**request, "handle": handle})
        if not reply["pending"]:
            return reply
        assert not reply["instances"] and not reply["error"]
        handle = (reply["handle"] or handle) if keep_handle else None
    raise AssertionError("the launch never ends")


def hosts_of(folder, clouds, env=None):
    """See tests/tools/cloud_hosts.c."""
    (folder / "hosts.yaml").write_text(json.dumps({"cluster": "lab", "clouds": clouds}))
    return json.loads(subprocess.check_output(
        [BUILD / "tests" / "cloud_hosts", folder / "hosts.yaml"], env=os.environ | (env or {})))


class Provider:
    """One cloud with one pool. `env` is added to the environment."""

    def __init__(self, folder, cloud, pool, env):
        config = folder / "freshet.yaml"
        config.write_text(json.dumps({
            "cluster": "lab", "state_dir": str(folder), "slurm": {"conf": "slurm.conf"},
            "boot": {"listen": "127.0.0.1:6830"}, "clouds": {"it": cloud},
            "nodesets": {"cpu": {"nodes": "cpu-[1-4]", "cpus": 2, "memory": "1G",
                                 "pools": [{"cloud": "it", **pool}]}}}))
        self.process = subprocess.Popen(
            [BUILD / "tests" / "cloud_call", config], env={**os.environ, **env}, text=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate(timeout=90)
        assert self.process.returncode == 0

    def call(self, request):
        """A list of requests runs at once, and gives a list of replies."""
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def launch(self, *args, **fields):
        return self.call(launch_request(*args, **fields))

    def ask(self, op):
        """About the pool: types, list-prices, spot-prices, quotas or reservation."""
        return self.call({"op": op})

    def list(self, cluster="lab"):
        return self.call({"op": "list", "tags": {"freshet-cluster": cluster}})

    def describe(self, ids):
        return self.call({"op": "describe", "ids": ids})

    def terminate(self, ids):
        return self.call({"op": "terminate", "ids": ids})

    def console(self, id):
        return self.call({"op": "console", "ids": [id]})

    def groups(self, cluster="lab"):
        return self.call({"op": "list-groups", "tags": {"freshet-cluster": cluster}})

    def delete_groups(self, ids):
        return self.call({"op": "delete-groups", "ids": ids})

    def find(self, addresses):
        return self.call({"op": "find", "ids": addresses})

    def tag(self, ids, tags=TAGS):
        return self.call({"op": "tag", "ids": ids, "tags": tags})
