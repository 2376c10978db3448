"""A model of how a kubelet admits pods. It shares no code with the plugin.

Each manager offers hints, which are sets of zones, and the topology manager picks one that all of
them prefer. CPUs and devices are counted one by one, and memory in GiB.
"""

from copy import deepcopy
from itertools import combinations
from typing import NamedTuple

CPU, GPU, MEMORY = "cpu", "example.com/gpu", "memory"


class Container(NamedTuple):
    kind: str  # init, sidecar or app
    millicores: int
    memory: int
    gpus: int


class Pod(NamedTuple):
    containers: list[Container]
    guaranteed: bool
    pod_level: bool
    overhead: bool


class RejectedError(Exception):
    pass


class Units:
    """The CPU manager or the device manager. A unit is a pair of a zone and a number."""

    def __init__(self, name, sizes, reserved=0):
        self.name, self.sizes = name, sizes
        self.all = {(zone, n) for zone, size in enumerate(sizes) for n in range(size)}
        self.allocatable = self.all - {(0, n) for n in range(reserved)}
        self.given = {}  # (pod, container number): units
        self.reusable = set()

    def wanted(self, pod, container):
        if self.name == GPU:
            return container.gpus
        whole = container.millicores % 1000 == 0
        return container.millicores // 1000 if whole and pod.guaranteed and not pod.pod_level else 0

    def _usable(self, zones):
        free = self.allocatable - set().union(*self.given.values())
        return {unit for unit in free | self.reusable if unit[0] in zones}

    def could_ever_serve(self, zones, amount):
        return sum(self.sizes[zone] for zone in zones) >= amount

    def can_serve(self, zones, amount):
        usable = self._usable(zones)
        return self.reusable <= usable and len(usable) >= amount

    def allocate(self, key, kind, zones, amount):
        """Idle zones whole, as far as it needs that much, and then the fullest first."""
        usable = {zone: self._usable([zone]) for zone in zones}
        taken = set()
        for zone in zones:
            if len(usable[zone]) == self.sizes[zone] <= amount - len(taken):
                taken |= usable.pop(zone)
        for units in sorted(usable.values(), key=len):
            reused_first = sorted(units, key=lambda unit: (unit not in self.reusable, unit))
            taken |= set(reused_first[: amount - len(taken)])
        if len(taken) < amount:
            raise RejectedError
        self.given[key] = taken
        self.reusable = self.reusable | taken if kind == "init" else self.reusable - taken

    def end_admission(self):
        self.reusable = set()

    def init_containers_ended(self, keys):
        """Nothing is given back."""

    def row(self, zone, running):
        shown = set().union(*(units for key, units in self.given.items() if key in running))
        columns = self.all, self.allocatable, self.allocatable - shown
        return [str(sum(unit[0] == zone for unit in units)) for units in columns]


class Memory:
    name = MEMORY

    def __init__(self, sizes):
        self.sizes = sizes
        self.given = {}  # (pod, container number): (zones, GiB by zone)
        self.reusable = {}  # zones: the init containers' keys

    def wanted(self, pod, container):
        return container.memory if pod.guaranteed and not pod.pod_level else 0

    def _left(self, zone, keys):
        return self.sizes[zone] - sum(self.given[key][1].get(zone, 0) for key in keys)

    def _usable(self, zone, zones):
        return self._left(zone, self.given.keys() - set(self.reusable.get(zones, ())))

    def could_ever_serve(self, zones, amount):
        return sum(self.sizes[zone] for zone in zones) >= amount

    def can_serve(self, zones, amount):
        if any(other != zones and set(other) & set(zones) for other, _ in self.given.values()):
            return False
        return sum(self._usable(zone, zones) for zone in zones) >= amount

    def allocate(self, key, kind, zones, amount):
        parts = {}
        for zone in zones:
            parts[zone] = need = min(amount, self._usable(zone, zones))
            amount -= need
            for earlier in self.reusable.get(zones, ()):
                reused = min(need, self.given[earlier][1][zone])
                self.given[earlier][1][zone] -= reused
                need -= reused
        self.given[key] = zones, parts
        if kind == "init":
            self.reusable.setdefault(zones, []).append(key)

    def end_admission(self):
        self.reusable = {}

    def init_containers_ended(self, keys):
        for key in keys:
            self.given.pop(key, None)

    def row(self, zone, running):
        left = self._left(zone, self.given.keys() & running)
        return [f"{n}Gi" for n in (self.sizes[zone], self.sizes[zone], left)]


class Kubelet:
    """`managers` are those that are on."""

    def __init__(self, policy, scope, zone_count, managers):
        self.policy, self.scope, self.managers = policy, scope, managers
        zones = range(zone_count)
        sets = [zone_set for size in zones for zone_set in combinations(zones, size + 1)]
        self.zones = zones
        self.hints = sorted(sets, key=lambda s: (len(s), sum(1 << zone for zone in s)))
        self.pods = {}

    def would_admit(self, pod):
        try:
            deepcopy(self).admit("trial", pod)
        except RejectedError:
            return False
        return True

    def admit(self, name, pod):
        self.pods[name] = pod
        if self.policy == "best-effort":  # It rejects no pod for its zones.
            return
        if self.scope == "pod":
            zones = self._merge({manager: self._peak(manager, pod) for manager in self.managers})
        for at, container in enumerate(pod.containers):
            wanted = {manager: manager.wanted(pod, container) for manager in self.managers}
            if self.scope == "container":
                zones = self._merge(wanted)
            for manager, amount in wanted.items():
                if amount:
                    manager.allocate((name, at), container.kind, zones, amount)
        for manager in self.managers:
            manager.end_admission()

    def _peak(self, manager, pod):
        running = peak = 0
        for container in pod.containers:
            amount = manager.wanted(pod, container)
            peak = max(peak, running + amount)
            running += 0 if container.kind == "init" else amount
        return peak

    def _merge(self, wanted):
        hints = self.hints
        for manager, amount in wanted.items():
            if amount:
                sizes = [len(s) for s in self.hints if manager.could_ever_serve(s, amount)]
                preferred = min(sizes, default=len(self.zones))
                hints = [s for s in hints if len(s) == preferred and manager.can_serve(s, amount)]
        if not hints or (self.policy == "single-numa-node" and len(hints[0]) > 1):
            raise RejectedError
        return hints[0]

    def _keys(self, name, *kinds):
        containers = self.pods[name].containers
        return {(name, at) for at, container in enumerate(containers) if container.kind in kinds}

    def start(self, name):
        for manager in self.managers:
            manager.init_containers_ended(self._keys(name, "init"))

    def remove(self, name):
        del self.pods[name]
        for manager in self.managers:
            manager.given = {key: got for key, got in manager.given.items() if key[0] != name}

    def zones_as_reported(self):
        """An agent hears nothing of init containers."""
        running = set().union(*(self._keys(name, "sidecar", "app") for name in self.pods))
        columns = ("capacity", "allocatable", "available")
        return [
            {
                "name": f"node-{zone}",
                "type": "Node",
                "resources": [
                    {"name": m.name, **dict(zip(columns, m.row(zone, running), strict=True))}
                    for m in self.managers
                ],
            }
            for zone in self.zones
        ]

    def pods_with_something_pinned(self):
        keys = {key for manager in self.managers for key in manager.given}
        return [name for name in self.pods if keys & self._keys(name, "sidecar", "app")]
