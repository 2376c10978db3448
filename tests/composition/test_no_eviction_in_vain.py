"""On a still cluster, whenever anyone is evicted for a group, that group starts."""

import asyncio
from typing import NamedTuple

from hypothesis import given, settings
from hypothesis import strategies as st

from moorage.offline.controllers.pod_claims import ClaimController
from plugins.builtin.tests.volumes.builders import ZONE, make
from plugins.gang.tests.racks import HOST, preferred, required, slices
from plugins.reservation.tests.support import is_pause_pod
from tests.composition.worlds import (
    SEEDED,
    Shape,
    World,
    prepare,
    restart,
    some_features,
    some_shape,
    some_world,
)

GANG = "scheduling.moorage.dev/gang"
LEAVING_SECONDS = 20


class Case(NamedTuple):
    """`roles` has, for each resident, the running gang that it is in or the budget that it has."""

    world: World
    roles: list[str]
    disruptions_allowed: int
    members: list[Shape]
    quorum: int
    one_leaves_early: bool
    restarts: bool


def some_case(random):
    features = some_features(random)
    world = some_world(random, features, residents_per_node=[2, 3, 4])
    kinds = [some_shape(random, features, (5, 5, 9, 2), 90) for _ in range(random.randint(1, 3))]
    members = [random.choice(kinds) for _ in range(random.randint(2, 4))]
    return Case(
        world,
        roles=[random.choice(["", "", "gang 1", "gang 2", "budget"]) for _ in world.residents],
        disruptions_allowed=random.randrange(2),
        members=members,
        quorum=max(2, len(members) - random.choice([0, 0, 1])),
        one_leaves_early=random.choice([False, True]),
        restarts=random.choice([False, True]),
    )


def in_gang(name, size):
    return {GANG: name, f"{GANG}-min-members": str(size)}


async def give_roles(harness, case):
    roles = {f"r{n}": role for n, role in enumerate(case.roles) if f"r{n}" in harness.bindings}
    for name, role in roles.items():
        pod = harness.cluster.find("Pod", name, "default")
        metadata = pod["metadata"]
        if role == "budget":
            metadata["labels"] = metadata.get("labels", {}) | {"budget": ""}
        elif role:
            metadata["annotations"] |= in_gang(role[-1], [*roles.values()].count(role))
        harness.cluster.apply(pod)
    spec = {"selector": {"matchLabels": {"budget": ""}}}
    status = {"disruptionsAllowed": case.disruptions_allowed}
    budget = make("PodDisruptionBudget", "b", "policy/v1", {"namespace": "default"})
    await harness.submit(budget | {"spec": spec, "status": status})


def leaving(harness):
    pods = [pod for pod in harness.cluster.objects("Pod") if not is_pause_pod(pod)]
    return [pod for pod in pods if "deletionTimestamp" in pod["metadata"]]


async def check(case, wish=None):
    """Returns whether anyone was evicted."""
    harness = await case.world.start()
    await give_roles(harness, case)
    ClaimController(harness.cluster)
    harness.cluster.termination_seconds = LEAVING_SECONDS
    annotations = in_gang("new", case.quorum) | (wish or {})
    members = {f"m{number}": shape for number, shape in enumerate(case.members)}
    await harness.submit(
        *[prepare(harness, s, name, annotations=annotations) for name, s in members.items()]
    )

    def running():
        return len(members.keys() & harness.bindings.keys())

    # A plugin that raises would evict nobody, and so pass.
    assert "SchedulerError" not in str(harness.cluster.objects("Pod"))
    victims = leaving(harness)
    if running() or not victims:
        assert running() == 0 or running() >= case.quorum
        return False
    await harness.advance(LEAVING_SECONDS / 4)
    if case.one_leaves_early:
        await harness.delete(victims.pop())
    if case.restarts:
        await restart(harness)
        ClaimController(harness.cluster)
    await harness.advance(LEAVING_SECONDS / 2)
    assert running() or leaving(harness) == victims, "a second round of victims"
    await harness.advance(LEAVING_SECONDS / 4)
    assert running() >= case.quorum, [harness.message(name) for name in members]
    return True


@settings(SEEDED, max_examples=160)
@given(st.randoms(use_true_random=True).map(some_case))
def test_group_starts_as_soon_as_its_victims_have_left(case):
    asyncio.run(check(case))


@settings(SEEDED, max_examples=30)
@given(
    st.randoms(use_true_random=True).map(some_case),
    st.sampled_from([required(ZONE), preferred(HOST), required(ZONE) | slices(1, HOST)]),
)
def test_and_so_does_one_with_a_topology(case, wish):
    asyncio.run(check(case, wish))
