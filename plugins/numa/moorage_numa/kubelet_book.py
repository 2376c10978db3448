"""The book of a NodeResourceTopology, which gives totals and at best a fingerprint of its pods."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set

from moorage import Placement, is_extended_resource
from moorage_numa.book import Book
from moorage_numa.demand import Demand
from moorage_numa.fingerprint import Resident, pods_counted_by
from moorage_numa.plans import Plan
from moorage_numa.tenant import Tenant, is_leaving
from moorage_numa.whereabouts import charge_unseen, in_use, refund, zones_shown
from moorage_numa.zones import Free, Report, copy_of, covers, total

# A report this much later than a pod's start counts it, even if its fingerprint matches nothing.
PATIENCE_SECONDS = 300


class KubeletBook(Book):
    def __init__(
        self, report: Report, residents: Mapping[str, Resident], now: Callable[[], float]
    ) -> None:
        super().__init__(report)
        self._residents = residents
        self._now = now
        self._former_names: set[str] = set()
        self._begin_report()

    def _begin_report(self) -> None:
        self._received_at = self._now()
        self._counted: frozenset[str] | None = None
        self._searched = False
        self._stale = True

    def replace_report(self, report: Report) -> None:
        super().replace_report(report)
        self._begin_report()
        self._former_names.clear()
        for tenant in self.tenants.values():
            tenant.refundable = False

    def residents_changed(self) -> bool:
        """Whether that may end a charge."""
        self._stale = True
        return self._counted is None and any(map(self._is_in_doubt, self.tenants.values()))

    def admit(self, tenant: Tenant, ordinary: int) -> None:
        pod, version = tenant.pod, self.report.version
        tenant.has_namesake = pod.key in self._former_names
        if tenant.placement.assumed or tenant.has_namesake:
            tenant.placed_under = version
        elif pod.phase != "Pending":
            tenant.found_running = True
            self._note_start(tenant, None if tenant.placed_under is None else version)
        super().admit(tenant, ordinary)
        for hold in tenant.placement.holds:
            if held := self.tenants.get(hold.uid):
                held.refundable = held.reported
        self._stale = True

    def update(self, tenant: Tenant, placement: Placement, demand: Demand) -> None:
        super().update(tenant, placement, demand)
        if tenant.started_at is None and placement.pod.phase != "Pending":
            self._note_start(tenant, self.report.version)
        self._stale = True
        if not tenant.leaving and is_leaving(placement.pod):
            # It was still running when the current report came.
            self.reconcile()
            tenant.leaving, tenant.refundable = True, tenant.reported

    def dismiss(self, tenant: Tenant) -> None:
        super().dismiss(tenant)
        if not tenant.placement.assumed and not tenant.pod.placeholder:
            self._former_names.add(tenant.pod.key)
        self._stale = True

    def reconcile(self) -> None:
        if not self._stale or self.report.problem:
            return
        self._stale = False
        self._search_fingerprint()
        for tenant in sorted(self.tenants.values(), key=lambda tenant: tenant.pod.start_time):
            if self._is_in_doubt(tenant) and self._is_counted(tenant):
                tenant.reported, self._room = True, None
            if tenant.reported and tenant.pod.uid in (self._counted or ()):
                tenant.refundable = True

    def _note_start(self, tenant: Tenant, under: str | None) -> None:
        tenant.started_at, tenant.started_under = self._now(), under

    def _is_in_doubt(self, tenant: Tenant) -> bool:
        return not (
            tenant.reported
            or tenant.placement.assumed
            or tenant.pod.placeholder
            or tenant.placed_under == self.report.version
        )

    def _search_fingerprint(self) -> None:
        if not self.report.fingerprint or self._counted is not None or not self.tenants:
            return
        if self._searched and not any(map(self._is_in_doubt, self.tenants.values())):
            return
        self._searched = True
        self._counted = pods_counted_by(self.report, list(self._residents.values()))
        if self._counted is not None:
            for uid, tenant in self.tenants.items():
                if tenant.reported and uid not in self._counted:
                    tenant.reported, self._room = False, None

    def _is_counted(self, tenant: Tenant) -> bool:
        if self._counted is not None:
            if tenant.pod.uid not in self._counted:
                return False
            if not tenant.has_namesake:
                return True
        if tenant.started_at is None:
            return False
        if self.report.fingerprint and self._counted is None:
            overdue = self._received_at - tenant.started_at >= PATIENCE_SECONDS
            return overdue or (tenant.found_running and self._totals_account_for(tenant))
        return tenant.started_under != self.report.version or self._totals_account_for(tenant)

    def _totals_account_for(self, tenant: Tenant) -> bool:
        """Whether the report shows enough in use for this pod beside those it is known to count.

        Memory is left out: it shows only where the kubelet's memory manager is on.
        """
        layout, available = self.report.layout, self.report.available
        counted = [tenant, *self._departed, *(t for t in self.tenants.values() if t.reported)]
        needed = total(part for other in counted for part in other.demand.set_aside)
        used = total(in_use(layout, available).values())
        telling = [
            name
            for name in total(tenant.demand.set_aside)
            if (name == "cpu" or is_extended_resource(name)) and name in layout.listed
        ]
        return covers(used, {name: needed[name] for name in telling})

    def _reported_free(self, gone: Sequence[Tenant], removed: Set[str]) -> Free:
        free = copy_of(self.report.available)
        for tenant in gone:
            refund(tenant, self.report.layout, free)
        return free

    def _reported_zones(self, tenant: Tenant) -> Iterable[int]:
        return tenant.zones or zones_shown(tenant, self.report)

    def _charge_unseen(self, tenant: Tenant, plan: Plan, free: Free) -> None:
        super()._charge_unseen(tenant, plan, free)
        charge_unseen(tenant, plan, self.report, free)
