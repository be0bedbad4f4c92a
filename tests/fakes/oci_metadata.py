"""OCI's metadata service, version 2, and the federation that turns its certificates into tokens."""
import base64
import datetime
import json
import re
import secrets
import time

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.x509.oid import NameOID

from fakes import oci_wire
from fakes.server import Response


def certificate(units, key, issuer_key):
    name = x509.Name([x509.NameAttribute(NameOID.ORGANIZATIONAL_UNIT_NAME, unit) for unit in units])
    now = datetime.datetime.now(datetime.timezone.utc)
    return x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), now,
        now + datetime.timedelta(hours=2)).sign(issuer_key, hashes.SHA256())


def pem(cert):
    return cert.public_bytes(serialization.Encoding.PEM)


def read_certificate(text):
    return x509.load_der_x509_certificate(base64.b64decode(text))


class Metadata:
    """An instance is known by its source address, or by the prefix /instance/ID in the URL."""

    def __init__(self, cloud):
        self.enabled = True
        self.token_lifetime_s = 1200
        self.tokens = []  # all that were given out
        self.requests = []  # paths
        self._cloud = cloud
        self._chain = None
        self._key = oci_wire.rsa_key("leaf")  # now, since a client waits only a few seconds

    def chain(self):
        """The head node's certificate, and its issuer's."""
        with self._cloud.lock:
            if not self._chain:
                leaf, issuer = self._key, self._cloud.key
                units = ["opc-certtype:instance", f"opc-tenant:{self._cloud.tenancy}"]
                self._chain = (certificate(units, leaf, issuer),
                               certificate(["opc-device:issuer"], issuer, issuer))
            return self._chain

    def rotate(self):
        """Replaces the certificates, and revokes every token."""
        self._chain = None
        for token in self.tokens:
            self._cloud.keys.pop(f"ST${token}", None)

    def answer(self, request):
        self.requests.append(request.path)
        match = re.fullmatch(r"(?:/instance/([^/]+))?/opc/v2/(.*)", request.path)
        if not self.enabled or not match:
            return Response(404)
        if request.headers.get("Authorization") != "Bearer Oracle":
            return Response(401)
        content = self._read(match[2], match[1], request.source)
        return Response(200, content) if content else Response(404)

    def _read(self, path, instance_id, source):
        if path.startswith("identity/"):
            leaf, issuer = self.chain()
            return {"identity/cert.pem": pem(leaf), "identity/intermediate.pem": pem(issuer),
                    "identity/key.pem": oci_wire.private_pem(
                        self._key, form=serialization.PrivateFormat.TraditionalOpenSSL)}.get(path)
        if path == "instance/region":
            return self._cloud.region.encode()
        for instance in self._cloud.live():
            if instance.id == instance_id or (not instance_id and instance.address == source):
                return {"instance/id": instance.id,
                        "instance/displayName": instance.name}.get(path, "").encode()
        return None

    def find_leaf_key(self, key_id):
        leaf = self.chain()[0]
        known = [f"{self._cloud.tenancy}/{kind}/{leaf.fingerprint(digest).hex(':')}".lower()
                 for kind, digest in (("fed-x509", hashes.SHA1()),
                                      ("fed-x509-sha256", hashes.SHA256()))]
        return leaf.public_key() if (key_id or "").lower() in known else None

    def federate(self, call):
        try:
            shown = [call.body["certificate"], *call.body["intermediateCertificates"]]
            chain = tuple(map(read_certificate, shown))
            key = serialization.load_der_public_key(base64.b64decode(call.body["publicKey"]))
        except (KeyError, ValueError):
            raise oci_wire.ApiError("InvalidParameter", "The request is not valid.") from None
        says_sha256 = call.body.get("fingerprintAlgorithm") == "SHA256"
        if chain != self.chain() or says_sha256 != ("/fed-x509-sha256/" in call.key):
            raise oci_wire.not_authenticated()
        now = int(time.time())
        claims = {"sub": "head", "iat": now, "exp": now + self.token_lifetime_s}
        parts = (b'{"alg":"RS256"}', json.dumps(claims).encode(), secrets.token_bytes(256))
        token = ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)
        self.tokens.append(token)
        self._cloud.keys[f"ST${token}"] = key
        return oci_wire.json_response({"token": token})
