"""What plugins keep for the length of one attempt."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, MutableMapping
from copy import copy, deepcopy
from typing import Any, Self

from moorage.model.errors import MisuseError
from moorage.model.pod import Pod
from moorage.plugin.what_if import WhatIf


class _Annotations(dict[str, str]):
    """Refuses what the API server would, while the plugin that is to blame is still running."""

    __slots__ = ()

    def __setitem__(self, key: str, value: str) -> None:
        if not (isinstance(key, str) and isinstance(value, str)):
            raise MisuseError(
                f"binding_annotations[{key!r}] = {value!r:.80}, but an annotation's key and value "
                "are text. Write str(value), or json.dumps(value)"
            )
        super().__setitem__(key, value)

    def update(self, *others: Any, **more: Any) -> None:
        for key, value in dict(*others, **more).items():
            self[key] = value

    def setdefault(self, key: str, default: Any = None) -> str:
        self[key] = self.get(key, default)
        return self[key]


class CycleState(MutableMapping[Hashable, Any]):
    """A mapping that lives from PreFilter to PostBind, shared by one attempt's plugins.

    Key your entries by `self` or by a name of your own. `holds` has the offered holds by node.
    `what_if` is the what-if in which the pod is being placed, or None in a real attempt.
    """

    __slots__ = ("_annotations", "_inherited", "_values", "holds", "what_if")

    def __init__(self) -> None:
        self._values: dict[Hashable, Any] = {}
        self._inherited: set[Hashable] = set()
        self._annotations = _Annotations()
        self.holds: dict[str, tuple[Pod, ...]] = {}
        self.what_if: WhatIf | None = None

    @property
    def binding_annotations(self) -> dict[str, str]:
        """The Binding writes these to the pod, so that a claim and its placement are one write."""
        return self._annotations

    @binding_annotations.setter
    def binding_annotations(self, annotations: Mapping[str, str]) -> None:
        self._annotations = _Annotations()
        self._annotations.update(annotations)

    def offer_hold(self, hold: Pod) -> None:
        """From PreFilter: let this attempt's pod use the room of a placed pod or placeholder.

        Every Filter and Score then sees that node without it. If that node wins, the pod's
        `Placement.holds` names it, and it is yours to shrink or withdraw.
        """
        self.holds[hold.node_name] = (*self.holds.get(hold.node_name, ()), hold)

    def note(self, text: str, node_name: str | None = None) -> None:
        """Tell `explain` what this hook saw, of the pod or of one node. Elsewhere it does nothing.

        A `filter` or `score` whose answer was kept under a signature is not run, and notes nothing.
        """

    def clone(self) -> Self:
        """A copy whose values are copied when first read: by their `clone()`, or else deeply."""
        twin = copy(self)
        twin._values, twin._inherited = self._values.copy(), set(self._values)
        twin.holds, twin._annotations = self.holds.copy(), _Annotations(self._annotations)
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
