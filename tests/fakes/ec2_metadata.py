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
        self._actions = {}  # by instance id, like the next
        self._events = {}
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

    def give_spot_notice(self, instance_id, lead_s=120):
        """Only the notice. The cloud's preempt() ends the instance."""
        at = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + lead_s))
        self._actions[instance_id] = json.dumps({"action": "terminate", "time": at})

    def schedule(self, instance_id, at, code="instance-retirement", state="active"):
        """Returns the event, which may be changed. One that is over stays in the list."""
        def spell(seconds):
            return time.strftime("%-d %b %Y %H:%M:%S GMT", time.gmtime(seconds))

        event = {"NotBefore": spell(at), "Code": code, "Description": "scheduled " + code,
                 "EventId": "instance-event-" + secrets.token_hex(8),
                 "NotAfter": spell(at + 7200), "State": state}
        self._events.setdefault(instance_id, []).append(event)
        return event

    def forget_tokens(self):
        self._tokens.clear()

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
                        "meta-data/local-ipv4": instance.address,
                        "meta-data/spot/instance-action": self._actions.get(instance.id),
                        "meta-data/events/maintenance/scheduled": json.dumps(
                            self._events.get(instance.id, []), indent=2, separators=(",", " : ")),
                        }.get(path)
        return None
