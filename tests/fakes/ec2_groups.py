"""EC2's placement groups of the strategy `cluster`."""
from dataclasses import dataclass

from fakes.ec2_wire import ApiError, glob_pattern


@dataclass
class Group:
    tags: dict
    usable_at: float = 0  # until then launches deny that it exists


def members(cloud, name):
    return [each for each in cloud.live() if each.group == name]


def _unknown(name):
    return ApiError("InvalidPlacementGroup.Unknown", f"The Placement Group '{name}' is unknown.")


def refusal(cloud, name, type, subnet):
    """Of a launch into the group, or None."""
    if name is None:
        return None
    if name not in cloud.groups or cloud.groups[name].usable_at > cloud.now():
        return _unknown(name)
    if type in cloud.types and "cluster" not in cloud.types[type].placements:
        return ApiError("InvalidParameterCombination",
                        f"Cluster placement groups are not supported by the '{type}' instance type")
    if any(cloud.zone_of(each.subnet) != cloud.zone_of(subnet) for each in members(cloud, name)):
        return ApiError("InvalidPlacementGroup.InUse",
                        f"The placement group '{name}' is in use in another availability zone")
    return None


def create(cloud, params):
    """Whether EC2 looks at the limit before the name is not known. This order is the harder one."""
    name = params.get("GroupName", "")
    specifications = params.get("TagSpecifications", ())
    if (not 1 <= len(name) <= 255 or params.get("Strategy") != "cluster"
            or any(each["ResourceType"] != "placement-group" for each in specifications)):
        raise ApiError("InvalidParameterValue", "Invalid name, strategy or resource type")
    if len(cloud.groups) >= cloud.max_groups:
        raise ApiError("PlacementGroupLimitExceeded", "The limit on placement groups is reached.")
    if name in cloud.groups:
        raise ApiError("InvalidPlacementGroup.Duplicate",
                       f"The placement group '{name}' already exists.")
    tags = {tag["Key"]: tag.get("Value", "") for each in specifications for tag in each["Tags"]}
    cloud.groups[name] = Group(tags, cloud.now() + cloud.group_lag_s)
    return {"return": True, "placementGroup": _record(name, cloud.groups[name])}


def _record(name, group):
    return {"tagSet": [{"key": key, "value": value} for key, value in group.tags.items()],
            "groupName": name, "state": "available", "strategy": "cluster"}


def describe(cloud, params):
    found = cloud.groups.items()
    for each in params.get("Filters", ()):
        if not each["Name"].startswith("tag:"):
            raise ApiError("InvalidParameterValue", f"The filter '{each['Name']}' is not modelled")
        key, pattern = each["Name"][4:], glob_pattern(each["Values"])
        found = [(name, group) for name, group in found
                 if key in group.tags and pattern.match(group.tags[key])]
    return {"placementGroupSet": [_record(name, group) for name, group in found]}


def delete(cloud, params):
    name = params["GroupName"]
    if name not in cloud.groups:
        raise _unknown(name)
    if members(cloud, name):
        raise ApiError("InvalidPlacementGroup.InUse",
                       f"The placement group '{name}' is in use and may not be deleted.")
    del cloud.groups[name]
    return {"return": True}


ACTIONS = {"CreatePlacementGroup": create, "DescribePlacementGroups": describe,
           "DeletePlacementGroup": delete}
