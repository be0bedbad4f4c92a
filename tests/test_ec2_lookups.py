"""What the EC2 provider reads of a pool: types, prices, quotas and its reservation."""

import math

import pytest

from fakes.ec2 import FakeEc2
from harness.ec2_provider import connect_fixture, ec2_fixture  # noqa: F401
from harness.provider import hosts_of, quotas_of, shape_of

SUBNETS = ["subnet-a", "subnet-b"]
MINUTE_MS = 60_000


def prices_of(reply):
    assert reply["error"] is None
    return {(each["type"], each["zone"]): each["micros"] for each in reply["prices"]}


def test_types_and_the_zones_that_offer_them(ec2, connect):
    ec2.page_size = 1
    ec2.subnets = {"subnet-a": "1a", "subnet-b": "1b"}
    ec2.lack_type("g5.12xlarge", "subnet-a")
    reply = connect(type=["g5.12xlarge", "c7g.4xlarge", "inf2.xlarge"], subnet=SUBNETS).ask("types")
    assert [(shape_of(each), each["zones"]) for each in reply["types"]] == [
        ((48, 2, 196608, 4, "a10g"), ["1b"]), ((16, 1, 32768, 0, None), ["1a", "1b"]),
        ((4, 2, 16384, 0, None), ["1a", "1b"])]
    assert (reply["error"], reply["unoffered"], reply["none_offered"]) == (
        None, ["g5.12xlarge in 1a (subnet-a)"], False)
    assert connect(type="g5.12xlarge", subnet="subnet-a").ask("types")["none_offered"]


def test_more_types_than_one_request_takes(ec2, connect):
    names = [f"m9.{number}xlarge" for number in range(1, 102)]
    for name in names:
        ec2.set_type(name, vcpus=2, memory_mib=4096)
    assert [each["name"] for each in connect(type=names).ask("types")["types"]] == names


def test_a_template_or_extra_gives_the_type_and_its_cpu_options(ec2, connect):
    ec2.add_template("cores", type="c5.4xlarge", threads=1)
    for pool, name, cpus, threads in [
            ({}, "c5.4xlarge", 8, 1), ({"type": "m6i.16xlarge"}, "m6i.16xlarge", 32, 1),
            ({"extra": {"CpuOptions": {"CoreCount": 2, "ThreadsPerCore": 2}}}, "c5.4xlarge", 4, 2),
            ({"extra": {"InstanceType": "c5.xlarge"}}, "c5.xlarge", 2, 1)]:
        [type] = connect(template="cores", api="run-instances", **pool).ask("types")["types"]
        assert (type["name"], *shape_of(type)[:2], type["altered"]) == (name, cpus, threads, True)


def test_only_the_types_own_record_is_needed(ec2, connect):
    provider = connect(type="c5.large", subnet=SUBNETS)
    for action in ("DescribeLaunchTemplateVersions", "DescribeInstanceTypeOfferings",
                   "DescribeSubnets"):
        ec2.fail(action, "UnauthorizedOperation")
        reply = provider.ask("types")
        assert reply["error"]["cause"] == "other" and reply["types"] and not reply["unoffered"]
    ec2.fail("DescribeInstanceTypes", "UnauthorizedOperation")
    assert provider.ask("types")["error"]["cause"] == "auth"
    ec2.set_type("c5.large", memory_mib=-1)
    assert provider.ask("types")["error"]["code"] == "MalformedReply"


def test_list_prices_are_those_of_plain_linux_in_the_region(ec2, connect):
    ec2.set_type("m5.large", price=None)
    assert prices_of(connect(type=["c5.large", "m5.large", "c6i.metal"]).ask("list-prices")) == {
        ("c5.large", None): 85_000, ("c6i.metal", None): 5_440_000}


@pytest.mark.parametrize("region, served_from", [
    ("us-west-2", "us-east-1"), ("eu-west-1", "eu-central-1"), ("ap-east-1", "ap-south-1")])
def test_list_prices_come_from_a_region_that_serves_them(connect, region, served_from):
    with FakeEc2(region) as there:
        provider = connect({"region": region, "endpoint": there.url}, type="c5.large")
        assert prices_of(provider.ask("list-prices")) == {("c5.large", None): 85_000}
        assert [call.region for call in there.calls] == [served_from]


def test_spot_prices_are_the_newest_in_each_subnets_zone(ec2, connect):
    ec2.page_size = 2
    ec2.set_spot_price("c5.large", 0.07, "subnet-b")
    ec2.set_spot_price("c5.large", 0.05, "subnet-b")
    ec2.set_spot_price("c5.large", 0.06, "subnet-c")
    provider = connect(type=["c5.large", "hpc6a.48xlarge"], subnet=SUBNETS, market="spot")
    assert prices_of(provider.ask("spot-prices")) == {
        ("c5.large", "subnet-a"): 34_000, ("c5.large", "subnet-b"): 50_000}
    # Where the zone is not known, the dearest counts.
    ec2.fail("DescribeSubnets", "UnauthorizedOperation")
    assert set(prices_of(provider.ask("spot-prices")).values()) == {60_000}
    assert prices_of(connect(market="spot").ask("spot-prices")) == {("c5.large", None): 60_000}
    ec2.fail("DescribeSpotPriceHistory", "UnauthorizedOperation")
    assert provider.ask("spot-prices")["error"]["cause"] == "auth"


def test_quotas_go_by_class_and_market(ec2, connect):
    ec2.set_type("mac1.metal", vcpus=12, memory_mib=32768)
    ec2.set_vcpu_quota("c5.large", 40)
    ec2.set_vcpu_quota("p4d.24xlarge", 200)
    ec2.set_vcpu_quota("p4d.24xlarge", 96, "spot", applied=False)
    reply = connect(type=["c5.4xlarge", "p4d.24xlarge", "m5.large"]).ask("quotas")
    assert quotas_of(reply) == [
        ("on-demand standard instances", 16, 40, -1), ("on-demand standard instances", 2, 40, -1),
        ("on-demand P instances", 96, 200, -1)]
    assert reply["ceiling"] == 22 and len(ec2.calls_to("GetServiceQuota")) == 2
    assert quotas_of(connect(type="p4d.24xlarge", market="spot").ask("quotas")) == [
        ("spot P instances", 96, 96, -1)]
    assert connect(type=["c5.large", "mac1.metal"]).ask("quotas")["ceiling"] > 10 ** 6


def test_a_quota_that_is_unread_or_may_not_apply_sets_no_ceiling(ec2, connect):
    ec2.set_vcpu_quota("c5.large", 0)
    ec2.add_template("reserved", reservation="cr-1")
    assert connect().ask("quotas")["ceiling"] == 0
    assert quotas_of(connect(template="reserved", api="run-instances").ask("quotas")) == []
    ec2.fail("GetServiceQuota", "AccessDeniedException", times=math.inf)
    reply = connect().ask("quotas")
    assert reply["error"]["cause"] == "auth" and reply["ceiling"] > 10 ** 6


def test_a_block_from_its_start_to_its_end(ec2, connect):
    start = int(ec2.now()) + 600
    ec2.add_reservation("cr-1", count=3, start=start, end=start + 7200, block=True)
    provider = connect(reservation="cr-1", market="capacity-block")
    told = {"id": "cr-1", "start_ms": start * 1000, "end_ms": start * 1000 + 120 * MINUTE_MS,
            "reclaim_ms": start * 1000 + 90 * MINUTE_MS, "total": 3}
    assert provider.ask("reservation")["reservation"] == {**told, "state": "scheduled", "free": 0}
    ec2.advance(601)
    assert provider.launch()["error"] is None
    assert provider.ask("reservation")["reservation"] == {**told, "state": "active", "free": 2}
    ec2.advance(7200)
    assert provider.ask("reservation")["reservation"]["state"] == "ended"


def test_other_reservations(ec2, connect):
    def told(**pool):
        return connect(**pool).ask("reservation")

    ec2.add_reservation("cr-1", end=ec2.now() + 600)
    ec2.add_template("held", reservation="cr-1")
    ordinary = told(reservation="cr-1")["reservation"]
    assert ordinary["end_ms"] and not ordinary["reclaim_ms"]
    assert told(template="held", market="capacity-block")["reservation"] == ordinary
    group = told(reservation="arn:aws:resource-groups:us-east-1:1:group/ours")
    assert (group["error"], group["reservation"]["state"]) == (None, "unknown")
    assert told(reservation="cr-2")["error"]["cause"] == "bad-config"


def test_each_service_may_have_an_endpoint_of_its_own(ec2, connect):
    with FakeEc2() as other:
        other.add_table("nodes")
        other.add_zone("Z1", "lab")
        provider = connect({"dynamodb_table": "nodes", "hosted_zone": "Z1", "dns_domain": "lab",
                            "endpoints": dict.fromkeys(
                                ["dynamodb", "route53", "pricing", "service_quotas"], other.url)})
        assert not any(provider.ask(op)["error"] for op in ("check", "list-prices", "quotas"))
        assert {call.action for call in other.calls} == {
            "DescribeTable", "GetHostedZone", "GetProducts", "GetServiceQuota"}
        assert {call.action for call in ec2.calls}.isdisjoint(call.action for call in other.calls)


def test_an_endpoint_that_is_plainly_ec2s_own_takes_no_other_service(tmp_path):
    private = "https://vpce-0a-1b.ec2.eu-west-1.vpce.amazonaws.com"
    cloud = {"provider": "ec2", "region": "eu-west-1"}
    hosts = hosts_of(tmp_path, {"a": {**cloud, "endpoint": private}, "b": cloud},
                     {"AWS_USE_FIPS_ENDPOINT": "true"})
    assert hosts["a"] == {**hosts["b"], "ec2": [private, "eu-west-1"]}
    assert hosts["b"]["dynamodb"][0] == "https://dynamodb-fips.eu-west-1.amazonaws.com"


def test_extra_has_the_wire_names_of_secondary_interfaces(ec2, connect):
    cards = [{"DeviceIndex": 1, "PrivateIpAddresses": [{"PrivateIpAddress": "127.9.0.1"}]}]
    assert not connect(api="run-instances", extra={"SecondaryInterfaces": cards}).launch()["error"]
    assert ec2.launch_calls()[0].params["SecondaryInterfaces"] == cards
