"""What a workload is, and how it is timed."""

import asyncio
import gc
import time
from dataclasses import dataclass, field
from itertools import pairwise

from moorage.testing import Harness
from tests.benchmarks import workloads

PLAIN_PODS = 500


@dataclass
class Step:
    """Objects that come and go at one moment, and the seconds that then pass."""

    come: list = field(default_factory=list)
    go: list = field(default_factory=list)
    seconds: int = 0


@dataclass
class Cliff:
    """`steps` are timed, and must bind `binds` pods. The cost is shared out among `per` of them."""

    cluster: list
    steps: list
    binds: int
    per: int = 1
    warm_up: Step = field(default_factory=Step)
    plugins: tuple = ()


def arrivals(cluster, pods, *plugins):
    """The cost of each pod but the first, which builds the columns."""
    first, *rest = pods
    return Cliff(cluster, [Step(rest)], len(rest), len(rest), Step([first]), plugins)


async def plain_pods_for(cliff, nodes):
    """The cliff's CPU time, and the longest for which it kept the event loop from turning."""
    plain = [workloads.pod(f"p{i}") for i in range(PLAIN_PODS)]
    unit, _ = await _seconds(arrivals(workloads.nodes(nodes), plain))
    cost, block = await _seconds(cliff)
    return {"cost / plain pod": cost / unit, "longest block / plain pod": block / unit}


async def _seconds(cliff):
    harness = Harness(*cliff.plugins, objects=cliff.cluster, check_signatures=False)
    await harness.settle()
    await _take(harness, cliff.warm_up)
    gc.freeze()
    before, turns = _placed(harness), [time.process_time()]

    async def note_turns():
        while True:
            turns.append(time.process_time())
            await asyncio.sleep(0)

    watcher = asyncio.create_task(note_turns())
    for step in cliff.steps:
        await _take(harness, step)
    turns.append(time.process_time())
    watcher.cancel()
    bound = _placed(harness) - before
    await harness.stop()
    assert bound == cliff.binds, f"{bound} pods were bound, where {cliff.binds} should be"
    return (turns[-1] - turns[0]) / cliff.per, max(b - a for a, b in pairwise(turns))


def _placed(harness):
    """With those that wait at PreBind, as nothing here binds a volume."""
    waiting = [one for one in harness.handle.ledger.values() if one.assumed and one.origin == "own"]
    return len(harness.cluster.bindings) + len(waiting)


async def _take(harness, step):
    for obj in step.come:
        harness.cluster.apply(obj)
    for obj in step.go:
        harness.cluster.remove(obj)
    await harness.advance(step.seconds)
