"""Fixtures that join the GCE provider to the fake GCE."""

import contextlib

import pytest

from fakes.gce import ZONE, FakeGce
from harness.provider import Provider, launch_request, settle


def launch(provider, *args, **fields):
    return settle(provider, launch_request(*args, **fields))


@pytest.fixture(name="gce")
def gce_fixture():
    with FakeGce() as fake:
        fake.add_template("node")
        yield fake


@pytest.fixture(name="connect")
def connect_fixture(gce, tmp_path):
    """Keywords are the pool's settings; None removes one."""
    with contextlib.ExitStack() as stack:
        def connect(cloud=None, env=None, **pool):
            cloud = {"provider": "gce", "project": gce.project, "endpoint": gce.url,
                     **(cloud or {})}
            pool = {"template": "node", "zone": ZONE, **pool}
            pool = {key: value for key, value in pool.items() if value is not None}
            return stack.enter_context(Provider(tmp_path, cloud, pool, gce.env() | (env or {})))
        yield connect
