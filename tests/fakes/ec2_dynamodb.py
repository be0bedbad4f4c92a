"""The part of DynamoDB that goes with the fake EC2."""
import json
from dataclasses import dataclass, field

from fakes.ec2_wire import ApiError

NAME, CONTENT_TYPE = "dynamodb", "application/x-amz-json-1.0"
MAX_BATCH = 25


@dataclass
class Table:
    key: str
    items: dict = field(default_factory=dict)


def parse(request):
    version, _, action = request.headers["X-Amz-Target"].partition(".")
    if version != "DynamoDB_20120810" or request.headers["Content-Type"] != CONTENT_TYPE:
        raise ApiError("UnknownOperationException", "")
    return action, json.loads(request.body)


def reply_body(action, reply):
    return json.dumps(reply).encode()


def error_body(error):
    message = "Message" if error.code == "AccessDeniedException" else "message"
    return json.dumps({"__type": f"com.amazonaws.dynamodb.v20120810#{error.code}",
                       message: error.message}).encode()


def _table(cloud, name):
    if name not in cloud.tables:
        raise ApiError("ResourceNotFoundException", "Requested resource not found")
    return cloud.tables[name]


def batch_write_item(cloud, params):
    [(name, writes)] = params["RequestItems"].items()
    table = _table(cloud, name)
    items = [{key: value["S"] for key, value in write["PutRequest"]["Item"].items()}
             for write in writes]
    if not 1 <= len(items) <= MAX_BATCH:
        raise ApiError("ValidationException", f"A batch holds 1 to {MAX_BATCH} items")
    if not all(item.get(table.key) for item in items):
        raise ApiError("ValidationException", "The provided key element does not match the schema")
    if len({item[table.key] for item in items}) < len(items):
        raise ApiError("ValidationException", "Provided list of item keys contains duplicates")
    taken = min(len(items), cloud.items_per_write)
    if taken == 0:
        raise ApiError("ProvisionedThroughputExceededException", "The table's rate was exceeded")
    table.items.update({item[table.key]: item for item in items[:taken]})
    return {"UnprocessedItems": {name: writes[taken:]} if writes[taken:] else {}}


def describe_table(cloud, params):
    key = _table(cloud, params["TableName"]).key
    return {"Table": {"TableName": params["TableName"], "TableStatus": "ACTIVE",
                      "KeySchema": [{"AttributeName": key, "KeyType": "HASH"}]}}


ACTIONS = {"BatchWriteItem": batch_write_item, "DescribeTable": describe_table}
