"""Seats pods one after another on views of the nodes, evicting as little as it can."""

import heapq
from collections.abc import Iterator, Sequence

from moorage import Code, CycleState, Handle, NodeInfo, Pod, Status
from moorage_gang.evictions import NO_HARM, Evictions, Harm
from moorage_gang.gang import Shape, shape_of
from moorage_gang.topology import Domain, Topology

_MAX_RANKINGS = 8


class WhatIf:
    """Arithmetic on requests only ranks the nodes: the profile's filters decide each seat.

    `state` and `pod` are the current attempt's. `homes` is each seated pod's node, by UID.
    """

    def __init__(
        self,
        handle: Handle,
        state: CycleState,
        pod: Pod,
        evictions: Evictions,
        *,
        evict: bool = True,
        shunned: Sequence[Domain] = (),
    ) -> None:
        self._handle, self._state, self._pod = handle, state, pod
        self._evictions, self._evict = evictions, evict
        self.topology = Topology(handle.nodes, shunned)
        self._views: dict[str, NodeInfo] = {}
        self._ranking: list[tuple[Harm, str]] = []
        self._ranked_for: Shape | None = None
        self._rankings = 0
        self.homes: dict[str, str] = {}

    def seat(self, pod: Pod) -> bool:
        for node in self._candidates(pod):
            if self.topology.allows(pod, node) and (victims := self._room(pod, node)) is not None:
                self._take(pod, node, victims)
                return True
        return False

    def _take(self, pod: Pod, node: NodeInfo, victims: list[Pod]) -> None:
        self.homes[pod.uid] = node.name
        self.topology.seat(pod, node)
        self._views[node.name] = node.view(remove=victims, add=[pod])
        heapq.heappush(self._ranking, (NO_HARM, node.name))
        for companion in self._evictions.add(victims):
            if other := self._view(companion.node_name):
                self._views[other.name] = other.view(remove=[companion])
                heapq.heappush(self._ranking, (NO_HARM, other.name))

    def _view(self, name: str) -> NodeInfo | None:
        return self._views.get(name) or self._handle.node(name)

    # Which node to try next. One ranking serves many members, which keeps a large gang linear.

    def _candidates(self, pod: Pod) -> Iterator[NodeInfo]:
        if nominated := self._view(self._handle.nominated_node(pod) or ""):
            yield nominated
        shape = pod.derived(shape_of)
        if shape == self._ranked_for or self._rankings >= _MAX_RANKINGS:
            yield from self._best_ranked(pod)
        self._rank(pod)
        self._ranked_for, self._rankings = shape, self._rankings + 1
        yield from self._best_ranked(pod)

    def _rank(self, pod: Pod) -> None:
        nodes = [self._views.get(node.name, node) for node in self._handle.nodes]
        self._ranking = []
        for node, verdict in zip(nodes, self._verdicts(pod, nodes), strict=True):
            if verdict is None:
                # The attempt's own pod has just failed there, so an extender must object.
                if pod is not self._pod or node.is_view:
                    self._ranking.append((NO_HARM, node.name))
            elif self._evict and verdict.code is Code.UNSCHEDULABLE:
                harm = self._estimate(pod, node)
                if harm is not None:
                    self._ranking.append((harm, node.name))
        heapq.heapify(self._ranking)

    def _best_ranked(self, pod: Pod) -> Iterator[NodeInfo]:
        while self._ranking:
            ranked_at, name = heapq.heappop(self._ranking)
            node = self._view(name)
            if node is None or (harm := self._estimate(pod, node)) is None:
                continue
            if harm > ranked_at:
                heapq.heappush(self._ranking, (harm, name))
            else:
                yield node

    def _estimate(self, pod: Pod, node: NodeInfo) -> Harm | None:
        """The harm of freeing what the pod requests, or None if that cannot be done."""
        wanted = {**pod.requests, "pods": 1}
        short = {r: n - node.free(r) for r, n in wanted.items() if n and r in node.allocatable}
        victims: list[Pod] = []
        # A hold may turn out to be the pod's to use.
        holds = [other for other in node.pods if other.placeholder]
        for other in (*holds, *self._lower(pod, node)):
            if max(short.values(), default=0) <= 0:
                break
            freed = {r: 1 if r == "pods" else other.requests.get(r, 0) for r in short}
            if any(short[r] > 0 and freed[r] for r in short):
                short = {r: amount - freed[r] for r, amount in short.items()}
                if not other.placeholder:
                    victims.append(other)
        return None if max(short.values(), default=0) > 0 else self._evictions.harm(victims)

    # Who must leave one node

    def _lower(self, pod: Pod, node: NodeInfo) -> list[Pod]:
        if not self._evict or pod.spec.get("preemptionPolicy") == "Never":
            return []
        return self._evictions.cheapest_first(
            other
            for other in node.pods
            if other.priority < pod.priority and not other.static and other.uid not in self.homes
        )

    def _room(self, pod: Pod, node: NodeInfo) -> list[Pod] | None:
        """The victims that make the pod fit, or None if none do."""
        lower = self._evictions.permitted(self._lower(pod, node))
        views = [node]
        for other in lower:
            views.append(views[-1].view(remove=[other]))
        verdicts = self._verdicts(pod, views)
        if None not in verdicts:
            return None
        enough = verdicts.index(None)
        if not enough:
            return []
        view, victims = views[enough], [lower[enough - 1]]
        for other in reversed(lower[: enough - 1]):
            with_other = view.view(add=[other])
            if self._verdicts(pod, [with_other]) == [None]:
                view = with_other
            else:
                victims.append(other)
        return victims

    def _verdicts(self, pod: Pod, nodes: list[NodeInfo]) -> list[Status | None]:
        return self._handle.run_filters(pod, nodes, self._state if pod is self._pod else None)
