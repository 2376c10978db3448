"""The `Cluster` protocol over objects in memory, with the API server's rules for writing them."""

from __future__ import annotations

import builtins
import itertools
import math
from collections import deque
from collections.abc import Callable, Mapping, Set
from typing import Any

from moorage.backend.clock import Clock
from moorage.backend.cluster import Event, Sink
from moorage.memory.admission import admit, came_from_a_cluster, default_fields
from moorage.memory.patches import merged
from moorage.memory.tables import Narrowed, Table, Tables, group_kind, is_built_in
from moorage.model.errors import ApiError
from moorage.model.objects import NAMESPACE, POD, Kind, Obj, format_time, key_of
from moorage.model.pod import is_finished
from moorage.model.pod_defaults import copy_of
from moorage.model.scope import EVERYTHING, Scope

_SET_BY_THE_SERVER = (
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
)


class _Follower:
    def __init__(self, put: Callable[[Obj], None], drop: Callable[[Obj], None]) -> None:
        self.put: Callable[..., None] = put
        self.drop: Callable[..., None] = drop

    def relisting(self) -> None:
        pass

    def listed(self, keys: Set[str], *, served: bool) -> None:
        pass

    def forbidden(self) -> None:
        pass


class MemoryCluster:
    """An API server with no controllers and no kubelets. It serves any kind, without a CRD.

    A change reaches every sink before the call that made it returns. What a caller passes in or
    gets back is its own to change. `events` and `bindings` keep what the scheduler wrote, and
    `termination_seconds` is how long a bound pod stays after a graceful deletion. With
    `runs_bound_pods`, a Binding also starts the pod, which spares every watch a second change.
    """

    live = False

    def __init__(self, clock: Clock) -> None:
        self.events: list[Event] = []
        self.bindings: list[tuple[str, str]] = []
        self.termination_seconds: float = 0
        self.runs_bound_pods = False
        self._clock = clock
        self._tables = Tables()
        self._pods, self._namespaces = self._tables.of(POD), self._tables.of(NAMESPACE)
        self._serials = itertools.count(1)
        self._bind_failures: deque[tuple[ApiError, bool]] = deque()
        self._ensure_namespace("default")

    # Setting the scene

    def apply(self, obj: Obj) -> Obj:
        """Create or replace an object as given, status included, and return it with its defaults.

        It keeps its UID, unless `obj` names another. An object that a cluster has admitted
        already is not admitted again. Raises ApiError if admission refuses it.
        """
        return copy_of(self.load(obj))

    def load(self, obj: Obj) -> Obj:
        """As `apply`, but return the stored object itself, which must not be changed."""
        return self.take(copy_of(obj))

    def take(self, obj: Obj) -> Obj:
        """As `load`, but with no copy: its metadata and its defaults are filled in in place."""
        table = self._tables[group_kind(obj)]
        obj = self._defaulted(table, obj, new=not came_from_a_cluster(obj))
        metadata = obj["metadata"]
        old = table.objects.get(key_of(obj))
        if old is None:
            return self._insert(table, obj)
        if (metadata.get("uid") or old["metadata"]["uid"]) != old["metadata"]["uid"]:
            self._tables.drop(table, old)
            return self._insert(table, obj)
        for field in ("uid", "creationTimestamp", "generation"):
            metadata[field] = metadata.get(field) or old["metadata"][field]
        return self._replace(table, old, obj)

    def remove(self, obj: Obj) -> None:
        """Take an object away at once, whatever its finalizers or grace period."""
        table, metadata = self._tables[group_kind(obj)], obj["metadata"]
        if stored := table.get(metadata["name"], metadata.get("namespace") or ""):
            self._tables.drop(table, stored)

    def set_status(self, obj: Obj, fields: Obj) -> None:
        """Set these fields of its status, unless the object is gone. They are not copied."""
        table = self._tables[group_kind(obj)]
        stored = table.objects.get(key_of(obj))
        if stored and stored["metadata"]["uid"] == obj["metadata"]["uid"]:
            before = stored.get("status") or {}
            if (status := before | fields) != before:
                self._tables.put(table, stored | {"status": status})

    def sort(self, kind: Kind, key: Callable[[Obj], int]) -> None:
        """Set the order in which a new watch hears of a kind's objects."""
        objects = self._tables.of(kind).objects
        for name in sorted(objects, key=lambda name: key(objects[name])):
            objects[name] = objects.pop(name)

    def find(self, kind: Kind | str, name: str, namespace: str = "") -> Obj | None:
        found = self.find_stored(kind, name, namespace)
        return found and copy_of(found)

    def find_stored(self, kind: Kind | str, name: str, namespace: str = "") -> Obj | None:
        """As `find`, but the stored object itself, which must not be changed."""
        for table in self._tables.named(kind):
            if found := table.get(name, namespace):
                return found
        return None

    def objects(self, kind: Kind | str) -> builtins.list[Obj]:
        return [
            copy_of(obj) for table in self._tables.named(kind) for obj in table.objects.values()
        ]

    def stored(self, kind: Kind) -> Mapping[str, Obj]:
        """A live view of a kind's objects by `key_of`. They must not be changed."""
        return self._tables.of(kind).objects

    def follow(
        self, kind: Kind, put: Callable[[Obj], None], drop: Callable[[Obj], None] = lambda _: None
    ) -> None:
        """Watch with plain functions, as a stand-in for a controller does."""
        self._tables.watch(kind, _Follower(put, drop))

    def fail_next_bind(self, error: ApiError | None = None, *, takes_effect: bool = False) -> None:
        """Make one more Binding fail. With `takes_effect`, only its reply is lost."""
        usual = ApiError(0 if takes_effect else 500, "injected failure")
        self._bind_failures.append((error or usual, takes_effect))

    def disconnect(self) -> None:
        """Drop every watch, as when a scheduler dies."""
        self._tables.disconnect()

    # The Cluster protocol

    def watch(self, kind: Kind, sink: Sink, scope: Scope = EVERYTHING, asker: str = "") -> None:
        """What a cluster would poll is simply kept current."""
        self.asked_for(kind)
        self._tables.watch(kind, sink if scope == EVERYTHING else Narrowed(sink, scope.matcher()))

    async def get(self, kind: Kind, name: str, namespace: str = "") -> Obj:
        return copy_of(self._existing(kind, name, namespace))

    async def list(
        self, kind: Kind, namespace: str = "", *, label_selector: str = ""
    ) -> builtins.list[Obj]:
        self.asked_for(kind)
        matches = Scope(namespace, label_selector=label_selector).matcher()
        return [copy_of(obj) for _, obj in sorted(self.stored(kind).items()) if matches(obj)]

    async def create(self, kind: Kind, obj: Obj) -> Obj:
        self.asked_for(kind)
        table = self._tables.of(kind)
        obj = {"apiVersion": kind.api_version, "kind": kind.name} | copy_of(obj)
        obj["metadata"] = _without(obj.get("metadata") or {}, *_SET_BY_THE_SERVER)
        if kind.name != "Node":
            obj.pop("status", None)
        obj = self._defaulted(table, obj, new=True)
        if key_of(obj) in table.objects:
            name = obj["metadata"]["name"]
            raise ApiError(409, f'{kind.plural} "{name}" already exists', "AlreadyExists")
        return copy_of(self._insert(table, obj))

    async def update(self, kind: Kind, obj: Obj, *, subresource: str = "") -> Obj:
        metadata = obj["metadata"]
        old = self._existing(kind, metadata["name"], metadata.get("namespace") or "")
        _check_uid(kind, old, metadata.get("uid"))
        return copy_of(self._write(kind, old, copy_of(obj), subresource))

    async def patch(
        self,
        kind: Kind,
        name: str,
        namespace: str = "",
        *,
        patch: Obj,
        subresource: str = "",
        strategic: bool = False,
    ) -> Obj:
        if strategic and not is_built_in(kind.group):
            message = "custom resources take no strategic merge patch"
            raise ApiError(415, message, "UnsupportedMediaType")
        old = self._existing(kind, name, namespace)
        new = merged(old, copy_of(patch), strategic=strategic)
        if subresource != "status":
            new = copy_of(new)  # Defaults are filled in in place, and it shares parts with `old`.
        if new["metadata"].get("uid") not in (None, "", old["metadata"]["uid"]):
            raise _invalid(old, "metadata.uid: field is immutable")
        return copy_of(self._write(kind, old, new, subresource))

    async def delete(
        self,
        kind: Kind,
        name: str,
        namespace: str = "",
        *,
        uid: str = "",
        grace_seconds: int | None = None,
    ) -> None:
        obj = self._existing(kind, name, namespace)
        _check_uid(kind, obj, uid)
        grace = _grace_period(obj, grace_seconds) if kind == POD else 0
        self._mark_deleted(self._tables.of(kind), obj, grace)
        if not grace:
            return

        def stop_containers() -> None:
            pod = self._pods.objects.get(key_of(obj))
            if pod and pod["metadata"]["uid"] == obj["metadata"]["uid"]:
                self._mark_deleted(self._pods, pod, 0)

        if not self.termination_seconds:
            stop_containers()
        elif math.isfinite(self.termination_seconds):
            self._clock.call_later(self.termination_seconds, stop_containers)

    async def bind(
        self, namespace: str, name: str, uid: str, node_name: str, annotations: Mapping[str, str]
    ) -> None:
        error, takes_effect = self._bind_failures.popleft() if self._bind_failures else (None, True)
        if takes_effect:
            self._bind(self._existing(POD, name, namespace), uid, node_name, annotations)
        if error:
            raise error

    def record(self, event: Event) -> None:
        self.events.append(event)

    def kubernetes_client(self) -> Any:
        return None

    # The rules

    def asked_for(self, kind: Kind) -> None:
        """Called before each request, so that a subclass can load the kind only then."""

    def _existing(self, kind: Kind, name: str, namespace: str) -> Obj:
        self.asked_for(kind)
        found = self._tables.of(kind).get(name, namespace)
        if found is None:
            details = {"name": name, "kind": kind.plural}
            raise ApiError(404, f'{kind.plural} "{name}" not found', "NotFound", details)
        return found

    def _defaulted(self, table: Table, obj: Obj, *, new: bool) -> Obj:
        metadata = obj["metadata"] = table.scoped(obj["metadata"])
        metadata.pop("managedFields", None)
        if not metadata.get("name"):
            if not metadata.get("generateName"):
                raise _invalid(obj, "metadata.name: name or generateName is required")
            metadata["name"] = f"{metadata['generateName']}{next(self._serials):05}"
        try:
            default_fields(obj)
            if new:
                admit(obj, self._tables)
        except ValueError as error:
            raise _invalid(obj, str(error)) from error
        return obj

    def _ensure_namespace(self, name: str) -> None:
        if name not in self._namespaces.objects:
            self.load({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})

    def _insert(self, table: Table, obj: Obj) -> Obj:
        metadata = obj["metadata"]
        if namespace := metadata.get("namespace"):
            self._ensure_namespace(namespace)
        if not metadata.get("uid"):
            metadata["uid"] = f"00000000-0000-4000-8000-{next(self._serials):012x}"
        if not metadata.get("creationTimestamp"):
            metadata["creationTimestamp"] = format_time(self._clock.now())
        metadata["generation"] = metadata.get("generation") or 1
        return self._tables.put(table, obj)

    def _write(self, kind: Kind, old: Obj, new: Obj, subresource: str) -> Obj:
        table, before = self._tables.of(kind), old["metadata"]
        if new["metadata"].get("resourceVersion") not in (None, "", before["resourceVersion"]):
            advice = "please apply your changes to the latest version and try again"
            raise _conflict(kind.plural, old, f"the object has been modified; {advice}")
        if subresource == "status":
            status = new.get("status") or {}
            same = status == old.get("status")
            return old if same else self._tables.put(table, old | {"status": status})
        if subresource and (kind, subresource) != (POD, "resize"):
            raise ApiError(404, f"{kind.plural}/{subresource} is not served", "NotFound")
        given = _without(new["metadata"], *_SET_BY_THE_SERVER)
        new = {"apiVersion": old["apiVersion"], "kind": old["kind"]} | _without(new, "status")
        new["metadata"] = given | {f: before[f] for f in _SET_BY_THE_SERVER if f in before}
        if "status" in old:
            new["status"] = copy_of(old["status"] or {})
        new = self._defaulted(table, new, new=False)
        if kind == POD and new["spec"].get("nodeName") != old["spec"].get("nodeName"):
            raise _invalid(old, "spec.nodeName: only a Binding may set it")
        deleted = before.get("deletionTimestamp") and not before.get("deletionGracePeriodSeconds")
        if deleted and not given.get("finalizers"):
            return self._tables.drop(table, new)
        return self._replace(table, old, new)

    def _replace(self, table: Table, old: Obj, new: Obj) -> Obj:
        before = old["metadata"]
        metadata = new["metadata"] | {"resourceVersion": before["resourceVersion"]}
        if _without(new, "metadata", "status") != _without(old, "metadata", "status"):
            metadata["generation"] = before["generation"] + 1
        new = new | {"metadata": metadata}
        return old if new == old else self._tables.put(table, new)

    def _mark_deleted(self, table: Table, obj: Obj, grace: int) -> None:
        metadata = obj["metadata"]
        if not grace and not metadata.get("finalizers"):
            self._tables.drop(table, obj)
        elif grace < metadata.get("deletionGracePeriodSeconds", math.inf):
            marks = {
                "deletionTimestamp": format_time(self._clock.now() + grace),
                "deletionGracePeriodSeconds": grace,
                "generation": metadata["generation"] + ("deletionTimestamp" not in metadata),
            }
            self._tables.put(table, obj | {"metadata": metadata | marks})

    def _bind(self, pod: Obj, uid: str, node_name: str, annotations: Mapping[str, str]) -> None:
        _check_uid(POD, pod, uid)
        metadata, spec, status = pod["metadata"], pod["spec"], pod.get("status") or {}
        refusal = None
        if metadata.get("deletionTimestamp"):
            refusal = "is being deleted, cannot be assigned to a host"
        elif spec.get("nodeName"):
            refusal = f'is already assigned to node "{spec["nodeName"]}"'
        elif spec.get("schedulingGates"):
            refusal = "has non-empty .spec.schedulingGates"
        if refusal:
            raise _conflict("pods/binding", pod, f"pod {metadata['name']} {refusal}")
        if annotations:
            metadata = merged(metadata, {"annotations": dict(annotations)})
        scheduled = {
            "type": "PodScheduled",
            "status": "True",
            "lastTransitionTime": format_time(self._clock.now()),
        }
        others = [c for c in status.get("conditions") or () if c["type"] != "PodScheduled"]
        if self.runs_bound_pods:
            status = status | {"phase": "Running", "startTime": scheduled["lastTransitionTime"]}
        changes = {
            "metadata": metadata,
            "spec": spec | {"nodeName": node_name},
            "status": status | {"conditions": [*others, scheduled]},
        }
        self.bindings.append((key_of(pod), node_name))
        self._tables.put(self._pods, pod | changes)


def _without(obj: Obj, *fields: str) -> Obj:
    return {field: value for field, value in obj.items() if field not in fields}


def _grace_period(pod: Obj, asked: int | None) -> int:
    """Only a pod that a kubelet has to stop is deleted gracefully."""
    if is_finished(pod) or not pod["spec"].get("nodeName"):
        return 0
    grace: int = pod["spec"]["terminationGracePeriodSeconds"] if asked is None else asked
    return grace


def _check_uid(kind: Kind, obj: Obj, uid: str | None) -> None:
    if uid and uid != (actual := obj["metadata"]["uid"]):
        why = f"Precondition failed: UID in precondition: {uid}, UID in object meta: {actual}"
        raise _conflict(kind.plural, obj, why)


def _conflict(resource: str, obj: Obj, why: str) -> ApiError:
    message = f'Operation cannot be fulfilled on {resource} "{obj["metadata"]["name"]}": {why}'
    return ApiError(409, message, "Conflict")


def _invalid(obj: Obj, why: str) -> ApiError:
    name = obj["metadata"].get("name", "")
    message = f'{obj["kind"]} "{name}" is invalid: {why}'
    return ApiError(422, message, "Invalid", {"causes": [{"message": why}]})
