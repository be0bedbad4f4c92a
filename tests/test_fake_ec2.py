"""The fake EC2, as AWS's own SDK sees it."""
import concurrent.futures
import urllib.error
import urllib.request

import boto3
import botocore.config
import pytest
from botocore.exceptions import ClientError, ConnectionClosedError
from botocore.utils import InstanceMetadataFetcher

from fakes.ec2 import LAUNCH, FakeEc2

SESSION = boto3.Session()


@pytest.fixture
def ec2():
    with FakeEc2() as fake:
        fake.add_template("node", tags={"from": "template"})
        yield fake


def connect(ec2, key, secret, token=None, service="ec2"):
    return SESSION.client(
        service, ec2.region, endpoint_url=ec2.url, aws_access_key_id=key,
        aws_secret_access_key=secret, aws_session_token=token,
        config=botocore.config.Config(retries={"total_max_attempts": 1}, proxies={}))


@pytest.fixture
def sdk(ec2):
    return connect(ec2, ec2.access_key, ec2.secret_key)


def run(sdk, minimum=1, count=1, **more):
    reply = sdk.run_instances(LaunchTemplate={"LaunchTemplateName": "node"}, MinCount=minimum,
                              MaxCount=count, **more)
    return [each["InstanceId"] for each in reply["Instances"]]


def fleet(sdk, count, subnets, **options):
    reply = sdk.create_fleet(
        Type="instant", OnDemandOptions=options,
        TargetCapacitySpecification={"TotalTargetCapacity": count},
        LaunchTemplateConfigs=[{
            "LaunchTemplateSpecification": {"LaunchTemplateName": "node", "Version": "$Latest"},
            "Overrides": [{"SubnetId": subnet} for subnet in subnets]}])
    return ([len(each["InstanceIds"]) for each in reply["Instances"]],
            [each["ErrorCode"] for each in reply["Errors"]])


def refused(code):
    return pytest.raises(ClientError, match=rf"\({code}\)")


def test_fleet_honours_capacity_minimum_and_zone(ec2, sdk):
    ec2.set_capacity("c5.large", "a", 2)
    ec2.set_capacity("c5.large", "b", 3)
    with refused("InvalidParameterCombination"):
        fleet(sdk, 4, "ab", MinTargetCapacity=4)
    assert fleet(sdk, 4, "ab", MinTargetCapacity=4, SingleAvailabilityZone=True) == (
        [], ["UnfulfillableCapacity"] * 2)
    assert fleet(sdk, 6, "ab") == ([2, 3], ["InsufficientInstanceCapacity"] * 2)


def test_quota_and_capacity_come_back_on_termination(ec2, sdk):
    ended = []
    ec2.on_terminate = ended.append
    ec2.set_quota("c5.large", 2)
    ids = run(sdk, count=5)
    with refused("VcpuLimitExceeded"):
        run(sdk)
    ec2.set_capacity("c5.large", count=0)
    with refused("InsufficientInstanceCapacity"):
        run(sdk)
    with refused("InvalidInstanceID.NotFound"):
        sdk.terminate_instances(InstanceIds=ids + ["i-0000dead"])
    assert not ended
    sdk.terminate_instances(InstanceIds=ids)
    assert [each.id for each in ended] == ids
    assert len(run(sdk, count=5)) == 2


def test_a_token_replays_a_lost_reply(ec2, sdk):
    ec2.lose_reply(LAUNCH)
    with pytest.raises(ConnectionClosedError):
        run(sdk, ClientToken="x")
    assert run(sdk, ClientToken="x") == list(ec2.instances)
    with refused("IdempotentParameterMismatch"):
        run(sdk, count=2, ClientToken="x")


def test_lag_and_buckets_follow_the_clock(ec2, sdk):
    ec2.lag_s = 90
    ec2.throttle("RunInstances", 1, 0.01)
    ids = run(sdk)
    with refused("InvalidInstanceID.NotFound"):
        sdk.describe_instances(InstanceIds=ids)
    with refused("RequestLimitExceeded"):
        run(sdk)
    ec2.advance(100)
    run(sdk)
    [instance] = sdk.describe_instances(InstanceIds=ids)["Reservations"][0]["Instances"]
    assert instance["PrivateIpAddress"] == "127.1.0.4"


def test_listings_are_filtered_and_paged(ec2, sdk):
    ids = run(sdk, count=12)
    ec2.add_instance({"from": "elsewhere"})
    ec2.preempt(ids[0])
    ec2.stop(ids[1])
    ec2.impair(ids[2], "system")
    pages = sdk.get_paginator("describe_instances").paginate(
        Filters=[{"Name": "tag:from", "Values": ["temp*"]}], PaginationConfig={"PageSize": 5})
    states = list(pages.search("Reservations[].Instances[].State.Name"))
    assert states == ["terminated", "stopped"] + ["running"] * 10
    impaired = sdk.describe_instance_status(
        Filters=[{"Name": "system-status.status", "Values": ["impaired"]}])
    assert [each["InstanceId"] for each in impaired["InstanceStatuses"]] == [ids[2]]


def test_a_call_hangs_until_released(ec2, sdk):
    fault = ec2.hang(LAUNCH, after_acting=True)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        call = pool.submit(run, sdk)
        assert fault.reached.wait(30) and len(ec2.live()) == 1 and not call.done()
        fault.release()
        assert call.result() == list(ec2.instances)


def test_signatures_and_role_credentials(ec2):
    role = InstanceMetadataFetcher(timeout=30, base_url=ec2.url + "/",
                                   env={}).retrieve_iam_role_credentials()
    assert run(connect(ec2, role["access_key"], role["secret_key"], role["token"]))
    for wrong in ((role["access_key"], role["secret_key"]), (ec2.access_key, "wrong")):
        with refused("AuthFailure"):
            run(connect(ec2, *wrong))


def test_an_instance_reads_its_id_with_a_token(ec2):
    instance = ec2.add_instance()

    def ask(path, headers, method="GET"):
        url = f"{ec2.metadata_url(instance.id)}/latest/{path}"
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return opener.open(urllib.request.Request(url, None, headers, method=method)).read()

    with pytest.raises(urllib.error.HTTPError, match="401"):
        ask("meta-data/instance-id", {})
    token = ask("api/token", {"x-aws-ec2-metadata-token-ttl-seconds": "60"}, "PUT")
    assert ask("meta-data/instance-id", {"x-aws-ec2-metadata-token": token}).decode() == instance.id


def test_dynamodb_takes_batches_and_leaves_some_unprocessed(ec2):
    items = ec2.add_table("nodes")
    dynamodb = connect(ec2, ec2.access_key, ec2.secret_key, service="dynamodb")
    writes = [{"PutRequest": {"Item": {"Id": {"S": f"n{n}"}}}} for n in range(26)]
    ec2.items_per_write = 20
    reply = dynamodb.batch_write_item(RequestItems={"nodes": writes[:25]})
    assert reply["UnprocessedItems"] == {"nodes": writes[20:25]} and len(items) == 20
    for wrong in writes, writes[:1] * 2:
        with refused("ValidationException"):
            dynamodb.batch_write_item(RequestItems={"nodes": wrong})
    with refused("ResourceNotFoundException"):
        dynamodb.describe_table(TableName="gone")
    with refused("InvalidSignatureException"):
        connect(ec2, ec2.access_key, "wrong", service="dynamodb").describe_table(TableName="nodes")


def test_route53_applies_a_batch_whole_or_not_at_all(ec2):
    records = ec2.add_zone("Z1", "lab")
    route53 = connect(ec2, ec2.access_key, ec2.secret_key, service="route53")

    def upsert(*names):
        route53.change_resource_record_sets(HostedZoneId="Z1", ChangeBatch={"Changes": [
            {"Action": "UPSERT", "ResourceRecordSet": {
                "Name": name, "Type": "A", "TTL": 9, "ResourceRecords": [{"Value": "127.1.0.4"}]}}
            for name in names]})

    upsert("a.lab")
    for wrong in ["b.lab", "c.elsewhere"], [f"n{n}.lab" for n in range(501)]:
        with refused("InvalidChangeBatch"):
            upsert(*wrong)
    assert records == {"a.lab.": ("A", 9, "127.1.0.4")}
    assert route53.get_hosted_zone(Id="Z1")["HostedZone"]["Name"] == "lab."
    with refused("NoSuchHostedZone"):
        route53.get_hosted_zone(Id="Z2")


def test_look_ups_know_what_exists(ec2, sdk):
    ec2.subnets = {"a": "1a"}
    assert sdk.describe_subnets(SubnetIds=["a"])["Subnets"] == [
        {"SubnetId": "a", "AvailabilityZone": "1a"}]
    assert sdk.describe_launch_templates(LaunchTemplateNames=["node"])["LaunchTemplates"] == [
        {"LaunchTemplateName": "node"}]
    with refused("InvalidSubnetID.NotFound"):
        sdk.describe_subnets(SubnetIds=["b"])


def test_a_placement_group_lies_in_one_zone_and_outlives_its_instances(ec2, sdk):
    tags = [{"Key": "a", "Value": "b"}]
    sdk.create_placement_group(GroupName="g", Strategy="cluster", TagSpecifications=[
        {"ResourceType": "placement-group", "Tags": tags}])
    ids = run(sdk, SubnetId="subnet-a", Placement={"GroupName": "g"})
    [group] = sdk.describe_placement_groups()["PlacementGroups"]
    assert (group["GroupName"], group["State"], group["Tags"]) == ("g", "available", tags)
    with pytest.raises(ClientError, match="InUse.*another availability zone"):
        run(sdk, SubnetId="subnet-b", Placement={"GroupName": "g"})
    with pytest.raises(ClientError, match="InvalidPlacementGroup.InUse"):
        sdk.delete_placement_group(GroupName="g")
    sdk.terminate_instances(InstanceIds=ids)
    sdk.delete_placement_group(GroupName="g")
    assert not ec2.groups
