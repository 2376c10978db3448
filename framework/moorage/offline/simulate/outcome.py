"""The result of a simulation."""

from collections import defaultdict
from dataclasses import asdict, dataclass
from typing import NamedTuple

from moorage.model.objects import Obj
from moorage.offline.probes import Failures, TimeSpent
from moorage.offline.simulate.job_figures import JobFigures, Spread
from moorage.offline.simulate.lives import Life
from moorage.offline.simulate.usage import Usage


class Pending(NamedTuple):
    """`reasons` are the message's causes, without the number of nodes for each."""

    pod: str
    message: str
    reasons: tuple[str, ...] = ()


class Victim(NamedTuple):
    pod: str
    node: str
    preemptor: str


class Placeholder(NamedTuple):
    """Room that a plugin holds on `node` or, with a `message` instead, could not get."""

    name: str
    node: str | None
    message: str | None = None


class WarningEvent(NamedTuple):
    regarding: str
    reason: str
    message: str


@dataclass(frozen=True)
class Outcome:
    """`bound` has the pods that this run bound and did not evict again, in order."""

    bound: list[Life]
    pending: list[Pending]
    preempted: list[Victim]
    placements: list[Life]
    placeholders: list[Placeholder]
    warnings: list[WarningEvent]
    usage: Usage
    jobs: JobFigures
    replay: bool
    interrupted: bool
    notes: list[str]
    failures: list[Failures]
    time_spent: TimeSpent | None

    def causes(self) -> list[tuple[tuple[str, ...], list[Pending]]]:
        """Pending pods by their reasons, whatever the number of nodes for each; most first."""
        groups = defaultdict(list)
        for pending in self.pending:
            groups[pending.reasons or (pending.message,)].append(pending)
        return sorted(groups.items(), key=lambda group: -len(group[1]))

    def summary(self) -> Obj:
        usage = self.usage
        pod_waits = Spread.of([life.waited for life in self.placements if life.queued])
        return {
            "bound": len(self.bound),
            "pending": len(self.pending),
            "preempted": len(self.preempted),
            "errors": sum(each.count for each in self.failures),
            "nodes": usage.node_count,
            "nodesInUse": sum(node.requested["pods"] > 0 for node in usage.nodes),
            "seconds": usage.seconds,
            "busiestAt": usage.busiest.seconds,
            "utilisation": usage.utilisation,
            "used": usage.used,
            "held": usage.held,
            "waitSeconds": pod_waits.figures(),
            "gpus": {name: gpus._asdict() for name, gpus in usage.gpus.items()},
        } | self.jobs.summary()

    def as_json(self) -> Obj:
        return {
            "bound": [
                {"pod": bound.pod.key, "node": bound.pod.node_name}
                | ({"arrivedAt": bound.arrived, "boundAt": bound.bound} if self.replay else {})
                for bound in self.bound
            ],
            "pending": [{"pod": each.pod, "message": each.message} for each in self.pending],
            "preempted": [victim.pod for victim in self.preempted],
            "placements": [
                {
                    "pod": stay.pod.key,
                    "job": stay.job.key,
                    "node": stay.pod.node_name,
                    "boundAt": stay.bound,
                    "endedAt": stay.ended,
                    "end": stay.end,
                }
                for stay in self.placements
            ],
            "jobs": [job.as_json() for job in self.jobs.all],
            "placeholders": [placeholder._asdict() for placeholder in self.placeholders],
            "warnings": [warning._asdict() for warning in self.warnings],
            "errors": [each.as_json() for each in self.failures],
            "interrupted": self.interrupted,
            "summary": self.summary(),
        } | ({"timings": asdict(self.time_spent)} if self.time_spent else {})
