"""The vCPU quota that the largest cluster needs."""

from collections import Counter
from collections.abc import Iterable

from .nodes import PoolPlan

# Azure's names for the two regional totals. Spot nodes count against the second alone.
REGIONAL = "cores"
SPOT = "lowPriorityCores"


def plan_quota(pools: Iterable[PoolPlan]) -> dict[str, int]:
    """By family and then in total, with each pool full and upgrading."""
    families: Counter[str] = Counter()
    spot = 0
    for pool in pools:
        vcpus = (pool.nodes.most + pool.surge_nodes) * pool.size.vcpus if pool.nodes.most else 0
        if pool.spot:
            spot += vcpus
        else:
            families[pool.size.family] += vcpus
    needs = {**dict(sorted(families.items())), REGIONAL: families.total(), SPOT: spot}
    return {name: vcpus for name, vcpus in needs.items() if vcpus}
