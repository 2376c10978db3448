"""Which pods a Reservation is for."""

from typing import NamedTuple

import msgspec

from moorage import Pod, Selector


class Reference(msgspec.Struct, rename="camel", forbid_unknown_fields=True, frozen=True):
    """An object's identity. A field that is left out matches anything."""

    api_version: str = ""
    kind: str = ""
    namespace: str = ""
    name: str = ""
    uid: str = ""
    # These say nothing of identity, but come along when a reference is pasted.
    controller: bool | None = None
    block_owner_deletion: bool | None = None
    resource_version: str = ""
    field_path: str = ""

    def names(self, identity: tuple[object, ...]) -> bool:
        wanted = (self.api_version, self.kind, self.namespace, self.name, self.uid)
        return all(want in ("", got) for want, got in zip(wanted, identity, strict=True))


class Owner(NamedTuple):
    """One entry of `spec.owners`. Every part that it has must match."""

    object: Reference | None
    controller: Reference | None
    selector: Selector

    def matches(self, pod: Pod) -> bool:
        if not self.selector.matches(pod.labels):
            return False
        if self.object:
            names = _is if self.object.kind in ("", "Pod") else _owns
            if not names(self.object, pod):
                return False
        return not self.controller or _owns(self.controller, pod)


def _is(reference: Reference, pod: Pod) -> bool:
    return reference.names(("v1", "Pod", pod.namespace, pod.name, pod.uid))


def _owns(reference: Reference, pod: Pod) -> bool:
    return any(map(reference.names, pod.derived(_its_owners)))


def _its_owners(pod: Pod) -> list[tuple[object, ...]]:
    return [
        (ref.get("apiVersion"), ref.get("kind"), pod.namespace, ref.get("name"), ref.get("uid"))
        for ref in pod.metadata.get("ownerReferences") or ()
    ]
