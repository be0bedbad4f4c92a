"""The DynamoDB items and Route 53 records that ParallelCluster's images need."""

import math
import socket

import pytest

from harness.cluster import nodeset, pool
from harness.ec2_provider import connect_fixture, ec2_fixture  # noqa: F401
from harness.provider import ids_of
from harness.wait import wait_for

TABLE = {"dynamodb_table": "nodes"}
ZONE = {"hosted_zone": "Z123", "dns_domain": "lab.pcluster."}
ITEMS, RECORDS = "BatchWriteItem", "ChangeResourceRecordSets"


def add_stores(ec2):
    return ec2.add_table("nodes"), ec2.add_zone("Z123", "lab.pcluster")


def publish(provider, count, address=lambda n: f"127.1.{n // 250}.{n % 250 + 1}"):
    return provider.call({"op": "publish", "ids": [f"i-{n}" for n in range(count)],
                          "names": [f"cpu-{n}" for n in range(count)],
                          "addresses": [address(n) for n in range(count)]})


def batch_sizes(ec2):
    return ([len(call.params["RequestItems"]["nodes"]) for call in ec2.calls_to(ITEMS)],
            [len(call.params["Changes"]) for call in ec2.calls_to(RECORDS)])


def test_batches_are_full(ec2, connect):
    items, records = add_stores(ec2)
    reply = publish(connect({**TABLE, **ZONE}), 1010)
    assert reply["error"] is None and ids_of(reply) == [f"i-{n}" for n in range(1010)]
    assert batch_sizes(ec2) == ([25] * 40 + [10], [500, 500, 10])
    assert len(items) == len(records) == 1010
    assert items["cpu-7"] == {"Id": "cpu-7", "InstanceId": "i-7", "HeadNodePrivateIp": "127.0.0.1",
                              "HeadNodeHostname": socket.gethostname()}
    assert records["cpu-7.lab.pcluster."] == ("A", 120, "127.1.0.8")


@pytest.mark.parametrize("cloud, sizes", [
    (TABLE, ([3], [])), ({**ZONE, "hosted_zone": "/hostedzone/Z123"}, ([], [3])), ({}, ([], []))])
def test_only_what_is_configured_is_written(ec2, connect, cloud, sizes):
    add_stores(ec2)
    assert len(ids_of(publish(connect(cloud), 3))) == 3
    assert batch_sizes(ec2) == sizes


def test_long_ipv6_addresses_make_shorter_batches(ec2, connect):
    _, records = add_stores(ec2)
    reply = publish(connect(ZONE), 500, lambda n: "fd00" + f":{0x1000 + n:x}" * 7)
    assert reply["error"] is None and batch_sizes(ec2) == ([], [410, 90])
    assert {record[0] for record in records.values()} == {"AAAA"}


def test_unprocessed_items_are_sent_again(ec2, connect):
    items, records = add_stores(ec2)
    ec2.items_per_write = 20
    reply = publish(connect({**TABLE, **ZONE}), 60)
    assert reply["error"] is None and len(set(ids_of(reply))) == len(items) == len(records) == 60
    assert batch_sizes(ec2) == ([25, 25, 20], [60])


def test_what_was_written_before_throttling_is_finished(ec2, connect):
    _, records = add_stores(ec2)
    ec2.fail(ITEMS, "ProvisionedThroughputExceededException", skip=2)
    reply = publish(connect({**TABLE, **ZONE}), 100)
    assert reply["error"]["cause"] == "throttled"
    assert ids_of(reply) == [f"i-{n}" for n in range(50)] and len(records) == 50


@pytest.mark.parametrize("action, code, cause", [
    (ITEMS, "ThrottlingException", "throttled"), (ITEMS, "AccessDeniedException", "auth"),
    (ITEMS, "UnrecognizedClientException", "auth"), (ITEMS, "InternalServerError", "cloud-error"),
    (ITEMS, "ResourceNotFoundException", "bad-config"),
    (ITEMS, "ValidationException", "bad-config"),
    (RECORDS, "Throttling", "throttled"), (RECORDS, "PriorRequestNotComplete", "throttled"),
    (RECORDS, "AccessDenied", "auth"), (RECORDS, "NoSuchHostedZone", "bad-config"),
    (RECORDS, "InvalidChangeBatch", "bad-config")])
def test_errors_are_classed_and_nothing_passes_for_done(ec2, connect, action, code, cause):
    add_stores(ec2)
    ec2.fail(action, code, message="In its own words.")
    reply = publish(connect({**TABLE, **ZONE}), 3)
    assert [reply["error"][key] for key in ("cause", "code", "message", "scope")] == [
        cause, code, "In its own words.", "cloud"]
    assert reply["instances"] == []


@pytest.mark.parametrize("action, status, body, code", [
    (ITEMS, 200, b'{"Unproc', "MalformedReply"), (RECORDS, 200, b"<html/>", "MalformedReply"),
    (ITEMS, 200, b'{"UnprocessedItems": {"nodes": [{}]}}', "UnprocessedItems"),
    (RECORDS, 400, b"<InvalidChangeBatch><Messages><Message>No</Message></Messages>"
     b"</InvalidChangeBatch>", "InvalidChangeBatch")])
def test_odd_replies_are_no_success(ec2, connect, action, status, body, code):
    add_stores(ec2)
    ec2.reply_with(action, status, body)
    reply = publish(connect({**TABLE, **ZONE}), 3)
    assert reply["error"]["code"] == code and reply["instances"] == []


def start(cluster):
    stores = add_stores(cluster.ec2)
    cluster.start({"c5": nodeset("c5-[1-2]", pool("c5.large"))}, clouds={"aws": {**TABLE, **ZONE}})
    return stores


def test_a_job_runs_on_published_nodes_despite_throttling(cluster):
    items, records = start(cluster)
    cluster.ec2.fail(ITEMS, "ThrottlingException")
    cluster.ec2.fail(RECORDS, "PriorRequestNotComplete")
    job = cluster.slurm.submit("-N2")
    assert cluster.slurm.wait_for_job(job, "COMPLETED").restarts == 0
    assert len(cluster.ec2.instances) == 2
    for row in cluster.instances():
        assert items[row["node"]]["InstanceId"] == row["id"]
        assert records[f"{row['node']}.lab.pcluster."] == ("A", 120, row["address"])


@pytest.mark.parametrize("action, code", [(ITEMS, "AccessDeniedException"),
                                          (RECORDS, "NoSuchHostedZone")])
def test_a_refusal_fails_the_nodes_and_leaks_nothing(cluster, action, code):
    start(cluster)
    cluster.machines.boot_on_launch = False
    cluster.ec2.fail(action, code, times=math.inf)
    job = cluster.slurm.submit("-N2")
    wait_for(lambda: all(f"(Code:{code})" in node.reason
                         for node in cluster.slurm.nodes().values()))
    wait_for(lambda: cluster.slurm.job(job).restarts > 0 and not cluster.ec2.live())
    assert len(cluster.ec2.instances) == 2
