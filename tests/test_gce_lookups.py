"""What the GCE provider reads of a pool: its type, quotas and reservation."""

import math

from fakes.gce import TYPE, ZONE
from harness.gce_provider import connect_fixture, gce_fixture, launch  # noqa: F401
from harness.provider import ids_of, quotas_of, shape_of, states_of

T4 = [{"acceleratorType": "nvidia-tesla-t4", "acceleratorCount": 2}]


def test_a_type_as_its_template_leaves_it(gce, connect):
    gce.add_template("cores", "n2-standard-16", advancedMachineFeatures={"threadsPerCore": 1})
    gce.add_template("attached", "n1-standard-8", guestAccelerators=T4)
    for pool, shape, altered in [
            ({}, (2, 2, 8192, 0, None), False),
            ({"type": "a2-highgpu-8g"}, (96, 2, 696320, 8, "a100"), False),
            ({"type": "t2d-standard-16"}, (16, 1, 65536, 0, None), False),
            ({"type": "n2-custom-4-8192"}, (4, 2, 8192, 0, None), False),
            ({"template": "cores"}, (8, 1, 65536, 0, None), True),
            ({"template": "attached"}, (8, 2, 30720, 2, "t4"), True)]:
        reply = connect(**pool).ask("types")
        assert [(shape_of(each), each["altered"]) for each in reply["types"]] == [(shape, altered)]
        assert reply["error"] is None and ZONE in reply["types"][0]["zones"]


def test_the_zones_that_offer_a_type(gce, connect):
    gce.page_size = 1
    gce.lack_type(TYPE, ZONE)
    reply = connect().ask("types")
    assert reply["types"][0]["zones"] == sorted(set(gce.zones) - {ZONE})
    assert (reply["unoffered"], reply["none_offered"]) == ([f"{TYPE} in {ZONE}"], True)
    gce.fail("machineTypes.aggregatedList", "forbidden")
    reply = connect(type="e2-medium").ask("types")
    assert (reply["error"]["cause"], reply["types"][0]["zones"]) == ("other", [ZONE])
    assert connect(type="n9-unheard").ask("types")["types"] == []


def test_quotas_of_cpus_and_gpus(gce, connect):
    gce.add_template("attached", "n1-standard-8", guestAccelerators=T4)
    for metric, limit in {"N2_CPUS": 7, "CPUS": 80, "NVIDIA_T4_GPUS": 5}.items():
        gce.set_region_quota(metric, limit)
    launch(connect())
    assert quotas_of(connect().ask("quotas")) == [("N2_CPUS in us-central1", 2, 7, 2)]
    reply = connect(template="attached").ask("quotas")
    assert quotas_of(reply) == [("CPUS in us-central1", 8, 80, 0),
                                ("NVIDIA_T4_GPUS in us-central1", 2, 5, 0)]
    assert reply["ceiling"] == 2
    spot = connect(market="spot")
    assert spot.ask("quotas")["ceiling"] == 3
    gce.set_region_quota("PREEMPTIBLE_CPUS", 20)
    assert quotas_of(spot.ask("quotas")) == [("PREEMPTIBLE_CPUS in us-central1", 2, 20, 0)]


def test_a_quota_that_the_region_does_not_show_sets_no_ceiling(gce, connect):
    gce.set_region_quota("N2_CPUS", 0)
    replies = [connect(type="c4-standard-8").ask("quotas")]
    gce.quotas_unreadable = True
    provider = connect()
    replies.append(provider.ask("quotas"))
    gce.fail("regions.get", "forbidden")
    replies.append(provider.ask("quotas"))
    assert all(each["ceiling"] > 10 ** 6 for each in replies)
    assert [each["error"] and each["error"]["cause"] for each in replies] == [None, None, "auth"]


def test_a_dense_reservation_binds_its_instances_and_gives_them_its_policy(gce, connect):
    end = int(gce.now()) + 600
    gce.add_reservation("ours", count=4, assured=3, dense=True, policies=["close"], end=end)
    provider = connect(reservation="ours")
    assert launch(provider)["error"] is None
    properties = gce.live()[0].properties
    assert properties["scheduling"]["provisioningModel"] == "RESERVATION_BOUND"
    assert properties["resourcePolicies"] == ["close"]
    assert provider.ask("reservation")["reservation"] == {
        "state": "active", "id": "ours", "start_ms": 0, "end_ms": end * 1000,
        "reclaim_ms": end * 1000, "total": 4, "free": 2}


def test_a_future_reservation_is_used_through_the_one_that_it_makes(gce, connect):
    start = int(gce.now()) + 60
    gce.add_future_reservation("june", start, start + 600, count=2, calendar=True)
    provider = connect(reservation="june")
    told = provider.ask("reservation")["reservation"]
    assert (told["state"], told["start_ms"], told["total"]) == ("scheduled", start * 1000, 2)
    assert launch(provider)["error"]["cause"] == "no-capacity" and not gce.launch_calls()
    gce.advance(61)
    assert launch(provider)["error"] is None
    assert gce.live()[0].properties["reservationAffinity"]["values"] == ["june-1"]
    assert provider.ask("reservation")["reservation"] == {**told, "state": "active", "free": 1}


def test_a_reservation_that_may_not_be_read_is_still_launched_into(gce, connect):
    ours = gce.add_reservation("ours")
    gce.fail("reservations.get", "forbidden", times=math.inf)
    provider = connect(reservation="ours")
    assert launch(provider)["error"] is None and gce.live()[0].reservation is ours
    assert provider.ask("reservation")["error"]["cause"] == "auth"


def test_a_placed_instance_does_not_migrate(gce, connect):
    assert launch(connect(placement="close"))["error"] is None
    assert gce.live()[0].properties["scheduling"]["onHostMaintenance"] == "TERMINATE"


def test_an_instance_with_only_ipv6_and_one_that_is_about_to_stop(gce, connect):
    gce.add_template("six", networkInterfaces=[{"stackType": "IPV6_ONLY"}])
    provider = connect(template="six")
    ids = ids_of(launch(provider))
    assert provider.describe(ids)["instances"][0]["address"] == "fd20::4"
    assert ids_of(provider.find(["fd20::4"])) == ids
    gce.begin_stop(ids[0])
    assert states_of(provider.describe(ids)) == {ids[0]: "stopped"}
