"""Volcano's `networkTopology`, `subGroupPolicy` and HyperNodes. Each tier is a level."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from moorage import NodeInfo, Obj, OptionalKind, Selector
from moorage_gang.wishes import ANYWHERE, Levels, SubGroups

HYPER_NODE_API = OptionalKind("topology.volcano.sh/v1alpha1", "HyperNode")
# With its space, a tier's name is no label's.
TIER = "HyperNode of tier "
_LOWEST = "HyperNode of the lowest tier"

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
    rule: str | re.Pattern[str] | Selector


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


def _rule(selector: _Selector) -> str | re.Pattern[str] | Selector:
    if selector.exact_match:
        return selector.exact_match["name"]
    if selector.regex_match:
        return re.compile(selector.regex_match["pattern"])
    return Selector.parse(selector.label_match)


def tier_values(
    hyper_nodes: Collection[HyperNode], nodes: Sequence[NodeInfo]
) -> dict[str, list[str | None]]:
    """By level, each node's highest HyperNode that is within that tier. The widest is first."""
    ordered = sorted(hyper_nodes, key=lambda each: (each.tier, each.name))
    labels = {node.name: node.labels for node in nodes}
    top: dict[str, str] = {}
    under: dict[str, list[str]] = {}
    levels: dict[str, list[str | None]] = {}
    for tier in sorted({each.tier for each in ordered}):
        of_tier = [each for each in ordered if each.tier == tier]
        lower: dict[str, Mapping[str, str]] = {name: {} for name in under}
        for each in of_tier:
            under[each.name] = [
                name
                for is_node, rule in each.members
                for found in _selected(rule, labels if is_node else lower)
                for name in ([found] if is_node else under[found])
            ]
        for each in reversed(of_tier):  # Of two that list a node, the first has it.
            top |= dict.fromkeys(under[each.name], each.name)
            under[each.name] = list(dict.fromkeys(under[each.name]))
        values = [top.get(name) for name in labels]
        names = [repr(each.tier_name) for each in of_tier if each.tier_name]
        levels |= {f"{TIER}{name}": values for name in (*names, tier)}
        levels.setdefault(_LOWEST, values)
    return dict(reversed(levels.items()))


def values_of_tier(level: str, known: Mapping[str, list[str | None]]) -> list[str | None] | None:
    """A limit need not be a tier that exists. Above them all is the whole cluster."""
    if level in known or not (number := level.removeprefix(TIER)).isdecimal():
        return known.get(level)
    tiers = [int(tier) for name in known if (tier := name.removeprefix(TIER)).isdecimal()]
    if not (lower := [tier for tier in tiers if tier < int(number)]):
        return None
    values = known[f"{TIER}{max(lower)}"]
    return ["the cluster"] * len(values) if lower == tiers else values


def _selected(
    rule: str | re.Pattern[str] | Selector, labels: Mapping[str, Mapping[str, str]]
) -> list[str]:
    if isinstance(rule, str):
        return [rule] if rule in labels else []
    if isinstance(rule, Selector):
        return [name for name, own in labels.items() if rule.matches(own)]
    return list(filter(rule.search, labels))
