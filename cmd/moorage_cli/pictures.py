"""The report's pictures, as HTML and SVG."""

import html
from collections import defaultdict
from collections.abc import Callable, Sequence

from moorage.offline.simulate.usage import NodeFill, Usage, settled
from moorage.wording import counted
from moorage_cli.escaping import printable
from moorage_cli.figures import amount, duration

_COLOURS = 6
_MOST_NAMED_NODES = 60
_MOST_SIZES = 30
_LEFT, _TOP, _WIDTH, _HEIGHT = 50, 10, 850, 220


def text(value: str) -> str:
    return html.escape(printable(value))


def legend(usage: Usage) -> str:
    keys = (
        f'<span><i class="r{index % _COLOURS}"></i>{text(name)}</span>'
        for index, name in enumerate(usage.allocatable)
    )
    return f'<p class="legend">{"".join(keys)}</p>'


def fill_picture(usage: Usage) -> str:
    """A card for each of a few nodes. Many become small tiles, by size and the fullest first."""
    resources = list(usage.allocatable)
    if len(usage.nodes) <= _MOST_NAMED_NODES:
        return f'<div class="cards">{"".join(_card(n, resources) for n in usage.nodes)}</div>'
    by_size = defaultdict(list)
    for node in usage.nodes:
        has = [(name, node.allocatable[name]) for name in resources if node.allocatable.get(name)]
        by_size[", ".join(f"{amount(name, total)} {name}" for name, total in has)].append(node)
    groups = sorted(by_size.items(), key=lambda group: -len(group[1]))
    common = [group for group in groups[:_MOST_SIZES] if len(group[1]) * 100 >= len(usage.nodes)]
    if rest := [node for _, nodes in groups[len(common) :] for node in nodes]:
        common.append(("other sizes" if common else "many sizes", rest))
    parts = []
    for size, nodes in common:
        nodes.sort(key=lambda node: -sum(_share(node, name) for name in resources))
        parts.append(
            f'<p class="aside"><b>{counted(len(nodes), "node")}</b> {text(size)}</p>'
            f'<div class="tiles">{"".join(_tile(node, resources) for node in nodes)}</div>\n'
        )
    return "".join(parts)


def utilisation_chart(usage: Usage, *, replay: bool) -> str:
    """A backlog takes no time, so there the order of placement stands for it."""
    if replay and usage.seconds:
        samples, caption = settled(usage.samples), "simulated time"
        xs = [sample.seconds for sample in samples]
        ticks = {usage.seconds * n / 4: duration(usage.seconds * n / 4) for n in range(5)}
    else:
        samples, caption = usage.samples, "pods placed"
        xs = [sample.placed for sample in samples]
        ticks = {xs[-1] * n // 4: f"{xs[-1] * n // 4:,}" for n in range(5)}
    shares = [usage.shares(sample) for sample in samples]

    def across(x: float) -> int:
        return _LEFT + round(x / (xs[-1] or 1) * _WIDTH)

    parts = [
        f'<path class="grid" d="M{_LEFT} {_up(n / 4)}h{_WIDTH}"/>'
        f'<text x="{_LEFT - 8}" y="{_up(n / 4) + 4}" text-anchor="end">{n * 25}%</text>'
        for n in range(5)
    ]
    parts += [
        f'<text x="{across(x)}" y="{_up(0) + 18}">{label}</text>' for x, label in ticks.items()
    ]
    parts.append(f'<text x="{_LEFT + _WIDTH // 2}" y="{_up(0) + 38}">{caption}</text>')
    for index, name in enumerate(usage.allocatable):
        steps = _steps(xs, [share[name] for share in shares], across)
        parts.append(f'<path class="r{index % _COLOURS}" d="{steps}"/>')
    box = f"0 0 {_LEFT + _WIDTH + 40} {_TOP + _HEIGHT + 46}"
    label = f"Requested share of each resource, by {caption}"
    return f'<svg viewBox="{box}" role="img" aria-label="{label}">{"".join(parts)}</svg>'


def _up(share: float) -> int:
    return _TOP + round((1 - min(share, 1)) * _HEIGHT)


def _steps(xs: Sequence[float], shares: Sequence[float], across: Callable[[float], int]) -> str:
    """A step line that visits each pixel's highest value, so that no peak is lost."""
    columns = defaultdict(list)
    for x, share in zip(xs, shares, strict=True):
        columns[across(x)].append(_up(share))
    moves = "".join(f"H{x}V{min(ys)}V{ys[-1]}" for x, ys in columns.items())
    return f"M{_LEFT} {_up(shares[0])}{moves}H{_LEFT + _WIDTH}"


def _share(node: NodeFill, resource: str) -> float:
    total = node.allocatable.get(resource)
    return min(node.requested[resource] / total, 1) if total else 0


def _used(node: NodeFill, resource: str) -> str:
    used, total = node.requested[resource], node.allocatable[resource]
    return f"{amount(resource, used)} of {amount(resource, total)}"


def _bars(node: NodeFill, resources: list[str]) -> dict[str, str]:
    return {
        name: f'<i class="r{index % _COLOURS}" style="--fill:{_share(node, name):.0%}"></i>'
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
