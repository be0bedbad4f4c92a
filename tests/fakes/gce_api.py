"""The methods of Compute Engine v1 that the fake models, named as in its discovery document."""
import base64
import hashlib
import json
import re
import uuid

from fakes import gce_quotas, gce_reservations
from fakes.gce_wire import (OPERATION_STATUSES, ApiError, merge_patch, not_found, parse_filter,
                            timestamp)

NAME = r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?"
ZONE = r"zones/(?P<zone>[^/]+)"
TEMPLATE = r"(?P<scope>global|regions/[^/]+)/instanceTemplates/(?P<name>[^/]+)"
MAX_BULK = 5000
MAX_CONSOLE_BYTES = 1 << 20
ROUTES = []  # (action, HTTP method, pattern of the path under the project, function)


def route(action, method, pattern):
    def register(function):
        ROUTES.append((action, method, pattern, function))
        return function
    return register


def link(cloud, path):
    return f"https://www.googleapis.com/compute/v1/projects/{cloud.project}/{path}"


def _fingerprint(labels):
    digest = hashlib.sha256(json.dumps(labels, sort_keys=True).encode()).digest()
    return base64.urlsafe_b64encode(digest[:8]).decode()


def _interface(instance):
    if ":" in instance.address:
        return {"name": "nic0", "stackType": "IPV6_ONLY", "ipv6Address": instance.address}
    return {"name": "nic0", "networkIP": instance.address}


def _record(cloud, instance):
    zone = link(cloud, f"zones/{instance.zone}")
    policy = f"regions/{gce_quotas.region_of(instance.zone)}/resourcePolicies/{instance.group}"
    return {"kind": "compute#instance", "id": instance.number, "name": instance.name, "zone": zone,
            "creationTimestamp": timestamp(instance.launched), "status": instance.status,
            "machineType": f"{zone}/machineTypes/{instance.type}",
            "selfLink": f"{zone}/instances/{instance.name}",
            "networkInterfaces": [_interface(instance)],
            "metadata": {"kind": "compute#metadata", **instance.properties.get("metadata", {})},
            "scheduling": {"provisioningModel": "STANDARD", "preemptible": False,
                           **instance.properties.get("scheduling", {})},
            "labelFingerprint": _fingerprint(instance.labels),
            **({"resourcePolicies": [link(cloud, policy)]} if instance.group else {}),
            **({"labels": dict(instance.labels)} if instance.labels else {})}


def page_of(cloud, params, records):
    """Returns a page, and the fields that lead to the next. `records` are in order of id."""
    size = int(params.get("maxResults", 500))
    if not 0 <= size <= 500:
        raise ApiError("invalid", "Invalid value for field 'maxResults'.")
    size = min(size or 500, cloud.page_size or 500)
    after = int(base64.b64decode(params["pageToken"])[3:]) if "pageToken" in params else 0
    matches = parse_filter(params.get("filter"))
    rest = [each for each in records if int(each["id"]) > after and matches(each)]
    if len(rest) <= size:
        return rest, {}
    # Like a real one, it has characters that a URL must escape.
    token = base64.b64encode(b"\xfb\xef\xff" + rest[size - 1]["id"].encode()).decode()
    return rest[:size], {"nextPageToken": token}


def _list(cloud, params, kind, records):
    page, more = page_of(cloud, params, records)
    return {"kind": kind, **({"items": page} if page else {}), **more}


def _records(cloud, zones):
    return [_record(cloud, each) for each in cloud.live()
            if each.zone in zones and cloud.is_visible(each)]


def _instance(cloud, params):
    for each in cloud.live():
        if (each.zone == params["zone"] and params["name"] in (each.name, each.number)
                and cloud.is_visible(each)):
            return each
    raise not_found(f"projects/{cloud.project}/zones/{params['zone']}/instances/{params['name']}")


def _operation(cloud, zone, kind, target, **fields):
    number = str(cloud.next_number())
    name = f"operation-{number}-{uuid.uuid4().hex[:8]}"
    cloud.operations[name] = {
        "kind": "compute#operation", "id": number, "name": name, "operationType": kind,
        "zone": link(cloud, f"zones/{zone}"), "targetLink": link(cloud, target).rstrip("/"),
        "status": "RUNNING", "progress": 0, "insertTime": timestamp(cloud.now()), **fields}
    return cloud.operations[name]


def finish_operation(cloud, operation, errors=()):
    operation.update(status="DONE", progress=100, endTime=timestamp(cloud.now()))
    if errors:
        operation.update(httpErrorStatusCode=OPERATION_STATUSES.get(errors[0][0], 503), error={
            "errors": [{"code": code, "message": message} for code, message in errors]})


def _check_labels(labels):
    for key, value in labels.items():
        if len(labels) > 64 or not (re.fullmatch(r"[a-z][a-z0-9_-]{0,62}", key)
                                    and re.fullmatch(r"[a-z0-9_-]{0,63}", value)):
            raise ApiError("invalid", f"Invalid value for field 'labels': '{key}'.")


@route("instanceTemplates.get", "GET", TEMPLATE)
def get_template(cloud, params, body=None):
    if (params["scope"], params["name"]) not in cloud.templates:
        raise not_found(f"projects/{cloud.project}/{params['scope']}/instanceTemplates/"
                        + params["name"])
    return {"kind": "compute#instanceTemplate", "name": params["name"],
            "properties": cloud.templates[params["scope"], params["name"]]}


def find_machine_type(cloud, zone, name):
    if not cloud.offers(name, zone):
        raise not_found(f"projects/{cloud.project}/zones/{zone}/machineTypes/{name}")
    return cloud.machine_type(name)


def _check_policies(cloud, zone, properties):
    """Any name stands for a policy of the project's, unless it is like those that we make."""
    for name in properties.get("resourcePolicies", ()):
        policy = cloud.policies.get((gce_quotas.region_of(zone), name))
        if not policy and name.startswith("freshet-"):
            raise not_found(f"projects/{cloud.project}/resourcePolicies/{name}")
        if policy and policy["status"] != "READY":
            raise ApiError("resourceNotReady", f"The resource '{name}' is not ready")
    default = "TERMINATE" if cloud.market_of(properties) == "spot" else "MIGRATE"
    if properties.get("resourcePolicies") and properties.get("scheduling", {}).get(
            "onHostMaintenance", default) != "TERMINATE":
        raise ApiError("invalid", "An instance with a resource policy needs onHostMaintenance "
                                  "TERMINATE.")


def _properties(cloud, zone, body):
    properties = body.get("instanceProperties", {})
    if "sourceInstanceTemplate" in body:
        match = re.search(TEMPLATE + "$", body["sourceInstanceTemplate"])
        if not match:
            raise ApiError("invalid", "Invalid value for field 'sourceInstanceTemplate'.")
        properties = merge_patch(get_template(cloud, match)["properties"], properties)
    for field in "machineType", "disks", "networkInterfaces":
        if not properties.get(field):
            raise ApiError("required", f"Required field '{field}' not specified")
    find_machine_type(cloud, zone, properties["machineType"])
    _check_policies(cloud, zone, properties)
    _check_labels(properties.get("labels", {}))
    keys = [item["key"] for item in properties.get("metadata", {}).get("items", [])]
    if len(keys) != len(set(keys)):
        raise ApiError("invalid", "Metadata has duplicate keys.")
    return properties


def _names(cloud, zone, body):
    names = list(body.get("perInstanceProperties", {}))
    count = int(body.get("count", 0))
    if count > MAX_BULK:
        raise ApiError("invalid", f"Invalid value for field 'count': at most {MAX_BULK}.")
    if "namePattern" in body or not 1 <= int(body.get("minCount", count)) <= count == len(names):
        raise ApiError("invalid", "The counts and the names do not agree.")
    taken = {each.name for each in cloud.live() if each.zone == zone}
    for name in names:
        if not re.fullmatch(NAME, name):
            raise ApiError("invalid", f"Invalid value for field 'resource.name': '{name}'.")
        if name in taken:
            raise ApiError("alreadyExists", f"The resource 'projects/{cloud.project}/zones/{zone}"
                                            f"/instances/{name}' already exists")
    return names


def _shortage(cloud, zone, properties):
    """How many there is room for, and the error that the rest get."""
    kind = properties["machineType"]
    if reservation := gce_reservations.named_by(cloud, properties):
        return gce_reservations.room(cloud, reservation, zone, properties)
    region = gce_quotas.region_of(zone)
    quota, metric = min((cloud.quota_left(kind, cloud.market_of(properties)), "CPUS"),
                        gce_quotas.room(cloud, region, properties), key=lambda each: each[0])
    capacity = cloud.capacity(kind, zone)
    if quota < capacity:
        return quota, ("QUOTA_EXCEEDED", f"Quota '{metric}' exceeded in region {region}.")
    return capacity, ("ZONE_RESOURCE_POOL_EXHAUSTED", f"The zone 'projects/{cloud.project}/zones/"
                      f"{zone}' does not have enough resources available to fulfill the request.")


@route("instances.bulkInsert", "POST", ZONE + "/instances/bulkInsert")
def bulk_insert(cloud, params, body):
    zone, token = params["zone"], params.get("requestId")
    if token and not re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", token):
        raise ApiError("invalid", "Invalid value for field 'requestId'.")
    if (zone, token) in cloud.tokens:
        return cloud.tokens[zone, token]
    properties, names = _properties(cloud, zone, body), _names(cloud, zone, body)
    room, error = _shortage(cloud, zone, properties)
    injected = cloud.operation_fault
    made = [cloud.start(name, zone, properties, token)
            for name in names[:min(len(names), 0 if injected else room)]]
    enough = len(made) >= int(body.get("minCount", len(names)))
    group = {"operationGroupId": str(uuid.uuid4())}
    operation = _operation(cloud, zone, "bulkInsert", "", **group)
    if token:
        operation["clientOperationId"] = token
        cloud.tokens[zone, token] = operation
    wrapper = ("VM_MIN_COUNT_NOT_REACHED", "Requested minimum count of VMs could not be created.")
    own_errors, instance_errors = injected or ([] if enough else [wrapper], [error])

    def finish():
        for instance in made:
            (cloud.run if enough else cloud.remove)(instance)
        for index, name in enumerate(names):
            if index < len(made) or instance_errors:
                target = f"zones/{zone}/instances/{name}"
                insert = _operation(cloud, zone, "insert", target, **group)
                finish_operation(cloud, insert, instance_errors if index >= len(made) else ())
        counts = {"targetVmCount": len(names), "createdVmCount": len(made),
                  "failedToCreateVmCount": len(names) - len(made),
                  "deletedVmCount": 0 if enough else len(made)}
        status = {"status": "DONE", **{key: count for key, count in counts.items() if count}}
        operation["instancesBulkInsertOperationMetadata"] = {
            "perLocationStatus": {f"zones/{zone}": status}}
        finish_operation(cloud, operation, own_errors)
        if own_errors is None:
            operation["error"] = None
    cloud.later(cloud.launch_s, finish)
    return operation


def aggregate(cloud, params, kind, key, records):
    """`records(zones)` gives those of the zones that can be reached."""
    if cloud.unreachable and params.get("returnPartialSuccess") != "true":
        raise ApiError("backendError", "A zone is unavailable.")
    zones = [zone for zone in cloud.zones if zone not in cloud.unreachable]
    page, more = page_of(cloud, params, records(zones))
    items = {}
    for zone in cloud.zones:
        here = [each for each in page if each["zone"].rpartition("/")[2] == zone]
        code = "NO_RESULTS_ON_PAGE" if zone in zones else "UNREACHABLE"
        items[f"zones/{zone}"] = {key: here} if here else {"warning": {"code": code}}
    if cloud.unreachable:
        more["unreachables"] = [f"zones/{zone}" for zone in cloud.unreachable]
    return {"kind": kind, "items": items, **more}


@route("instances.aggregatedList", "GET", "aggregated/instances")
def aggregated_list(cloud, params, body):
    return aggregate(cloud, params, "compute#instanceAggregatedList", "instances",
                     lambda zones: _records(cloud, zones))


@route("instances.list", "GET", ZONE + "/instances")
def list_instances(cloud, params, body):
    return _list(cloud, params, "compute#instanceList", _records(cloud, [params["zone"]]))


@route("instances.get", "GET", ZONE + "/instances/(?P<name>[^/]+)")
def get_instance(cloud, params, body):
    return _record(cloud, _instance(cloud, params))


@route("instances.getSerialPortOutput", "GET", ZONE + "/instances/(?P<name>[^/]+)/serialPort")
def get_serial_port_output(cloud, params, body):
    instance = _instance(cloud, params)
    if instance.status == "TERMINATED":
        raise ApiError("resourceNotReady", f"The resource '{instance.name}' is not ready")
    written = instance.console if params.get("port", "1") == "1" else b""
    start = int(params.get("start", 0))
    start = max(0, len(written) - MAX_CONSOLE_BYTES, start + len(written) if start < 0 else start)
    return {"kind": "compute#serialPortOutput", "start": str(start), "next": str(len(written)),
            "contents": written[start:].decode(errors="replace")}


def _change(cloud, instance, kind, seconds, act):
    operation = _operation(cloud, instance.zone, kind,
                           f"zones/{instance.zone}/instances/{instance.name}",
                           targetId=instance.number)
    errors = cloud.operation_fault and cloud.operation_fault[0]

    def finish():
        if not errors:
            act()
        finish_operation(cloud, operation, errors)
    cloud.later(seconds, finish)
    return operation


@route("instances.delete", "DELETE", ZONE + "/instances/(?P<name>[^/]+)")
def delete_instance(cloud, params, body):
    instance = _instance(cloud, params)
    if instance.protected:
        raise ApiError("invalid", "Resource cannot be deleted if it's protected against deletion.")
    if not cloud.operation_fault:
        cloud.halt(instance, "STOPPING")
    return _change(cloud, instance, "delete", cloud.delete_s, lambda: cloud.remove(instance))


@route("instances.setLabels", "POST", ZONE + "/instances/(?P<name>[^/]+)/setLabels")
def set_labels(cloud, params, body):
    instance, labels = _instance(cloud, params), body.get("labels", {})
    if body.get("labelFingerprint") != _fingerprint(instance.labels):
        raise ApiError("conditionNotMet", "Labels fingerprint either invalid or labels changed")
    _check_labels(labels)
    return _change(cloud, instance, "setLabels", 0, lambda: setattr(instance, "labels", labels))


def _zone_operations(cloud, zone):
    return [each for each in cloud.operations.values() if each["zone"].endswith(f"/{zone}")]


@route("zoneOperations.list", "GET", ZONE + "/operations")
def list_operations(cloud, params, body):
    return _list(cloud, params, "compute#operationList", _zone_operations(cloud, params["zone"]))


# A wait may return at once, whether or not the operation is done.
@route("zoneOperations.wait", "POST", ZONE + "/operations/(?P<name>[^/]+)/wait")
@route("zoneOperations.get", "GET", ZONE + "/operations/(?P<name>[^/]+)")
def get_operation(cloud, params, body):
    for operation in _zone_operations(cloud, params["zone"]):
        if params["name"] in (operation["name"], operation["id"]):
            return operation
    raise not_found(f"projects/{cloud.project}/zones/{params['zone']}/operations/{params['name']}")
