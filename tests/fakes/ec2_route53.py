"""The part of Route 53 that goes with the fake EC2."""
import ipaddress
import re
from dataclasses import dataclass, field
from xml.etree import ElementTree

from fakes.ec2_wire import ApiError, timestamp, to_xml

NAME, CONTENT_TYPE = "route53", "text/xml"
ROOT = "/2013-04-01/"
NAMESPACE = f"https://route53.amazonaws.com/doc{ROOT}"
MAX_RECORDS, MAX_CHARACTERS = 1000, 32000  # an upsert counts twice


@dataclass
class Zone:
    name: str
    records: dict = field(default_factory=dict)


def parse(request):
    match = re.fullmatch(rf"{ROOT}hostedzone/(\w+)(/rrset/?)?", request.path)
    if not match or request.method != ("POST" if match[2] else "GET"):
        raise ApiError("InvalidInput", f"{request.method} {request.path} is not modelled")
    if not match[2]:
        return "GetHostedZone", {"Id": match[1]}
    names = {"": NAMESPACE}
    changes = ElementTree.fromstring(request.body).findall("ChangeBatch/Changes/Change", names)
    return "ChangeResourceRecordSets", {"Id": match[1], "Changes": [
        {key: change.findtext(f".//{key}", namespaces=names)
         for key in ("Action", "Name", "Type", "TTL", "Value")} for change in changes]}


def _document(root, content):
    return f'<?xml version="1.0"?>\n<{root} xmlns="{NAMESPACE}">{to_xml(content)}</{root}>'.encode()


def reply_body(action, reply):
    return _document(f"{action}Response", reply)


def error_body(error):
    return _document("ErrorResponse", {
        "Error": {"Type": "Sender", "Code": error.code, "Message": error.message},
        "RequestId": "0"})


def _zone(cloud, params):
    if params["Id"] not in cloud.zones:
        raise ApiError("NoSuchHostedZone", f"No hosted zone found with ID: {params['Id']}")
    return cloud.zones[params["Id"]]


def _record(zone, change):
    name = change["Name"].lower().removesuffix(".") + "."
    if change["Action"] != "UPSERT":
        raise ApiError("InvalidInput", "Only upserts are modelled")
    if not f".{name}".endswith(f".{zone.name}"):
        raise ApiError("InvalidChangeBatch",
                       f"[RRSet with DNS name {name} is not permitted in zone {zone.name}]")
    if change["Type"] != {4: "A", 6: "AAAA"}[ipaddress.ip_address(change["Value"]).version]:
        raise ApiError("InvalidChangeBatch", "[Invalid Resource Record]")
    return name, (change["Type"], int(change["TTL"]), change["Value"])


def change_resource_record_sets(cloud, params):
    zone, changes = _zone(cloud, params), params["Changes"]
    if (not 0 < 2 * len(changes) <= MAX_RECORDS
            or 2 * sum(len(change["Value"]) for change in changes) > MAX_CHARACTERS):
        raise ApiError("InvalidChangeBatch", "[The batch is empty or too large]")
    zone.records.update([_record(zone, change) for change in changes])
    return {"ChangeInfo": {"Id": "/change/C0", "Status": "PENDING",
                           "SubmittedAt": timestamp(cloud.now())}}


def get_hosted_zone(cloud, params):
    return {"HostedZone": {"Id": f"/hostedzone/{params['Id']}", "Name": _zone(cloud, params).name,
                           "CallerReference": "0"}}


ACTIONS = {"ChangeResourceRecordSets": change_resource_record_sets,
           "GetHostedZone": get_hosted_zone}
