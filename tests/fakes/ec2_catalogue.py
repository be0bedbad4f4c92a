"""EC2's look-ups: templates, subnets, images, types, offerings, spot prices and reservations."""
import datetime
import hashlib
import math
import re

from fakes import ec2_reservations
from fakes.ec2_types import is_metal
from fakes.ec2_wire import ApiError, cut_page, glob_pattern, timestamp

MAX_TYPES = 100
SPOT_SHARE = 0.4  # of the price on demand, unless a test sets another
SPOT_SURCHARGES = {"Windows": 0.046, "SUSE Linux": 0.01, "Linux/UNIX": 0}  # for each vCPU
TEMPLATE_ID = "lt-[0-9a-f]{8,17}"
NEURON_MEMORY_MIB = 32768


def _page(cloud, params, items, least, most):
    size = params.get("MaxResults", most)
    if not least <= size <= most:
        raise ApiError("InvalidParameterValue", f"MaxResults must be from {least} to {most}")
    return cut_page(items, params.get("NextToken"), min(size, cloud.page_size or size),
                    "InvalidPaginationToken")


def _filtered(params, records, fields):
    """`fields` maps the name of each filter that is modelled to the field that it reads."""
    for each in params.get("Filters", ()):
        if each.get("Name") not in fields:
            raise ApiError("InvalidParameterValue", f"The filter '{each.get('Name')}' is invalid")
        pattern = glob_pattern(each.get("Values", ()))
        records = [record for record in records if pattern.match(record[fields[each["Name"]]])]
    return records


def find_template(cloud, spec):
    by_id = "LaunchTemplateId" in spec
    name = spec.get("LaunchTemplateId") or spec.get("LaunchTemplateName")
    if name in cloud.templates and by_id == bool(re.fullmatch(TEMPLATE_ID, name)):
        return cloud.templates[name]
    raise ApiError("InvalidLaunchTemplateId.NotFound" if by_id
                   else "InvalidLaunchTemplateName.NotFoundException",
                   f"The specified launch template, with template name {name}, does not exist.")


def describe_launch_templates(cloud, params):
    specs = [{key: name} for key in ("LaunchTemplateName", "LaunchTemplateId")
             for name in params.get(key + "s", ())]
    return {"launchTemplates": [{key[0].lower() + key[1:]: name for key, name in spec.items()}
                                for spec in specs if find_template(cloud, spec)]}


def _template_data(template):
    cpus = {"coreCount": template["cores"], "threadsPerCore": template["threads"]}
    return {
        "imageId": "ami-0123456789abcdef0", "instanceType": template["type"],
        "cpuOptions": cpus if any(cpus.values()) else None,
        "networkInterfaceSet": template["subnet"] and [
            {"deviceIndex": 0, "subnetId": template["subnet"]}],
        "capacityReservationSpecification": template["reservation"] and {
            "capacityReservationTarget": {"capacityReservationId": template["reservation"]}}}


def describe_launch_template_versions(cloud, params):
    """A template has one version."""
    if ("LaunchTemplateId" in params) == ("LaunchTemplateName" in params):
        raise ApiError("InvalidParameterCombination",
                       "Specify either the launch template ID or its name, but not both.")
    data = _template_data(find_template(cloud, params))
    for version in set(params.get("Versions", ())) - {"$Latest", "$Default", "1"}:
        raise ApiError("InvalidLaunchTemplateId.VersionNotFound",
                       f"Could not find launch template version {version}.")
    name = params.get("LaunchTemplateName", "unnamed")
    id = params.get("LaunchTemplateId", "lt-" + hashlib.sha256(name.encode()).hexdigest()[:17])
    return {"launchTemplateVersionSet": [{
        "launchTemplateId": id, "launchTemplateName": name, "versionNumber": 1,
        "defaultVersion": True, "launchTemplateData": data}]}


def _known(names, known, code):
    for name in names:
        if known is not None and name not in known:
            raise ApiError(code, f"The ID '{name}' does not exist")
    return names


def describe_subnets(cloud, params):
    return {"subnetSet": [
        {"subnetId": each, "availabilityZone": cloud.zone_of(each)}
        for each in _known(params["SubnetIds"], cloud.subnets, "InvalidSubnetID.NotFound")]}


def describe_images(cloud, params):
    images = _known(params["ImageIds"], cloud.images, "InvalidAMIID.NotFound")
    return {"imagesSet": [{"imageId": each} for each in images]}


def _type_record(name, kind):
    gpus = {"gpus": [{"name": kind.gpu_name, "manufacturer": kind.gpu_maker, "count": kind.gpus,
                      "memoryInfo": {"sizeInMiB": kind.gpu_memory_mib}}],
            "totalGpuMemoryInMiB": kind.gpus * kind.gpu_memory_mib}
    neurons = {"neuronDevices": [{"name": "Inferentia2", "count": kind.neuron_devices,
                                  "coreInfo": {"count": 2, "version": 2},
                                  "memoryInfo": {"sizeInMiB": NEURON_MEMORY_MIB}}],
               "totalNeuronDeviceMemoryInMiB": kind.neuron_devices * NEURON_MEMORY_MIB}
    return {
        "instanceType": name, "bareMetal": is_metal(name),
        "supportedUsageClasses": list(kind.markets),
        "placementGroupInfo": {"supportedStrategies": list(kind.placements)},
        "processorInfo": {"supportedArchitectures": list(kind.architectures)},
        "vCpuInfo": {"defaultVCpus": kind.vcpus, "defaultCores": kind.vcpus // kind.threads,
                     "defaultThreadsPerCore": kind.threads},
        "memoryInfo": {"sizeInMiB": kind.memory_mib}, "gpuInfo": gpus if kind.gpus else None,
        "neuronInfo": neurons if kind.neuron_devices else None}


def describe_instance_types(cloud, params):
    """One unknown name fails the whole call. The reply is not in the order asked."""
    names = params.get("InstanceTypes", ())
    if len(names) > MAX_TYPES:
        raise ApiError("InvalidParameterValue", f"At most {MAX_TYPES} instance types are allowed")
    if unknown := [name for name in names if name not in cloud.types]:
        raise ApiError("InvalidInstanceType", "The following supplied instance types do not "
                                              f"exist: [{', '.join(unknown)}]")
    records = [_type_record(name, kind) for name, kind in cloud.types.items()
               if name in names or not names]
    page, token = _page(cloud, params,
                        _filtered(params, records, {"instance-type": "instanceType"}), 5, MAX_TYPES)
    return {"instanceTypeSet": page, "nextToken": token}


def describe_instance_type_offerings(cloud, params):
    by = params.get("LocationType", "region")
    if by not in ("region", "availability-zone"):
        raise ApiError("InvalidParameterValue", f"The location type {by} is not modelled")
    offers = dict.fromkeys((name, cloud.region if by == "region" else zone)
                           for name in cloud.types for zone in cloud.zones_offering(name))
    records = [{"instanceType": name, "locationType": by, "location": place}
               for name, place in offers]
    page, token = _page(cloud, params, _filtered(
        params, records, {"instance-type": "instanceType", "location": "location"}), 5, 1000)
    return {"instanceTypeOfferingSet": page, "nextToken": token}


def _seconds(params, name, default):
    try:
        return datetime.datetime.fromisoformat(params[name]).timestamp()
    except KeyError:
        return default
    except ValueError:
        raise ApiError("InvalidParameterValue",
                       f"Invalid value '{params[name]}' for {name}") from None


def _spot_history(cloud, name, zone):
    """Pairs of a time and a price, the oldest first."""
    kind = cloud.types[name]
    if "spot" not in kind.markets:
        return []
    history = {}
    if kind.price:
        history = {cloud.opened - 3 * 86400: kind.price * SPOT_SHARE * 1.25,
                   cloud.opened - 86400: kind.price * SPOT_SHARE}
    history.update((time, price) for type, subnet, time, price in cloud.spot_changes
                   if type == name and (subnet is None or cloud.zone_of(subnet) == zone))
    return sorted(history.items())


def _in_force(history, start, end):
    """The changes between the two times, and the last one before."""
    return ([each for each in history if each[0] <= start][-1:]
            + [each for each in history if start < each[0] <= end])


def describe_spot_price_history(cloud, params):
    start, end = _seconds(params, "StartTime", 0), _seconds(params, "EndTime", math.inf)
    products = {each.removesuffix(" (Amazon VPC)")
                for each in params.get("ProductDescriptions", SPOT_SURCHARGES)}
    records = [
        {"instanceType": name, "productDescription": product, "availabilityZone": zone,
         "spotPrice": f"{price + surcharge * kind.vcpus:.6f}", "timestamp": timestamp(time)}
        for name, kind in cloud.types.items() if name in params.get("InstanceTypes", [name])
        for zone in cloud.zones_offering(name) if zone == params.get("AvailabilityZone", zone)
        for time, price in _in_force(_spot_history(cloud, name, zone), start, end)
        for product, surcharge in SPOT_SURCHARGES.items() if product in products]
    records.sort(key=lambda each: each["timestamp"], reverse=True)
    page, token = _page(cloud, params, _filtered(params, records, {
        "instance-type": "instanceType", "availability-zone": "availabilityZone",
        "product-description": "productDescription"}), 1, 1000)
    return {"spotPriceHistorySet": page, "nextToken": token or ""}


def describe_capacity_reservations(cloud, params):
    records = [ec2_reservations.record(cloud, ec2_reservations.find(cloud, id))
               for id in dict.fromkeys(params.get("CapacityReservationIds", cloud.reservations))]
    page, token = _page(cloud, params, _filtered(params, records, {
        "instance-type": "instanceType", "availability-zone": "availabilityZone",
        "state": "state"}), 1, 1000)
    return {"capacityReservationSet": page, "nextToken": token}


ACTIONS = {
    "DescribeLaunchTemplates": describe_launch_templates,
    "DescribeLaunchTemplateVersions": describe_launch_template_versions,
    "DescribeSubnets": describe_subnets, "DescribeImages": describe_images,
    "DescribeInstanceTypes": describe_instance_types,
    "DescribeInstanceTypeOfferings": describe_instance_type_offerings,
    "DescribeSpotPriceHistory": describe_spot_price_history,
    "DescribeCapacityReservations": describe_capacity_reservations,
}
