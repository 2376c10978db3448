"""The nodes, sorted so that each domain of each level is a run of positions."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from moorage import Column, Mask, NodeInfo, Nodes

Values = Sequence[str | None]
"""One level's value on each node."""

_DIGITS = re.compile(r"([0-9]{1,18})")


class Domain(NamedTuple):
    """The positions from `start` up to `stop`. Depth 0 is the cluster, and the deepest a node."""

    depth: int
    start: int
    stop: int

    def holds(self, position: int) -> bool:
        return self.start <= position < self.stop


class Tree:
    """A domain is a path of values, so that `rack-1` in two blocks is two racks.

    Its columns are by position, and `rows` has each position's row in the cluster.
    """

    def __init__(self, names: Sequence[str], levels: Mapping[str, Values]) -> None:
        paths: list[Values] = list(zip(*levels.values(), names, strict=True))
        rows = sorted(range(len(names)), key=lambda row: [natural(text) for text in paths[row]])
        self._paths = paths = [paths[row] for row in rows]
        self.rows = np.array(rows, np.intp)
        self.names = [names[row] for row in rows]
        self.position_of = {name: at for at, name in enumerate(self.names)}
        self.depth_of = {level: depth for depth, level in enumerate(levels, 1)}
        self.root, self.deepest = Domain(0, 0, len(names)), len(levels) + 1
        self.starts: list[Column] = []
        """By depth, where each domain starts, and where the last one stops."""
        self.codes: list[Column] = []
        """By depth, each position's domain."""
        self.has_value: list[Mask] = []
        is_first = np.arange(len(names)) == 0
        for values in (
            [""] * len(names),
            *(zip(*paths, strict=True) if paths else [()] * self.deepest),
        ):
            column = np.array(values, object)
            is_first[1:] |= column[1:] != column[:-1]
            self.starts.append(np.append(is_first.nonzero()[0], len(names)))
            self.codes.append(is_first.cumsum() - 1)
            self.has_value.append(np.array([value is not None for value in values], bool))
        self.valueless = [
            ~has[at[:-1]] for has, at in zip(self.has_value, self.starts, strict=True)
        ]
        """By depth and domain, whether it is only the nodes that lack the label."""
        self.shared_depths = [
            d for d in self.depth_of.values() if len(self.starts[d]) <= len(names)
        ]
        """Those of the levels where some domain has several nodes."""
        hashes = np.array([hash(name) for name in self.names], np.int64)
        self._by_hash, self._hashes = hashes.argsort(), np.sort(hashes)
        self._names_in: dict[Domain, frozenset[str]] = {}
        self._masks: dict[frozenset[str], Mask] = {}

    def positions(self, nodes: Nodes) -> Column:
        # By name, since a kept column that had this tree as an argument would keep it alive.
        return self._by_hash[self._hashes.searchsorted(nodes.column(_name_hash))]

    def depth(self, levels: Iterable[str]) -> int:
        """That of the narrowest."""
        return max([self.depth_of.get(level, 0) for level in levels], default=0)

    def having(self, levels: frozenset[str]) -> Mask:
        """The positions that are in a domain of each level."""
        if levels not in self._masks:
            depths = [0, *(self.depth_of[level] for level in levels)]
            self._masks[levels] = np.all([self.has_value[depth] for depth in depths], axis=0)
        return self._masks[levels]

    def domain(self, depth: int, code: int) -> Domain:
        return Domain(depth, *self.starts[depth][code : code + 2].tolist())

    def around(self, position: int, depth: int) -> Domain:
        return self.domain(depth, self.codes[depth].item(position))

    def within(self, domain: Domain, depth: int) -> range:
        """The codes of its domains at a depth that is no less than its own."""
        codes = self.codes[depth]
        return range(codes.item(domain.start), codes.item(domain.stop - 1) + 1)

    def sums(self, column: Column, depth: int, of_depth: int | None = None) -> Column:
        """By domain at `depth`, the sum of a column by position, or by domain `of_depth`."""
        starts = self.starts[depth][:-1]
        return np.add.reduceat(column, starts if of_depth is None else self.codes[of_depth][starts])

    def names_in(self, domain: Domain) -> frozenset[str]:
        if domain not in self._names_in:
            self._names_in[domain] = frozenset(self.names[domain.start : domain.stop])
        return self._names_in[domain]

    def value(self, level: str, position: int) -> str | None:
        return self._paths[position][self.depth_of[level] - 1]


def nested(
    fixed: Mapping[str, Values], named: Mapping[str, Values], hints: Mapping[str, Values]
) -> dict[str, Values]:
    """Levels from the widest: the `fixed` in their order, and each other where it splits none.

    A hint is left out unless it fits the others as a rack does its block.
    """
    levels = list(fixed.items())
    for name, values in (*named.items(), *hints.items()):
        if any(name == known for known, _ in levels):
            continue
        at, above = 0, list[tuple[str | None, ...]]([()] * len(values))
        for _, own in levels:
            paths = [(*path, value) for path, value in zip(above, own, strict=True)]
            if _decides(paths, values, own) and not _decides(values, paths, values):
                break
            at, above = at + 1, paths
        is_news = not _decides(above, values, values)
        if name in named or (is_news and _decides(values, above, values)):
            levels.insert(at, (name, values))
    return dict(levels)


def _decides(these: Sequence[object], those: Sequence[object], where: Values) -> bool:
    """Whether nodes that are equal in `these` are in `those`, of those with a value in `where`."""
    pairs = {(a, b) for a, b, value in zip(these, those, where, strict=True) if value is not None}
    return len(pairs) == len({a for a, _ in pairs})


@lru_cache(maxsize=1 << 15)
def natural(text: str | None) -> tuple[bool, list[str | int], str]:
    """A sort key that puts n2 before n10, and None last."""
    pieces = _DIGITS.split(text or "")
    return text is None, [int(p) if at % 2 else p for at, p in enumerate(pieces)], text or ""


def _name_hash(node: NodeInfo) -> int:
    return hash(node.name)
