"""Later files over earlier ones, and dumps that lack something."""

import json

import pytest

from moorage.testing import make_node, make_pod
from tests.unit.offline.support import bound, make, pending, refusal, run, simulated, workload

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def dumped(obj, **metadata):
    return obj | {"metadata": obj["metadata"] | {"resourceVersion": "7", **metadata}}


def running(name="web", **fields):
    return dumped(make_pod(name, node="n1", **{"priority": 0, **fields}))


def test_a_repeated_namespace_is_taken_without_a_note():
    shop = make("v1", "Namespace", "shop")
    result = run("simulate", [make_node(), dumped(shop), shop, shop, make_pod(namespace="shop")])
    assert ("1 pod bound" in result.stdout, result.stderr) == (True, "")


@pytest.mark.parametrize("step", [1, -1], ids=["after the dump", "before it"])
def test_a_pod_that_already_runs_stays_where_it_is(step):
    both = [running(cpu="3000m"), make_pod("web", cpu="3")][::step]
    outcome = simulated([make_node(cpu="4"), *both, make_pod("new", cpu="3")])
    assert (bound(outcome), list(pending(outcome))) == ({}, ["new"])


def test_a_pod_that_could_not_be_changed_so_is_tried_anew():
    result = run("simulate", [make_node(cpu="4"), running(cpu="1"), make_pod("web", cpu="9")])
    assert "1 pending" in result.stdout
    assert "changes spec.containers, which kubectl apply refuses" in result.stderr


def test_a_jobs_template_cannot_be_changed():
    jobs = [dumped(workload("Job")), workload("Job", pod=make_pod(cpu="2"))]
    assert "spec.template.spec.containers cannot be changed" in refusal(jobs)


def test_a_node_keeps_what_a_later_file_leaves_out_and_loses_what_it_nulls():
    node = dumped(make_node(labels={"a": "1", "b": "2"}))
    later = make("v1", "Node", "n1", {"labels": {"b": None, "c": "3"}})
    pods = [make_pod(k, nodeSelector={k: v}) for k, v in {"a": "1", "b": "2", "c": "3"}.items()]
    assert sorted(bound(simulated([node, later, *pods]))) == ["a", "c"]


def test_a_later_capacity_resizes_a_node():
    later = make("v1", "Node", "n1", status={"capacity": {"cpu": "64"}})
    assert bound(simulated([dumped(make_node(cpu="1")), later, make_pod(cpu="9")]))


def test_a_workload_keeps_its_size_and_loses_what_its_template_no_longer_says():
    old = workload("Deployment", pod=make_pod(nodeSelector={"pool": "gone"}), replicas=3)
    assert len(bound(simulated([make_node(), dumped(old), workload("Deployment")]))) == 3


def test_the_record_of_the_last_apply_says_what_is_removed():
    said = workload("Deployment", replicas=3)
    old = dumped(said, annotations={LAST_APPLIED: json.dumps(said)})
    assert len(bound(simulated([make_node(), old, workload("Deployment")]))) == 1


def test_a_part_of_a_manifest_is_enough_and_is_checked():
    old = dumped(workload("Deployment"))
    later = make("apps/v1", "Deployment", "web", spec={"replicas": 2})
    assert len(bound(simulated([make_node(), old, later]))) == 2
    later["spec"] = {"replica": 2}
    assert "item 2: Deployment default/web: spec.replica: is not a known" in refusal([old, later])


def test_a_changed_template_is_rolled_out_over_a_dump():
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-1", "controller": True}
    pod = running("web-1-a", cpu="1", labels={"app": "web"}, metadata={"ownerReferences": [owner]})
    old, new = dumped(workload("Deployment")), workload("Deployment", pod=make_pod(cpu="64"))
    assert len(pending(simulated([make_node(cpu="4"), pod, old, new]))) == 1
    assert not pending(simulated([make_node(cpu="4"), pod, old, workload("Deployment")]))


def test_two_manifests_of_one_name_are_noted():
    said = run("simulate", [make_node(cpu="1"), make_node(cpu="2")]).stderr
    assert "item 2: Node n1 is applied over the one in stdin, item 1" in said


def test_a_dumps_pods_show_the_priority_classes_that_it_lacks():
    agent = running("agent", priorityClassName="agents", priority=1000)
    objects = [make_node(cpu="4"), agent, running("low", cpu="4", priority=999)]
    objects.append(make_pod("new", cpu="4", priorityClassName="agents"))
    assert simulated(objects)["preempted"] == ["default/low"]
    assert "taken from its pods: agents" in run("simulate", objects).stderr
    assert "kubectl get priorityclass agents" in refusal(objects[-1:])
