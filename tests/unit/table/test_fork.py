"""A fork answers as a table that was built cold with its pods."""

from itertools import zip_longest

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moorage import NodeInfo, Nodes, Plugin, Pod, PodSelector, Selector, hookimpl
from moorage.table.fork import Fork
from moorage.table.nodes import kept_answers, rows_of, views_in
from moorage.table.table import NodeTable
from moorage.testing import Harness, make_node, make_pod

NAMES = ["n0", "n1", "n2", "n3"]
ZONE = "topology.kubernetes.io/zone"
UIDS = [f"p{i}" for i in range(6)]
WEB = PodSelector(Selector.of({"app": "web"}))


def pod_of(uid, node, app="web", shuns=None, memory="1Gi"):
    raw = make_pod(uid, node=node, labels={"app": app}, cpu=1, memory=memory)
    raw["metadata"]["uid"] = uid
    if shuns:
        term = {"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": shuns}}}
        rules = {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
        raw["spec"]["affinity"] = {"podAntiAffinity": rules}
    return Pod(raw)


def node_of(name, zone="a", cpu=4):
    return NodeInfo(make_node(name, cpu=cpu, labels={"zone": zone, ZONE: zone} if zone else {}))


def table_of(nodes, pods):
    table = NodeTable()
    for node in nodes:
        table.put_node(NodeInfo(node.raw))
    for pod in pods:
        table.add_pod(pod)
    return table


PROBE = pod_of("probe", "")
COUNTED = [WEB, *pod_of("x", "", shuns="web").affinity_terms]
COUNTED += [frozenset(COUNTED), WEB._replace(namespaces=frozenset(["default"]))]
PODS = st.builds(
    pod_of,
    st.sampled_from(UIDS),
    st.sampled_from(NAMES),
    st.sampled_from(["web", "db"]),
    st.sampled_from([None, "web", "db"]),
    st.sampled_from(["0", "1Gi", "2Gi", "50E"]),
)
NODES = st.builds(
    node_of, st.sampled_from(NAMES), st.sampled_from(["a", "b", "c", None]), st.integers(1, 3)
)


def uids_on(node):
    return ",".join(sorted(pod.uid for pod in node.pods))


def offers(node):
    return {node.labels.get("zone"): 7, node.allocatable["cpu"]: node.allocatable["cpu"]}


def readings(nodes):
    """All that a plugin can read, row by row."""
    columns = [
        [uids_on(node) for node in nodes],
        nodes.allocatable("cpu"),
        nodes.requested("pods"),
        nodes.requested("memory") * 100,
        nodes.nonzero_requested("memory", plus=1),
        nodes.has_label("zone", "a"),
        nodes.names,
        *[nodes.lookup(offers, key, -1) for key in ("a", "b", 1000)],
        nodes.column(uids_on, dtype=object, reads_pods=True),
        *kept_answers(nodes, "uids", uids_on, object, reads_pods=True),
    ]
    for counted in COUNTED:
        counts = nodes.domain_counts(counted, "zone")
        columns += [nodes.count(counted), counts.in_own_domain(), counts.minimum(), counts.total()]
        columns.append(counts.domain_count())
    return list(zip(*[np.broadcast_to(c, len(nodes)).tolist() for c in columns], strict=True))


def in_zone_turns(nodes):
    zones = {}
    for row, node in enumerate(nodes):
        zones.setdefault(node.labels.get(ZONE), []).append(row)
    return [row for turn in zip_longest(*zones.values()) for row in turn if row is not None]


def assert_reads_as(table, pods):
    cold = Nodes(table_of(table.nodes, pods.values()))
    odd = np.arange(len(cold))[1::2]
    assert readings(Nodes(table, odd)) == readings(cold.take(odd))
    assert readings(Nodes(table, odd).cluster) == readings(cold)
    assert table.search_order().tolist() == in_zone_turns(table.nodes)
    assert sorted(Nodes(table).terms_selecting(PROBE)) == sorted(cold.terms_selecting(PROBE))


def assert_views_read_as(table, pods, data):
    views, wanted = [], []
    for row, node in enumerate(table.nodes):
        gone = data.draw(st.sets(st.sampled_from(UIDS)))
        back = node.removed[:1] if node.removed and node.removed[0].uid not in pods else ()
        extra = [pod_of("extra", node.name, shuns="web")] * data.draw(st.integers(0, 1))
        views.append(node.view(remove=[pod_of(uid, "") for uid in gone], add=[*back, *extra]))
        kept = [p for p in pods.values() if not (p.uid in gone and p.node_name == node.name)]
        cold = Nodes(table_of(table.nodes, [*kept, *back, *extra]))
        wanted.append((readings(cold)[row], cold.terms_selecting(PROBE)))
    rows = rows_of(table, views)
    assert readings(rows) == [reading for reading, _ in wanted]
    assert all(set(terms) <= set(rows.terms_selecting(PROBE)) for _, terms in wanted)


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.lists(NODES, min_size=2, max_size=5), st.lists(PODS, max_size=6), st.data())
def test_forks_and_views_on_them_answer_as_a_cold_table(nodes, pods, data):
    real = {pod.uid: pod for pod in pods}
    table = table_of(nodes, real.values())
    forks = [(Fork(table), {})]
    actions = ["add", "add", "remove", "remove", "restore", "fork", "pod", "node", "drop"]
    for action in data.draw(st.lists(st.sampled_from(actions), min_size=4, max_size=12)):
        fork, changes = forks[data.draw(st.integers(0, len(forks) - 1))]
        pod = data.draw(PODS)
        if action == "fork":
            forks.append((fork.fork(), dict(changes)))
        elif action == "node":
            table.put_node(data.draw(NODES))
        elif action == "drop":
            if table.get(pod.node_name):
                table.drop_node(pod.node_name)
        elif action == "pod":
            if pod.uid in real:
                table.remove_pod(real.pop(pod.uid))
            else:
                table.add_pod(real.setdefault(pod.uid, pod))
        else:
            pod = real.get(pod.uid, pod) if action == "restore" else pod
            (fork.remove_pod if action == "remove" else fork.add_pod)(pod)
            new = None if action == "remove" else pod
            if new is not (real | changes).get(pod.uid):
                changes[pod.uid] = new
                if new is real.get(pod.uid):
                    del changes[pod.uid]
        for fork, changes in forks:
            now = {uid: pod for uid, pod in (real | changes).items() if pod}
            assert_reads_as(fork, now)
            assert fork.added == {u: p for u, p in now.items() if real.get(u) is not p}
            assert fork.removed == {u: p for u, p in real.items() if now.get(u) is not p}
        assert_reads_as(table, real)
    assert_views_read_as(fork, now, data)
    assert_reads_as(fork, now)


def test_a_changed_node_is_a_view_of_the_real_one_but_not_a_view_of_its_row():
    old, new = pod_of("old", "n0"), pod_of("new", "n0")
    fork = Fork(table_of([node_of("n0"), node_of("n1")], [old]))
    fork.remove_pod(old)
    fork.add_pod(new)
    assert (fork.get("n0").removed, fork.get("n0").added) == ((old,), (new,))
    assert fork.get("n1") is fork.real.get("n1")
    assert not views_in(rows_of(fork, fork.nodes))


def test_each_placement_asks_about_one_node_and_leaves_real_answers_alone():
    table = table_of([node_of(f"n{i}") for i in range(20)], [])
    asked = []

    def ask(node):
        asked.append(node.name)
        return len(node.pods)

    def answers(of):
        return kept_answers(Nodes(of), "pods", ask, np.int64, reads_pods=False)[0].tolist()

    fork = Fork(table)
    answers(fork)
    for i in range(20):
        asked.clear()
        fork.add_pod(pod_of(f"p{i}", f"n{i}"))
        assert answers(fork.fork()) == [1] * (i + 1) + [0] * (19 - i)
        assert asked == [f"n{i}"]
    assert answers(table) == [0] * 20


@pytest.mark.parametrize("name", ["n0", "unknown"])
def test_run_filters_refuses_a_hand_made_node(name):
    class Asking(Plugin):
        @hookimpl
        def pre_filter(self, pod):
            if pod.name == "asks":
                self.handle.run_filters(PROBE, [node_of(name)])

    message = Harness(Asking, nodes=[make_node("n0")]).explain(make_pod("asks")).message
    assert f"node '{name}' is not one of the cluster's" in message
