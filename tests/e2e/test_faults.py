"""After each fault, every pod that fits is bound and the ledger equals the API server."""

import pytest

from moorage.testing import make_node, make_pod
from tests.e2e.proxy import BINDING, POD_LIST, POD_WATCH, WATCH


def pods(count, prefix="p"):
    return [make_pod(f"{prefix}{i}", cpu="1") for i in range(count)]


def binding_statuses(proxy):
    return [exchange.status for exchange in proxy.seen(BINDING)]


def test_api_server_restart_mid_backlog(rig, live, proxy):
    live.create(make_node("n1", cpu="20"), make_node("n2", cpu="20"), *pods(30))
    held = proxy.hold(BINDING, times=10)
    moorage = rig.start()
    live.until(lambda: held.hits == 10)

    live.control_plane.stop_apiserver()
    held.end()
    live.control_plane.start_apiserver()
    live.create(*pods(12, "late"))

    rig.assert_recovered(moorage, pending=2)
    assert binding_statuses(proxy).count(201) <= 40


def test_410_after_compaction_with_deletions_missed(rig, live, proxy):
    gone, node = make_pod("gone", cpu="1", node="n1"), make_node("n2", cpu="0")
    waiting = make_pod("waiting", cpu="1")
    live.create(make_node("n1", cpu="1"), node, gone, waiting)
    moorage = rig.start_leading()
    live.wait_unschedulable(waiting)

    outage = proxy.hold(WATCH)
    proxy.cut()
    live.delete(gone)
    live.delete(node)
    live.control_plane.etcd.compact()
    live.control_plane.stop_apiserver()  # Its watch cache would still have the history.
    live.control_plane.start_apiserver()
    outage.end()

    rig.assert_recovered(moorage)
    assert "Listing pods again: too old resource version" in moorage.log()


def test_connections_cut(rig, live, proxy):
    live.create(make_node("n1", cpu="20"))
    moorage = rig.start_leading()

    for batch in range(3):
        live.create(*pods(7, f"batch{batch}-"))
        proxy.cut()

    rig.assert_recovered(moorage, pending=1)
    assert len(proxy.seen(POD_LIST)) == 1, "a watch resumes where it was, with no new list"


def test_after_an_outage_no_pod_goes_to_a_node_that_left_meanwhile(rig, live, proxy):
    live.create(make_node("n1"))
    moorage = rig.start_leading()

    slow = proxy.refuse(r"GET /api/v1/nodes", 503, times=3)
    proxy.cut()
    live.until(lambda: slow.hits)
    live.delete(make_node("n1"))
    live.create(make_pod())

    assert live.wait_unschedulable(make_pod()) == "no nodes available to schedule pods"
    rig.assert_recovered(moorage, pending=1)


def test_half_open_watch(rig, live, proxy):
    old = make_pod("old", cpu="1", node="n1")
    live.create(make_node("n1", cpu="1"), old)
    moorage = rig.start_leading("--watch-timeout=2")

    live.until(lambda: proxy.freeze(POD_WATCH))
    live.delete(old)
    live.create(*pods(1))

    rig.assert_recovered(moorage)
    assert "Cannot watch pods" in moorage.log()


def test_429_waits_as_long_as_the_server_asks(rig, live, proxy):
    proxy.refuse(POD_LIST, 429, times=1, retry_after=1)
    proxy.refuse(BINDING, 429, times=1, retry_after=2)
    live.create(make_node(), *pods(1))

    rig.assert_recovered(rig.start())

    refused, accepted = proxy.seen(BINDING)
    assert accepted.at - refused.at > 1.9


def test_5xx_on_every_kind_of_call(rig, live, proxy):
    big = make_pod("big", cpu="9")
    faults = [
        proxy.refuse(POD_LIST, 500, times=2),
        proxy.refuse(POD_WATCH, 503, times=2),
        proxy.refuse(BINDING, 500, times=2),
        proxy.refuse(BINDING, 504, times=1),
        proxy.refuse(r"GET .*/pods/p\d", 502, times=1),
        proxy.refuse(r"PATCH .*/status", 500, times=1),
        proxy.refuse(r"POST .*/events", 500, times=4),
    ]
    live.create(make_node("n1", cpu="3"), big, *pods(3))

    rig.assert_recovered(rig.start(), pending=1)

    assert "Insufficient cpu" in live.wait_unschedulable(big)
    for pod in pods(3):
        live.until(lambda: any(e["reason"] == "Scheduled" for e in live.events(pod)))  # noqa: B023
    assert [fault.hits for fault in faults] == [fault.times for fault in faults]


def test_binding_whose_reply_is_lost_keeps_its_room(rig, live, proxy):
    live.create(make_node("n1", cpu="1"))
    blind = proxy.hold(POD_WATCH)  # Only a GET can tell the scheduler what happened.
    proxy.lose_reply(BINDING)
    live.create(*pods(2))
    moorage = rig.start()

    live.until(lambda: any(e.status == 200 for e in proxy.seen(r"GET .*/pods/p\d")))
    blind.end()

    rig.assert_recovered(moorage, pending=1)
    assert binding_statuses(proxy) == [201]


def test_409_when_someone_else_binds_the_pod_first(rig, live, proxy):
    pod, after = make_pod("web", cpu="1"), make_pod("after", cpu="1")
    live.create(make_node("n1", cpu="1"), make_node("n2", cpu="1", unschedulable=True), pod)
    held = proxy.hold(BINDING, times=1)
    moorage = rig.start()
    live.until(lambda: held.hits)

    binding = {"metadata": {"name": "web"}, "target": {"name": "n2"}}
    live.control_plane.call("POST", "/api/v1/namespaces/default/pods/web/binding", binding)
    held.end()
    live.create(after)

    rig.assert_recovered(moorage)
    assert (live.node_of(pod), live.node_of(after)) == ("n2", "n1")
    assert binding_statuses(proxy) == [409, 201]


@pytest.mark.parametrize(("successor", "refusal"), [("other", 404), ("web", 409)])
def test_pod_deleted_or_recreated_mid_bind(rig, live, proxy, successor, refusal):
    live.create(make_node("n1", cpu="1"), make_pod("web", cpu="1"))
    held = proxy.hold(BINDING, times=1)
    moorage = rig.start()
    live.until(lambda: held.hits)

    live.delete(make_pod("web"))
    live.create(make_pod(successor, cpu="1"))
    held.end()

    rig.assert_recovered(moorage)
    assert sorted(binding_statuses(proxy)) == [201, refusal]


def test_node_deleted_mid_bind(rig, live, proxy):
    pod = make_pod("web", cpu="1", labels={"hold": "pre-bind"})
    live.create(make_node("n1"), pod)
    moorage = rig.start()
    rig.wait_assumed(moorage, pod)

    live.delete(make_node("n1"))
    live.create(make_node("n2"))
    live.until(lambda: list(rig.report(moorage)["cpu"]) == ["n2"])
    rig.release(pod)

    assert live.wait_bound(pod) == "n2"
    rig.assert_recovered(moorage)


def test_another_scheduler_fills_the_node_while_a_pod_waits_at_permit(rig, live):
    ours = make_pod("ours", cpu="1", labels={"hold": "permit"})
    theirs = make_pod("theirs", cpu="1", schedulerName="default-scheduler")
    live.create(make_node("n1", cpu="1"), ours)
    live.start_kube_scheduler()
    moorage = rig.start()
    rig.wait_assumed(moorage, ours)

    live.create(theirs)
    assert live.wait_bound(theirs) == "n1"
    rig.release(ours)
    live.wait_unschedulable(ours)
    live.create(make_node("n2", cpu="1"))

    assert live.wait_bound(ours) == "n2"
    rig.assert_recovered(moorage)


def test_undecodable_objects_do_not_stop_the_watch(rig, live, proxy):
    live.create(make_node())
    moorage = rig.start_leading("--watch-timeout=300")

    proxy.inject(POD_WATCH, b'{"type":"ADDED","object":{"metadata":\xff}}\n{"type":"ADDED"}\n')
    live.create(*pods(1))

    rig.assert_recovered(moorage)
    assert moorage.log().count("Skipping a Pod that cannot be decoded") == 2
    assert len(proxy.seen(POD_WATCH)) == 1
