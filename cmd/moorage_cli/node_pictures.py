"""The report's picture of how full each node is."""

import re
from collections import Counter, defaultdict

from moorage.offline.simulate.usage import NodeFill, Usage, share
from moorage.wording import counted
from moorage_cli.figures import amount
from moorage_cli.markup import colour, legend, text

_MOST_NAMED_NODES = 60
_MOST_SIZES = 30
_PLACES = ("rack", "block", "pool", "nodegroup", "zone")

_Groups = list[tuple[str, list[NodeFill]]]


def usual_label(nodes: list[NodeFill]) -> str | None:
    """A label that names a place, the smallest first, and divides these nodes into groups."""
    keys = sorted({key for node in nodes for key in node.labels})
    for place in _PLACES:
        for key in keys:
            if re.search(rf"{place}([-_.]?(id|name))?$", key, re.IGNORECASE):
                sizes = Counter(node.labels.get(key) for node in nodes)
                if 1 < len(sizes) < len(nodes):
                    return key
    return None


def fill_picture(usage: Usage, label: str | None) -> str:
    """A card for each of a few nodes. Many become small tiles, by size unless by a label."""
    nodes, resources = usage.nodes, usage.resources
    keys = [(name, colour(index)) for index, name in enumerate(resources)]
    if any(node.held for node in nodes):
        keys.append(("paler: only held", "held"))
    few = len(nodes) <= _MOST_NAMED_NODES
    if label:
        groups = _by_label(usage, label)
    else:
        groups = [("", nodes)] if few else _by_size(nodes, resources)
    draw, style = (_card, "cards") if few else (_tile, "tiles")
    parts = (
        f'<figure>{title and f"<figcaption>{title}</figcaption>"}<div class="{style}">'
        f"{''.join(draw(node, resources) for node in members)}</div></figure>\n"
        for title, members in groups
    )
    layout = "side-by-side" if label and not few else "stacked"
    return f'{legend(keys)}<div class="{layout}">{"".join(parts)}</div>'


def _by_label(usage: Usage, label: str) -> _Groups:
    groups, main = defaultdict(list), usage.main
    for node in sorted(usage.nodes, key=lambda node: _in_natural_order(node.name)):
        groups[node.labels.get(label)].append(node)

    def title(value: str | None) -> str:
        requested = sum(node.requested[main] for node in groups[value])
        total = sum(node.allocatable.get(main, 0) for node in groups[value])
        name = "without the label" if value is None else value or "empty"
        return f"<b>{text(name)}</b> {amount(main, requested)} of {amount(main, total)}"

    values = sorted(groups, key=lambda value: (value is None, _in_natural_order(value or "")))
    return [(title(value), groups[value]) for value in values]


def _in_natural_order(name: str) -> str:
    """So that rack2 comes before rack10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def _by_size(nodes: list[NodeFill], resources: list[str]) -> _Groups:
    by_size = defaultdict(list)
    for node in nodes:
        has = [(name, node.allocatable[name]) for name in resources if node.allocatable.get(name)]
        by_size[", ".join(f"{amount(name, total)} {name}" for name, total in has)].append(node)
    groups = sorted(by_size.items(), key=lambda group: -len(group[1]))
    common = [group for group in groups[:_MOST_SIZES] if len(group[1]) * 100 >= len(nodes)]
    if rest := [node for _, members in groups[len(common) :] for node in members]:
        common.append(("other sizes" if common else "many sizes", rest))
    for _, members in common:
        members.sort(key=lambda node: -sum(_share(node, name) for name in resources))
    return [(f"<b>{counted(len(m), 'node')}</b> {text(size)}", m) for size, m in common]


def _share(node: NodeFill, resource: str, less: int = 0) -> float:
    return min(share(node.requested[resource] - less, node.allocatable.get(resource, 0)), 1)


def _used(node: NodeFill, resource: str) -> str:
    used, total = node.requested[resource], node.allocatable[resource]
    held = f", {amount(resource, node.held[resource])} held" if node.held[resource] else ""
    return f"{amount(resource, used)} of {amount(resource, total)}{held}"


def _bars(node: NodeFill, resources: list[str]) -> dict[str, str]:
    def widths(name: str) -> str:
        used = f";--used:{_share(node, name, node.held[name]):.0%}" if node.held[name] else ""
        return f"--fill:{_share(node, name):.0%}{used}"

    return {
        name: f'<i class="{colour(index)}" style="{widths(name)}"></i>'
        for index, name in enumerate(resources)
        if node.allocatable.get(name)
    }


def _tooltip(node: NodeFill, resources: list[str]) -> str:
    lines = [f"{name}: {_used(node, name)}" for name in resources if node.allocatable.get(name)]
    return "&#10;".join(map(text, [node.name, *lines, counted(node.requested["pods"], "pod")]))


def _card(node: NodeFill, resources: list[str]) -> str:
    bars = (
        f"{bar}<span>{_used(node, name)}</span>" for name, bar in _bars(node, resources).items()
    )
    return (
        f'<div title="{_tooltip(node, resources)}"><b>{text(node.name)}</b>{"".join(bars)}</div>\n'
    )


def _tile(node: NodeFill, resources: list[str]) -> str:
    bars = "".join(_bars(node, resources).values())
    return f'<div title="{_tooltip(node, resources)}">{bars}</div>\n'
