"""Compute Engine's look-ups: machine types, regions with their quotas, and reservations."""
import zlib

from fakes import gce_quotas, gce_reservations
from fakes.gce_api import ZONE, aggregate, find_machine_type, link
from fakes.gce_wire import not_found, timestamp


def _id(*names):
    return str(zlib.crc32("/".join(names).encode()) + 1)


def _type_record(cloud, zone, name, kind):
    record = {"kind": "compute#machineType", "id": _id(zone, name), "name": name, "zone": zone,
              "guestCpus": kind.vcpus, "memoryMb": kind.memory_mib, "isSharedCpu": kind.shared,
              "description": f"{kind.vcpus} vCPUs, {kind.memory_mib / 1024:g} GB RAM",
              "maximumPersistentDisks": 128, "maximumPersistentDisksSizeGb": "263168",
              "selfLink": link(cloud, f"zones/{zone}/machineTypes/{name}")}
    if kind.gpus:
        record["accelerators"] = [{"guestAcceleratorType": kind.gpu_name,
                                   "guestAcceleratorCount": kind.gpus}]
    if kind.architecture:
        record["architecture"] = kind.architecture
    return record


def get_machine_type(cloud, params, body):
    zone, name = params["zone"], params["name"]
    return _type_record(cloud, zone, name, find_machine_type(cloud, zone, name))


def list_all_machine_types(cloud, params, body):
    def records(zones):
        return sorted((_type_record(cloud, zone, name, kind) for zone in zones
                       for name, kind in cloud.types.items() if cloud.offers(name, zone)),
                      key=lambda each: int(each["id"]))
    return aggregate(cloud, params, "compute#machineTypeAggregatedList", "machineTypes", records)


def get_region(cloud, params, body):
    name = params["region"]
    zones = [zone for zone in cloud.zones if gce_quotas.region_of(zone) == name]
    if not zones:
        raise not_found(f"projects/{cloud.project}/regions/{name}")
    region = {"kind": "compute#region", "id": _id(name), "name": name, "status": "UP",
              "zones": [link(cloud, f"zones/{zone}") for zone in zones],
              "selfLink": link(cloud, f"regions/{name}")}
    if cloud.quotas_unreadable:
        return {**region, "quotaStatusWarning": {
            "code": "QUOTA_INFO_UNAVAILABLE", "message": "Quota information is unavailable."}}
    used = gce_quotas.usage(cloud, name)
    return {**region, "quotas": [
        {"metric": metric, "limit": float(limit), "usage": float(used[metric])}
        for metric, limit in gce_quotas.limits(cloud, name).items()]}


def _common(cloud, reservation, collection, name):
    zone = link(cloud, f"zones/{reservation.zone}")
    return {"id": _id(collection, name), "name": name, "zone": zone,
            "selfLink": f"{zone}/{collection}/{name}", "specificReservationRequired": True,
            **({"deploymentType": "DENSE"} if reservation.dense else {})}


def get_reservation(cloud, params, body):
    zone, name, now = params["zone"], params["name"], cloud.now()
    found = cloud.reservations.get(name)
    if not found or found.zone != zone or not found.is_made(now) or found.is_over(now):
        raise not_found(f"projects/{cloud.project}/zones/{zone}/reservations/{name}")
    record = {"kind": "compute#reservation", **_common(cloud, found, "reservations", name),
              "status": found.status, "specificReservation": {
                  "instanceProperties": {"machineType": found.type}, "count": str(found.count),
                  "inUseCount": str(gce_reservations.in_use(cloud, found)),
                  "assuredCount": str(found.usable)}}
    if found.end is not None:
        record["deleteAtTime"] = timestamp(found.end)
    if found.policies:
        folder = link(cloud, f"regions/{gce_quotas.region_of(zone)}/resourcePolicies")
        record["resourcePolicies"] = {f"policy{number}": f"{folder}/{policy}"
                                      for number, policy in enumerate(found.policies)}
    return record


def get_future_reservation(cloud, params, body):
    zone, name, now = params["zone"], params["name"], cloud.now()
    found = next((each for each in cloud.reservations.values()
                  if (each.zone, each.future) == (zone, name)), None)
    if not found:
        raise not_found(f"projects/{cloud.project}/zones/{zone}/futureReservations/{name}")
    status = {"procurementStatus": found.procurement_at(now)}
    if found.is_made(now):
        status.update(fulfilledCount=str(found.usable), autoCreatedReservations=[
            link(cloud, f"zones/{zone}/reservations/{found.name}")])
    return {"kind": "compute#futureReservation",
            **_common(cloud, found, "futureReservations", name),
            "reservationMode": "CALENDAR" if found.calendar else "DEFAULT",
            "planningStatus": "SUBMITTED", "autoDeleteAutoCreatedReservations": True,
            "timeWindow": {"startTime": timestamp(found.start), "endTime": timestamp(found.end)},
            "specificSkuProperties": {"instanceProperties": {"machineType": found.type},
                                      "totalCount": str(found.count)}, "status": status}


ROUTES = [
    ("machineTypes.get", "GET", ZONE + "/machineTypes/(?P<name>[^/]+)", get_machine_type),
    ("machineTypes.aggregatedList", "GET", "aggregated/machineTypes", list_all_machine_types),
    ("regions.get", "GET", "regions/(?P<region>[^/]+)", get_region),
    ("reservations.get", "GET", ZONE + "/reservations/(?P<name>[^/]+)", get_reservation),
    ("futureReservations.get", "GET", ZONE + "/futureReservations/(?P<name>[^/]+)",
     get_future_reservation),
]
