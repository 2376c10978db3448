"""The queueing hint of a filter that judges a node by the Node alone."""

from collections.abc import Callable

from moorage import NodeInfo, Pod


def now_passes(
    passes: Callable[[Pod, NodeInfo], bool],
) -> Callable[[Pod, NodeInfo | None, NodeInfo], bool]:
    """A hint that fires for a node that passes, and that is new or did not pass before."""

    def hint(pod: Pod, old: NodeInfo | None, new: NodeInfo) -> bool:
        return passes(pod, new) and (old is None or not passes(pod, old))

    return hint
