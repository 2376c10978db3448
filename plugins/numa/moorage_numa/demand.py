"""What a pod asks of NUMA zones, whichever node it goes to."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple

import msgspec

from moorage import Pod, is_extended_resource, is_sidecar, parse_resources
from moorage_numa.zones import Amounts

ZONES = "scheduling.moorage.dev/numa-zones"
QOS_LEVEL = "katalyst.kubewharf.io/qos_level"
MEMORY_ENHANCEMENT = "katalyst.kubewharf.io/memory_enhancement"
MAIN_CONTAINER = "kubernetes.io/main-container-name"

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

    `holds_zones` marks a placeholder that was given zones. What is left of it once an owner has
    drawn on it stays in them, though it no longer has the template's annotations.
    """

    containers: tuple[Container, ...]
    main: Amounts
    requests: Amounts
    overhead: Amounts
    guaranteed: bool
    dedicated: bool
    binding: bool
    exclusive: bool
    holds_zones: bool
    problem: str

    @cached_property
    def scalars(self) -> frozenset[str]:
        """The requested resources that a node may lack altogether."""
        return frozenset(name for name, n in self.requests.items() if n) - _ON_EVERY_NODE

    @cached_property
    def devices(self) -> frozenset[str]:
        return frozenset(filter(is_extended_resource, self.scalars))

    @cached_property
    def whole_cpus(self) -> bool:
        return all(requests.get("cpu", 0) % 1000 == 0 for _, requests in self.containers)

    @cached_property
    def set_aside(self) -> tuple[Amounts, ...]:
        """What a kubelet sets aside for each running container, which is all that reports show."""
        return tuple(
            {
                name: amount
                for name, amount in container.requests.items()
                if amount
                and (is_extended_resource(name) or (self.guaranteed and _is_pinned(name, amount)))
            }
            for container in self.containers
            if container.keeps_running
        )


def is_compute(resource: str) -> bool:
    return resource in ("cpu", "memory") or resource.startswith("hugepages-")


def _is_pinned(resource: str, amount: int) -> bool:
    return amount % 1000 == 0 if resource == "cpu" else is_compute(resource)


def is_dedicated(pod: Pod) -> bool:
    return pod.annotations.get(QOS_LEVEL) == "dedicated_cores"


def demand_of(pod: Pod) -> Demand | None:
    """None for a pod that no node aligns."""
    return pod.derived(_read)


def _read(pod: Pod) -> Demand | None:
    spec, dedicated = pod.spec, is_dedicated(pod)
    apps = spec.get("containers") or ()
    if not apps:
        return None
    limits = (apps[0].get("resources") or _NOTHING).get("limits") or _NOTHING
    holds_zones = pod.placeholder and ZONES in pod.annotations
    if not (dedicated or holds_zones or "cpu" in limits) and pod.requests.keys() <= _ON_EVERY_NODE:
        return None
    containers = [
        ("sidecar container" if is_sidecar(init) else "init container", init)
        for init in spec.get("initContainers") or ()
    ] + [("container", app) for app in apps]
    annotations = pod.annotations
    main = next(
        (app for app in apps if app.get("name") == annotations.get(MAIN_CONTAINER)), apps[0]
    )
    shape = [
        [(role, container.get("resources")) for role, container in containers],
        main.get("resources"),
        pod.requests,
        spec.get("overhead"),
        annotations.get(MEMORY_ENHANCEMENT, "") if dedicated else None,
        holds_zones,
    ]
    return _from_shape(msgspec.json.encode(shape))


@lru_cache(maxsize=4096)
def _from_shape(shape: bytes) -> Demand | None:
    """Replicas have one shape, so they are parsed once and share the result."""
    containers, main, requests, overhead, enhancement, holds_zones = msgspec.json.decode(shape)
    binding, exclusive, problem = _read_enhancement(enhancement)
    demand = Demand(
        containers=tuple(Container(role, _requests(resources)) for role, resources in containers),
        main=_requests(main),
        requests=requests,
        overhead=parse_resources(overhead),
        guaranteed=all(_is_guaranteed(resources) for _, resources in containers),
        dedicated=enhancement is not None,
        binding=binding,
        exclusive=exclusive,
        holds_zones=holds_zones,
        problem=problem,
    )
    concerned = demand.guaranteed or demand.dedicated or demand.scalars or holds_zones
    return demand if concerned else None


def _requests(resources: Mapping[str, Any] | None) -> Amounts:
    return _limits(resources) | parse_resources((resources or _NOTHING).get("requests"))


def _limits(resources: Mapping[str, Any] | None) -> dict[str, int]:
    return parse_resources((resources or _NOTHING).get("limits"))


def _is_guaranteed(resources: Mapping[str, Any] | None) -> bool:
    requests, limits = _requests(resources), _limits(resources)
    return all(limits.get(name) and limits[name] == requests[name] for name in ("cpu", "memory"))


def _read_enhancement(text: str | None) -> tuple[bool, bool, str]:
    """Whether the pod is NUMA-binding, whether it is exclusive too, and what is wrong."""
    try:
        flags = msgspec.json.decode(str(text or "{}"), type=dict[str, str])
    except msgspec.DecodeError as error:
        fix = 'write a JSON object of strings, such as {"numa_binding": "true"}'
        return False, False, f"annotation {MEMORY_ENHANCEMENT} is malformed ({error}); {fix}"
    binding = flags.get("numa_binding") == "true"
    return binding, binding and flags.get("numa_exclusive") == "true", ""
