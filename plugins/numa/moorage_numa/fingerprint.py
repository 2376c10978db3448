"""Works out which pods a NodeResourceTopology counts, from its fingerprint."""

import struct
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from xxhash import xxh64_hexdigest, xxh64_intdigest

from moorage import Pod
from moorage_numa.demand import Demand, demand_of
from moorage_numa.rejections import Rejection, rejection_of
from moorage_numa.zones import Layout, Report

_PREFIX = "pfp0v001"
# How many of a node's newest pods a report may lag behind and still be recognised.
_MAX_LAG = 32


class Resident(NamedTuple):
    """A pod that the API server has on a node, finished or not."""

    uid: str
    digest: int
    phase: str
    finished: bool
    start_time: str
    demand: Demand | None
    rejection: Rejection | None

    @classmethod
    def of(cls, pod: Pod) -> "Resident":
        digest = xxh64_intdigest(pod.name.encode(), seed=xxh64_intdigest(pod.namespace.encode()))
        demand, rejection = demand_of(pod), rejection_of(pod)
        return cls(pod.uid, digest, pod.phase, pod.finished, pod.start_time, demand, rejection)


def pods_counted_by(report: Report, residents: Collection[Resident]) -> frozenset[str] | None:
    """The UIDs behind the report's fingerprint, or None if no likely set of pods has it.

    Agents differ in whether they count finished pods and pods with nothing set aside. Every
    combination is tried, since a match proves itself.
    """
    oldest_first = sorted(residents, key=lambda pod: (pod.phase == "Pending", pod.start_time))
    exclusive = [pod for pod in oldest_first if _has_exclusive(pod.demand, report.layout)]
    for pods in [oldest_first, exclusive] if exclusive != oldest_first else [oldest_first]:
        finished = [pod for pod in pods if pod.finished]
        for alive in _as_they_may_have_been([pod for pod in pods if not pod.finished]):
            for counted in [alive, alive + finished] if finished else [alive]:
                if _fingerprint(counted) == report.fingerprint:
                    return frozenset(pod.uid for pod in counted)
    return None


def _as_they_may_have_been(oldest_first: list[Resident]) -> Iterator[list[Resident]]:
    """All of the pods; then without the newest few; then without any one of those."""
    yield oldest_first
    newest = range(len(oldest_first))[::-1][:_MAX_LAG]
    for at in newest:
        yield oldest_first[:at]
    for at in newest[1:]:
        yield oldest_first[:at] + oldest_first[at + 1 :]


def _has_exclusive(demand: Demand | None, layout: Layout) -> bool:
    return demand is not None and not all(map(layout.listed.isdisjoint, demand.set_aside))


def _fingerprint(pods: Iterable[Resident]) -> str:
    digests = sorted([pod.digest for pod in pods])
    return _PREFIX + xxh64_hexdigest(struct.pack(f"<{len(digests)}Q", *digests))
