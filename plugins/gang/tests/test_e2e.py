"""Against a real API server, with the real CRDs and the shipped RBAC."""

from pathlib import Path

import yaml

from moorage.testing import make_node, make_pod
from plugins.gang.tests.gangs import (
    VOLCANO,
    annotated,
    filler,
    gang,
    member,
    nodes,
    pod_group,
    volcano_member,
)
from plugins.gang.tests.racks import KAI, gpu_node, hyper_node, job, required, topology, worker

HERE = Path(__file__).parent
CONFIG = {"profiles": [{"plugins": {"multiPoint": {"enabled": [{"name": "Coscheduling"}]}}}]}


def start(live):
    return live.start_moorage(CONFIG, rbac=[HERE.parent / "deploy/rbac.yaml"])


def install_crds(live):
    for path in (HERE / "crds").glob("*.yaml"):
        live.create_from(path)


def wait_for_message(live, pod, text):
    live.until(lambda: text in live.wait_unschedulable(pod), what=text)


def wait_for_phase(live, group, phase):
    live.until(lambda: live.get(group).get("status", {}).get("phase") == phase, what=phase)


def test_every_dialect_with_crds_installed_after_the_start(live):
    live.create(*nodes(3, cpu="2"))
    scheduler = start(live)
    plain = [annotated("plain", i, 2) for i in range(2)]
    sig = [member("sig", i) for i in range(2)]
    volcano = [volcano_member("volcano", 0, "ps"), volcano_member("volcano", 1)]
    bad = annotated("bad", 0, "several")
    live.create(bad, *sig, *volcano, *plain)
    assert all(live.wait_bound(pod) for pod in plain)
    wait_for_message(live, sig[0], "PodGroup default/sig (scheduling.x-k8s.io) not found")
    live.until(lambda: any("is 'several'" in event["note"] for event in live.events(bad)))

    install_crds(live)
    sig_group, volcano_group, malformed = live.create(
        pod_group("sig", 2),
        pod_group("volcano", 2, VOLCANO, minTaskMember={"ps": 1}),
        pod_group("malformed", 1, scheduleTimeoutSeconds=-1),
    )
    assert all(live.wait_bound(pod) for pod in sig + volcano)
    wait_for_phase(live, volcano_group, "Running")
    wait_for_phase(live, sig_group, "Scheduling")
    for pod in sig:
        live.patch(pod, {"status": {"phase": "Running"}}, "status")
    wait_for_phase(live, sig_group, "Running")
    live.until(lambda: any("scheduleTimeoutSeconds" in e["note"] for e in live.events(malformed)))
    assert "could not write" not in scheduler.log()
    assert "Traceback" not in scheduler.log()


def test_all_or_nothing_and_preemption_across_kill_9(live):
    install_crds(live)
    victims = [filler("n0"), filler("n1")]
    group, *members = gang("a", 4, priority=10)
    live.create(*nodes(3), *victims, group, *members)
    scheduler = start(live)
    for pod in members:
        wait_for_message(live, pod, "gang default/a found room for")
    assert not any("deletionTimestamp" in live.get(pod)["metadata"] for pod in victims)

    scheduler.kill()
    live.create(make_node("n3", cpu="1"))
    scheduler = start(live)
    live.until(lambda: all("deletionTimestamp" in live.get(pod)["metadata"] for pod in victims))
    live.until(lambda: all(live.get(pod)["status"].get("nominatedNodeName") for pod in members))

    scheduler.kill()
    opportunist = make_pod("opportunist", cpu="1")
    live.create(opportunist)
    scheduler = start(live)
    assert "Insufficient cpu" in live.wait_unschedulable(opportunist)
    assert not any(live.node_of(pod) for pod in members)

    for pod in victims:
        live.delete(pod)
    assert {live.wait_bound(pod) for pod in members} == {"n0", "n1", "n2", "n3"}

    late = member("a", 4, cpu="0")
    live.create(late)
    assert live.wait_bound(late)
    assert "Traceback" not in scheduler.log()


def test_starts_without_the_native_rules_where_those_kinds_are_absent(live, tmp_path):
    """The API server answers 403 for such a kind, not 404."""
    role, binding = yaml.safe_load_all((HERE.parent / "deploy/rbac.yaml").read_text())
    for rule in role["rules"]:
        rule["apiGroups"] = [group for group in rule["apiGroups"] if group != "scheduling.k8s.io"]
    role["rules"] = [rule for rule in role["rules"] if rule["apiGroups"]]
    (rbac := tmp_path / "rbac.yaml").write_text(yaml.safe_dump_all([role, binding]))
    pods = [annotated("a", i, 2) for i in range(2)]
    live.create(*nodes(2), *pods)
    scheduler = live.start_moorage(CONFIG, rbac=[rbac])
    assert all(live.wait_bound(pod) for pod in pods)
    assert "scheduling.k8s.io: " not in scheduler.log()


def test_racks_from_each_api_and_a_replacement_across_kill_9(live):
    install_crds(live)
    # Each block has a rack r1, so only the Topologies say that these are two.
    cluster = [
        gpu_node(f"{block}-{i}", block=block, rack="r1")
        for block, size in (("b1", 1), ("b2", 3), ("b3", 2))
        for i in range(size)
    ]
    leaf = hyper_node("leaf", 1, {"regexMatch": {"pattern": "^b3-"}}, kind="Node")
    levels = [topology("block", "rack"), topology("block", "rack", api=KAI + "v1alpha1")]
    group = pod_group("v", 2, VOLCANO, networkTopology={"highestTierAllowed": 1})
    volcano = [worker("v", i, {"scheduling.k8s.io/group-name": "v"}) for i in range(2)]
    live.create(*cluster, leaf, *levels, group, *volcano)
    scheduler = start(live)
    assert [live.wait_bound(pod) for pod in volcano] == ["b3-0", "b3-1"]
    pods, kai = (
        job(3, required("rack")),
        job(2, {KAI + "topology-required-placement": "rack"}, "k"),
    )
    live.create(*pods)
    assert [live.wait_bound(pod) for pod in pods] == ["b2-0", "b2-1", "b2-2"]
    live.create(*kai)
    wait_for_message(live, kai[0], "found room for 1 of 2 members in the best rack, r1")
    assert "cannot" not in scheduler.log()

    scheduler.kill()
    for pod in (*kai, pods[1]):
        live.delete(pod)
    live.create(pods[1])
    scheduler = start(live)
    assert live.wait_bound(pods[1]) == "b2-1"
    assert "Traceback" not in scheduler.log()
