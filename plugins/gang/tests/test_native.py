"""Kubernetes' own Workloads and PodGroups."""

import pytest

from moorage.testing import make_node, make_pod
from moorage_gang.native import POD_GROUP_APIS, parse_native_pod_group
from plugins.gang.tests.gangs import (
    annotated,
    filler,
    harness,
    holding,
    names,
    native_group,
    native_member,
    nodes,
)

CONDITIONS = {
    "v1alpha2": "PodGroupScheduled",
    "v1alpha3": "PodGroupInitiallyScheduled",
    "v1beta1": "PodGroupInitiallyScheduled",
}


def members(count, **kwargs):
    return [native_member("a", i, **kwargs) for i in range(count)]


async def conditions(h):
    await h.advance(3)
    [group] = h.cluster.objects("PodGroup")
    found = group.get("status", {}).get("conditions", ())
    return [(c["type"], c["status"], c["reason"]) for c in found]


@pytest.mark.parametrize(("version", "condition"), CONDITIONS.items())
async def test_a_gang_starts_whole_and_says_so_once(version, condition):
    h = harness(nodes=nodes(2))
    await h.submit(*members(3))
    assert "PodGroup default/a (scheduling.k8s.io) not found" in h.message("a-0")

    await h.submit(native_group("a", 3, version))
    assert await conditions(h) == [(condition, "False", "Unschedulable")]
    assert "found room for 2 of 3 members" in h.message("a-2")
    assert (h.bindings, holding(h)) == ({}, set())

    await h.submit(make_node("new"))
    assert await conditions(h) == [(condition, "True", "Scheduled")]
    assert len(h.bindings) == 3

    await h.delete(*members(2))
    assert await conditions(h) == [(condition, "True", "Scheduled")]


async def test_other_conditions_stay_and_other_schedulers_groups_are_not_written():
    theirs = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    group = native_group("a", 1) | {"status": {"conditions": [theirs]}}
    h = harness(nodes=nodes(1), objects=[group, *members(1, schedulerName="other")])
    assert await conditions(h) == [tuple(theirs.values())]
    await h.submit(native_member("a", 1))
    assert [name for name, *_ in await conditions(h)] == [theirs["type"], CONDITIONS["v1beta1"]]


async def test_a_lowered_min_count_is_heard():
    h = harness(nodes=nodes(2))
    await h.submit(native_group("a", 3), *members(2))
    await h.advance(3)
    assert {h.message(f"a-{i}").split(": ")[1] for i in (0, 1)} == {
        "gang default/a has 2 of 3 members."
    }
    await h.submit(native_group("a", 2))
    assert len(h.bindings) == 2


async def test_a_basic_groups_pods_wait_for_it_and_then_go_one_by_one():
    h = harness(nodes=nodes(2))
    await h.submit(*members(3))
    assert not h.bindings
    await h.submit(native_group("a", None))
    assert await conditions(h) == [(CONDITIONS["v1beta1"], "True", "Scheduled")]
    [left] = {"a-0", "a-1", "a-2"} - h.bindings.keys()
    assert h.message(left).startswith("0/2 nodes are available: 2 Insufficient cpu.")


async def test_a_basic_group_does_not_undo_a_gang_that_is_declared_otherwise():
    pods = [annotated("a", i, 2, schedulingGroup={"podGroupName": "a"}) for i in range(2)]
    h = harness(nodes=nodes(1), objects=[native_group("a", None), *pods])
    await h.advance(3)
    assert not h.bindings


@pytest.mark.parametrize("min_count", [1, None])
@pytest.mark.parametrize(
    ("spec", "why"),
    [
        ({"schedulingConstraints": {"topology": [{"key": ""}]}}, "Constraints.topology"),
        ({"schedulingConstraints": {"other": [1]}}, "spec.schedulingConstraints.other"),
        ({"parentCompositePodGroupName": "all"}, "spec.parentCompositePodGroupName"),
        ({"resourceClaims": [{"name": "gpu"}]}, "spec.resourceClaims"),
        ({"schedulingPolicy": {"elastic": {}}}, "neither basic nor gang"),
        ({"disruptionMode": {"half": {}}}, "an unknown spec.disruptionMode"),
        ({"priority": 5}, "spec.priority 5 for pods of another priority"),
        ({"preemptionPolicy": "Never"}, "spec.preemptionPolicy Never"),
        ({"schedulingPolicy": {"gang": {"minCount": 0}}}, "schedulingPolicy.gang.minCount"),
    ],
)
async def test_what_cannot_be_enforced_keeps_the_pods_pending(spec, why, min_count):
    h = harness(nodes=nodes(1), objects=[native_group("a", min_count, **spec), *members(1)])
    await h.advance(3)
    assert why in h.message("a-0")
    assert why in h.explain(native_member("a", 0)).message


async def test_fields_that_ask_for_nothing_more_are_accepted():
    spec = {"schedulingConstraints": {"topology": []}, "priority": 5, "preemptionPolicy": "Never"}
    h = harness(nodes=nodes(1))
    await h.submit(native_group("a", 1, **spec), *members(1, priority=5, preemptionPolicy="Never"))
    assert h.bindings == {"a-0": "n0"}


def running(count, **kwargs):
    return [native_member("a", i, node=f"n{i}", **kwargs) for i in range(count)]


@pytest.mark.parametrize(
    ("min_count", "mode", "left"),
    [
        (3, None, 2),
        (3, "Pod", 2),
        (3, {"single": {}}, 2),
        (3, "PodGroup", 0),
        (1, {"all": {}}, 0),
        (None, {"all": {}}, 0),
    ],
)
async def test_disruption_modes(min_count, mode, left):
    group = native_group("a", min_count, disruptionMode=mode)
    h = harness(nodes=nodes(3), objects=[group, *running(3)])
    await h.submit(make_pod("urgent", cpu=1, priority=9))
    await h.advance(3)
    assert ("urgent" in h.bindings, len(names(h) - {"urgent"})) == (True, left)


ALL = native_group("a", 1, disruptionMode={"all": {}})


async def test_a_lone_pod_goes_before_a_group_that_goes_whole():
    h = harness(nodes=nodes(3), objects=[ALL, *running(2), filler("n2")])
    await h.submit(make_pod("urgent", cpu=1, priority=9))
    assert names(h) == {"a-0", "a-1", "urgent"}


async def test_a_group_that_cannot_go_whole_is_spared():
    pods = [*running(1), native_member("a", 1, node="n1", priority=9)]
    h = harness(nodes=nodes(2), objects=[ALL, *pods])
    await h.submit(make_pod("urgent", cpu=1, priority=9))
    assert "cannot be evicted whole" in h.message("urgent")
    assert names(h) == {"a-0", "a-1", "urgent"}


async def test_a_budget_does_not_divide_a_group():
    budget = {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "a", "namespace": "default"},
        "spec": {"selector": {"matchLabels": {"app": "a"}}},
        "status": {"disruptionsAllowed": 1},
    }
    h = harness(nodes=nodes(3), objects=[ALL, budget, *running(3, labels={"app": "a"})])
    urgent = make_pod("urgent", cpu=1, priority=9)
    plan = h.explain(urgent).preemption
    assert (len(plan.victims), plan.budget_violations) == (3, 2)


def of_workload(name, pod_group, **replica):
    return make_pod(name, cpu=1, workloadRef={"name": "w", "podGroup": pod_group, **replica})


async def test_each_replica_of_a_workloads_group_is_a_gang():
    h = harness(nodes=nodes(4))
    await h.submit(
        *(
            of_workload(f"{key}{i}", "workers", podGroupReplicaKey=key)
            for key in "xy"
            for i in "01"
        ),
        of_workload("driver", "driver"),
        of_workload("stray", "nobody"),
    )
    assert "Workload default/w (scheduling.k8s.io) not found" in h.message("x0")

    pod_groups = [
        {"name": "driver", "policy": {"basic": {}}},
        {"name": "workers", "policy": {"gang": {"minCount": 2}}},
    ]
    workload = native_group("w", 1, "v1alpha1") | {"kind": "Workload"}
    await h.submit(workload | {"spec": {"podGroups": pod_groups}})
    await h.advance(3)
    assert h.bindings.keys() in (
        {"driver", "x0", "x1"},
        {"driver", "y0", "y1"},
        {"x0", "x1", "y0", "y1"},
    )
    assert "Workload default/w has no entry 'nobody'" in h.message("stray")


async def test_a_role_that_may_not_read_the_groups_is_named_as_the_cause():
    h = harness(nodes=nodes(2))
    h.handle.watch(POD_GROUP_APIS[0], parse_native_pod_group).forbidden = True
    await h.submit(*members(2))
    assert "PodGroup default/a cannot be read; apply moorage-gang's" in h.message("a-0")
