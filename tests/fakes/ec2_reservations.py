"""EC2's Capacity Reservations and Capacity Blocks. Only a launch that names one draws on it."""
from dataclasses import dataclass

from fakes.ec2_wire import ACCOUNT, ApiError, timestamp

FULL = ApiError("ReservationCapacityExceeded", "The requested reservation does not have sufficient "
                "compatible and available capacity for this request.")


@dataclass
class Reservation:
    id: str
    type: str
    subnet: str  # any of its zone
    count: int
    start: float  # by the cloud's now()
    end: float = None
    block: bool = False
    state: str = None  # None: it follows the clock

    def state_at(self, now):
        if self.state:
            return self.state
        if now < self.start:
            return "scheduled"
        return "active" if self.end is None or now < self.end else "expired"


def find(cloud, id):
    if id not in cloud.reservations:
        raise ApiError("InvalidCapacityReservationId.NotFound",
                       f"The capacity reservation ID '{id}' was not found")
    return cloud.reservations[id]


def free(cloud, reservation):
    if reservation.state_at(cloud.now()) != "active":
        return 0
    return reservation.count - sum(each.reservation == reservation.id for each in cloud.running())


def room(cloud, id, kind, subnet, market):
    """How many more can start in it, and the error for going beyond."""
    reservation = find(cloud, id)
    if market != ("capacity-block" if reservation.block else "on-demand"):
        return 0, ApiError("InvalidParameterValue",
                           "The market type (purchasing) option is not valid.")
    if reservation.block and reservation.state_at(cloud.now()) in ("scheduled", "payment-pending"):
        return 0, ApiError("InvalidCapacityReservationState.PendingActivation",
                           "Your Capacity Block is not active yet.")
    if (kind, cloud.zone_of(subnet)) != (reservation.type, cloud.zone_of(reservation.subnet)):
        return 0, FULL
    return free(cloud, reservation), FULL


def record(cloud, reservation):
    return {
        "capacityReservationId": reservation.id, "ownerId": ACCOUNT,
        "instanceType": reservation.type, "instancePlatform": "Linux/UNIX", "tenancy": "default",
        "availabilityZone": cloud.zone_of(reservation.subnet),
        "totalInstanceCount": reservation.count, "availableInstanceCount": free(cloud, reservation),
        "state": reservation.state_at(cloud.now()), "startDate": timestamp(reservation.start),
        "endDate": None if reservation.end is None else timestamp(reservation.end),
        "endDateType": "unlimited" if reservation.end is None else "limited",
        "instanceMatchCriteria": "targeted",
        "reservationType": "capacity-block" if reservation.block else "default"}
