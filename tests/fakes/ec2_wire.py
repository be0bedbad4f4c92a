"""EC2's query protocol. Requests are read against botocore's model and checked with its signer."""
import calendar
import fnmatch
import functools
import re
import time
from urllib.parse import parse_qsl
from xml.sax.saxutils import escape

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.loaders import Loader

VERSION = "2016-11-15"
ACCOUNT = "123456789012"
MAX_SKEW_S = 900
BAD_SIGNATURE = {"ec2": "AuthFailure", "dynamodb": "InvalidSignatureException",
                 "route53": "SignatureDoesNotMatch", "pricing": "InvalidSignatureException",
                 "servicequotas": "InvalidSignatureException"}
STATUS = {
    "AuthFailure": 401, "UnauthorizedOperation": 403, "RequestLimitExceeded": 503,
    "InternalError": 500, "InternalFailure": 500, "ServerInternal": 500,
    "ServiceUnavailable": 503, "Unavailable": 503, "InsufficientCapacity": 500,
    "InsufficientInstanceCapacity": 500, "InsufficientHostCapacity": 500,
    "InsufficientReservedInstanceCapacity": 500, "InsufficientVolumeCapacity": 500,
    "SignatureDoesNotMatch": 403, "AccessDenied": 403, "NoSuchHostedZone": 404,
    "InternalServerError": 500, "InternalErrorException": 500, "ServiceException": 500,
}
SECONDARY_SHAPES = {
    "Secondaries": {"type": "list", "member": {"shape": "Secondary"}},
    "Secondary": {"type": "structure", "members": {
        "DeleteOnTermination": {"shape": "Boolean"}, "DeviceIndex": {"shape": "Integer"},
        "PrivateIpAddresses": {"shape": "SecondaryAddresses", "locationName": "PrivateIpAddress"},
        "PrivateIpAddressCount": {"shape": "Integer"}, "SecondarySubnetId": {"shape": "String"},
        "InterfaceType": {"shape": "String"}, "NetworkCardIndex": {"shape": "Integer"}}},
    "SecondaryAddresses": {"type": "list", "member": {"shape": "SecondaryAddress"}},
    "SecondaryAddress": {"type": "structure", "required": ["PrivateIpAddress"],
                         "members": {"PrivateIpAddress": {"shape": "String"}}},
}


class ApiError(Exception):
    def __init__(self, code, message, status=None):
        super().__init__(f"{code}: {message}")
        self.code, self.message = code, message
        self.status = status or STATUS.get(code, 400)

    def xml(self):
        error = {"Errors": {"Error": {"Code": self.code, "Message": self.message}}}
        return f"<Response>{to_xml(error)}<RequestID>0</RequestID></Response>".encode()


class Xml(str):
    """Text that is XML already."""


def to_xml(value):
    if isinstance(value, str):
        return value if isinstance(value, Xml) else escape(value)
    if isinstance(value, dict):
        return "".join(f"<{k}>{to_xml(v)}</{k}>" for k, v in value.items() if v is not None)
    if isinstance(value, list):
        return "".join(f"<item>{to_xml(item)}</item>" for item in value)
    return str(value).lower()


def reply_xml(action, value):
    return ('<?xml version="1.0" encoding="UTF-8"?>\n'
            f'<{action}Response xmlns="http://ec2.amazonaws.com/doc/{VERSION}/">'
            f"<requestId>0</requestId>{to_xml(value)}</{action}Response>").encode()


def timestamp(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(seconds))


def glob_pattern(values):
    """Matches what any of a filter's values does."""
    globs = (re.sub(r"\\(.)|(\[)", lambda m: f"[{m[1] or m[2]}]", value) for value in values)
    return re.compile("|".join(map(fnmatch.translate, globs)))


def cut_page(items, token, size, invalid):
    """A page and the next one's token, or None. `invalid` is the code for a bad token."""
    match = re.fullmatch(r"(\d+)\+/=", token or "0+/=")
    if not match:
        raise ApiError(invalid, "The token is not valid.")
    end = int(match[1]) + size
    return items[end - size:end], f"{end}+/=" if end < len(items) else None


@functools.cache
def model():
    loaded = Loader().load_service_model("ec2", "service-2", VERSION)
    # In EC2's reference, but newer than Debian's botocore.
    shapes = loaded["shapes"]
    shapes["FleetLaunchTemplateSpecificationRequest"]["members"].setdefault(
        "LaunchTemplateSpecificationUserData", {"shape": "String"})
    shapes["RunInstancesRequest"]["members"].setdefault(
        "SecondaryInterfaces", {"shape": "Secondaries", "locationName": "SecondaryInterface"})
    shapes.update(SECONDARY_SHAPES)
    return loaded


@functools.cache
def _members(shape_name):
    """Maps each member's name on the wire to its name and shape in the model."""
    members = {}
    for name, member in model()["shapes"][shape_name]["members"].items():
        wire = member.get("queryName") or member.get("locationName", name)
        members[wire[0].upper() + wire[1:]] = name, member["shape"]
    return members


def _typed(node, shape_name, path):
    shape = model()["shapes"][shape_name]
    kind = shape["type"]
    if isinstance(node, dict) != (kind in ("structure", "list")):
        raise ApiError("InvalidParameterValue", f"Invalid value for {path}")
    if kind == "list":
        if set(node) != {str(i + 1) for i in range(len(node))}:
            raise ApiError("InvalidParameterValue", f"The members of {path} must count from 1")
        return [_typed(node[str(i + 1)], shape["member"]["shape"], path) for i in range(len(node))]
    if kind == "structure":
        members = _members(shape_name)
        for key in node.keys() - members.keys():
            raise ApiError("UnknownParameter", f"The parameter {key} is not recognized")
        value = {members[k][0]: _typed(v, members[k][1], k) for k, v in node.items()}
        for key in set(shape.get("required", ())) - value.keys():
            raise ApiError("MissingParameter", f"The request must contain the parameter {key}")
        return value
    try:
        return {"integer": int, "long": int, "double": float,
                "boolean": {"true": True, "false": False}.__getitem__}.get(kind, str)(node)
    except (ValueError, KeyError):
        raise ApiError("InvalidParameterValue", f"Invalid value '{node}' for {path}") from None


def parse_request(body):
    """Returns the action and its parameters, named and typed as boto3 takes them."""
    tree = {}
    for key, value in parse_qsl(body.decode(), keep_blank_values=True):
        *parents, last = key.split(".")
        node = functools.reduce(lambda at, part: at.setdefault(part, {}), parents, tree)
        if last in node:
            raise ApiError("InvalidParameterValue", f"The parameter {key} is repeated")
        node[last] = value
    action = tree.pop("Action", "")
    if tree.pop("Version", None) != VERSION or action not in model()["operations"]:
        raise ApiError("InvalidAction", f"The action {action} is not valid for this web service.")
    return action, _typed(tree, model()["operations"][action]["input"]["shape"], action)


def check_signature(request, keys, regions, service="ec2"):
    """`keys` maps an access key to its secret and session token. Returns the key that signed, and
    which of `regions` it signed for."""
    refusal = ApiError(BAD_SIGNATURE[service],
                       "AWS was not able to validate the provided access credentials")
    match = re.fullmatch(
        rf"AWS4-HMAC-SHA256 Credential=([^/]+)/\d{{8}}/([^/]+)/{service}/aws4_request, ?"
        r"SignedHeaders=([^,]+), ?Signature=(\w+)", request.headers.get("Authorization", ""))
    if not match:
        raise refusal
    key, region, names, signature = match.groups()
    if key not in keys or region not in regions or "host" not in names.split(";"):
        raise refusal
    secret, token = keys[key]
    signed = AWSRequest(request.method, f"http://{request.headers['Host']}{request.path}",
                        {name: request.headers.get(name, "") for name in names.split(";")},
                        request.body)
    signed.context["timestamp"] = date = request.headers.get("X-Amz-Date", "")
    auth = SigV4Auth(Credentials(key, secret), service, region)
    expected = auth.signature(auth.string_to_sign(signed, auth.canonical_request(signed)), signed)
    if signature != expected or request.headers.get("X-Amz-Security-Token") != token:
        raise refusal
    if abs(calendar.timegm(time.strptime(date, "%Y%m%dT%H%M%SZ")) - time.time()) > MAX_SKEW_S:
        raise ApiError("RequestExpired", "Request has expired.")
    return key, region
