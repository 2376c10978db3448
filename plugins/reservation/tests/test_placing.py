"""Phase one: finding and keeping room."""

import pytest

from moorage import Code, Status
from moorage.testing import Harness, make_node, make_pod
from plugins.reservation.tests.support import (
    Obstacle,
    cpus,
    edit,
    foreign,
    held_on,
    nodes,
    obstruct,
    owner,
    refuse,
    reservation,
    started,
    status,
    task,
    took,
    warnings,
)


async def test_r9_a_hold_takes_room_without_a_binding_or_a_pod():
    h = await started(reservation())
    assert (status(h)["phase"], held_on(h), cpus(h)) == ("Available", ["n1"], {"n1": 4})
    assert h.cluster.bindings == h.cluster.objects("Pod") == []

    await h.submit(make_pod("stranger", cpu="1"))
    assert h.message("stranger").startswith("0/1 nodes are available: 1 Insufficient cpu.")


async def test_r10_the_whole_status():
    h = await started(reservation(ttl="1h"))
    hold = status(h)["holds"][0]
    since = "2026-01-01T00:00:00Z"
    why = {"reason": "AllPlaced", "message": "1 of 1 replicas are placed"}
    assert status(h) == {
        "phase": "Available",
        **why,
        "observedGeneration": 1,
        "replicas": 1,
        "held": 1,
        "used": 0,
        "expiresAt": "2026-01-01T01:00:00Z",
        "holds": [
            {
                "name": hold["name"],
                "task": "main",
                "index": 0,
                "nodeName": "n1",
                "templateHash": hold["templateHash"],
                "allocatable": {"cpu": "4"},
            }
        ],
        "conditions": [
            {"type": "Available", "status": "True", "lastTransitionTime": since, **why},
            {
                "type": "Overrun",
                "status": "False",
                "reason": "Intact",
                "message": "",
                "lastTransitionTime": since,
            },
        ],
    }


async def test_a_reservation_at_rest_is_not_written_again():
    h = await started(reservation(), reservation(task(replicas=2, cpu="3"), name="big"))
    before = h.cluster.objects("Reservation")
    await h.advance(seconds=600)
    await h.restart()
    assert h.cluster.objects("Reservation")[0] == before[0]
    assert len(status(h, "big")["conditions"]) == 2


async def test_it_goes_ahead_of_the_pods_that_are_listed_with_it():
    h = await started(make_pod("stranger", cpu="4"), reservation())
    assert (held_on(h), h.bindings) == (["n1"], {})


async def test_too_few_nodes_hold_nothing_until_another_comes():
    h = await started(reservation(task(replicas=3)), nodes=nodes(2))
    assert (status(h)["phase"], status(h)["reason"], cpus(h)) == ("Pending", "Unschedulable", {})
    assert status(h)["message"].startswith(
        '3 of 3 replicas must be placed at once; task "main": '
        "0/2 nodes are available: 2 Insufficient cpu."
    )
    assert [reason for reason, _ in warnings(h)] == ["Unschedulable"]

    await h.submit(make_node("n3", cpu="4"))
    assert held_on(h) == ["n1", "n2", "n3"]


async def test_one_that_cannot_fit_neither_spins_nor_blocks_pods():
    h = await started(reservation(task(replicas=3)), nodes=nodes(2))
    arrivals = []
    h.handle.ledger.subscribe(lambda old, new: new and arrivals.append(new))
    await h.advance(seconds=300)
    assert len(arrivals) <= 2 * 20

    await h.submit(make_pod("a", cpu="4"), make_pod("b", cpu="4"))
    assert len(h.bindings) == 2


async def test_it_is_placed_as_soon_as_a_pod_leaves():
    h = await started(foreign(), reservation(task(replicas=2)), nodes=nodes(2))
    await h.advance(seconds=100)
    await h.delete(foreign())
    assert held_on(h) == ["n1", "n2"]


async def test_two_that_compete_do_not_deadlock():
    both = [reservation(task(replicas=3), name=name) for name in "ab"]
    h = await started(*both, nodes=nodes(4))
    assert (len(held_on(h, "a")), held_on(h, "b"), len(cpus(h))) == (3, [], 3)
    await h.delete(both[0])
    assert len(held_on(h, "b")) == 3


async def test_replicas_above_min_available_are_placed_when_they_can_be():
    h = await started(reservation(task(replicas=3), minAvailable=2), nodes=nodes(2))
    assert (status(h)["phase"], status(h)["reason"]) == ("Available", "PartlyPlaced")
    await h.submit(make_node("n3", cpu="4"))
    assert (status(h)["reason"], held_on(h)) == ("AllPlaced", ["n1", "n2", "n3"])


async def test_min_available_may_be_met_without_the_first_task():
    tasks = task("huge", cpu="64"), task("small", 2, cpu="2")
    h = await started(reservation(*tasks, minAvailable=2))
    assert held_on(h) == ["n1", "n1"]


@pytest.mark.parametrize(
    ("preferred", "replicas", "want"),
    [
        pytest.param(["n2", "n1"], 1, ["n2"], id="the first wins over a better score"),
        pytest.param(["gone", "small", "n2"], 1, ["n2"], id="those that do not fit are passed"),
        pytest.param(["n2", "n1"], 2, ["n1", "n2"], id="a full one gives way to the next"),
        pytest.param(["gone"], 1, ["roomy"], id="with none, scores decide"),
    ],
)
async def test_reservation_node_names(preferred, replicas, want):
    cluster = [*nodes(2), make_node("small", cpu="1"), make_node("roomy", cpu="64")]
    h = await started(reservation(task(replicas=replicas, nodes=preferred)), nodes=cluster)
    assert held_on(h) == want


@pytest.mark.parametrize(("pinned", "want"), [("n1", ["n1"]), ("small", [])])
async def test_a_templates_node_name_pins_the_hold_but_filters_still_run(pinned, want):
    cluster = [*nodes(), make_node("small", cpu="1"), make_node("roomy", cpu="64")]
    h = await started(reservation(task(node=pinned)), nodes=cluster)
    assert held_on(h) == want


async def test_replicas_obey_their_templates_anti_affinity():
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"a": "b"}}}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    spread = task(replicas=2, cpu="1", nodes=["n1"], labels={"a": "b"}, affinity=apart)
    h = await started(reservation(spread), nodes=nodes(2))
    assert held_on(h) == ["n1", "n2"]


async def test_a_template_gets_a_pods_defaults_even_from_a_class_that_comes_later():
    limited = task(cpu=None, runtimeClassName="kata", schedulingGates=[{"name": "wait"}])
    limited["template"]["spec"]["containers"][0]["resources"] = {"limits": {"cpu": 2}}
    h = await started(reservation(limited))
    assert status(h)["reason"] == "Invalid"
    assert "no RuntimeClass with name kata was found" in status(h)["message"]

    kata = {
        "apiVersion": "node.k8s.io/v1",
        "kind": "RuntimeClass",
        "metadata": {"name": "kata"},
        "handler": "kata",
        "overhead": {"podFixed": {"cpu": "500m"}},
    }
    await h.submit(kata)
    assert cpus(h) == {"n1": 2.5}

    await h.delete(kata)
    await h.restart()
    assert (status(h)["phase"], cpus(h)) == ("Available", {"n1": 2.5})


async def test_it_never_evicts_whatever_its_priority():
    h = await started(foreign(), reservation(task(priorityClassName="system-node-critical")))
    await h.advance(seconds=60)
    assert held_on(h) == []
    assert h.cluster.find("Pod", "foreign", "default")


@pytest.mark.parametrize("result", [Status.error("broken"), Status.unschedulable("not now")])
@pytest.mark.parametrize("point", ["reserve", "permit", "pre_bind"])
@pytest.mark.parametrize("failing", ["first", "last"])
async def test_r1_a_failure_at_any_step_reverts_all_and_a_retry_succeeds(point, result, failing):
    h = await started(nodes=nodes(3), plugins=[Obstacle])
    obstruct(h, point, result, lambda pod: f"-{failing}-" in pod.name)
    await h.submit(reservation(task("first"), task("middle"), task("last")))
    assert (status(h)["phase"], held_on(h), cpus(h)) == ("Pending", [], {})
    await h.advance(seconds=20)
    assert (status(h)["phase"], held_on(h), cpus(h)) == ("Pending", [], {})

    obstruct(h, None)
    # An error is retried. A rejection waits for its plugin's trigger, or for five minutes.
    await h.advance(seconds=31 if result.code is Code.ERROR else 330)
    assert (status(h)["phase"], held_on(h)) == ("Available", ["n1", "n2", "n3"])


async def test_the_others_make_do_without_a_replica_that_keeps_failing():
    h = await started(nodes=nodes(3), plugins=[Obstacle])
    obstruct(h, "pre_bind", applies=lambda pod: "-first-" in pod.name)
    await h.submit(reservation(task("first"), task("rest", 2), minAvailable=2))
    await h.advance(seconds=20)
    assert (status(h)["reason"], len(held_on(h))) == ("PartlyPlaced", 2)


async def test_one_that_cannot_fit_never_takes_any_room():
    h = await started(nodes=nodes(2))
    arrivals = []
    h.handle.ledger.subscribe(lambda old, new: arrivals.append(new))
    await h.submit(reservation(task(replicas=3)))
    await h.advance(seconds=600)
    assert (status(h)["reason"], arrivals) == ("Unschedulable", [])


async def test_a_hold_is_not_offered_until_its_node_is_in_the_status():
    h = await started()
    mend = refuse(h, "update", "Reservation")
    await h.submit(reservation(), owner(requires="r"))
    await h.advance(seconds=40)
    assert h.bindings == {}

    mend()
    await h.advance(seconds=30)
    assert h.bindings == {"owner": "n1"}


async def test_deleting_it_rejects_placeholders_that_wait_at_permit():
    h = await started(nodes=nodes(2), plugins=[Obstacle])
    obstruct(h, "permit", Status.wait(600))
    await h.submit(reservation(task(replicas=2)))
    assert len(h.handle.waiting_pods) == 2

    await h.delete(reservation())
    assert (len(h.handle.waiting_pods), len(h.handle.pods), cpus(h)) == (0, 0, {})


async def test_a_hold_moves_when_its_node_goes():
    h = await started(reservation(task(nodes=["n1"])), nodes=nodes(2))
    await h.delete(make_node("n1"))
    assert held_on(h) == ["n2"]
    await h.delete(make_node("n2"))
    assert (status(h)["phase"], held_on(h), len(h.handle.ledger)) == ("Pending", [], 0)


async def test_edits_to_replicas_and_the_template_take_effect():
    h = await started(reservation(task(cpu="1", nodes=["n2"])), nodes=nodes(2))
    await edit(h, tasks=[task(replicas=3, cpu="1", nodes=["n1"])])
    assert cpus(h) == {"n1": 2, "n2": 1}
    await edit(h, tasks=[task(replicas=2, cpu="3")])
    assert cpus(h) == {"n1": 3, "n2": 3}
    await edit(h, tasks=[task(replicas=1, cpu="3")])
    assert (list(cpus(h).values()), status(h)["observedGeneration"]) == ([3], 4)


async def test_namesakes_in_two_namespaces_are_two_reservations():
    h = await started(reservation(), reservation(namespace="other"), nodes=nodes(2))
    await h.submit(owner(requires="r", namespace="other"))
    assert (status(h)["phase"], status(h, namespace="other")["phase"]) == ("Available", "Succeeded")


async def test_one_that_is_made_again_under_its_name_starts_afresh():
    h = await started(reservation(allocateOnce=False), owner(cpu="2"), nodes=nodes(2))
    await h.delete(reservation())
    await h.submit(reservation(allocateOnce=False))
    assert sorted(cpus(h).values()) == [2, 4]
    assert status(h)["holds"][0]["name"] != took(h)


async def test_another_schedulers_reservation_is_left_alone():
    h = await started(reservation(schedulerName="other"), owner(requires="r"))
    assert (status(h), cpus(h)) == ({}, {})
    assert 'reservation "r" is for the scheduler "other"' in h.message("owner")


async def test_two_profiles_share_the_holds():
    config = {"profiles": [{"schedulerName": "moorage"}, {"schedulerName": "second"}]}
    h = await started(reservation(task(replicas=2, cpu="2"), schedulerName="second"), config=config)
    await h.submit(
        owner("a", cpu="2"), owner("b", cpu="2", schedulerName="second"), owner("c", cpu="2")
    )
    assert h.bindings == {"a": "n1", "b": "n1"}
    assert took(h, "a") != took(h, "b")


async def test_a_profile_without_the_plugin_is_named_in_an_event():
    enabled = {"multiPoint": {"enabled": [{"name": "Reservation"}]}}
    profiles = [{"schedulerName": "moorage", "plugins": enabled}, {"schedulerName": "plain"}]
    objects = [reservation(schedulerName="plain")]
    h = Harness(nodes=nodes(), objects=objects, config={"profiles": profiles})
    await h.settle()
    note = 'profile "plain" does not enable Reservation; enable it or name another profile'
    assert warnings(h) == [("Invalid", note)]


async def test_placeholders_are_as_old_as_their_reservation_after_a_restart_too():
    h = await started(foreign(), reservation())
    created = h.handle.now()
    await h.advance(600)
    await h.restart()
    assert [pod.created_at for pod in h.handle.pods.values() if pod.placeholder] == [created]
