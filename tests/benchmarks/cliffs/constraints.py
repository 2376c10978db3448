"""Pods that ask something of the nodes that no earlier pod asked. Each figure is for one pod."""

from moorage.testing import make_pod
from tests.benchmarks import managed
from tests.benchmarks.cliffs.measuring import Cliff, Step, arrivals
from tests.benchmarks.cliffs.parts import machine, machines, one_of
from tests.benchmarks.workloads import HOST, REQUIRED, ZONE, hard_spread


def images(nodes):
    """Each pod has another image, and each node lists 50."""
    pods = [managed.pod(f"p{i}", i) for i in range(100)]
    return arrivals([managed.node(i) for i in range(nodes)], pods)


def churn(nodes):
    """Before each pod that spreads, a node joins, is relabelled or leaves."""
    own = {"matchLabels": {"app": "app1"}}
    spread = [hard_spread(ZONE, own, skew=100), hard_spread(HOST, own, skew=5)]
    first, *pods = [managed.pod(f"p{i}", 1, topologySpreadConstraints=spread) for i in range(61)]
    steps = []
    for i in range(0, len(pods), 3):
        steps += [
            Step([managed.node(nodes + i), pods[i]]),
            Step([managed.node(i, {"ready": "yes"}), pods[i + 1]]),
            Step([pods[i + 2]], go=[machine(i)]),
        ]
    cluster = [managed.node(i) for i in range(nodes)]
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
