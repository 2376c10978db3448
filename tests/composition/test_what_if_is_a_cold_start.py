"""A what-if answers as a scheduler would that started on the changed cluster."""

import asyncio
from itertools import count
from typing import NamedTuple

from hypothesis import given, settings
from hypothesis import strategies as st

from moorage import Pod
from tests.composition.worlds import (
    SEEDED,
    Shape,
    World,
    prepare,
    restart,
    run_on,
    some_features,
    some_shape,
    some_world,
)


class Case(NamedTuple):
    """Each of the `forks` forks the one before. A step places a shape, or removes a resident."""

    world: World
    forks: list[list[Shape | int]]
    probes: list[Shape]


def some_case(random):
    features = some_features(random)

    def step():
        return some_shape(random, features) if random.randrange(3) else random.randrange(12)

    world = some_world(random, features, residents_per_node=[0, 1, 2])
    # What an owner leaves of a single-use hold stays until its Binding, and so in a what-if.
    bookings = [each._replace(shape=Shape(1)) if each.once else each for each in world.bookings]
    world = world._replace(bookings=tuple(bookings))
    forks = [[step() for _ in range(random.randint(1, 3))] for _ in range(3)]
    return Case(world, forks, [some_shape(random, features, eagerness=90) for _ in range(3)])


def fitting(what_if, pod):
    return {name for name in what_if.nodes.names if what_if.fork().place(pod, within=[name])}


def best_nodes(harness, pod):
    totals = {name: sum(s.values()) for name, s in harness.explain(pod).feasible.items() if s}
    best = {name for name, total in totals.items() if total == max(totals.values())}
    return best or {None}


def verdicts(harness, pods):
    return [(each.feasible, each.rejected) for each in map(harness.explain, pods)]


def everything_real(harness):
    kinds = ("Pod", "PersistentVolume", "PersistentVolumeClaim", "ResourceClaim", "Reservation")
    return (
        [harness.cluster.objects(kind) for kind in kinds],
        list(harness.cluster.events),
        dict(harness.handle.ledger),
        {node.name: dict(node.requested) for node in harness.handle.nodes},
    )


def take_steps(harness, what_if, steps):
    """Each pod that went or was to be placed, and the node that it got."""
    taken = []
    for step in steps:
        if isinstance(step, Pod):
            taken.append((step.raw, what_if.place(step)))
        elif left := [
            pod
            for pod in harness.handle.pods.values()
            if pod.name in harness.bindings and pod.uid not in what_if.removed
        ]:
            what_if.remove([left[step % len(left)]])
            taken.append((left[step % len(left)].raw, None))
    return taken


async def check(case):
    harness = await case.world.start()
    probes = [prepare(harness, shape, f"probe-{n}") for n, shape in enumerate(case.probes)]
    pods = [harness.explain(probe).pod for probe in probes]
    names = (f"p{number}" for number in count())
    forks = [
        [
            harness.explain(prepare(harness, s, next(names))).pod if isinstance(s, Shape) else s
            for s in steps
        ]
        for steps in case.forks
    ]
    verdicts_before = verdicts(harness, probes)
    # A new scheduler has kept no answers, so any that the what-ifs leave behind will show.
    await restart(harness)
    before = everything_real(harness)

    what_ifs, history = [], []
    for steps in forks:
        what_ifs.append(what_ifs[-1].fork() if what_ifs else harness.handle.what_if())
        history.append(take_steps(harness, what_ifs[-1], steps))
    answers = [[fitting(what_if, pod) for pod in pods] for what_if in what_ifs]
    await harness.settle()
    assert everything_real(harness) == before
    assert verdicts(harness, probes) == verdicts_before

    for taken, answer in zip(history, answers, strict=True):
        for pod, node_name in taken:
            if pod["spec"].get("nodeName"):
                await harness.delete(pod)
                continue
            assert node_name in best_nodes(harness, pod), pod["metadata"]["name"]
            assert node_name is None or await run_on(harness, pod, node_name)
        await restart(harness)
        assert answer == [set(harness.explain(probe).feasible) for probe in probes]


@settings(SEEDED, max_examples=80)
@given(st.randoms(use_true_random=True).map(some_case))
def test_what_if_answers_as_a_cold_scheduler_and_moves_nothing(case):
    asyncio.run(check(case))
