"""A topology that an outsider gives its groups, and groups in what-ifs."""

import pytest

from moorage import Quorum, hookimpl
from moorage.testing import Harness, make_node, make_pod
from tests.unit.engine.test_groups import FROM_THE_PAGE, Jobs, job, nodes

ClosePairs, OneNode = FROM_THE_PAGE["ClosePairs"], FROM_THE_PAGE["OneNode"]


def pair(name, **more):
    return [make_pod(f"{name}{i}", cpu=1, labels={"pair": name}, **more) for i in range(2)]


async def test_the_manuals_close_pairs_share_a_node_and_preempt_for_one():
    harness = Harness(ClosePairs, nodes=[*nodes(2), make_node("wide", cpu=2)])
    await harness.submit(*pair("a"), *pair("b"))
    assert harness.bindings == {"a0": "wide", "a1": "wide"}
    assert "group default/b found room for 1 of 2 members in node n0" in harness.message("b0")
    await harness.submit(*pair("c", priority=9))
    await harness.advance(40)
    assert harness.bindings == {"c0": "wide", "c1": "wide"}


@pytest.mark.filterwarnings("ignore:plugin .Faulty. failed")
@pytest.mark.parametrize("method", ["layouts", "filter_nodes"])
async def test_a_fault_in_a_topology_names_its_plugin_and_binds_nobody(method):
    broken = type("Broken", (OneNode,), {method: lambda *_: 1 / 0})

    class Faulty(ClosePairs):
        @hookimpl
        def quorum(self, group):
            return Quorum(2, topology=broken(self.handle, group))

    harness = Harness(Faulty, nodes=nodes(1, cpu=2), strict=False)
    await harness.submit(*pair("a"))
    assert not harness.bindings
    assert harness.message("a0").count('"Faulty"') == 1


async def test_a_waiting_group_is_placed_in_a_what_if_whole_or_not_at_all():
    fillers = [make_pod(f"on-n{i}", cpu=1, node=f"n{i}") for i in (1, 2)]
    harness = Harness(Jobs, nodes=nodes(3), objects=[*fillers, *job("a", 3)])
    await harness.settle()
    [group], trial = harness.handle.groups.values(), harness.handle.what_if()
    assert group.domains(trial.nodes).tolist() == [0, 0, 0]
    trial.remove(trial.nodes[1].pods)
    assert not trial.place_group(group)
    assert (trial.added, trial.why_not[:47]) == (
        {},
        "group a found room for 2 of 3 members; pod a-2:",
    )

    trial.remove(trial.nodes[2].pods)
    assert not trial.place_group(group, within=[])
    assert trial.place(next(iter(group.pending)), within=["n2"])
    assert trial.place_group(group, within=["n0", "n1"])
    assert trial.place_group(group)
    plan = trial.plan()
    assert (len(plan.victims), sorted(n for _, n in plan.nominations)) == (2, ["n0", "n1", "n2"])
    assert not harness.bindings
