"""The GCE provider's requests, and what it makes of the replies."""

import json
import math

import pytest

from fakes.gce import LAUNCH, TYPE, ZONE
from fakes.gce_wire import tags_to_labels
from harness.gce_provider import connect_fixture, gce_fixture, launch  # noqa: F401
from harness.provider import TAGS, ids_of, launch_request, settle, states_of, verdict

UNKNOWN = f"{ZONE}.404"
WRAPPER, STOCKOUT = "VM_MIN_COUNT_NOT_REACHED", "ZONE_RESOURCE_POOL_EXHAUSTED"
LIST = "instances.aggregatedList"


def live_ids(gce):
    return [each.id for each in gce.live()]


def test_life_of_an_instance(gce, connect):
    provider, request = connect(type="c3-standard-4", tags={"team": "a_b"}), launch_request(3, 3)
    gce.launch_s = gce.delete_s = 30
    first = provider.call(request)
    assert first["pending"] and first["handle"] and not first["instances"] and not first["error"]
    assert provider.call({**request, "handle": first["handle"]}) == first
    assert set(states_of(provider.list()).values()) == {"starting"}
    gce.advance(30)
    reply = provider.call({**request, "handle": first["handle"]})
    assert reply["error"] is None and reply["token_spent"] and len(gce.launch_calls()) == 1
    assert {(each.type, each.labels["team"]) for each in gce.live()} == {("c3-standard-4", "a_b")}
    assert len(gce.live()) == 3
    for record, instance in zip(reply["instances"], gce.live(), strict=True):
        assert (record["id"], record["name"], record["address"], record["tags"]) == (
            instance.id, instance.name, instance.address, TAGS)
        assert record["launched_ms"] == pytest.approx(instance.launched * 1000, abs=1000)
    ids = ids_of(reply)
    assert states_of(provider.describe(ids)) == dict.fromkeys(ids, "running")
    for _ in range(2):
        assert states_of(provider.terminate(ids)) == dict.fromkeys(ids, "ending")
    gce.advance(30)
    assert states_of(provider.terminate(ids)) == dict.fromkeys(ids, "not-found") and not gce.live()


@pytest.mark.parametrize("codes, instance_codes, cause, code", [
    ([WRAPPER, STOCKOUT + "_WITH_DETAILS"], [], "no-capacity", STOCKOUT + "_WITH_DETAILS"),
    ([WRAPPER], ["INTERNAL_ERROR", "QUOTA_EXCEEDED"], "quota", "QUOTA_EXCEEDED"),
    ([WRAPPER, "TIMEOUT"], [], "cloud-error", "TIMEOUT"),
    ([WRAPPER], [], "cloud-error", WRAPPER),
    ([WRAPPER], ["IAM_PERMISSION_DENIED"], "auth", "IAM_PERMISSION_DENIED"),
    (["RESOURCE_OPERATION_RATE_EXCEEDED"], [], "throttled", "RESOURCE_OPERATION_RATE_EXCEEDED"),
    (["RESOURCE_NOT_FOUND"], [], "bad-config", "RESOURCE_NOT_FOUND"),
    (None, [STOCKOUT], "no-capacity", STOCKOUT),
    (None, [], "cloud-error", "NothingCreated"),
    ([], [], "cloud-error", "NothingCreated"),
])
def test_errors_of_an_operation(gce, connect, codes, instance_codes, cause, code):
    gce.page_size = 1
    gce.fail_operation(codes, instance_codes)
    assert verdict(launch(connect(), 2, 2)) == (cause, code, False, True)


@pytest.mark.parametrize("code, status, cause, unknown", [
    ("rateLimitExceeded", 403, "throttled", False), ("quotaExceeded", 403, "quota", False),
    ("forbidden", 403, "auth", False), ("invalid", 400, "bad-config", False),
    ("insufficientCapacity", 503, "no-capacity", False), ("somethingNew", 429, "throttled", False),
    ("backendError", 503, "cloud-error", True),
])
def test_errors_of_a_request(gce, connect, code, status, cause, unknown):
    gce.fail(LAUNCH, code, status=status, message="Google's\nwords")
    reply = launch(connect())
    assert verdict(reply) == (cause, code, unknown, False)
    assert reply["error"]["message"] == "Google's words"


def test_no_refusal_of_a_good_token_reaches_beyond_its_pool(gce, connect):
    provider = connect()
    for code, message, cause in [
        ("PERMISSIONS_ERROR", "Required 'compute.images.useReadOnly' permission", "auth"),
        ("SERVICE_ACCOUNT_ACCESS_DENIED", "The user does not have access", "auth"),
        ("CONDITION_NOT_MET", "Constraint constraints/compute.vmExternalIpAccess violated",
         "bad-config"),
        ("CONDITION_NOT_MET", "it requires reservation to be in READY state", "no-capacity"),
    ]:
        gce.fail_operation([WRAPPER], [code], message=message)
        error = launch(provider)["error"]
        assert (error["cause"], error["code"], error["scope"]) == (cause, code, "pool")
    gce.fail(LAUNCH, "somethingNew", status=403)
    assert launch(provider)["error"]["scope"] == "pool"


def test_a_full_reservation_is_a_lack_of_capacity(gce, connect):
    gce.add_reservation("ours", count=1)
    assert verdict(launch(connect(reservation="ours"), 2, 2))[:2] == (
        "no-capacity", "CONDITION_NOT_MET")


def test_too_many_operations_at_once_is_throttling(gce, connect):
    provider, ids = connect(), [gce.add_instance(TAGS).id for _ in range(100)]
    gce.max_operations, gce.delete_s = 5, 600
    assert provider.terminate(ids)["error"]["cause"] == "throttled"
    assert len(gce.calls_to("instances.delete")) < 50
    assert launch(provider)["error"]["cause"] == "throttled"


@pytest.mark.parametrize("entries", [[], [{"reason": "somethingNew"}]])
def test_throttling_that_only_the_details_name(gce, connect, entries):
    error = {"status": "PERMISSION_DENIED", "errors": entries,
             "details": [{"reason": "RATE_LIMIT_EXCEEDED"}]}
    gce.reply_with(LAUNCH, 403, json.dumps({"error": error}).encode())
    assert verdict(launch(connect()))[:2] == ("throttled", "RATE_LIMIT_EXCEEDED")


@pytest.mark.parametrize("names", [None, ["cpu-1", "cpu-2", "cpu-3"]])
@pytest.mark.parametrize("forgotten", [False, True])
@pytest.mark.parametrize("capacity", [2, 3])
def test_a_repeat_with_no_handle_never_doubles(gce, connect, names, forgotten, capacity):
    request = launch_request(3, 1, **({"names": names} if names else {}))
    gce.set_capacity(TYPE, count=capacity)
    gce.lose_reply(LAUNCH)
    assert verdict(connect().call(request)) == ("cloud-error", "NoReply", True, False)
    gce.set_capacity(TYPE)
    if forgotten:
        gce.forget_operations()
    reply = settle(connect(), request)
    assert ids_of(reply) == live_ids(gce) and len(gce.live()) == capacity
    assert reply["token_spent"] and bool(reply["error"]) == (capacity < 3)


def test_a_repeat_does_not_take_instances_that_will_be_rolled_back(gce, connect):
    provider, request = connect(), launch_request(3, 3)
    gce.set_capacity(TYPE, count=2)
    gce.launch_s = 30
    first = provider.call(request)
    assert len(gce.live()) == 2 and provider.call(request) == first
    gce.advance(30)
    reply = settle(provider, request)
    assert reply["error"]["cause"] == "no-capacity" and not reply["instances"]


@pytest.mark.parametrize("forgotten", [False, True])
def test_a_launch_waits_for_a_listing_that_lags(gce, connect, forgotten):
    provider, request = connect(), launch_request(2, 2)
    gce.lag_s = 20
    request["handle"] = provider.call(request)["handle"]
    if forgotten:
        gce.forget_operations()
    assert provider.call(request)["pending"]
    gce.advance(20)
    assert ids_of(provider.call(request)) == live_ids(gce) and len(gce.live()) == 2


def test_instances_that_went_long_ago_are_not_waited_for(gce, connect):
    provider, request = connect(), launch_request(2, 1)
    gce.advance(-600)
    provider.call(request)
    gce.vanish(live_ids(gce)[0])
    assert ids_of(settle(provider, request)) == live_ids(gce) and len(gce.live()) == 1


@pytest.mark.parametrize("action", ["zoneOperations.get", "instances.list"])
def test_a_failed_read_never_says_that_nothing_was_made(gce, connect, action):
    provider, request = connect(), launch_request()
    request["handle"] = provider.call(request)["handle"]
    gce.fail(action, "forbidden")
    assert verdict(provider.call(request)) == ("auth", "forbidden", True, False)
    assert ids_of(provider.call(request)) == live_ids(gce)


@pytest.mark.parametrize("zone", [ZONE, "europe-west4-a"])
def test_a_named_launch_waits_for_a_namesake_and_leaves_it_alone(gce, connect, zone):
    old = gce.add_instance(TAGS, name="cpu-2", zone=zone)
    gce.add_instance(name="cpu-22")
    provider, request = connect(naming="node"), launch_request(2, 2, names=["cpu-1", "cpu-2"])
    gce.stop(old.id)
    assert provider.call(request)["pending"] and not gce.calls_to("instances.delete", *LAUNCH)
    gce.vanish(old.id)
    assert [each["name"] for each in settle(provider, request)["instances"]] == ["cpu-1", "cpu-2"]
    assert states_of(provider.terminate([old.id])) == {old.id: "not-found"}
    assert len(gce.live()) == 3


def test_a_namesake_that_came_and_went_only_costs_the_token(gce, connect):
    gce.fail_operation([WRAPPER], ["RESOURCE_ALREADY_EXISTS"])
    assert verdict(launch(connect(naming="node"), names=["cpu-1"])) == (
        "throttled", "RESOURCE_ALREADY_EXISTS", False, True)


def test_any_tags_come_back_as_sent_and_clusters_stay_apart(gce, connect):
    provider = connect()
    clusters = ["lab", "Lab", "_4cab", "la.b", "la_b", "la-b", "x" * 63, "x" * 63 + "y", "X" * 63]
    tags = [{**TAGS, "freshet-cluster": name, "freshet-pool": "P.é" * 40} for name in clusters]
    for each in tags:
        assert launch(provider, tags=each)["error"] is None
    for each, instance in zip(tags, gce.live()):
        assert tags_to_labels(each).items() <= instance.labels.items()
        [found] = provider.list(each["freshet-cluster"])["instances"]
        assert found["tags"] == each


def test_the_template_keeps_all_that_the_pool_does_not_set(gce, connect, tmp_path):
    disks = [{"deviceName": "data"}, {"boot": True, "initializeParams": {"diskSizeGb": "99"}}]
    gce.add_template("full", scope="regions/us-central1", labels={"slurm_role": "compute"},
                     metadata={"slurm_bucket": "b", "startup-script": "old", "mode": "a"},
                     disks=disks,
                     networkInterfaces=[{"network": "n", "nicType": "GVNIC"}, {"network": "m"}])
    (tmp_path / "start").write_text("#!/bin/sh\n")
    extra = {"count": "9", "minCount": "9", "namePattern": "x-#",
             "perInstanceProperties": {"x": {}},
             "instanceProperties": {"labels": {"freshet-cluster": "other", "more": "yes"},
                                    "metadata": {"items": [{"key": "mode", "value": "b"}]}}}
    provider = connect(template="https://www.googleapis.com/compute/v1/projects/my-project/regions/"
                       "us-central1/instanceTemplates/full", user_data="start", image="new",
                       subnet="hpc", reservation="ours", placement="close", extra=extra)
    assert launch(provider)["error"] is None
    [instance] = gce.live()
    assert instance.metadata == {"slurm_bucket": "b", "startup-script": "#!/bin/sh\n", "mode": "b"}
    assert (TAGS | {"slurm_role": "compute", "more": "yes"}).items() <= instance.labels.items()
    assert instance.properties["disks"] == [disks[0], {"boot": True, "initializeParams": {
        "diskSizeGb": "99", "sourceImage": "global/images/new"}}]
    assert instance.properties["networkInterfaces"] == [
        {"nicType": "GVNIC", "subnetwork": "regions/us-central1/subnetworks/hpc"}, {"network": "m"}]
    assert instance.properties["reservationAffinity"]["values"] == ["ours"]
    assert instance.properties["resourcePolicies"] == ["close"]


def test_the_boot_script_starts_only_instances_with_no_template(gce, connect, tmp_path):
    (tmp_path / "cloud.yaml").write_text("#cloud-config\n")
    for pool in {"template": None, "image": "base", "type": TYPE}, {}, {"user_data": "cloud.yaml"}:
        launch(connect(**pool))
    bare, templated, cloud_init = gce.live()
    assert "gce_id" in bare.metadata["startup-script"] and bare.properties["disks"][0]["autoDelete"]
    assert templated.metadata == {} and cloud_init.metadata == {"user-data": "#cloud-config\n"}


@pytest.mark.parametrize("pool, fields, words", [
    ({"tags": {"Team": "a"}}, {}, "tag Team"), ({"template": "a b"}, {}, "template a b"),
    ({"zone": "US/a"}, {}, "zone US/a"), ({"template": "gone"}, {}, "gone"),
    ({"user_data": "missing"}, {}, "missing"), ({"user_data": "binary"}, {}, "UTF-8"),
    ({"naming": "node"}, {"names": ["CPU_1"]}, "CPU_1"),
])
def test_a_bad_pool_is_named_before_anything_is_sent(gce, connect, tmp_path, pool, fields, words):
    (tmp_path / "binary").write_bytes(b"\x1f\x8b\x00")
    error = launch(connect(**pool), **fields)["error"]
    assert error["cause"] == "bad-config" and words in error["message"] and not gce.launch_calls()


def test_a_preempted_instance_is_only_stopped_and_still_needs_deleting(gce, connect):
    provider = connect(market="spot")
    first, second = ids_of(launch(provider, 2, 2))
    gce.preempt(first)
    gce.impair(second)
    assert [(each["state"], each["state_code"], each["impaired"])
            for each in provider.list()["instances"]] == [
        ("stopped", "Preempted", False), ("running", None, True)]
    provider.terminate([first])
    assert live_ids(gce) == [second]


def test_only_a_stopped_spot_instance_counts_as_reclaimed(gce, connect):
    for market, cause in ("spot", "no-capacity"), ("on-demand", None):
        provider = connect(market=market)
        ids = ids_of(launch(provider, 2, 2))
        gce.stop(ids[0])
        assert {each["id"]: each.get("end_cause")
                for each in provider.describe(ids)["instances"]} == {ids[0]: cause, ids[1]: None}


def test_paged_and_partial_listings(gce, connect):
    provider = connect()
    ours = [gce.add_instance(TAGS, zone=zone).id for zone in gce.zones * 2]
    gce.add_instance()
    gce.page_size = 3
    whole = provider.list()
    assert whole["error"] is None and sorted(ids_of(whole)) == sorted(ours)
    gce.fail(LIST, "backendError", skip=1)
    broken = provider.list()
    assert broken["error"]["code"] == "backendError" and len(broken["instances"]) == 3
    gce.unreachable = [ZONE]
    partial = provider.list()
    assert ZONE in partial["error"]["message"] and len(partial["instances"]) == 6


@pytest.mark.parametrize("items", [
    [], {"zones/a": 1}, {"zones/a": {"instances": {}}},
    {"zones/a": {"instances": [{"labels": TAGS, "zone": ZONE, "id": "1/2"}]}}])
def test_a_listing_of_the_wrong_shape_is_not_whole(gce, connect, items):
    page = {"kind": "compute#instanceAggregatedList", "items": items}
    gce.reply_with(LIST, 200, json.dumps(page).encode())
    assert connect().list()["error"]["code"] == "MalformedReply"


def test_one_bad_id_does_not_save_the_others(gce, connect):
    ids = [gce.add_instance(TAGS).id for _ in range(40)]
    gce.instances[ids[0]].protected = True
    gce.add_instance(name="cpu-1")
    gce.fail("instances.delete", "forbidden", skip=20)
    bad = [UNKNOWN, f"{ZONE}.cpu-1", "i-0abc"]
    reply = connect().terminate(bad + ids)
    assert {each for each, state in states_of(reply).items() if state == "not-found"} == set(bad)
    assert reply["error"] and len(reply["instances"]) == 41 and len(gce.live()) == 3


def test_throttling_ends_a_call_early(gce, connect):
    ids = [gce.add_instance(TAGS).id for _ in range(100)]
    gce.throttle("instances.delete", 5, 0)
    reply = connect().terminate(ids)
    assert reply["error"]["cause"] == "throttled" and len(reply["instances"]) == 5
    assert len(gce.calls_to("instances.delete")) < 50


def test_a_wrong_project_says_nothing_of_an_instance(gce, connect):
    reply = connect(cloud={"project": "other"}).describe([gce.add_instance().id])
    assert reply["error"]["code"] == "notFound" and not reply["instances"]


def test_find_and_tag(gce, connect):
    provider = connect()
    instance = gce.add_instance({"freshet-pool": "p" * 100}, labels={"theirs": "kept"})
    gce.add_instance()
    assert ids_of(provider.find([instance.address, "127.9.9.9"])) == [instance.id]
    gce.fail_operation(["INTERNAL_ERROR"], action="instances.setLabels")
    assert provider.tag([instance.id])["error"]["code"] == "INTERNAL_ERROR"
    assert UNKNOWN in provider.tag([UNKNOWN])["error"]["message"]
    assert provider.tag([instance.id])["error"] is None and instance.labels["theirs"] == "kept"
    assert provider.describe([instance.id])["instances"][0]["tags"] == TAGS


def test_a_check_only_reads(gce, connect):
    def check(**pool):
        return connect(name="a", **pool).call({"op": "check", "pool": "a"})["error"]
    assert check() is None and gce.calls_to("machineTypes.get")
    assert "gone" in check(template="gone")["message"]
    assert "large" in check(type="large")["message"]
    gce.fail(LIST, "forbidden", times=math.inf)
    assert connect().call({"op": "check"})["error"]["cause"] == "auth"
    assert {call.request.method for call in gce.calls} == {"GET"}
