"""Array views, as the victim search, holds and nominees use them, agree with NodeInfo views."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from moorage import NodeInfo, Nodes, Pod, PodSelector, Selector
from moorage.cache.nominations import Nominations
from moorage.model.selectors import Requirement
from moorage.runtime.decide.reprieve import reprieve
from moorage.table.nodes import rows_of, with_pods
from moorage.table.pods_by_node import PodsByNode
from moorage.table.table import NodeTable
from moorage.table.views import ADD, REMOVE, Layer
from moorage.testing import make_node, make_pod

SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=60)


def table_of(names, pods):
    table = NodeTable()
    for name in names:
        table.put_node(NodeInfo(make_node(name)))
    for pod in pods:
        table.add_pod(pod)
    return table


@SEEDED
@given(
    st.lists(st.lists(st.integers(0, 9), max_size=45), min_size=1, max_size=4), st.integers(2, 9)
)
def test_runs_give_the_victims_of_one_pod_at_a_time(sizes, divisor):
    def fits(cpu):
        """More pods can help as well as harm, as under affinity."""
        return (cpu % (divisor * divisor) != 1) & (cpu < 20 * divisor)

    pods = {
        row: [Pod(make_pod(f"p{row}-{i}", node=f"n{row}", cpu=f"{n}m")) for i, n in enumerate(own)]
        for row, own in enumerate(sizes)
    }
    wanted = []
    for own in sizes:
        staying = 0
        for size in own:
            wanted.append(not fits(staying + size))
            staying += 0 if wanted[-1] else size

    def fitting(nodes):
        cpu = nodes.requested("cpu")
        assert cpu.tolist() == [node.requested.get("cpu", 0) for node in nodes]
        return None if fits(cpu).all() else fits(cpu).nonzero()[0]

    table = table_of([f"n{row}" for row in pods], [pod for own in pods.values() for pod in own])
    assert reprieve(Nodes(table), Layer.of(REMOVE, pods, len(pods)), fitting).tolist() == wanted


NAMES = ["n0", "n1", "n2"]
VALUES = st.frozensets(st.sampled_from(["1", "2", "x"]), max_size=2)
OPERATORS = st.sampled_from(["In", "NotIn", "Exists", "DoesNotExist", "Gt"])
SELECTORS = st.builds(
    PodSelector,
    st.builds(
        Selector, st.frozensets(st.builds(Requirement, st.just("k"), OPERATORS, VALUES), max_size=2)
    ),
    st.none() | VALUES,
    st.booleans(),
)
PODS = st.lists(
    st.tuples(
        st.sampled_from(NAMES),
        st.sampled_from(["1", "2", None]),
        st.sampled_from("1x"),
        st.booleans(),
    ),
    min_size=2,
    max_size=8,
)


def pod_of(index, node, label, namespace, terminating):
    raw = make_pod(f"p{index}", node=node, namespace=namespace, labels=label and {"k": label})
    if terminating:
        raw["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    return Pod(raw)


def by_node(sign, pods):
    return PodsByNode(sign, NAMES, lambda name: [pod for pod in pods if pod.node_name == name])


@SEEDED
@given(PODS, SELECTORS, st.lists(st.integers(0, 2), max_size=4), st.data())
def test_holds_and_nominees_count_once_whatever_a_view_has_done(specs, selector, rows, data):
    pods = [pod_of(index, *spec) for index, spec in enumerate(specs)]
    placed, pending = pods[::2], pods[1::2]
    gone, holds = (data.draw(st.lists(st.sampled_from(placed), unique=True)) for _ in range(2))
    come, nominees = (data.draw(st.lists(st.sampled_from(pending), unique=True)) for _ in range(2))
    table = table_of(NAMES, placed)
    views = [
        table.nodes[row].view(remove=gone, add=[p for p in come if p.node_name == NAMES[row]])
        for row in rows
    ]
    nodes, _ = with_pods(rows_of(table, views), by_node(REMOVE, holds))
    nodes, has_nominees = with_pods(nodes, by_node(ADD, nominees))
    left = {*placed, *come, *nominees} - {*gone, *holds}
    wanted = [{pod for pod in left if pod.node_name == NAMES[row]} for row in rows]
    assert [set(node.pods) for node in nodes] == wanted
    assert nodes.requested("pods").tolist() == list(map(len, wanted))
    assert [node.requested.get("pods", 0) for node in nodes] == list(map(len, wanted))
    assert nodes.count(selector).tolist() == [sum(map(selector.matches, own)) for own in wanted]
    assert has_nominees.tolist() == [bool(own.intersection(nominees)) for own in wanted]


def test_nominees_follow_their_node_to_another_row():
    table = table_of(NAMES, [])
    nominees = by_node(ADD, [pod_of(0, "n2", None, "default", False)])
    assert with_pods(Nodes(table), nominees)[0].requested("pods").tolist() == [0, 0, 1]
    table.drop_node("n0")
    assert with_pods(Nodes(table), nominees)[0].requested("pods").tolist() == [1, 0]
    assert with_pods(Nodes(table, np.array([1])), nominees)[0].requested("pods").tolist() == [0]


MANY = [f"n{i}" for i in range(40)]
PICK = st.integers(0, 29)
NOMINATIONS = st.lists(st.tuples(PICK, st.sampled_from([None, "gone", *MANY])), max_size=25)
ROUNDS = st.tuples(NOMINATIONS, st.sampled_from([0, 0, 0, 1]), st.sets(PICK, max_size=2), PICK)


@SEEDED
@given(st.lists(ROUNDS, min_size=2, max_size=8))
def test_nominees_are_right_however_they_changed_since_the_last_pod_asked(rounds):
    pods = [Pod(make_pod(f"p{i}", cpu=f"{2**i}m", priority=i % 2)) for i in range(30)]
    table, nominations, nodes_of = table_of(MANY, []), Nominations(), {}
    for changes, floor, exempt, row in rounds:
        for i, node in changes:
            nodes_of[i] = node
            nominations.set(pods[i], node)
        if row < 3:
            table.drop_node(table.names()[row])
        ahead = [i for i in nodes_of if i % 2 >= floor and i not in exempt]
        wanted = [sum(2**i for i in ahead if nodes_of[i] == name) for name in table.names()]
        nominees = nominations.ahead_of(floor, [pods[i].uid for i in exempt])
        for rows in (np.array([row]), None, np.array([row])):
            nodes = Nodes(table, rows)
            nodes = with_pods(nodes, nominees)[0] if nominees else nodes
            assert nodes.requested("cpu").tolist() == (wanted if rows is None else [wanted[row]])
