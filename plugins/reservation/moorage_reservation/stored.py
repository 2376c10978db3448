"""A Reservation as the API server stores it.

The status is all that a new leader has, so its fields are only ever added to: none is renamed
or given a new meaning, each new one has a default, and unknown ones are ignored.
"""

from dataclasses import dataclass

import msgspec

from moorage import Obj, Pod, format_time, parse_resources, parse_time
from moorage_reservation.names import REQUIRES, RESERVATION
from moorage_reservation.spec import Spec, parse_spec

PENDING, AVAILABLE, SUCCEEDED, FAILED = "Pending", "Available", "Succeeded", "Failed"
FINAL = (SUCCEEDED, FAILED)

Slot = tuple[str, int]
"""A replica: its task's name, and its index there."""


class _Record(msgspec.Struct, rename="camel", omit_defaults=True):
    """A part of the status."""


class PodRecord(_Record):
    name: str = ""
    uid: str = ""


class HoldRecord(_Record, kw_only=True, omit_defaults=True):
    name: str = ""
    task: str
    index: int = -1  # So that 0 is written out. A record without one is for replica 0.
    node_name: str
    used: bool = False
    overrun: bool = False
    template_hash: str = ""
    allocatable: dict[str, str | int | float] | None = None
    allocated: dict[str, str] = {}
    annotations: dict[str, str] = {}
    consumers: list[PodRecord] = []
    claimed_by: list[PodRecord] = []

    @property
    def slot(self) -> Slot:
        return self.task, max(self.index, 0)


class _Status(_Record):
    phase: str = PENDING
    holds: list[HoldRecord] | None = None
    draining: list[HoldRecord] | None = None


@dataclass(frozen=True)
class Stored:
    raw: Obj
    name: str
    namespace: str
    uid: str
    spec: Spec
    phase: str
    holds: list[HoldRecord]
    draining: list[HoldRecord]

    def __str__(self) -> str:
        return f'reservation "{self.name}"'

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def terminating(self) -> bool:
        return bool(self.raw["metadata"].get("deletionTimestamp"))

    @property
    def wanted_since(self) -> str | None:
        """Its placeholders' `creationTimestamp`, so that a restart does not reset their wait."""
        created: str | None = self.raw["metadata"].get("creationTimestamp")
        is_later = self.spec.drain_start > (parse_time(created) if created else 0)
        return format_time(self.spec.drain_start) if is_later else created

    @property
    def reference(self) -> Obj:
        """For the `ownerReferences` of its placeholders and pause pods."""
        kind = {"apiVersion": RESERVATION.api_version, "kind": RESERVATION.name}
        return kind | {"name": self.name, "uid": self.uid, "controller": True}

    def is_for(self, pod: Pod) -> bool:
        """Whether the pod is one of its owners."""
        may_own = pod.namespace == self.namespace and not pod.placeholder
        return may_own and any(owner.matches(pod) for owner in self.spec.owners)

    def concerns(self, pod: Pod) -> bool:
        """Whether a pod requires it, or is an owner that requires no other."""
        if required := pod.annotations.get(REQUIRES):
            return f"{pod.namespace}/{required}" == self.key and not pod.placeholder
        return self.is_for(pod)


def parse_reservation(raw: Obj) -> Stored:
    """Raises if the status cannot be read. What is wrong with the spec is in `spec.problem`."""
    metadata = raw["metadata"]
    try:
        status = msgspec.convert(raw.get("status") or {}, _Status)
        for record in status.holds or ():
            parse_resources(record.allocatable)
    except (ValueError, msgspec.ValidationError) as error:
        raise ValueError(f"status: {error}; remove the status to have it placed afresh") from None
    return Stored(
        raw,
        metadata["name"],
        metadata.get("namespace") or "default",
        metadata["uid"],
        parse_spec(raw),
        status.phase,
        status.holds or [],
        status.draining or [],
    )
