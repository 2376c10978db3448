"""Builders and probes for tests of Reservations."""

from pathlib import Path

import pytest

from moorage import ApiError, Plugin, Status, format_time, hookimpl
from moorage.testing import Harness, make_node, make_pod

ROOT = Path(__file__).parents[1]
REQUIRES = "scheduling.moorage.dev/reservation"
TOOK = "scheduling.moorage.dev/hold"
MINUTE = 60
OWNED = {"app": "db"}

either_way = pytest.mark.parametrize("hold_with", ["Memory", "Pod"])


def task(name="main", replicas=1, *, nodes=None, cpu="4", **pod):
    """`pod` is as for `make_pod`."""
    made = make_pod(cpu=cpu, **pod)
    metadata = {field: made["metadata"][field] for field in ("labels", "annotations")}
    template = {"metadata": metadata, "spec": made["spec"]}
    preferred = {"reservationNodeNames": nodes} if nodes else {}
    return {"name": name, "replicas": replicas, "template": template, **preferred}


def reservation(*tasks, name="r", namespace="default", **spec):
    return {
        "apiVersion": "scheduling.moorage.dev/v1alpha1",
        "kind": "Reservation",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {
            "tasks": list(tasks) or [task()],
            "owners": [{"labelSelector": {"matchLabels": OWNED}}],
            **spec,
        },
    }


def at(minutes):
    """The time so long after a harness's clock starts."""
    return format_time(1767225600 + minutes * MINUTE)


def timed(*tasks, start=10, **spec):
    return reservation(*tasks, startTime=at(start), **spec)


def lasting(name, minutes, *, cpu="4", **pod):
    """A pod with a declared end. One that has a node started with the clock."""
    status = {"status": {"phase": "Running", "startTime": at(0)}} if "node" in pod else {}
    return make_pod(name, cpu=cpu, activeDeadlineSeconds=round(minutes * MINUTE), **status, **pod)


def owner(name="owner", *, cpu="4", requires=None, labels=None, annotations=None, **pod):
    annotations = (annotations or {}) | ({REQUIRES: requires} if requires else {})
    return make_pod(name, cpu=cpu, labels=OWNED | (labels or {}), annotations=annotations, **pod)


def foreign(name="foreign", *, cpu="4", node="n1"):
    return make_pod(name, cpu=cpu, node=node, schedulerName="other")


def listening(obj, *ports):
    spec = obj.get("template", obj)["spec"]
    spec["containers"][0]["ports"] = [{"containerPort": p, "hostPort": p} for p in ports]
    return obj


def nodes(count=1, cpu="4"):
    return [make_node(f"n{number}", cpu=cpu) for number in range(1, count + 1)]


async def started(*objects, nodes=None, plugins=(), **options):
    """A settled harness; by default with one node of 4 CPUs."""
    nodes = [make_node("n1", cpu="4")] if nodes is None else nodes
    harness = Harness("Reservation", *plugins, nodes=nodes, objects=objects, **options)
    await harness.settle()
    return harness


def status(harness, name="r", namespace="default"):
    return harness.cluster.find("Reservation", name, namespace).get("status", {})


def held_on(harness, name="r"):
    holds = status(harness, name).get("holds", [])
    return sorted(hold["nodeName"] for hold in holds if not hold.get("used"))


def cpus(harness):
    """By node, the CPUs that are taken; nodes with none are left out."""
    taken = {node.name: node.requested.get("cpu", 0) / 1000 for node in harness.handle.nodes}
    return {name: amount for name, amount in taken.items() if amount}


def took(harness, pod="owner"):
    """The name of the hold that a bound pod took, or None."""
    return harness.cluster.find("Pod", pod, "default")["metadata"].get("annotations", {}).get(TOOK)


def warnings(harness):
    events = [e for e in harness.cluster.events if e.regarding["kind"] == "Reservation"]
    return [(event.reason, event.note) for event in events if event.type == "Warning"]


def is_pause_pod(pod):
    return "scheduling.moorage.dev/reservation-uid" in pod["metadata"].get("labels", {})


def pause_pods(harness):
    return [pod for pod in harness.cluster.objects("Pod") if is_pause_pod(pod)]


async def edit(harness, name="r", **spec):
    stored = harness.cluster.find("Reservation", name, "default")
    await harness.submit(stored | {"spec": stored["spec"] | spec})


async def set_phase(harness, pod, phase):
    stored = harness.cluster.find("Pod", pod, "default")
    await harness.submit(stored | {"status": stored["status"] | {"phase": phase}})


def refuse(harness, verb, kind, code=500):
    """Make the API server refuse one verb on one kind. Returns a function that ends that."""
    original = getattr(harness.cluster, verb)

    async def call(of_kind, *args, **options):
        if of_kind.name == kind:
            raise ApiError(code, "refused")
        return await original(of_kind, *args, **options)

    setattr(harness.cluster, verb, call)
    return lambda: setattr(harness.cluster, verb, original)


class Obstacle(Plugin):
    """Fails or delays the pods that `applies` picks, at the extension point `at`."""

    def __init__(self):
        self.at = None
        self.applies = lambda pod: True
        self.result = Status.error("broken")

    def _answer(self, point, pod):
        return self.result if self.at == point and self.applies(pod) else None

    @hookimpl
    def reserve(self, pod):
        return self._answer("reserve", pod)

    @hookimpl
    def permit(self, pod):
        return self._answer("permit", pod)

    @hookimpl
    def pre_bind(self, pod):
        return self._answer("pre_bind", pod)


def obstruct(harness, at, result=None, applies=None):
    obstacle = harness.plugin("Obstacle")
    obstacle.at, obstacle.result = at, result or Status.error("broken")
    obstacle.applies = applies or (lambda pod: True)


def hold_at_permit(harness):
    obstruct(harness, "permit", Status.wait(600), lambda pod: not pod.placeholder)


async def release_from_permit(harness, *, allow):
    obstruct(harness, None if allow else "reserve", applies=lambda pod: not pod.placeholder)
    handle = harness.plugin("Obstacle").handle
    for pod in list(handle.waiting_pods.values()):
        handle.allow(pod) if allow else handle.reject(pod, "changed its mind")
    await harness.settle()
