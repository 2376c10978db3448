"""Explanations, for a terminal. Nodes that did alike share a row."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TextIO

from moorage.runtime import Explanation, GroupExplanation
from moorage.wording import counted, some_of
from moorage_cli.tables import Printer

_ROWS = 15


def print_explanations(
    groups: Sequence[GroupExplanation], explanations: Iterable[Explanation], stream: TextIO
) -> None:
    out, shown = Printer(stream), None
    for group in groups:
        _print_group(out, group)
    if groups:
        out.line("Each pod, if it were alone:", "dim")
        out.line()
    for explanation in explanations:
        # Replicas come one after another.
        if shown and replace(explanation, pod=shown.pod) == shown:
            out.line(f"{explanation.pod.key}: the same as {shown.pod.key}", "bold")
            out.line()
            continue
        shown = explanation
        feasible = len(explanation.feasible)
        nodes = counted(feasible + len(explanation.rejected), "node")
        if feasible:
            out.line(f"{explanation.pod.key} fits on {feasible:,} of {nodes}", "bold")
        else:
            out.line(f"{explanation.pod.key} stays pending", "bold")
            out.line(explanation.message)
        if plan := explanation.preemption:
            victims = ", ".join(victim.key for victim in plan.victims) or "nobody"
            out.line(f"Preemption would make room on {plan.node_name}, by evicting {victims}.")
        out.line()
        _print_scores(out, explanation.feasible)
        _print_rejections(out, explanation)
        _print_notes(out, explanation)
    if shown is None:
        out.line("No pod is pending.")


def _print_group(out: Printer, group: GroupExplanation) -> None:
    victims = [victim.key for victim in group.plan.victims] if group.plan else []
    verdict = "starts" if group.fits else "needs room" if victims else "cannot start"
    out.line(f"{group.group} {verdict}", "bold")
    out.line(f"{group.message} {some_of(victims, 10)}." if victims else f"{group.message}.")
    out.line()


def _print_scores(out: Printer, feasible: dict[str, dict[str, int]]) -> None:
    """A plugin that scores all nodes alike decides nothing, so it gets no column."""
    plugins = list(dict.fromkeys(plugin for scores in feasible.values() for plugin in scores))
    values = {p: {scores.get(p, 0) for scores in feasible.values()} for p in plugins}
    deciding = [plugin for plugin in plugins if len(values[plugin]) > 1]
    groups = defaultdict(list)
    for node, scores in feasible.items():
        groups[sum(scores.values()), *(scores.get(plugin, 0) for plugin in deciding)].append(node)
    rows = [[_nodes(groups[scores]), *map(str, scores)] for scores in sorted(groups, reverse=True)]
    headers = ["Fits on", "Total", *deciding]
    out.table(headers, rows, numbers=range(1, len(headers)), most=_ROWS)
    if alike := [f"{p} {min(values[p])}" for p in plugins if p not in deciding]:
        out.line(f"Each total includes: {', '.join(alike)}", "dim")
        out.line()


def _print_rejections(out: Printer, explanation: Explanation) -> None:
    groups = defaultdict(list)
    for node, (plugin, status) in explanation.rejected.items():
        groups[plugin, status.message].append(node)
    largest_first = sorted(groups.items(), key=lambda group: -len(group[1]))
    rows = [[_nodes(nodes), *verdict] for verdict, nodes in largest_first]
    out.table(["Rejected on", "By", "Reason"], rows, most=_ROWS)


def _print_notes(out: Printer, explanation: Explanation) -> None:
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for plugin, node, text in explanation.notes:
        groups[plugin, text] += [node] if node else []
    rows = [[plugin, _nodes(nodes) or "-", text] for (plugin, text), nodes in groups.items()]
    out.table(["Noted by", "On", "Note"], rows, most=_ROWS)


def _nodes(names: list[str]) -> str:
    return some_of(names, 2 if len(names) > 3 else 3)
