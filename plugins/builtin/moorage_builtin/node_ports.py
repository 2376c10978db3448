"""NodePorts."""

from collections.abc import Iterable

from moorage import (
    Change,
    HostPort,
    NodeInfo,
    Nodes,
    Plugin,
    Pod,
    Rejections,
    Source,
    Status,
    Trigger,
    hookimpl,
)

PORT_TAKEN = Status.unschedulable("node(s) didn't have free ports for the requested pod ports")

_EVERY_ADDRESS = "0.0.0.0"
_Barring = frozenset[tuple[int, str, str | None]]


class NodePorts(Plugin):
    """Keep a pod off nodes where one of its host ports is in use."""

    @hookimpl
    def pre_filter(self, pod: Pod) -> Status | None:
        return None if pod.host_ports else Status.skip()

    @hookimpl
    def filter_nodes(self, pod: Pod, nodes: Nodes) -> Rejections:
        # The digest spares a pod with ports that nobody has asked for a look at every placed pod.
        digests = nodes.column(_digest_of_node, reads_pods=True)
        taken = (digests & _digest(pod.host_ports)) != 0
        suspects = nodes.take(taken)
        taken[taken.copy()] = suspects.column(
            _uses, pod.derived(_barring), dtype=bool, reads_pods=True
        )
        return Rejections.where(taken, PORT_TAKEN)

    @hookimpl
    def triggers(self) -> list[Trigger]:
        return [
            Trigger(Source.NODE, Change.ADD),
            Trigger(Source.PLACED_POD, Change.DELETE, _frees_a_port),
        ]


def _frees_a_port(pod: Pod, gone: Pod, _: None) -> bool:
    return _clash(pod.derived(_barring), gone.host_ports)


def _digest(ports: Iterable[HostPort]) -> int:
    """A bit for each port number: ports that clash share a bit."""
    return sum({1 << port.port % 61 for port in ports})


def _digest_of_node(node: NodeInfo) -> int:
    return _digest([port for pod in node.pods for port in pod.host_ports])


def _barring(pod: Pod) -> _Barring:
    """The ports that clash with the pod's. An address of None stands for any."""
    return frozenset(
        (port, protocol, None if ip == _EVERY_ADDRESS else address)
        for ip, protocol, port in pod.host_ports
        for address in (ip, _EVERY_ADDRESS)
    )


def _uses(node: NodeInfo, barring: _Barring) -> bool:
    return any(_clash(barring, pod.host_ports) for pod in node.pods if pod.host_ports)


def _clash(barring: _Barring, used: Iterable[HostPort]) -> bool:
    return any(
        (port, protocol, ip) in barring or (port, protocol, None) in barring
        for ip, protocol, port in used
    )
