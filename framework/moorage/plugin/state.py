"""What plugins keep for the length of one attempt."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, MutableMapping
from copy import copy, deepcopy
from typing import Any, Self

from moorage.model.pod import Pod
from moorage.plugin.what_if import WhatIf


class CycleState(MutableMapping[Hashable, Any]):
    """A mapping that lives from PreFilter to PostBind, shared by one attempt's plugins.

    Key your entries by `self` or by a name of your own. `binding_annotations` are written to
    the pod by the Binding itself, so that a claim and its placement are one write. `holds` has
    the offered holds by node. `what_if` is the what-if in which the pod is being placed, or None
    in a real attempt.
    """

    __slots__ = ("_inherited", "_values", "binding_annotations", "holds", "what_if")

    def __init__(self) -> None:
        self._values: dict[Hashable, Any] = {}
        self._inherited: set[Hashable] = set()
        self.binding_annotations: dict[str, str] = {}
        self.holds: dict[str, tuple[Pod, ...]] = {}
        self.what_if: WhatIf | None = None

    def offer_hold(self, hold: Pod) -> None:
        """From PreFilter: let this attempt's pod use the room of a placed pod or placeholder.

        Every Filter and Score then sees that node without it. If that node wins, the pod's
        `Placement.holds` names it, and it is yours to shrink or withdraw.
        """
        self.holds[hold.node_name] = (*self.holds.get(hold.node_name, ()), hold)

    def clone(self) -> Self:
        """A copy whose values are copied when first read: by their `clone()`, or else deeply."""
        twin = copy(self)
        twin._values, twin._inherited = self._values.copy(), set(self._values)
        twin.holds, twin.binding_annotations = self.holds.copy(), self.binding_annotations.copy()
        return twin

    def __getitem__(self, key: Hashable) -> Any:
        if self._inherited and key in self._inherited:
            value = self._values[key]
            self[key] = value.clone() if hasattr(value, "clone") else deepcopy(value)
        return self._values[key]

    def get(self, key: Hashable, default: Any = None) -> Any:
        return self[key] if key in self._values else default

    def __setitem__(self, key: Hashable, value: Any) -> None:
        self._inherited.discard(key)
        self._values[key] = value

    def __delitem__(self, key: Hashable) -> None:
        self._inherited.discard(key)
        del self._values[key]

    def __contains__(self, key: object) -> bool:
        return key in self._values

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)
