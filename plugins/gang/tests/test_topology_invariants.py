"""Whatever happens, required levels hold, and a gang waits only while no domain has room."""

import asyncio
from collections import Counter, defaultdict

from hypothesis import given, settings
from hypothesis import strategies as st

from plugins.gang.tests.gangs import harness, holding, nominations
from plugins.gang.tests.racks import GPU, HOST, job, preferred, rack, required, slices

RACKS = st.lists(st.lists(st.integers(1, 4), min_size=1, max_size=3), min_size=2, max_size=4)
GANGS = st.lists(
    st.fixed_dictionaries(
        {
            "slices": st.integers(1, 3),
            "surplus": st.integers(0, 1),
            "slice": st.sampled_from([(1, ""), (1, ""), (2, HOST), (2, "rack"), (3, "rack")]),
            "level": st.sampled_from(["", "rack", "block"]),
            "gpus": st.integers(1, 2),
            "priority": st.sampled_from([0, 0, 5, 9]),
        }
    ),
    min_size=2,
    max_size=4,
)
ACTIONS = ["create", "create", "create", "delete", "replace", "wait", "restart"]
STEPS = st.lists(st.tuples(st.sampled_from(ACTIONS), st.integers(0, 3)), min_size=4, max_size=12)


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(racks=RACKS, gangs=GANGS, steps=STEPS, grace=st.sampled_from([0, 20]))
def test_required_levels_hold_and_gangs_start_when_they_can(racks, gangs, steps, grace):
    asyncio.run(play(racks, gangs, steps, grace))


def pods_of(number, gang):
    size, level = gang["slice"]
    wish = required(gang["level"]) if gang["level"] else preferred("rack")
    return job(
        gang["slices"] * size,
        wish | (slices(size, level) if level else {}),
        f"g{number}",
        (gang["slices"] + gang["surplus"]) * size,
        gpus=gang["gpus"],
        priority=gang["priority"],
    )


def has_room(h, gang):
    (size, level), seats = gang["slice"], defaultdict(Counter)
    for node in h.handle.nodes:
        domain = seats[node.labels.get(gang["level"])]
        domain[node.labels.get(level)] += node.free(GPU) // gang["gpus"]
    return any(sum(n // size for n in own.values()) >= gang["slices"] for own in seats.values())


async def play(racks, gangs, steps, grace):
    nodes = [n for i, gpus in enumerate(racks) for n in rack(f"r{i}", *gpus, block=f"b{i // 2}")]
    h = harness(nodes=nodes)
    h.cluster.termination_seconds = grace

    def live(number):
        own = (pod for pod in h.handle.pods.values() if pod.name.startswith(f"g{number}-"))
        return [pod for pod in own if not pod.terminating]

    def check():
        assert not holding(h)
        assert all(node.free(GPU) >= 0 for node in h.handle.nodes)
        for number, gang in enumerate(gangs):
            (size, level), domains = gang["slice"], defaultdict(set)
            for pod in live(number):
                if node := h.handle.node(pod.node_name):
                    domains["gang"].add(node.labels.get(gang["level"]))
                    domains[int(pod.name[3:]) // size].add(node.labels.get(level))
            assert all(len(own) == 1 for own in domains.values())

    for action, number in steps:
        number %= len(gangs)
        pods = pods_of(number, gangs[number])
        if action == "create" and not live(number):
            await h.delete(*(p.raw for p in h.handle.pods.values() if p.name[1] == str(number)))
            await h.submit(*pods)
        elif action == "delete":
            await h.delete(*(pod.raw for pod in live(number)))
        elif action == "replace" and len(live(number)) == len(pods):
            await h.delete(pods[0])
            await h.submit(pods[0])
        elif action == "wait":
            await h.advance(5 * number + 1)
        elif action == "restart":
            await h.restart()
        check()
    await h.advance(120)
    check()
    assert not nominations(h)
    for number, gang in enumerate(gangs):
        pods = live(number)
        if len(pods) == len(pods_of(number, gang)) and not any(pod.node_name for pod in pods):
            assert not has_room(h, gang), h.message(pods[0].name)
