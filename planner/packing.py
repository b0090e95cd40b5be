"""Packs pods onto a pool's nodes the way that the scheduler and the autoscaler will.

Our pods prefer the node that has the most of our pods, and the autoscaler adds a node only for a pod that fits on
none. That is first fit, once the large pods go first.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from .nodes import Resources

Pods = tuple[Resources, int]
"""A pod's requests, and how many such pods."""


def weight(pod: Resources, room: Resources) -> tuple[float, Resources]:
    """Orders pods by the largest part of a node that they take."""
    return max(need / has for need, has in zip(pod, room, strict=True) if has), pod


@dataclass(frozen=True)
class Packing:
    room: Resources
    free: tuple[tuple[Resources, int], ...] = ()
    """What is left on the nodes in use, and how many nodes are like that. So the time does not grow with nodes."""

    @property
    def nodes(self) -> int:
        return sum(number for _, number in self.free)

    def adding(self, groups: Iterable[Pods]) -> "Packing":
        free = dict(self.free)
        for pod, wanted in sorted(groups, key=lambda group: weight(group[0], self.room), reverse=True):
            fullest_first = sorted(free.items(), key=lambda nodes: nodes[0].pods)
            for left, nodes in [*fullest_first, (self.room, wanted)]:
                if not wanted:
                    break
                if not (each := pod.times_into(left)):
                    continue
                filled = min(nodes, wanted // each)
                rest = wanted - filled * each if filled < nodes else 0
                for pods, number in [(each, filled), (rest, min(rest, 1))]:
                    if number:
                        after = left.minus(pod, pods)
                        free[after] = free.get(after, 0) + number
                        wanted -= pods * number
                        if left in free:
                            free[left] -= number
            free = {left: nodes for left, nodes in free.items() if nodes}
        return Packing(self.room, tuple(free.items()))


def fits_in_any_order(groups: Sequence[Pods], room: Resources, nodes: int) -> bool:
    """True only where no order of arrival could leave a pod without a node."""
    shapes = {pod for pod, number in groups if number}
    total = [sum(pod[kind] * number for pod, number in groups) for kind in range(len(room))]

    def nodes_closed_to(pod: Resources) -> int:
        return sum((used - need) // (has - need + 1) for used, need, has in zip(total, pod, room, strict=True) if need)

    return len(shapes) < 2 or total[-1] <= nodes or all(nodes_closed_to(pod) < nodes for pod in shapes)
