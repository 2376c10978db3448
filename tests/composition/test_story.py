"""A gang of NUMA-exclusive pods consumes a Reservation."""

import itertools
import json
import re
from collections import Counter
from pathlib import Path

import pytest
from click.testing import CliRunner

from moorage import Status
from moorage.testing import make_pod
from moorage_cli.main import main
from plugins.numa.tests.topologies import binding, exclusive, guaranteed, nrt
from plugins.reservation.tests.support import (
    OWNED,
    cpus,
    either_way,
    pause_pods,
    reservation,
    started,
    status,
    task,
    took,
)
from tests.composition.scene import (
    PLUGINS,
    block,
    gang,
    scene,
    zone_of,
    zone_reservation,
    zones_of_holds,
)

STORY = Path(__file__).parents[2] / "config/examples/gpu-story"


def last_member(pod):
    return pod.name == "g-2"


def zones_taken(h):
    """By the hold that it took, each bound member's zone."""
    return {took(h, name): zone_of(h.cluster.find("Pod", name, "default")) for name in h.bindings}


async def free_zones(h):
    """How many exclusive strangers can start now. They are deleted again."""
    probes = [exclusive(f"probe-{number}", 1) for number in range(5)]
    await h.submit(*probes)
    count = sum(name.startswith("probe") for name in h.bindings)
    await h.delete(*probes)
    return count


@either_way
@pytest.mark.parametrize("plugins", list(itertools.permutations(PLUGINS)), ids="-".join)
async def test_each_member_gets_a_hold_and_its_zone_in_any_plugin_order(plugins, hold_with):
    h = scene(plugins=plugins)
    await h.submit(zone_reservation(3, holdWith=hold_with))
    held = zones_of_holds(status(h))
    assert (len(set(held.values())), await free_zones(h)) == (3, 1)

    await h.submit(*gang("g", 3))
    assert (zones_taken(h), status(h)["phase"]) == (held, "Succeeded")
    assert (pause_pods(h), await free_zones(h)) == ([], 1)


@either_way
@pytest.mark.parametrize("cpu", [1, 2, 4])
@pytest.mark.parametrize("requires", [None, "r"])
async def test_a_gang_that_arrives_with_its_reservation_fills_the_cluster(hold_with, cpu, requires):
    h = scene()
    await h.submit(
        *gang("g", 4, cpu=cpu, requires=requires), zone_reservation(4, holdWith=hold_with)
    )
    assert (zones_taken(h), status(h)["phase"]) == (zones_of_holds(status(h)), "Succeeded")


@either_way
@pytest.mark.parametrize("point", ["reserve", "permit"])
@pytest.mark.parametrize("result", [Status.error("broken"), Status.unschedulable("not now")])
async def test_when_one_member_fails_every_zone_hold_and_slot_returns(hold_with, point, result):
    h = scene()
    await h.submit(zone_reservation(3, holdWith=hold_with))
    before = status(h), cpus(h), set(h.handle.ledger)
    block(h, point, result, last_member)
    await h.submit(*gang("g", 3, cpu=1))
    await h.advance(5)
    assert (h.bindings, len(h.handle.waiting_pods)) == ({}, 0)
    assert (status(h), cpus(h), set(h.handle.ledger)) == before
    assert await free_zones(h) == 1

    block(h, None)
    await h.advance(330)
    assert zones_taken(h) == zones_of_holds(before[0])


@either_way
async def test_when_the_hold_expires_during_permit_everything_returns(hold_with):
    h = scene()
    await h.submit(zone_reservation(3, holdWith=hold_with, ttl="10s"))
    block(h, "permit", Status.wait(600), lambda pod: pod.name.startswith("g-"))
    await h.submit(*gang("g", 3, requires="r"))
    assert (len(h.handle.waiting_pods), await free_zones(h)) == (3, 1)

    await h.advance(10)
    assert (h.bindings, status(h)["phase"], pause_pods(h)) == ({}, "Failed", [])
    assert (len(h.handle.waiting_pods), len(h.handle.ledger), await free_zones(h)) == (0, 0, 4)


@either_way
async def test_a_member_whose_bind_fails_retries_without_a_new_quorum(hold_with):
    h = scene()
    await h.submit(zone_reservation(4, holdWith=hold_with), exclusive("stranger", 1))
    held = zones_of_holds(status(h))
    h.cluster.fail_next_bind()
    await h.submit(*gang("g", 4))
    assert (len(h.bindings), status(h)["held"], "stranger" in h.bindings) == (3, 1, False)

    await h.advance(1)
    assert (zones_taken(h), status(h)["phase"]) == (held, "Succeeded")


@either_way
async def test_a_restart_during_permit_keeps_every_hold_in_its_zone(hold_with):
    h = scene()
    await h.submit(zone_reservation(3, holdWith=hold_with))
    held = zones_of_holds(status(h))
    block(h, "permit", Status.wait(600))
    await h.submit(*gang("g", 3))
    await h.restart()
    assert (zones_taken(h), await free_zones(h)) == (held, 1)


@either_way
async def test_a_gang_larger_than_its_reservation_preempts_for_the_rest_alone(hold_with):
    h = scene()
    await h.submit(zone_reservation(2, cpu=4, holdWith=hold_with))
    await h.submit(*[make_pod(f"low-{number}", cpu=4) for number in range(2)])
    members = gang("g", 3, cpu=4)
    for member in members:
        member["spec"]["priority"] = 10
    await h.submit(*members)
    await h.advance(60)
    assert Counter(name.split("-")[0] for name in h.bindings) == {"g": 3, "low": 1}
    assert status(h)["phase"] == "Succeeded"


@either_way
@pytest.mark.parametrize("policy", ["Aligned", "Restricted"])
@pytest.mark.parametrize(("size", "bound"), [(4, 4), (5, 0)])
async def test_a_gang_is_planned_on_what_is_left_of_a_reusable_hold(hold_with, policy, size, bound):
    h = scene(servers=1)
    pod = binding("template", 1, 1, 1, 1)
    template = {"metadata": pod["metadata"], "spec": pod["spec"]}
    spec = {"allocateOnce": False, "allocatePolicy": policy, "holdWith": hold_with}
    await h.submit(reservation({"template": template}, **spec))
    arrivals = []
    h.handle.ledger.subscribe(lambda old, new: new and new.assumed and arrivals.append(new))
    members = [member["metadata"] for member in gang("g", size, requires="r")]
    notes = [{k: v for k, v in m["annotations"].items() if "moorage" in k} for m in members]
    await h.submit(
        *[binding(f"g-{n}", 1, labels=OWNED, annotations=each) for n, each in enumerate(notes)]
    )
    assert (len(h.bindings), len(arrivals)) == (bound, bound)
    assert zones_taken(h).items() <= zones_of_holds(status(h)).items()


async def test_a_pause_pod_gets_its_zone_back_while_a_neighbour_still_waits():
    h = scene(servers=1)
    await h.submit(zone_reservation(2, holdWith="Pod"))
    block(h, "permit", Status.wait(600), lambda pod: pod.name in "ab")
    owners = [exclusive(name, 2, labels=OWNED) for name in "ab"]
    await h.submit(*owners)
    await h.delete(owners[0])
    assert (len(h.handle.waiting_pods), await free_zones(h)) == (1, 0)


async def test_a_template_copied_from_a_gang_does_not_join_it():
    h = scene()
    members, held = gang("g", 3), zone_reservation(2)
    held["spec"]["tasks"][0]["template"]["metadata"] = members[0]["metadata"]
    await h.submit(held, members[0])
    assert (status(h)["phase"], h.bindings) == ("Available", {})


async def test_a_reusable_hold_keeps_what_is_left_of_its_zone():
    h = scene(servers=1)
    pod = binding("template", 4)
    template = {"metadata": pod["metadata"], "spec": pod["spec"]}
    await h.submit(reservation({"template": template}, allocateOnce=False))
    await h.submit(binding("a", 1, labels=OWNED), binding("filler", 3), binding("stranger", 1))
    (held,) = zones_of_holds(status(h)).values()
    zones = {name: zone_of(h.cluster.find("Pod", name, "default")) for name in h.bindings}
    assert [name for name, zone in zones.items() if zone == held] == ["a"]


@either_way
@pytest.mark.parametrize("cpu", [1, 2])
async def test_an_exclusive_hold_keeps_its_zone_under_an_ordinary_consumer(cpu, hold_with):
    h = scene(servers=1)
    await h.submit(zone_reservation(1, allocateOnce=False, holdWith=hold_with))
    await h.submit(make_pod("owner", cpu=cpu, memory="1Gi", labels=OWNED))
    # The other zone is kept for the owner, which is not bound to any.
    assert (bool(took(h)), await free_zones(h)) == (True, 0)


@either_way
async def test_on_a_kubelet_node_a_guaranteed_hold_keeps_its_zone(hold_with):
    template = task(containers=guaranteed("template", 3)["spec"]["containers"], replicas=2)
    held = reservation(template, holdWith=hold_with)
    node = scene(servers=1).cluster.objects("Node")
    h = await started(nrt(4, 4), held, nodes=node, plugins=PLUGINS[:2])
    await h.submit(guaranteed("stranger", 2))
    assert "cannot align container" in h.message("stranger")
    await h.submit(guaranteed("a", 3, labels=OWNED), guaranteed("b", 3, labels=OWNED))
    assert set(h.bindings) == {"a", "b"}


def test_the_demo_tells_its_story():
    files = ["-f", str(STORY / "cluster.yaml"), "--config", str(STORY / "profile.yaml")]
    result = CliRunner().invoke(main, ["simulate", *files, "-o", "json"])
    assert result.exit_code == 0, result.output
    outcome = json.loads(result.stdout)

    def team(entry):
        return entry["pod"].removeprefix("default/").split("-")[0]

    placed = Counter((team(entry), entry["node"]) for entry in outcome["bound"])
    assert placed == {("train", "gpu-1"): 2, ("train", "gpu-2"): 2, ("notebook", "gpu-3"): 1}
    assert [team(entry) for entry in outcome["pending"]] == ["sweep"] * 2
    assert all("cannot align container" in entry["message"] for entry in outcome["pending"])


def test_the_demo_shows_each_members_hold_and_zone():
    files = ["-f", str(STORY / "cluster.yaml"), "--config", str(STORY / "profile.yaml")]
    table = CliRunner().invoke(main, ["simulate", *files]).stdout
    places = re.findall(r"train-\d +(gpu-\d) +hold=train-worker-\S+, numa-zones=(\d)", table)
    assert sorted(places) == [("gpu-1", "0"), ("gpu-1", "1"), ("gpu-2", "0"), ("gpu-2", "1")]
