"""`moorage run` beside kube-scheduler."""

import re
from contextlib import suppress

import pytest

from moorage import ApiError
from moorage.testing import make_node, make_pod
from tests.e2e.proxy import BINDING


def scheduled_condition(pod):
    return next(c for c in pod["status"]["conditions"] if c["type"] == "PodScheduled")


def event_summaries(live, pod):
    fields = ("reportingController", "type", "reason", "action")
    return {tuple(event[field] for field in fields): event["note"] for event in live.events(pod)}


def test_shares_a_cluster_with_kube_scheduler(live):
    live.start_kube_scheduler()
    moorage = live.start_moorage()
    theirs = make_pod("theirs", cpu="2", schedulerName="default-scheduler")
    nobodys = make_pod("nobodys", schedulerName="absent")
    ours, late = make_pod("ours", cpu="1"), make_pod("late", cpu="2")

    live.create(make_node("n1", cpu="4"), nobodys, theirs, ours)
    assert live.wait_bound(theirs) == live.wait_bound(ours) == "n1"

    live.create(late)
    assert live.wait_unschedulable(late).startswith("0/1 nodes are available: 1 Insufficient cpu.")
    assert scheduled_condition(live.get(late))["reason"] == "Unschedulable"

    live.delete(theirs)
    assert live.wait_bound(late) == "n1"

    assert moorage.terminate() == 0
    events = event_summaries(live, late)
    assert "Insufficient cpu" in events["moorage", "Warning", "FailedScheduling", "Scheduling"]
    assert events["moorage", "Normal", "Scheduled", "Binding"] == (
        "Successfully assigned default/late to n1"
    )
    assert all(reporter != "moorage" for reporter, *_ in event_summaries(live, theirs))
    assert live.node_of(nobodys) is None
    assert live.events(nobodys) == []
    assert "conditions" not in live.get(nobodys)["status"]
    # On a crowded machine any plugin may be called slow.
    assert re.findall(r"(?:WARNING|ERROR) (?!Slow plugin).*", moorage.log()) == []


def test_pending_pods_are_placed_as_room_appears(live):
    live.start_moorage()
    first, second = make_pod("first", cpu="1"), make_pod("second", cpu="1")

    live.create(first)
    assert live.wait_unschedulable(first) == "no nodes available to schedule pods"
    live.create(make_node("n1", cpu="1"))
    assert live.wait_bound(first) == "n1"

    live.create(second)
    live.wait_unschedulable(second)
    live.patch(first, {"status": {"phase": "Succeeded"}}, "status")
    assert live.wait_bound(second) == "n1"


def test_a_backlog_is_bound_and_every_event_is_written_before_exit(rig, live):
    live.create(*(make_node(f"n{i}", cpu="10") for i in range(20)))
    live.create(*(make_pod(f"p{i}", cpu="1") for i in range(205)))
    moorage = rig.start(direct=True)

    rig.assert_recovered(moorage, pending=5)

    assert moorage.terminate() == 0
    reasons = [event["reason"] for event in live.list("events.k8s.io/v1", "Event")]
    assert reasons.count("Scheduled") == 200


@pytest.mark.parametrize("flag", ["-v=4", "--v=4"])
def test_takes_kube_schedulers_flags_and_prints_config_warnings(live, flag):
    config = {"apiVersion": "kubescheduler.config.k8s.io/v1beta3"}
    lease = [
        "--leader-elect",
        "--leader-elect-resource-namespace=moorage-system",
        "--leader-elect-resource-name=mine",
    ]
    moorage = live.start_moorage(config, flag, *lease)

    live.until(lambda: "acquired the Lease moorage-system/mine" in moorage.log())
    assert "v1beta3" in moorage.log()


def test_qps_holds_back_what_is_beyond_the_burst(rig, live, proxy):
    def events():
        """Only its own, since the whole session shares the API server."""
        listed = live.list("events.k8s.io/v1", "Event")
        return [event for event in listed if event["regarding"].get("uid") in uids]

    _, *pods = live.create(make_node(), *(make_pod(f"p{i}") for i in range(5)))
    uids = {pod["metadata"]["uid"] for pod in pods}
    moorage = rig.start(clientConnection={"qps": 0.001, "burst": 2})

    live.until(lambda: len(rig.report(moorage).get("assumed", ())) == 3)
    live.until(lambda: len(events()) >= 2, what="two events")
    assert [event["reason"] for event in events()] == ["Scheduled"] * 2
    assert len(proxy.seen(BINDING)) == 2


def test_waiting_pods_are_nominated_and_keep_their_nodes_across_kill_9(rig, live):
    def nominations():
        return [live.get(pod)["status"].get("nominatedNodeName") for pod in pods]

    pods = [make_pod(point, labels={"hold": point}) for point in ("permit", "pre-bind")]
    live.create(*(make_node(f"n{i}") for i in range(8)), *pods)
    moorage = rig.start(direct=True)
    live.until(lambda: all(nominations()))
    nominated = nominations()

    moorage.kill()
    for pod in pods:
        rig.release(pod)
    rig.start(direct=True)
    assert [live.wait_bound(pod) for pod in pods] == nominated


def test_this_server_admits_no_pod_that_needs_a_declared_feature(live):
    rule = {"action": "RestartAllContainers", "exitCodes": {"operator": "In", "values": [1]}}
    restarting = {"name": "a", "image": "a", "restartPolicy": "Never", "restartPolicyRules": [rule]}
    for fields in ({"hostNetwork": True, "hostUsers": False}, {"containers": [restarting]}):
        with suppress(ApiError):
            live.create(make_pod(**fields))
    assert not re.search(
        "hostUsers|RestartAllContainers", str([p["spec"] for p in live.list("v1", "Pod")])
    )
