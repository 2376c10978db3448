"""A node's rejection of a pod, which may have a cause that no report shows."""

from typing import NamedTuple

from moorage import Pod
from moorage_numa.demand import demand_of
from moorage_numa.tenant import REPORT
from moorage_numa.zones import Report

_REASONS = ("TopologyAffinityError", "SMTAlignmentError", "UnexpectedAdmissionError")


class Rejection(NamedTuple):
    shape: bytes
    reason: str
    placed_under: str | None
    """The version of the report against which the pod was placed."""


def rejection_of(pod: Pod) -> Rejection | None:
    reason = pod.status.get("reason") if pod.phase == "Failed" else None
    if reason in _REASONS and (demand := demand_of(pod)):
        return Rejection(demand.shape, reason, pod.annotations.get(REPORT))
    return None


def has_news(old: Report, new: Report) -> bool:
    """The fingerprint does not count, as the rejected pod itself may change it."""
    zones = [(report.layout, report.available, report.allocations) for report in (old, new)]
    return zones[0] != zones[1]
