"""A recent botocore judges our look-ups and hosts, and the fake EC2's answers to them."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from botocore import xform_name

from fakes.ec2_types import TYPES
from harness.ec2_provider import connect_fixture, ec2_fixture  # noqa: F401
from harness.provider import hosts_of

PLAIN = {"regionCode": "us-east-1", "operatingSystem": "Linux", "preInstalledSw": "NA",
         "capacitystatus": "Used", "marketoption": "OnDemand", "tenancy": "Shared"}
SERVICES = {"ec2": "ec2", "dynamodb": "dynamodb", "route53": "route53", "pricing": "pricing",
            "servicequotas": "service-quotas"}  # by the name that is signed for


@pytest.fixture(name="sdk")
def sdk_fixture(ec2):
    """A step is a service, a method, its parameters and perhaps a region."""
    server = Path(os.environ.get("MOTO_SERVER") or shutil.which("moto_server"))

    def sdk(*steps):
        task = {"url": ec2.url, "region": ec2.region, "key": ec2.access_key,
                "secret": ec2.secret_key, "steps": steps}
        return json.loads(subprocess.run(
            [server.resolve().with_name("python3"), Path(__file__).with_name("aws_sdk.py")],
            input=json.dumps(task), text=True, stdout=subprocess.PIPE, check=True,
            timeout=120).stdout)
    return sdk


def run(template="node", count=1, **more):
    return "ec2", "run_instances", {"LaunchTemplate": {"LaunchTemplateName": template},
                                    "MinCount": 1, "MaxCount": count, **more}


def is_part(ours, theirs):
    if isinstance(ours, dict):
        return all(is_part(value, theirs[key]) for key, value in ours.items())
    if isinstance(ours, list):
        return len(ours) == len(theirs) and all(map(is_part, ours, theirs))
    return ours == theirs


def test_types_are_motos_and_offerings_agree_with_launches(ec2, sdk):
    ec2.page_size = 7
    ec2.subnets = {"a": "1a", "a2": "1a", "b": "1b"}
    ec2.lack_type("c5.large", "a")
    ours, motos, unknown, too_many, offered, refused, launched = sdk(
        ("ec2", "describe_instance_types", {}), ("moto", "types", list(TYPES)),
        ("ec2", "describe_instance_types", {"InstanceTypes": ["c5.large", "c5.tiny"]}),
        ("ec2", "describe_instance_types", {"InstanceTypes": ["c5.large"] * 101}),
        ("ec2", "describe_instance_type_offerings", {
            "LocationType": "availability-zone",
            "Filters": [{"Name": "instance-type", "Values": ["c5.large", "g5.xlarge"]}]}),
        run(SubnetId="a2"),
        run(SubnetId="b", SecondaryInterfaces=[
            {"DeviceIndex": 1, "PrivateIpAddresses": [{"PrivateIpAddress": "127.9.0.1"}]}]))
    assert [each["InstanceType"] for each in ours["InstanceTypes"]] == list(TYPES)
    for each in ours["InstanceTypes"]:
        theirs = motos[each["InstanceType"]]
        assert is_part(each, theirs) and ("GpuInfo" in each) == ("GpuInfo" in theirs)
    assert (unknown, too_many) == ("InvalidInstanceType", "InvalidParameterValue")
    assert [(each["InstanceType"], each["Location"])
            for each in offered["InstanceTypeOfferings"]] == [
        ("c5.large", "1b"), ("g5.xlarge", "1a"), ("g5.xlarge", "1b")]
    assert refused == "Unsupported" and launched["Instances"][0]["InstanceType"] == "c5.large"


def test_prices(ec2, sdk):
    def history(**params):
        return "ec2", "describe_spot_price_history", {
            "InstanceTypes": ["c5.large", "hpc6a.48xlarge"],
            "ProductDescriptions": ["Linux/UNIX", "Linux/UNIX (Amazon VPC)"], **params}

    def products(type="c5.large", region="eu-central-1", **fields):
        return "pricing", "get_products", {"ServiceCode": "AmazonEC2", "Filters": [
            {"Type": "TERM_MATCH", "Field": field, "Value": value}
            for field, value in {**PLAIN, "instanceType": type, **fields}.items() if value]}, region

    def prices(reply):
        return [float(rate["pricePerUnit"]["USD"]) for entry in reply["PriceList"]
                for term in json.loads(entry)["terms"]["OnDemand"].values()
                for rate in term["priceDimensions"].values()]

    ec2.page_size = 2
    ec2.subnets = {"a": "1a", "b": "1b"}
    ec2.set_spot_price("c5.large", 0.05, "b")
    current, whole, plain, metal, elsewhere, *loose = sdk(
        history(StartTime=ec2.now() + 1), history(), products(),
        products("c6i.metal", tenancy="Dedicated", productFamily="Compute Instance (bare metal)"),
        products(region="us-west-2"), *(products(**{field: None}) for field in PLAIN))
    assert [(each["AvailabilityZone"], each["SpotPrice"])
            for each in current["SpotPriceHistory"]] == [("1b", "0.050000"), ("1a", "0.034000")]
    assert len(whole["SpotPriceHistory"]) == 5
    assert (prices(plain), prices(metal), elsewhere) == (
        [0.085], [5.44], "InvalidSignatureException")
    assert all(len(set(prices(each))) > 1 for each in loose)


def test_quotas_are_told_and_enforced_by_class(ec2, sdk):
    def quota(code, method="get_service_quota"):
        return "service-quotas", method, {"ServiceCode": "ec2", "QuotaCode": code}

    ec2.set_vcpu_quota("c5.large", 22)
    ec2.set_vcpu_quota("g5.xlarge", 4, "spot", applied=False)
    ec2.fail("GetServiceQuota", "AccessDeniedException")
    denied, standard, absent, default, fleet, refused, spot = sdk(
        quota("L-1216C47A"), quota("L-1216C47A"), quota("L-3819A6DF"),
        quota("L-3819A6DF", "get_aws_default_service_quota"),
        ("ec2", "create_fleet", {
            "Type": "instant", "TargetCapacitySpecification": {"TotalTargetCapacity": 9},
            "LaunchTemplateConfigs": [{
                "LaunchTemplateSpecification": {"LaunchTemplateName": "node", "Version": "1"},
                "Overrides": [{"InstanceType": "r6i.4xlarge"}, {"InstanceType": "m5.large"}]}]}),
        run(), run(count=3, InstanceType="g5.xlarge", InstanceMarketOptions={"MarketType": "spot"}))
    assert (denied, absent) == ("AccessDeniedException", "NoSuchResourceException")
    assert (standard["Quota"]["Value"], default["Quota"]["Value"]) == (22, 4)
    assert [(each["InstanceType"], len(each["InstanceIds"])) for each in fleet["Instances"]] == [
        ("r6i.4xlarge", 1), ("m5.large", 3)]
    assert refused == "VcpuLimitExceeded" and len(spot["Instances"]) == 1


def test_templates_and_reservations(ec2, sdk):
    def into(id, **more):
        return run(CapacityReservationSpecification={
            "CapacityReservationTarget": {"CapacityReservationId": id}}, **more)

    now = int(ec2.now())
    ec2.set_capacity("c5.large", count=0)
    ec2.add_reservation("cr-1", subnet="a", count=2)
    ec2.add_reservation("cr-2", start=now + 600, end=now + 900, block=True)
    ec2.add_reservation("cr-3", end=now - 1)
    ec2.add_template("held", subnet="a", cores=1, threads=1, reservation="cr-1")
    versions, some, full, early, late, described, unknown = sdk(
        ("ec2", "describe_launch_template_versions",
         {"LaunchTemplateName": "held", "Versions": ["$Latest"]}),
        run("held", 3), run("held"),
        into("cr-2", InstanceMarketOptions={"MarketType": "capacity-block"}), into("cr-3"),
        *(("ec2", "describe_capacity_reservations", {"CapacityReservationIds": ids})
          for ids in (["cr-1", "cr-2", "cr-3"], ["cr-1", "cr-4"])))
    assert is_part({
        "InstanceType": "c5.large", "CpuOptions": {"CoreCount": 1, "ThreadsPerCore": 1},
        "NetworkInterfaces": [{"SubnetId": "a"}], "CapacityReservationSpecification": {
            "CapacityReservationTarget": {"CapacityReservationId": "cr-1"}}},
        versions["LaunchTemplateVersions"][0]["LaunchTemplateData"])
    assert len(some["Instances"]) == 2 and full == late == "ReservationCapacityExceeded"
    assert early == "InvalidCapacityReservationState.PendingActivation"
    assert is_part([
        {"State": "active", "TotalInstanceCount": 2, "AvailableInstanceCount": 0,
         "AvailabilityZone": "zone-a", "EndDateType": "unlimited"},
        {"State": "scheduled", "StartDate": now + 600, "EndDate": now + 900,
         "ReservationType": "capacity-block"}, {"State": "expired"}],
        described["CapacityReservations"])
    assert unknown == "InvalidCapacityReservationId.NotFound"


def test_the_sdk_sends_each_look_up_as_we_do(ec2, sdk, connect):
    def sent(calls):
        return [(call.action, call.params, call.region, call.error) for call in calls]

    ec2.add_reservation("cr-1")
    ec2.add_template("lt-0123abcd")
    ec2.set_vcpu_quota("c5.large", 8, applied=False)
    provider = connect(type=["c5.large", "c6i.metal"], subnet=["subnet-a", "subnet-b"])
    replies = [provider.ask(op) for op in ("types", "list-prices", "spot-prices", "quotas")]
    replies += [connect(template="lt-0123abcd", reservation="cr-1").ask(op)
                for op in ("types", "reservation")]
    assert not any(each["error"] for each in replies)
    ours, ec2.calls = ec2.calls, []
    assert {call.action for call in ours} == {
        "DescribeLaunchTemplateVersions", "DescribeInstanceTypes", "DescribeInstanceTypeOfferings",
        "DescribeSubnets", "DescribeSpotPriceHistory", "DescribeCapacityReservations",
        "GetProducts", "GetServiceQuota", "GetAWSDefaultServiceQuota"}
    sdk(*[(SERVICES[call.service.NAME], xform_name(call.action), call.params, call.region)
          for call in ours])
    assert sent(ec2.calls) == sent(ours)


def test_our_hosts_are_the_sdks_in_every_region(sdk, tmp_path):
    rows = sdk(*[(service, "endpoints", None) for service in SERVICES.values()])
    theirs = {name: {tuple(row[:3]): row[3:] for row in table}
              for name, table in zip(SERVICES, rows)}
    cases = list(theirs["ec2"])
    ours = hosts_of(tmp_path, {
        f"c{number}": {"provider": "ec2", "region": region, "fips": fips, "dual_stack": dual}
        for number, (region, fips, dual) in enumerate(cases)})
    wrong = []
    for (region, *switches), hosts in zip(cases, ours.values(), strict=True):
        url, served_from = hosts.pop("pricing")
        # Only the commercial partition has prices that are known to be in dollars.
        assert bool(url) != region.startswith(("cn-", "us-gov", "us-iso", "eu-iso", "eusc-"))
        if url:
            assert theirs["pricing"][served_from, *switches] == [url, served_from, True]
        wrong += [(region, *switches, host, theirs[name][region, *switches])
                  for name, host in hosts.items() if host != theirs[name][region, *switches][:2]]
    assert len(cases) > 150 and wrong == []
