"""A pod that only lacks room is not tried again until there could be enough."""

import pytest

from moorage import Plugin, hookimpl
from moorage.testing import Harness, make_node, make_pod

GANG = {"scheduling.moorage.dev/gang": "g", "scheduling.moorage.dev/gang-min-members": "2"}


class Tries(Plugin):
    def __init__(self):
        self.names = []

    @hookimpl
    def pre_filter(self, pod):
        self.names.append(pod.name)


class OwnPreemption(Tries):
    @hookimpl
    def post_filter(self):
        return None


async def full_node(waiting, *plugins):
    harness = Harness(*plugins)
    await harness.submit(
        make_node(cpu="4"), *(make_pod(name, node="n1", cpu="1") for name in "abcd")
    )
    await harness.submit(*waiting)
    tries = harness.plugin(plugins[0].__name__).names
    tries.clear()
    return harness, tries


async def end(harness, *names):
    for name in names:
        await harness.delete(make_pod(name))
        await harness.advance(20)


async def test_neither_too_little_room_nor_time_costs_a_cycle():
    harness, tries = await full_node([make_pod("large", cpu="3")], Tries)
    await end(harness, "a", "b")
    await harness.advance(3600)
    assert tries == []
    await end(harness, "c")
    assert harness.bindings.get("large") == "n1"


async def test_room_for_one_wakes_only_the_first_of_many():
    waiting = [make_pod(f"w{n}", cpu="1") for n in range(5)] + [make_pod("two", cpu="2")]
    harness, tries = await full_node(waiting, Tries)
    await end(harness, "a", "b")
    assert tries == ["w0", "w1"]


async def test_a_gang_sleeps_until_there_is_room_for_its_quorum():
    members = [make_pod(f"m{n}", cpu="1", annotations=GANG) for n in range(2)]
    harness, tries = await full_node(members, Tries, "Coscheduling")
    await end(harness, "a")
    assert tries == []
    await end(harness, "b")
    assert harness.bindings.get("m1") == "n1"


async def test_room_that_it_could_preempt_counts():
    harness, _ = await full_node([], Tries)
    await end(harness, "a")
    await harness.submit(make_pod("low", node="n1", cpu="1", priority=-1))
    await harness.submit(make_pod("two", cpu="2"))
    await end(harness, "b")
    assert harness.bindings.get("two") == "n1"


@pytest.mark.parametrize("change", [make_node("n2"), make_node(cpu="8"), make_pod("large")])
async def test_other_changes_still_wake_it(change):
    harness, _ = await full_node([make_pod("large", cpu="3")], Tries)
    await end(harness, "a")
    await harness.submit(change)
    await harness.advance(20)
    assert harness.bindings.get("large")


async def test_a_plugin_with_its_own_preemption_is_asked_every_time():
    harness, tries = await full_node([make_pod("large", cpu="3")], OwnPreemption)
    await end(harness, "a")
    assert tries == ["large"]
