"""The instance metadata service, version 2 only."""
import json
import re
import secrets
import time

from fakes.ec2_wire import timestamp
from fakes.server import Response

ROLES = "meta-data/iam/security-credentials/"


class Metadata:
    """An instance is known by its source address, or by the prefix /instance/ID in the URL."""

    def __init__(self, cloud):
        self.enabled = True
        self.role = "head-node"  # None: the instance has no role
        self.requests = []  # (method, path)
        self._cloud = cloud
        self._tokens = set()
        self.rotate()

    def rotate(self, lifetime_s=6 * 3600, revoke=False):
        """Gives the role new credentials. The old ones stay good unless revoked."""
        if revoke:
            del self._cloud.keys[self.credentials["AccessKeyId"]]
        key, secret, token = ("ASIA" + secrets.token_hex(8).upper(), secrets.token_urlsafe(30),
                              secrets.token_urlsafe(600) + "+/=")
        self._cloud.keys[key] = secret, token
        self.credentials = {
            "Code": "Success", "Type": "AWS-HMAC", "AccessKeyId": key, "SecretAccessKey": secret,
            "Token": token, "Expiration": timestamp(time.time() + lifetime_s)}

    def answer(self, request):
        self.requests.append((request.method, request.path))
        match = re.fullmatch(r"(?:/instance/([^/]+))?/latest/(.*)", request.path)
        if not self.enabled or not match:
            return Response(404 if self.enabled else 403)
        if (request.method, match[2]) == ("PUT", "api/token"):
            return self._new_token(request.headers.get("x-aws-ec2-metadata-token-ttl-seconds", ""))
        if request.headers.get("x-aws-ec2-metadata-token") not in self._tokens:
            return Response(401)
        text = self._read(match[2], match[1], request.source)
        return Response(200, text.encode()) if text else Response(404)

    def _new_token(self, ttl):
        if not ttl.isdigit() or not 1 <= int(ttl) <= 21600:
            return Response(400)
        token = secrets.token_urlsafe(40)
        self._tokens.add(token)
        return Response(200, token.encode())

    def _read(self, path, instance_id, source):
        if path == ROLES:
            return self.role
        if path == f"{ROLES}{self.role}":
            return json.dumps(self.credentials)
        for instance in self._cloud.live():
            if instance.id == instance_id or (not instance_id and instance.address == source):
                return {"meta-data/instance-id": instance.id,
                        "meta-data/local-ipv4": instance.address}.get(path)
        return None
