"""Each file that Freshet reads gives the same result however it was saved, or names the cause."""

import base64
import json

import pytest

from fakes.ec2 import FakeEc2
from fakes.gce import ZONE, FakeGce
from fakes.oci import POOL, FakeOci
from harness.cluster import nodeset, pool
from harness.provider import Provider
from harness.topologies import topology
from harness.wait import wait_for

# An encoding and a line end.
WAYS = [("utf-8", "\r\n"), ("utf-8", "\r"), ("utf-8-sig", "\n"), ("utf-16", "\r\n"),
        ("utf-16-be", "\n")]
SCRIPT = "#!/bin/sh\n\necho é\n"
AWS_KEYS = "[default]\n\naws_access_key_id = {}\naws_secret_access_key = {}\n"


def save(path, text, way):
    encoding, line_end = way
    mark = "\ufeff" if encoding == "utf-16-be" else ""
    path.write_text(mark + text, encoding=encoding, newline=line_end)


def ec2_provider(ec2, folder, **settings):
    ec2.add_template("node")
    cloud = {"provider": "ec2", "region": ec2.region, "endpoint": ec2.url,
             "metadata_endpoint": ec2.url}
    return Provider(folder, cloud, {"template": "node", **settings},
                    {"AWS_SHARED_CREDENTIALS_FILE": str(folder / "keys")})


def gce_provider(gce, folder):
    cloud = {"provider": "gce", "project": gce.project, "endpoint": gce.url, "credentials": "key"}
    return Provider(folder, cloud, {"template": "node", "zone": ZONE}, gce.env())


def test_the_configuration_and_its_setup_script(cluster):
    def reading():
        return (cluster.freshet("slurm-conf").stdout, cluster.freshet("boot-script").stdout,
                cluster.json("resources", "--topology", cluster.folder / "node.xml"))

    cluster.configure(nodesets={"c5": nodeset("c5-[1-3]", pool("c5.large"))},
                      boot={"setup": "setup"})
    files = {"freshet.yaml": cluster.config_path.read_text() + "\n", "setup": SCRIPT,
             "node.xml": topology()}
    readings = []
    for way in [("utf-8", "\n"), *WAYS]:
        for name, text in files.items():
            save(cluster.folder / name, text, way)
        readings.append(reading())
    assert SCRIPT in readings[0][1] and all(each == readings[0] for each in readings)


def test_the_hooks_fall_back_on_a_configuration_that_was_in_utf16(cluster):
    cluster.configure(nodesets={"c5": nodeset("c5-[1-3]", pool("c5.large"))})
    cluster.write_slurm_conf()
    good = f"state_dir: {cluster.state_dir}\n" + "".join(
        f"{key}: {json.dumps(value)}\n" for key, value in cluster.config.items()
        if key != "state_dir")
    save(cluster.config_path, good, ("utf-16", "\r\n"))
    cluster.env["XDG_STATE_HOME"] = str(cluster.folder)
    cluster.start_daemon()
    wait_for(lambda: cluster.events("start"))
    save(cluster.config_path, good + "{", ("utf-16", "\r\n"))
    assert "no answer" not in cluster.hook("suspend", "c5-1", check=False).stderr
    save(cluster.config_path, good, ("utf-8", "\n"))
    assert "freshet.yaml" in cluster.events("hook")[0]["summary"]


@pytest.mark.parametrize("way", WAYS)
def test_aws_keys_and_user_data(tmp_path, way):
    with FakeEc2() as ec2:
        nested = "s3 =\n  aws_access_key_id = nested\n"
        save(tmp_path / "keys", AWS_KEYS.format(ec2.access_key, ec2.secret_key) + nested, way)
        save(tmp_path / "data", SCRIPT, way)
        with ec2_provider(ec2, tmp_path, user_data="data", api="run-instances") as provider:
            assert provider.launch()["error"] is None
        [call] = ec2.launch_calls()
        assert call.key == ec2.access_key
        assert base64.b64decode(call.params["UserData"]).decode() == SCRIPT


@pytest.mark.parametrize("text, cause", [
    (AWS_KEYS.format("A", "SECRET") + "aws_access_key_id = B\n", "line 5 repeats a key"),
    (AWS_KEYS.format("A", "SECRET") + AWS_KEYS.format("B", "x"), "line 7 repeats a key"),
    (AWS_KEYS.format("", ""), "key id is missing"),
    ("aws_secret_access_key = SECRET\n", "line 1 comes before any [profile] heading"),
    ("[default]\r\naws_access_k", "line 2 is not key = value"),
    ("[defa", "line 1 lacks its ]"),
    ("[default]\n".encode("utf-16-le").decode(), "NUL bytes"),
])
def test_broken_aws_keys_never_lead_to_the_instance_role(tmp_path, text, cause):
    (tmp_path / "keys").write_text(text)
    with FakeEc2() as ec2, ec2_provider(ec2, tmp_path) as provider:
        message = provider.list()["error"]["message"]
        assert cause in message and "SECRET" not in message
        assert not ec2.calls and not ec2.metadata.requests


def test_a_google_key(tmp_path):
    with FakeGce() as gce:
        key = json.dumps(gce.auth.service_account(), indent=2)
        for way in WAYS:
            save(tmp_path / "key", key, way)
            with gce_provider(gce, tmp_path) as provider:
                assert provider.list()["error"] is None
        for content, cause in [(key[:-2].encode(), "cut off"), (key[:600].encode(), "cut off"),
                               (('{"type": "x",' + key[1:]).encode(), "a key is repeated"),
                               (key.encode("utf-16")[:-1], "cut-off or broken UTF-16")]:
            (tmp_path / "key").write_bytes(content)
            with gce_provider(gce, tmp_path) as provider:
                assert cause in provider.list()["error"]["message"]


def test_an_oci_profile_and_its_key(tmp_path):
    def error():
        with Provider(tmp_path, cloud, POOL, {"HOME": str(tmp_path)}) as provider:
            return provider.list()["error"]

    with FakeOci() as oci:
        cloud = oci.cloud_settings(tmp_path)
        profile, key = tmp_path / "oci-config", tmp_path / "oci-key.pem"
        files = {path: path.read_text() for path in (profile, key)}
        for way in WAYS:
            for path, text in files.items():
                save(path, text, way)
            assert error() is None
        key.write_text(files[key][:-10])
        assert "cut off" in error()["message"]
        profile.write_text(files[profile] + "user=another\n")
        assert "line 7 repeats a key" in error()["message"]
