"""What the OCI provider reads of a pool: its shape, limits and reservation."""

from fakes.oci import FLEXIBLE_SHAPE, SHAPE, ZONE
from harness.oci_provider import connect_fixture, oci_fixture  # noqa: F401
from harness.provider import TAGS, quotas_of, shape_of


def test_a_shape_at_the_size_that_the_pool_asks_for(oci, connect):
    oci.page_size = 2
    sized = oci.add_template("sized", shape=FLEXIBLE_SHAPE,
                             shapeConfig={"vcpus": 6, "memoryInGBs": 10})
    for pool, shape in [
            ({}, (2, 2, 15360, 0, None)),
            ({"type": "BM.GPU.A10.4"}, (128, 2, 1048576, 4, "a10")),
            ({"type": FLEXIBLE_SHAPE, "ocpus": 4}, (8, 2, 65536, 0, None)),
            ({"type": "VM.Standard.A1.Flex", "ocpus": 4, "shape_memory": "8G"},
             (4, 1, 8192, 0, None)),
            ({"type": None, "template": sized}, (6, 2, 10240, 0, None)),
            ({"type": None, "template": sized, "ocpus": 1}, (2, 2, 10240, 0, None))]:
        reply = connect(**pool).ask("types")
        assert [(shape_of(each), each["zones"]) for each in reply["types"]] == [(shape, [ZONE])]


def test_a_shape_that_the_domain_or_the_region_lacks(oci, connect):
    oci.lack_type(SHAPE, ZONE)
    reply = connect().ask("types")
    assert (reply["unoffered"], reply["none_offered"]) == ([f"{SHAPE} in {ZONE}"], True)
    assert [each["zones"] for each in reply["types"]] == [[]]
    assert connect(type="VM.Unheard.Of").ask("types")["types"] == []


def test_limits_of_cores_memory_and_gpus(oci, connect):
    oci.set_limit("standard-e4-core-count", 20)
    oci.set_limit("standard-e4-memory-count", 100)
    oci.set_limit("gpu-a10-count", 9)
    provider = connect(type=FLEXIBLE_SHAPE, ocpus=4, shape_memory="32G")
    provider.launch()
    reply = provider.ask("quotas")
    assert sorted(quotas_of(reply)) == [(f"standard-e4-core-count in {ZONE}", 4, 20, 4),
                                        (f"standard-e4-memory-count in {ZONE}", 32, 100, 32)]
    assert reply["ceiling"] == 3
    assert connect(type="BM.GPU.A10.4").ask("quotas")["ceiling"] == 2


def test_a_limit_that_cannot_be_read_sets_no_ceiling(oci, connect):
    provider = connect()
    for limit in {"value": None}, {"value": 0, "regional": True}:
        oci.set_limit("standard2-core-count", **limit)
        assert quotas_of(provider.ask("quotas")) == []
    oci.set_limit("standard2-core-count", 0)
    oci.fail("GetResourceAvailability", "NotAuthorizedOrNotFound")
    assert quotas_of(provider.ask("quotas")) == []
    assert provider.ask("quotas")["ceiling"] == 0


def test_a_reservation(oci, connect):
    ours = oci.add_reservation("ours", count=3)
    provider = connect(reservation=ours.id)
    provider.launch()
    assert provider.ask("reservation")["reservation"] == {
        "state": "active", "id": ours.id, "start_ms": 0, "end_ms": 0, "reclaim_ms": 0, "total": 3,
        "free": 2}
    for ours.state, told in ("CREATING", "scheduled"), ("DELETED", "ended"):
        assert provider.ask("reservation")["reservation"]["state"] == told
    assert connect(reservation=ours.id + "x").ask("reservation")["error"]["cause"] == "bad-config"


def test_a_check_counts_the_templates_tags(oci, connect):
    template = oci.add_template("tagged", freeformTags={f"t{number}": "" for number in range(5)})
    check = {"op": "check", "pool": "a", "tags": TAGS}
    assert connect(name="a", template=template).call(check)["error"] is None
    error = connect(name="a", template=template, tags={"team": "a"}).call(check)["error"]
    assert "room for only 5 tags" in error["message"]


def test_a_launch_has_one_measure_of_cpus(oci, connect):
    template = oci.add_template("sized", shape=FLEXIBLE_SHAPE, shapeConfig={"vcpus": 6})
    for pool in ({"template": template, "ocpus": 2},
                 {"ocpus": 2, "extra": {"shapeConfig": {"vcpus": 8}}}):
        assert connect(type=FLEXIBLE_SHAPE, **pool).launch()["error"] is None
    assert [call.body["shapeConfig"] for call in oci.launch_calls()] == [{"ocpus": 2}, {"vcpus": 8}]
