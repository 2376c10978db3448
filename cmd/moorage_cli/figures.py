"""A simulation's figures in words, for the terminal and the report alike."""

from collections.abc import Mapping

from moorage.model.quantity import format_quantity
from moorage.offline.simulate.outcome import Outcome
from moorage.wording import counted

_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))


def duration(seconds: float) -> str:
    """In the two largest units, such as `2h5m`."""
    if seconds < 60:
        return f"{seconds:.3g}s"
    left = round(seconds)
    parts: list[str] = []
    for unit, size in _UNITS:
        count, left = divmod(left, size)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:2])


def amount(resource: str, value: int) -> str:
    """A quantity that is short to read: large numbers of bytes are rounded to whole Mi or Gi."""
    unit = next((size for size in (2**30, 2**20) if value >= 100 * size), 1)
    return format_quantity(resource, value if resource == "cpu" else round(value / unit) * unit)


def headline(outcome: Outcome) -> str:
    pods, nodes = counted(len(outcome.bound), "pod"), counted(len(outcome.usage.nodes), "node")
    evicted = f", {len(outcome.preempted):,} preempted" if outcome.preempted else ""
    return f"{pods} bound, {len(outcome.pending):,} pending{evicted}, in a cluster of {nodes}."


def figures(outcome: Outcome) -> dict[str, str]:
    summary, usage = outcome.summary(), outcome.usage
    when = " when busiest" if outcome.replay else ""
    rows = {f"Nodes in use{when}": f"{summary['nodesInUse']:,} of {summary['nodes']:,}"}
    for name, shares in summary["utilisation"].items():
        if outcome.replay:
            rows[f"{name} utilisation, mean"] = f"{shares['mean']:.1%}"
            rows[f"{name} utilisation, peak"] = f"{shares['peak']:.1%}"
        else:
            rows[f"{name} utilisation"] = f"{shares['final']:.1%}"
    for name, gpus in usage.gpus.items():
        rows[f"{name} free{when}"] = f"{gpus.free:,} of {gpus.total:,}"
        rows[f"{name} stranded{when}"] = f"{gpus.stranded:,}"
    if outcome.replay or usage.waits["max"]:
        rows |= {f"Waiting time, {name}": duration(wait) for name, wait in usage.waits.items()}
        rows["Simulated time"] = duration(usage.seconds)
    return rows


def side_by_side(outcomes: Mapping[str, Outcome]) -> list[list[str]]:
    """Rows of a label, then a figure for each outcome."""
    first = next(iter(outcomes.values()))
    placed = {(bound.pod.key, bound.pod.node_name) for bound in first.bound}
    columns = []
    for outcome in outcomes.values():
        moved = sum((bound.pod.key, bound.pod.node_name) not in placed for bound in outcome.bound)
        counts = {
            "Pods bound": f"{len(outcome.bound):,}",
            "Pods pending": f"{len(outcome.pending):,}",
            "Pods preempted": f"{len(outcome.preempted):,}",
        }
        if len(outcomes) > 1:
            counts["Placed differently"] = "-" if outcome is first else f"{moved:,}"
        columns.append(counts | figures(outcome))
    labels = dict.fromkeys(label for column in columns for label in column)
    return [[label, *(column.get(label, "-") for column in columns)] for label in labels]
