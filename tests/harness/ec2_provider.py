"""Fixtures that join the EC2 provider to the fake EC2."""

import contextlib

import pytest

from fakes.ec2 import FakeEc2
from harness.provider import Provider


@pytest.fixture(name="ec2")
def ec2_fixture():
    with FakeEc2() as fake:
        fake.add_template("node")
        yield fake


@pytest.fixture(name="connect")
def connect_fixture(ec2, tmp_path):
    """Keywords are the pool's settings; None removes one."""
    with contextlib.ExitStack() as stack:
        def connect(cloud=None, env=None, **pool):
            cloud = {"provider": "ec2", "region": ec2.region, "endpoint": ec2.url, **(cloud or {})}
            pool = {k: v for k, v in {"template": "node", **pool}.items() if v is not None}
            return stack.enter_context(
                Provider(tmp_path, cloud, pool, ec2.env() if env is None else env))
        yield connect
