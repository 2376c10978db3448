"""Extended resources that are served from a DeviceClass, through a claim made for the pod."""

from collections.abc import Mapping
from hashlib import sha256
from typing import NamedTuple

from moorage import Handle, Obj, Pod, is_sidecar, parse_resources
from moorage_builtin.devices import objects
from moorage_builtin.devices.objects import API, CLAIM, Claim, DeviceClass, parse_claim

STATUS_FIELD = "extendedResourceClaimStatus"
_LONGEST_PREFIX = 58


class ExtendedResources:
    """`class_for` has a class's name for each resource that it serves. One for each process."""

    def __init__(self, handle: Handle) -> None:
        self.class_for: dict[str, str] = {}
        self._handle = handle
        classes = handle.watch(objects.DEVICE_CLASS, objects.parse_class)
        self._serving = classes.index(lambda one: one.resources)
        classes.subscribe(self._class_changed)

    def wanted_by(self, pod: Pod) -> dict[str, str]:
        """Part of `class_for`. Devices cannot be held for a future pod, so it wants none."""
        requests, class_for = pod.requests, self.class_for
        if class_for.keys().isdisjoint(requests) or pod.placeholder:
            return {}
        return {n: class_for[n] for n in sorted(requests) if requests[n] and n in class_for}

    def _class_changed(self, old: DeviceClass | None, new: DeviceClass | None) -> None:
        fresh = set(new.resources if new else ()) - self.class_for.keys()
        for resource in {name for one in (old, new) if one for name in one.resources}:
            self.class_for.pop(resource, None)
            if rivals := sorted(self._serving[resource], key=lambda one: one.name):
                self.class_for[resource] = max(rivals, key=lambda one: one.created).name
        # Until now it was NodeResourcesFit that turned these away, and it knows of no classes.
        if fresh:
            pending = [pod for pod in self._handle.pods.values() if not pod.node_name]
            self._handle.activate(pod for pod in pending if not fresh.isdisjoint(pod.requests))


class _Container(NamedTuple):
    """`request` is the name that a request of its own for the resource would have."""

    name: str
    request: str
    amount: int
    keeps_running: bool


def claim_for(pod: Pod, classes: Mapping[str, str]) -> Claim:
    """The claim to create for these resources, with what to write in the pod's status."""
    requests, mappings = {}, []
    for resource, class_name in classes.items():
        counts, uses = _share_out(_containers(pod, resource))
        for name, count in counts.items():
            wish = {"deviceClassName": class_name, "allocationMode": "ExactCount", "count": count}
            requests[name] = {"name": name, "exactly": wish}
        mappings += [
            {"containerName": container, "resourceName": resource, "requestName": request}
            for container, request in uses
        ]
    # Not a generated name, so that it can be found even if the reply to its creation is lost.
    name = f"{pod.name}-extended-resources-"[:_LONGEST_PREFIX].rstrip(".")
    name += sha256(pod.uid.encode()).hexdigest()[:5]
    owner = {"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid}
    metadata = {
        "name": name,
        "namespace": pod.namespace,
        "annotations": {objects.EXTENDED_ANNOTATION: "true"},
        "ownerReferences": [owner | {"controller": True}],
    }
    spec = {"devices": {"requests": [requests[request] for request in sorted(requests)]}}
    claim = parse_claim({"apiVersion": API, "kind": CLAIM.name, "metadata": metadata, "spec": spec})
    status: Obj = {"resourceClaimName": name, "requestMappings": mappings}
    return claim._replace(uid=f"for-{pod.uid}", pod_status=status)


def _containers(pod: Pod, resource: str) -> list[_Container]:
    inits, found = pod.spec.get("initContainers") or [], []
    for at, container in enumerate([*inits, *pod.spec["containers"]]):
        requests = parse_resources((container.get("resources") or {}).get("requests"))
        if count := requests.get(resource):
            request = f"container-{at}-request-{sorted(requests).index(resource)}"
            keeps_running = at >= len(inits) or is_sidecar(container)
            found.append(_Container(container["name"], request, count, keeps_running))
    return found


def _share_out(containers: list[_Container]) -> tuple[dict[str, int], list[tuple[str, str]]]:
    """Each request's count, and the pairs of a container and a request that it uses.

    An init container borrows from those that start after it has ended. What the init containers
    still lack is one request for them all, since they run one at a time.
    """
    lasting = [one for one in containers if one.keeps_running]
    counts = {one.request: one.amount for one in lasting}
    uses = [(one.name, one.request) for one in lasting]
    lacking = {}
    for at, init in enumerate(containers):
        short = 0 if init.keeps_running else init.amount
        for lender in containers[at:]:
            if short > 0 and lender.keeps_running:
                short -= lender.amount
                uses.append((init.name, lender.request))
        if short > 0:
            lacking[init] = short
    if lacking:
        neediest = max(lacking, key=lacking.__getitem__)
        counts[neediest.request] = lacking[neediest]
        uses += [(init.name, neediest.request) for init in lacking]
    return counts, uses
