"""Our requests and the fake's replies, judged by Google's discovery document for compute v1."""

import base64
import datetime
import json
import os
import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from fakes import gce_policies
from fakes.gce import TYPE, ZONE
from fakes.gce_api import ROUTES
from fakes.gce_wire import parse_fields
from harness.gce_provider import connect_fixture, gce_fixture, launch  # noqa: F401
from harness.provider import ids_of, launch_request, settle

KINDS = {"string": str, "integer": int, "number": float, "boolean": bool, "array": list,
         "object": dict}
RANGES = {"int32": (-2 ** 31, 2 ** 31), "uint32": (0, 2 ** 32),
          "int64": (-2 ** 63, 2 ** 63), "uint64": (0, 2 ** 64)}


class Discovery:
    def __init__(self, path):
        self.document = json.loads(Path(path).read_text())

    def resolve(self, schema):
        return self.document["schemas"][schema["$ref"]] if "$ref" in schema else schema

    def member(self, schema, key):
        found = schema.get("properties", {}).get(key, schema.get("additionalProperties"))
        assert found, f"no field {key}"
        return found

    def check_value(self, value, schema, sent=False):
        assert not (sent and schema.get("readOnly")), f"{value} is output only"
        schema = self.resolve(schema)
        assert type(value) is KINDS[schema["type"]], f"{value} is no {schema['type']}"
        assert value in schema.get("enum", [value])
        assert "pattern" not in schema or re.fullmatch(schema["pattern"], value)
        if schema.get("format") in RANGES:
            assert int(value) in range(*RANGES[schema["format"]])
        if schema.get("format") == "byte":
            base64.b64decode(value, "-_", validate=True)
        if isinstance(value, list):
            for each in value:
                self.check_value(each, schema["items"], sent)
        elif isinstance(value, dict):
            for key, each in value.items():
                self.check_value(each, self.member(schema, key), sent)
                if key == "kind":
                    assert each == schema["properties"]["kind"]["default"]
                if key.endswith(("Time", "Timestamp")):
                    assert datetime.datetime.fromisoformat(each).tzinfo

    def check_mask(self, mask, schema):
        schema = self.resolve(schema)
        if schema["type"] == "array":
            return self.check_mask(mask, schema["items"])
        for key, inner in mask.items():
            self.check_mask(inner, self.member(schema, key))

    def check_call(self, call):
        resource, name = call.action.split(".")
        if call.params.get("scope", "").startswith("regions/"):
            resource = "regionInstanceTemplates"
        method = self.document["resources"][resource]["methods"][name]
        assert call.request.method == method["httpMethod"]
        self.check_url(call, method)
        assert (call.body is not None) == ("request" in method)
        if call.body is not None:
            self.check_value(call.body, method["request"], sent=True)
        if call.reply:
            self.check_value(call.reply, method["response"])

    def check_url(self, call, method):
        url = urlsplit(call.request.path)
        pattern = re.sub(r"{(\w+)}", r"(?P<\1>[^/]+)", self.document["basePath"] + method["path"])
        values = re.fullmatch(pattern, url.path).groupdict()
        values |= {key: call.params[key] for key in re.findall(r"([^&=]+)=[^&]*", url.query)}
        for key, text in values.items():
            schema = (self.document["parameters"] | method["parameters"])[key]
            self.check_value(text if schema["type"] == "string" else json.loads(text), schema)
        self.check_mask(parse_fields(values.get("fields", "")), method["response"])


@pytest.fixture(scope="module")
def discovery():
    return Discovery(os.environ["GCE_DISCOVERY"])


def launch_every_way(gce, connect):
    gce.add_template("regional", scope="regions/us-central1", metadata={"a": "b"})
    for pool in ({"template": None, "image": "base", "type": TYPE, "tags": {"team": "a"}},
                 {"template": "regions/us-central1/instanceTemplates/regional", "market": "spot",
                  "user_data": "freshet.yaml", "image": "other", "subnet": "hpc"},
                 {"reservation": "ours", "placement": "close", "naming": "node"}):
        provider = connect(name="a", **pool)
        assert provider.call({"op": "check", "pool": "a"})["error"] is None
        names = {"names": ["cpu-1", "cpu-2"]} if "naming" in pool else {}
        request = launch_request(2, 2, **names)
        for _ in range(2):
            assert settle(provider, request)["error"] is None
    gce.set_capacity(TYPE, count=1)
    for minimum in 2, 1:
        assert launch(connect(), 2, minimum)["error"]["cause"] == "no-capacity"


def test_requests_and_replies_follow_the_document(gce, connect, discovery):
    gce.page_size = 2
    launch_every_way(gce, connect)
    provider = connect()
    ids = ids_of(provider.list())
    assert len(ids) == 7
    gce.instances[ids[0]].console = b"up"
    assert provider.console(ids[0])["console"] == "up"
    gce.preempt(ids[2])
    gce.impair(ids[3])
    for call in provider.describe, provider.tag, provider.find, provider.terminate:
        assert call(ids)["error"] is None
    group = "freshet-6f1c2f0e-8a3b-4c55-9d1e-2b7a90c4e611"
    grouped = ids_of(launch(provider, placement_group=group))
    assert provider.describe(grouped)["instances"][0]["placement_group"] == group
    provider.terminate(grouped)
    provider.delete_groups([each["id"] for each in provider.groups()["groups"]])
    gce.unreachable = [ZONE]
    assert provider.list()["error"]
    assert {call.action for call in gce.calls} >= {
        route[0] for route in ROUTES + gce_policies.ROUTES}
    for call in gce.calls:
        discovery.check_call(call)


@pytest.mark.parametrize("body", [
    {"count": 1}, {"mincount": "1"},
    {"instanceProperties": {"scheduling": {"provisioningModel": "spot"}}},
    {"instanceProperties": {"disks": [{"initializeParams": {"image": "a"}}]}},
])
def test_the_judge_rejects_what_is_wrong(discovery, body):
    with pytest.raises(AssertionError):
        discovery.check_value(body, {"$ref": "BulkInsertInstanceResource"}, sent=True)
