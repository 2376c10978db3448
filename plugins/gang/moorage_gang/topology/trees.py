"""All that is known of the cluster's levels, and a tree for each choice of them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np

from moorage import Column, Handle, NodeInfo, Nodes, Obj, OptionalKind, Quorum
from moorage_gang.topology.tree import Tree, Values, nested
from moorage_gang.volcano import (
    HYPER_NODE_API,
    Tiers,
    is_tier,
    parse_hyper_node,
    values_of_tier,
)

_TOPOLOGY_APIS = [
    OptionalKind(version, "Topology", namespaced=False)
    for version in ("kueue.x-k8s.io/v1beta2", "kueue.x-k8s.io/v1beta1", "kai.scheduler/v1alpha1")
]
_MOST_TREES = 64
_MOST_LEARNT = 16


class Choice(NamedTuple):
    """The levels that a gang names, the outermost first, and where their order is to come from."""

    required: tuple[str, ...] = ()
    preferred: tuple[str, ...] = ()
    configured: tuple[str, ...] = ()
    topology: str | None = ""
    """The name of a Topology; empty for any that has the levels, and None for none."""


class _Level(msgspec.Struct, rename="camel"):
    node_label: str


class _Spec(msgspec.Struct):
    levels: list[_Level]


class _Topology(msgspec.Struct):
    spec: _Spec


def _parse_topology(obj: Obj) -> tuple[str, ...]:
    return tuple(level.node_label for level in msgspec.convert(obj, _Topology).spec.levels)


class Trees:
    """One for the process. Trees are built when first asked for, and dropped when they change."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._topologies = [handle.watch(api, _parse_topology) for api in _TOPOLOGY_APIS]
        self._hyper_nodes = handle.watch(HYPER_NODE_API, parse_hyper_node)
        self._learnt: dict[str, None] = {}
        self._trees: dict[tuple[Choice, bool], Tree] = {}
        self._tiers: Tiers | None = None
        self.are_in_use = False
        handle.node_store.subscribe(self._on_node)
        self._hyper_nodes.subscribe(self._on_declaration)
        for store in self._topologies:
            store.subscribe(self._on_declaration)

    def learn(self, levels: Iterable[str]) -> None:
        """A label that one gang names is a level worth keeping whole for the next."""
        for level in levels:
            if level not in self._learnt and not is_tier(level):
                self._learnt = dict.fromkeys([*self._learnt, level][-_MOST_LEARNT:])
                self.are_in_use = True
                self._trees.clear()

    def of(self, choice: Choice) -> Tree:
        are_all = not self._hyper_nodes.malformed  # No subscriber hears of these.
        if (tree := self._trees.get((choice, are_all))) is None:
            if len(self._trees) >= _MOST_TREES:
                self._trees.clear()
            tree = self._trees[choice, are_all] = self._build(choice, are_all=are_all)
        return tree

    def fault_of(self, topology: str) -> str | None:
        """What is wrong with the Topology of that name, if it is malformed."""
        return next(filter(None, (each.malformed.get(topology) for each in self._topologies)), None)

    def why_none(self, level: str) -> str:
        """Why no node is in a domain of the level."""
        if not is_tier(level):
            return "no node has that label"
        if self._hyper_nodes.forbidden:
            return "HyperNodes cannot be read; apply moorage-gang's deploy/rbac.yaml"
        problems = (
            f"HyperNode {n} is malformed: {why}" for n, why in self._hyper_nodes.malformed.items()
        )
        return next(problems, "no node is in one")

    def _build(self, choice: Choice, *, are_all: bool) -> Tree:
        nodes = list(self._handle.nodes)
        if self._tiers is None:
            self._tiers = Tiers(self._hyper_nodes.values())
        tiers = self._tiers.values(nodes)

        def values(levels: Iterable[str]) -> dict[str, Values]:
            return {
                level: (values_of_tier(level, tiers, are_all=are_all) or [None] * len(nodes))
                if is_tier(level)
                else [node.labels.get(level) for node in nodes]
                for level in levels
            }

        named = (*choice.required, *choice.preferred)
        declared = sorted(each for store in self._topologies for each in store.items())
        orders = [choice.configured, *(levels for _, levels in declared)]
        hints = [*(level for order in orders for level in order), *tiers, *self._learnt]
        own = [levels for name, levels in declared if name == choice.topology]
        known = filter(None, [*own, *orders])
        fixed = max(known, key=lambda order: len({*order} & {*named}), default=())
        if choice.topology is None or (named and {*fixed}.isdisjoint(named)):
            fixed = ()
        levels = nested(values(fixed), values(named), values(dict.fromkeys(hints)))
        return Tree([node.name for node in nodes], levels)

    def _on_node(self, old: NodeInfo | None, new: NodeInfo | None) -> None:
        if not (old and new and old.labels == new.labels):
            self._trees.clear()
            if old and self._tiers:
                self._tiers.forget(old.name)

    def _on_declaration(self, _: object, __: object) -> None:
        self._trees.clear()
        self._tiers, self.are_in_use = None, True
        for group in list(self._handle.groups.values()):
            if group.pending and isinstance(quorum := group.quorum, Quorum) and quorum.topology:
                self._handle.regroup(group)


@dataclass(frozen=True)
class AnyDomain:
    """`Group.domains` for a gang that has yet to pick one. It is equal for gangs that are alike."""

    trees: Trees
    choice: Choice
    required: frozenset[str]

    def __call__(self, nodes: Nodes) -> Column:
        tree = self.trees.of(self.choice)
        codes = np.where(tree.having(self.required), tree.codes[tree.depth(self.required)], -1)
        return codes[tree.positions(nodes)]
