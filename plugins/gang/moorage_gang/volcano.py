"""Volcano's `networkTopology`, `subGroupPolicy` and HyperNodes. Each tier is a level."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from moorage import NodeInfo, Obj, OptionalKind, Selector
from moorage_gang.wishes import ANYWHERE, Levels, SubGroups

HYPER_NODE_API = OptionalKind("topology.volcano.sh/v1alpha1", "HyperNode", namespaced=False)
# With its space, a tier's name is no label's.
TIER = "HyperNode of tier "
_LOWEST = "HyperNode of the lowest tier"

_Rule = re.Pattern[str] | Selector
_Count = Annotated[int, msgspec.Meta(ge=0)]


class NetworkTopology(msgspec.Struct, rename="camel"):
    mode: Literal["hard", "soft"] = "hard"
    highest_tier_allowed: _Count | None = None
    highest_tier_name: str = ""

    def __post_init__(self) -> None:
        limits = (self.highest_tier_allowed is not None) + bool(self.highest_tier_name)
        if self.mode == "hard" and limits != 1:
            raise ValueError("a hard mode needs either highestTierAllowed or highestTierName")


class SubGroupPolicy(msgspec.Struct, rename="camel"):
    name: str = ""
    label_selector: dict[str, Any] | None = None
    match_label_keys: list[str] | None = None
    sub_group_size: Annotated[int, msgspec.Meta(ge=1)] = 1
    min_sub_groups: _Count = 0
    network_topology: NetworkTopology | None = None


def levels_of(wanted: NetworkTopology | None) -> Levels:
    if wanted is None:
        return ANYWHERE
    name, number = wanted.highest_tier_name, wanted.highest_tier_allowed
    limit = f"{TIER}{repr(name) if name else number}"
    return Levels.of(limit if wanted.mode == "hard" else "", _LOWEST)


def sub_groups_of(policy: SubGroupPolicy) -> SubGroups:
    return SubGroups(
        policy.name,
        Selector.parse(policy.label_selector or {}),
        tuple(policy.match_label_keys or ()),
        policy.sub_group_size,
        policy.min_sub_groups,
        levels_of(policy.network_topology),
    )


def is_tier(level: str) -> bool:
    return " " in level


class _Member(NamedTuple):
    is_node: bool
    rule: str | _Rule


class HyperNode(NamedTuple):
    tier: int
    name: str
    tier_name: str
    members: tuple[_Member, ...]


class _Selector(msgspec.Struct, rename="camel"):
    exact_match: dict[Literal["name"], str] | None = None
    regex_match: dict[Literal["pattern"], str] | None = None
    label_match: dict[str, Any] | None = None


class _MemberSpec(msgspec.Struct):
    type: Literal["Node", "HyperNode"]
    selector: _Selector | None = None


class _Spec(msgspec.Struct, rename="camel"):
    tier: _Count
    tier_name: str = ""
    members: list[_MemberSpec] | None = None


class _HyperNode(msgspec.Struct):
    spec: _Spec


def parse_hyper_node(obj: Obj) -> HyperNode:
    """Raises ValueError, naming the field."""
    spec, members = msgspec.convert(obj, _HyperNode).spec, []
    for at, member in enumerate(spec.members or ()):
        try:
            members.append(_Member(member.type == "Node", _rule(member.selector or _Selector())))
        except re.error as error:
            raise ValueError(f"spec.members[{at}].selector.regexMatch.pattern: {error}") from None
    return HyperNode(spec.tier, obj["metadata"]["name"], spec.tier_name, tuple(members))


def _rule(selector: _Selector) -> str | _Rule:
    if selector.exact_match:
        return selector.exact_match["name"]
    if selector.regex_match:
        return re.compile(selector.regex_match["pattern"])
    return Selector.parse(selector.label_match)


class Tiers:
    """What some HyperNodes make of the nodes. Each node is matched once, until it is forgotten."""

    def __init__(self, hyper_nodes: Iterable[HyperNode]) -> None:
        ordered = sorted(hyper_nodes, key=lambda each: (each.tier, each.name))
        self._tiers = sorted({each.tier for each in ordered})
        self._columns = {_LOWEST: 0} if ordered else {}
        self._named: defaultdict[tuple[bool, str], list[HyperNode]] = defaultdict(list)
        self._matching: dict[bool, list[tuple[_Rule, HyperNode]]] = {True: [], False: []}
        for each in ordered:
            for tier in (repr(each.tier_name) if each.tier_name else each.tier, each.tier):
                self._columns[f"{TIER}{tier}"] = self._tiers.index(each.tier)
            for is_node, rule in each.members:
                if isinstance(rule, str):
                    self._named[is_node, rule].append(each)
                else:
                    self._matching[is_node].append((rule, each))
        self._parents = {each.name: self._owner(each.name, None, each.tier) for each in ordered}
        self._paths: dict[str, list[str | None]] = {}

    def values(self, nodes: Sequence[NodeInfo]) -> dict[str, list[str | None]]:
        """By level, each node's highest HyperNode that is within that tier. The widest is first."""
        paths = [self._path(node) for node in nodes] if self._tiers else []
        return {
            level: [path[at] for path in paths] for level, at in reversed(self._columns.items())
        }

    def forget(self, node_name: str) -> None:
        self._paths.pop(node_name, None)

    def _path(self, node: NodeInfo) -> list[str | None]:
        if node.name not in self._paths:
            path, top, above = list[str | None](), None, self._owner(node.name, node.labels, -1)
            for tier in self._tiers:
                if above and above.tier == tier:
                    top, above = above.name, self._parents[above.name]
                path.append(top)
            self._paths[node.name] = path
        return self._paths[node.name]

    def _owner(self, name: str, labels: Mapping[str, str] | None, tier: int) -> HyperNode | None:
        """The lowest above a tier that lists a node or, with no labels, a HyperNode."""
        is_node = labels is not None
        owners = self._named.get((is_node, name), []) + [
            each
            for rule, each in self._matching[is_node]
            if (
                rule.search(name)
                if isinstance(rule, re.Pattern)
                else labels and rule.matches(labels)
            )
        ]
        higher = (each for each in owners if each.tier > tier)
        return min(higher, key=lambda each: (each.tier, each.name), default=None)


def values_of_tier(
    level: str, known: Mapping[str, list[str | None]], *, are_all: bool
) -> list[str | None] | None:
    """A limit need not be a tier that exists. Above them all is the whole cluster.

    Unless those `known` `are_all`, since a malformed HyperNode may be of a higher tier.
    """
    if level in known or not (number := level.removeprefix(TIER)).isdecimal():
        return known.get(level)
    tiers = [int(tier) for name in known if (tier := name.removeprefix(TIER)).isdecimal()]
    if not (lower := [tier for tier in tiers if tier < int(number)]):
        return None
    values = known[f"{TIER}{max(lower)}"]
    return ["the cluster"] * len(values) if are_all and lower == tiers else values
