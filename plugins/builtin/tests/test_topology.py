"""PodTopologySpread and InterPodAffinity."""

import pytest

from moorage import Status
from moorage.testing import Harness, make_node, make_pod

ZONE, HOST = "topology.kubernetes.io/zone", "kubernetes.io/hostname"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
WEB, DB = {"app": "web"}, {"app": "db"}
NODES = [
    make_node("a1", labels={ZONE: "a"}),
    make_node("a2", labels={ZONE: "a"}),
    make_node("b1", labels={ZONE: "b"}),
    make_node("bare"),
]


def feasible(pod, *objects, nodes=NODES, **options):
    verdicts = Harness(nodes=nodes, objects=objects, **options).verdicts(pod)
    return {name for name, verdict in verdicts.items() if verdict is None}


def term(labels, key=ZONE, **fields):
    return {"topologyKey": key, "labelSelector": {"matchLabels": labels}, **fields}


def spreading(labels=WEB, spec=None, **fields):
    constraint = term(WEB, maxSkew=1, whenUnsatisfiable="DoNotSchedule") | fields
    return make_pod(labels=labels, topologySpreadConstraints=[constraint], **(spec or {}))


def near(*terms):
    return {"podAffinity": {REQUIRED: list(terms)}}


def away_from(*terms):
    return {"podAntiAffinity": {REQUIRED: list(terms)}}


def web(name="old", node="a1", **fields):
    return make_pod(name, node=node, labels=WEB, **fields)


def test_spread_tells_a_crowded_zone_from_a_missing_label():
    reason = "node(s) didn't match pod topology spread constraints"
    assert Harness(nodes=NODES, objects=[web()]).verdicts(spreading()) == {
        "a1": Status.unschedulable(reason),
        "a2": Status.unschedulable(reason),
        "b1": None,
        "bare": Status.unresolvable(f"{reason} (missing required label)"),
    }


ALL_ZONES = {"a1", "a2", "b1"}
IN_A = {"nodeSelector": {ZONE: "a"}}


@pytest.mark.parametrize(
    ("pod", "placed", "want"),
    [
        pytest.param(spreading(DB), [web()], ALL_ZONES, id="pod that is not counted adds no skew"),
        pytest.param(spreading(), [web(namespace="other")], ALL_ZONES, id="other namespace"),
        pytest.param(
            spreading(),
            [web(metadata={"deletionTimestamp": "2030-01-01T00:00:00Z"})],
            ALL_ZONES,
            id="terminating",
        ),
        pytest.param(
            spreading(labelSelector={}), [web()], ALL_ZONES, id="empty selector counts none"
        ),
        pytest.param(
            spreading(WEB | {"rev": "2"}, matchLabelKeys=["rev"]),
            [web()],
            ALL_ZONES,
            id="other revision",
        ),
        pytest.param(spreading(), [web(), web("old2", "b1")], ALL_ZONES, id="even"),
        pytest.param(
            spreading(minDomains=3), [web(), web("old2", "b1")], set(), id="too few domains"
        ),
        pytest.param(
            spreading(spec=IN_A), [web()], {"a1", "a2"}, id="node affinity narrows the domains"
        ),
        pytest.param(
            spreading(spec=IN_A, nodeAffinityPolicy="Ignore"),
            [web()],
            set(),
            id="node affinity ignored",
        ),
    ],
)
def test_hard_spread(pod, placed, want):
    assert feasible(pod, *placed) == want


@pytest.mark.parametrize(("policy", "want"), [("Ignore", set()), ("Honor", {"a1"})])
def test_taints_policy_decides_whether_a_tainted_zone_counts(policy, want):
    tainted = make_node("b1", labels={ZONE: "b"}, taints=[{"key": "k", "effect": "NoSchedule"}])
    assert feasible(spreading(nodeTaintsPolicy=policy), web(), nodes=[NODES[0], tainted]) == want


def test_soft_spread_gives_nothing_to_a_node_without_the_label():
    harness = Harness(nodes=NODES, objects=[web(), web("old2", "a2"), web("old3", "b1")])
    scores = harness.scores(spreading(whenUnsatisfiable="ScheduleAnyway"), "PodTopologySpread")
    assert scores == {"a1": 66, "a2": 66, "b1": 200, "bare": 0}


def group(kind, api_version, selector):
    metadata = {"name": "web", "namespace": "default"}
    return {
        "apiVersion": api_version,
        "kind": kind,
        "metadata": metadata,
        "spec": {"selector": selector},
    }


@pytest.mark.parametrize(
    "owner",
    [
        group("Service", "v1", WEB),
        group("ReplicationController", "v1", WEB),
        group("ReplicaSet", "apps/v1", {"matchLabels": WEB}),
        group("StatefulSet", "apps/v1", {"matchLabels": WEB}),
    ],
    ids=lambda owner: owner["kind"],
)
def test_defaults_spread_the_pods_of_a_service_or_controller(owner):
    reference = {
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": "web",
        "uid": "1",
    }
    pod = make_pod(labels=WEB, metadata={"ownerReferences": [reference | {"controller": True}]})
    harness = Harness(nodes=NODES, objects=[web(), owner])
    assert harness.scores(pod, "PodTopologySpread") == {"a1": 44, "a2": 66, "b1": 110, "bare": 200}

    harness.cluster.remove(owner)
    assert "PodTopologySpread" not in harness.explain(pod).feasible["a1"]


def test_listed_defaults_may_be_hard():
    hard = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    args = {"PodTopologySpread": {"defaultingType": "List", "defaultConstraints": [hard]}}
    assert feasible(make_pod(labels=WEB), web(), group("Service", "v1", WEB), args=args) == {"b1"}


PROD = {
    "apiVersion": "v1",
    "kind": "Namespace",
    "metadata": {"name": "prod", "labels": {"env": "prod"}},
}
EVERYWHERE = ALL_ZONES | {"bare"}


@pytest.mark.parametrize(
    ("pod", "placed", "want"),
    [
        pytest.param(make_pod(affinity=near(term(WEB))), [web()], {"a1", "a2"}, id="near"),
        pytest.param(make_pod(affinity=near(term(WEB))), [], set(), id="nobody to be near"),
        pytest.param(
            make_pod(labels=WEB, affinity=near(term(WEB))), [], ALL_ZONES, id="first of its kind"
        ),
        pytest.param(
            make_pod(affinity=near(term(WEB), term(DB))),
            [web(), make_pod("db", node="a1", labels=DB)],
            set(),
            id="one pod must match all terms",
        ),
        pytest.param(make_pod(affinity=away_from(term(WEB))), [web()], {"b1", "bare"}, id="away"),
        pytest.param(
            make_pod(labels=DB),
            [web(affinity=away_from(term(DB)))],
            {"b1", "bare"},
            id="kept away by a placed pod",
        ),
        pytest.param(
            make_pod(affinity=away_from(term(WEB))),
            [PROD, web(namespace="prod")],
            EVERYWHERE,
            id="own namespace by default",
        ),
        pytest.param(
            make_pod(affinity=near(term(WEB, namespaces=["prod"]))),
            [PROD, web(namespace="prod")],
            {"a1", "a2"},
            id="listed namespace",
        ),
        pytest.param(
            make_pod(affinity=near(term(WEB, namespaceSelector={"matchLabels": {"env": "prod"}}))),
            [PROD, web(namespace="prod")],
            {"a1", "a2"},
            id="selected namespace",
        ),
    ],
)
def test_required_pod_affinity(pod, placed, want):
    assert feasible(pod, *placed) == want


def preferring(*weighted):
    return {"podAffinity": {PREFERRED: [{"weight": w, "podAffinityTerm": t} for w, t in weighted]}}


def test_preferences_are_scaled_in_floats_as_upstream():
    pod = make_pod(affinity=preferring((29, term(WEB)), (71, term(WEB, HOST))))
    scores = Harness(nodes=NODES, objects=[web()]).scores(pod, "InterPodAffinity")
    assert scores == {"a1": 200, "a2": 56, "b1": 0, "bare": 0}


@pytest.mark.parametrize(
    ("args", "want"),
    [
        pytest.param({}, {"a1": 20, "b1": 200}, id="defaults"),
        pytest.param({"hardPodAffinityWeight": 20}, {"a1": 200, "b1": 100}, id="hard weight"),
        pytest.param(
            {"ignorePreferredTermsOfExistingPods": True}, {"a1": 0, "b1": 0}, id="ignored"
        ),
    ],
)
def test_placed_pods_attract_a_pod_without_terms(args, want):
    placed = [web(affinity=near(term(DB))), web("old2", "b1", affinity=preferring((10, term(DB))))]
    harness = Harness(nodes=NODES, objects=placed, args={"InterPodAffinity": args})
    scores = harness.explain(make_pod(labels=DB)).feasible
    assert {node: scores[node].get("InterPodAffinity", 0) for node in want} == want


def test_system_defaults_count_a_missing_zone_with_an_empty_one():
    nodes = [make_node("blank", labels={ZONE: ""}), *NODES[2:]]
    harness = Harness(nodes=nodes, objects=[web(node="bare"), group("Service", "v1", WEB)])
    scores = harness.scores(make_pod(labels=WEB), "PodTopologySpread")
    assert scores["blank"] < scores["b1"]
