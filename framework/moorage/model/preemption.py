"""A plan to make room for a pod or a group."""

from dataclasses import dataclass

from moorage.model.pod import Pod


@dataclass(frozen=True, slots=True)
class Preemption:
    """Nominate the pod to `node_name` and evict `victims`, which may be none and on any node.

    A plan for several pending pods has each with its node in `nominations`, in the order in which
    they fit.
    """

    node_name: str
    victims: tuple[Pod, ...] = ()
    budget_violations: int = 0
    nominations: tuple[tuple[Pod, str], ...] = ()
