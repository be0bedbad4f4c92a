"""Real instance types. Prices are dollars an hour on demand, about those of us-east-1."""
from dataclasses import dataclass


@dataclass(frozen=True)
class InstanceType:
    vcpus: int
    memory_mib: int
    price: float = None  # None: the price list lacks it
    gpus: int = 0
    gpu_name: str = None
    gpu_memory_mib: int = 0  # of each
    gpu_maker: str = "NVIDIA"
    neuron_devices: int = 0  # Inferentia2, which EC2 does not count among GPUs
    threads: int = 2  # for each core
    architectures: tuple = ("x86_64",)
    markets: tuple = ("on-demand", "spot")
    placements: tuple = ("cluster", "partition", "spread")


_WITH_BLOCKS = ("capacity-block", "on-demand", "spot")
_NO_CLUSTER = ("partition", "spread")
TYPES = {
    "c5.large": InstanceType(2, 4096, 0.085),
    "c5.xlarge": InstanceType(4, 8192, 0.17),
    "c5.4xlarge": InstanceType(16, 32768, 0.68),
    "c6a.4xlarge": InstanceType(16, 32768, 0.612),
    "c6i.large": InstanceType(2, 4096, 0.085),
    "c6i.4xlarge": InstanceType(16, 32768, 0.68),
    "c6i.32xlarge": InstanceType(128, 262144, 5.44),
    "c6i.metal": InstanceType(128, 262144, 5.44),
    "c7g.4xlarge": InstanceType(16, 32768, 0.58, threads=1, architectures=("arm64",)),
    "g4dn.xlarge": InstanceType(4, 16384, 0.526, 1, "T4", 16384),
    "g5.xlarge": InstanceType(4, 16384, 1.006, 1, "A10G", 22888),
    "g5.12xlarge": InstanceType(48, 196608, 5.672, 4, "A10G", 22888),
    "g6.12xlarge": InstanceType(48, 196608, 4.6016, 4, "L4", 22888),
    "hpc6a.48xlarge": InstanceType(96, 393216, 2.88, threads=1, markets=("on-demand",)),
    "inf2.xlarge": InstanceType(4, 16384, 0.7582, neuron_devices=1),
    "m1.small": InstanceType(1, 1740, 0.044, threads=1, architectures=("i386", "x86_64"),
                             placements=_NO_CLUSTER),
    "m1.xlarge": InstanceType(4, 15360, 0.35, threads=1, placements=_NO_CLUSTER),
    "m5.large": InstanceType(2, 8192, 0.096),
    "m6i.large": InstanceType(2, 8192, 0.096),
    "m6i.4xlarge": InstanceType(16, 65536, 0.768),
    "m6i.16xlarge": InstanceType(64, 262144, 3.072),
    "p4d.24xlarge": InstanceType(96, 1179648, 32.7726, 8, "A100", 40960, markets=_WITH_BLOCKS),
    "p5.48xlarge": InstanceType(192, 2097152, 98.32, 8, "H100", 81920, markets=_WITH_BLOCKS),
    "r6i.4xlarge": InstanceType(16, 131072, 1.008),
    "r6i.16xlarge": InstanceType(64, 524288, 4.032),
}


def is_metal(name):
    return ".metal" in name
