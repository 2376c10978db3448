"""The minResources check."""

from collections import Counter
from collections.abc import Iterable

from moorage import Handle, NodeInfo, Pod
from moorage_gang.gang import Gang, Standing


def lacking(handle: Handle, gang: Gang, pod: Pod) -> str | None:
    """What the cluster lacks of the gang's minResources, counting all the room it could get."""
    if gang.rules is None or not gang.rules.min_resources:
        return None
    wanted = dict(gang.rules.min_resources)
    wanted["pods"] = max(wanted.get("pods", 0), gang.rules.min_members)
    nodes, short = handle.nodes, Counter[str]()
    for name, amount in wanted.items():
        free = (nodes.allocatable(name) - nodes.requested(name)).clip(0)
        short[name] = amount - sum(free.tolist())
    for holders in (_members, _evictable, _usable_holds):
        if not +short:
            return None
        for holder in holders(handle, gang, pod):
            for name in short:
                short[name] -= 1 if name == "pods" else holder.requests.get(name, 0)
    listed = ", ".join(f"{_amount(name, gap)} {name}" for name, gap in sorted((+short).items()))
    return (
        f"the cluster is short of the minResources of {gang.name} by {listed}" if listed else None
    )


def _members(handle: Handle, gang: Gang, pod: Pod) -> Iterable[Pod]:
    return [member.pod for uid, member in gang.members.items() if uid in handle.ledger]


def _evictable(handle: Handle, gang: Gang, pod: Pod) -> Iterable[Pod]:
    if pod.spec.get("preemptionPolicy") == "Never":
        return []
    return [
        other
        for node in handle.nodes
        for other in node.pods
        if other.priority < pod.priority
        and not (other.static or other.placeholder or other.uid in gang.members)
    ]


def _usable_holds(handle: Handle, gang: Gang, pod: Pod) -> Iterable[Pod]:
    """The placeholders on each node where a member fits though no room is free."""
    views = [node.view(add=[_filler(node)]) for node in nodes_with_holds(handle)]
    usable: list[NodeInfo] = []
    for member in gang.having(Standing.PENDING):
        if not views:
            break
        judged = list(zip(views, handle.run_filters(member.pod, views), strict=True))
        usable += [view for view, verdict in judged if verdict is None]
        views = [view for view, verdict in judged if verdict is not None]
    return [other for node in usable for other in node.pods if other.placeholder]


def nodes_with_holds(handle: Handle) -> list[NodeInfo]:
    return list(handle.nodes.take(handle.nodes.column(_has_hold, dtype=bool, reads_pods=True)))


def _has_hold(node: NodeInfo) -> bool:
    return any(pod.placeholder for pod in node.pods)


def _filler(node: NodeInfo) -> Pod:
    """A pod that requests all that is free on a node."""
    free = {name: _amount(name, max(node.free(name), 0)) for name in node.allocatable}
    free.pop("pods", None)
    container = {"name": "filler", "resources": {"requests": free}}
    return Pod({"metadata": {"name": f"filler/{node.name}"}, "spec": {"containers": [container]}})


def _amount(name: str, amount: int) -> str:
    if name == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if name == "memory":
        for suffix, unit in (("Gi", 2**30), ("Mi", 2**20)):
            if amount and not amount % unit:
                return f"{amount // unit}{suffix}"
    return str(amount)
