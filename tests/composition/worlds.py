"""Small, crowded clusters for property tests. Each has a few features, so that its pods meet."""

from typing import NamedTuple

from hypothesis import HealthCheck, settings

from moorage import Plugin, Status, hookimpl
from moorage.offline.controllers.volumes import VolumeController
from moorage.testing import Harness, make_node, make_pod
from plugins.builtin.tests.devices.builders import device_class, resource_slice
from plugins.builtin.tests.volumes.builders import (
    DRIVER,
    HOST,
    ZONE,
    csi_node,
    storage_class,
    volume,
)
from plugins.numa.tests.topologies import PLUGIN as NUMA
from plugins.numa.tests.topologies import cnr, nrt
from plugins.reservation.tests.support import reservation
from tests.composition.outsiders import OUTSIDERS
from tests.composition.traits import FEATURES, POOL, TAINT, TRAITS

SEEDED = settings(
    derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
PIN = "pinned-to"
CAN_BE_HELD = ("spread", "anti-affinity", "ports", "NUMA")


class Pin(Plugin):
    """Sends a pod to a node, with no field that another rule reads."""

    @hookimpl
    def pre_filter(self, pod):
        return {pod.annotations[PIN]} if PIN in pod.annotations else Status.skip()


class Shape(NamedTuple):
    cpu: int
    traits: tuple[str, ...] = ()
    priority: int = 0

    def build(self, name, **more):
        """The pod, and the claims that it needs."""
        metadata = {"uid": f"uid-{name}"}
        pod = make_pod(name, cpu=self.cpu, priority=self.priority, metadata=metadata, **more)
        needs = [obj for trait in dict.fromkeys(self.traits) for obj in TRAITS[trait](pod) or ()]
        return pod, needs


class Server(NamedTuple):
    zone: str = "a"
    pool: str = "x"
    tainted: bool = False
    katalyst: bool = True
    slots: int = 2
    volumes: tuple[str, ...] = ()
    devices: int = 0

    def objects(self, name):
        labels = {POOL: self.pool} | ({ZONE: self.zone} if self.zone else {})
        limits = csi_node(name, self.slots)
        limits["spec"]["drivers"][0]["topologyKeys"] = [HOST]
        return [
            make_node(name, cpu=6, labels=labels, taints=[TAINT] if self.tainted else []),
            (cnr if self.katalyst else nrt)(3, 2, name=name),
            limits,
            resource_slice(name, self.devices),
            *(volume(f"{name}-{at}", on=name, size=size) for at, size in enumerate(self.volumes)),
        ]


class Booking(NamedTuple):
    shape: Shape
    replicas: int = 1
    hold_with: str = "Memory"
    once: bool = True
    policy: str = "Aligned"

    def build(self, name):
        pod, _ = self.shape.build("template")
        metadata = {field: pod["metadata"][field] for field in ("labels", "annotations")}
        template = {"metadata": metadata, "spec": pod["spec"]}
        spec = {
            "holdWith": self.hold_with,
            "allocateOnce": self.once,
            "allocatePolicy": self.policy,
        }
        task = {"name": "main", "replicas": self.replicas, "template": template}
        return reservation(task, name=name, ttl="0", **spec)


class World(NamedTuple):
    """The `residents` are scheduled in order, each to its node, and left out if they do not fit."""

    servers: list[Server]
    residents: list[tuple[Shape, int]]
    shared_devices: int = 0
    shared_volumes: int = 0
    bookings: tuple[Booking, ...] = ()

    @property
    def node_names(self):
        return [f"n{number}" for number in range(len(self.servers))]

    async def start(self):
        in_zone_a = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["a"]}]}
        zone_a = {"nodeSelectorTerms": [in_zone_a]}
        objects = [
            storage_class(),
            storage_class("dynamic", DRIVER),
            device_class(),
            resource_slice("fabric", self.shared_devices, nodeSelector=zone_a),
            *(
                volume(f"a{n}", nodeAffinity={"required": zone_a})
                for n in range(self.shared_volumes)
            ),
        ]
        for name, server in zip(self.node_names, self.servers, strict=True):
            objects += server.objects(name)
        harness = Harness("Coscheduling", "Reservation", NUMA, Pin, *OUTSIDERS, objects=objects)
        VolumeController(harness.cluster)
        await harness.submit(*[each.build(f"hold{n}") for n, each in enumerate(self.bookings)])
        # One that still waits would take the first room to come free: the cluster must be still.
        stored = harness.cluster.objects("Reservation")
        await harness.delete(*[one for one in stored if one["status"]["phase"] != "Available"])
        for number, (shape, at) in enumerate(self.residents):
            pod = prepare(harness, shape, f"r{number}", preemptionPolicy="Never")
            if not await run_on(harness, pod, self.node_names[at]):
                await harness.delete(pod)
        return harness


def prepare(harness, shape, name, **more):
    """A pod that is yet to be created. Its claims are."""
    pod, needs = shape.build(name, **more)
    for obj in needs:
        metadata = obj["metadata"]
        if not harness.cluster.find(obj["kind"], metadata["name"], metadata.get("namespace", "")):
            harness.cluster.apply(obj)
    return pod


async def run_on(harness, pod, node_name):
    metadata = pod["metadata"]
    pinned = metadata | {"annotations": metadata["annotations"] | {PIN: node_name}}
    await harness.submit(pod | {"metadata": pinned})
    return metadata["name"] in harness.bindings


async def restart(harness):
    """Killing a scheduler cuts the controller's watches too."""
    await harness.restart()
    VolumeController(harness.cluster)
    await harness.settle()


def some_features(random):
    features = random.sample(list(FEATURES), random.choice([1, 2, 2, 3]))
    # Holds change what every other rule sees, so they come more often.
    return features if "holds" in features or random.randrange(4) else [*features, "holds"]


def some_shape(random, features, priorities=(0,), eagerness=70):
    chosen = [feature for feature in features if random.randrange(100) < eagerness]
    traits = tuple(random.choice(list(FEATURES[feature])) for feature in chosen)
    return Shape(random.choice([1, 2, 2, 3]), traits, random.choice(priorities))


def some_world(random, features, residents_per_node):
    most_devices = random.choice([0, 2, 3])  # A node's own devices go before shared ones.
    servers = [
        Server(
            zone=random.choice(["a", "a", "a", "b", "b", "b", "c", ""]),
            pool=random.choice("xxy"),
            tainted=random.randrange(8) == 7,
            katalyst=random.choice([True, False]),
            slots=random.choice([1, 1, 2]),
            volumes=random.choice([(), ("1Gi",), ("2Gi",), ("1Gi", "2Gi")]),
            devices=random.randint(0, most_devices),
        )
        for _ in range(random.randint(2, 4))
    ]
    residents = [
        (some_shape(random, features, (0, 0, 1, 2, 7), 40), at)
        for at in range(len(servers))
        for _ in range(random.choice(residents_per_node))
    ]
    held = [feature for feature in features if feature in CAN_BE_HELD]
    bookings = tuple(
        Booking(
            some_shape(random, held)._replace(cpu=random.choice([2, 3])),
            replicas=random.randint(1, 2),
            hold_with=random.choice(["Memory", "Memory", "Pod"]),
            once=random.choice([True, False]),
            policy=random.choice(["Aligned", "Restricted"]),
        )
        for _ in range(random.randint(1, 2) if "holds" in features else 0)
    )
    return World(servers, residents, random.randint(1, 2), random.randrange(2), bookings)
