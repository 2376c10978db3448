"""A rejected pod is tried again when something relevant changes, and only then."""

import pytest

from moorage import Plugin, hookimpl
from moorage.testing import Harness, make_node, make_pod

ZONE = "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
WEB, DB, A, B = {"app": "web"}, {"app": "db"}, {ZONE: "a"}, {ZONE: "b"}
SPOT = [{"key": "spot", "effect": "NoSchedule"}]
ANY_TAINT = [{"operator": "Exists"}]
LEAVING = {"deletionTimestamp": "2030-01-01T00:00:00Z"}


class Failures(Plugin):
    count = 0

    @hookimpl
    def attempt_failed(self):
        self.count += 1


class Gone(dict):
    """An object to delete."""


def old(name="old", node="n1", **fields):
    return make_pod(name, node=node, **fields)


def on_port(number):
    return [{"name": "c", "image": "web", "ports": [{"containerPort": 80, "hostPort": number}]}]


def term(labels, **fields):
    return {"topologyKey": ZONE, "labelSelector": {"matchLabels": labels}, **fields}


def near(labels, **fields):
    return {"podAffinity": {REQUIRED: [term(labels, **fields)]}}


def away_from(labels, **fields):
    return {"podAntiAffinity": {REQUIRED: [term(labels, **fields)]}}


def namespace(name, **labels):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}


def spread_pod(policy="Ignore", **spec):
    constraint = term(WEB, maxSkew=1, whenUnsatisfiable="DoNotSchedule", nodeTaintsPolicy=policy)
    return make_pod(labels=WEB, topologySpreadConstraints=[constraint], **spec)


ZONE_A, FULL_B = make_node("n1", labels=A), make_node("n2", labels=B, pods=0)
SKEWED = [ZONE_A, FULL_B, old(labels=WEB), old("db", labels=DB)]
IN_PROD = {"namespaceSelector": {"matchLabels": {"env": "prod"}}}
ELSEWHERE = old("elsewhere", labels=WEB, namespace="team")

# The cluster, the pod that does not fit, changes that cannot help, and one that does.
CASES = {
    "uncordoned": (
        [make_node(unschedulable=True)],
        make_pod(),
        [make_node("n2", unschedulable=True)],
        make_node(),
    ),
    "cordon tolerated": (
        [make_node(unschedulable=True)],
        make_pod(),
        [old()],
        make_pod(tolerations=ANY_TAINT),
    ),
    "taint removed": (
        [make_node(taints=SPOT)],
        make_pod(),
        [make_node("n2", taints=SPOT), make_node(taints=SPOT, labels=A)],
        make_node(),
    ),
    "taint tolerated": (
        [make_node(taints=SPOT)],
        make_pod(),
        [old()],
        make_pod(tolerations=ANY_TAINT),
    ),
    "node labelled": (
        [make_node()],
        make_pod(nodeSelector=A),
        [make_node("n2"), make_node(labels=B)],
        ZONE_A,
    ),
    "port freed": (
        [make_node(), old(containers=on_port(80)), old("other", containers=on_port(81))],
        make_pod(containers=on_port(80)),
        [Gone(old("other"))],
        Gone(old()),
    ),
    "node grew": (
        [make_node(cpu=1)],
        make_pod(cpu=2),
        [make_node("n2", cpu=1), make_node(cpu=1, memory="1Ti")],
        make_node(cpu=2),
    ),
    "large node added": (
        [make_node(cpu=1), old()],
        make_pod(cpu=2),
        [Gone(old())],
        make_node("n2"),
    ),
    "room freed": (
        [make_node(), old(cpu=8)],
        make_pod(cpu=1),
        [old("other"), old(cpu=8, labels=DB)],
        Gone(old()),
    ),
    "placed pod shrank": (
        [make_node(), old(cpu=8, memory="2Gi")],
        make_pod(cpu=1),
        [old(cpu=8, memory="1Gi")],
        old(cpu=7),
    ),
    "pod itself shrank": ([make_node()], make_pod(cpu=9), [old()], make_pod(cpu=8)),
    "peer came to the emptier zone": (
        SKEWED,
        spread_pod(),
        [old("other", "n2"), ELSEWHERE],
        old("peer", "n2", labels=WEB),
    ),
    "peer relabelled": (SKEWED, spread_pod(), [old("db", labels=DB | A)], old(labels=DB)),
    "peer started terminating": (
        SKEWED,
        spread_pod(),
        [old("db", labels=DB, metadata=LEAVING)],
        old(labels=WEB, metadata=LEAVING),
    ),
    "emptier zone removed": (
        SKEWED,
        spread_pod(),
        [make_node("n3", pods=0), make_node(labels=A | DB)],
        Gone(FULL_B),
    ),
    "emptier zone tainted": (
        SKEWED,
        spread_pod("Honor"),
        [],
        make_node("n2", labels=B, pods=0, taints=SPOT),
    ),
    "company came": (
        [ZONE_A],
        make_pod(affinity=near(WEB)),
        [old(labels=DB), make_node("n2")],
        old("web", labels=WEB),
    ),
    "company's node labelled": (
        [make_node(), old(labels=WEB)],
        make_pod(affinity=near(WEB)),
        [make_node(labels=DB)],
        ZONE_A,
    ),
    "last of its kind left": (
        [ZONE_A, FULL_B, old(node="n2", labels=WEB)],
        make_pod(labels=WEB, affinity=near(WEB)),
        [old("db", labels=DB)],
        Gone(old()),
    ),
    "shunned pod left": (
        [ZONE_A, old(labels=WEB), old("db", labels=DB)],
        make_pod(affinity=away_from(WEB)),
        [Gone(old("db")), old("peer", "unknown", labels=WEB)],
        Gone(old()),
    ),
    "pod that shunned it left": (
        [ZONE_A, old(affinity=away_from(WEB)), old("other", affinity=away_from(DB))],
        make_pod(labels=WEB),
        [Gone(old("other"))],
        Gone(old()),
    ),
    "shunned pod's node left": (
        [ZONE_A, make_node("n2", labels=A), make_node("n3", labels=A), old(node="n2", labels=WEB)],
        make_pod(affinity=away_from(WEB)),
        [Gone(make_node("n3"))],
        Gone(make_node("n2")),
    ),
    "shunned label dropped": (
        [ZONE_A, old(affinity=away_from(WEB))],
        make_pod(labels=WEB),
        [],
        make_pod(labels=DB),
    ),
    "namespace labelled": (
        [ZONE_A, namespace("team"), ELSEWHERE],
        make_pod(affinity=near(WEB, **IN_PROD)),
        [namespace("team", env="dev")],
        namespace("team", env="prod"),
    ),
    "own namespace relabelled": (
        [ZONE_A, namespace("team", env="prod"), old(affinity=away_from(WEB, **IN_PROD))],
        make_pod(labels=WEB, namespace="team"),
        [namespace("other", env="prod")],
        namespace("team"),
    ),
}


async def make(harness, change):
    await (harness.delete(change) if isinstance(change, Gone) else harness.submit(change))
    await harness.advance(seconds=11)  # past any back-off


@pytest.mark.parametrize(("cluster", "pod", "useless", "useful"), CASES.values(), ids=CASES)
async def test_pod_wakes_only_for_a_change_that_helps(cluster, pod, useless, useful):
    harness = Harness(Failures, objects=cluster)
    await make(harness, pod)
    for change in useless:
        await make(harness, change)
    assert (harness.plugin("Failures").count, harness.bindings) == (1, {})

    await make(harness, useful)
    assert list(harness.bindings) == ["pod"]


async def test_pod_held_by_a_default_constraint_wakes_when_its_service_goes():
    metadata = {"name": "web", "namespace": "default"}
    service = {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": metadata,
        "spec": {"selector": WEB},
    }
    hard = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    args = {"PodTopologySpread": {"defaultingType": "List", "defaultConstraints": [hard]}}
    harness = Harness(objects=[*SKEWED, service], args=args)
    await make(harness, make_pod(labels=WEB))
    assert harness.bindings == {}

    await make(harness, Gone(service))
    assert harness.bindings == {"pod": "n1"}
