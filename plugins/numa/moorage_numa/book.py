"""One node's zones: its report, less the pods that the report does not count yet."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence, Set

from moorage import Placement, Pod
from moorage_numa.demand import Demand
from moorage_numa.fitting import Fit, Plan, fit_in, force, place, plan_for
from moorage_numa.tenant import Tenant, recorded_zones
from moorage_numa.zones import Free, Report, Room, close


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
        self.report, self._departed, self._room = report, [], None

    def admit(self, tenant: Tenant) -> None:
        room = None
        if tenant.placement.assumed and not self.report.problem:
            if tenant.placement.holds:
                tenant.zones = self.predict(tenant, {hold.uid for hold in tenant.placement.holds})
            elif isinstance(fit := fit_in(self.room(), tenant.demand, tenant.rules), Fit):
                tenant.zones, room = fit.zones, Room(self.report.layout, fit.free).interned()
        self.tenants[tenant.pod.uid] = tenant
        self._room = room

    def update(self, tenant: Tenant, placement: Placement, demand: Demand) -> None:
        if demand != tenant.demand or placement.holds or tenant.placement.holds:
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
        self, tenant: Tenant, removed: Set[str], added: Sequence[Tenant] = ()
    ) -> tuple[int, ...]:
        """Its zones: a hold's if they will do, so that they are still there after a rollback."""
        plan = self._plan(tenant)
        if plan is None or self.report.problem:
            return ()
        free = self.room(removed, added).free
        preferences = map(self.zones_of, reversed(tenant.placement.holds))
        fits = (place(plan, free, among) for among in [*filter(None, preferences), ()])
        return next((fit.zones for fit in fits if isinstance(fit, Fit)), ())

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

    def _known_uids(self) -> Iterable[str]:
        return self.tenants

    def _plan(self, tenant: Tenant) -> Plan | None:
        return plan_for(self.report.layout, tenant.demand, tenant.rules)

    def _replay(self, removed: Set[str], added: Sequence[Tenant], *, remember: bool) -> Room:
        tenants = self.tenants.values()
        # A hold that is a real pod stays in the ledger for a moment after its owner has its room.
        handed_over = {h.uid for t in tenants for h in t.placement.holds if not h.placeholder}
        removed = removed | handed_over
        gone = [t for t in tenants if t.reported and t.pod.uid in removed]
        free = self._reported_free(self._departed + gone, removed)
        charged = []
        for tenant in tenants:
            if tenant.pod.uid not in removed and (plan := self._plan(tenant)):
                if not tenant.reported:
                    charged.append((tenant, plan))
                elif plan.closes:
                    close(free, free.keys() & self._reported_zones(tenant), plan.closes)
        planned = [(tenant, plan) for tenant in added if (plan := self._plan(tenant))]
        charged += [pair for pair in planned if pair[0].zones]

        # Pods keep their predicted zones while they fit there. Holds yield, as no node sees them.
        charged.sort(key=lambda pair: pair[0].pod.placeholder)
        displaced = []
        for tenant, plan in charged:
            fit = place(plan, free, tenant.zones) if tenant.zones else None
            if isinstance(fit, Fit):
                free = fit.free
            elif tenant.zones and tenant.is_remainder:
                force(plan, free, tenant.zones)
            else:
                displaced.append((tenant, plan))

        displaced.sort(key=lambda pair: (pair[0].pod.placeholder, pair[0].created))
        displaced += [pair for pair in planned if not pair[0].zones]
        for tenant, plan in displaced:
            fit = place(plan, free)
            if not isinstance(fit, Fit):
                force(plan, free, tenant.zones)
                continue
            free = fit.free
            if remember and not tenant.zones:
                tenant.zones = fit.zones
        return Room(self.report.layout, free).interned()
