"""Whom the default constraints spread a pod among: the pods of its Services and its controller."""

from typing import Any, NamedTuple

from moorage import Handle, Kind, Obj, Pod, Selector, SelectorIndex, Store

_SERVICE = Kind("v1", "Service")
_CONTROLLERS = (
    Kind("v1", "ReplicationController"),
    Kind("apps/v1", "ReplicaSet"),
    Kind("apps/v1", "StatefulSet"),
)


class PeerSelector(NamedTuple):
    """A Service or a controller, reduced to the pods that it selects."""

    namespace: str
    name: str
    selector: Selector


class Peers:
    """One for the process: get it with `handle.shared(Peers)`."""

    def __init__(self, handle: Handle) -> None:
        self._services = SelectorIndex(handle.watch(_SERVICE, _parse_group))
        self._controllers = {
            (kind.api_version, kind.name): handle.watch(kind, _parse_group) for kind in _CONTROLLERS
        }

    @property
    def stores(self) -> list[Store[PeerSelector]]:
        return [self._services.store, *self._controllers.values()]

    def selector_for(self, pod: Pod) -> Selector | None:
        """What the pod's Services and controller all select; None if it has none."""
        selector = None
        for group in self._services.selecting(pod):
            selector = group.selector if selector is None else selector & group.selector
        if (owner := pod.controller) and (controller := self._find(owner, pod.namespace)):
            return controller if selector is None else selector & controller
        return selector

    def _find(self, owner: Obj, namespace: str) -> Selector | None:
        store = self._controllers.get((owner.get("apiVersion", ""), owner.get("kind", "")))
        group = store.get(f"{namespace}/{owner.get('name')}") if store else None
        return None if group is None or group.selector.is_empty else group.selector


def _parse_group(obj: Obj) -> PeerSelector:
    metadata = obj["metadata"]
    written: Any = (obj.get("spec") or {}).get("selector") or {}
    # The core kinds' selectors are bare labels; those of `apps` are LabelSelectors.
    selector = Selector.of(written) if obj["apiVersion"] == "v1" else Selector.parse(written)
    return PeerSelector(metadata.get("namespace") or "default", metadata["name"], selector)
