"""The book of a CustomNodeResource, which lists what each pod was given."""

from collections.abc import Iterable, Sequence, Set

from moorage_numa.book import Book
from moorage_numa.tenant import Tenant
from moorage_numa.zones import Free, Report, copy_of, take_each


class KatalystBook(Book):
    def __init__(self, report: Report, *, native: bool) -> None:
        super().__init__(report)
        self._native = native

    def reconcile(self) -> None:
        if self._room is None:
            for uid, tenant in self.tenants.items():
                tenant.reported = tenant.refundable = uid in self.report.allocations

    def _reported_free(self, gone: Sequence[Tenant], removed: Set[str]) -> Free:
        free = copy_of(self.report.available)
        refunded = removed | {tenant.pod.uid for tenant in gone}
        for uid, given in self.report.allocations.items():
            # Under the dynamic policy, only pods that are bound to zones have any.
            tenant = self.tenants.get(uid)
            if uid not in refunded and (self._native or (tenant and _is_bound(tenant))):
                take_each(free, [given])
        return free

    def _reported_zones(self, tenant: Tenant) -> Iterable[int]:
        return self.report.allocations[tenant.pod.uid]

    def _known_uids(self) -> Iterable[str]:
        return self.tenants.keys() | self.report.allocations.keys()


def _is_bound(tenant: Tenant) -> bool:
    return tenant.demand.wishes.dedicated or tenant.demand.wishes.binding
