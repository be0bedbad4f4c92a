"""The script provider's protocol, and the example that speaks it. See also test_conformance.py."""

import base64
import json
import re

import pytest

from harness.cluster import nodeset
from harness.paths import ROOT
from harness.provider import TAGS, Provider, ids_of, launch_request, states_of
from harness.rack import Rack
from harness.wait import wait_for

LAUNCH = launch_request(2, 2)
NAMED = launch_request(2, 2, names=["cpu-1", "cpu-2"])
LIST = {"op": "list", "tags": TAGS}
DESCRIBE = {"op": "describe", "ids": ["a"]}
RUNNING = {"id": "a", "state": "running", "tags": TAGS}


def call(folder, shell, request, cloud=None, env=None, **pool):
    program = folder / "program"
    program.write_text(f"#!/bin/sh\ncd {folder}\n{shell}\n")
    program.chmod(0o755)
    cloud = {"provider": "script", "program": "program", **(cloud or {})}
    with Provider(folder, cloud, pool, env or {}) as provider:
        return provider.call(request)


def answered(folder, request, reply, **options):
    text = reply if isinstance(reply, bytes) else json.dumps({"version": 1, **reply}).encode()
    (folder / "reply").write_bytes(text)
    return call(folder, 'cat >"$1.json"; cat reply', request, **options)


def test_the_manual_shows_a_real_exchange(tmp_path):
    manual = (ROOT / "docs/script-provider.md").read_text()
    request, reply = map(json.loads, re.findall(r"```json\n(.*?)```", manual, re.S)[:2])
    (tmp_path / "data").write_text("#!/bin/sh\n")
    got = answered(tmp_path, {**LAUNCH, "token": request["token"], "tags": request["tags"],
                              "one_zone": True}, reply, name="a", type="m1.xlarge",
                   image="slurm-node", extra={"key_name": "admin"}, user_data="data")
    request["cloud"]["name"] = "it"
    request["nodeset"].update(cpus=2, memory_mib=1024)
    assert json.loads((tmp_path / "launch.json").read_text()) == request
    assert not got["error"]
    assert [(each["id"], each["state"], each["address"]) for each in got["instances"]] == [
        ("vm-81", "starting", "10.0.0.81"), ("vm-82", "starting", None)]


def test_a_pending_launch_carries_its_handle_and_the_boot_script(tmp_path):
    reply = answered(tmp_path, {**NAMED, "handle": "op-6"}, {"pending": True, "handle": "op-7"},
                     tags={"team": "é"})
    assert (reply["pending"], reply["handle"], reply["error"]) == (True, "op-7", None)
    request = json.loads((tmp_path / "launch.json").read_text())
    assert (request["handle"], request["names"]) == ("op-6", NAMED["names"])
    assert request["tags"] == {**TAGS, "team": "é"}
    assert b"/v1/whoami" in base64.b64decode(request["user_data_base64"])


@pytest.mark.parametrize("asked, reply, mistake", [
    (LAUNCH, b"", "printed nothing"),
    (LAUNCH, b'starting...\n{"version": 1, "instances": []}', "line 1"),
    (LAUNCH, b'{"version": 1, "instances": []}{}', "not JSON"),
    (LAUNCH, b'{"version": 1, "pending": true, "pending": false}', "a key is repeated"),
    (LAUNCH, b'{"version": 1, "instances": [{"id": "a\\u0000b"}]}', "not JSON"),
    (LAUNCH, b"[]", '"version": 1'),
    (LAUNCH, {"version": 2, "instances": []}, '"version": 1'),
    (LAUNCH, {}, "instances is missing"),
    (LAUNCH, {"instances": [], "pendng": True}, 'unknown key "pendng"'),
    (LAUNCH, {"pending": "yes"}, "pending must be true or false"),
    (LAUNCH, {"pending": True, "instances": [{"id": "a"}]}, "pending goes with no"),
    (LAUNCH, {"pending": True, "handle": "h" * 4097}, "more than 4096 bytes"),
    (LAUNCH, {"error": {"cause": "paused"}}, "error: cause must be one of"),
    (LAUNCH, {"error": {"cause": "auth", "scope": "zone"}}, "scope must be one of"),
    (LAUNCH, {"instances": ["a"]}, "instances[0]: not a JSON object"),
    (LAUNCH, {"instances": [{"id": 7}]}, "id must be a string"),
    (LAUNCH, {"instances": [{"id": "a b"}]}, "id must be a letter"),
    (LAUNCH, {"instances": [{"id": ""}]}, "id must be a letter"),
    (LAUNCH, {"instances": [{"id": "a"}, {"id": "a"}]}, "a is there twice"),
    (LAUNCH, {"instances": [{"id": id} for id in "abc"]}, "only 2 were asked for"),
    (LAUNCH, {"instances": [{"id": "a", "address": "1.2.3.4,x"}]}, "must be an IP address"),
    (LAUNCH, {"instances": [{"id": "a", "address": "0.0.0.0"}]}, "must be an IP address"),
    ({**LAUNCH, "zone": "s"}, {"instances": [{"id": "a", "subnet": "t"}]}, "subnet is not"),
    (NAMED, {"instances": [{"id": "a"}]}, "name must be one of names"),
    (NAMED, {"instances": [{"id": id, "name": "cpu-1"} for id in "ab"]}, "each used once"),
    (DESCRIBE, {"instances": [{**RUNNING, "id": "b"}]}, "b was not asked about"),
    (DESCRIBE, {"instances": [{**RUNNING, "state": None}]}, "state must be one of"),
    (DESCRIBE, {"instances": [{**RUNNING, "tags": None}]}, "tags is missing"),
    (DESCRIBE, {"instances": [{**RUNNING, "tags": {"freshet-owner": 1}}]}, "must be a string"),
    (DESCRIBE, {"instances": [{**RUNNING, "launched": "today"}]}, "launched must be like"),
    (DESCRIBE, {"instances": [{**RUNNING, "end_cause": "auth"}]}, "end_cause must be one of"),
    (DESCRIBE, {"pending": True}, "only a launch"),
    (LIST, {"complete": True}, "instances is missing"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_nothing_in_a_broken_reply_is_believed(tmp_path, asked, reply, mistake):
    got = answered(tmp_path, asked, reply)
    assert (got["instances"], got["pending"]) == ([], False)
    assert got["error"]["code"] == "MalformedReply" and got["error"]["outcome_unknown"]
    assert mistake in got["error"]["message"]


@pytest.mark.parametrize("shell, timeout, code, words", [
    ("""echo '{"version": 1, "instances": []}'; exit 3""", "60s", "ScriptFailed", "exited with 3"),
    ("printf 'trace\\nKeyError: x\\n\\n' >&2; exit 1", "60s", "ScriptFailed", "1: KeyError: x"),
    ("kill -KILL $$", "60s", "ScriptFailed", "signal 9"),
    ("exec sleep 600", "100ms", "ScriptTimeout", "was killed"),
])
def test_a_program_that_fails_may_have_acted(tmp_path, shell, timeout, code, words):
    error = call(tmp_path, shell, LAUNCH, {"timeout": timeout})["error"]
    assert (error["cause"], error["code"], error["outcome_unknown"]) == ("cloud-error", code, True)
    assert error["message"].endswith(words)


def test_a_program_that_cannot_start_has_done_nothing(tmp_path):
    error = call(tmp_path, "", LAUNCH, {"program": "absent"})["error"]
    assert (error["cause"], error["scope"], error["outcome_unknown"]) == (
        "bad-config", "cloud", False)
    assert "absent: No such file" in error["message"]


def test_the_program_has_our_environment_but_not_our_keys(tmp_path):
    error = call(tmp_path, 'echo "$OS_CLOUD/$AWS_SECRET_ACCESS_KEY/" >&2; exit 1', LIST,
                 env={"OS_CLOUD": "lab", "AWS_SECRET_ACCESS_KEY": "secret"})["error"]
    assert error["message"].endswith(": lab//")


def test_a_listing_is_filtered_and_whole_only_if_it_says_so(tmp_path):
    instances = [{**RUNNING, "address": "FD00:0::1"}, {**RUNNING, "id": "b", "tags": {"n": 1}}]
    partial = answered(tmp_path, LIST, {"instances": instances})
    assert (ids_of(partial), partial["error"]["code"]) == (["a"], "IncompleteListing")
    text = json.dumps({"version": 1, "instances": instances, "complete": True, "error": None})
    whole = answered(tmp_path, {"op": "find", "ids": ["fd00::1"]}, f"\ufeff{text}\r\n".encode())
    assert (ids_of(whole), whole["error"]) == (["a"], None)


def test_an_error_may_set_its_scope_and_spend_the_token(tmp_path):
    reply = answered(tmp_path, LAUNCH, {"token_spent": True, "error": {
        "cause": "cloud-error", "message": "no\x1b[0m", "scope": "type", "outcome_unknown": False}})
    assert reply["token_spent"]
    assert reply["error"] == {"cause": "cloud-error", "scope": "type", "outcome_unknown": False,
                              "code": "Unknown", "message": "no [0m"}


def test_an_instance_may_say_why_it_ended(tmp_path):
    reply = answered(tmp_path, DESCRIBE,
                     {"instances": [{"id": "a", "state": "ended", "end_cause": "no-capacity"}]})
    assert reply["instances"][0]["end_cause"] == "no-capacity"


def test_the_example_leaves_alone_what_it_did_not_start_or_cannot_see(tmp_path):
    rack = Rack(tmp_path)
    rack.switch("m1").write_text("on\n")
    with Provider(tmp_path, rack.cloud, {}, {}) as provider:
        assert provider.launch(3, 3)["error"]["cause"] == "no-capacity" and rack.on() == ["m1"]
        first, repeat = provider.call([LAUNCH, LAUNCH])
        assert ids_of(first) == ids_of(repeat) and rack.on() == ["m1", "m2", "m3"]

        rack.switch("m3").write_text("no route to host\n")
        listing = provider.list()
        assert listing["error"] and ids_of(listing) == ids_of(first)[:1]
        assert states_of(provider.terminate(ids_of(first))) == {ids_of(first)[0]: "ended"}
        assert rack.on() == ["m1"]

        adopted = ids_of(provider.find([rack.addresses["m1"]]))
        assert not provider.tag(adopted)["error"]
        assert ids_of(provider.list()) == adopted


def test_the_example_serves_a_job_on_real_slurm(cluster):
    rack = Rack(cluster.folder)
    cluster.start({"m": nodeset("n-[1-3]", {"cloud": "rack"})}, clouds={"aws": None,
                                                                        "rack": rack.cloud})
    slurm = cluster.slurm
    job = slurm.submit("--nodelist=n-[2-3]", script="srun printenv SLURMD_NODENAME")
    wait_for(lambda: len(rack.on()) == 2)
    for name in rack.on():
        cluster.machines.power_on(name, rack.addresses[name])
    slurm.wait_for_job(job, "COMPLETED")
    assert re.findall(r"^n-\d$", slurm.output(job), re.M) in (["n-2", "n-3"], ["n-3", "n-2"])
    assert {slurm.node(name).address for name in ("n-2", "n-3")} == {"127.9.0.1", "127.9.0.2"}

    slurm.update("NodeName=n-[2-3]", "State=POWER_DOWN_FORCE")
    wait_for(lambda: not rack.on() and not cluster.instances())
