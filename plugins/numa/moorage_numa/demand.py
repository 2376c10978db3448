"""What a pod asks of NUMA zones, whichever node it goes to."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple

import msgspec

from moorage import NodeInfo, Pod, is_extended_resource, is_sidecar, parse_resources
from moorage_numa.enhancements import Enhancements, is_shared, read_enhancements
from moorage_numa.zones import Amounts, is_memory

ZONES = "scheduling.moorage.dev/numa-zones"
MAIN_CONTAINER = "kubernetes.io/main-container-name"

_REMAINDER = "scheduling.moorage.dev/remainder"
_ON_EVERY_NODE = frozenset(("cpu", "memory", "ephemeral-storage"))
_NOTHING: Mapping[str, Any] = {}

Role = Literal["init container", "sidecar container", "container"]


class Container(NamedTuple):
    role: Role
    requests: Amounts

    @property
    def keeps_running(self) -> bool:
        return self.role != "init container"


@dataclass(frozen=True, eq=False)
class Demand:
    """`containers` are in starting order, and `main` is the one that Katalyst aligns.

    `pinned` says that a kubelet gives the pod CPUs and memory of its own. `holds_zones` marks a
    placeholder that was given zones. What is left of it once an owner has drawn on it is a
    `remainder`, and stays in them, though it no longer has the template's containers.
    """

    containers: tuple[Container, ...]
    main: Amounts
    requests: Amounts
    pinned: bool
    wishes: Enhancements
    holds_zones: bool
    remainder: bool

    @cached_property
    def shape(self) -> bytes:
        """Equal for pods that a node admits or rejects alike."""
        parts = self.containers, self.main, self.pinned, self.wishes
        return msgspec.json.encode(parts, order="sorted")

    @cached_property
    def scalars(self) -> frozenset[str]:
        """The requested resources that a node may lack altogether."""
        return frozenset(name for name, n in self.requests.items() if n) - _ON_EVERY_NODE

    @cached_property
    def set_aside(self) -> tuple[Amounts, ...]:
        """What a kubelet sets aside for each running container, which is all that reports show."""
        running = (container for container in self.containers if container.keeps_running)
        return tuple(self.own_part(container, pinned=self.pinned) for container in running)

    def own_part(self, container: Container, *, pinned: bool) -> Amounts:
        """The requests that a kubelet's managers, if on, serve from particular zones."""
        part = {
            name: amount
            for name, amount in container.requests.items()
            if is_extended_resource(name) or (pinned and (name == "cpu" or is_memory(name)))
        }
        if fraction := part.get("cpu", 0) % 1000:
            # A remainder is a sum, of which the whole CPUs may yet be asked for by themselves.
            part["cpu"] = part["cpu"] - fraction if self.remainder else 0
        return {name: amount for name, amount in part.items() if amount > 0}


def demand_of(pod: Pod) -> Demand | None:
    """None for a pod that no node aligns."""
    return pod.derived(_read)


def ordinary_cpu(node: NodeInfo) -> int:
    """What the node's pods need of the zones to which Katalyst has bound no pod."""
    return sum(pod.derived(_ordinary_cpu) for pod in node.pods)


def _ordinary_cpu(pod: Pod) -> int:
    demand = demand_of(pod)
    bound = demand is not None and (demand.wishes.binding or demand.holds_zones)
    return pod.requests.get("cpu", 0) if is_shared(pod.annotations) and not bound else 0


def _read(pod: Pod) -> Demand | None:
    spec, annotations = pod.spec, pod.annotations
    apps = spec.get("containers") or ()
    if not apps:
        return None
    wishes = read_enhancements(annotations)
    holds_zones = pod.placeholder and ZONES in annotations
    marked = wishes.dedicated or wishes.binding or holds_zones
    limits = (apps[0].get("resources") or _NOTHING).get("limits") or _NOTHING
    if not (marked or "cpu" in limits) and pod.requests.keys() <= _ON_EVERY_NODE:
        return None
    containers = [
        ("sidecar container" if is_sidecar(init) else "init container", init)
        for init in spec.get("initContainers") or ()
    ] + [("container", app) for app in apps]
    main = next(
        (app for app in apps if app.get("name") == annotations.get(MAIN_CONTAINER)), apps[0]
    )
    pod_level = spec.get("resources") or _NOTHING
    text = [
        [(role, container.get("resources")) for role, container in containers],
        main.get("resources"),
        pod.requests,
        bool(pod_level.get("requests") or pod_level.get("limits")),
        holds_zones,
        pod.placeholder and _REMAINDER in annotations,
    ]
    demand = _parse(msgspec.json.encode(text), wishes)
    return demand if marked or demand.pinned or demand.scalars else None


@lru_cache(maxsize=4096)
def _parse(text: bytes, wishes: Enhancements) -> Demand:
    """Replicas have one text, so they are parsed once and share the result."""
    containers, main, requests, pod_level, holds_zones, remainder = msgspec.json.decode(text)
    return Demand(
        containers=tuple(Container(role, _requests(resources)) for role, resources in containers),
        main=_requests(main),
        requests=requests,
        pinned=not pod_level and all(_is_guaranteed(resources) for _, resources in containers),
        wishes=wishes,
        holds_zones=holds_zones,
        remainder=remainder,
    )


def _requests(resources: Mapping[str, Any] | None) -> Amounts:
    return _limits(resources) | parse_resources((resources or _NOTHING).get("requests"))


def _limits(resources: Mapping[str, Any] | None) -> dict[str, int]:
    return parse_resources((resources or _NOTHING).get("limits"))


def _is_guaranteed(resources: Mapping[str, Any] | None) -> bool:
    requests, limits = _requests(resources), _limits(resources)
    return all(limits.get(name) and limits[name] == requests[name] for name in ("cpu", "memory"))
