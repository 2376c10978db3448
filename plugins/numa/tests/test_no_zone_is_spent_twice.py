"""Random histories against a model of the node, which admits pods as a kubelet does."""

import asyncio

from hypothesis import given, settings
from hypothesis import strategies as st

from plugins.numa.tests.topologies import (
    binding,
    cnr,
    exclusive,
    harness,
    largest_fit,
    nrt,
    set_phase,
)

ZONE_CPUS = (4, 6, 4)
PROFILES = {"profiles": [{"schedulerName": "x"}, {"schedulerName": "y"}]}

actions = st.lists(
    st.one_of(
        st.tuples(st.just("submit"), st.integers(1, 6), st.booleans(), st.sampled_from("xy")),
        st.tuples(st.just("submit"), st.integers(2, 4), st.just(False), st.sampled_from("xy")),
        st.tuples(st.sampled_from(["delete", "start"]), st.integers(0, 9)),
        st.tuples(st.sampled_from(["report", "restart", "fail_bind", "wait"])),
    ),
    min_size=8,
    max_size=24,
)


class World:
    def __init__(self, katalyst):
        self.katalyst = katalyst
        self.pods = {}
        self.admitted = {}  # name: (zone, CPUs)
        self.seen = 0
        self.h = harness(self._report(), config=PROFILES)

    def _free(self):
        free = list(ZONE_CPUS)
        for zone, cpus in self.admitted.values():
            free[zone] -= cpus
        return free

    def _report(self):
        if self.katalyst:
            given = [(self.pods[name][0], *where) for name, where in self.admitted.items()]
            return cnr(*ZONE_CPUS, policy="SingleNUMANodeContainerLevel", given=given)
        return nrt(*zip(ZONE_CPUS, self._free(), strict=True), pods=list(self.admitted))

    def admit_new_pods(self):
        for key, _ in self.h.cluster.bindings[self.seen :]:
            name = key.removeprefix("default/")
            _, cpus, whole = self.pods[name]
            free = self._free()
            fitting = [
                zone
                for zone, size in enumerate(ZONE_CPUS)
                if free[zone] >= cpus and (not whole or free[zone] == size)
            ]
            assert fitting, f"TopologyAffinityError: {name} wants {cpus} of {free}"
            self.admitted[name] = (fitting[0], ZONE_CPUS[fitting[0]] if whole else cpus)
        self.seen = len(self.h.cluster.bindings)

    async def submit(self, cpus, whole, profile):
        name, whole = f"p{len(self.pods):02}", whole and self.katalyst
        pod = (exclusive if whole else binding)(name, cpus, schedulerName=profile)
        self.pods[name] = (pod, cpus, whole)
        await self.h.submit(pod)

    async def delete(self, pick):
        if self.admitted:
            name = list(self.admitted)[pick % len(self.admitted)]
            del self.admitted[name]
            await self.h.delete(self.pods[name][0])

    async def start(self, pick):
        if self.admitted:
            set_phase(self.h, list(self.admitted)[pick % len(self.admitted)])
            await self.h.settle()

    async def report(self):
        await self.h.submit(self._report())

    async def restart(self):
        await self.h.restart()

    async def fail_bind(self):
        self.h.cluster.fail_next_bind()

    async def wait(self):
        await self.h.advance(seconds=11)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.booleans(), actions)
def test_every_bound_pod_is_admitted_and_no_charge_outlives_the_report(katalyst, history):
    async def play():
        world = World(katalyst)
        for action, *arguments in history:
            await getattr(world, action)(*arguments)
            world.admit_new_pods()
        world.h.cluster.apply(world._report())
        probe = lambda name, cpus: binding(name, cpus, schedulerName="x")  # noqa: E731
        assert largest_fit(world.h, probe, limit=6) == max(world._free())

    asyncio.run(play())
