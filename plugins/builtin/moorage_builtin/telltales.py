"""Finding what a node can reach by its labels, without trying every selector."""

from collections.abc import Iterator

from moorage import NodeSelector, Selector

Label = tuple[str, str]


def telltale(labels: Selector) -> tuple[list[Label], Selector] | None:
    """Labels of which a matching node has one, if it names any, and what else it must meet."""
    listed = [r for r in labels.requirements if r.operator == "In"]
    if not listed:
        return None
    narrowest = min(listed, key=lambda r: (r.key != "kubernetes.io/hostname", r.key))
    rest = Selector(labels.requirements - {narrowest})
    return [(narrowest.key, value) for value in narrowest.values], rest


def telltale_labels(selector: NodeSelector) -> Iterator[Label | None]:
    """Labels of which a matching node has at least one. None is for a term that names none."""
    for term in selector.terms:
        told = telltale(term.labels)
        yield from told[0] if told else [None]
