"""Fixtures that join the OCI provider to the fake OCI."""

import contextlib

import pytest

from fakes.oci import POOL, FakeOci
from harness.provider import Provider


@pytest.fixture(name="oci")
def oci_fixture():
    with FakeOci() as fake:
        yield fake


@pytest.fixture(name="connect")
def connect_fixture(oci, tmp_path):
    """Keywords are the pool's settings. None removes one, of the cloud's too."""
    def without_none(settings):
        return {key: value for key, value in settings.items() if value is not None}

    usual = oci.cloud_settings(tmp_path)
    with contextlib.ExitStack() as stack:
        def connect(cloud=None, env=None, **pool):
            return stack.enter_context(Provider(
                tmp_path, without_none({**usual, **(cloud or {})}), without_none({**POOL, **pool}),
                {"HOME": str(tmp_path), **(env or {})}))
        yield connect
