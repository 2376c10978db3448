"""The objects that declare gangs, in whichever APIs and versions the cluster serves."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from moorage import Group, Handle, Store
from moorage_gang.declarations import NATIVE, POD_GROUPS, WORKLOAD, PodGroup, Rules, parse_pod_group
from moorage_gang.native import (
    POD_GROUP_APIS,
    WORKLOAD_API,
    Workload,
    parse_native_pod_group,
    parse_workload,
)


class Watched:
    """One for the process. A change to what a gang needs has that gang tried again."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._stores: dict[str, list[Store[PodGroup]]] = {
            kind: [handle.watch(api, parse_pod_group)] for kind, api in POD_GROUPS.items()
        }
        self._stores[NATIVE] = [handle.watch(api, parse_native_pod_group) for api in POD_GROUP_APIS]
        self._workloads = handle.watch(WORKLOAD_API, parse_workload)
        self._groups_of_workload = handle.groups.index(_workload_of)
        self.subscribe(self._on_pod_group)
        self._workloads.subscribe(self._on_workload)

    def subscribe(self, on_change: Callable[[PodGroup | None, PodGroup | None], None]) -> None:
        for stores in self._stores.values():
            for store in stores:
                store.subscribe(on_change)

    def pod_group(self, kind: str, key: str) -> PodGroup | None:
        for store in self._stores.get(kind, ()):
            if declared := store.get(key):
                return declared
        return None

    def created(self, group: Group) -> float | None:
        if group.kind == WORKLOAD:
            workload = self._workloads.get(_workload_of(group)[0])
            return workload.created if workload else None
        declared = self.pod_group(group.kind, group.key)
        return declared.created if declared else None

    def rules(self, group: Group) -> Rules | str:
        """What the gang needs, or why it cannot start."""
        if group.kind == WORKLOAD:
            [key], entry = _workload_of(group), group.key.split("/")[2]
            name, workload = f"Workload {key}", self._workloads.get(key)
            if workload and entry not in workload.pod_groups:
                return f"{name} has no entry {entry!r} in spec.podGroups"
            rules = workload.pod_groups[entry] if workload else None
            stores: Sequence[Store[Any]] = [self._workloads]
        else:
            key, stores = group.key, self._stores[group.kind]
            name, declared = f"PodGroup {key}", self.pod_group(group.kind, key)
            rules = declared.rules if declared else None
        if rules:
            unsupported = rules.unsupported or _unlike_its_pods(rules, group)
            return f"{name} has {unsupported}, which cannot be enforced" if unsupported else rules
        for store in stores:
            if problem := store.malformed.get(key):
                return f"{name} is malformed: {problem}"
            if store.forbidden:
                return f"{name} cannot be read; apply moorage-gang's deploy/rbac.yaml"
        return f"{name} ({group.kind.partition('.')[2]}) not found"

    def _on_pod_group(self, old: PodGroup | None, new: PodGroup | None) -> None:
        if old and new and (old.uid, old.rules) == (new.uid, new.rules):
            return  # Only its status changed.
        if (declared := new or old) and (group := self._handle.groups.get(declared.id)):
            self._reconsider([group])

    def _on_workload(self, old: Workload | None, new: Workload | None) -> None:
        if workload := new or old:
            self._reconsider(list(self._groups_of_workload[workload.key]))

    def _reconsider(self, groups: Iterable[Group]) -> None:
        for group in groups:
            self._handle.regroup(group)
            self._handle.resort(group.pending)


def _workload_of(group: Group) -> list[str]:
    return ["/".join(group.key.split("/")[:2])] if group.kind == WORKLOAD else []


def _unlike_its_pods(rules: Rules, group: Group) -> str:
    """Members are queued and preempt by their own fields, which have to say what the group's do."""
    for pod in group.pending if rules.priority is not None or rules.never_preempts else ():
        if rules.priority not in (None, pod.priority):
            return f"spec.priority {rules.priority} for pods of another priority"
        if rules.never_preempts and pod.spec.get("preemptionPolicy") != "Never":
            return "spec.preemptionPolicy Never for pods of another policy"
    return ""
