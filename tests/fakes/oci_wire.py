"""OCI's errors, keys and request signatures."""
import base64
import email.utils
import functools
import hashlib
import json
import re
import time

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from fakes.server import Response

STATUSES = {"NotAuthenticated": 401, "NotAllowed": 403, "NotAuthorizedOrNotFound": 404,
            "IncorrectState": 409, "InvalidatedRetryToken": 409, "Conflict": 409,
            "NoEtagMatch": 412, "TooManyRequests": 429, "InternalError": 500,
            "InternalServerError": 500, "ServiceUnavailable": 503}
MAX_SKEW_S = 300


class ApiError(Exception):
    def __init__(self, code, message, status=None):
        super().__init__(code, message)
        self.code, self.message, self.status = code, message, status or STATUSES.get(code, 400)

    def response(self):
        return json_response({"code": self.code, "message": self.message}, status=self.status)


def not_found():
    return ApiError("NotAuthorizedOrNotFound",
                    "Authorization failed or requested resource not found.")


def not_authenticated():
    return ApiError("NotAuthenticated", "The required information to complete authentication was "
                                        "not provided or was incorrect.")


def json_response(value, headers=None, status=200):
    return Response(status, json.dumps(value).encode(),
                    {"Content-Type": "application/json", **(headers or {})})


def timestamp(seconds):
    whole = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))
    return f"{whole}.{int(seconds % 1 * 1000):03}Z"


@functools.cache
def rsa_key(purpose):
    """One key for each purpose, since making them is slow."""
    return rsa.generate_private_key(65537, 2048)


def private_pem(key, pass_phrase=None, form=serialization.PrivateFormat.PKCS8):
    return key.private_bytes(serialization.Encoding.PEM, form,
                             serialization.BestAvailableEncryption(pass_phrase.encode())
                             if pass_phrase else serialization.NoEncryption())


def fingerprint(key):
    der = key.public_key().public_bytes(serialization.Encoding.DER,
                                        serialization.PublicFormat.SubjectPublicKeyInfo)
    return hashlib.md5(der).digest().hex(":")


def signature_fields(headers):
    scheme, _, rest = headers.get("Authorization", "").partition(" ")
    return dict(re.findall(r'(\w+)="([^"]*)"', rest)) if scheme == "Signature" else {}


def check_signature(request, find_key):
    """Returns the key's id. `find_key` gives the public key of an id, or None."""
    fields = signature_fields(request.headers)
    names = fields.get("headers", "").lower().split()
    date_name = "x-date" if "x-date" in request.headers else "date"
    needed = {"(request-target)", "host"}
    if request.method in ("POST", "PUT"):
        needed |= {"content-type", "content-length", "x-content-sha256"}
        digest = base64.b64encode(hashlib.sha256(request.body).digest()).decode()
        if request.headers.get("x-content-sha256") != digest:
            raise not_authenticated()
    key = find_key(fields.get("keyId"))
    if not (key and needed <= set(names) and {"date", date_name} & set(names)
            and (fields.get("version"), fields.get("algorithm")) == ("1", "rsa-sha256")):
        raise not_authenticated()
    target = f"{request.method.lower()} {request.path}"
    text = "\n".join(f"{name}: {target if name == '(request-target)' else request.headers[name]}"
                     for name in names)
    try:
        key.verify(base64.b64decode(fields["signature"]), text.encode(), padding.PKCS1v15(),
                   hashes.SHA256())
        sent = email.utils.parsedate_to_datetime(request.headers[date_name]).timestamp()
    except (InvalidSignature, KeyError, TypeError, ValueError):
        raise not_authenticated() from None
    if abs(sent - time.time()) > MAX_SKEW_S:
        raise not_authenticated()
    return fields["keyId"]
