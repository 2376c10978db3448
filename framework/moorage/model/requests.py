"""What a pod asks of its node: containers, sidecars, init containers, pod level and overhead."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from moorage.model.objects import EMPTY
from moorage.model.quantity import in_units, thousandths

_Amounts = dict[str, int]

# Scores charge this much for a container that names no request, so that such pods spread out.
_ASSUMED = {"cpu": thousandths("100m"), "memory": thousandths("200Mi")}


class Requests(NamedTuple):
    real: Mapping[str, int]
    nonzero: Mapping[str, int]
    nonzero_in_containers: Mapping[str, int]


class _Container(NamedTuple):
    amounts: _Amounts
    keeps_running: bool


def pod_requests(spec: Mapping[str, Any], status: Mapping[str, Any]) -> Requests:
    containers = _containers(spec, status)
    overhead = _amounts(spec.get("overhead"))
    pod_level = {
        name: amount
        for name, amount in _amounts((spec.get("resources") or EMPTY).get("requests")).items()
        if name in _ASSUMED or name.startswith("hugepages-")
    }

    def total(assumed: _Amounts, overriding: _Amounts) -> _Amounts:
        amounts = _peak(containers, assumed) | overriding
        _add(amounts, overhead)
        return in_units(amounts)

    real = total({}, pod_level)
    if pod_level:
        unnamed = {name: amount for name, amount in _ASSUMED.items() if name not in real}
        return Requests(real, total(unnamed, pod_level), total(_ASSUMED, {}))
    if all("cpu" in c.amounts and "memory" in c.amounts for c in containers):
        return Requests(real, real, real)
    nonzero = total(_ASSUMED, {})
    return Requests(real, nonzero, nonzero)


def _containers(spec: Mapping[str, Any], status: Mapping[str, Any]) -> list[_Container]:
    """Every container in starting order, with resizes that are under way taken into account."""
    reports = {
        report["name"]: report
        for field in ("containerStatuses", "initContainerStatuses")
        for report in status.get(field) or ()
        if report.get("resources") is not None
    }
    found = []
    for field in ("initContainers", "containers"):
        for container in spec.get(field) or ():
            keeps_running = field == "containers" or container.get("restartPolicy") == "Always"
            amounts = _amounts((container.get("resources") or EMPTY).get("requests"))
            if keeps_running and reports and (report := reports.get(container.get("name"))):
                if _resize_is_infeasible(status):
                    amounts = {}
                _raise_to(amounts, _amounts(report["resources"].get("requests")))
                _raise_to(amounts, _amounts(report.get("allocatedResources")))
            found.append(_Container(amounts, keeps_running))
    return found


def _resize_is_infeasible(status: Mapping[str, Any]) -> bool:
    return any(
        condition.get("type") == "PodResizePending" and condition.get("reason") == "Infeasible"
        for condition in status.get("conditions") or ()
    )


def _peak(containers: list[_Container], assumed: _Amounts) -> _Amounts:
    running: _Amounts = {}
    starting: _Amounts = {}
    for amounts, keeps_running in containers:
        asked = assumed | amounts
        if keeps_running:
            _add(running, asked)
        else:
            _add(asked, running)
            _raise_to(starting, asked)
    _raise_to(running, starting)
    return running


def _amounts(resources: Mapping[str, Any] | None) -> _Amounts:
    return {name: thousandths(amount) for name, amount in resources.items()} if resources else {}


def _add(total: _Amounts, more: _Amounts) -> None:
    for name, amount in more.items():
        total[name] = total.get(name, 0) + amount


def _raise_to(floor: _Amounts, other: _Amounts) -> None:
    for name, amount in other.items():
        floor[name] = max(floor.get(name, 0), amount)
