"""Pods that ask something of the nodes that no earlier pod asked. Each figure is for one pod."""

from moorage.testing import make_pod
from tests.benchmarks.cliffs.measuring import Cliff, Step, arrivals
from tests.benchmarks.cliffs.parts import machine, machines, one_of
from tests.benchmarks.workloads import HOST, REQUIRED, ZONE, hard_spread


def _with_images(number, labels=None):
    held = [
        {"names": [f"example.com/app{(7 * number + 13 * i) % 2000}:1"], "sizeBytes": 2**28}
        for i in range(50)
    ]
    return machine(number, labels, status={"images": held})


def _running(name, image, **fields):
    return make_pod(name, containers=[{"name": "main", "image": image}], **fields)


def images(nodes):
    """Each pod has another image, and each node lists 50."""
    pods = [_running(f"p{i}", f"example.com/app{i}:1") for i in range(100)]
    return arrivals([_with_images(i) for i in range(nodes)], pods)


def churn(nodes):
    """Before each pod that spreads, a node joins, is relabelled or leaves."""
    own = {"matchLabels": {"app": "web"}}
    spread = [hard_spread(ZONE, own, skew=100), hard_spread(HOST, own, skew=5)]
    fields = {"labels": own["matchLabels"], "topologySpreadConstraints": spread}
    first, *pods = [_running(f"p{i}", "example.com/app1:1", **fields) for i in range(61)]
    steps = []
    for i in range(0, len(pods), 3):
        steps += [
            Step([_with_images(nodes + i), pods[i]]),
            Step([_with_images(i, {"ready": "yes"}), pods[i + 1]]),
            Step([pods[i + 2]], go=[machine(i)]),
        ]
    cluster = [_with_images(i) for i in range(nodes)]
    return Cliff(cluster, steps, len(pods), len(pods), Step([first]))


def selector_terms(nodes):
    """Each pod names 1,500 nodes, in a term for each."""

    def pod(number):
        names = [f"n{(1500 * number + i) % nodes}" for i in range(1500)]
        terms = [{"matchExpressions": [one_of(HOST, name)]} for name in names]
        affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}
        return make_pod(f"p{number}", affinity=affinity)

    return arrivals(machines(nodes), [pod(i) for i in range(6)])


def tolerations(nodes):
    """Each pod tolerates 500 of 1,000 teams, and each node is tainted for three."""

    def taints(number):
        teams = [(number + i) % 1000 for i in range(3)]
        return [{"key": f"team{team}", "value": "yes", "effect": "NoSchedule"} for team in teams]

    def pod(number):
        tolerated = [{"key": f"team{number + i}", "operator": "Exists"} for i in range(500)]
        return make_pod(f"p{number}", tolerations=tolerated)

    cluster = [machine(i, taints=taints(i)) for i in range(nodes)]
    return arrivals(cluster, [pod(i) for i in range(11)])


WORKLOADS = images, churn, selector_terms, tolerations
