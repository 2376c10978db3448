"""Finding what a node can reach by its labels, without trying every selector."""

from collections.abc import Iterator
from typing import NamedTuple

from moorage import NodeSelector, Selector

Label = tuple[str, str]


class Route(NamedTuple):
    """A selector in two parts: the label `key` has one of `values`, and the `rest` holds.

    If no one label is telling, the key is "", for which every node has None.
    """

    key: str
    values: frozenset[str | None]
    rest: Selector | NodeSelector


def route_of(selector: NodeSelector) -> Route:
    """For a selector that reads only labels."""
    route = _by_label(selector.terms[0].labels) if len(selector.terms) == 1 else None
    return route or Route("", frozenset([None]), selector)


def telltale_labels(selector: NodeSelector) -> Iterator[Label | None]:
    """Labels of which a matching node has at least one. None is for a term that names none."""
    for term in selector.terms:
        route = _by_label(term.labels)
        yield from ((route.key, str(value)) for value in route.values) if route else [None]


def _by_label(labels: Selector) -> Route | None:
    listed = [r for r in labels.requirements if r.operator == "In"]
    if not listed:
        return None
    narrowest = min(listed, key=lambda r: (r.key != "kubernetes.io/hostname", r.key))
    return Route(narrowest.key, narrowest.values, Selector(labels.requirements - {narrowest}))
