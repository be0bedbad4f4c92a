"""The tests themselves can reach nothing outside this machine."""

import os
import socket


def test_there_is_no_route_but_loopback():
    with open("/proc/thread-self/net/route") as routes:
        assert routes.readlines()[1:] == []
    with socket.socket() as listener:
        listener.bind(("127.0.0.2", 0))


def test_the_metadata_service_is_on_loopback():
    assert os.environ["AWS_EC2_METADATA_SERVICE_ENDPOINT"].startswith("http://127.")
