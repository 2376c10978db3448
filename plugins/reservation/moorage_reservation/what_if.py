"""Holds in a what-if, which shrink and refill there as they would in the cluster."""

from collections.abc import Mapping

from moorage import Pod, WhatIf
from moorage_reservation.hold import Hold, Phase, Usage

Changes = Mapping[Hold, Usage]


def changes_in(what_if: WhatIf | None) -> Changes:
    """The holds whose usage there is not the real one."""
    changes: Changes = what_if.notes.get(Usage, {}) if what_if else {}
    return changes


def usage_in(what_if: WhatIf | None, hold: Hold) -> Usage:
    return changes_in(what_if).get(hold) or hold.usage


def take(what_if: WhatIf, hold: Hold, pod: Pod) -> None:
    _set_consumers(what_if, hold, {**usage_in(what_if, hold).consumers, pod.uid: pod})


def release(what_if: WhatIf, hold: Hold, pod: Pod) -> None:
    consumers = dict(usage_in(what_if, hold).consumers)
    if consumers.pop(pod.uid, None) and hold.phase is not Phase.USED:
        _set_consumers(what_if, hold, consumers)


def _set_consumers(what_if: WhatIf, hold: Hold, consumers: Mapping[str, Pod]) -> None:
    before = usage_in(what_if, hold).entry
    # Under a pause pod's UID it takes that pod's place, which is then nobody's victim.
    placeholder = hold.placeholder(consumers, uid=before.uid if before else "")
    entry = Pod(placeholder, placeholder=True) if placeholder else None
    what_if.notes[Usage] = {**changes_in(what_if), hold: hold.usage_with(consumers, entry)}
    if entry:
        what_if.add(entry)
    elif before:
        what_if.remove([before])
