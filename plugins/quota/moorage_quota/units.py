"""What starts and is reclaimed as one: a pod, a group's quorum, or a member above it."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from moorage import Group, Handle, Pod, Quorum, parse_resources
from moorage_quota.queues import KOORDINATOR

Amounts = Mapping[str, int]
JobKey = Group | str
"""A group, or the UID of a pod that is in none."""

_LENT = "scheduling.moorage.dev/lent"
_PREEMPTABLE = "volcano.sh/preemptable"


def amounts_of(pod: Pod) -> Amounts:
    """Its requests, one of `pods`, and what a Reservation's hold has lent."""
    return pod.derived(_amounts)


def total(pods: Iterable[Pod]) -> Counter[str]:
    amounts: Counter[str] = Counter()
    for pod in pods:
        add(amounts, amounts_of(pod))
    return amounts


def add(to: Counter[str], amounts: Amounts, sign: int = 1) -> None:
    """Counter's own `update` takes several times as long."""
    for name, amount in amounts.items():
        to[name] = to.get(name, 0) + sign * amount


def at_least(amounts: Amounts, floor: Amounts) -> dict[str, int]:
    return {**amounts, **{name: n for name, n in floor.items() if n > amounts.get(name, 0)}}


def quorum_of(group: Group | None) -> Quorum | None:
    quorum = group.quorum if group else None
    return quorum if isinstance(quorum, Quorum) else None


def waiting_group(handle: Handle, pod: Pod) -> Group | None:
    """The group with which a pending pod has to start, if it cannot go alone."""
    group = handle.group_of(pod)
    return group if group and group.shortfall() else None


def needed(group: Group, pods: Sequence[Pod], present: Iterable[Pod] = ()) -> list[Pod]:
    """The first of `pods` that make a quorum with those `present`, or all that help."""
    quorum = quorum_of(group)
    if quorum is None:
        return list(pods)
    counts = Counter(map(group.task_of, present)) + Counter(quorum.done)
    taken, rest = [], []
    for pod in pods:
        task = group.task_of(pod)
        if counts[task] < quorum.min_per_task.get(task, 0):
            counts[task] += 1
            taken.append(pod)
        else:
            rest.append(pod)
    return taken + rest[: max(quorum.min_members - counts.total(), 0)]


def still_needed(group: Group, *, largest: bool = False) -> list[Pod]:
    """The smallest, or the largest, of the pending members that would start the group."""
    by_size = sorted(group.pending, key=lambda pod: pod.size, reverse=largest)
    return needed(group, by_size, group.placed)


def may_go(pod: Pod) -> bool:
    """Work that cannot be evicted gets the guarantee first, so that the rest can be reclaimed."""
    labels = pod.labels
    refusals = labels.get(_PREEMPTABLE), labels.get(KOORDINATOR + "preemptible")
    opts_out = "false" in refusals or pod.annotations.get(_PREEMPTABLE) == "false"
    return not (opts_out or pod.static or pod.is_hold)


def _amounts(pod: Pod) -> Amounts:
    amounts = {name: amount for name, amount in pod.requests.items() if amount} | {"pods": 1}
    if pod.is_hold and (lent := pod.annotations.get(_LENT)):
        with suppress(ValueError, AttributeError):  # Anyone can write an annotation.
            for name, amount in parse_resources(json.loads(lent)).items():
                amounts[name] = amounts.get(name, 0) + max(amount, 0)
    return amounts
