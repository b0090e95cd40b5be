"""What a node has left for our pods, after the kernel, AKS's reservations and the daemons."""

from dataclasses import dataclass
from typing import NamedTuple

from .catalogue import Size, free_gib
from .names import SYSTEM_POOL
from .units import GIB, MIB, Range

# Instances for each GPU, and each one's eighths of the memory.
MIG_PROFILES = {"1g": (7, 1), "2g": (3, 2), "3g": (2, 4), "4g": (1, 4), "7g": (1, 8)}

_KERNEL_LEAVES = 0.97
_RESERVED_CPU_UNDER_FOUR_CORES = 100


class Resources(NamedTuple):
    millicores: int
    memory: int
    devices: int
    """What `nvidia.com/gpu` counts: GPUs, time slices or MIG instances."""
    pods: int = 1

    def times_into(self, room: "Resources") -> int:
        return max(0, min(free // need for need, free in zip(self, room, strict=True) if need))

    def minus(self, other: "Resources", times: int = 1) -> "Resources":
        return Resources(*(mine - times * theirs for mine, theirs in zip(self, other, strict=True)))


# Estimates for Cilium, the CSI drivers and their like; the system pool also runs DNS, metrics and tunnels.
_DAEMONS = Resources(500, GIB, 0, 12)
_SYSTEM_PODS = Resources(750, GIB, 0, 12)


@dataclass(frozen=True)
class PoolPlan:
    name: str
    azure_name: str
    size: Size
    nodes: Range
    spot: bool = False
    zones: tuple[str, ...] = ()
    time_slices: int = 1
    mig: str | None = None

    @property
    def system(self) -> bool:
        return self.name == SYSTEM_POOL

    @property
    def max_pods(self) -> int:
        """AKS reserves 20 MB for each possible pod, so its default of 250 would take 5 GB of a small GPU node."""
        return 30 + 10 * self.size.gpus if self.size.gpus else 60

    @property
    def surge_nodes(self) -> int:
        return 0 if self.spot else 1

    @property
    def devices(self) -> int:
        return self.size.gpus * (MIG_PROFILES[self.mig][0] if self.mig else 1) * self.time_slices

    @property
    def device_noun(self) -> str:
        return "time slice" if self.time_slices > 1 else "MIG instance" if self.mig else "GPU"

    @property
    def device_memory(self) -> int:
        """One pod's fair part of a GPU's memory."""
        whole = self.size.gpu.memory if self.size.gpu else 0
        # A MIG instance loses a little more than its eighths: 1g of an A100 80 GB has 9.5 GiB.
        return int(whole * MIG_PROFILES[self.mig][1] / 8 * 0.96 if self.mig else whole) // self.time_slices

    @property
    def room(self) -> Resources:
        cores, memory = self.size.vcpus, int(self.size.memory_gib * GIB * _KERNEL_LEAVES)
        reserved_cpu = 100 + 10 * cores if cores >= 4 else _RESERVED_CPU_UNDER_FOUR_CORES
        reserved_memory = min((20 * self.max_pods + 50) * MIB, memory // 4) + 100 * MIB
        allocatable = Resources(1000 * cores - reserved_cpu, memory - reserved_memory, self.devices, self.max_pods)
        return allocatable.minus(_DAEMONS).minus(_SYSTEM_PODS, int(self.system))

    @property
    def disk(self) -> int:
        return int(free_gib(self.size.disk_gib) * GIB)
