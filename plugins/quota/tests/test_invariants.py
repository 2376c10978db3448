"""On any tree, no limit is passed, no guaranteed work is taken, and evictions come to an end."""

import asyncio
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from moorage import Plugin, hookimpl
from plugins.quota.tests.support import BOTH, GPU, QUEUE_NAME, Shared, gang, nodes, pod, queue

RESOURCES = (GPU, "cpu")
LEAVES = "abcd"
PARENTS = {"p": "", "q": "p"}
AMOUNTS = st.fixed_dictionaries({GPU: st.integers(0, 8), "cpu": st.sampled_from([0, 128, 256])})
LIMITS = st.dictionaries(st.just(GPU), st.integers(2, 12), max_size=1)
QUEUES = st.tuples(AMOUNTS, LIMITS, st.integers(1, 3), st.sampled_from(["", "", "p", "q"]))
JOBS = st.fixed_dictionaries(
    {
        "queue": st.sampled_from(LEAVES),
        "count": st.sampled_from([1, 1, 2, 3]),
        "spare": st.sampled_from([0, 0, 1]),
        "size": st.fixed_dictionaries({GPU: st.integers(1, 4), "cpu": st.sampled_from([8, 64])}),
        "priority": st.sampled_from([0, 0, 5, 9]),
        "within": st.sampled_from([None, "rack"]),
        "hours": st.sampled_from([None, 50, 99]),
    }
)
STEPS = st.lists(
    st.one_of(JOBS, JOBS, JOBS, st.sampled_from(["end", "wait", "restart"])),
    min_size=8,
    max_size=16,
)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    queues=st.fixed_dictionaries(dict.fromkeys([*LEAVES, *PARENTS], QUEUES)),
    steps=STEPS,
    fair=st.booleans(),
    grace=st.sampled_from([0, 10]),
)
def test_sharing_keeps_its_promises(queues, steps, fair, grace):
    asyncio.run(play(queues, steps, fair, grace))


async def play(queues, steps, fair, grace):
    parents = {name: PARENTS.get(name, queues[name][3]) for name in queues}
    faults = []

    def path(name):
        return [name, *path(parents[name])] if name else []

    def use(placed):
        used = Counter()
        for each in placed:
            for name in path(each.annotations[QUEUE_NAME]):
                used.update(
                    {(name, r): each.requests[r] // (1000 if r == "cpu" else 1) for r in RESOURCES}
                )
        return used

    class Witness(Plugin):
        """It has the last word on each plan, and sees each pod take its room."""

        def placed(self):
            return [each.pod for each in self.handle.ledger.values()]

        @hookimpl
        def reserve(self):
            used = use(self.placed())
            for name, (_, limit, *_) in queues.items():
                faults.extend(f"{name} is over" for r in limit if used[name, r] > limit[r])

        @hookimpl
        def review_preemption(self, state, pod, plan):
            gone = state.what_if.removed.values() if state.what_if else ()
            used = use(p for p in (*self.placed(), *gone) if not p.terminating)
            own = path(pod.annotations[QUEUE_NAME])
            for victim in (victim for victim in plan.victims if not victim.terminating):
                theirs = path(victim.annotations[QUEUE_NAME])
                if theirs == own and victim.priority >= pod.priority:
                    faults.append(f"{victim.name} is no less urgent than {pod.name}")
                for name in set(theirs) - set(own):
                    if all(used[name, r] <= queues[name][0][r] for r in RESOURCES):
                        faults.append(f"{victim.name} is within the guarantee of {name}")

    objects = [
        queue(name, least, limit, weight=weight, parent=parents[name])
        for name, (least, limit, weight, _) in queues.items()
    ]
    # A parent with no child would be a leaf, which no job here names.
    h = Shared(
        nodes(4, 4, 4, 4, rack=2), *objects, plugins=(*BOTH, Witness), reclaimForFairness=fair
    )
    h.cluster.termination_seconds = grace
    jobs = {}
    for number, step in enumerate(steps):
        if step == "end" and h.running():
            await h.end(min(h.running()).rsplit("-", 1)[0] + "-")
        elif step == "restart":
            await h.restart()
        elif isinstance(step, dict):
            name, spec = f"{step['queue']}-{number}", dict(step)
            count, spare, within = spec.pop("count"), spec.pop("spare"), spec.pop("within")
            if count + spare > 1:
                jobs[f"{name}-"] = count, within
                await h.run(*gang(name, count + spare, least=count, within=within, **spec))
            else:
                await h.run(pod(f"{name}-0", **spec))
        await h.run(seconds=400 if step == "wait" else 30)
        assert not faults
        for name, (count, within) in jobs.items():
            seats = list(h.running(name).values())
            assert not 0 < len(seats) < count
            assert not within or len({int(node[1]) // 2 for node in seats}) <= 1
    evictions = len(h.evicted)
    await h.run(seconds=900)
    await h.run(seconds=900)
    assert not faults
    assert len(h.evicted) - evictions <= len(h.wanted)
