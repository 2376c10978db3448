from pathlib import Path

import pytest

from examples.team_cap import GPU, TEAM, TeamCap
from moorage.testing import Harness, make_node, make_pod


def pod(name, gpus=2, team="vision", **more):
    return make_pod(name, labels={TEAM: team}, resources={GPU: gpus}, **more)


def gang(name, size, on=(), **more):
    notes = {
        "scheduling.moorage.dev/gang": name,
        "scheduling.moorage.dev/gang-min-members": str(size),
    }
    nodes = [{"node": node} for node in on] or [{}] * size
    return [pod(f"{name}-{i}", annotations=notes, **more, **at) for i, at in enumerate(nodes)]


def cluster(*objects, cap=8):
    nodes = [make_node(f"n{i}", resources={GPU: 2}, labels={"at": f"n{i}"}) for i in range(8)]
    args = {"TeamCap": {"gpus": cap}}
    return Harness(TeamCap, "Coscheduling", nodes=nodes, objects=objects, args=args)


def names(harness):
    return {each.name for each in harness.handle.pods.values() if not each.terminating}


async def test_the_cap_holds_across_nodes_and_for_one_team_only():
    harness = cluster(cap=4)
    await harness.submit(pod("a"), pod("b"), pod("c"), pod("other", team="speech"))
    assert set(harness.bindings) == {"a", "b", "other"}
    assert "5 node(s) would put the team over its cap" in harness.message("c")

    await harness.delete(pod("a"))
    assert "c" in harness.bindings


async def test_a_gang_over_the_cap_takes_nothing():
    harness = cluster()
    await harness.submit(*gang("big", 5))
    assert (harness.bindings, len(harness.handle.ledger)) == ({}, 0)
    assert "found room for 4 of 5 members" in harness.message("big-0")


@pytest.mark.parametrize("grace", [0, 30])
async def test_a_whole_gang_on_other_nodes_makes_room(grace):
    low, high = gang("low", 2, ["n0", "n1"]), gang("high", 2, ["n2", "n3"], priority=5)
    harness = cluster(*low, *high, pod("theirs", team="speech", node="n4", priority=-9))
    harness.cluster.termination_seconds = grace
    await harness.submit(pod("urgent", priority=9, nodeSelector={"at": "n7"}))
    await harness.submit(make_node("news", resources={GPU: 2}))
    await harness.advance(60)
    assert harness.bindings == {"urgent": "n7"}
    assert names(harness) == {"urgent", "high-0", "high-1", "theirs"}


@pytest.mark.parametrize("grace", [0, 30])
@pytest.mark.parametrize(("size", "left"), [(2, {"mid"}), (3, set()), (5, {"low", "mid"})])
async def test_a_gang_evicts_as_many_gangs_as_it_needs_and_none_in_vain(size, left, grace):
    harness = cluster(*gang("low", 2, ["n0", "n1"]), *gang("mid", 2, ["n2", "n3"], priority=5))
    harness.cluster.termination_seconds = grace
    await harness.submit(*gang("new", size, priority=9))
    await harness.advance(60)
    assert len(harness.bindings) == (size if size <= 4 else 0)
    assert {name.split("-")[0] for name in names(harness)} - {"new"} == left


def test_it_is_short_and_knows_no_other_plugin():
    source = (Path(__file__).parents[1] / "team_cap.py").read_text()
    assert len(source.splitlines()) < 60
    assert "moorage_" not in source
