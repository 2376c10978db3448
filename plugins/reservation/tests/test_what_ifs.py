"""In a what-if, holds shrink and refill as they do in the cluster."""

import pytest

from moorage import Pod
from moorage.testing import make_pod
from plugins.reservation.tests.support import (
    Obstacle,
    either_way,
    hold_at_permit,
    listening,
    nodes,
    owner,
    reservation,
    started,
    task,
)

SHARED = {"allocateOnce": False}
RESTRICTED = SHARED | {"allocatePolicy": "Restricted"}


def required(name, cpu):
    return owner(name, cpu=cpu, requires="r")


def running(h, name):
    return [pod for pod in h.handle.pods.values() if pod.name == name]


@either_way
@pytest.mark.parametrize(
    ("held", "spec", "pods", "fits"),
    [
        pytest.param(
            task(replicas=2, cpu="2"),
            {},
            [required(name, "1") for name in "abc"],
            [True, True, False],
            id="a single-use hold serves one",
        ),
        pytest.param(
            task(cpu="6"),
            {},
            [owner("a", cpu="1"), make_pod("b", cpu="1")],
            [True, False],
            id="and keeps its surplus until that one is bound",
        ),
        pytest.param(
            task(),
            SHARED,
            [required("a", "3"), required("b", "2"), required("c", "1")],
            [True, True, False],
            id="Aligned needs something to be left",
        ),
        pytest.param(
            task(),
            RESTRICTED,
            [required("a", "3"), required("b", "2"), required("c", "1")],
            [True, False, True],
            id="Restricted needs enough to be left",
        ),
        pytest.param(
            task(),
            SHARED,
            [owner("a", cpu="1"), make_pod("b", cpu="3"), make_pod("c", cpu="2")],
            [True, False, True],
            id="strangers get none of what is left",
        ),
    ],
)
async def test_a_what_if_places_what_the_cluster_would(hold_with, held, spec, pods, fits):
    made = reservation(held, holdWith=hold_with, **spec)
    h = await started(made, nodes=nodes(cpu="6"), plugins=[Obstacle])
    await check_both_ways(h, pods, fits)


@pytest.mark.parametrize("cpu", ["1", "4"])
async def test_what_is_left_of_a_hold_keeps_the_ports_that_nobody_took(cpu):
    h = await started(reservation(listening(task(), 80, 443), **SHARED), plugins=[Obstacle])
    pods = [
        listening(owner("a", cpu=cpu), 80),
        listening(make_pod("b"), 443),
        listening(required("c", None), 80),
        listening(required("d", None), 443),
    ]
    await check_both_ways(h, pods, [True, False, False, True])


async def check_both_ways(h, pods, fits):
    before, trial = dict(h.handle.ledger), h.handle.what_if()
    assert [bool(trial.place(Pod(pod))) for pod in pods] == fits
    assert (trial.plan().victims, dict(h.handle.ledger)) == ((), before)

    hold_at_permit(h)
    for pod in pods:
        await h.submit(pod)
    waiting = {pod.name for pod in h.handle.waiting_pods.values()}
    assert [pod["metadata"]["name"] in waiting for pod in pods] == fits


@either_way
@pytest.mark.parametrize("spec", [SHARED, RESTRICTED])
@pytest.mark.parametrize("cpu", ["3", "4"])
async def test_a_removed_consumer_gives_its_room_back_to_the_hold(hold_with, spec, cpu):
    h = await started(reservation(holdWith=hold_with, **spec), owner(cpu=cpu))
    trial = h.handle.what_if()
    trial.remove(running(h, "owner"))
    assert trial.nodes.requested("cpu").tolist() == [4000]
    assert trial.place(Pod(make_pod("stranger", cpu="1"))) is None
    assert trial.place(Pod(required("next", "4"))) == "n1"
    assert [victim.name for victim in trial.plan().victims] == ["owner"]


async def test_the_room_of_a_used_hold_comes_free():
    h = await started(reservation(task(replicas=2, cpu="2")), owner(cpu="2"))
    trial = h.handle.what_if()
    trial.remove(running(h, "owner"))
    assert trial.place(Pod(make_pod("stranger", cpu="2"))) == "n1"


@either_way
async def test_a_hold_returns_whole_when_the_pod_that_was_placed_on_it_is_removed(hold_with):
    h = await started(reservation(holdWith=hold_with))
    trial, first = h.handle.what_if(), Pod(required("a", "4"))
    trial.place(first)
    taken = trial.fork()
    trial.remove([first])
    assert trial.place(Pod(make_pod("stranger", cpu="1"))) is None
    assert [each.place(Pod(required("b", "4"))) for each in (trial, taken)] == ["n1", None]
