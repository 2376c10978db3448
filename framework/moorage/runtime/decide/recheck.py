"""The last look before Bind. The API server would bind to a node that is gone, or full."""

from dataclasses import replace

from moorage.model.errors import NodeNotFoundError
from moorage.runtime.decide.cycle import Cycle
from moorage.runtime.decide.failure import Failure
from moorage.table.nodes import rows_of
from moorage.table.rejections import by_status


def recheck(cycle: Cycle, node_name: str) -> Failure | None:
    """Fail if a filter minds a pod that someone else has put on the node since it was chosen.

    A filter is judged by what those pods change. Its own books have moved on, and count the pod
    itself and later ones, so it may well object to the node with them or without.
    """
    node, pod = cycle.table.get(node_name), cycle.pod
    if node is None:
        return Failure.from_error(NodeNotFoundError(node_name))
    if not (unforeseen := cycle.cache.ledger.unforeseen_by(pod.uid, node_name)):
        return None
    with_them = node.view(remove=[pod, *cycle.holds.get(node_name, ())])
    rows = rows_of(cycle.table, [with_them, with_them.view(remove=unforeseen)])
    for plugin, call in cycle.profile.hooks.filter:
        rejections = None if plugin in cycle.skipped else call(cycle, pod, rows)
        if rejections and rejections.mask.tolist() == [True, False]:
            failure = Failure.after_assume(plugin, next(by_status(rejections))[0])
            return replace(failure, retry=replace(failure.retry, at_once=True))
    return None
