"""What a pod asks of its node: containers, sidecars, init containers, pod level and overhead."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from moorage.model.objects import EMPTY, ReadOnly
from moorage.model.quantity import in_units, thousandths

_Amounts = dict[str, int]
_Written = tuple[tuple[str, Any], ...]
"""A resource list's items, as the pod has them."""
_Container = tuple[tuple[_Written, ...], bool]
"""The lists of which it needs the largest amounts, and whether it keeps running."""

# Scores charge this much for a container that names no request, so that such pods spread out.
_ASSUMED = {"cpu": thousandths("100m"), "memory": thousandths("200Mi")}


class Requests(NamedTuple):
    real: Mapping[str, int]
    nonzero: Mapping[str, int]
    nonzero_in_containers: Mapping[str, int]


def pod_requests(spec: Mapping[str, Any], status: Mapping[str, Any]) -> Requests:
    overhead = tuple(spec["overhead"].items()) if spec.get("overhead") else ()
    own = _requests_of(spec)
    if own and status.get("resources") is not None:
        lists, names = _while_resizing(own, status, status), dict(own)
        # The status also sums up what only the containers ask for.
        pod_level = tuple(tuple(item for item in one if item[0] in names) for one in lists)
    else:
        pod_level = (own,)
    return _summed(_containers(spec, status), pod_level, overhead)


def is_sidecar(init_container: Mapping[str, Any]) -> bool:
    """Whether an init container keeps running beside the pod's other containers."""
    return init_container.get("restartPolicy") == "Always"


def _requests_of(holder: Mapping[str, Any]) -> _Written:
    resources = holder.get("resources")
    requests = resources.get("requests") if resources else None
    return tuple(requests.items()) if requests else ()


def _containers(spec: Mapping[str, Any], status: Mapping[str, Any]) -> tuple[_Container, ...]:
    """Every container in starting order, with resizes that are under way taken into account."""
    reports = {}
    for field in ("containerStatuses", "initContainerStatuses"):
        for report in status.get(field) or ():
            if report.get("resources") is not None:
                reports[report["name"]] = report
    found = []
    for field in ("initContainers", "containers"):
        for container in spec.get(field) or ():
            keeps_running = field == "containers" or is_sidecar(container)
            lists: tuple[_Written, ...] = (_requests_of(container),)
            if keeps_running and reports and (report := reports.get(container.get("name"))):
                lists = _while_resizing(lists[0], report, status)
            found.append((lists, keeps_running))
    return tuple(found)


def _while_resizing(
    wanted: _Written, report: Mapping[str, Any], status: Mapping[str, Any]
) -> tuple[_Written, ...]:
    """What the kubelet reports of a container or a pod, and `wanted` unless that is refused."""
    held = _requests_of(report), tuple((report.get("allocatedResources") or EMPTY).items())
    return held if _resize_is_infeasible(status) else (wanted, *held)


def _resize_is_infeasible(status: Mapping[str, Any]) -> bool:
    for condition in status.get("conditions") or ():
        if condition.get("type") == "PodResizePending":
            return bool(condition.get("reason") == "Infeasible")
    return False


# Replicas ask alike, so they share the work and the result.
@lru_cache(maxsize=16384)
def _summed(
    written: tuple[_Container, ...], own: tuple[_Written, ...], overhead: _Written
) -> Requests:
    containers = [(_largest(map(_amounts, lists)), running) for lists, running in written]
    pod_level = {
        name: amount
        for name, amount in _largest(map(_amounts, own)).items()
        if name in _ASSUMED or name.startswith("hugepages-")
    }

    def total(assumed: _Amounts, overriding: _Amounts) -> _Amounts:
        return ReadOnly(in_units(_sum(_peak(containers, assumed) | overriding, _amounts(overhead))))

    real = total({}, pod_level)
    if pod_level:
        unnamed = {name: amount for name, amount in _ASSUMED.items() if name not in real}
        return Requests(real, total(unnamed, pod_level), total(_ASSUMED, {}))
    if all(amounts.keys() >= _ASSUMED.keys() for amounts, _ in containers):
        return Requests(real, real, real)
    nonzero = total(_ASSUMED, {})
    return Requests(real, nonzero, nonzero)


def _peak(containers: list[tuple[_Amounts, bool]], assumed: _Amounts) -> _Amounts:
    running: _Amounts = {}
    while_starting = []
    for amounts, keeps_running in containers:
        together = _sum(running, assumed | amounts)
        if keeps_running:
            running = together
        else:
            while_starting.append(together)
    return _largest([running, *while_starting]) if while_starting else running


def _amounts(written: _Written) -> _Amounts:
    return {name: thousandths(amount) for name, amount in written}


def _sum(first: _Amounts, second: _Amounts) -> _Amounts:
    if not (first and second):
        return first or second
    return first | {name: first.get(name, 0) + amount for name, amount in second.items()}


def _largest(lists: Iterable[_Amounts]) -> _Amounts:
    largest: _Amounts = {}
    for amounts in lists:
        for name, amount in amounts.items():
            largest[name] = max(largest.get(name, 0), amount)
    return largest
