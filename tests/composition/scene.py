"""Nodes of two NUMA zones, and gangs of exclusive pods that own a Reservation."""

from moorage.testing import Harness, make_node
from plugins.numa.tests.topologies import ZONES, cnr, exclusive
from plugins.reservation.tests.support import OWNED, REQUIRES, Obstacle, reservation

PLUGINS = ("Coscheduling", "NodeResourceTopologyMatch", "Reservation")
PROFILES = ("moorage", "second")
ZONE_CPUS = 4


def server(name):
    return [make_node(name, cpu=2 * ZONE_CPUS), cnr(ZONE_CPUS, ZONE_CPUS, name=name)]


def scene(servers=2, plugins=PLUGINS, **options):
    objects = [obj for number in range(1, servers + 1) for obj in server(f"n{number}")]
    config = {"profiles": [{"schedulerName": name} for name in PROFILES]}
    return Harness(*plugins, Obstacle, objects=objects, config=config, **options)


def zone_reservation(replicas, cpu=2, **spec):
    """Each hold is a whole zone, though its CPUs alone would leave room for a stranger."""
    pod = exclusive("template", cpu)
    template = {"metadata": {"annotations": pod["metadata"]["annotations"]}, "spec": pod["spec"]}
    return reservation({"name": "worker", "replicas": replicas, "template": template}, **spec)


def gang(name, size, *, cpu=2, owns=True, requires=None, profiles=PROFILES):
    """Its members take turns among the profiles."""
    annotations = {
        "scheduling.moorage.dev/gang": name,
        "scheduling.moorage.dev/gang-min-members": str(size),
        **({REQUIRES: requires} if requires else {}),
    }
    return [
        exclusive(
            f"{name}-{index}",
            cpu,
            labels={"gang": name, **(OWNED if owns else {})},
            annotations=annotations,
            schedulerName=profiles[index % len(profiles)],
        )
        for index in range(size)
    ]


def obstacles(harness):
    return [harness.plugin("Obstacle", profile) for profile in PROFILES]


def block(harness, at, result=None, applies=lambda pod: True):
    for obstacle in obstacles(harness):
        obstacle.at, obstacle.result, obstacle.applies = at, result, applies


def zone_of(pod):
    return pod["spec"]["nodeName"], pod["metadata"]["annotations"][ZONES]


def zones_of_holds(status):
    return {
        hold["name"]: (hold["nodeName"], hold["annotations"][ZONES]) for hold in status["holds"]
    }
