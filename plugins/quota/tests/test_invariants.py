"""On any tree, no limit is passed, no guaranteed work is taken, and evictions come to an end."""

import asyncio
from collections import Counter
from itertools import count
from math import inf
from random import Random

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from moorage import Plugin, hookimpl
from plugins.quota.tests.support import BOTH, GPU, Shared, gang, nodes, pods, queue

LEAVES = "abcd"
NEEDED = ("PrioritySort", "NodeResourcesFit", "DefaultPreemption", "DefaultBinder")
PLUGINS = {"disabled": [{"name": "*"}], "enabled": [{"name": name} for name in NEEDED]}


@settings(max_examples=20, derandomize=True, deadline=None, database=None, phases=[Phase.generate])
@given(seed=st.integers(0, 2**32))
def test_sharing_keeps_its_promises(seed):
    asyncio.run(play(Random(seed)))


class Rules:
    """A random tree, and the promises worked out afresh. A pod's namespace is its queue."""

    def __init__(self, random):
        pick = random.choice
        self.parents = {"p": "", "q": pick(["", "p"])} | {n: pick(["", *"pq"]) for n in LEAVES}
        self.guarantees = {
            name: {GPU: pick([0, 2, 3, 4, 6, 8]), "cpu": pick([32, 128, 256, 256]) * 1000}
            for name in self.parents
        }
        self.limits = {name: pick([3, 6, 9]) for name in self.parents if random.random() < 0.3}
        self.is_fair = random.random() < 0.4
        self.quorums = {}

    def queues(self, random):
        for name, parent in self.parents.items():
            least = self.guarantees[name] | {"cpu": self.guarantees[name]["cpu"] // 1000}
            yield queue(
                name, least, self.limits.get(name), weight=random.randint(1, 3), parent=parent
            )

    def path(self, name):
        return [name, *self.path(self.parents[name])] if name else []

    def use(self, name, placed):
        inside = (pod for pod in placed if name in self.path(pod.namespace))
        used = Counter()
        for pod in inside:
            used.update(pod.requests)
        return used

    def fits(self, name, placed):
        used = self.use(name, placed)
        return all(used[r] <= most for r, most in self.guarantees[name].items())

    def covered(self, name, oldest_first):
        """The pods that the guarantees of this queue and of those below it cover."""
        children = (child for child, parent in self.parents.items() if parent == name)
        covered = [pod for child in children for pod in self.covered(child, oldest_first)]
        for pod in (pod for pod in oldest_first if name in self.path(pod.namespace)):
            members = [other for other in oldest_first if job_of(other) == job_of(pod)]
            quorum = members[: self.quorums[job_of(pod)]]
            unit = quorum if pod is quorum[0] else [pod]
            is_its_turn = pod is quorum[0] or quorum[0] in covered
            if pod not in covered and is_its_turn and self.fits(name, covered + unit):
                covered += unit
        return covered

    def broken_by(self, claimants, victims, oldest_first):
        own, uids = self.path(claimants[0].namespace), {victim.uid for victim in victims}
        after = [pod for pod in oldest_first if pod.uid not in uids] + claimants
        for victim in (pod for pod in oldest_first if pod.uid in uids):
            theirs = self.path(victim.namespace)
            if theirs == own:
                if victim.priority >= claimants[0].priority:
                    yield f"{victim.name} is no less urgent than {claimants[0].name}"
                continue
            if victim in self.covered(
                [name for name in theirs if name not in own][-1], oldest_first
            ):
                yield f"{victim.name} is within a guarantee"
            if not (self.is_fair or any(self.fits(n, after) for n in own if n not in theirs)):
                yield f"{claimants[0].name} is within no guarantee"


def job_of(pod):
    return pod.name.rsplit("-", 1)[0]


def witness(rules, faults):
    class Witness(Plugin):
        """It sees each pod take its room, and each plan that is carried out."""

        def __init__(self):
            self.real, self.places, self.before, places = {}, {}, {}, count()

            def note(old, new):
                if new:
                    self.real[new.pod.uid] = new.pod
                    self.places.setdefault(new.pod.uid, next(places))
                else:
                    del self.real[old.pod.uid], self.places[old.pod.uid]

            self.handle.ledger.subscribe(note)

        @hookimpl
        def reserve(self):
            for name, limit in rules.limits.items():
                if rules.use(name, self.real.values())[GPU] > limit:
                    faults.append(f"{name} is over its limit")

        @hookimpl
        def review_preemption(self, pod):
            staying = (each for each in self.real.values() if not each.terminating)
            self.before[job_of(pod)] = sorted(
                staying, key=lambda each: (each.started_at or inf, self.places[each.uid])
            )

        @hookimpl
        def post_preemption(self, pod, plan):
            claimants = [nominee for nominee, _ in plan.nominations]
            faults.extend(rules.broken_by(claimants, plan.victims, self.before[job_of(pod)]))

    return Witness


def random_job(random, name, rules, racked):
    pick = random.choice
    least, spare, within = pick([1, 1, 2, 3]), pick([0, 0, 1, 2]), pick([None, "rack"])
    spec = {
        "size": {GPU: pick([1, 1, 2, 2, 3, 4]), "cpu": pick([8, 8, 64])},
        "queue": name[0],
        "priority": pick([0, 0, 5, 9]),
        "hours": pick([None, 50, 99]),
    }
    rules.quorums[name] = least
    if least + spare == 1:
        return pods(name, 1, **spec)
    racked += [name] if within else []
    return gang(name, least + spare, least=least, within=within, **spec)


async def play(random):
    rules, faults, racked = Rules(random), [], []
    backfills = random.random() < 0.3
    h = Shared(
        nodes(4, 4, 4, 4, rack=2),
        *rules.queues(random),
        plugins=(*BOTH[: 2 + backfills], witness(rules, faults)),
        config={"profiles": [{"plugins": {"multiPoint": PLUGINS}}]},
        reclaimForFairness=rules.is_fair,
    )
    h.cluster.termination_seconds = random.choice([0, 10])
    for number in range(12):
        if random.random() < 0.15 and h.running():
            await h.end(random.choice(sorted(h.running())).rsplit("-", 1)[0] + "-")
        members = random_job(random, f"{random.choice(LEAVES)}-{number}", rules, racked)
        for member in members:
            # These are replaced while the other victims are still leaving.
            if random.random() < 0.3:
                member["spec"]["terminationGracePeriodSeconds"] = 0
        await h.run(*members)
        assert not faults
        for name, least in rules.quorums.items():
            seats = list(h.running(f"{name}-").values())
            assert not 0 < len(seats) < least
            assert name not in racked or len({int(node[1]) // 2 for node in seats}) <= 1

    # At rest: time changes nothing, and a new scheduler finds nothing that this one missed.
    await h.run(seconds=400)
    rest = h.running(), list(h.evicted)
    await h.run(seconds=900)
    if not backfills:
        await h.restart()
        await h.run()
    assert (h.running(), h.evicted, faults) == (*rest, [])
