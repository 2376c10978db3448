"""After any changes, a running scheduler answers as one started cold on the same objects.

This guards everything that is kept between cycles: columns, counts and signed answers.
"""

from itertools import count
from random import Random

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from moorage import Plugin, Signature, Status, hookimpl
from moorage.testing import Harness, make_pod
from tests.parity import parts, workloads

NODES = [f"n{n}" for n in range(6)]
PODS = [f"p{n}" for n in range(12)]
KINDS = ("Namespace", "Service", *workloads.CONTROLLERS.values(), "Node", "Pod")

# One seed stands for a whole object: drawing each field would cost more than the scheduling.
generators = st.integers(0, 10**6).map(Random)


class Neighbours(Plugin):
    """A signed plain plugin that reads both the Node and its pods."""

    @hookimpl
    def signature(self, pod):
        return Signature(pod.labels["app"], reads_pods=True)

    @hookimpl
    def filter(self, pod, node):
        crowded = self.score(pod, node) > 10 and node.labels.get("disk") == "hdd"
        return Status.unschedulable("node(s) had enough of this app") if crowded else None

    @hookimpl
    def score(self, pod, node):
        same_app = sum(other.labels.get("app") == pod.labels["app"] for other in node.pods)
        return min(100, 15 * same_app + len(node.taints))


class Generation(Plugin):
    """A signed plain plugin that reads the Node alone."""

    @hookimpl
    def signature(self, pod):
        return Signature(pod.labels.get("rev"), reads_pods=False)

    @hookimpl
    def score(self, pod, node):
        return int(node.labels.get("gen", 0)) * int(pod.labels.get("rev", 3))


def sensitive_probe(namespace):
    """A pod that fits almost anywhere, and whose scores move with almost any change."""
    any_app = {"matchExpressions": [{"key": "app", "operator": "Exists"}]}
    per_node = {"topologyKey": parts.HOST, "labelSelector": any_app}
    in_prod = per_node | {"namespaceSelector": {"matchLabels": {"env": "prod"}}}
    return make_pod(
        "sensitive",
        namespace=namespace,
        cpu="10m",
        labels={"app": "probe"},
        tolerations=[{"operator": "Exists"}],
        topologySpreadConstraints=[
            per_node | {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}
        ],
        affinity={"podAffinity": {parts.PREFERRED: [{"weight": 1, "podAffinityTerm": in_prod}]}},
    )


def started_on(objects):
    return Harness(Neighbours, Generation, objects=objects)


def answer(harness, probe):
    explained = harness.explain(probe)
    return (
        explained.feasible,
        explained.rejected,
        explained.message,
        explained.preemption
        and (
            explained.preemption.node_name,
            [victim.key for victim in explained.preemption.victims],
        ),
    )


class WarmAgainstCold(RuleBasedStateMachine):
    @initialize(rng=generators)
    def start(self, rng):
        self.steps = count(1)
        self.warm = started_on(
            [*parts.surroundings(), *[parts.node(rng, name) for name in NODES[:4]]]
        )
        for name in PODS[:8]:
            self.put_pod(name, rng)
        # The same probes throughout, so that what was kept for them must be brought up to date.
        self.probes = [parts.pod(rng, f"probe{n}", NODES, bound=False) for n in range(3)]
        self.probes += map(sensitive_probe, parts.SPACES[:2])
        for probe in self.probes:
            probe["spec"] |= {"schedulerName": "moorage", "priority": 10}
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "controller": True}
        self.probes[0]["metadata"] |= {"namespace": "default", "ownerReferences": [owner]}
        self.probes[0]["spec"].pop("topologySpreadConstraints", None)

    def pick(self, kind, rng):
        objects = self.warm.cluster.objects(kind)
        return rng.choice(objects) if objects else None

    @rule(name=st.sampled_from(NODES), rng=generators)
    def put_node(self, name, rng):
        self.warm.cluster.apply(workloads.odd_node(rng, name))

    @rule(rng=generators)
    def taint_node(self, rng):
        """Changes no label and no size, so that no column is rebuilt."""
        if node := self.pick("Node", rng):
            other = workloads.odd_node(rng, "other")
            status = node["status"] | {"images": other["status"]["images"]}
            self.warm.cluster.apply(node | {"spec": other["spec"], "status": status})

    @rule(name=st.sampled_from(PODS), rng=generators)
    def put_pod(self, name, rng):
        for old in self.warm.cluster.objects("Pod"):
            if old["metadata"]["name"] == name:
                self.warm.cluster.remove(old)
        pod = parts.pod(rng, name, NODES, bound=True)
        pod["spec"]["priority"] = rng.choice([0, 5, 10])
        # Distinct, so that preemption has no tie to break by the order of the nodes.
        pod["status"]["startTime"] = f"2026-01-01T00:{PODS.index(name):02}:00Z"
        self.warm.cluster.apply(pod)

    @rule(rng=generators)
    def change_pods(self, rng):
        pods = self.warm.cluster.objects("Pod")
        changes = ["relabel", "resize", "terminate", "finish"]
        for pod, change in zip(rng.sample(pods, len(pods)), changes, strict=False):
            self.change_pod(pod, change, rng)

    def change_pod(self, pod, change, rng):
        pod = pod | {"metadata": dict(pod["metadata"]), "status": dict(pod["status"])}
        if change == "relabel":
            pod["metadata"]["labels"] = parts.pod(rng, "other", NODES, bound=False)["metadata"][
                "labels"
            ]
        elif change == "resize":
            workloads.resizing(rng, pod)
        elif change == "terminate":
            pod["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
        else:
            pod["status"]["phase"] = "Succeeded"
        self.warm.cluster.apply(pod)

    @rule(name=st.sampled_from(parts.SPACES), env=st.sampled_from(["prod", "dev"]))
    def label_namespace(self, name, env):
        self.warm.cluster.apply(parts.make("Namespace", name, meta={"labels": {"env": env}}))

    @rule(rng=generators)
    def put_service_and_controller(self, rng):
        selector = rng.choice([{"app": rng.choice(parts.APPS)}, {"tier": "front"}])
        self.warm.cluster.apply(parts.make("Service", "web", spec={"selector": selector}))
        self.warm.cluster.apply(workloads.controller(rng, "web"))

    @rule(rng=generators, kind=st.sampled_from(["Pod", "Node", "Service", "ReplicaSet"]))
    def remove(self, rng, kind):
        if obj := self.pick(kind, rng):
            self.warm.cluster.remove(obj)

    @invariant()
    def answers_as_if_started_cold(self):
        # Asking after every change keeps the caches full. A cold start is slow, so it is rarer.
        warm_answers = [answer(self.warm, probe) for probe in self.probes]
        if next(self.steps) % 4 == 0:
            cold = started_on([obj for kind in KINDS for obj in self.warm.cluster.objects(kind)])
            assert warm_answers == [answer(cold, probe) for probe in self.probes]


TestWarmAgainstCold = WarmAgainstCold.TestCase
TestWarmAgainstCold.settings = settings(
    max_examples=16,
    stateful_step_count=24,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
