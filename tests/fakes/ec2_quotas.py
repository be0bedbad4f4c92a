"""EC2's quotas of vCPUs, and the part of Service Quotas that tells of them."""
import collections
import math
import re
from dataclasses import dataclass

from fakes import ec2_json
from fakes.ec2_wire import ACCOUNT, ApiError

NAME, TARGET, CONTENT_TYPE = "servicequotas", "ServiceQuotasV20190624", ec2_json.CONTENT_TYPE
THROTTLED = "TooManyRequestsException"
AMPLE = 1_000_000
# A class: how its types' names start, and its codes on demand and for spot. The first match counts.
CLASSES = {
    "HPC": ("hpc", "L-F7808C92", None), "High Memory": ("u", "L-43DA4232", None),
    "Inf": ("inf", "L-1945791B", "L-B5D1601B"), "Trn": ("trn", "L-2C3B7624", "L-6B0D517C"),
    "DL": ("dl", "L-6E869C2A", "L-85EED4F7"), "G": ("g|vt", "L-DB2E81BA", "L-3819A6DF"),
    "P": ("p", "L-417A185B", "L-7212CCBC"), "F": ("f", "L-74FC7D96", "L-88CF9481"),
    "X": ("x", "L-7295265B", "L-E3A00192"),
    "Standard": ("(?!mac)[acdhimrtz]", "L-1216C47A", "L-34B43A08"),
}
CODES = {code: (name, market) for name, (_, *codes) in CLASSES.items()
         for market, code in zip(("OnDemand", "Spot"), codes) if code}


@dataclass
class Quota:
    vcpus: float = AMPLE
    applied: bool = True  # False: the account has only the default, which is `vcpus`


def code_of(type, market):
    """None where no quota applies, as in a Capacity Block."""
    for start, on_demand, spot in CLASSES.values():
        if re.match(start, type):
            return {"on-demand": on_demand, "spot": spot}.get(market)
    return None


def _held(cloud):
    """Counts by type and market. A reservation counts whole, whether or not it is used."""
    held = collections.Counter()
    active = {id: each for id, each in cloud.reservations.items()
              if each.state_at(cloud.now()) == "active"}
    for each in active.values():
        held[each.type, "capacity-block" if each.block else "on-demand"] += each.count
    held.update((each.type, each.market) for each in cloud.running()
                if each.reservation not in active)
    return held


def room(cloud, type, market, planned):
    """How many more of a type fit, after those `planned`, which are counts by type."""
    code = code_of(type, market)
    if code not in cloud.vcpu_quotas or type not in cloud.types:
        return math.inf
    held = _held(cloud)
    held.update({(name, market): count for name, count in planned.items()})
    used = sum(cloud.types[name].vcpus * count for (name, its_market), count in held.items()
               if name in cloud.types and code_of(name, its_market) == code)
    return max(0, int(cloud.vcpu_quotas[code].vcpus - used) // cloud.types[type].vcpus)


def _absent():
    return ApiError("NoSuchResourceException",
                    "The request failed because the specified quota does not exist.")


def _find(cloud, params):
    if params["ServiceCode"] != "ec2" or params["QuotaCode"] not in CODES:
        raise _absent()
    return cloud.vcpu_quotas.get(params["QuotaCode"], Quota())


def _reply(cloud, code, value, account):
    name, market = CODES[code]
    return {"Quota": {
        "ServiceCode": "ec2", "ServiceName": "Amazon Elastic Compute Cloud (Amazon EC2)",
        "QuotaArn": f"arn:aws:servicequotas:{cloud.region}:{account}:ec2/{code}", "QuotaCode": code,
        "QuotaName": (f"All {name} Spot Instance Requests" if market == "Spot"
                      else f"Running On-Demand {name} instances"),
        "Value": float(value), "Unit": "None", "Adjustable": True, "GlobalQuota": False,
        "UsageMetric": {
            "MetricNamespace": "AWS/Usage", "MetricName": "ResourceCount",
            "MetricDimensions": {"Class": f"{name}/{market}", "Resource": "vCPU", "Service": "EC2",
                                 "Type": "Resource"},
            "MetricStatisticRecommendation": "Maximum"}}}


def get_service_quota(cloud, params):
    quota = _find(cloud, params)
    if not quota.applied:
        raise _absent()
    return _reply(cloud, params["QuotaCode"], quota.vcpus, ACCOUNT)


def get_default_service_quota(cloud, params):
    """Where a value is applied, the default is that of a new account."""
    quota, code = _find(cloud, params), params["QuotaCode"]
    at_first = 5 if CODES[code][0] == "Standard" else 0
    return _reply(cloud, code, at_first if quota.applied else quota.vcpus, "")


def parse(request):
    return ec2_json.parse(request, "service-quotas", "IllegalArgumentException")


reply_body, error_body = ec2_json.reply_body, ec2_json.error_body
ACTIONS = {"GetServiceQuota": get_service_quota,
           "GetAWSDefaultServiceQuota": get_default_service_quota}
