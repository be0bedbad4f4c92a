"""Compute Engine's regional quotas of vCPUs and GPUs. Newer families, such as C4, have none."""
import collections
import math

from fakes.gce_types import family

AMPLE = 1_000_000
CPU_METRICS = {"n1": "CPUS", "e2": "CPUS", "n2": "N2_CPUS", "n2d": "N2D_CPUS", "c2": "C2_CPUS",
               "c3": "C3_CPUS", "a2": "A2_CPUS", "t2a": "T2A_CPUS", "t2d": "T2D_CPUS"}
GPU_METRICS = {"nvidia-tesla-a100": "NVIDIA_A100_GPUS", "nvidia-l4": "NVIDIA_L4_GPUS",
               "nvidia-tesla-t4": "NVIDIA_T4_GPUS", "nvidia-tesla-v100": "NVIDIA_V100_GPUS"}
DEFAULTS = {**dict.fromkeys([*CPU_METRICS.values(), *GPU_METRICS.values()], AMPLE),
            **{f"PREEMPTIBLE_{metric}": 0 for metric in ("CPUS", *GPU_METRICS.values())}}


def region_of(zone):
    return zone.rpartition("-")[0]


def limits(cloud, region):
    return {**DEFAULTS, **cloud.region_quotas.get(None, {}), **cloud.region_quotas.get(region, {})}


def _needs(cloud, limit, properties):
    """Spot draws on the ordinary quota unless a preemptible one was granted."""
    def drawn(ordinary, preemptible):
        spot = cloud.market_of(properties) == "spot"
        return preemptible if spot and limit.get(preemptible) else ordinary

    needs = collections.Counter()
    if kind := cloud.machine_type(properties["machineType"]):
        metric = CPU_METRICS.get(family(properties["machineType"]))
        needs[drawn(metric, "PREEMPTIBLE_CPUS")] = kind.vcpus
        attached = {each["acceleratorType"]: each["acceleratorCount"]
                    for each in properties.get("guestAccelerators", ())}
        for name, count in {kind.gpu_name: kind.gpus, **attached}.items():
            metric = GPU_METRICS.get(name)
            needs[drawn(metric, f"PREEMPTIBLE_{metric}")] = count
    del needs[None]
    return needs


def usage(cloud, region):
    used, limit = collections.Counter(), limits(cloud, region)
    for each in cloud.live():
        if region_of(each.zone) == region and each.status != "TERMINATED":
            used.update(_needs(cloud, limit, each.properties))
    return used


def room(cloud, region, properties):
    """How many more such instances fit, and the metric that sets that bound."""
    if not cloud.region_quotas:
        return math.inf, None
    limit, used = limits(cloud, region), usage(cloud, region)
    return min(((max(0, int(limit[metric] - used[metric]) // need), metric)
                for metric, need in _needs(cloud, limit, properties).items() if need),
               default=(math.inf, None))
