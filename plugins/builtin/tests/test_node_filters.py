"""The plugins that judge a node by the Node alone, and NodePorts and ImageLocality."""

import pytest

from moorage import Status
from moorage.testing import Harness, make_node, make_pod

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
UNTOLERATED = Status.unresolvable("node(s) had untolerated taint(s)")
MISMATCH = Status.unresolvable("node(s) didn't match Pod's node affinity/selector")
PORT_TAKEN = Status.unschedulable("node(s) didn't have free ports for the requested pod ports")
MIB = 2**20


def taint(effect, key="spot"):
    return {"key": key, "value": "yes", "effect": effect}


def label_term(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


def name_term(*names):
    return {
        "matchFields": [{"key": "metadata.name", "operator": "In", "values": [n]} for n in names]
    }


def requiring(*terms):
    return {REQUIRED: {"nodeSelectorTerms": list(terms)}}


def listening(name, *, node=None, **port):
    container = {
        "name": "c",
        "image": "web",
        "ports": [{"containerPort": 80, "hostPort": 80, **port}],
    }
    return make_pod(name, node=node, containers=[container])


def holding(name, **sizes):
    images = [{"names": [f"{image}:latest"], "sizeBytes": n * MIB} for image, n in sizes.items()]
    return make_node(name, status={"images": images})


async def test_gated_pod_waits_until_its_last_gate_is_removed():
    harness = Harness(nodes=[make_node()])
    for gates in (["quota", "audit"], ["audit"]):
        await harness.submit(make_pod("web", schedulingGates=[{"name": gate} for gate in gates]))
        assert harness.bindings == {}
    await harness.submit(make_pod("web"))
    assert harness.bindings == {"web": "n1"}


async def test_higher_priority_goes_first_then_the_older():
    harness = Harness(nodes=[make_node(pods=2)])
    await harness.submit(make_pod("older"), make_pod("newer"), make_pod("urgent", priority=5))
    assert harness.cluster.bindings == [("default/urgent", "n1"), ("default/older", "n1")]


def test_cordoned_node_takes_only_pods_that_tolerate_it():
    harness = Harness(nodes=[make_node(unschedulable=True)])
    tolerant = [{"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}]
    assert harness.verdicts(make_pod()) == {"n1": Status.unresolvable("node(s) were unschedulable")}
    assert harness.verdicts(make_pod(tolerations=tolerant)) == {"n1": None}


def test_pod_that_names_a_node_fits_no_other():
    harness = Harness(nodes=[make_node("n1"), make_node("n2")])
    other = Status.unresolvable("node(s) didn't match the requested node name")
    assert harness.verdicts(make_pod(node="n2")) == {"n1": other, "n2": None}


@pytest.mark.parametrize(
    ("effect", "toleration", "want"),
    [
        pytest.param("NoSchedule", None, UNTOLERATED, id="NoSchedule bars"),
        pytest.param("NoExecute", None, UNTOLERATED, id="NoExecute bars"),
        pytest.param("PreferNoSchedule", None, None, id="PreferNoSchedule does not"),
        pytest.param("NoSchedule", {"key": "spot", "value": "yes"}, None, id="same value"),
        pytest.param("NoSchedule", {"key": "spot", "value": "no"}, UNTOLERATED, id="other value"),
        pytest.param("NoExecute", {"operator": "Exists"}, None, id="no key tolerates all"),
        pytest.param(
            "NoExecute",
            {"operator": "Exists", "effect": "NoSchedule"},
            UNTOLERATED,
            id="other effect",
        ),
    ],
)
def test_taints(effect, toleration, want):
    harness = Harness(nodes=[make_node(taints=[taint(effect)])])
    assert harness.verdicts(make_pod(tolerations=[toleration] if toleration else [])) == {
        "n1": want
    }


def test_soft_taints_lower_the_score():
    soft = [taint("PreferNoSchedule", key) for key in "abc"]
    harness = Harness(nodes=[make_node(f"n{n}", taints=soft[:n]) for n in (0, 1, 3)])
    assert harness.scores(make_pod(), "TaintToleration") == {"n0": 300, "n1": 201, "n3": 0}


def test_untainted_cluster_scores_full():
    harness = Harness(nodes=[make_node("n1"), make_node("n2")])
    assert harness.scores(make_pod(), "TaintToleration") == {"n1": 300, "n2": 300}


@pytest.mark.parametrize(
    ("terms", "want"),
    [
        pytest.param([label_term("gen", "Gt", "9")], None, id="Gt compares numbers"),
        pytest.param([label_term("gen", "Lt", "9")], MISMATCH, id="Lt compares numbers"),
        pytest.param(
            [label_term("disk", "NotIn", "hdd")], None, id="NotIn passes without the label"
        ),
        pytest.param(
            [label_term("disk", "Exists"), label_term("gen", "Exists")],
            None,
            id="one term is enough",
        ),
        pytest.param([{}], MISMATCH, id="empty term matches nothing"),
        pytest.param([name_term("n1")], None, id="named"),
        pytest.param(
            [name_term("n1", "n2")],
            Status.unresolvable("pod affinity terms conflict"),
            id="two names in one term",
        ),
        pytest.param(
            [name_term("n2")],
            Status.unresolvable("node(s) didn't satisfy plugin(s) [NodeAffinity]"),
            id="not named",
        ),
    ],
)
def test_required_node_affinity(terms, want):
    harness = Harness(nodes=[make_node(labels={"gen": "10"})])
    assert harness.verdicts(make_pod(affinity={"nodeAffinity": requiring(*terms)})) == {"n1": want}


async def test_preference_that_cannot_be_read_is_an_error():
    affinity = {PREFERRED: [{"weight": 1, "preference": label_term("gen", "Gt", "new")}]}
    harness = Harness(nodes=[make_node("n1"), make_node("n2")])
    await harness.submit(make_pod("web", affinity={"nodeAffinity": affinity}))
    assert harness.bindings == {}
    assert "Gt need one whole number" in harness.message("web")


def test_added_affinity_filters_and_scores_beside_the_pods_own():
    added = requiring(label_term("pool", "Exists"))
    added[PREFERRED] = [{"weight": 10, "preference": label_term("pool", "In", "a")}]
    own = {PREFERRED: [{"weight": 30, "preference": label_term("pool", "In", "b")}]}
    nodes = [make_node("none"), *[make_node(pool, labels={"pool": pool}) for pool in "ab"]]
    harness = Harness(nodes=nodes, args={"NodeAffinity": {"addedAffinity": added}})
    pod = make_pod(affinity={"nodeAffinity": own})
    enforced = Status.unresolvable("node(s) didn't match scheduler-enforced node affinity")
    assert harness.verdicts(pod) == {"none": enforced, "a": None, "b": None}
    assert harness.scores(pod, "NodeAffinity") == {"a": 66, "b": 200}


@pytest.mark.parametrize(
    ("used", "wanted", "want"),
    [
        pytest.param({}, {}, PORT_TAKEN, id="same port"),
        pytest.param({}, {"hostPort": 141}, None, id="other port with the same digest"),
        pytest.param({}, {"protocol": "UDP"}, None, id="other protocol"),
        pytest.param({"hostIP": "10.0.0.1"}, {"hostIP": "10.0.0.2"}, None, id="other address"),
        pytest.param({"hostIP": "10.0.0.1"}, {}, PORT_TAKEN, id="wants every address"),
        pytest.param({}, {"hostIP": "10.0.0.1"}, PORT_TAKEN, id="every address is used"),
    ],
)
def test_host_ports(used, wanted, want):
    harness = Harness(
        nodes=[make_node("n1"), make_node("n2")], objects=[listening("old", node="n1", **used)]
    )
    assert harness.verdicts(listening("new", **wanted)) == {"n1": want, "n2": None}


@pytest.mark.parametrize(
    ("nodes", "want"),
    [
        pytest.param(
            [holding("a", web=1000), holding("b")],
            {"a": 48, "b": 0},
            id="half the nodes give half the size",
        ),
        pytest.param([holding("a", web=40), holding("b")], {"a": 0, "b": 0}, id="small image"),
        pytest.param([holding("a", web=9000), holding("b")], {"a": 100, "b": 0}, id="capped"),
        pytest.param(
            [holding("b", web=900), holding("a", web=500)],
            {"a": 48, "b": 48},
            id="first node by name gives the size",
        ),
    ],
)
def test_image_locality(nodes, want):
    assert Harness(nodes=nodes).scores(listening("web"), "ImageLocality") == want


RESTARTS_ALL = [{"name": "a", "restartPolicyRules": [{"action": "RestartAllContainers"}]}]
NO_EXEC = [{"name": "a", "volumeMounts": [{"name": "v", "bindMountOptions": ["noexec"]}]}]


@pytest.mark.parametrize(
    ("fields", "feature"),
    [
        ({"containers": RESTARTS_ALL}, "RestartAllContainersOnContainerExits"),
        ({"initContainers": RESTARTS_ALL}, "RestartAllContainersOnContainerExits"),
        ({"containers": NO_EXEC}, "VolumeBindMountOptions"),
        ({"hostNetwork": True, "hostUsers": False}, "UserNamespacesHostNetworkSupport"),
    ],
)
async def test_a_pod_waits_for_a_node_that_declares_what_it_needs(fields, feature):
    harness = Harness(nodes=[make_node("n1"), make_node("n2", status={"declaredFeatures": ["A"]})])
    await harness.submit(make_pod(**fields))
    assert "2 node(s) didn't match Pod's required features" in harness.message("pod")
    await harness.submit(make_node("n1", status={"declaredFeatures": ["A", feature]}))
    await harness.advance(1)
    assert harness.bindings == {"pod": "n1"}


def test_a_cordon_is_named_before_a_missing_feature():
    harness = Harness(nodes=[make_node("n1", unschedulable=True), make_node("n2")])
    verdicts = harness.verdicts(make_pod(containers=NO_EXEC))
    assert [status.message for status in verdicts.values()] == [
        "node(s) were unschedulable",
        "node(s) didn't match Pod's required features",
    ]


@pytest.mark.parametrize(
    "fields",
    [
        {"hostNetwork": True},
        {"hostUsers": False},
        {"containers": [{"name": "a", "restartPolicyRules": [{"action": "Restart"}]}]},
    ],
)
def test_what_1_34_admits_needs_no_declared_feature(fields):
    assert Harness(nodes=[make_node()]).verdicts(make_pod(**fields)) == {"n1": None}
