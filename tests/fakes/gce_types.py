"""Real machine types."""
import re
from dataclasses import dataclass


@dataclass(frozen=True)
class MachineType:
    vcpus: int
    memory_mib: int
    gpus: int = 0
    gpu_name: str = None
    shared: bool = False
    architecture: str = None  # only the newer families tell


TYPES = {
    "a2-highgpu-1g": MachineType(12, 87040, 1, "nvidia-tesla-a100"),
    "a2-highgpu-8g": MachineType(96, 696320, 8, "nvidia-tesla-a100"),
    "c3-standard-4": MachineType(4, 16384, architecture="X86_64"),
    "c4-standard-8": MachineType(8, 30720, architecture="X86_64"),
    "e2-medium": MachineType(2, 4096, shared=True),
    "e2-standard-4": MachineType(4, 16384),
    "g2-standard-4": MachineType(4, 16384, 1, "nvidia-l4"),
    "g2-standard-48": MachineType(48, 196608, 4, "nvidia-l4"),
    "n1-standard-1": MachineType(1, 3840),
    "n1-standard-8": MachineType(8, 30720),
    "n2-highmem-16": MachineType(16, 131072),
    "n2-standard-2": MachineType(2, 8192),
    "n2-standard-16": MachineType(16, 65536),
    "n2-standard-64": MachineType(64, 262144),
    "t2a-standard-4": MachineType(4, 16384, architecture="ARM64"),
    "t2d-standard-16": MachineType(16, 65536),
}


def custom(name):
    """The type that a name such as n2-custom-4-8192 describes, or None. No list holds these."""
    match = re.fullmatch(r"(?:(?:n2|n2d|n4|e2)-)?custom-([1-9]\d*)-([1-9]\d*)(?:-ext)?", name)
    if not match or int(match[2]) % 256:
        return None
    return MachineType(int(match[1]), int(match[2]))


def family(name):
    return "n1" if name.startswith("custom-") else name.partition("-")[0]
