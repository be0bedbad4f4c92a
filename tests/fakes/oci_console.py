"""OCI's console histories: copies of a console, which stay until they are deleted."""
from dataclasses import dataclass

from fakes.oci_api import check_compartment, check_tags, find_instance, matching, paged, require
from fakes.oci_wire import ApiError, json_response, not_found, timestamp
from fakes.server import Response

MAX_BYTES = 1 << 20
LEAST_LENGTH = 10240


@dataclass
class History:
    record: dict
    data: bytes
    states: list  # that the next looks at it will show


def add(cloud, instance, details, age_s=0):
    cloud.histories_made += 1
    record = {"id": f"ocid1.consolehistory.oc1..h{cloud.histories_made}", **details,
              "instanceId": instance.id, "compartmentId": instance.compartment,
              "availabilityDomain": instance.zone, "lifecycleState": "REQUESTED",
              "timeCreated": timestamp(cloud.now() - age_s)}
    cloud.histories[record["id"]] = History(record, instance.console[-MAX_BYTES:],
                                            list(cloud.capture_states))
    return record


def find(cloud, history_id):
    if history_id not in cloud.histories:
        raise not_found()
    return cloud.histories[history_id]


def capture(cloud, call):
    require({"instanceId"} <= set(call.body) <= {"instanceId", "displayName", "freeformTags",
                                                 "definedTags"}, "Invalid details")
    check_tags(call.body.get("freeformTags", {}))
    return json_response(add(cloud, find_instance(cloud, call.body["instanceId"]), call.body))


def get(cloud, call, history_id):
    history = find(cloud, history_id)
    if history.states:
        history.record["lifecycleState"] = history.states.pop(0)
    return json_response(history.record)


def get_content(cloud, call, history_id):
    history = find(cloud, history_id)
    if history.record["lifecycleState"] != "SUCCEEDED":
        raise ApiError("IncorrectState", "The console history is not ready.")
    start, length = int(call.query.get("offset", 0)), int(call.query.get("length", LEAST_LENGTH))
    require(start >= 0 and length >= LEAST_LENGTH, "Invalid offset or length")
    end = start + min(length, cloud.console_piece_bytes)
    return Response(200, history.data[start:end],
                    {"opc-bytes-remaining": max(0, len(history.data) - end)})


def delete(cloud, call, history_id):
    del cloud.histories[find(cloud, history_id).record["id"]]
    return Response(204)


def list_all(cloud, call):
    check_compartment(cloud, call.query)
    records = [each.record for each in cloud.histories.values()]
    return paged(cloud, call, matching(call, records, "compartmentId", "instanceId"))


ROUTES = {
    "CaptureConsoleHistory": ("POST", "/instanceConsoleHistories", capture),
    "ListConsoleHistories": ("GET", "/instanceConsoleHistories", list_all),
    "GetConsoleHistory": ("GET", "/instanceConsoleHistories/([^/]+)", get),
    "GetConsoleHistoryContent": ("GET", "/instanceConsoleHistories/([^/]+)/data", get_content),
    "DeleteConsoleHistory": ("DELETE", "/instanceConsoleHistories/([^/]+)", delete),
}
