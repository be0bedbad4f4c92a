"""OCI's look-ups of shapes and of capacity reservations."""
from dataclasses import dataclass

from fakes.oci_api import check_compartment, paged, require
from fakes.oci_wire import ApiError, json_response, not_found, timestamp


@dataclass
class Reservation:
    id: str
    type: str
    zone: str
    count: int
    created: float
    state: str = "ACTIVE"


def _shape_json(name, shape):
    record = {"shape": name, "processorDescription": shape.processor, "ocpus": float(shape.ocpus),
              "memoryInGBs": float(shape.memory_gb), "gpus": shape.gpus,
              "gpuDescription": shape.gpu_name, "quotaNames": list(shape.limits),
              "billingType": "PAID", "isFlexible": bool(shape.max_ocpus), "ocpuOptions": None,
              "memoryOptions": None}
    if shape.max_ocpus:
        record["ocpuOptions"] = {"min": 1.0, "max": float(shape.max_ocpus)}
        record["memoryOptions"] = {"minInGBs": 1.0, "minPerOcpuInGBs": 1.0, "maxPerOcpuInGBs": 64.0,
                                   "defaultPerOcpuInGBs": shape.memory_gb / shape.ocpus}
    return record


def list_shapes(cloud, call):
    check_compartment(cloud, call.query)
    zone = call.query.get("availabilityDomain")
    require(zone is None or zone in cloud.zones, "Invalid availabilityDomain")
    return paged(cloud, call, [
        _shape_json(name, shape) for name, shape in sorted(cloud.shapes.items())
        if name == call.query.get("shape", name)
        and any(cloud.offers(name, each) for each in ([zone] if zone else cloud.zones))])


def _used(cloud, reservation):
    return sum(each.details.get("capacityReservationId") == reservation.id and not each.failure
               for each in cloud.live())


def check_reservation(cloud, reservation, details):
    """Refuses a launch that it cannot take."""
    require("preemptibleInstanceConfig" not in details,
            "A preemptible instance cannot use a capacity reservation")
    require((details["shape"], details["availabilityDomain"]) == (reservation.type,
                                                                  reservation.zone),
            "The capacity reservation is for another shape or availability domain")
    if reservation.state != "ACTIVE":
        raise ApiError("IncorrectState", f"The capacity reservation is {reservation.state}.")
    if _used(cloud, reservation) >= reservation.count:
        raise ApiError("InternalError", "Out of host capacity.")


def get_reservation(cloud, call, id):
    if id not in cloud.reservations:
        raise not_found()
    found = cloud.reservations[id]
    used = _used(cloud, found)
    return json_response({
        "id": id, "compartmentId": cloud.compartment, "availabilityDomain": found.zone,
        "lifecycleState": found.state, "isDefaultReservation": False,
        "timeCreated": timestamp(found.created), "reservedInstanceCount": found.count,
        "usedInstanceCount": used, "instanceReservationConfigs": [
            {"instanceShape": found.type, "reservedCount": found.count, "usedCount": used}]})


ROUTES = {
    "ListShapes": ("GET", "/shapes", list_shapes),
    "GetComputeCapacityReservation": ("GET", "/computeCapacityReservations/([^/]+)",
                                      get_reservation),
}
