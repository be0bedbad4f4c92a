"""Google's token endpoint and the metadata server."""
import base64
import functools
import json
import re
import secrets
import time
from urllib.parse import parse_qsl

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from fakes.gce_wire import ApiError, json_response
from fakes.server import Response

TOKEN_URL = "https://oauth2.googleapis.com/token"
SCOPES = {f"https://www.googleapis.com/auth/{name}" for name in ("compute", "cloud-platform")}
FLAVOR = {"Metadata-Flavor": "Google"}


@functools.cache
def _key():
    return rsa.generate_private_key(65537, 2048)


def _decode(part):
    if not re.fullmatch(r"[\w-]+", part):
        raise ValueError("not base64url")
    return base64.urlsafe_b64decode(part + "=" * (-len(part) % 4))


class Auth:
    def __init__(self, cloud):
        self.email = f"freshet@{cloud.project}.iam.gserviceaccount.com"
        self.user = {"type": "authorized_user", "client_id": "1.apps.googleusercontent.com",
                     "client_secret": "d-fake+secret", "refresh_token": "1//fake-refresh"}
        self.lifetime_s = 3599
        self.tokens = {}  # access token: "service_account", "authorized_user" or "metadata"

    def service_account(self):
        """The contents of its key file."""
        pem = _key().private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8,
                                   serialization.NoEncryption())
        return {"type": "service_account", "client_email": self.email, "private_key_id": "0a1b",
                "private_key": pem.decode(), "token_uri": TOKEN_URL}

    def issue(self, holder):
        token = "ya29." + secrets.token_urlsafe(60)
        self.tokens[token] = holder
        return {"access_token": token, "expires_in": self.lifetime_s, "token_type": "Bearer"}

    def holder(self, request):
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if token not in self.tokens:
            raise ApiError("authError", "Invalid Credentials")
        return self.tokens[token]

    def exchange(self, request):
        form = dict(parse_qsl(request.body.decode()))
        kind = form.pop("grant_type", None)
        if kind == "refresh_token" and {"type": "authorized_user", **form} == self.user:
            return json_response(self.issue("authorized_user"))
        if kind == "urn:ietf:params:oauth:grant-type:jwt-bearer" and self._holds(form["assertion"]):
            return json_response(self.issue("service_account"))
        return json_response({"error": "invalid_grant", "error_description": "Bad Request"}, 400)

    def _holds(self, assertion):
        try:
            header, claims, signature = map(_decode, assertion.split("."))
            _key().public_key().verify(signature, assertion.rpartition(".")[0].encode(),
                                       padding.PKCS1v15(), hashes.SHA256())
        except (ValueError, InvalidSignature):
            return False
        claims = json.loads(claims)
        return (json.loads(header)["alg"] == "RS256" and claims["iss"] == self.email
                and claims["aud"] == TOKEN_URL and SCOPES & set(claims["scope"].split())
                and claims["iat"] - 60 <= time.time() < claims["exp"] <= claims["iat"] + 3600)


class Metadata:
    """An instance is known by its source address, or by the prefix /instance/ID in the URL."""

    def __init__(self, cloud):
        self.has_account = True
        self.preempted = set()  # ids
        self.maintenance = {}  # the event, by id
        self.requests = []  # (method, path)
        self._cloud = cloud

    def answer(self, request):
        self.requests.append((request.method, request.path))
        match = re.fullmatch(r"(?:/instance/([^/]+))?/computeMetadata/v1/instance/(.*)",
                             request.path)
        if match and request.headers.get("Metadata-Flavor") != "Google":
            return Response(403, b"Missing Metadata-Flavor:Google header.", FLAVOR)
        text = match and self._read(match[2], match[1], request.source)
        return Response(200, text.encode(), FLAVOR) if text else Response(404, b"", FLAVOR)

    def _read(self, path, instance_id, source):
        if path == "service-accounts/default/token":
            return self.has_account and json.dumps(self._cloud.auth.issue("metadata"))
        for each in self._cloud.live():
            if each.id == instance_id or (not instance_id and each.address == source):
                return {"id": each.number, "name": each.name,
                        "zone": f"projects/123456789012/zones/{each.zone}",
                        "network-interfaces/0/ip": each.address,
                        "preempted": "TRUE" if each.id in self.preempted else "FALSE",
                        "maintenance-event": self.maintenance.get(each.id, "NONE"),
                        **{f"attributes/{key}": value for key, value in each.metadata.items()},
                        }.get(path)
        return None
