"""GCE's compact placement policies, and the regional operations that make and delete them."""
import re
import uuid

from fakes.gce_api import NAME, finish_operation, link, page_of
from fakes.gce_quotas import region_of
from fakes.gce_wire import ApiError, not_found, timestamp

REGION = r"regions/(?P<region>[^/]+)"
POLICY = REGION + "/resourcePolicies/(?P<name>[^/]+)"


def add(cloud, region, body):
    cloud.policies[region, body["name"]] = policy = {
        **body, "kind": "compute#resourcePolicy", "id": str(cloud.next_number()),
        "region": link(cloud, f"regions/{region}"), "status": "READY"}
    return policy


def _operation(cloud, region, kind, act):
    name = f"operation-{uuid.uuid4()}"
    cloud.region_operations[region, name] = operation = {
        "kind": "compute#operation", "name": name, "operationType": kind, "status": "RUNNING",
        "region": link(cloud, f"regions/{region}"), "insertTime": timestamp(cloud.now())}
    errors = cloud.operation_fault and cloud.operation_fault[0]

    def finish():
        act(errors)
        finish_operation(cloud, operation, errors)
    cloud.later(cloud.policy_s, finish)
    return operation


def insert(cloud, params, body):
    key = region, name = params["region"], body.get("name", "")
    if not re.fullmatch(NAME, name) or "groupPlacementPolicy" not in body:
        raise ApiError("invalid", "Invalid value for field 'resource'.")
    if key in cloud.policies:
        raise ApiError("alreadyExists", f"The resource '{name}' already exists")
    if sum(where == region for where, _ in cloud.policies) >= cloud.max_policies:
        raise ApiError("quotaExceeded", f"Quota 'AFFINITY_GROUPS' exceeded in region {region}.")
    policy = add(cloud, region, body)
    policy["status"] = "CREATING"
    return _operation(cloud, region, "insert", lambda errors: (
        cloud.policies.pop(key) if errors else policy.update(status="READY")))


def get(cloud, params, body):
    if (params["region"], params["name"]) not in cloud.policies:
        raise not_found(f"projects/{cloud.project}/regions/{params['region']}/resourcePolicies/"
                        + params["name"])
    return cloud.policies[params["region"], params["name"]]


def delete(cloud, params, body):
    policy, key = get(cloud, params, body), (params["region"], params["name"])
    if policy["status"] != "READY":
        raise ApiError("resourceNotReady", f"The resource '{policy['name']}' is not ready")
    for each in cloud.live():
        if (region_of(each.zone), each.group) == key:
            raise ApiError("resourceInUseByAnotherResource", f"The resource '{policy['name']}' is "
                           f"already being used by '{each.name}'")
    policy["status"] = "DELETING"
    return _operation(cloud, key[0], "delete", lambda errors: (
        policy.update(status="READY") if errors else cloud.policies.pop(key)))


def aggregated_list(cloud, params, body):
    page, more = page_of(cloud, params, list(cloud.policies.values()))
    items = {}
    for region in sorted({region_of(zone) for zone in cloud.zones}):
        here = [each for each in page if each["region"].endswith(f"/{region}")]
        items[f"regions/{region}"] = ({"resourcePolicies": here} if here
                                      else {"warning": {"code": "NO_RESULTS_ON_PAGE"}})
    return {"kind": "compute#resourcePolicyAggregatedList", "items": items, **more}


def wait(cloud, params, body):
    """It may return at once, whether or not the operation is done."""
    if (params["region"], params["name"]) not in cloud.region_operations:
        raise not_found(f"regions/{params['region']}/operations/{params['name']}")
    return cloud.region_operations[params["region"], params["name"]]


ROUTES = [
    ("resourcePolicies.insert", "POST", REGION + "/resourcePolicies", insert),
    ("resourcePolicies.get", "GET", POLICY, get),
    ("resourcePolicies.delete", "DELETE", POLICY, delete),
    ("resourcePolicies.aggregatedList", "GET", "aggregated/resourcePolicies", aggregated_list),
    ("regionOperations.wait", "POST", REGION + "/operations/(?P<name>[^/]+)/wait", wait),
]
