"""Works out where a counted pod is, as a NodeResourceTopology does not say."""

from collections.abc import Sequence

from moorage_numa.fitting import Share
from moorage_numa.plans import Plan, narrowest_widths, surplus_of
from moorage_numa.tenant import Tenant
from moorage_numa.zones import (
    Amounts,
    Free,
    Layout,
    Policy,
    Report,
    covers_each,
    is_memory,
    join_memory,
    take,
    total,
)


def in_use(layout: Layout, free: Free) -> Free:
    return {
        zone.id: {name: n - free[zone.id][name] for name, n in zone.allocatable.items()}
        for zone in layout.zones
    }


def refund(tenant: Tenant, layout: Layout, free: Free) -> None:
    """Give back what the report shows of the pod."""
    if share := _borne_out(tenant, layout, free):
        for zone, amounts in share.shown.items():
            free[zone] = total([free[zone], amounts])
        return
    for part in _parts(tenant, layout):
        used, zones = in_use(layout, free), _likeliest(tenant, part, layout, free)
        for name, amount in part.items():
            if amount <= sum(used[zone].get(name, 0) for zone in zones):
                for zone in zones:
                    back = min(amount, used[zone].get(name, 0))
                    free[zone] = total([free[zone], {name: back} if back else {}])
                    amount -= back


def zones_shown(tenant: Tenant, report: Report) -> list[int]:
    layout, free = report.layout, report.available
    return [z for part in _parts(tenant, layout) for z in _likeliest(tenant, part, layout, free)]


def charge_unseen(tenant: Tenant, plan: Plan, report: Report, free: Free) -> None:
    """Take off what the kubelet keeps for the pod but reports as available."""
    layout, containers = report.layout, tenant.demand.containers
    if layout.policy is not Policy.RESTRICTED and all(each.keeps_running for each in containers):
        return
    share = _borne_out(tenant, layout, report.available)
    if share and covers_each(report.available, share.hidden(starting=tenant.is_starting)):
        share.take_hidden(free, starting=tenant.is_starting)
        return
    used = in_use(layout, report.available)
    for name, amount in surplus_of(plan.steps).items():
        if tenant.is_starting or not is_memory(name):
            # It lies beside the last container that could have reused it. In doubt, each zone pays.
            beside = [step.kept.get(name, 0) for step in plan.steps if name in step.requests][-1]
            roomy = [zone for zone in free if report.available[zone].get(name, 0) >= amount]
            likely = [zone for zone in roomy if used[zone].get(name, 0) >= beside] or roomy
            for zone in [zone for zone in likely if zone in tenant.zones] or likely or list(free):
                take(free, [zone], {name: amount})
    for part in _parts(tenant, layout):
        zones = _likeliest(tenant, part, layout, report.available)
        if len(zones) > 1 and any(map(is_memory, part)):
            join_memory(free, zones)


def _borne_out(tenant: Tenant, layout: Layout, free: Free) -> Share | None:
    """The pod's predicted share, if the report has that much in use."""
    share, demand = tenant.share, tenant.demand
    if demand.wishes.binding and not demand.pinned:  # It was charged more than a kubelet pins.
        return None
    return share if share and covers_each(in_use(layout, free), [share.shown]) else None


def _parts(tenant: Tenant, layout: Layout) -> Sequence[Amounts]:
    parts = tenant.demand.set_aside
    parts = (total(parts),) if layout.pod_scope else parts
    listed = ({name: n for name, n in part.items() if name in layout.listed} for part in parts)
    return list(filter(None, listed))


def _likeliest(tenant: Tenant, part: Amounts, layout: Layout, free: Free) -> list[int]:
    """Of the zones with that much in use, the predicted ones, or else the fullest.

    A refund helps least in the fullest, so a pod that fits then fits wherever it really was.
    """
    used = in_use(layout, free)
    width = 1
    if layout.policy is Policy.RESTRICTED:
        width = max(narrowest_widths(layout, part).values())

    def doubt(zone: int) -> tuple[int, bool, list[int]]:
        least = {name: amount if width == 1 else 1 for name, amount in part.items()}
        unexplained = sum(used[zone].get(name, 0) < amount for name, amount in least.items())
        left = [free[zone].get(name, 0) for name in sorted(part)]
        return unexplained, zone not in tenant.zones, left

    return sorted(free, key=doubt)[:width]
