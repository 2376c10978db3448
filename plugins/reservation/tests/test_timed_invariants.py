"""Timed Reservations on a random cluster, judged from the API server's objects alone."""

import asyncio
from math import inf
from random import Random

from hypothesis import given, settings
from hypothesis import strategies as st

from moorage import Kind, Pod, parse_time
from moorage.testing import make_pod
from plugins.reservation.tests.support import (
    MINUTE,
    is_pause_pod,
    nodes,
    owner,
    started,
    task,
    timed,
    warnings,
)

NODES, CPUS = ["n1", "n2", "n3"], 8


def cpus_of(pod):
    return Pod(pod).requests["cpu"] // 1000


def size_of(reservation):
    return cpus_of(reservation["spec"]["tasks"][0]["template"] | {"metadata": {"name": "t"}})


def start_of(reservation):
    return parse_time(reservation["spec"]["startTime"])


class World:
    def __init__(self, harness):
        self.h, self.overcommitted = harness, []
        harness.cluster.runs_bound_pods = True
        self.watch()

    def watch(self):
        """As a kubelet would, after every single write."""

        def check(pod):
            name = pod["spec"].get("nodeName")
            if name and sum(map(cpus_of, self.pods(name))) > CPUS:
                self.overcommitted.append(pod["metadata"]["name"])

        self.h.cluster.follow(Kind("v1", "Pod"), check)

    def pods(self, node):
        pods = self.h.cluster.stored(Kind("v1", "Pod")).values()
        return [pod for pod in pods if pod["spec"].get("nodeName") == node]

    def end_of(self, pod):
        return Pod(pod).declared_end(self.h.clock.now())

    def promises(self, node, *fields):
        """When each hold on the node starts, and its size."""
        return [
            (start_of(reservation), size_of(reservation))
            for reservation in self.h.cluster.objects("Reservation")
            for field in fields
            for hold in reservation["status"].get(field, ())
            if hold["nodeName"] == node and not hold.get("used")
        ]

    def peak(self, node, promises, until=inf):
        """The most that the node will carry from now `until`, if pods end only as declared."""
        pods, now = [pod for pod in self.pods(node) if not is_pause_pod(pod)], self.h.clock.now()
        return max(
            sum(cpus_of(pod) for pod in pods if self.end_of(pod) > moment)
            + sum(size for start, size in promises if start <= moment)
            for moment in {now, *(start for start, _ in promises if now < start < until)}
        )

    async def next_minute(self):
        """Half of it passes for back-offs, and the pods' deadlines fall at its end."""
        await self.h.advance(MINUTE / 2)
        self.check()
        await self.h.advance(MINUTE / 2 - 1)
        now = self.h.clock.now()
        ended = [pod for node in NODES for pod in self.pods(node) if self.end_of(pod) <= now + 1]
        self.h.clock.call_later(0.5, lambda: list(map(self.h.cluster.remove, ended)))
        await self.h.advance(1)

    def check(self):
        h, now = self.h, self.h.clock.now()
        assert (self.overcommitted, "HoldOverrun" in dict(warnings(h))) == ([], False)
        for node in NODES:
            assert self.peak(node, self.promises(node, "holds")) <= CPUS
        for reservation in h.cluster.objects("Reservation"):
            status, start = reservation["status"], start_of(reservation)
            used = status["used"]
            if now < start - int(reservation["spec"]["drainFor"][:-1]) * MINUTE:
                assert (status["holds"], status.get("draining")) == ([], None)
            assert used == (0 if now < start else len(status["holds"]))
        for pod in self.pods(None):
            if not pod["metadata"].get("labels"):
                for node in NODES:
                    peak = self.peak(
                        node, self.promises(node, "holds", "draining"), self.end_of(pod)
                    )
                    assert peak + cpus_of(pod) > CPUS, f"{pod['metadata']['name']} fits on {node}"


def some_pod(name, random):
    minutes = random.choice([None, 1, 2, 3, 5, 8])
    ends = {"activeDeadlineSeconds": minutes * MINUTE} if minutes else {}
    return make_pod(name, cpu=random.randint(1, 6), priority=random.choice([0, 0, 5]), **ends)


async def play(seed):
    random = Random(seed)
    h = await started(nodes=nodes(len(NODES), cpu=CPUS), seed=seed)
    world, placed = World(h), {}
    await h.submit(*(some_pod(f"first{number}", random) for number in range(random.randrange(7))))
    for name in "rst"[: random.randint(1, 3)]:
        replicas, cpu = random.randint(1, 3), random.choice([2, 3, 4, 8])
        spec = {
            "drainFor": f"{random.randint(1, 9)}m",
            "holdWith": random.choice(["Memory", "Pod"]),
        }
        await h.submit(
            timed(task(replicas=replicas, cpu=cpu), name=name, start=random.randint(3, 9), **spec),
            *(owner(f"{name}{number}", cpu=cpu, requires=name) for number in range(replicas)),
        )
    for minute in range(10):
        for number in range(random.randrange(4)):
            await h.submit(some_pod(f"p{minute}-{number}", random))
        running = [pod for pod in world.pods(random.choice(NODES)) if not is_pause_pod(pod)]
        await h.delete(*running[: random.randrange(2)])
        if random.random() < 0.2:
            await h.restart()
            world.watch()
        for reservation in h.cluster.objects("Reservation"):
            held = [hold["nodeName"] for hold in reservation["status"]["holds"]]
            if held:  # No pod that this scheduler binds ever displaces a hold.
                assert held == placed.setdefault(reservation["metadata"]["name"], held)
        await world.next_minute()


@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 2**32))
def test_room_is_free_at_each_start_never_overcommitted_and_never_left_idle(seed):
    asyncio.run(play(seed))
