"""A Reservation as the API server stores it.

The status is all that a new leader has, so its fields are only ever added to: none is renamed
or given a new meaning, each new one has a default, and unknown ones are ignored.
"""

from dataclasses import dataclass

import msgspec

from moorage import Obj, parse_resources
from moorage_reservation.spec import Spec, parse_spec

PENDING, AVAILABLE, SUCCEEDED, FAILED = "Pending", "Available", "Succeeded", "Failed"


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
    def slot(self) -> tuple[str, int]:
        return self.task, max(self.index, 0)


class _Status(_Record):
    phase: str = PENDING
    holds: list[HoldRecord] | None = None


@dataclass(frozen=True)
class Stored:
    raw: Obj
    name: str
    namespace: str
    uid: str
    spec: Spec
    phase: str
    holds: list[HoldRecord]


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
    )
