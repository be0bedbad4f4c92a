"""The operations of OCI's Core Services API that the fake has. Each runs with its lock held."""
import base64
import json
import re

from fakes.oci_wire import ApiError, json_response, not_found, timestamp
from fakes.server import Response

VERSION = "20160918"
MAX_METADATA_BYTES = 32000
MAX_FREEFORM_TAGS = 10
LAUNCH_FIELDS = set("""
    agentConfig availabilityConfig availabilityDomain capacityReservationId clusterPlacementGroupId
    compartmentId computeClusterId createVnicDetails dedicatedVmHostId definedTags displayName
    extendedMetadata faultDomain freeformTags instanceConfigurationId instanceOptions launchOptions
    launchVolumeAttachments metadata platformConfig preemptibleInstanceConfig shape shapeConfig
    sourceDetails""".split())


def require(condition, message):
    if not condition:
        raise ApiError("InvalidParameter", message)


def paged(cloud, call, items):
    """A token holds no "+", which Oracle's SDK would send back unescaped."""
    size = int(call.query.get("limit", 100))
    require(1 <= size <= 1000, "limit must be between 1 and 1000")
    size = min(size, cloud.page_size or size)
    token = re.fullmatch(r"AA/(\d+)==", call.query.get("page", "AA/0=="))
    require(token, "Invalid page")
    start = int(token[1])
    more = {"opc-next-page": f"AA/{start + size}=="} if start + size < len(items) else {}
    return json_response(items[start:start + size], more)


def matching(call, items, *names):
    return [each for each in items
            if all(each.get(name) == call.query[name] for name in names if name in call.query)]


def check_compartment(cloud, fields, *others):
    if "compartmentId" not in fields:
        raise ApiError("MissingParameter", "compartmentId is missing")
    if fields["compartmentId"] not in (cloud.compartment, *others):
        raise not_found()


def visible(cloud):
    return [each for each in cloud.instances.values() if cloud.is_visible(each)]


def find_instance(cloud, instance_id):
    instance = cloud.instances.get(instance_id)
    if not cloud.is_visible(instance):
        raise not_found()
    return instance


def instance_json(cloud, instance):
    return {"id": instance.id, "compartmentId": instance.compartment, "region": cloud.region,
            "availabilityDomain": instance.zone, "shape": instance.type,
            "displayName": instance.name, "lifecycleState": instance.state.upper(),
            "freeformTags": instance.tags, "definedTags": {}, "timeMaintenanceRebootDue": None,
            "metadata": instance.details.get("metadata", {}),
            "preemptibleInstanceConfig": instance.details.get("preemptibleInstanceConfig"),
            "timeCreated": timestamp(instance.launched)}


def instance_response(cloud, instance, headers=None):
    return json_response(instance_json(cloud, instance),
                         {"etag": f"etag-{instance.version}", **(headers or {})})


def check_tags(tags):
    require(len(tags) <= MAX_FREEFORM_TAGS, "Too many free-form tags")
    for key, value in tags.items():
        require(re.fullmatch(r"[^. ]{1,100}", key) and len(value) <= 256, "Invalid tags")


def launch_details(cloud, body):
    """A field of the request replaces the instance configuration's field as a whole.

    The limit on tags counts those of both all the same.
    """
    require(set(body) <= LAUNCH_FIELDS, f"Unknown fields: {sorted(set(body) - LAUNCH_FIELDS)}")
    check_compartment(cloud, body)
    require(body.get("availabilityDomain"), "availabilityDomain is missing")
    if "instanceConfigurationId" not in body:
        return body
    if body["instanceConfigurationId"] not in cloud.templates:
        raise not_found()
    template = cloud.templates[body["instanceConfigurationId"]]
    check_tags({**template.get("freeformTags", {}), **body.get("freeformTags", {})})
    return {**template, **body}


def check_launch(cloud, details):
    source, vnic = details.get("sourceDetails", {}), details.get("createVnicDetails", {})
    require(details.get("shape") and vnic.get("subnetId"), "shape and subnetId are needed")
    require(source.get("sourceType") == "image", "Invalid sourceDetails")
    if (source.get("imageId") not in cloud.images or vnic["subnetId"] not in cloud.subnets
            or not cloud.offers(details["shape"], details["availabilityDomain"])):
        raise not_found()
    sizes = {"ocpus", "vcpus"} & set(details.get("shapeConfig", {}))
    require(len(sizes) < 2, "Only one of ocpus and vcpus may be given")
    require(sizes or not cloud.shapes[details["shape"]].max_ocpus,
            "A flexible shape needs shapeConfig")
    check_tags(details.get("freeformTags", {}))
    metadata = details.get("metadata", {})
    require(len(json.dumps(metadata)) <= MAX_METADATA_BYTES, "Metadata is too large")
    try:
        base64.b64decode(metadata.get("user_data", ""), validate=True)
    except ValueError:
        raise ApiError("InvalidParameter", "user_data must be base64") from None
    if "preemptibleInstanceConfig" in details:
        action = details["preemptibleInstanceConfig"].get("preemptionAction", {})
        require(action.get("type") == "TERMINATE", "Invalid preemptionAction")
    label = vnic.get("hostnameLabel")
    require(label is None or re.fullmatch(r"[A-Za-z][A-Za-z0-9-]{0,62}", label), "Invalid label")
    require(label is None or all((each.hostname, each.subnet) != (label.lower(), vnic["subnetId"])
                                 for each in cloud.live()),
            f"Hostname {label} is already used in the subnet")


def launch_instance(cloud, call):
    require(call.token is None or 1 <= len(call.token) <= 64, "Invalid opc-retry-token")
    if call.token in cloud.tokens:
        body, instance = cloud.tokens[call.token]
        if body != call.body or instance.id not in cloud.instances:
            raise ApiError("InvalidatedRetryToken", "The retry token is no longer valid.")
    else:
        details = launch_details(cloud, call.body)
        check_launch(cloud, details)
        instance = cloud.start(details, call)
        if call.token:
            cloud.tokens[call.token] = call.body, instance
    return instance_response(cloud, instance, {"opc-work-request-id": instance.work_request})


def list_instances(cloud, call):
    check_compartment(cloud, call.query)
    items = matching(call, [instance_json(cloud, each) for each in visible(cloud)],
                     "compartmentId", "availabilityDomain", "displayName", "lifecycleState")
    return paged(cloud, call, items if call.query.get("sortOrder") == "ASC" else items[::-1])


def get_instance(cloud, call, instance_id):
    return instance_response(cloud, find_instance(cloud, instance_id))


def update_instance(cloud, call, instance_id):
    instance = find_instance(cloud, instance_id)
    if call.headers.get("if-match") not in (None, f"etag-{instance.version}"):
        raise ApiError("NoEtagMatch", "The resource was changed meanwhile.")
    check_tags(call.body.get("freeformTags", {}))
    instance.tags = call.body.get("freeformTags", instance.tags)
    instance.name = call.body.get("displayName", instance.name)
    instance.version += 1
    return instance_response(cloud, instance)


def terminate_instance(cloud, call, instance_id):
    instance = find_instance(cloud, instance_id)
    if instance.protected:
        raise not_found()
    if call.query.get("preserveDataVolumesCreatedAtLaunch") == "false":
        instance.data_volumes = 0
    cloud.end(instance, "terminating" if cloud.terminating_s else "terminated")
    return Response(204)


def attachments(cloud):
    """The newest first, so that a secondary VNIC comes before the primary one."""
    for instance in visible(cloud)[::-1]:
        for index in range(len(instance.secondary_addresses), -1, -1):
            state = {"provisioning": "ATTACHING", "terminated": "DETACHED"}.get(instance.state)
            suffix = f"{instance.id.rpartition('.')[2]}n{index}"
            yield [instance.address, *instance.secondary_addresses][index], {
                "id": f"ocid1.vnicattachment.oc1..{suffix}", "instanceId": instance.id,
                "compartmentId": instance.compartment, "availabilityDomain": instance.zone,
                "lifecycleState": state or "ATTACHED", "nicIndex": 0, "subnetId": instance.subnet,
                "vnicId": None if state == "ATTACHING" else f"ocid1.vnic.oc1..{suffix}",
                "timeCreated": timestamp(instance.launched + index)}


def list_vnic_attachments(cloud, call):
    check_compartment(cloud, call.query)
    items = [attachment for _, attachment in attachments(cloud)]
    return paged(cloud, call, matching(call, items, "compartmentId", "instanceId", "vnicId"))


def list_private_ips(cloud, call):
    """Every VNIC also has an address that is not its primary one."""
    require({"subnetId", "vnicId"} & set(call.query), "subnetId or vnicId is needed")
    items = [{"id": f"ocid1.privateip.oc1..{ip}", "ipAddress": ip, "isPrimary": ip == address,
              "vnicId": attachment["vnicId"], "subnetId": attachment["subnetId"]}
             for address, attachment in attachments(cloud)
             if attachment["lifecycleState"] == "ATTACHED"
             for ip in (address, "127.253." + address.split(".", 2)[2])]
    return paged(cloud, call, matching(call, items, "subnetId", "vnicId", "ipAddress"))


def work_of(cloud, work_id):
    return find_instance(cloud, work_id.replace(".coreservicesworkrequest.", ".instance."))


def get_work_request(cloud, call, work_id):
    instance = work_of(cloud, work_id)
    return json_response({
        "id": work_id, "operationType": "LaunchInstance", "compartmentId": instance.compartment,
        "status": instance.work_status, "timeAccepted": timestamp(instance.launched),
        "percentComplete": 50 if instance.work_status == "IN_PROGRESS" else 100,
        "resources": [{"entityType": "instance", "actionType": "CREATED",
                       "identifier": instance.id}]})


def list_work_request_errors(cloud, call, work_id):
    instance = work_of(cloud, work_id)
    errors = [instance.failure] if instance.work_status == "FAILED" else []
    return paged(cloud, call, [{"code": each.code, "message": each.message,
                                "timestamp": timestamp(instance.launched)} for each in errors])


def get_instance_configuration(cloud, call, template):
    if template not in cloud.templates:
        raise not_found()
    details = {"faultDomain": None, "metadata": None, **cloud.templates[template]}
    return json_response({"id": template, "compartmentId": cloud.compartment, "instanceDetails": {
        "instanceType": "compute", "launchDetails": details}})


def getter(collection):
    def get(cloud, call, resource):
        if resource not in getattr(cloud, collection):
            raise not_found()
        return json_response({"id": resource, "lifecycleState": "AVAILABLE"})
    return get


ROUTES = {
    "LaunchInstance": ("POST", "/instances/?", launch_instance),
    "ListInstances": ("GET", "/instances/?", list_instances),
    "GetInstance": ("GET", "/instances/([^/]+)", get_instance),
    "UpdateInstance": ("PUT", "/instances/([^/]+)", update_instance),
    "TerminateInstance": ("DELETE", "/instances/([^/]+)", terminate_instance),
    "ListVnicAttachments": ("GET", "/vnicAttachments/?", list_vnic_attachments),
    "ListPrivateIps": ("GET", "/privateIps", list_private_ips),
    "GetWorkRequest": ("GET", "/workRequests/([^/]+)", get_work_request),
    "ListWorkRequestErrors": ("GET", "/workRequests/([^/]+)/errors", list_work_request_errors),
    "GetInstanceConfiguration": ("GET", "/instanceConfigurations/([^/]+)",
                                 get_instance_configuration),
    "GetImage": ("GET", "/images/([^/]+)", getter("images")),
    "GetSubnet": ("GET", "/subnets/([^/]+)", getter("subnets")),
}
