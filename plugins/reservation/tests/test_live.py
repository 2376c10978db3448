"""On a real API server, as the shipped ServiceAccount."""

import time

import pytest

from moorage import ApiError, format_time
from moorage.testing import make_pod
from plugins.reservation.tests.support import (
    ROOT,
    TOOK,
    at,
    foreign,
    is_pause_pod,
    nodes,
    owner,
    reservation,
    task,
    timed,
)

CRD = ROOT / "deploy/crd.yaml"


def start(live):
    return live.start_moorage(ROOT / "examples/profile.yaml", rbac=[ROOT / "deploy/rbac.yaml"])


def wait_status(live, obj, **wanted):
    def matching():
        status = live.get(obj).get("status", {})
        return wanted.items() <= status.items() and status

    return live.until(matching, what=f"the status {wanted}")


def pause_pods(live):
    return {p["metadata"]["name"]: p for p in live.list("v1", "Pod") if is_pause_pod(p)}


def phase_of_pause_pod(live, hold):
    return pause_pods(live).get(hold["name"], {}).get("status", {}).get("phase")


def reasons(live, obj):
    return [event["reason"] for event in live.events(obj)]


def test_holds_from_a_late_crd_to_kill_9_hand_over_and_expiry(live):
    first, stranger = owner("first", requires="r"), make_pod("stranger", cpu="4")
    live.create(*nodes(3), first)
    scheduler = start(live)
    assert "the Reservation CRD is not installed" in live.wait_unschedulable(first)

    live.create_from(CRD)
    held = reservation(task(replicas=3))
    broken = reservation(task(cpu="lots"), name="broken")
    live.create(held, broken)
    live.wait_bound(first)
    before = wait_status(live, held, phase="Available", held=2, used=1)
    assert '"lots" is not' in wait_status(live, broken, reason="Invalid")["message"].replace(
        "'", '"'
    )
    live.until(lambda: "Invalid" in reasons(live, broken))
    header, row = live.kubectl("get", "rsv", "r").splitlines()
    assert header.split()[:7] == ["NAME", "PHASE", "REPLICAS", "HELD", "USED", "REASON", "OVERRUN"]
    assert row.split()[:7] == ["r", "Available", "3", "2", "1", "AllPlaced", "False"]

    scheduler.kill()
    live.create(stranger)
    scheduler = start(live)
    assert "3 Insufficient cpu" in live.wait_unschedulable(stranger)
    assert live.get(held)["status"] == before

    second = owner("second")
    live.create(second)
    node = live.wait_bound(second)
    holds = {hold["nodeName"]: hold for hold in wait_status(live, held, used=2)["holds"]}
    assert live.get(second)["metadata"]["annotations"][TOOK] == holds[node]["name"]

    (last,) = [name for name, hold in holds.items() if not hold.get("used")]
    live.create(foreign(node=last))
    live.until(lambda: "HoldOverrun" in reasons(live, held))
    live.delete(foreign())

    live.patch(held, {"spec": {"ttl": "1s"}})
    wait_status(live, held, phase="Failed", reason="Expired")
    assert live.wait_bound(stranger) == last
    assert "Traceback" not in scheduler.log()


def test_pause_pods_keep_out_kube_scheduler_and_survive_kill_9(live):
    live.create_from(CRD)
    restricted = {"pod-security.kubernetes.io/enforce": "restricted"}
    live.create(
        {
            "apiVersion": "v1",
            "kind": "Namespace",
            "metadata": {"name": "strict", "labels": restricted},
        }
    )
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {}, "matchLabelKeys": ["a"]}
    risky = task(
        labels={"a": "b"},
        affinity={"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}},
        priorityClassName="system-node-critical",
        hostNetwork=True,
        initContainers=[{"name": "first"}, {"name": "beside", "restartPolicy": "Always"}],
        volumes=[{"name": "root", "hostPath": {"path": "/"}}],
    )
    strict, held = (
        reservation(risky, namespace="strict", holdWith="Pod"),
        reservation(holdWith="Pod"),
    )
    live.create(*nodes(2), strict, held)
    scheduler = start(live)
    (strict_hold,) = wait_status(live, strict, phase="Available")["holds"]
    (hold,) = wait_status(live, held, phase="Available")["holds"]
    assert pause_pods(live)[strict_hold["name"]]["spec"]["priority"] == 0

    rejected = pause_pods(live)[strict_hold["name"]]
    assert len(rejected["spec"]["initContainers"]) == 2
    live.patch(rejected, {"status": {"phase": "Failed", "reason": "OutOfcpu"}}, "status")
    assert "OutOfcpu" in wait_status(live, strict, phase="Pending")["message"]
    live.until(lambda: phase_of_pause_pod(live, strict_hold) == "Pending")

    rival = make_pod("rival", cpu="4", schedulerName="default-scheduler")
    live.start_kube_scheduler()
    live.create(rival)
    assert "2 Insufficient cpu" in live.wait_unschedulable(rival)
    live.delete(rival)

    # A finalizer stops the hand-over half way, so that the kill falls in the gap.
    pause = pause_pods(live)[hold["name"]]
    live.patch(pause, {"metadata": {"finalizers": ["example.com/slow"]}})
    live.create(owner("doomed"))
    live.until(lambda: live.get(pause)["metadata"].get("deletionTimestamp"))
    assert live.get(held)["status"]["holds"][0]["claimedBy"][0]["name"] == "doomed"
    scheduler.kill()
    assert live.node_of(owner("doomed")) is None
    live.delete(owner("doomed"))
    live.patch(pause, {"metadata": {"finalizers": None}})

    scheduler = start(live)
    again = live.until(lambda: pause_pods(live).get(hold["name"]))
    assert again["metadata"]["uid"] != pause["metadata"]["uid"]
    live.create(owner())
    assert live.wait_bound(owner()) == hold["nodeName"]
    assert list(pause_pods(live)) == [strict_hold["name"]]
    wait_status(live, held, phase="Succeeded")

    live.delete(strict)
    live.until(lambda: not pause_pods(live))
    assert "Traceback" not in scheduler.log()


@pytest.mark.parametrize("hold_with", ["Memory", "Pod"])
def test_a_hold_leaves_a_drained_node(live, hold_with):
    live.create_from(CRD)
    held, first = reservation(task(nodes=["n1", "n2"]), holdWith=hold_with), owner(requires="r")
    live.create(*nodes(2), held)
    scheduler = start(live)
    assert wait_status(live, held, phase="Available")["holds"][0]["nodeName"] == "n1"

    live.kubectl("drain", "n1")
    live.until(lambda: [hold["nodeName"] for hold in live.get(held)["status"]["holds"]] == ["n2"])
    live.kubectl("taint", "node", "n2", "repair:NoSchedule")
    wait_status(live, held, phase="Pending", reason="Unschedulable", held=0)
    live.until(lambda: not pause_pods(live))

    live.kubectl("uncordon", "n1")
    live.create(first)
    assert live.wait_bound(first) == "n1"
    assert "Traceback" not in scheduler.log()


def test_a_timed_reservation_lends_and_drains_through_kill_9(live):
    live.create_from(CRD)
    tomorrow = format_time(time.time() + 23 * 3600)
    held = reservation(task(replicas=2), startTime=tomorrow, holdWith="Pod")
    notebook, first = foreign("notebook", cpu="1", node="n2"), owner(requires="r")
    live.create(*nodes(2), notebook, held)
    scheduler = start(live)
    wait_status(live, held, reason="Unschedulable")
    drains = live.until(lambda: live.get(held)["status"].get("draining"))
    assert sorted(each["nodeName"] for each in drains) == ["n1", "n2"]

    scheduler.kill()
    server = make_pod("server", cpu="1", priorityClassName="system-cluster-critical")
    short = make_pod("short", cpu="3", activeDeadlineSeconds=3600)
    live.create(server, first)
    scheduler = start(live)
    assert "2 node(s) were kept for Reservation default/r" in live.wait_unschedulable(server)
    assert f"starts at {tomorrow}" in live.wait_unschedulable(first)

    def paused_cpus():
        containers = (pod["spec"]["containers"][0] for pod in pause_pods(live).values())
        return sorted(container["resources"]["requests"]["cpu"] for container in containers)

    live.delete(notebook)
    wait_status(live, held, reason="Lending", held=2)
    live.until(lambda: paused_cpus() == ["4", "4"])
    live.create(short)
    live.wait_bound(short)
    live.until(lambda: paused_cpus() == ["1", "4"])
    assert tomorrow in live.kubectl("get", "rsv", "r")

    scheduler.kill()
    before = live.get(held)["status"], pause_pods(live)
    late = make_pod("late", cpu="1", activeDeadlineSeconds=24 * 3600)
    live.create(late)
    scheduler = start(live)
    assert "held by Reservation default/r" in live.wait_unschedulable(late)
    assert (live.get(held)["status"], pause_pods(live)) == before

    live.delete(short)
    live.patch(held, {"spec": {"startTime": format_time(time.time() + 2)}})
    live.wait_bound(first)
    wait_status(live, held, phase="Available", held=1, used=1)
    assert (live.node_of(server), live.node_of(late)) == (None, None)
    assert "Traceback" not in scheduler.log()


def test_the_crd_refuses_what_it_can_tell_is_wrong(live):
    live.create_from(CRD)
    for field, value in {
        "tasks": [task(replicas=0)],
        "minAvailable": 2,
        "ttl": "1 day",
        "expires": "soon",
        "startTime": "soon",
        "drainFor": "1h",
        "allocatePolicy": "Greedy",
        "holdWith": "Glue",
    }.items():
        with pytest.raises(ApiError, match=f"spec.{field}"):
            live.create(reservation(**{field: value}))
    with pytest.raises(ApiError, match=r"spec\.ttl"):
        live.create(reservation(ttl=60))
    for field, value in {"drainFor": "1 day", "expires": at(1)}.items():
        with pytest.raises(ApiError, match=f"spec.{field}"):
            live.create(timed(**{field: value}))
    for name, ttl in {"zero": 0, "long": "1h30m"}.items():
        (made,) = live.create(reservation(name=name, ttl=ttl))
        assert (made["spec"]["allocateOnce"], made["spec"]["holdWith"]) == (True, "Memory")
