"""Leader election, fencing and shutdown."""

import signal

import pytest

from moorage.testing import make_node, make_pod
from tests.e2e.proxy import BINDING, LEASE, POD_WATCH

QUICK = {"leaseDuration": "4s", "renewDeadline": "3s", "retryPeriod": "250ms"}
PATIENT = {"leaseDuration": "300s", "renewDeadline": "200s", "retryPeriod": "250ms"}


@pytest.fixture
def lease(live):
    """Reads the spec of the default Lease."""
    name = {"name": "moorage", "namespace": "kube-system"}
    reference = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": name}

    def read(**changes):
        return (live.patch(reference, {"spec": changes}) if changes else live.get(reference))[
            "spec"
        ]

    return read


def start_standby(rig, timing, **options):
    standby = rig.start(leaderElection=timing, **options)
    rig.wait_log(standby, "Standing by")
    return standby


def test_kill_9_of_the_leader_mid_backlog(rig, live, proxy, lease):
    live.create(*(make_node(f"n{i}", cpu="10") for i in range(6)))
    leader = rig.start_leading(leaderElection=QUICK)
    standby = start_standby(rig, QUICK, direct=True)
    before = lease()
    held = proxy.hold(r"POST .*/p\d*[13579]/binding")
    live.create(*(make_pod(f"p{i}", cpu="1") for i in range(62)))
    live.until(lambda: held.hits and any(e.status == 201 for e in proxy.seen(BINDING)))
    assert rig.report(standby) == {}, "a standby runs no background work"

    leader.kill()

    rig.assert_recovered(standby, pending=2)
    assert lease()["holderIdentity"] != before["holderIdentity"]
    assert (before["leaseTransitions"], lease()["leaseTransitions"]) == (0, 1)
    assert lease()["leaseDurationSeconds"] == 4


def test_sigterm_finishes_bindings_rolls_back_the_rest_and_releases(rig, live, proxy, lease):
    binding, waiting = make_pod("binding"), make_pod("waiting", labels={"hold": "permit"})
    held = proxy.hold(BINDING)
    live.create(make_node(), binding, waiting)
    leader = rig.start(leaderElection=PATIENT)
    rig.wait_assumed(leader, waiting)
    live.until(lambda: held.hits)

    leader.send_signal(signal.SIGTERM)
    rig.wait_log(leader, "Stopping on SIGTERM")
    assert lease()["holderIdentity"], "the Lease is kept while a Binding is in flight"
    held.end()

    assert leader.wait() == 0
    assert (live.node_of(binding), live.node_of(waiting)) == ("n1", None)
    assert "Probe: unreserved waiting" in leader.log()
    assert [event["reason"] for event in live.events(binding)] == ["Scheduled"]
    assert not lease().get("holderIdentity")


def test_sighup_releases_the_lease_however_often_it_comes(rig, live, proxy, lease):
    held = proxy.hold(BINDING)
    _, pod = live.create(make_node(), make_pod())
    inherited = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # The tests may run under nohup.
    leader = rig.start(leaderElection=PATIENT)
    signal.signal(signal.SIGHUP, inherited)
    live.until(lambda: held.hits)

    leader.send_signal(signal.SIGHUP)
    rig.wait_log(leader, "Stopping on SIGHUP")
    leader.send_signal(signal.SIGHUP)
    held.end()

    assert (leader.wait(), live.node_of(pod)) == (0, "n1")
    assert not lease().get("holderIdentity")


def test_a_standby_catches_up_before_it_takes_over(rig, live, proxy):
    first, second = make_pod("first", cpu="1"), make_pod("second", cpu="1", priority=1)
    second["spec"]["preemptionPolicy"] = "Never"
    leader = rig.start_leading(leaderElection=PATIENT, direct=True)
    live.create(make_node("n1", cpu="1", labels={"open": "no"}))
    first["spec"]["nodeSelector"] = second["spec"]["nodeSelector"] = {"open": "yes"}
    live.create(second)
    standby = start_standby(rig, PATIENT)
    live.until(lambda: proxy.freeze(POD_WATCH))

    # The standby's dead watch hides that the node is full by the time it opens.
    first["spec"]["nodeName"] = "n1"
    live.create(first)
    live.until(lambda: rig.report(leader)["cpu"] == {"n1": 1000})
    live.patch(make_node("n1"), {"metadata": {"labels": {"open": "yes"}}})
    assert leader.terminate() == 0

    rig.assert_recovered(standby, pending=1)
    assert proxy.seen(BINDING) == []


def test_a_hung_renewal_stops_bindings_before_the_lease_passes_on(rig, live, proxy):
    pod = make_pod()
    live.create(make_node())
    leader = rig.start_leading(leaderElection=QUICK)
    standby = start_standby(rig, QUICK, direct=True)

    # This Binding wants to go out again every second, up to and past the deadline.
    proxy.refuse(BINDING, 429, retry_after=1)
    live.create(pod)
    live.until(lambda: proxy.seen(BINDING))
    proxy.hold(LEASE)

    assert leader.wait() == 1
    assert "lost the Lease kube-system/moorage" in leader.log()
    renewed = max(e.at for e in proxy.seen(LEASE) if e.status in (200, 201))
    assert max(e.at for e in proxy.seen(BINDING)) < renewed + 4
    rig.assert_recovered(standby)


def test_a_paused_leader_binds_nothing_when_it_wakes(rig, live, proxy):
    live.create(make_node("n1", cpu="1"))
    leader = rig.start_leading(leaderElection=QUICK)
    standby = start_standby(rig, QUICK, direct=True)

    leader.send_signal(signal.SIGSTOP)
    live.create(make_pod("a", cpu="1"), make_pod("b", cpu="1"))
    rig.assert_recovered(standby, pending=1)
    seen = len(proxy.exchanges)
    leader.send_signal(signal.SIGCONT)

    assert leader.wait() == 1
    writes = [e.line for e in proxy.exchanges[seen:] if not e.line.startswith("GET")]
    assert [line for line in writes if "/leases" not in line] == []


def test_a_slow_plugin_is_named_and_keeps_the_lease(rig, live, lease):
    pod = make_pod(labels={"block-seconds": "4.5"})
    live.create(make_node())
    leader = rig.start_leading(leaderElection=QUICK)

    live.create(pod)
    renewals = set()
    live.until(lambda: renewals.add(lease()["renewTime"]) or live.node_of(pod))

    assert len(renewals) > 3
    assert "Slow plugin Probe (pre_filter)" in leader.log()
    assert leader.terminate() == 0


def test_a_stuck_loop_lets_the_lease_go(rig, live):
    stuck = make_pod("stuck", labels={"block-seconds": "1000"})
    live.create(make_node())
    leader = rig.start_leading("--stall-timeout=2", leaderElection=QUICK)
    standby = start_standby(rig, QUICK, direct=True)

    live.create(stuck)
    rig.wait_log(leader, "Stuck for")
    live.delete(stuck)
    live.create(make_pod("web"))

    assert leader.wait() == 1
    assert "in plugin Probe (pre_filter)" in leader.log()
    assert "the scheduler is stuck" in leader.log()
    rig.assert_recovered(standby)


def test_a_leader_outlasts_errors_and_deletion_but_yields_to_a_usurper(rig, live, proxy, lease):
    leader = rig.start_leading(leaderElection=PATIENT)
    identity = lease()["holderIdentity"]

    faults = [proxy.refuse(LEASE, 500, times=1), proxy.lose_reply(LEASE)]
    live.until(lambda: all(fault.hits for fault in faults))
    path = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/moorage"
    live.control_plane.call("DELETE", path)
    live.until(lambda: live.control_plane.serves(path))
    assert lease()["holderIdentity"] == identity

    lease(holderIdentity="usurper")
    assert leader.wait() == 1
    assert "to usurper" in leader.log()
    assert lease()["holderIdentity"] == "usurper"


def test_shares_a_lease_with_client_go(rig, live, lease):
    timing = {**QUICK, "resourceName": "moorage", "resourceNamespace": "kube-system"}
    leader = rig.start_leading(leaderElection=PATIENT)
    ours = lease()["holderIdentity"]
    theirs = live.start_kube_scheduler({"leaderElection": timing})
    rig.wait_log(theirs, "attempting to acquire")
    assert lease()["holderIdentity"] == ours

    leader.terminate()
    rig.wait_log(theirs, "successfully acquired")

    standby = start_standby(rig, PATIENT)
    holder = lease()["holderIdentity"]
    assert standby.terminate() == 0
    assert lease()["holderIdentity"] == holder != ours
