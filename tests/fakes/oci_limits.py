"""OCI's service limits on compute, and the Limits service's operation that tells of them."""
import math
from dataclasses import dataclass

from fakes import oci_shapes
from fakes.oci_api import check_compartment, require
from fakes.oci_wire import ApiError, json_response, not_found

AMPLE = 1_000_000


@dataclass
class Limit:
    value: float = AMPLE  # None: it has no figures, and sets no bound
    regional: bool = False  # else it holds for each availability domain
    policy: bool = False  # it comes from a quota of the compartment


def _limit(cloud, name, zone):
    return cloud.limits.get((name, zone)) or cloud.limits.get((name, None), Limit())


def _needs(cloud, details):
    shape = cloud.shapes.get(details["shape"])
    return oci_shapes.needs(shape, details.get("shapeConfig", {})) if shape else {}


def _used(cloud, name, zone):
    regional = _limit(cloud, name, zone).regional
    return sum(_needs(cloud, each.details).get(name, 0) for each in cloud.live()
               if regional or each.zone == zone)


def check_room(cloud, details):
    if not cloud.limits:
        return
    zone = details["availabilityDomain"]
    for name, need in _needs(cloud, details).items():
        limit = _limit(cloud, name, zone)
        if limit.value is None or _used(cloud, name, zone) + need <= limit.value:
            continue
        if limit.policy:
            raise ApiError("QuotaExceeded", f"The following compartment quotas were exceeded: "
                                            f"{name}.")
        raise ApiError("LimitExceeded", f"The following service limits were exceeded: {name}.")


def get_resource_availability(cloud, call, service, name):
    check_compartment(cloud, call.query, cloud.tenancy)
    zone = call.query.get("availabilityDomain")
    known = {each for shape in cloud.shapes.values() for each in shape.limits}
    if service != "compute" or name not in known | {each for each, _ in cloud.limits}:
        raise not_found()
    limit = _limit(cloud, name, zone)
    require(zone is None if limit.regional else zone in cloud.zones,
            "Invalid parameter 'availabilityDomain'")
    if limit.value is None:
        raise not_found()
    used = _used(cloud, name, zone)
    left = max(0, limit.value - used)
    return json_response({"used": math.ceil(used), "available": math.floor(left),
                          "fractionalUsage": float(used), "fractionalAvailability": float(left),
                          "effectiveQuotaValue": float(limit.value) if limit.policy else None})


VERSION = "20190729"
ROUTES = {"GetResourceAvailability": (
    "GET", "/services/([^/]+)/limits/([^/]+)/resourceAvailability", get_resource_availability)}
