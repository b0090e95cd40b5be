"""The pools, and Azure's rules for them."""

from . import names
from .catalogue import ZONED_REGIONS, sizes
from .findings import Findings, Key, listing
from .nodes import PoolPlan
from .parse import Stack
from .spec.cluster import Pool

MOST_NODES = 1000
MOST_POOLS = 100


def plan_pools(stack: Stack, findings: Findings) -> dict[str, PoolPlan | None]:
    """By name, with the system pool among them. A pool at fault is None."""
    pools: dict[str, PoolPlan | None] = {names.SYSTEM_POOL: _system_pool(stack, findings)}
    if len(stack.pools) >= MOST_POOLS:
        message = f"There are {len(stack.pools)} pools. AKS takes {MOST_POOLS - 1} beside the system pool; merge some."
        findings.error("pool-nodes", ("pools",), message)
    for name, spec in stack.pools.items():
        key = ("pools", name)
        if name == names.SYSTEM_POOL:
            message = "`system` is the pool that gpuyard:cluster's `systemPool` sets. Give this one another name."
            findings.error("bad-name", key, message)
            continue
        pool = spec and _user_pool(name, spec, stack.location, findings)
        pools[name] = None if key in stack.doubtful else pool
    return pools


def _check_most(pool: PoolPlan, key: Key, findings: Findings) -> None:
    if pool.nodes.most > MOST_NODES:
        message = f"`{pool.nodes}` is past AKS's {MOST_NODES} nodes a pool. Lower it, or use several pools."
        findings.error("pool-nodes", (*key, "nodes"), message)


def _system_pool(stack: Stack, findings: Findings) -> PoolPlan:
    spec, key = stack.cluster.system_pool, ("cluster", "systemPool")
    pool = PoolPlan(names.SYSTEM_POOL, names.SYSTEM_POOL, spec.size, spec.nodes)
    if spec.spot:
        message = "AKS does not allow a spot system pool. Remove `spot`, and set it on a pool in gpuyard:pools."
        findings.error("system-pool", (*key, "spot"), message)
    if spec.size.gpu:
        message = f"{spec.size.name} would bill for a GPU all month to run DNS. Write Standard_D4ds_v5."
        findings.error("system-pool", (*key, "size"), message)
    elif spec.size.vcpus < 4:
        message = f"{spec.size.name} has {spec.size.vcpus} vCPUs, and AKS asks for 4 here. Write Standard_D4ds_v5."
        findings.error("system-pool", (*key, "size"), message)
    if spec.nodes.least < 1:
        message = f"`{spec.nodes}` lets the system pool go to zero, which AKS refuses. Write `2..3`."
        findings.error("system-pool", (*key, "nodes"), message)
    elif spec.nodes.least < 2:
        message = f"With `{spec.nodes}`, DNS stops whenever the one node does. AKS asks for two: write `2..3`."
        findings.warning("system-pool", (*key, "nodes"), message)
    _check_most(pool, key, findings)
    return pool


def _user_pool(name: str, spec: Pool, location: str, findings: Findings) -> PoolPlan | None:
    key, size, zones = ("pools", name), spec.size, tuple(sorted(set(spec.zones)))
    azure_name = names.azure_pool(name, [size.name, spec.spot, zones, spec.mig])
    pool = PoolPlan(name, azure_name, size, spec.nodes, spec.spot, zones, spec.time_slices, spec.mig)
    _check_most(pool, key, findings)
    if zones and location and location not in ZONED_REGIONS:
        findings.error("zones", (*key, "zones"), f"{location} has no availability zones. Remove `zones`.")
    return pool if _check_sharing(pool, key, findings) else None


def _check_sharing(pool: PoolPlan, key: Key, findings: Findings) -> bool:
    gpu = pool.size.gpu
    if pool.mig and not (gpu and gpu.mig):
        able = listing(sorted({s.gpu.name.split()[0] for s in sizes().values() if s.gpu and s.gpu.mig}))
        instead = ", or write `timeSlices` to share this GPU" if gpu else ""
        message = f"{pool.size.name} has no MIG: only {able} do. Write `size: Standard_NC24ads_A100_v4`{instead}."
        findings.error("gpu-sharing", (*key, "mig"), message)
        return False
    if pool.time_slices > 1 and not gpu:
        findings.error("gpu-sharing", (*key, "timeSlices"), f"{pool.size.name} has no GPU to slice. Remove this.")
        return False
    if pool.devices > pool.room.pods:
        most = pool.room.pods * pool.time_slices // pool.devices
        message = f"That makes {pool.devices} slices, and a node runs {pool.room.pods} pods. Write {most} or fewer."
        findings.error("gpu-sharing", (*key, "timeSlices"), message)
        return False
    if pool.devices > pool.size.gpus and pool.nodes.least == 0 and pool.nodes.most > 1:
        findings.warning(
            "shared-from-zero",
            (*key, "nodes"),
            f"From zero the autoscaler may count GPUs and not {pool.device_noun}s, and start a node for each pod "
            f"until it sees that they fit on one. Write `1..{pool.nodes.most}` to avoid that.",
        )
    return True
