"""A placed pod that may take room in zones, and the record of it that survives a restart."""

import re
from dataclasses import dataclass

from moorage import Placement, Pod
from moorage_numa.demand import ZONES, Demand
from moorage_numa.fitting import Share
from moorage_numa.plans import Rules

REPORT = "scheduling.moorage.dev/numa-report"

_ZONE_LIST = re.compile(r"[0-9]{1,4}(,[0-9]{1,4})*")


@dataclass(slots=True, eq=False)
class Tenant:
    placement: Placement
    demand: Demand
    rules: Rules
    created: str = ""
    zones: tuple[int, ...] = ()
    """Where it was first predicted to go."""
    share: Share | None = None
    """What it was predicted to have there. Only `zones` survives a restart."""
    reported: bool = False
    """The report counts it, so it is not charged."""
    refundable: bool = False
    """The current report is sure to count it, so its room is known to be free once it goes."""
    leaving: bool = False
    placed_under: str | None = None
    """The version of a report that is known to be older than this placement."""
    started_at: float | None = None
    started_under: str | None = None
    found_running: bool = False
    has_namesake: bool = False
    """A pod of this name has just left the node, and a fingerprint cannot tell the two apart."""

    @classmethod
    def of(cls, placement: Placement, demand: Demand, rules: Rules) -> "Tenant":
        pod = placement.pod
        created = pod.metadata.get("creationTimestamp") or ""
        tenant = cls(placement, demand, rules, created)
        tenant.leaving = is_leaving(pod)
        # Before its Binding, a pod can only have these from its author.
        if not placement.assumed:
            tenant.placed_under = pod.annotations.get(REPORT)
            tenant.zones = recorded_zones(pod)
        return tenant

    @property
    def pod(self) -> Pod:
        return self.placement.pod

    @property
    def is_starting(self) -> bool:
        """Whether its init containers may have yet to end."""
        return self.pod.phase == "Pending"

    def assign(self, share: Share | None) -> None:
        self.zones, self.share = share.zones if share else (), share

    def record(self) -> dict[str, str]:
        """The annotations from which `of` restores this tenant."""
        record = {ZONES: ",".join(map(str, self.zones))} if self.zones else {}
        if record and self.placed_under and not self.pod.placeholder:
            record[REPORT] = self.placed_under
        return record


def recorded_zones(pod: Pod) -> tuple[int, ...]:
    recorded = str(pod.annotations.get(ZONES, ""))
    return tuple(map(int, recorded.split(","))) if _ZONE_LIST.fullmatch(recorded) else ()


def is_leaving(pod: Pod) -> bool:
    return pod.terminating or any(
        condition.get("type") == "DisruptionTarget" and condition.get("status") == "True"
        for condition in pod.status.get("conditions") or ()
    )
