"""Google's discovery document judges our look-ups, and the fake GCE's answers to them."""

import json
import urllib.error
import urllib.parse
import urllib.request
import uuid

import pytest

from fakes import gce_catalogue
from fakes.gce import TYPE, ZONE
from fakes.gce_types import TYPES
from harness.gce_provider import connect_fixture, gce_fixture  # noqa: F401
from harness.provider import launch_request, settle
from test_gce_discovery import discovery  # noqa: F401

BOUND = {"provisioningModel": "RESERVATION_BOUND", "onHostMaintenance": "TERMINATE"}


@pytest.fixture(name="ask")
def ask_fixture(gce, discovery):  # noqa: F811
    """Returns the reply or the status of an error. Every call is judged at the end."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    token = json.load(opener.open(urllib.request.Request(
        f"{gce.url}/computeMetadata/v1/instance/service-accounts/default/token",
        headers={"Metadata-Flavor": "Google"})))["access_token"]

    def ask(path, body=None, **query):
        url = f"{gce.url}/compute/v1/projects/{gce.project}/{path}?{urllib.parse.urlencode(query)}"
        try:
            return json.load(opener.open(urllib.request.Request(
                url, body and json.dumps(body).encode(), {"Authorization": f"Bearer {token}"})))
        except urllib.error.HTTPError as error:
            return error.code
    yield ask
    for call in gce.calls:
        discovery.check_call(call)


def launch(gce, ask, count=1, **properties):
    """How many it made, or the status of an error."""
    before = len(gce.live())
    reply = ask(f"zones/{ZONE}/instances/bulkInsert", {
        "count": str(count), "minCount": "1", "instanceProperties": properties,
        "sourceInstanceTemplate": "global/instanceTemplates/node",
        "perInstanceProperties": {f"n{uuid.uuid4().hex}": {} for _ in range(count)}})
    return reply if isinstance(reply, int) else len(gce.live()) - before


def into(name):
    return {"reservationAffinity": {"consumeReservationType": "SPECIFIC_RESERVATION",
                                    "values": [name]}}


def test_machine_types(gce, ask):
    def listed(**query):
        page = ask("aggregated/machineTypes", **query)
        found = [(each["name"], each["zone"]) for scope in page["items"].values()
                 for each in scope.get("machineTypes", ())]
        if "nextPageToken" in page:
            found += listed(**query | {"pageToken": page["nextPageToken"]})
        return sorted(found)

    gce.zones, gce.page_size = [ZONE, "us-central1-b"], 7
    gce.lack_type("g2-standard-4", ZONE)
    assert len(listed()) == 2 * len(TYPES) - 1
    for text in (f'name eq "g2-standard-4|{TYPE}"', f'(name = "g2-standard-4") OR (name = {TYPE})'):
        assert listed(filter=text) == [("g2-standard-4", "us-central1-b"), (TYPE, ZONE),
                                       (TYPE, "us-central1-b")]
    assert ask("aggregated/machineTypes", filter="(name eq a) OR (name eq b)") == 400
    assert ask(f"zones/{ZONE}/machineTypes/g2-standard-4") == 404
    assert launch(gce, ask, machineType="g2-standard-4") == 404
    custom = ask(f"zones/{ZONE}/machineTypes/n2-custom-4-8192")
    assert (custom["guestCpus"], custom["memoryMb"]) == (4, 8192)


def test_quotas_are_told_and_enforced(gce, ask):
    gce.set_region_quota("N2_CPUS", 5)
    gce.set_region_quota("NVIDIA_T4_GPUS", 2, "us-central1")
    assert launch(gce, ask, 3) == 2
    assert launch(gce, ask, 3, machineType="n1-standard-8", guestAccelerators=[
        {"acceleratorType": "nvidia-tesla-t4", "acceleratorCount": 2}]) == 1
    assert launch(gce, ask, scheduling={"provisioningModel": "SPOT"}) == 0
    gce.set_region_quota("PREEMPTIBLE_CPUS", 2)
    assert launch(gce, ask, 2, scheduling={"provisioningModel": "SPOT"}) == 1
    assert {each["metric"]: each["usage"] for each in ask("regions/us-central1")["quotas"]
            if each["usage"]} == {"N2_CPUS": 4, "CPUS": 8, "NVIDIA_T4_GPUS": 2,
                                  "PREEMPTIBLE_CPUS": 2}
    gce.quotas_unreadable = True
    assert {"quotas", "quotaStatusWarning"} & set(ask("regions/us-central1")) == {
        "quotaStatusWarning"}
    assert ask("regions/nowhere1") == 404


def test_a_dense_reservation_takes_only_bound_instances_with_its_policy(gce, ask):
    gce.add_reservation("ours", count=2, dense=True, policies=["close"], end=gce.now() + 60)
    for scheduling, policies in [(BOUND, []), ({"onHostMaintenance": "TERMINATE"}, ["close"]),
                                 ({"provisioningModel": "RESERVATION_BOUND"}, ["close"])]:
        assert launch(gce, ask, **into("ours"), scheduling=scheduling,
                      resourcePolicies=policies) == 400
    assert launch(gce, ask, 3, **into("ours"), scheduling=BOUND, resourcePolicies=["close"]) == 2
    assert ask(f"zones/{ZONE}/reservations/ours")["specificReservation"]["inUseCount"] == "2"
    gce.advance(60)
    assert ask(f"zones/{ZONE}/reservations/ours") == 404


def test_a_future_reservation_makes_a_real_one_at_its_start(gce, ask):
    gce.add_future_reservation("june", gce.now() + 60, gce.now() + 600, calendar=True)
    future, real = f"zones/{ZONE}/futureReservations/june", f"zones/{ZONE}/reservations/june-1"
    assert ask(future)["status"] == {"procurementStatus": "APPROVED"}
    assert ask(real) == ask(future + "x") == 404
    assert launch(gce, ask, **into("june-1"), scheduling=BOUND) == 0
    gce.advance(60)
    assert ask(future)["status"]["autoCreatedReservations"] == [ask(real)["selfLink"]]
    assert launch(gce, ask, **into("june-1")) == 400
    assert launch(gce, ask, **into("june-1"), scheduling=BOUND) == 1


def test_an_instance_with_only_ipv6_and_a_launch_that_is_too_large(gce, ask):
    assert launch(gce, ask, networkInterfaces=[{"stackType": "IPV6_ONLY"}]) == 1
    [interface] = ask(f"zones/{ZONE}/instances")["items"][0]["networkInterfaces"]
    assert interface["ipv6Address"] == "fd20::4" and "networkIP" not in interface
    assert launch(gce, ask, 5001) == 400


def test_our_look_ups_and_launches_into_reservations(gce, connect, discovery):  # noqa: F811
    gce.page_size = 2
    gce.add_reservation("ours", dense=True, policies=["close"], end=gce.now() + 600)
    gce.add_future_reservation("june", gce.now() - 1, gce.now() + 600, calendar=True)
    for name in "ours", f"projects/{gce.project}/reservations/june":
        provider = connect(reservation=name)
        assert not any(provider.ask(op)["error"] for op in ("types", "quotas", "reservation"))
        assert settle(provider, launch_request())["error"] is None
    assert {call.action for call in gce.calls} >= {route[0] for route in gce_catalogue.ROUTES}
    for call in gce.calls:
        discovery.check_call(call)
