"""Who is in a gang, and when it has enough members."""

import pytest

from moorage import Plugin, Status, hookimpl
from moorage.testing import make_node, make_pod
from plugins.gang.tests.gangs import (
    GANG,
    SIZE,
    VOLCANO,
    annotated,
    filler,
    gang,
    harness,
    holding,
    member,
    nodes,
    pod_group,
    set_phase,
    volcano_member,
)

DIALECTS = [
    pytest.param([pod_group("a", 3)], [member("a", i) for i in range(3)], id="scheduler-plugins"),
    pytest.param(
        [pod_group("a", 3, VOLCANO)], [volcano_member("a", i) for i in range(3)], id="volcano"
    ),
    pytest.param([], [annotated("a", i, 3) for i in range(3)], id="annotations"),
]


@pytest.mark.parametrize(("groups", "pods"), DIALECTS)
async def test_the_last_member_wakes_the_others_at_once(groups, pods):
    h = harness(nodes=nodes(3), objects=groups)
    await h.submit(*pods[:2])
    assert (h.bindings, holding(h)) == ({}, set())
    assert h.message("a-0") == "0/3 nodes are available: gang default/a has 2 of 3 members."

    await h.submit(pods[2])
    assert len(h.bindings) == 3


@pytest.mark.parametrize(("groups", "pods"), DIALECTS)
async def test_all_or_nothing(groups, pods):
    h = harness(nodes=nodes(2), objects=groups)
    await h.submit(*pods)
    assert (h.bindings, holding(h)) == ({}, set())
    for name in ("a-0", "a-1", "a-2"):
        assert "gang default/a found room for 2 of 3 members; pod a-2: " in h.message(name)
        assert "2 Insufficient cpu" in h.message(name)

    await h.submit(make_node("new"))
    assert len(h.bindings) == 3


async def test_pods_seen_before_their_group_are_woken_by_it():
    h = harness(nodes=nodes(2))
    await h.submit(member("a", 0), member("a", 1))
    assert "PodGroup default/a (scheduling.x-k8s.io) not found" in h.message("a-0")

    await h.submit(pod_group("a", 2))
    assert len(h.bindings) == 2


async def test_lowering_min_member_starts_the_gang():
    h = harness(nodes=nodes(2))
    await h.submit(*gang("a", 3))
    await h.submit(pod_group("a", 2))
    assert len(h.bindings) == 2


async def test_members_added_after_quorum_bind_alone():
    h = harness(nodes=nodes(3))
    await h.submit(*gang("a", 2))
    await h.restart()
    await h.submit(member("a", 2), member("a", 3))
    assert set(h.bindings) == {"a-0", "a-1", "a-2"}
    assert "Insufficient cpu" in h.message("a-3")


async def test_repeated_events_count_a_member_once():
    h = harness(nodes=nodes(3))
    await h.submit(*gang("a", 3, 2))
    for round_ in range(3):
        await h.submit(pod_group("a", 3), member("a", 0, labels={"round": str(round_)}))
    assert h.bindings == {}


async def test_only_members_that_hold_room_now_count():
    h = harness(nodes=nodes(2))
    await h.submit(*gang("a", 2))
    await h.delete(member("a", 0), member("a", 1))
    await h.submit(filler("n0"), member("a", 0), member("a", 1))
    assert len(h.cluster.bindings) == 2


@pytest.mark.parametrize(
    "other",
    [
        pytest.param(member("a", 1, namespace="other"), id="another namespace"),
        pytest.param(annotated("a", 1, 2), id="another dialect"),
        pytest.param(member("a", 1, schedulingGates=[{"name": "x"}]), id="gated"),
        pytest.param(member("a", 1, schedulerName="other"), id="another scheduler's"),
        pytest.param(member("a", 1, node="n1", status={"phase": "Failed"}), id="failed"),
        pytest.param(member("a", 1, node="n1", status={"phase": "Succeeded"}), id="earlier run"),
        pytest.param(
            member("a", 1, node="n1", metadata={"deletionTimestamp": "2026-01-01T00:00:00Z"}),
            id="terminating",
        ),
    ],
)
async def test_pods_that_make_no_quorum(other):
    h = harness(nodes=nodes(2), objects=[other])
    await h.submit(*gang("a", 2, 1))
    assert (h.bindings, holding(h)) == ({}, set())
    assert "has 1 of 2 members" in h.message("a-0")


async def test_removing_the_last_gate_starts_the_gang():
    h = harness(nodes=nodes(2))
    await h.submit(*gang("a", 2, 1), member("a", 1, schedulingGates=[{"name": "x"}]))
    await h.submit(member("a", 1))
    assert len(h.bindings) == 2


async def test_a_placeholder_is_no_member():
    h = harness(nodes=nodes(2))
    h.handle.put_placeholder(member("a", "hold", node="n1", metadata={"uid": "hold"}))
    await h.submit(*gang("a", 2, 1))
    assert "has 1 of 2 members" in h.message("a-0")


async def test_a_jobs_last_pod_counts_its_succeeded_siblings():
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "a", "uid": "j", "controller": True}
    job = {"ownerReferences": [owner]}
    h = harness(nodes=nodes(2))
    await h.submit(*gang("a", 2, metadata=job))
    set_phase(h, "a-0", "Succeeded")
    set_phase(h, "a-1", "Succeeded")
    await h.submit(member("a", 2, metadata=job))
    assert "a-2" in h.bindings


async def test_volcano_counts_succeeded_pods():
    done = volcano_member("a", 0, node="n0", status={"phase": "Succeeded"})
    h = harness(nodes=nodes(1), objects=[done])
    await h.submit(pod_group("a", 2, VOLCANO), volcano_member("a", 1))
    assert h.bindings == {"a-1": "n0"}


async def test_each_task_needs_its_minimum():
    h = harness(nodes=nodes(4))
    group = pod_group("a", 3, VOLCANO, minTaskMember={"ps": 1, "worker": 2})
    await h.submit(group, *[volcano_member("a", i) for i in range(3)])
    assert "has 0 of 1 members of task 'ps'" in h.message("a-0")

    await h.submit(volcano_member("a", "ps", "ps", cpu="2"))
    assert (h.bindings, holding(h)) == ({}, set())

    await h.submit(make_node("big", cpu="2"))
    await h.advance(10)
    assert len(h.bindings) == 4


async def test_task_minimums_are_ignored_when_min_member_is_below_their_sum():
    h = harness(nodes=nodes(2))
    group = pod_group("a", 2, VOLCANO, minTaskMember={"ps": 1, "worker": 2})
    await h.submit(group, volcano_member("a", 0), volcano_member("a", 1))
    assert len(h.bindings) == 2


async def test_a_surplus_member_that_fits_nowhere_does_not_stop_the_gang():
    h = harness(nodes=nodes(2))
    await h.submit(pod_group("a", 2), member("a", 0, cpu="9"), member("a", 1), member("a", 2))
    assert set(h.bindings) == {"a-1", "a-2"}


async def test_members_that_disagree_get_the_largest_size():
    h = harness(nodes=nodes(3))
    await h.submit(annotated("a", 0, 3), annotated("a", 1, 2))
    assert h.bindings == {}
    await h.submit(make_pod("a-2", annotations={GANG: "a"}))
    assert len(h.bindings) == 3


async def test_one_gang_spans_two_profiles():
    h = harness(nodes=nodes(2), config={"profiles": [{}, {"schedulerName": "second"}]})
    await h.submit(*gang("a", 2, 1), member("a", 1, schedulerName="second"))
    assert len(h.bindings) == 2


async def test_members_whose_binds_fail_retry_without_a_new_quorum():
    h = harness(nodes=nodes(3))
    h.cluster.fail_next_bind()
    h.cluster.fail_next_bind()
    await h.submit(*gang("a", 3))
    (bound,) = h.bindings.values()
    taken = next(name for name in ("n0", "n1") if name != bound)
    await h.submit(filler(taken))
    await h.advance(2)
    assert len(h.bindings) == 2


async def test_nobody_binds_if_a_later_permit_plugin_rejects_the_last_member():
    class Picky(Plugin):
        @hookimpl
        def permit(self, pod):
            return Status.unschedulable("not this one") if pod.name == "a-1" else None

    h = harness(Picky, nodes=nodes(2))
    await h.submit(*gang("a", 2))
    await h.advance(30)
    assert (h.bindings, holding(h)) == ({}, set())


async def test_a_restart_recounts_bound_members():
    h = harness(nodes=nodes(2), objects=[pod_group("a", 3), member("a", 0, node="n0")])
    await h.submit(member("a", 1), member("a", 2))
    await h.restart()
    assert h.bindings == {}
    await h.submit(make_node("new", cpu="1"))
    assert set(h.bindings) == {"a-1", "a-2"}


@pytest.mark.parametrize(
    ("annotations", "cause"),
    [
        ({GANG: "a", SIZE: "many"}, f"annotation {SIZE} is 'many'; write a whole number"),
        ({GANG: "a", SIZE: "0"}, f"annotation {SIZE} is '0'"),
        ({GANG: "a", SIZE: "-2"}, f"annotation {SIZE} is '-2'"),
        ({GANG: "a", SIZE: "9" * 5000}, f"annotation {SIZE} is '999"),
        ({GANG: "a"}, f"gang default/a has no size; add the annotation {SIZE}"),
        ({SIZE: "2"}, f"annotation {GANG} is missing or empty"),
    ],
)
async def test_a_malformed_annotation_stops_only_its_pod(annotations, cause):
    h = harness(nodes=nodes(3))
    await h.submit(make_pod("bad", annotations=annotations), *gang("good", 2))
    assert set(h.bindings) == {"good-0", "good-1"}
    assert any(e.regarding["name"] == "bad" and cause in e.note for e in h.cluster.events)

    await h.submit(make_pod("bad", annotations={GANG: "a", SIZE: "1"}))
    assert "bad" in h.bindings


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"minMember": "two"}, "$.spec.minMember"),
        ({"minMember": -1}, "$.spec.minMember"),
        ({"scheduleTimeoutSeconds": -5}, "$.spec.scheduleTimeoutSeconds"),
        ({"minResources": {"cpu": "lots"}}, "spec.minResources['cpu']: 'lots' is not a quantity"),
        ({"minResources": {"cpu": "-1"}}, "cannot be negative"),
    ],
)
async def test_a_malformed_pod_group_stops_only_its_pods(spec, cause):
    h = harness(nodes=nodes(3))
    await h.submit(*gang("bad", 1, group=spec), *gang("good", 2))
    assert set(h.bindings) == {"good-0", "good-1"}
    assert cause in h.message("bad-0")
    assert any(e.regarding["kind"] == "PodGroup" and cause in e.note for e in h.cluster.events)

    await h.submit(pod_group("bad", 1))
    assert "bad-0" in h.bindings


@pytest.mark.parametrize(
    "spec", [{"subGroupPolicy": [{"subGroupSize": 0}]}, {"networkTopology": {"mode": "hard"}}]
)
async def test_volcano_rules_that_cannot_be_enforced_keep_the_gang_pending(spec):
    h = harness(nodes=nodes(1))
    await h.submit(pod_group("a", 1, VOLCANO, **spec), volcano_member("a", 0))
    assert f"spec.{next(iter(spec))}" in h.message("a-0")


@pytest.mark.parametrize(("spec", "queue"), [({}, ""), ({"queue": "team"}, "team")])
async def test_a_volcano_groups_queue_is_in_its_quorum(spec, queue):
    h = harness(nodes=nodes(1))
    await h.submit(pod_group("a", 1, VOLCANO, **spec), volcano_member("a", 0))
    assert [group.quorum.queue for group in h.handle.groups.values()] == [queue]


async def test_an_early_member_hears_of_those_that_came_later():
    h = harness(nodes=nodes(3))
    await h.submit(pod_group("a", 3), member("a", 0))
    await h.advance(10)
    assert "has 1 of 3 members" in h.message("a-0")
    await h.submit(member("a", 1))
    await h.advance(3)
    assert all("has 2 of 3 members" in h.message(name) for name in ("a-0", "a-1"))
