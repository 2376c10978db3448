"""What a PodGroup or a pod asks of the topology, whoever's words it is in."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from moorage import Selector


class Levels(NamedTuple):
    """Some pods must share a domain of each `required` level, and try to of the `preferred`.

    A level is a node label, or one of Volcano's tiers.
    """

    required: frozenset[str] = frozenset()
    preferred: frozenset[str] = frozenset()

    @classmethod
    def of(cls, required: str = "", preferred: str = "") -> "Levels":
        return cls(frozenset(filter(None, [required])), frozenset(filter(None, [preferred])))

    @property
    def named(self) -> frozenset[str]:
        return self.required | self.preferred

    def __or__(self, other: "Levels") -> "Levels":
        return Levels(self.required | other.required, self.preferred | other.preferred)


ANYWHERE = Levels()


class Slices(NamedTuple):
    """Each run of `size` ranks keeps to the levels."""

    size: int
    levels: Levels


class SubGroups(NamedTuple):
    """An entry of Volcano's `subGroupPolicy`."""

    name: str
    selector: Selector
    keys: tuple[str, ...]
    size: int
    at_least: int
    levels: Levels


@dataclass(frozen=True)
class Wish:
    """What a pod's annotations ask for."""

    of_gang: Levels = ANYWHERE
    of_set: Levels = ANYWHERE
    slices: tuple[Slices, ...] = ()
    """The outermost first."""
    set_group: str = ""
    """Pod sets with the same name here share their domain."""
    fills_gaps: bool = False
    topology: str = ""
    """The name of the KAI Topology that has the levels."""

    @cached_property
    def named(self) -> list[str]:
        return [level for each in self.every_level for level in sorted(each.named)]

    @property
    def every_level(self) -> list[Levels]:
        return [self.of_gang, self.of_set, *(layer.levels for layer in self.slices)]
