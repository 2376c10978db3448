"""Columns and counts, on the table and on views."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from moorage import NodeInfo, Nodes, Pod, PodSelector, Rejections, Selector, Status
from moorage.table.nodes import rows_of
from moorage.table.rejections import by_status
from moorage.table.table import NodeTable
from moorage.testing import make_node, make_pod

WEB = PodSelector(Selector.of({"app": "web"}))


def table_of(zones, pods=()):
    table = NodeTable()
    for i, zone in enumerate(zones):
        table.put_node(NodeInfo(make_node(f"n{i}", labels={"zone": zone} if zone else {})))
    for pod in pods:
        table.add_pod(pod)
    return table


def web(name, node, **fields):
    return Pod(make_pod(name, node=node, labels={"app": "web"}, **fields))


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.tuples(st.sampled_from(["a", "b", "c", None]), st.integers(0, 2), st.booleans()),
        min_size=1,
        max_size=5,
    ),
    st.data(),
)
def test_each_row_counts_as_if_its_view_alone_were_real(layout, data):
    zones, counts, eligible = zip(*layout, strict=True)
    pods = [web(f"p{i}-{k}", f"n{i}") for i, count in enumerate(counts) for k in range(count)]
    table = table_of(zones, pods)
    views = [
        node.view(
            remove=list(node.pods)[: data.draw(st.integers(0, 2))],
            add=[web("new", node.name)] * data.draw(st.integers(0, 1)),
        )
        for node in table.nodes
    ]
    found = rows_of(table, views).domain_counts(WEB, "zone", np.array(eligible))
    own, minimum, total = np.broadcast_arrays(found.in_own_domain(), found.minimum(), found.total())
    for row, view in enumerate(views):
        by_zone = {}
        for i, zone in enumerate(zones):
            if zone and eligible[i]:
                by_zone[zone] = by_zone.get(zone, 0) + (len(view.pods) if i == row else counts[i])
        assert own[row] == by_zone.get(zones[row], 0)
        assert minimum[row] == min(by_zone.values(), default=0)
        assert total[row] == sum(by_zone.values())
        assert found.domain_count() == len(by_zone)


def test_a_count_follows_pods_and_is_dropped_once_unused():
    table = table_of("ab", [web("a", "n0")])
    assert Nodes(table).count(WEB).tolist() == [1, 0]
    table.add_pod(web("b", "n1"))
    table.drop_node("n0")
    assert Nodes(table).count(WEB).tolist() == [1]
    table.drop_unused_counts()
    assert WEB in table.pod_counts.counters
    table.drop_unused_counts()
    assert not table.pod_counts.counters


def test_only_a_changed_node_is_read_again():
    table, read = table_of("abc"), []

    def zones(node):
        read.append(node.name)
        return {node.labels["zone"]: 5}

    nodes = Nodes(table)
    assert nodes.lookup(zones, "a").tolist() == [5, 0, 0]
    read.clear()
    assert nodes.lookup(zones, "b").tolist() == [0, 5, 0]
    table.put_node(NodeInfo(make_node("n3", labels={"zone": "a"})))
    assert nodes.lookup(zones, "a").tolist() == [5, 0, 0, 5]
    assert read == ["n3"]
    table.drop_node("n1")
    assert nodes.lookup(zones, "a").tolist() == [5, 5, 0]
    assert nodes.lookup(zones, "b").tolist() == [0, 0, 0]
    assert set(read) == {"n1", "n3"}


def test_columns_outgrow_their_spare_rows():
    table = table_of("", [web("early", "n70")])
    for i in range(80):
        table.put_node(NodeInfo(make_node(f"n{i}", cpu=i + 1, labels={"zone": f"z{i % 2}"})))
        nodes = Nodes(table)
        assert nodes.allocatable("cpu").tolist() == [1000 * (k + 1) for k in range(i + 1)]
        assert nodes.count(WEB).tolist() == [k == 70 for k in range(i + 1)]
        assert nodes.has_label("zone", "z1").tolist() == [k % 2 for k in range(i + 1)]


def test_huge_amounts_stay_exact():
    table = table_of("a")
    assert Nodes(table).requested("memory").dtype == np.int64
    table.add_pod(web("huge", "n0", memory="50E"))
    assert (Nodes(table).requested("memory", plus=1) * 100).tolist() == [5 * 10**21 + 100]


def test_rejections_keep_the_first_status_or_merge_reasons():
    a, b, c = Status.unschedulable("a"), Status.unresolvable("b"), Status.unschedulable("c")
    rejections = Rejections.where([1, 1, 0, 0], a).also([0, 1, 0, 0], b).otherwise([1, 1, 1, 0], c)
    assert {status: rows.tolist() for status, rows in by_status(rejections)} == {
        a: [0],
        Status.unresolvable("a", "b"): [1],
        c: [2],
    }


VALUES = st.sampled_from(["", "a", "1", "-3", "+7", str(2**63)])
LABELS = st.dictionaries(st.sampled_from("xy"), VALUES)
EXPRESSIONS = st.fixed_dictionaries(
    {
        "key": st.sampled_from("xyz"),
        "operator": st.sampled_from(["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]),
        "values": st.lists(VALUES, max_size=2),
    }
)


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(st.lists(LABELS, max_size=8), st.lists(EXPRESSIONS, max_size=3))
def test_a_selector_picks_from_the_columns_what_it_matches(all_labels, expressions):
    selector, table = Selector.parse({"matchExpressions": expressions}), NodeTable()
    for i, labels in enumerate(all_labels):
        table.put_node(NodeInfo(make_node(f"n{i % 4}", labels=labels)))
        table.add_pod(Pod(make_pod(f"p{i}", node="n0", labels=labels)))
        if i == 6:
            table.drop_node("n1")
        matches = [selector.matches(node.labels) for node in table.nodes]
        assert Nodes(table).matching(selector).tolist() == matches
    assert Nodes(table).count(PodSelector(selector)).sum() == sum(map(selector.matches, all_labels))


CHANGES = st.lists(st.tuples(st.integers(0, 5), st.sampled_from([None, "", *"123456"])), max_size=5)


@settings(derandomize=True, deadline=None, database=None, max_examples=100)
@given(st.lists(CHANGES, min_size=2, max_size=6))
def test_domains_have_no_gaps_and_keep_their_values_as_nodes_come_and_go(rounds):
    table = NodeTable()
    above_3 = Selector.parse(
        {"matchExpressions": [{"key": "k", "operator": "Gt", "values": ["3"]}]}
    )
    for changes in rounds:
        for number, value in changes:
            if value is not None:
                table.put_node(NodeInfo(make_node(f"n{number}", labels=value and {"k": value})))
            elif table.get(f"n{number}"):
                table.drop_node(f"n{number}")
        values = [node.labels.get("k") for node in table.nodes]
        pairs = {(0, None), *zip(Nodes(table).domains("k").tolist(), values, strict=True)}
        assert sorted(code for code, _ in pairs) == list(range(len({None, *values})))
        assert Nodes(table).matching(above_3).tolist() == [int(v or 0) > 3 for v in values]
