"""Expiry, restarts, overruns and bad input."""

import pytest
import yaml

from moorage.testing import Harness, make_node, make_pod
from plugins.reservation.tests.support import (
    ROOT,
    Obstacle,
    cpus,
    edit,
    either_way,
    foreign,
    held_on,
    hold_at_permit,
    is_pause_pod,
    nodes,
    obstruct,
    owner,
    pause_pods,
    refuse,
    reservation,
    set_phase,
    started,
    status,
    task,
    took,
    warnings,
)

IN_AN_HOUR = "2026-01-01T01:00:00Z"


@pytest.mark.parametrize(
    ("spec", "seconds"),
    [
        pytest.param({"ttl": "90s"}, 90, id="ttl"),
        pytest.param({"expires": IN_AN_HOUR}, 3600, id="expires"),
        pytest.param({"ttl": 0, "expires": IN_AN_HOUR}, 3600, id="ttl 0 leaves expires on"),
        pytest.param({"ttl": "2h", "expires": IN_AN_HOUR}, 3600, id="the earlier counts"),
        pytest.param({"ttl": "90s", "holdWith": "Pod"}, 90, id="with a pause pod"),
    ],
)
async def test_expiry_frees_the_room(spec, seconds):
    h = await started(reservation(**spec), make_pod("stranger", cpu="4"))
    await h.advance(seconds - 1)
    assert h.bindings == {}
    await h.advance(1)
    assert (status(h)["phase"], status(h)["reason"], held_on(h)) == ("Failed", "Expired", [])
    assert (h.bindings, pause_pods(h)) == ({"stranger": "n1"}, [])


@pytest.mark.parametrize("spec", [{}, {"ttl": "0s"}, {"expires": "2026-03-01T00:00:00Z"}])
async def test_there_is_no_default_ttl(spec):
    h = await started(reservation(**spec))
    h.clock.move_to(h.clock.now() + 48 * 3600)
    await h.settle()
    assert status(h)["phase"] == "Available"


async def test_one_that_was_never_placed_expires_too_and_for_good():
    h = await started(reservation(task(cpu="64"), ttl="1m"))
    await h.advance(60)
    await edit(h, ttl="1h", tasks=[task()])
    await h.restart()
    assert (status(h)["phase"], len(h.handle.pods)) == ("Failed", 0)


async def test_a_ttl_can_be_extended():
    h = await started(reservation(ttl="1m"))
    await edit(h, ttl="2m")
    await h.advance(119)
    assert status(h)["phase"] == "Available"
    await h.advance(1)
    assert status(h)["phase"] == "Failed"


async def test_consumers_outlive_their_reservation():
    h = await started(reservation(ttl="1m", allocateOnce=False), owner(cpu="1"))
    await h.advance(60)
    assert (h.bindings, cpus(h)) == ({"owner": "n1"}, {"n1": 1})


@either_way
@pytest.mark.parametrize("ending", ["expiry", "deletion"])
@pytest.mark.parametrize("requires", [None, "r"])
async def test_its_end_rejects_an_owner_that_waits_at_permit(hold_with, ending, requires):
    h = await started(reservation(ttl="1m", holdWith=hold_with), plugins=[Obstacle])
    hold_at_permit(h)
    await h.submit(owner(cpu="1", requires=requires))
    obstruct(h, None)
    await (h.advance(60) if ending == "expiry" else h.delete(reservation()))
    assert (len(h.handle.waiting_pods), took(h), pause_pods(h)) == (0, None, [])
    assert cpus(h) == ({} if requires else {"n1": 1})


async def test_r6_reservations_deleted_as_others_expire_are_all_released():
    all_five = [reservation(task(cpu="1"), name=f"r{n}", ttl="1m") for n in range(5)]
    h = await started(*all_five, nodes=nodes(cpu="5"))

    def delete_two(old, new):
        if new is None:
            h.cluster.remove(all_five[0])
            h.cluster.remove(all_five[2])

    h.handle.ledger.subscribe(delete_two)
    await h.advance(60)
    phases = [stored["status"]["phase"] for stored in h.cluster.objects("Reservation")]
    assert (phases, cpus(h)) == (["Failed"] * 3, {})


async def test_r5_a_stale_status_does_not_undo_what_the_leader_knows():
    h = await started(reservation(task(replicas=2, cpu="2")))
    stale = h.cluster.find("Reservation", "r", "default")
    await h.submit(owner("a", cpu="2"))
    await h.submit(stale, owner("b", cpu="2"), owner("c", cpu="2"))
    assert (set(h.bindings), status(h)["used"], cpus(h)) == ({"a", "b"}, 2, {"n1": 4})


async def test_r5_no_status_that_is_written_is_half_done():
    h = await started(nodes=nodes(3))
    seen, update = [], h.cluster.update

    async def record(kind, obj, **options):
        seen.append(obj["status"])
        return await update(kind, obj, **options)

    h.cluster.update = record
    await h.submit(reservation(task(replicas=3)), *[owner(f"o{n}") for n in range(3)])
    assert seen[-1]["phase"] == "Succeeded"
    for written in seen:
        placed = 0 if written["phase"] == "Pending" else 3
        assert written["held"] + written["used"] == len(written["holds"]) == placed


@either_way
async def test_a_restart_keeps_each_hold_on_its_node(hold_with):
    h = await started(reservation(task(replicas=2), holdWith=hold_with), nodes=nodes(2))
    await h.submit(
        owner("first"), make_pod("stranger", cpu="4", priority=9, nodeSelector={"a": "b"})
    )
    before, pods = status(h), pause_pods(h)
    h.cluster.apply(make_node("roomy", cpu="64"))
    await h.restart()
    assert (status(h), pause_pods(h), cpus(h)) == (before, pods, {"n1": 4, "n2": 4})

    await h.submit(owner("second"))
    assert sorted(h.bindings.values()) == ["n1", "n2"]


@pytest.mark.parametrize("phase", ["Running", "Succeeded"])
async def test_a_hold_is_not_used_twice_if_the_scheduler_died_before_saying_so(phase):
    h = await started(reservation())
    mend = refuse(h, "update", "Reservation")
    await h.submit(owner(cpu="1"))
    await set_phase(h, "owner", phase)
    assert status(h)["phase"] == "Available"
    mend()
    await h.restart()
    assert (status(h)["phase"], status(h)["used"]) == ("Succeeded", 1)


@either_way
async def test_what_happened_during_downtime_is_worked_out_at_start(hold_with):
    shared = reservation(allocateOnce=False, holdWith=hold_with)
    moved = reservation(task(nodes=["n2"]), name="moved", owners=[], holdWith=hold_with)
    brief = reservation(task(nodes=["n3"]), name="brief", owners=[], ttl="1m", holdWith=hold_with)
    h = await started(shared, nodes=nodes())
    await h.submit(owner("a", cpu="1"), owner("b", cpu="2"), *nodes(4), moved, brief)
    h.cluster.disconnect()
    h.cluster.remove(owner("b"))
    h.cluster.remove(make_node("n2"))
    h.cluster.apply(make_node("n3", cpu="4", unschedulable=True))
    await h.restart()
    await h.advance(60)
    assert [pod["name"] for pod in status(h)["holds"][0]["consumers"]] == ["a"]
    assert (cpus(h), held_on(h, "moved")) == ({"n1": 4, "n4": 4}, ["n4"])


def test_a_stored_status_holds_room_in_a_process_that_does_not_lead():
    """The status is as the first release wrote it, plus fields from some later one."""
    stored = reservation(task(replicas=2))
    stored["metadata"]["uid"] = "6f1c"
    hold = {
        "name": "r-main-0-f067f7cb",
        "task": "main",
        "index": 0,
        "nodeName": "n1",
        "templateHash": "306eea1dd33a11a8",
        "allocatable": {"cpu": "4"},
        "novelty": 1,
    }
    used = {"task": "main", "index": 1, "nodeName": "n2", "used": True}
    stored["status"] = {"phase": "Available", "holds": [hold, used], "novelty": {}}
    h = Harness("Reservation", nodes=nodes(2), objects=[stored])
    assert list(h.explain(make_pod(cpu="4")).feasible) == ["n2"]
    assert list(h.explain(owner(requires="r")).feasible) == ["n1"]


async def test_hold_names_and_template_hashes_never_change():
    """Either would make a new release lose or move the holds that an old one stored."""
    template = {"spec": {"containers": [{"resources": {"requests": {"cpu": "1"}}}]}}
    stored = reservation({"name": "main", "template": template})
    stored["metadata"]["uid"] = "6f1c"
    (hold,) = status(await started(stored))["holds"]
    assert (hold["name"], hold["templateHash"]) == ("r-main-0-f067f7cb", "bcf06ba9bdb537d8")


async def test_what_the_first_release_stored_opens_whole():
    objects = list(yaml.safe_load_all((ROOT / "tests/data/first-release.yaml").read_text()))
    h = await started(*objects, nodes=[])
    stored = {obj["metadata"]["name"]: obj for obj in objects}
    for name in ("once", "shared", "paused", "used", "expired"):
        assert status(h, name) == stored[name]["status"]
    assert (status(h, "huge")["reason"], sum(cpus(h).values())) == ("Unschedulable", 8)
    uids = [pod["metadata"]["uid"] for pod in pause_pods(h)]
    assert uids == [obj["metadata"]["uid"] for obj in objects if is_pause_pod(obj)]

    for name, cpu in {"once": "2", "shared": "2", "paused": "1"}.items():
        await h.submit(owner(name, cpu=cpu, labels={"job": name}, requires=name))
        assert took(h, name) in [hold["name"] for hold in stored[name]["status"]["holds"]]
    assert (status(h, "once")["phase"], pause_pods(h)) == ("Succeeded", [])


async def test_an_overrun_is_reported_until_it_ends():
    h = await started(reservation(task(cpu="3")), foreign("harmless", cpu="1"))
    assert warnings(h) == []

    await h.submit(foreign(cpu="2"))
    note = "held room was overrun by pods that this scheduler did not place, on n1"
    assert warnings(h) == [("HoldOverrun", note)]
    assert (status(h)["holds"][0]["overrun"], status(h)["conditions"][1]["status"]) == (
        True,
        "True",
    )
    await h.submit(owner(cpu="3"))
    assert h.bindings == {}

    await h.delete(foreign())
    assert (h.bindings, status(h)["conditions"][1]["status"]) == ({"owner": "n1"}, "False")


def with_spec(**fields):
    broken = task()
    broken["template"]["spec"] |= fields
    return {"tasks": [broken]}


@pytest.mark.parametrize(
    ("spec", "problem"),
    [
        ({"tasks": []}, "spec.tasks: 0 replicas in all; ask for 1 to 2000"),
        ({"tasks": [task(replicas=10**9)]}, "spec.tasks: 1000000000 replicas in all"),
        ({"tasks": [task(replicas=-1)]}, "spec.tasks[0].replicas: Expected `int` >= 0"),
        ({"tasks": [task(), task()]}, "spec.tasks: two tasks have one name"),
        ({"tasks": [task("../x")]}, "spec.tasks[0].name: use up to 63"),
        ({"tasks": "many"}, "spec.tasks: Expected `array`"),
        ({"tasks": [task(cpu="lots")]}, "spec.tasks[0].template: spec.containers[0].resources."),
        ({"minAvailable": 2}, "spec.minAvailable: 2 is more than the 1 replicas"),
        ({"ttl": "1 day"}, "spec.ttl: '1 day' is not a duration"),
        ({"ttl": "-1h"}, "spec.ttl: -1h is out of range"),
        ({"expires": "soon"}, "spec.expires: 'soon' is not a time"),
        ({"holdWith": "Glue"}, "spec.holdWith: Invalid enum value 'Glue'"),
        ({"owners": [{"labelselector": {}}]}, "spec.owners[0]: Object contains unknown field"),
        (
            {"owners": [{"labelSelector": {"matchExpressions": [{"key": "a", "operator": "Is"}]}}]},
            "spec.owners[0].labelSelector.matchExpressions[0].operator: Invalid enum value 'Is'",
        ),
        (with_spec(containers=[]), "spec.tasks[0].template.spec.containers: is required"),
        (with_spec(tolerations=["x"]), "spec.tasks[0].template.spec.tolerations[0]: must be a"),
        (with_spec(overhead={"cpu": "x"}), "spec.tasks[0].template: 'x' is not a quantity"),
        (with_spec(resourceClaims=[{"name": "a"}]), "spec.tasks[0].template: spec.resourceClaims"),
    ],
)
async def test_a_malformed_reservation_affects_only_the_pods_that_require_it(spec, problem):
    good = reservation(task(cpu="1"), name="good", owners=[])
    h = await started(reservation(**spec), good, owner("free", cpu="1"), owner(requires="r"))
    ((reason, note),) = warnings(h)
    assert (reason, note[: len(problem)]) == ("Invalid", problem)
    assert (status(h)["phase"], status(h)["message"]) == ("Pending", note)
    assert f'reservation "r" is invalid: {problem}' in h.message("owner")
    assert (h.bindings, held_on(h, "good")) == ({"free": "n1"}, ["n1"])


def preferring(**term):
    terms = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, **term}]}
    return {"affinity": {"nodeAffinity": terms}}


@pytest.mark.parametrize(
    "slip",
    [
        {"tolerations": [{"operator": "Exists", "tolerationSeconds": "300"}]},
        {"hostUsers": "no", "team": "a"},
        {"containers": [{"ports": [{"containerPort": 0, "protocol": None}]}]},
        {"volumes": [{"name": "", "emptyDir": {}}]},
        preferring(),
        preferring(preference={"matchFields": [{"key": "x", "operator": "In", "values": ["y"]}]}),
    ],
)
async def test_a_slip_that_does_not_bear_on_the_hold_leaves_it_valid(slip):
    h = await started(reservation(**with_spec(**slip)), nodes=nodes(2))
    assert len(held_on(h)) == 1


@either_way
async def test_a_bad_edit_loses_no_room(hold_with):
    h = await started(reservation(holdWith=hold_with), make_pod("stranger", cpu="4"))
    pods = pause_pods(h)
    await edit(h, tasks=[task(cpu="lots")])
    await h.restart()
    assert (status(h)["reason"], held_on(h), pause_pods(h), h.bindings) == (
        "Invalid",
        ["n1"],
        pods,
        {},
    )

    await edit(h, tasks=[task()])
    await h.submit(owner())
    assert h.bindings == {"owner": "n1"}


async def test_an_unreadable_status_is_named():
    h = await started(reservation() | {"status": {"holds": [{"task": 1}]}}, owner(requires="r"))
    assert [reason for reason, _ in warnings(h)] == ["Malformed"]
    assert 'reservation "r" is invalid: status: Expected `str`' in h.message("owner")


async def test_a_standby_follows_the_status_and_leads_from_it():
    leader = await started(reservation(task(nodes=["n1"])), nodes=nodes(2))
    standby = Harness("Reservation", nodes=nodes(2), objects=leader.cluster.objects("Reservation"))
    assert cpus(standby) == {"n1": 4}

    await leader.delete(make_node("n1"))
    standby.cluster.apply(leader.cluster.find("Reservation", "r", "default"))
    assert cpus(standby) == {"n2": 4}
    await standby.submit(owner())
    assert standby.bindings == {"owner": "n2"}
