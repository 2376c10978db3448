"""The one tree of queues, and which leaf a pod is in."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from moorage_quota.queues import NAMESPACES, ROOTS, VOLCANO_QUEUE, Queue

_DEFAULT = "default"
_KOORDINATOR_DEFAULT = "koordinator-default-quota"


class Branch:
    """A queue in its place. `path` leads from it to the root, and `used` includes its children."""

    def __init__(self, queue: Queue, parent: Branch | None = None, problem: str = "") -> None:
        self.queue, self.parent = queue, parent
        self.path: tuple[Branch, ...] = (self, *parent.path) if parent else (self,)
        self.children: list[Branch] = []
        self.problem: str = problem or queue.problem or (parent.problem if parent else "")
        """Why its pods cannot be judged. They stay pending, and those that run are left alone."""
        self.is_limited = any(branch.queue.limit for branch in self.path)
        self.used: Counter[str] = Counter()
        if parent:
            parent.children.append(self)

    def __iter__(self) -> Iterator[Branch]:
        yield self
        for child in self.children:
            yield from child


class Tree:
    """Unless it `lends_unassigned`, all queues together are limited to their guarantees."""

    def __init__(self, queues: Iterable[Queue], *, lends_unassigned: bool) -> None:
        oldest_first = sorted(queues, key=lambda queue: (queue.created, queue.title))
        given = next((queue for queue in oldest_first if _is_root(queue)), None)
        others = [queue for queue in oldest_first if not _is_root(queue)]
        # Volcano's controller gives its root the whole cluster, which is no team's guarantee.
        root = replace(given or Queue(VOLCANO_QUEUE, "root"), guaranteed={}, held={}, problem="")
        if not lends_unassigned:
            assigned: Counter[str] = Counter()
            for queue in others:
                assigned.update(queue.guaranteed if queue.parent in ROOTS else {})
            root = replace(root, limit=assigned)
        self.root = Branch(root)
        self.no_queue = Branch(Queue(VOLCANO_QUEUE, ""))
        self.branches = self._grow(others)
        self.governed = frozenset(name for each in self.root for name in each.queue.guaranteed)
        """Only these resources count as borrowed."""
        self.holds = any(each.queue.held for each in self.root)
        self._named = {(True, "root"): self.root}
        self._of_namespace: dict[str, Branch] = {}
        for branch in self.branches:
            self._named.setdefault((_is_volcanos(branch.queue), branch.queue.name), branch)
        quotas = [b for b in self.branches if not (_is_volcanos(b.queue) or _is_parent(b))]
        for namespace, branch in (
            *((b.queue.name, b) for b in quotas if b.queue.is_koordinators),
            *((namespace, b) for b in quotas for namespace in b.queue.covers),
            *((b.queue.namespace, b) for b in quotas),
        ):
            self._of_namespace.setdefault(namespace, branch)
        self._found: dict[tuple[str, str, str], Branch] = {}

    def leaf(self, namespace: str, volcano_name: str, koordinator_name: str) -> Branch:
        """For a pod that names these queues, or none. One outside the tree may have a problem."""
        asked = namespace, volcano_name, koordinator_name
        if asked not in self._found:
            self._found[asked] = self._checked(self._find(*asked), namespace)
        return self._found[asked]

    def _grow(self, queues: list[Queue]) -> list[Branch]:
        """A queue that does not lead to the root stays outside the tree."""
        children: dict[tuple[bool, str] | None, list[Queue]] = {}
        for queue in queues:
            key = None if queue.parent in ROOTS else (_is_volcanos(queue), queue.parent)
            children.setdefault(key, []).append(queue)
        grown = [Branch(queue, self.root) for queue in children.pop(None, ())]
        for parent in grown:  # It grows as this goes.
            key = _is_volcanos(parent.queue), parent.queue.name
            grown += [Branch(queue, parent) for queue in children.pop(key, ())]
        for queue in (queue for strays in children.values() for queue in strays):
            why = f"{queue.title} has the parent {queue.parent!r}, which does not lead to the root"
            grown.append(Branch(queue, problem=f"{why}; create it, or name another"))
        return grown

    def _find(self, namespace: str, volcano_name: str, koordinator_name: str) -> Branch:
        if volcano_name not in ("", _DEFAULT):
            missing = f"Queue {volcano_name} not found"
            return self._named.get((True, volcano_name)) or self._refusal(missing)
        if koordinator_name:
            named = self._named.get((False, koordinator_name))
            # Else a label would let any pod spend another namespace's quota.
            if named and (named.queue.is_koordinators or named.queue.namespace == namespace):
                return named
            if koordinator_name != _KOORDINATOR_DEFAULT:
                return self._refusal(f"ElasticQuota {koordinator_name} not found")
        return (
            self._of_namespace.get(namespace)
            or self._named.get((True, _DEFAULT))
            or self._named.get((False, _KOORDINATOR_DEFAULT))
            or self.no_queue
        )

    def _checked(self, branch: Branch, namespace: str) -> Branch:
        for queue in (each.queue for each in branch.path):
            if queue.confined_to is not None and namespace not in queue.confined_to:
                why = f"{queue.title} is not open to the namespace {namespace}"
                return self._refusal(f"{why}; see its annotation {NAMESPACES}")
        if _is_parent(branch):
            return self._refusal(f"{branch.queue.title} is a parent; name one of its leaves")
        return branch

    def _refusal(self, why: str) -> Branch:
        return Branch(self.no_queue.queue, problem=why)


def _is_root(queue: Queue) -> bool:
    return (_is_volcanos(queue), queue.name) in ((True, "root"), (False, "koordinator-root-quota"))


def _is_volcanos(queue: Queue) -> bool:
    return queue.kind == VOLCANO_QUEUE


def _is_parent(branch: Branch) -> bool:
    return bool(branch.children) or branch.queue.is_parent or _is_root(branch.queue)
