"""The defaults that the API server and its admission plugins give a new pod."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec

from moorage.model.affinity import PREFERRED, REQUIRED
from moorage.model.objects import EMPTY, Obj
from moorage.model.quantity import parse_resources, thousandths
from moorage.model.requests import pod_requests
from moorage.wording import did_you_mean

SYSTEM_PRIORITIES = {
    "system-cluster-critical": 2_000_000_000,
    "system-node-critical": 2_000_001_000,
}

_SPEC_DEFAULTS = {
    "schedulerName": "default-scheduler",
    "restartPolicy": "Always",
    "dnsPolicy": "ClusterFirst",
}
_BRIEFLY_TOLERATED = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


def _as_json(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"an API object cannot hold a {type(value).__name__}")


_encode = msgspec.json.Encoder(enc_hook=_as_json).encode


def copy_of(obj: Mapping[str, Any]) -> Obj:
    """A deep copy, made through JSON: twenty times as fast as `copy.deepcopy`."""
    copied: Obj = msgspec.json.decode(_encode(obj))
    return copied


def default_pod(
    pod: Obj, priority_classes: Mapping[str, Obj], runtime_classes: Mapping[str, Obj]
) -> Obj:
    """A copy of `pod` as the API server would store it. The classes are given by name.

    Raises ValueError, naming the field, where the API server would refuse the pod.
    """
    try:
        pod = copy_of(pod)
        default_pod_fields(pod)
        admit_pod(pod, priority_classes, runtime_classes)
    except (AttributeError, KeyError, TypeError) as error:
        # Templates inside custom resources reach here with no schema checked.
        raise ValueError(f"spec does not have the shape of a pod's spec ({error})") from error
    return pod


def default_pod_fields(pod: Obj) -> None:
    """Fill in, in place, what follows from the pod alone."""
    spec = section(pod, "spec")
    fill_in(spec, _SPEC_DEFAULTS)
    if spec.get("terminationGracePeriodSeconds") is None:
        spec["terminationGracePeriodSeconds"] = 30
    for field in ("initContainers", "containers"):
        for index, container in enumerate(spec.get(field) or ()):
            resources = section(container, "resources")
            _check_resources(resources, f"spec.{field}[{index}].resources")
            if limits := resources.get("limits"):
                resources["requests"] = limits | (resources.get("requests") or {})
            for port in container.get("ports") or ():
                fill_in(port, {"protocol": "TCP"})
                if spec.get("hostNetwork"):
                    fill_in(port, {"hostPort": port.get("containerPort")})
    if spec.get("resources"):
        _check_resources(spec["resources"], "spec.resources")
        _default_pod_level(spec)
    for volume in spec.get("volumes") or ():
        if rbd := volume.get("rbd"):
            fill_in(rbd, {"pool": "rbd"})


def admit_pod(
    pod: Obj,
    priority_classes: Mapping[str, Obj],
    runtime_classes: Mapping[str, Obj],
    limit_ranges: Iterable[Obj] = (),
) -> None:
    """Do, in place, what happens to a pod once only, when it is created."""
    spec = pod["spec"]
    for limit_range in limit_ranges:
        _apply_limit_range(spec, limit_range)
    _resolve_priority(spec, priority_classes)
    _tolerate_brief_outages(spec)
    if spec.get("runtimeClassName"):
        _resolve_runtime_class(spec, runtime_classes)
    _merge_label_keys(spec, (pod.get("metadata") or EMPTY).get("labels") or EMPTY)
    status = section(pod, "status")
    fill_in(status, {"phase": "Pending", "qosClass": _qos_class(spec)})


def section(obj: Obj, field: str) -> Obj:
    """The mapping under `field`, which is added if it is absent or null."""
    if obj.get(field) is None:
        obj[field] = {}
    found: Obj = obj[field]
    return found


def fill_in(obj: Obj, defaults: Mapping[str, Any]) -> None:
    """Set the fields that are absent, null, empty or zero, which Go cannot tell apart."""
    for field, value in defaults.items():
        if not obj.get(field):
            obj[field] = value


def containers_of(spec: Mapping[str, Any]) -> list[Obj]:
    return [*(spec.get("initContainers") or ()), *(spec.get("containers") or ())]


def quantities_as_text(amounts: Obj | None) -> None:
    """The API server takes `cpu: 1` and gives back `cpu: "1"`."""
    if amounts:
        for name, amount in amounts.items():
            if not isinstance(amount, str):
                amounts[name] = str(amount or 0)


def _check_resources(resources: Obj, path: str) -> None:
    for field in ("requests", "limits"):
        if amounts := resources.get(field):
            quantities_as_text(amounts)
            try:
                lowest = min(map(thousandths, amounts.values()))
            except ValueError as error:
                raise ValueError(f"{path}.{field}: {error}") from None
            if lowest < 0:
                raise ValueError(f"{path}.{field}: an amount cannot be negative")


def _default_pod_level(spec: Obj) -> None:
    resources = spec["resources"]
    requests, limits = resources.get("requests") or {}, resources.get("limits") or {}
    containers = {field: spec.get(field) for field in ("initContainers", "containers")}
    summed = pod_requests(containers, EMPTY).real
    if requests or limits:
        # A container's huge pages have equal requests and limits, so one sum serves for both.
        pages = [name for name in summed if name.startswith("hugepages-") and name not in requests]
        limits = {name: str(summed[name]) for name in pages} | limits
    if limits:
        units = {"cpu": "m", "memory": ""}
        from_containers = {n: f"{summed[n]}{unit}" for n, unit in units.items() if n in summed}
        resources.update(limits=limits, requests=limits | from_containers | requests)


def _apply_limit_range(spec: Obj, limit_range: Obj) -> None:
    for item in (limit_range.get("spec") or EMPTY).get("limits") or ():
        if item.get("type") == "Container":
            for container in containers_of(spec):
                resources = container["resources"]
                for field, source in (("limits", "default"), ("requests", "defaultRequest")):
                    if defaults := item.get(source):
                        resources[field] = defaults | (resources.get(field) or {})


def _resolve_priority(spec: Obj, classes: Mapping[str, Obj]) -> None:
    name = spec.get("priorityClassName")
    chosen = classes.get(name) if name else None
    if spec.get("priority") is None:
        if not name:
            defaults = [found for found in classes.values() if found.get("globalDefault")]
            if defaults:
                chosen = min(defaults, key=lambda found: found.get("value") or 0)
                spec["priorityClassName"] = chosen["metadata"]["name"]
        elif chosen is None:
            if name not in SYSTEM_PRIORITIES:
                known = [*classes, *SYSTEM_PRIORITIES]
                raise _no_such_class("priorityClassName", "PriorityClass", name, known)
            chosen = {"value": SYSTEM_PRIORITIES[name]}
        spec["priority"] = (chosen or EMPTY).get("value") or 0
    policy = (chosen or EMPTY).get("preemptionPolicy") or "PreemptLowerPriority"
    fill_in(spec, {"preemptionPolicy": policy})


def _resolve_runtime_class(spec: Obj, classes: Mapping[str, Obj]) -> None:
    name = spec["runtimeClassName"]
    if name not in classes:
        if spec.get("overhead"):  # Only admission sets this, so the class has had its say.
            return
        raise _no_such_class("runtimeClassName", "RuntimeClass", name, classes)
    runtime_class = copy_of(classes[name])
    if overhead := (runtime_class.get("overhead") or EMPTY).get("podFixed"):
        quantities_as_text(overhead)
        if spec.get("overhead") and parse_resources(spec["overhead"]) != parse_resources(overhead):
            raise ValueError(f"spec.overhead: differs from RuntimeClass {name!r}; leave it out")
        spec["overhead"] = overhead
    scheduling = runtime_class.get("scheduling") or EMPTY
    for key, value in (scheduling.get("nodeSelector") or EMPTY).items():
        if section(spec, "nodeSelector").setdefault(key, value) != value:
            raise ValueError(
                f"spec.nodeSelector: {key!r} conflicts with RuntimeClass {name!r}, "
                f"which sets it to {value!r}"
            )
    tolerations = spec["tolerations"]
    tolerations += [t for t in scheduling.get("tolerations") or () if t not in tolerations]


def _no_such_class(field: str, kind: str, name: str, known: Iterable[str]) -> ValueError:
    advice = did_you_mean(name, known) or (
        f" Add that {kind} (kubectl get {kind.lower()} {name} -o yaml), or remove the field."
    )
    return ValueError(f"spec.{field}: no {kind} with name {name} was found.{advice}")


def _tolerate_brief_outages(spec: Obj) -> None:
    tolerations = spec["tolerations"] = spec.get("tolerations") or []
    covered = {
        t.get("key") or "" for t in tolerations if t.get("effect") in (None, "", "NoExecute")
    }
    if "" not in covered:
        tolerations += [
            {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
            for key in _BRIEFLY_TOLERATED
            if key not in covered
        ]


def _selecting_terms(spec: Obj) -> Iterator[Obj]:
    yield from spec.get("topologySpreadConstraints") or ()
    if affinity := spec.get("affinity"):
        for field in ("podAffinity", "podAntiAffinity"):
            rules = affinity.get(field) or EMPTY
            yield from rules.get(REQUIRED) or ()
            yield from (weighted["podAffinityTerm"] for weighted in rules.get(PREFERRED) or ())


def _merge_label_keys(spec: Obj, labels: Mapping[str, str]) -> None:
    for term in _selecting_terms(spec):
        selector = term.get("labelSelector")
        if selector is None:
            continue
        for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")):
            for key in term.get(field) or ():
                if key in labels:
                    expression = {"key": key, "operator": operator, "values": [labels[key]]}
                    present = selector.get("matchExpressions") or []
                    if expression not in present:
                        selector["matchExpressions"] = [*present, expression]


def _qos_class(spec: Obj) -> str:
    parts = [spec] if spec.get("resources") else containers_of(spec)
    guaranteed, asks = True, False
    for part in parts:
        requests = part["resources"].get("requests") or EMPTY
        limits = part["resources"].get("limits") or EMPTY
        for name in ("cpu", "memory"):
            request, limit = thousandths(requests.get(name, 0)), thousandths(limits.get(name, 0))
            asks = asks or request > 0 or limit > 0
            guaranteed = guaranteed and request == limit > 0
    return "BestEffort" if not asks else "Guaranteed" if guaranteed else "Burstable"
