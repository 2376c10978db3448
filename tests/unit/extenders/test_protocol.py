import threading

import pytest

from moorage import ApiError, NodeInfo, NodeNotFoundError, Pod, Preemption, Status
from moorage.extenders.client import ExtenderError
from moorage.testing import make_node, make_pod

POD = Pod(make_pod("web", metadata={"uid": "u-web"}))
NODES = [NodeInfo(make_node(name)) for name in ("a", "b", "c")]
OLD, OLDER = (Pod(make_pod(name, metadata={"uid": name})) for name in ("old", "older"))
PLANS = [Preemption("a", (OLD, OLDER), 1), Preemption("b", (OLD,))]


def passing(*names):
    return lambda _: {"Nodes": {"items": [{"metadata": {"name": name}} for name in names]}}


@pytest.mark.parametrize("spell", [str, str.lower, str.upper])
async def test_filter_reads_keys_in_any_case(serve, connect, spell):
    reply = {
        spell("Nodes"): {spell("items"): [{spell("metadata"): {spell("name"): "a"}}]},
        spell("NodeNames"): None,
        spell("FailedNodes"): {"a": "passed all the same", "b": "full", "c": "full"},
        spell("FailedAndUnresolvableNodes"): {"c": "wrong rack"},
    }
    server = serve(filter=lambda _: reply)
    assert await connect(server.entry()).filter(POD, NODES) == {
        "b": Status.unschedulable("full"),
        "c": Status.unresolvable("wrong rack"),
    }
    [(_, request)] = server.requests
    assert (request["Pod"], request["NodeNames"]) == (POD.raw, None)
    assert request["Nodes"]["items"] == [node.raw for node in NODES]


async def test_each_filter_sees_the_survivors_and_ignorable_ones_go_last(serve, connect):
    optional = serve(filter=lambda _: {"NodeNames": ["a"]})
    required = serve(filter=passing("a", "b"))
    extenders = connect(optional.entry(ignorable=True, nodeCacheCapable=True), required.entry())
    assert set(await extenders.filter(POD, NODES)) == {"b", "c"}
    assert optional.requests[0][1] == {"Pod": POD.raw, "Nodes": None, "NodeNames": ["a", "b"]}


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        (503, "code 503"),
        (b"<html>", "not JSON"),
        ({"Nodes": 1}, "wrong shape"),
        ({"error": "out of licences"}, "out of licences"),
        (passing("z")(None), "'z', which was not offered"),
    ],
)
async def test_a_failed_filter_fails_the_attempt_unless_ignorable(serve, connect, reply, told):
    server = serve(filter=lambda _: reply)
    with pytest.raises(ExtenderError, match=f"failed filter with extender at URL http.*{told}"):
        await connect(server.entry()).filter(POD, NODES)
    assert await connect(server.entry(ignorable=True)).filter(POD, NODES) == {}


async def test_what_follows_the_first_json_value_is_not_read(serve, connect):
    server = serve(filter=lambda _: ' {"Error": "défaut"}\n{"more": 1} '.encode() + b"\xff")
    with pytest.raises(ExtenderError, match=r"défaut$"):
        await connect(server.entry()).filter(POD, NODES)


async def test_a_silent_extender_times_out_and_its_password_is_not_shown(serve, connect, stack):
    release = threading.Event()
    server = serve(filter=lambda _: release.wait(60))
    stack.callback(release.set)
    entry = server.entry(httpTimeout="50ms", urlPrefix=server.url.replace("//", "//me:secret@"))
    with pytest.raises(ExtenderError, match=r"URL http://127\S+ no reply within 0\.05s"):
        await connect(entry).filter(POD, NODES)


async def test_scores_are_weighted_and_summed_and_failures_ignored(serve, connect):
    first = serve(prioritize=lambda _: [{"Host": "a", "Score": 10}, {"Host": "z", "Score": 1}])
    second = serve(prioritize=lambda _: [{"host": "a", "score": 1}, {"host": "b", "score": 2}])
    others = [serve(prioritize=lambda _: 500).entry(), serve(prioritize=lambda _: None).entry()]
    extenders = connect(first.entry(weight=3), second.entry(), *others)
    assert await extenders.prioritize(POD, NODES) == {"a": 310, "b": 20, "c": 0}


async def test_only_pods_with_a_managed_resource_are_sent(serve, connect):
    server = serve(filter=passing(), prioritize=list, preempt=dict, bind=dict)
    extenders = connect(server.entry(managedResources=[{"name": "a.io/gpu"}]))
    assert await extenders.filter(POD, NODES) == {}
    assert set((await extenders.prioritize(POD, NODES)).values()) == {0}
    assert await extenders.preempt(POD, PLANS, NODES) == PLANS
    assert not await extenders.bind(POD, "a")
    assert (extenders.manage(POD), server.requests) == (False, [])
    init = [{"name": "init", "resources": {"limits": {"a.io/gpu": "1"}}}]
    assert extenders.manage(Pod(make_pod(initContainers=init)))


@pytest.mark.parametrize(
    ("by_uid", "field", "pod"),
    [(True, "NodeNameToMetaVictims", {"UID": "old"}), (False, "NodeNameToVictims", OLD.raw)],
)
async def test_preempt_narrows_nodes_and_victims(serve, connect, by_uid, field, pod):
    reply = {"nodeNameToMetaVictims": {"a": {"pods": [{"uid": "older"}], "numPDBViolations": 2}}}
    server = serve(preempt=lambda _: reply)
    extenders = connect(server.entry(nodeCacheCapable=by_uid))
    assert await extenders.preempt(POD, PLANS, NODES) == [Preemption("a", (OLDER,), 2)]
    assert server.requests[0][1][field]["b"] == {"Pods": [pod], "NumPDBViolations": 0}
    assert not extenders.rank_nodes


@pytest.mark.parametrize(
    ("victims", "told", "if_ignorable"),
    [
        ({"a": {"Pods": [{"UID": "ghost"}]}}, "no pod on a has the UID 'ghost'", PLANS),
        ({"z": {"Pods": [{"UID": "old"}]}}, "'z', which was not offered", PLANS),
        ({"a": None}, "expected at least one victim", []),
    ],
)
async def test_nobody_is_evicted_on_a_senseless_reply(serve, connect, victims, told, if_ignorable):
    server = serve(preempt=lambda _: {"NodeNameToMetaVictims": victims})
    with pytest.raises(ExtenderError, match=told):
        await connect(server.entry()).preempt(POD, PLANS, NODES)
    assert await connect(server.entry(ignorable=True)).preempt(POD, PLANS, NODES) == if_ignorable


async def test_a_lease_that_is_lost_while_connecting_stops_a_bind_but_no_question(serve, connect):
    answers = [None, ApiError(0, "the Lease is lost")]

    def fence():
        if error := answers.pop(0):
            raise error

    server = serve(bind=dict, filter=passing())
    extenders = connect(server.entry(), fence=fence)
    with pytest.raises(ApiError, match="Lease"):
        await extenders.bind(POD, "a")
    await extenders.filter(POD, NODES)
    assert [verb for verb, _ in server.requests] == ["filter"]


async def test_bind(serve, connect):
    server = serve(bind=lambda _: {"Error": ""})
    assert await connect(server.entry()).bind(POD, "a")
    assert server.requests == [
        ("bind", {"PodName": "web", "PodNamespace": "default", "PodUID": "u-web", "Node": "a"})
    ]


@pytest.mark.parametrize(
    ("error", "raised"),
    [
        ('nodes "a" not found', NodeNotFoundError),
        ('lookup: node "a" not found', NodeNotFoundError),
        ('nodes "b" not found', ExtenderError),
        ('pods "a" not found', ExtenderError),
    ],
)
async def test_a_failed_bind_may_report_its_node_gone(serve, connect, error, raised):
    server = serve(bind=lambda _: {"Error": error})
    with pytest.raises(raised):
        await connect(server.entry(ignorable=True)).bind(POD, "a")
