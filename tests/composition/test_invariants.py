"""Gangs, Reservations and NUMA zones in two profiles, under any sequence of mishaps."""

import asyncio
import itertools
from collections import Counter, defaultdict

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from moorage import Plugin, Pod, Status, hookimpl
from moorage.testing import make_pod
from plugins.numa.tests.topologies import ENHANCEMENT, ZONES, exclusive
from plugins.reservation.tests.support import OWNED, TOOK, is_pause_pod, pause_pods, refuse
from tests.composition.scene import (
    PLUGINS,
    PROFILES,
    ZONE_CPUS,
    block,
    gang,
    obstacles,
    scene,
    server,
    zone_reservation,
)

SERVERS = 2
REMAINDER = "scheduling.moorage.dev/remainder"
picks = st.integers(0, 99)
sizes = st.sampled_from([1, 2, 4])
profiles = st.sampled_from(PROFILES)
reservations = st.fixed_dictionaries(
    {
        "replicas": st.integers(1, 4),
        "cpu": sizes,
        "minAvailable": st.integers(0, 1),
        "holdWith": st.sampled_from(["Memory", "Pod"]),
        "allocateOnce": st.booleans(),
        "allocatePolicy": st.sampled_from(["Aligned", "Restricted"]),
        "ttl": st.sampled_from(["0", "5s", "50s"]),
        "schedulerName": profiles,
    }
)


class Cluster(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.loop = asyncio.Runner()
        plugins = ("NodeResourcesFit", "DefaultPreemption", self.witness(), *PLUGINS)
        self.h = scene(SERVERS, plugins, defaults=False)
        self.serial = itertools.count()
        self.gang_sizes = {}
        self.had_quorum = set()
        self.single_use = set()
        self.takers = defaultdict(set)
        self.repairs = []
        self.restarts = 0
        self.violations = []
        self.watch_bindings()

    def run(self, work):
        self.loop.run(work)

    def pick(self, kind, number):
        objects = self.h.cluster.objects(kind)
        return objects[number % len(objects)] if objects else None

    def watch_bindings(self):
        bind = self.h.cluster.bind

        async def checked(namespace, name, uid, node_name, annotations):
            group = name.rpartition("-")[0]
            if group in self.gang_sizes and group not in self.had_quorum:
                self.violations.append(f"{name} was bound before its gang had a quorum")
            try:
                await bind(namespace, name, uid, node_name, annotations)
            finally:
                self.check_real_pods()

        self.h.cluster.bind = checked

    def witness(self):
        """A plugin, so that it follows each new scheduler's ledger from its first cycle."""
        cluster = self

        class Witness(Plugin):
            @hookimpl
            def reserve(self):
                seated = Counter(e.pod.labels.get("gang") for e in self.handle.ledger.values())
                sizes = cluster.gang_sizes
                cluster.had_quorum |= {name for name in sizes if seated[name] >= sizes[name]}

        return Witness

    def check_real_pods(self):
        """What the kubelets would see, pause pods included."""
        pods = [Pod(raw) for raw in self.h.cluster.objects("Pod")]
        self.check_fit([pod for pod in pods if pod.node_name], "pods")
        for pod in pods:
            if pod.node_name and (hold := pod.annotations.get(TOOK)):
                self.takers[hold].add(pod.name)
                if len(self.takers[hold]) > 1 and hold.split("-")[0] in self.single_use:
                    self.violations.append(f"{hold} served {self.takers[hold]}")

    def check_fit(self, pods, what):
        cpus, zones = Counter(), Counter()
        for pod in pods:
            cpus[pod.node_name] += pod.requests.get("cpu", 0)
            if ENHANCEMENT in pod.annotations and REMAINDER not in pod.annotations:
                zones[pod.node_name] += 1
        if max(cpus.values(), default=0) > 2000 * ZONE_CPUS or max(zones.values(), default=0) > 2:
            self.violations.append(f"{what} overcommit a node: {cpus}, {zones}")
        claimed = Counter(
            (pod.node_name, pod.annotations.get(ZONES))
            for pod in pods
            if ENHANCEMENT in pod.annotations and not pod.placeholder
        )
        if what == "pods" and max(claimed.values(), default=0) > 1:
            self.violations.append(f"pods share an exclusive zone: {claimed}")

    # What users do

    @initialize(spec=reservations)
    def begin(self, spec):
        self.reserve(spec)

    @rule(spec=reservations)
    def reserve(self, spec):
        name = f"r{next(self.serial)}"
        if spec["allocateOnce"]:
            self.single_use.add(name)
        self.run(self.h.submit(zone_reservation(name=name, **spec)))

    @rule(size=st.integers(2, 4), cpu=sizes, owns=st.booleans(), requires=st.none() | picks)
    def submit_gang(self, size, cpu, owns, requires):
        name = f"g{next(self.serial)}"
        self.gang_sizes[name] = size
        target = owns and requires is not None and self.pick("Reservation", requires)
        required = target["metadata"]["name"] if target else None
        self.run(self.h.submit(*gang(name, size, cpu=cpu, owns=owns, requires=required)))

    @rule(
        cpu=sizes,
        whole_zone=st.booleans(),
        owns=st.booleans(),
        profile=profiles,
        urgent=st.booleans(),
    )
    def submit_pod(self, cpu, whole_zone, owns, profile, urgent):
        name = f"p{next(self.serial)}"
        more = {"labels": OWNED if owns else {}, "schedulerName": profile, "priority": int(urgent)}
        pod = exclusive(name, cpu, **more) if whole_zone else make_pod(name, cpu=cpu, **more)
        self.run(self.h.submit(pod))

    @rule(kind=st.sampled_from(["Pod", "Pod", "Reservation"]), number=picks)
    def delete(self, kind, number):
        if obj := self.pick(kind, number):
            self.run(self.h.delete(obj))

    @rule(seconds=st.sampled_from([1, 6, 61]))
    def wait(self, seconds):
        self.run(self.h.advance(seconds))

    # What goes wrong

    @rule(takes_effect=st.booleans())
    def fail_a_bind(self, takes_effect):
        self.h.cluster.fail_next_bind(takes_effect=takes_effect)

    @rule(
        point=st.sampled_from(["reserve", "permit", "pre_bind"]),
        result=st.sampled_from([Status.error("broken"), Status.unschedulable("not now")]),
        index=st.integers(0, 2),
    )
    def fail_some_pods(self, point, result, index):
        block(self.h, point, result, lambda pod: f"-{index}-" in f"{pod.name}-")

    @rule(placeholders=st.booleans())
    def delay_at_permit(self, placeholders):
        block(self.h, "permit", Status.wait(20), lambda pod: placeholders or not pod.placeholder)

    @rule(call=st.sampled_from([("update", "Reservation"), ("create", "Pod"), ("delete", "Pod")]))
    def refuse_writes(self, call):
        self.repairs.append(refuse(self.h, *call))

    @precondition(lambda self: self.repairs or obstacles(self.h)[0].at)
    @rule()
    def end_the_trouble(self):
        self.recover()

    def recover(self):
        block(self.h, None)
        while self.repairs:
            self.repairs.pop()()
        handle = obstacles(self.h)[0].handle

        async def allow_all():
            for pod in handle.waiting_pods.values():
                handle.allow(pod)
            await self.h.settle()

        self.run(allow_all())

    @rule(number=st.integers(1, SERVERS))
    def replace_a_node(self, number):
        name = f"n{number}"
        pods = [pod for pod in self.h.cluster.objects("Pod") if pod["spec"].get("nodeName") == name]
        self.run(self.h.delete(*server(name), *pods))
        self.run(self.h.submit(*reversed(server(name))))

    @precondition(lambda self: self.restarts < 2)
    @rule()
    def kill_and_restart(self):
        self.restarts += 1
        if self.repairs:  # A new leader can only know what the old one was allowed to write.
            self.recover()
            self.run(self.h.advance(31))
        self.run(self.h.restart())

    # What must hold

    @invariant()
    def nothing_is_overcommitted_or_bound_early(self):
        self.check_real_pods()
        entries = list(self.h.handle.ledger.values())
        # A pause pod that is on its way out is in the ledger beside what replaces it.
        replaced = {held.name for entry in entries for held in entry.holds}
        replaced |= {entry.pod.name for entry in entries if entry.pod.placeholder}
        pods = [e.pod for e in entries if not (is_pause_pod(e.pod.raw) and e.pod.name in replaced)]
        self.check_fit(pods, "pods and holds")
        assert self.violations == []

    def teardown(self):
        try:
            if not self.violations:
                self.check_nothing_leaks()
        finally:
            self.loop.close()

    def check_nothing_leaks(self):
        h = self.h
        self.recover()
        self.run(h.delete(*[pod for pod in h.cluster.objects("Pod") if not is_pause_pod(pod)]))
        self.run(h.advance(120))
        statuses = [stored["status"] for stored in h.cluster.objects("Reservation")]
        holds = [hold for status in statuses for hold in status["holds"] if not hold.get("used")]
        promised = sorted((h["name"], h["nodeName"], h["allocatable"]["cpu"]) for h in holds)
        kept = [entry.pod for entry in h.handle.ledger.values()]
        assert (
            sorted((p.name, p.node_name, str(p.requests["cpu"] // 1000)) for p in kept) == promised
        )

        self.run(h.delete(*h.cluster.objects("Reservation")))
        assert (pause_pods(h), len(h.handle.ledger), len(h.handle.pods)) == ([], 0, 0)
        self.run(h.submit(*[exclusive(f"last{n}", ZONE_CPUS) for n in range(2 * SERVERS + 1)]))
        self.run(h.advance(120))
        assert len(h.bindings) == 2 * SERVERS


TestCluster = Cluster.TestCase
TestCluster.settings = settings(
    max_examples=120,
    stateful_step_count=25,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
