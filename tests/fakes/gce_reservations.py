"""Compute Engine's reservations, and what a launch into one must say."""
from dataclasses import dataclass

from fakes.gce_wire import ApiError, not_found


@dataclass
class Reservation:
    name: str
    type: str
    zone: str
    count: int
    dense: bool = False
    policies: tuple = ()  # names
    end: float = None  # when it is deleted, by the cloud's now()
    status: str = "READY"
    assured: int = None  # how many are usable, if not all
    # Of one that a future reservation makes:
    future: str = None  # the name of that
    start: float = 0
    calendar: bool = False
    procurement: str = None  # None: APPROVED until the start, then FULFILLED

    def procurement_at(self, now):
        return self.procurement or ("APPROVED" if now < self.start else "FULFILLED")

    def is_made(self, now):
        return self.procurement_at(now) in ("FULFILLED", "FAILED_PARTIALLY_FULFILLED")

    def is_over(self, now):
        return self.end is not None and self.end <= now

    @property
    def usable(self):
        return self.count if self.assured is None else self.assured


def named_by(cloud, properties):
    """The reservation that an instance names, if the fake knows it."""
    for value in properties.get("reservationAffinity", {}).get("values", ()):
        if reservation := cloud.reservations.get(value.rpartition("/")[2]):
            return reservation
    return None


def in_use(cloud, reservation):
    return sum(each.reservation is reservation and each.status != "TERMINATED"
               for each in cloud.live())


def _check(cloud, reservation, zone, properties):
    if zone != reservation.zone or reservation.is_over(cloud.now()):
        raise not_found(f"projects/{cloud.project}/zones/{zone}/reservations/{reservation.name}")
    model = properties.get("scheduling", {}).get("provisioningModel")
    if (reservation.dense or reservation.calendar) and model != "RESERVATION_BOUND":
        raise ApiError("invalid", f"Reservation '{reservation.name}' needs the provisioning model "
                                  "RESERVATION_BOUND.")
    if reservation.policies and set(properties.get("resourcePolicies", ())) != set(
            reservation.policies):
        raise ApiError("invalid", "The resource policies do not match those of reservation "
                                  f"'{reservation.name}'.")
    if properties["machineType"] != reservation.type or model == "SPOT":
        raise ApiError("invalid", f"The instance does not match reservation '{reservation.name}'.")


def room(cloud, reservation, zone, properties):
    """How many there is room for, and the error that the rest get."""
    _check(cloud, reservation, zone, properties)
    if not reservation.is_made(cloud.now()) or reservation.status != "READY":
        return 0, ("CONDITION_NOT_MET", f"Cannot use '{reservation.name}': it requires "
                   "reservation to be in READY state.")
    return max(0, reservation.usable - in_use(cloud, reservation)), (
        "CONDITION_NOT_MET", f"Specified reservation '{reservation.name}' does not have available "
        "resources for the request.")
