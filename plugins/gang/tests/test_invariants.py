"""Whatever happens, gangs start whole, hold nothing while stuck, and start when they can."""

import asyncio
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from moorage.testing import make_node
from plugins.gang.tests.gangs import annotated, harness, holding, nodes, nominations

GANGS = st.lists(
    st.tuples(st.integers(1, 4), st.integers(0, 2), st.sampled_from([0, 0, 5, 9])),
    min_size=2,
    max_size=4,
)
STEPS = st.lists(
    st.tuples(
        st.sampled_from(["create", "create", "delete", "node", "wait", "restart", "fail"]),
        st.integers(0, 3),
    ),
    min_size=4,
    max_size=14,
)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(gangs=GANGS, steps=STEPS, grace=st.sampled_from([0, 20]))
def test_gangs_start_whole_and_when_they_can(gangs, steps, grace):
    asyncio.run(play(gangs, steps, grace))


async def play(gangs, steps, grace):
    h = harness(nodes=nodes(3), config={"profiles": [{}, {"schedulerName": "second"}]})
    h.cluster.termination_seconds = grace
    capacity = 3

    def pods_of(number):
        size, surplus, priority = gangs[number]
        profiles = ("moorage", "second")
        return [
            annotated(f"g{number}", i, size, priority=priority, schedulerName=profiles[i % 2])
            for i in range(size + surplus)
        ]

    def census():
        bound, pending = Counter(), Counter()
        for pod in h.handle.pods.values():
            (bound if pod.node_name else pending)[int(pod.name[1])] += not pod.terminating
        return bound, pending

    for action, number in steps:
        number %= len(gangs)
        existing = [pod.raw for pod in h.handle.pods.values() if int(pod.name[1]) == number]
        if action == "create" and not existing:
            await h.submit(*pods_of(number))
        elif action == "delete":
            await h.delete(*existing)
        elif action == "node":
            capacity += 1
            await h.submit(make_node(f"extra-{capacity}", cpu="1"))
        elif action == "wait":
            await h.advance(5 * number + 1)
        elif action == "restart":
            await h.restart()
        elif action == "fail":
            h.cluster.fail_next_bind()
        assert holding(h) == set()
        assert all(node.free("cpu") >= 0 for node in h.handle.nodes)
        if not any(action == "fail" for action, _ in steps):
            bound, _ = census()
            assert all(count >= gangs[n][0] for n, count in (+bound).items())

    await h.advance(200)
    bound, pending = census()
    assert (holding(h), nominations(h)) == (set(), {})
    for number, waiting in (+pending).items():
        size, _, priority = gangs[number]
        needed = max(size - bound[number], 1)
        within_reach = capacity - sum(n for g, n in bound.items() if gangs[g][2] >= priority)
        assert waiting < needed or within_reach < needed
