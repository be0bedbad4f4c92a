"""Oracle's own SDK judges the fake OCI, and the provider's signatures and launch requests."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from fakes.oci import FLEXIBLE_SHAPE, IMAGE, SHAPE, SUBNET, ZONE
from fakes.oci_wire import signature_fields
from harness.oci_provider import connect_fixture, oci_fixture  # noqa: F401
from harness.provider import TAGS, ids_of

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


def launch(oci, token):
    return step("launchInstance", opcRetryToken=token, launchInstanceDetails={
        "compartmentId": oci.compartment, "availabilityDomain": ZONE, "shape": SHAPE,
        "sourceDetails": {"sourceType": "image", "imageId": IMAGE}, "freeformTags": {"a": "é"},
        "createVnicDetails": {"subnetId": SUBNET}})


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
