"""The one tree of queues, and which leaf a pod is in."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from moorage_quota.queues import NAMESPACES, ROOTS, VOLCANO_QUEUE, Queue

_DEFAULT = "default"
_KOORDINATOR_DEFAULT = "koordinator-default-quota"
_MOST_LEVELS = 32
_NO_QUEUE = Queue(VOLCANO_QUEUE, "")


class Branch:
    """A queue in its place. `path` leads from it to the root, and `used` includes its children."""

    def __init__(self, queue: Queue, parent: Branch | None = None, problem: str = "") -> None:
        self.queue, self.parent = queue, parent
        self.path: tuple[Branch, ...] = (self, *parent.path) if parent else (self,)
        self.children: list[Branch] = []
        self.problem: str = problem or queue.problem or (parent.problem if parent else "")
        """Why its pods cannot be judged. They stay pending, and those that run are left alone."""
        self.is_limited = any(branch.queue.limit for branch in self.path)
        self.holds = False
        """Whether it, or a queue below it, holds anything."""
        self.used: Counter[str] = Counter()

    def add_child(self, queue: Queue) -> Branch:
        if len(self.path) > _MOST_LEVELS or (self.problem and not self.parent):
            why = f"{queue.title} is more than {_MOST_LEVELS} levels deep; name a higher parent"
            return Branch(queue, problem=why)
        self.children.append(child := Branch(queue, self))
        for branch in child.path if queue.held else ():
            branch.holds = True
        return child


class Tree:
    """Unless it `lends_unassigned`, all queues together are limited to their guarantees."""

    def __init__(self, queues: Iterable[Queue], *, lends_unassigned: bool) -> None:
        oldest_first = sorted(queues, key=lambda queue: (queue.created, queue.title))
        given = next((queue for queue in oldest_first if _is_root(queue)), None)
        others = [queue for queue in oldest_first if not _is_root(queue)]
        # Volcano's controller gives its root the whole cluster, which is no team's guarantee.
        root = replace(given or Queue(VOLCANO_QUEUE, "root"), guaranteed={}, held={}, problem="")
        self.assigned: Counter[str] = Counter()
        for queue in () if lends_unassigned else others:
            self.assigned.update(queue.guaranteed if queue.parent in ROOTS else {})
        lower = {name: n for name, n in self.assigned.items() if n < root.limit.get(name, n + 1)}
        self.root = Branch(replace(root, limit={**root.limit, **lower}))
        self.no_queue, self.system = Branch(_NO_QUEUE), Branch(_NO_QUEUE)
        self.branches = self._grow(others)
        inside = [branch for branch in self.branches if branch.parent]
        self.governed = frozenset(name for each in inside for name in each.queue.guaranteed)
        """Only these resources count as borrowed."""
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
        self._found: dict[tuple[str, str, str, bool], Branch] = {}

    def leaf(
        self, namespace: str, volcano_name: str, koordinator_name: str, *, critical: bool
    ) -> Branch:
        """For a pod that names these queues, or none. One outside the tree may have a problem."""
        asked = namespace, volcano_name, koordinator_name, critical
        if asked not in self._found:
            self._found[asked] = self._checked(self._find(*asked), namespace)
        return self._found[asked]

    def _grow(self, queues: list[Queue]) -> list[Branch]:
        """A queue that does not lead to the root stays outside the tree."""
        children: dict[tuple[bool, str] | None, list[Queue]] = {}
        for queue in queues:
            key = None if queue.parent in ROOTS else (_is_volcanos(queue), queue.parent)
            children.setdefault(key, []).append(queue)
        grown = [self.root.add_child(queue) for queue in children.pop(None, ())]
        for parent in grown:  # It grows as this goes.
            key = _is_volcanos(parent.queue), parent.queue.name
            grown += [parent.add_child(queue) for queue in children.pop(key, ())]
        for queue in (queue for strays in children.values() for queue in strays):
            why = f"{queue.title} has the parent {queue.parent!r}, which does not lead to the root"
            grown.append(Branch(queue, problem=f"{why}; create it, or name another"))
        return grown

    def _find(
        self, namespace: str, volcano_name: str, koordinator_name: str, critical: bool
    ) -> Branch:
        if volcano_name not in ("", _DEFAULT):
            missing = f"Queue {volcano_name} not found"
            return self._named.get((True, volcano_name)) or _refusal(missing)
        if koordinator_name:
            named = self._named.get((False, koordinator_name))
            # Else a label would let any pod spend another namespace's quota.
            if named and (named.queue.is_koordinators or named.queue.namespace == namespace):
                return named
            if koordinator_name != _KOORDINATOR_DEFAULT:
                return _refusal(f"ElasticQuota {koordinator_name} not found")
        return (
            self._of_namespace.get(namespace)
            or (self.system if critical else None)
            or self._named.get((True, _DEFAULT))
            or self._named.get((False, _KOORDINATOR_DEFAULT))
            or self.no_queue
        )

    def _checked(self, branch: Branch, namespace: str) -> Branch:
        for queue in (each.queue for each in branch.path):
            if queue.confined_to is not None and namespace not in queue.confined_to:
                why = f"{queue.title} is not open to the namespace {namespace}"
                return _refusal(f"{why}; see its annotation {NAMESPACES}")
        if _is_parent(branch):
            # Pods that ran in it before it had children are still charged to it.
            why = f"{branch.queue.title} is a parent; name one of its leaves"
            return Branch(_NO_QUEUE, branch, why)
        return branch


def _refusal(why: str) -> Branch:
    return Branch(_NO_QUEUE, problem=why)


def _is_root(queue: Queue) -> bool:
    return (_is_volcanos(queue), queue.name) in ((True, "root"), (False, "koordinator-root-quota"))


def _is_volcanos(queue: Queue) -> bool:
    return queue.kind == VOLCANO_QUEUE


def _is_parent(branch: Branch) -> bool:
    return bool(branch.children) or branch.queue.is_parent or _is_root(branch.queue)
