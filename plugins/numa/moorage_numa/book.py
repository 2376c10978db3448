"""One node's zones: its report, less the pods that the report does not count yet."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence, Set

from moorage import Placement, Pod
from moorage_numa.demand import Demand
from moorage_numa.fitting import Share, force, place
from moorage_numa.plans import Plan, plan_for
from moorage_numa.tenant import Tenant, recorded_zones
from moorage_numa.zones import Free, Report, Room, close, copy_of, covers_each, take_each


class Book(ABC):
    """Charges are not stored. They are replayed from `tenants`, so none can leak.

    Subclasses know how one kind of report says which pods it counts.
    """

    def __init__(self, report: Report) -> None:
        self.report = report
        self.tenants: dict[str, Tenant] = {}
        self._departed: list[Tenant] = []
        self._room: Room | None = None

    def replace_report(self, report: Report) -> None:
        self.reconcile()
        if report.layout is not self.report.layout:
            for tenant in self.tenants.values():
                tenant.share = None
        self.report, self._departed, self._room = report, [], None

    def admit(self, tenant: Tenant, ordinary: int) -> None:
        room, holds = None, {hold.uid for hold in tenant.placement.holds}
        if tenant.placement.assumed:
            tenant.assign(self.predict(tenant, ordinary, holds))
            if tenant.share and not holds and (plan := self._plan(tenant)):
                free = copy_of(self.room().free)
                _charge(tenant, plan, tenant.share, free)
                room = Room(self.report.layout, free).interned()
        self.tenants[tenant.pod.uid] = tenant
        self._room = room

    def update(self, tenant: Tenant, placement: Placement, demand: Demand) -> None:
        if demand.shape != tenant.demand.shape:
            tenant.share = self._room = None
        if placement.holds or tenant.placement.holds or placement.pod.phase != tenant.pod.phase:
            self._room = None
        tenant.placement, tenant.demand = placement, demand

    def dismiss(self, tenant: Tenant) -> None:
        self.reconcile()
        del self.tenants[tenant.pod.uid]
        if tenant.reported and tenant.refundable:
            self._departed.append(tenant)
        self._room = None

    def room(self, removed: Set[str] = frozenset(), added: Sequence[Tenant] = ()) -> Room:
        """The zones as they will be, with the pods of some UIDs gone and others there."""
        self.reconcile()
        if self._room is None:
            self._room = self._replay(frozenset(), (), remember=True)
        if added or (removed and not removed.isdisjoint(self._known_uids())):
            return self._replay(removed, added, remember=False)
        return self._room

    def predict(
        self, tenant: Tenant, ordinary: int, removed: Set[str], added: Sequence[Tenant] = ()
    ) -> Share | None:
        """In a hold's zones if they will do, so that they are still there after a rollback."""
        plan = self._plan(tenant)
        if plan is None or self.report.problem:
            return None
        free = self.room(removed, added).free
        preferences = filter(None, map(self.zones_of, reversed(tenant.placement.holds)))
        shares = (place(plan, free, among, ordinary) for among in [*preferences, ()])
        return next(filter(None, shares), None)

    def zones_of(self, pod: Pod) -> tuple[int, ...]:
        tenant = self.tenants.get(pod.uid)
        return tenant.zones if tenant else recorded_zones(pod)

    @abstractmethod
    def reconcile(self) -> None:
        """Bring each tenant's `reported` up to date, and drop the room if one changed."""

    @abstractmethod
    def _reported_free(self, gone: Sequence[Tenant], removed: Set[str]) -> Free:
        """What the report leaves free, with these reported tenants, and pods by UID, refunded."""

    @abstractmethod
    def _reported_zones(self, tenant: Tenant) -> Iterable[int]: ...

    def _charge_unseen(self, tenant: Tenant, plan: Plan, free: Free) -> None:
        """Take off what a counted pod has beyond what the report shows."""
        if plan.closes:
            close(free, free.keys() & self._reported_zones(tenant), plan.closes)

    def _known_uids(self) -> Iterable[str]:
        return self.tenants

    def _plan(self, tenant: Tenant) -> Plan | None:
        return plan_for(self.report.layout, tenant.demand, tenant.rules)

    def _replay(self, removed: Set[str], added: Sequence[Tenant], *, remember: bool) -> Room:
        tenants = self.tenants.values()
        # A hold that is a real pod stays in the ledger for a moment after its owner has its room.
        takers = (t for t in tenants if not t.pod.placeholder)
        handed_over = {h.uid for t in takers for h in t.placement.holds if not h.placeholder}
        removed = removed | handed_over
        gone = [t for t in tenants if t.reported and t.pod.uid in removed]
        free = self._reported_free(self._departed + gone, removed)
        charged = []
        for tenant in tenants:
            if tenant.pod.uid not in removed and (plan := self._plan(tenant)):
                if not tenant.reported:
                    charged.append((tenant, plan))
                else:
                    self._charge_unseen(tenant, plan, free)
        planned = [(tenant, plan) for tenant in added if (plan := self._plan(tenant))]
        charged += [pair for pair in planned if pair[0].zones]

        # Pods keep their predicted zones while they fit there. Holds yield, as no node sees them.
        charged.sort(key=lambda pair: pair[0].pod.placeholder)
        displaced = []
        for tenant, plan in charged:
            if share := _share_in_own_zones(tenant, plan, free):
                _charge(tenant, plan, share, free)
                if remember and not tenant.share:
                    tenant.share = share
            elif tenant.zones and tenant.demand.remainder:
                force(plan, free, tenant.zones)
            else:
                displaced.append((tenant, plan))

        displaced.sort(key=lambda pair: (pair[0].pod.placeholder, pair[0].created))
        displaced += [pair for pair in planned if not pair[0].zones]
        for tenant, plan in displaced:
            if share := place(plan, free):
                _charge(tenant, plan, share, free)
                if remember and not tenant.zones:
                    tenant.assign(share)
            else:
                force(plan, free, tenant.zones)
        return Room(self.report.layout, free).interned()


def _share_in_own_zones(tenant: Tenant, plan: Plan, free: Free) -> Share | None:
    share = tenant.share
    parts = [share.shown, *share.hidden(starting=tenant.is_starting)] if share else []
    if parts and not plan.closes and covers_each(free, parts):
        return share
    return place(plan, free, tenant.zones) if tenant.zones else None


def _charge(tenant: Tenant, plan: Plan, share: Share, free: Free) -> None:
    take_each(free, [share.shown])
    share.take_hidden(free, starting=tenant.is_starting)
    close(free, share.zones, plan.closes)
