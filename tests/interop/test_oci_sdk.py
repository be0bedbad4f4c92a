"""Oracle's own SDK judges the fake OCI, and the provider's signatures and launch requests."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from fakes.oci import FLEXIBLE_SHAPE, IMAGE, SHAPE, SUBNET, ZONE
from fakes.oci_wire import signature_fields
from harness.oci_provider import connect_fixture, oci_fixture  # noqa: F401
from harness.provider import TAGS, hosts_of, ids_of

HERE = Path(__file__).parent
MODULES = HERE.parents[1] / "build-interop" / "oci-sdk" / "node_modules"


@pytest.fixture(name="sdk")
def sdk_fixture(oci, tmp_path):
    def sdk(*steps, config=str(oci.write_credentials(tmp_path))):
        done = subprocess.run(
            ["node", HERE / "oci-sdk" / "drive.js"], env={**os.environ, "NODE_PATH": MODULES},
            input=json.dumps({"url": oci.url, "config": config, "steps": steps}), text=True,
            stdout=subprocess.PIPE, check=True, timeout=120)
        return json.loads(done.stdout.splitlines()[-1])
    return sdk


def step(method, **request):
    return {"method": method, "request": request}


def launch(oci, token, **details):
    return step("launchInstance", opcRetryToken=token, launchInstanceDetails={
        "compartmentId": oci.compartment, "availabilityDomain": ZONE, "shape": SHAPE,
        "sourceDetails": {"sourceType": "image", "imageId": IMAGE}, "freeformTags": {"a": "é"},
        "createVnicDetails": {"subnetId": SUBNET}, **details})


def test_the_sdk_lives_with_the_fake(oci, sdk):
    oci.set_capacity(SHAPE, count=1)
    first, again, refused = sdk(launch(oci, "a"), launch(oci, "a"), launch(oci, "b"))
    [instance] = oci.live()
    assert first["instance"]["id"] == again["instance"]["id"] == instance.id
    assert refused == {"status": 500, "code": "InternalError", "message": "Out of host capacity."}

    work, attachments, addresses, updated, stale, _, ended, template = sdk(
        step("getWorkRequest", workRequestId=first["opcWorkRequestId"]),
        step("listVnicAttachments", compartmentId=oci.compartment, instanceId=instance.id),
        step("listPrivateIps", subnetId=SUBNET),
        *[step("updateInstance", instanceId=instance.id, ifMatch=first["etag"],
               updateInstanceDetails={"freeformTags": TAGS})] * 2,
        step("terminateInstance", instanceId=instance.id),
        step("getInstance", instanceId=instance.id),
        step("getInstanceConfiguration", instanceConfigurationId=oci.add_template("node")))
    assert work["workRequest"]["status"] == "SUCCEEDED"
    assert [(each["vnicId"], each["ipAddress"]) for each in addresses if each["isPrimary"]] == [
        (attachments[0]["vnicId"], instance.address)]
    assert updated["instance"]["freeformTags"] == TAGS and stale["status"] == 412
    assert ended["instance"]["lifecycleState"] == "TERMINATED"
    assert template["instanceConfiguration"]["instanceDetails"]["launchDetails"]["shape"] == SHAPE


def test_the_sdk_pages_and_reads_late_errors_as_an_instance_principal(oci, sdk, connect):
    oci.page_size = 2
    oci.fail_late(skip=4)
    connect().launch(5, 5)
    [failed] = [each for each in oci.instances.values() if each.failure]
    listed, errors = sdk(step("listInstances", compartmentId=oci.compartment),
                         step("listWorkRequestErrors", workRequestId=failed.work_request),
                         config=None)
    assert sorted(each["id"] for each in listed) == sorted(oci.instances)
    assert [each["message"] for each in errors] == ["Out of host capacity."]
    assert oci.calls[-1].key == "ST$" + oci.metadata.tokens[0]


def test_the_sdk_reads_a_console_by_the_same_requests(oci, sdk, connect):
    instance = oci.add_instance()
    assert connect().console(instance.id)["console"] == ""
    ours, details = [call.action for call in oci.calls], oci.calls[0].body
    oci.calls.clear()
    history = {"instanceConsoleHistoryId": "ocid1.consolehistory.oc1..h2"}
    made, ready, _, listed, _ = sdk(
        step("captureConsoleHistory", captureConsoleHistoryDetails=details),
        step("getConsoleHistory", **history),
        step("getConsoleHistoryContent", offset=0, length=1 << 20, **history),
        step("listConsoleHistories", compartmentId=oci.compartment),
        step("deleteConsoleHistory", **history))
    assert [call.action for call in oci.calls] == ours and not oci.histories
    assert not any(call.error for call in oci.calls) and listed == [ready["consoleHistory"]]
    assert oci.calls[0].body == details and details.items() <= made["consoleHistory"].items()
    declared = (MODULES / "oci-core/lib/model/capture-console-history-details.d.ts").read_text()
    assert all(f'\n    "{name}"' in declared for name in details)


def test_our_signatures_equal_the_sdks(oci, sdk, connect):
    oci.page_size = 1
    provider = connect(tags={"team": "é"})
    ids = ids_of(provider.launch(2, 2))
    assert not any(each["error"] for each in (provider.list(), provider.tag(ids),
                                              provider.terminate(ids)))
    assert {call.method for call in oci.calls} == {"GET", "POST", "PUT", "DELETE"}
    theirs = sdk(*[{"method": call.method, "path": call.path, "date": call.headers["x-date"],
                    "body": call.raw_body.decode()} for call in oci.calls])
    for call, header in zip(oci.calls, theirs, strict=True):
        expected = signature_fields({"Authorization": header})
        assert signature_fields(call.headers) == expected | {"headers": expected["headers"].lower()}


def test_the_sdks_model_declares_every_field_that_we_launch_with(oci, connect):
    connect(type=FLEXIBLE_SHAPE, ocpus=2, shape_memory="8G", market="spot", naming="node",
            placement="ocid1.computecluster.oc1..x").launch(names=["cpu-1"])
    connect(template=oci.add_template("node"), reservation="r", placement="p").launch()
    assert len(oci.live()) == 2
    models = {"createVnicDetails": "create-vnic-details",
              "sourceDetails": "instance-source-via-image-details",
              "shapeConfig": "launch-instance-shape-config-details",
              "preemptibleInstanceConfig": "preemptible-instance-config-details",
              "preemptionAction": "terminate-preemption-action"}

    def check(fields, model):
        declared = (MODULES / "oci-core" / "lib" / "model" / f"{model}.d.ts").read_text()
        for name, value in fields.items():
            assert f'\n    "{name}"' in declared
            if name in models:
                check(value, models[name])
    for call in oci.launch_calls():
        check(call.body, "launch-instance-details")


def check_declared(value, package, model):
    """Every field, at any depth, is in the SDK's model and of its kind."""
    name = re.sub(r"(?<!^)([A-Z])", r"-\1", model).lower()
    text = (MODULES / package / "lib" / "model" / f"{name}.d.ts").read_text()
    declared = dict(re.findall(r'\n    "(\w+)"\??: (?:Array<)?([\w.]+)', text))
    assert set(re.findall(r'\n    "(\w+)":', text)) <= value.keys() <= declared.keys()
    for key, field in value.items():
        kind = declared[key]
        for each in field if isinstance(field, list) else [] if field is None else [field]:
            if kind.startswith("model."):
                check_declared(each, package, kind.removeprefix("model."))
            else:
                assert type(each) in {"number": (int, float), "boolean": (bool,)}.get(kind, (str,))
                assert "." not in kind or f'= "{each}"' in text


def test_the_sdk_reads_shapes_limits_and_reservations(oci, sdk):
    def availability(name, **more):
        return step("getResourceAvailability", serviceName="compute", limitName=name,
                    compartmentId=oci.compartment, **more)

    oci.page_size = 2
    oci.lack_type("BM.GPU.A10.4", ZONE)
    oci.set_limit("standard-e4-core-count", 6)
    oci.set_limit("gpu-a10-count", None)
    held = oci.add_reservation("ours")
    shapes, _, over, _, full, cores, no_zone, wrong_zone, no_figures, reservation = sdk(
        step("listShapes", compartmentId=oci.compartment, availabilityDomain=ZONE),
        *(launch(oci, token, shape=FLEXIBLE_SHAPE, shapeConfig={"vcpus": 8}) for token in "ab"),
        *(launch(oci, token, capacityReservationId=held.id) for token in "cd"),
        availability("standard-e4-core-count", availabilityDomain=ZONE),
        availability("standard-e4-core-count"),
        availability("standard-e4-core-count", availabilityDomain="AD-9"),
        availability("gpu-a10-count", availabilityDomain=ZONE),
        step("getComputeCapacityReservation", capacityReservationId=held.id))
    assert {each["shape"] for each in shapes} == set(oci.shapes) - {"BM.GPU.A10.4"}
    for each in shapes:
        check_declared(each, "oci-core", "Shape")
    assert (over["code"], full["message"]) == ("LimitExceeded", "Out of host capacity.")
    cores, reservation = cores["resourceAvailability"], reservation["computeCapacityReservation"]
    check_declared(cores, "oci-limits", "ResourceAvailability")
    check_declared(reservation, "oci-core", "ComputeCapacityReservation")
    assert (cores["used"], cores["available"], reservation["usedInstanceCount"]) == (4, 2, 1)
    assert [each["status"] for each in (no_zone, wrong_zone, no_figures)] == [400, 400, 404]


def test_a_launch_counts_the_configurations_tags_and_takes_one_measure_of_cpus(oci, sdk):
    template = oci.add_template("node", freeformTags={f"t{n}": "" for n in range(10)})
    replies = sdk(launch(oci, "a", instanceConfigurationId=template),
                  launch(oci, "b", shape=FLEXIBLE_SHAPE, shapeConfig={"ocpus": 1, "vcpus": 2}))
    assert [each["code"] for each in replies] == ["InvalidParameter"] * 2


def test_the_sdk_sends_each_look_up_as_we_do(oci, sdk, connect):
    def sent(calls):
        return [(call.method, call.path.partition("?")[0], call.query) for call in calls]

    held = oci.add_reservation("ours")
    provider = connect(reservation=held.id)
    assert not any(provider.ask(op)["error"] for op in ("quotas", "reservation"))
    oci.lack_type(SHAPE, ZONE)
    assert provider.ask("types")["types"]
    ours, oci.calls = oci.calls, []
    place = {"compartmentId": oci.compartment, "availabilityDomain": ZONE}
    sdk(step("listShapes", **place),
        step("getResourceAvailability", serviceName="compute", limitName="standard2-core-count",
             **place),
        step("getComputeCapacityReservation", capacityReservationId=held.id),
        step("listShapes", **place), step("listShapes", compartmentId=oci.compartment))
    assert sent(oci.calls) == sent(ours)


def test_our_hosts_are_the_sdks(sdk, tmp_path):
    realms = {"uk-london-1": "oc1", "us-langley-1": "oc2", "uk-gov-london-1": "oc4",
              "ap-chiyoda-1": "oc8", "eu-madrid-2": "oc19"}
    ours = hosts_of(tmp_path, {
        region: {"provider": "oci", "region": region,
                 "compartment": f"ocid1.compartment.{realm}..a"}
        for region, realm in realms.items()})
    assert [url for hosts in ours.values() for [url] in hosts.values()] == [
        url.removesuffix("/20160918") for url in sdk(*[
            {"method": method, "region": region}
            for region in realms for method in ("listShapes", "getResourceAvailability")])]
