"""Members that required affinity keeps in one domain, and the domains that are left to try."""

from collections import Counter
from collections.abc import Collection, Sequence, Set

import numpy as np

from moorage.model.affinity import AffinityTerm
from moorage.model.node import NodeInfo
from moorage.model.pod import Pod, amount_of
from moorage.model.selectors import Selector
from moorage.runtime.decide.room import places_for
from moorage.table.nodes import Nodes


class Ties:
    """The first of the `tied` members to be placed picks the domain for the others.

    If `strict`, none of them could be anywhere else, so nodes elsewhere need no look.
    """

    def __init__(self, members: Sequence[Pod], nodes: Nodes) -> None:
        self.tied: dict[str, Pod] = {}
        self.strict = False
        self._keys: set[str] = set()
        carried = Counter(term for pod in members for term in _attractions(pod))
        for term, _ in carried.most_common():
            selector = nodes.selector_of(term)
            if selected := [pod for pod in members if selector.matches(pod)]:
                carriers = [pod for pod in members if term in pod.affinity_terms]
                shared = set(carried).intersection(*map(_attractions, carriers))
                self.tied = {pod.uid: pod for pod in (*carriers, *selected)}
                self.strict = carriers == selected and not nodes.count(selector).any()
                self._keys = {each.topology_key for each in (shared if self.strict else [term])}
                break

    def domain_of(self, node: NodeInfo, nodes: Nodes) -> set[str]:
        """The names of the nodes that share the node's domain."""
        if not self._keys <= node.labels.keys():
            return {node.name}
        selector = Selector.of({key: node.labels[key] for key in self._keys})
        return set(nodes.take(nodes.matching(selector)).names)

    def too_small(
        self, nodes: Nodes, resources: Collection[str], spare: int, floor: float
    ) -> Set[str]:
        """The nodes of domains that are short of these resources for all but `spare` members.

        Pods with a priority below `floor`, and holds, are taken to be gone.
        """
        needed = len(self.tied) - spare
        if not self.strict or needed <= 0:
            return set()
        least = {name: min(amount_of(p, name) for p in self.tied.values()) for name in resources}
        seats = places_for(nodes, [(name, n) for name, n in least.items() if n], floor, needed)
        codes = np.stack([nodes.domains(key) for key in self._keys])
        domains = np.unique(codes, axis=1, return_inverse=True)[1].ravel()
        return set(nodes.take(np.bincount(domains, seats)[domains] < needed).names)


def _attractions(pod: Pod) -> list[AffinityTerm]:
    return [term for term in pod.affinity_terms if term.required and not term.anti]
