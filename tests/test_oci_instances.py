"""The OCI provider's listing, describing, terminating, finding, tagging and checking."""

import pytest

from fakes.oci import FLEXIBLE_SHAPE
from harness.oci_provider import connect_fixture, oci_fixture  # noqa: F401
from harness.provider import TAGS, ids_of, states_of

UNKNOWN = "ocid1.instance.oc1..unknown"


def addresses_of(reply):
    return {each["id"]: each["address"] for each in reply["instances"]}


def test_a_listing_is_paged_filtered_and_looks_addresses_up_once(oci, connect):
    oci.page_size = 7
    ours = [oci.add_instance(TAGS, subnet=f"ocid1.subnet.oc1..{i % 2}") for i in range(12)]
    ours.append(oci.add_instance({**TAGS, "freshet-owner": "another"}))
    ours[0].secondary_addresses = ("127.3.200.1",)
    oci.add_instance({"freshet-cluster": "other"})
    oci.add_instance()
    provider = connect()
    for actions in {"ListInstances", "ListVnicAttachments", "ListPrivateIps"}, {"ListInstances"}:
        oci.calls.clear()
        reply = provider.list()
        assert reply["error"] is None and {call.action for call in oci.calls} == actions
        assert addresses_of(reply) == {each.id: each.address for each in ours}


def test_an_address_comes_when_its_vnic_is_attached(oci, connect):
    oci.provisioning_s = 60
    provider = connect()
    provider.launch()
    [record] = provider.list()["instances"]
    assert (record["state"], record["address"]) == ("starting", None)
    oci.advance(60)
    assert addresses_of(provider.list()) == {record["id"]: oci.live()[0].address}


def test_states(oci, connect):
    stopped, preempted, rebooting = (oci.add_instance(TAGS) for _ in range(3))
    oci.stop(stopped.id)
    oci.preempt(preempted.id)
    rebooting.state = "stopping"
    assert list(states_of(connect().list()).values()) == ["stopped", "ended", "running"]


@pytest.mark.parametrize("action, skip, kept", [
    ("ListInstances", 1, 2), ("ListVnicAttachments", 0, 3), ("ListPrivateIps", 0, 3)])
@pytest.mark.parametrize("body", [b"{}", b"[1]", b"<html>"])
def test_a_listing_with_a_bad_page_is_not_whole(oci, connect, action, skip, kept, body):
    oci.page_size = 2
    for _ in range(3):
        oci.add_instance(TAGS)
    oci.reply_with(action, 200, body, skip=skip)
    reply = connect().list()
    assert reply["error"]["code"] == "MalformedReply" and len(reply["instances"]) == kept


def test_describing_many_takes_a_listing_and_asks_about_the_rest(oci, connect):
    instances = [oci.add_instance() for _ in range(8)]
    instances[0].compartment = "ocid1.compartment.oc1..elsewhere"
    ids = [each.id for each in instances]
    reply = connect().describe([*ids, UNKNOWN])
    assert states_of(reply) == {**dict.fromkeys(ids, "running"), UNKNOWN: "not-found"}
    assert len(oci.calls_to("GetInstance")) == 2 and len(oci.calls_to("ListInstances")) == 1


@pytest.mark.parametrize("op, action", [("describe", "GetInstance"),
                                        ("terminate", "TerminateInstance")])
def test_a_404_alone_proves_nothing(oci, connect, op, action):
    provider, request = connect(), {"op": op, "ids": [UNKNOWN]}
    oci.fail("ListInstances", "NotAuthorizedOrNotFound")
    reply = provider.call(request)
    assert reply["error"] and not reply["instances"]
    oci.reply_with(action, 404, b"from a proxy")
    reply = provider.call(request)
    assert reply["error"]["code"] == "Http404" and not reply["instances"]
    assert states_of(provider.call(request)) == {UNKNOWN: "not-found"}


def test_bad_ids_do_not_save_the_others(oci, connect):
    protected, plain = oci.add_instance(TAGS), oci.add_instance(TAGS)
    protected.protected = True
    reply = connect().terminate([protected.id, "../x?y", UNKNOWN, plain.id])
    assert states_of(reply) == {plain.id: "ending", UNKNOWN: "not-found", "../x?y": "not-found"}
    assert reply["error"]["cause"] == "auth" and protected.id in reply["error"]["message"]
    assert oci.live() == [protected] and len(oci.calls_to("TerminateInstance")) == 3


def test_a_conflict_is_no_error_once_the_instance_is_ending(oci, connect):
    instance, provider = oci.add_instance(TAGS), connect()
    oci.fail("TerminateInstance", "IncorrectState", 2)
    assert provider.terminate([instance.id])["error"]["code"] == "IncorrectState"
    oci.preempt(instance.id)
    reply = provider.terminate([instance.id])
    assert reply["error"] is None and states_of(reply) == {instance.id: "ended"}


def test_throttling_stops_a_termination_and_it_says_who_is_done(oci, connect):
    oci.throttle("TerminateInstance", 2, 0)
    reply = connect().terminate([oci.add_instance(TAGS).id for _ in range(40)])
    assert reply["error"]["code"] == "TooManyRequests" and len(oci.calls) <= 2 + 8
    assert [oci.instances[each].state for each in ids_of(reply)] == ["terminated"] * 2


def test_find_and_tag(oci, connect):
    wanted, gone, _ = (oci.add_instance({"type": "compute"}) for _ in range(3))
    provider = connect()
    assert len(provider.find([wanted.address, gone.address, "10.9.9.9"])["instances"]) == 2
    oci.preempt(gone.id)
    assert ids_of(provider.find([wanted.address, gone.address])) == [wanted.id]
    assert provider.tag([wanted.id])["error"] is None
    assert wanted.tags == {"type": "compute", **TAGS}
    assert oci.calls_to("UpdateInstance")[0].headers["if-match"] == "etag-0"
    assert UNKNOWN in provider.tag([UNKNOWN])["error"]["message"]


@pytest.mark.parametrize("pool, complaint", [
    ({}, None), ({"type": FLEXIBLE_SHAPE, "ocpus": 2}, None),
    ({"type": FLEXIBLE_SHAPE}, "add ocpus"), ({"type": "VM.Typo"}, "VM.Typo"),
    ({"image": "ocid1.image.oc1..typo"}, "..typo"),
    ({"subnet": "ocid1.subnet.oc1..typo"}, "..typo"),
    ({"template": "by name"}, "by name"), ({"user_data": "absent"}, "absent"),
    ({"tags": dict.fromkeys("abcde", "x"), "naming": "node"}, None),
    ({"tags": dict.fromkeys("abcdef", "x")}, "only 5 tags"), ({"tags": {"a.b": "x"}}, "no dot"),
])
def test_a_check_only_reads(oci, connect, pool, complaint):
    error = connect(name="a", **pool).call({"op": "check", "pool": "a"})["error"]
    assert {call.method for call in oci.calls} == {"GET"}
    if complaint:
        assert error["cause"] == "bad-config" and complaint in error["message"]
    else:
        assert error is None
