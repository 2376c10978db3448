"""What differs between two versions of a node or a pod, as far as queueing cares."""

from collections.abc import Mapping
from typing import Any

from moorage.model.node import NodeInfo
from moorage.model.pod import Pod, annotations_differ
from moorage.plugin.triggers import Change

NO_CHANGE = Change(0)

_FINER_SPEC_FIELDS = ("tolerations", "schedulingGates")
# The first two have changes of their own; the others move with every write, ours included.
_IGNORED_METADATA = ("labels", "annotations", "resourceVersion", "generation", "managedFields")


def presence_change(old: object, new: object, update: Change) -> Change:
    return Change.ADD if old is None else Change.DELETE if new is None else update


def node_change(old: NodeInfo, new: NodeInfo) -> Change:
    return _union(
        (Change.LABELS, old.labels != new.labels),
        (Change.ANNOTATIONS, old.annotations != new.annotations),
        (Change.ALLOCATABLE, old.allocatable != new.allocatable),
        (Change.TAINTS, (old.taints, old.unschedulable) != (new.taints, new.unschedulable)),
        (Change.CONDITIONS, _conditions(old) != _conditions(new)),
        (Change.OTHER, _differ(old.spec, new.spec, ("taints", "unschedulable"))),
        (Change.OTHER, old.status.get("declaredFeatures") != new.status.get("declaredFeatures")),
    )


def placed_pod_change(old: Pod, new: Pod) -> Change:
    return _union(
        (Change.LABELS, old.labels != new.labels),
        (Change.SCALE_DOWN, _shrank(old, new)),
        (Change.ANNOTATIONS, annotations_differ(old, new)),
        (Change.PHASE, old.phase != new.phase),
        (Change.OTHER, old.terminating != new.terminating),
    )


def pending_pod_change(old: Pod, new: Pod) -> Change:
    before, after = old.spec, new.spec
    claims = "resourceClaimStatuses"
    return _union(
        (Change.LABELS, old.labels != new.labels),
        (Change.ANNOTATIONS, old.annotations != new.annotations),
        (Change.SCALE_DOWN, _shrank(old, new)),
        (Change.TOLERATIONS, before.get("tolerations") != after.get("tolerations")),
        (Change.GATES, before.get("schedulingGates") != after.get("schedulingGates")),
        (Change.CLAIMS, old.status.get(claims) != new.status.get(claims)),
        (Change.OTHER, _differ(before, after, _FINER_SPEC_FIELDS)),
        (Change.OTHER, _differ(old.metadata, new.metadata, _IGNORED_METADATA)),
    )


def _union(*changes: tuple[Change, bool]) -> Change:
    union = NO_CHANGE
    for change, happened in changes:
        if happened:
            union |= change
    return union


def _conditions(node: NodeInfo) -> dict[str, str]:
    return {c.get("type"): c.get("status") for c in node.status.get("conditions") or ()}


def _shrank(old: Pod, new: Pod) -> bool:
    return old.requests != new.requests and any(
        new.requests.get(name, 0) < amount for name, amount in old.requests.items()
    )


def _differ(old: Mapping[str, Any], new: Mapping[str, Any], ignored: tuple[str, ...]) -> bool:
    if old == new:
        return False
    return any(old.get(key) != new.get(key) for key in {*old, *new} if key not in ignored)
