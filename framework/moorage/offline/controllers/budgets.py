"""Stands in for the disruption controller, which says how many pods a budget can spare."""

from collections import Counter
from collections.abc import Mapping

from moorage.cache.budgets import BUDGET
from moorage.model.objects import EMPTY, POD, Obj, key_of
from moorage.model.selectors import Selector
from moorage.offline.controllers.selection import Selection
from moorage.offline.controllers.workload import Context, is_ready, share
from moorage.offline.controllers.workloads import OwnerKey, Workloads, owner_key
from moorage.offline.manifests import Manifest


class _Budget:
    def __init__(self, obj: Obj, source: Manifest, context: Context, workloads: Workloads) -> None:
        self._obj, self._source, self._context, self._workloads = obj, source, context, workloads
        self._spec, status = obj["spec"], obj.get("status") or EMPTY
        self._observed = status if status.get("observedGeneration") else EMPTY
        self._pods: dict[str, OwnerKey | None] = {}
        self._healthy: set[str] = set()
        self._by_owner = Counter[OwnerKey | None]()
        self._most_by_owner = Counter[OwnerKey | None]()
        self._unseen = 0
        self._written_for: tuple[int, int] | None = None
        """The counts of pods for which a user wrote the status. It stands until they change."""

    def begin(self, pods: list[Obj]) -> None:
        for pod in pods:
            self.see(pod)
        # A dump may have only some of the pods that the real controller counted.
        self._unseen = max((self._observed.get("currentHealthy") or 0) - len(self._healthy), 0)
        if _is_a_users(self._obj.get("status") or EMPTY):
            self._written_for = len(self._pods), len(self._healthy)
        self.wake()

    def see(self, pod: Obj, *, gone: bool = False) -> None:
        uid, owner = pod["metadata"]["uid"], owner_key(pod)
        if uid in self._pods:
            self._by_owner[self._pods.pop(uid)] -= 1
            self._healthy.discard(uid)
        if not gone:
            self._pods[uid] = owner
            self._by_owner[owner] += 1
            self._most_by_owner[owner] = max(self._most_by_owner[owner], self._by_owner[owner])
            if is_ready(pod) and pod["metadata"]["name"] not in self._disrupted:
                self._healthy.add(uid)
        self.wake()

    @property
    def _disrupted(self) -> Obj:
        return self._observed.get("disruptedPods") or {}

    def wake(self) -> None:
        self._context.agenda.soon(self._write)

    def _write(self) -> None:
        if self._written_for == (len(self._pods), len(self._healthy)):
            return
        self._written_for = None
        field = "minAvailable" if self._spec.get("maxUnavailable") is None else "maxUnavailable"
        amount, healthy = self._spec[field], len(self._healthy) + self._unseen
        by_count = field == "minAvailable" and type(amount) is int
        expected = len(self._pods) + self._unseen if by_count else self._replicas()
        status = {"disruptionsAllowed": 0}
        if expected is not None:
            number = share(amount, expected, self._source, f"spec.{field}")
            desired = number if field == "minAvailable" else max(expected - number, 0)
            status = {
                "expectedPods": expected,
                "desiredHealthy": desired,
                "currentHealthy": healthy,
                "disruptionsAllowed": max(healthy - desired, 0) if expected else 0,
            }
        self._context.cluster.set_status(self._obj, status)

    def _replicas(self) -> int | None:
        """What the pods' controllers ask for. None if one of them, such as a Job, does not say."""
        sizes: dict[object, int] = {}
        is_partial = bool(self._unseen)
        for owner in filter(None, +self._by_owner):
            if workload := self._workloads.by_key.get(owner):
                if not (scale := workload.scale):
                    return None
                sizes[scale[0]] = scale[1]
            elif owner.kind in ("Job", "DaemonSet", "Node"):
                return None
            else:
                sizes[owner], is_partial = self._most_by_owner[owner], True
        return max(sum(sizes.values()), (self._observed.get("expectedPods") or 0) * is_partial)


def _is_a_users(status: Mapping[str, object]) -> bool:
    """Neither the controller's, nor the row of zeros that `kubectl create --dry-run` prints."""
    is_blank = "expectedPods" in status and not any(status.values())
    return "disruptionsAllowed" in status and not (status.get("observedGeneration") or is_blank)


class BudgetController:
    def __init__(self, context: Context, workloads: Workloads) -> None:
        self._context, self._workloads = context, workloads
        self._selection = Selection[_Budget](context.cluster)
        self._budgets: dict[str, _Budget] = {}
        self._follows_pods = False
        context.cluster.follow(BUDGET, lambda _: None, self._drop)

    def add(self, obj: Obj, source: Manifest) -> None:
        """One that sets no limit keeps the status that it was given."""
        spec = obj.get("spec") or EMPTY
        if spec.get("minAvailable") is not None or spec.get("maxUnavailable") is not None:
            if not self._follows_pods:
                self._follows_pods = True
                self._context.cluster.follow(POD, self._see, lambda pod: self._see(pod, gone=True))
            budget = _Budget(obj, source, self._context, self._workloads)
            self._budgets[key_of(obj)], selector = budget, Selector.parse(spec.get("selector"))
            budget.begin(self._selection.add(budget, obj["metadata"]["namespace"], selector))

    def _see(self, pod: Obj, *, gone: bool = False) -> None:
        for budget in self._selection.selecting(pod):
            budget.see(pod, gone=gone)

    def _drop(self, obj: Obj) -> None:
        if budget := self._budgets.pop(key_of(obj), None):
            self._selection.discard(budget)
