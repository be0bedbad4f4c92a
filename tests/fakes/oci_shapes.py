"""Real shapes, and what an instance of one draws from the service limits."""
from dataclasses import dataclass


@dataclass(frozen=True)
class Shape:
    ocpus: int  # of a flexible one, only the default; so too its memory
    memory_gb: int
    processor: str = "2.55 GHz AMD EPYC™ 7J13 (Milan)"
    limits: tuple = ()  # names
    gpus: int = 0
    gpu_name: str = None
    max_ocpus: int = None  # of a flexible one
    vcpus_per_ocpu: int = 2


_ICE_LAKE = "2.6 GHz Intel® Xeon® Platinum 8358 (Ice Lake)"
SHAPES = {
    "BM.GPU.A10.4": Shape(64, 1024, _ICE_LAKE, ("gpu-a10-count",), 4, "NVIDIA® A10"),
    "BM.Standard.E4.128": Shape(128, 2048,
                                limits=("standard-e4-core-count", "standard-e4-memory-count")),
    "VM.GPU.A10.1": Shape(15, 240, _ICE_LAKE, ("gpu-a10-count",), 1, "NVIDIA® A10"),
    "VM.Standard.A1.Flex": Shape(1, 6, "3.0 GHz Ampere® Altra™",
                                 ("standard-a1-core-count", "standard-a1-memory-count"),
                                 max_ocpus=80, vcpus_per_ocpu=1),
    "VM.Standard.E4.Flex": Shape(1, 16, max_ocpus=64,
                                 limits=("standard-e4-core-count", "standard-e4-memory-count")),
    "VM.Standard2.1": Shape(1, 15, "2.0 GHz Intel® Xeon® Platinum 8167M (Skylake)",
                            ("standard2-core-count",)),
}


def needs(shape, config):
    """By the name of each limit. `config` is a launch's shapeConfig."""
    ocpus, memory = shape.ocpus, shape.memory_gb
    if shape.max_ocpus:
        ocpus = config.get("ocpus") or config.get("vcpus", 0) / shape.vcpus_per_ocpu or ocpus
        memory = config.get("memoryInGBs") or ocpus * shape.memory_gb / shape.ocpus
    return {name: memory if "-memory-" in name else ocpus if "-core-" in name else shape.gpus
            for name in shape.limits}
