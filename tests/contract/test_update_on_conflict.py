"""Updating an object that someone else is changing too."""

import pytest

from moorage import update_on_conflict
from moorage.model.objects import NODE
from moorage.testing import make_node
from tests.contract.support import refused


def cordon(node):
    return None if node["spec"].get("unschedulable") else node | {"spec": {"unschedulable": True}}


@pytest.fixture
async def stale(cluster):
    node = await cluster.create(NODE, make_node())
    await cluster.patch(NODE, "n1", patch={"metadata": {"labels": {"theirs": "kept"}}})
    return node


async def test_both_changes_are_kept_and_no_change_is_no_write(cluster, stale):
    written = await update_on_conflict(cluster, NODE, "n1", "", cordon, known=stale)

    assert written["spec"] == {"unschedulable": True}
    assert written["metadata"]["labels"]["theirs"] == "kept"
    assert await update_on_conflict(cluster, NODE, "n1", "", cordon) == written


async def test_it_gives_up_after_its_attempts_and_spares_a_namesake(cluster, stale):
    seen = []

    def always_stale(node):
        seen.append(node)
        return cordon(stale)

    with refused(409, "Conflict"):
        await update_on_conflict(cluster, NODE, "n1", "", always_stale, attempts=3)
    assert len(seen) == 3

    await cluster.delete(NODE, "n1")
    namesake = await cluster.create(NODE, make_node())
    with refused(404, "NotFound"):
        await update_on_conflict(cluster, NODE, "n1", "", cordon, known=stale)
    assert await cluster.get(NODE, "n1") == namesake
