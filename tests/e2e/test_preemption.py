"""Preemption on a real API server, where a victim stays terminating until the test removes it."""

from moorage.testing import make_node, make_pod


def placed(name, node, *, cpu, priority, **fields):
    return make_pod(
        name, node=node, cpu=cpu, priority=priority, status={"phase": "Running"}, **fields
    )


def test_urgent_pod_evicts_keeps_the_room_and_binds_once_the_victims_are_gone(live):
    victims = [placed(f"low{n}", "n1", cpu=2, priority=n + 1) for n in range(2)]
    budget = {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "db"},
        "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}},
    }
    live.create(
        make_node("n1"),
        make_node("n2"),
        make_node("n3"),
        budget,
        *victims,
        placed("spared", "n1", cpu=3, priority=3),
        placed("important", "n2", cpu=8, priority=50),
        placed("guarded", "n3", cpu=8, priority=1, labels={"app": "db"}),
    )
    live.start_moorage()

    def terminating():
        pods = live.list("v1", "Pod")
        return {pod["metadata"]["name"] for pod in pods if "deletionTimestamp" in pod["metadata"]}

    (urgent,) = live.create(make_pod("urgent", cpu=5, priority=100))
    assert live.until(lambda: live.get(urgent)["status"].get("nominatedNodeName")) == "n1"
    live.until(lambda: terminating() >= {"low0", "low1"})
    for victim in victims:
        conditions = {c["type"]: c for c in live.get(victim)["status"]["conditions"]}
        disruption = conditions["DisruptionTarget"]
        assert (disruption["status"], disruption["reason"]) == ("True", "PreemptionByScheduler")
        assert disruption["message"] == "moorage: preempting to accommodate a higher priority pod"
    (event,) = live.until(lambda: live.events(victims[0]))
    uid, name = urgent["metadata"]["uid"], urgent["metadata"]["name"]
    assert event["note"] == f"Preempted by pod {uid} on node n1, for default/{name}"

    # Three cpus are now free on n1, and they are not for this pod.
    live.delete(victims[0])
    (opportunist,) = live.create(make_pod("opportunist", cpu=1))
    assert live.wait_unschedulable(opportunist).startswith(
        "0/3 nodes are available: 3 Insufficient cpu."
    )
    assert live.node_of(urgent) is None

    live.delete(victims[1])
    assert live.wait_bound(urgent) == "n1"
    assert live.node_of(opportunist) is None
    assert terminating() == set()
