"""A gang divided into parts that each keep to a domain: pod sets, sub-groups and slices."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import or_
from typing import TypeVar

from moorage import Pod
from moorage_gang.annotations import index_of, set_of, wish_of
from moorage_gang.topology.tree import natural
from moorage_gang.wishes import ANYWHERE, Levels, Slices, SubGroups, Wish

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")

_NO_WISH = Wish()


@dataclass(eq=False)
class Part:
    """`pods` are in the order of their ranks. If there are `parts`, each pod is in one of them."""

    pods: list[Pod]
    levels: Levels = ANYWHERE
    parts: list[Part] = field(default_factory=list)
    size: int = 0
    """For a slice or a sub-group, how many must be there for it to start."""
    name: str = ""
    policy: SubGroups | None = None

    @cached_property
    def _part_of(self) -> dict[str, Part]:
        return {pod.uid: part for part in self.parts for pod in part.pods}

    def down_to(self, pod: Pod) -> Iterator[Part]:
        """This part, and those within it that have the pod."""
        yield self
        if part := self._part_of.get(pod.uid):
            yield from part.down_to(pod)

    def walk(self) -> Iterator[Part]:
        yield self
        for part in self.parts:
            yield from part.walk()


class Divider:
    """`members` include those that have succeeded, since they keep their ranks.

    `size` is the gang's, or 0 if more may come. `domain_of` gives a placed pod's domain.
    """

    def __init__(
        self, members: Sequence[Pod], size: int, domain_of: Callable[[Pod, Levels], int | None]
    ) -> None:
        self._members = sorted(members, key=lambda pod: pod.derived(_order))
        self._is_complete, self._may_grow = len(members) == size, not size
        self._domain_of = domain_of

    def divide(self, levels: Levels, policies: Sequence[SubGroups]) -> Part:
        pods = self._members
        wishes = {_wish(pod) for pod in pods}
        levels = reduce(or_, [wish.of_gang for wish in wishes], levels)
        if policies:
            # A pod set may span sub-groups, and so it can only be kept together with the rest.
            levels = reduce(or_, [wish.of_set for wish in wishes], levels)
            return _part(pods, levels, self._sub_groups(pods, policies))
        sets = []
        for own in grouped(pods, _set_group).values():
            wanted = reduce(or_, {_wish(pod).of_set for pod in own})
            sets.append(_part(own, wanted, self._sliced(own)))
        if len(sets) == 1:
            return _part(pods, levels | sets[0].levels, sets[0].parts)
        if all(part.levels.named for part in sets):
            levels |= Levels(preferred=frozenset.intersection(*(p.levels.named for p in sets)))
        return _part(pods, levels, sets)

    def _sub_groups(self, pods: list[Pod], policies: Sequence[SubGroups]) -> list[Part]:
        def sub_group(pod: Pod) -> tuple[SubGroups | None, tuple[str, ...]]:
            for policy in policies:
                if policy.selector.matches(pod.labels) and pod.labels.keys() >= {*policy.keys}:
                    return policy, tuple(pod.labels[key] for key in policy.keys)
            return None, ()

        parts = []
        by_values = grouped(pods, sub_group).items()
        for (policy, values), own in sorted(
            by_values, key=lambda each: natural("/".join(each[0][1]))
        ):
            part = _part(own, policy.levels if policy else ANYWHERE, self._sliced(own))
            if policy:
                part.size, part.policy = policy.size - len(own) + len(part.pods), policy
                part.name = f"sub-group {'/'.join([policy.name, *values])}"
            parts.append(part)
        return parts

    def _sliced(self, pods: list[Pod]) -> list[Part]:
        if not any(_wish(pod).slices for pod in pods):
            return []
        parts = []
        for (_, layers), own in grouped(pods, lambda pod: (set_of(pod), _wish(pod).slices)).items():
            parts += self._slices(own, layers, self._ranks(own, layers)) if layers else [_part(own)]
        return parts

    def _ranks(self, pods: list[Pod], layers: Sequence[Slices]) -> dict[Pod, int] | None:
        indexes = {pod: index for pod in pods if (index := pod.derived(index_of))}
        if not layers or len(set(indexes.values())) < len(pods):
            return None
        per_job = max(index for _, index in indexes.values()) + 1
        if self._may_grow:  # A Job's later pods must not move the next Job's to other slices.
            per_job += -per_job % layers[0].size
        return {pod: job * per_job + index for pod, (job, index) in indexes.items()}

    def _slices(
        self, pods: list[Pod], layers: Sequence[Slices], ranks: dict[Pod, int] | None
    ) -> list[Part]:
        (size, levels), parts = layers[0], []
        if ranks:
            runs = list(grouped(pods, lambda pod: ranks[pod] // size).values())
        else:
            runs = self._by_domain([pod for pod in pods if not pod.finished], layers[0])
        for own in runs:
            part = _part(own, levels, self._slices(own, layers[1:], ranks) if layers[1:] else [])
            may_be_short = self._is_complete and own is runs[-1]
            part.size = len(part.pods) + (0 if may_be_short else size - len(own))
            part.name = f"the slice of pod {own[0].name}"
            parts.append(part)
        return parts

    def _by_domain(self, pods: list[Pod], layer: Slices) -> list[list[Pod]]:
        """With no ranks, placed pods that share a domain share slices, and the rest fill gaps."""
        placed = grouped(pods, lambda pod: self._domain_of(pod, layer.levels))
        pending, size = placed.pop(None, []), layer.size
        runs = [run for own in placed.values() for run in _runs(own, size)]
        for run in runs:
            gap = size - len(run)
            run += pending[:gap]
            del pending[:gap]
        return sorted(runs + _runs(pending, size), key=len, reverse=True)


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _part(pods: list[Pod], levels: Levels = ANYWHERE, parts: Iterable[Part] = ()) -> Part:
    return Part([pod for pod in pods if not pod.finished], levels, list(parts))


def _runs(pods: list[Pod], size: int) -> list[list[Pod]]:
    return [pods[at : at + size] for at in range(0, len(pods), size)]


def _wish(pod: Pod) -> Wish:
    wish = pod.derived(wish_of)
    return wish if isinstance(wish, Wish) else _NO_WISH


def _set_group(pod: Pod) -> tuple[bool, str] | None:
    wish = _wish(pod)
    if not wish.of_set.named:
        return None
    return bool(wish.set_group), wish.set_group or set_of(pod)


def _order(pod: Pod) -> tuple[object, ...]:
    return set_of(pod), pod.derived(index_of) or (), natural(pod.name)
