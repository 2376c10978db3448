"""`holdWith: Pod`."""

import pytest

from moorage import ApiError
from moorage.testing import make_node, make_pod
from plugins.reservation.tests.support import (
    Obstacle,
    cpus,
    edit,
    foreign,
    held_on,
    hold_at_permit,
    nodes,
    owner,
    pause_pods,
    refuse,
    release_from_permit,
    reservation,
    set_phase,
    started,
    status,
    task,
    warnings,
)


def kept(*tasks, **spec):
    return reservation(*tasks, holdWith="Pod", **spec)


def the_pause_pod(h):
    (pod,) = pause_pods(h)
    return pod


def resources_of(pod):
    return pod["spec"]["containers"][0]["resources"]


async def test_a_hold_is_one_pod_and_one_ledger_entry():
    h = await started(kept())
    pod, stored = the_pause_pod(h), h.cluster.find("Reservation", "r", "default")
    assert (pod["metadata"]["name"], pod["spec"]["nodeName"]) == (
        status(h)["holds"][0]["name"],
        "n1",
    )
    assert pod["metadata"]["ownerReferences"][0]["uid"] == stored["metadata"]["uid"]
    assert (list(h.handle.ledger), status(h)["phase"]) == ([pod["metadata"]["uid"]], "Available")

    await h.delete(stored)
    assert (pause_pods(h), cpus(h)) == ([], {})


async def test_only_scheduling_fields_reach_the_pause_pod():
    template = task(
        labels={"app": "db"},
        annotations={"sidecar.example.com/image": "own-code"},
        priorityClassName="system-node-critical",
        serviceAccountName="admin",
        hostPID=True,
        hostNetwork=True,
        volumes=[{"name": "root", "hostPath": {"path": "/"}}],
        initContainers=[{"name": "first", "image": "own-code"}],
        imagePullSecrets=[{"name": "secret"}],
        nodeSelector={"kubernetes.io/hostname": "n1"},
        tolerations=[{"operator": "Exists"}],
    )
    template["template"]["metadata"]["namespace"] = "kube-system"
    template["template"]["spec"]["containers"][0] |= {
        "command": ["own-code"],
        "securityContext": {"privileged": True},
        "ports": [{"containerPort": 80}],
    }
    pod = the_pause_pod(await started(kept(template)))
    spec = pod["spec"]

    for word in (
        "own-code",
        "admin",
        "hostP",
        "hostNetwork",
        "privileged",
        "secret",
        "critical",
    ):
        assert word not in str(pod)
    assert (pod["metadata"]["namespace"], spec["priority"]) == ("default", 0)
    assert "app" not in pod["metadata"]["labels"]
    assert [c["image"] for c in spec["containers"]] == ["registry.k8s.io/pause:3.10"]
    assert spec["automountServiceAccountToken"] is False
    assert spec["nodeSelector"] == {"kubernetes.io/hostname": "n1"}
    assert spec["tolerations"] == [{"operator": "Exists"}]


async def test_the_administrator_chooses_the_image_and_the_keys_to_copy():
    args = {"pauseImage": "example.com/pause", "pauseLabels": ["a"], "pauseAnnotations": ["b"]}
    template = task(labels={"a": "1", "b": "2"}, annotations={"a": "1", "b": "2"})
    pod = the_pause_pod(await started(kept(template), args={"Reservation": args}))
    assert pod["spec"]["containers"][0]["image"] == "example.com/pause"
    assert pod["metadata"]["labels"].keys() & {"a", "b"} == {"a"}
    assert pod["metadata"]["annotations"].keys() & {"a", "b"} == {"b"}


def sized(cpu, **more):
    amounts = {"cpu": cpu, "memory": "1Gi"}
    return {"resources": {"requests": amounts, "limits": amounts}, **more}


@pytest.mark.parametrize(
    "spec",
    [
        pytest.param({"containers": [sized("2"), sized("100m")]}, id="Guaranteed"),
        pytest.param(
            {"containers": [sized("1"), {"resources": {"requests": {"cpu": "1"}}}]}, id="Burstable"
        ),
        pytest.param({"containers": [{}]}, id="BestEffort"),
        pytest.param(
            {
                "initContainers": [sized("1", restartPolicy="Always"), sized("3")],
                "containers": [sized("1")],
            },
            id="a sidecar and an init container",
        ),
        pytest.param(
            {"containers": [sized("1")], "resources": sized("2")["resources"]}, id="pod-level"
        ),
        pytest.param({"containers": [sized("2")], "runtimeClassName": "vm"}, id="overhead"),
    ],
)
async def test_a_kubelet_sees_in_the_pause_pod_what_it_would_in_the_template(spec):
    def as_seen(pod):
        spec = pod["spec"]
        parts = [
            [(c.get("resources") or {}, c.get("restartPolicy")) for c in spec.get(field, ())]
            for field in ("initContainers", "containers")
        ]
        return parts, spec.get("resources"), spec.get("overhead"), pod["status"]["qosClass"]

    vm = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "vm"}}
    vm |= {"handler": "vm", "overhead": {"podFixed": {"cpu": "1"}}}
    h = await started(vm, kept({"template": {"spec": spec}}))
    h.cluster.apply(make_pod("twin", schedulerName="other") | {"spec": spec})
    assert as_seen(the_pause_pod(h)) == as_seen(h.cluster.find("Pod", "twin", "default"))


async def test_only_init_containers_end_and_the_main_one_stays_the_main_one():
    main = "kubernetes.io/main-container-name"
    template = task(
        initContainers=[sized("1", restartPolicy="Always"), sized("1")],
        containers=[sized("1", name="helper"), sized("1", name="db")],
        annotations={main: "db"},
    )
    pod = the_pause_pod(await started(kept(template)))
    containers = pod["spec"]["initContainers"] + pod["spec"]["containers"]
    assert [container.get("args") for container in containers] == [None, ["-v"], None, None]
    assert pod["metadata"]["annotations"][main] == containers[-1]["name"]


async def test_what_a_consumer_leaves_is_no_wider_than_the_templates_containers():
    h = await started(kept(task(containers=[sized("2"), sized("2")]), allocateOnce=False))
    await h.submit(owner(cpu="1", memory="1Gi"))
    pod = the_pause_pod(h)
    assert [c["resources"]["limits"] for c in pod["spec"]["containers"]] == [
        {"cpu": "2", "memory": "512Mi"},
        {"cpu": "1", "memory": "512Mi"},
    ]


async def test_what_a_consumer_leaves_of_pod_level_resources_stays_pod_level():
    spec = {"containers": [{}], **sized("4")}
    h = await started(kept({"template": {"spec": spec}}, allocateOnce=False))
    await h.submit(owner(cpu="1"))
    assert the_pause_pod(h)["spec"]["resources"] == sized("3")["resources"]


async def test_a_pause_pod_of_a_single_container_is_kept():
    h = await started(kept(task(containers=[sized("1"), sized("2")])))
    h.cluster.disconnect()
    h.cluster.remove(pod := the_pause_pod(h))
    total = {"cpu": "3", "memory": "2Gi"}
    merged = pod["spec"]["containers"][0] | {"resources": {"requests": total, "limits": total}}
    h.cluster.apply(pod | {"spec": pod["spec"] | {"containers": [merged]}})
    await h.restart()
    await h.advance(60)
    assert (the_pause_pod(h)["spec"]["containers"], status(h)["phase"]) == ([merged], "Available")


async def reject(h):
    pod = the_pause_pod(h)
    why = {"phase": "Failed", "reason": "TopologyAffinityError", "message": "no zone"}
    await h.submit(pod | {"status": pod["status"] | why})


async def test_while_its_pause_pods_are_rejected_it_is_pending_and_they_come_ever_more_slowly():
    h = await started(kept(), make_pod("stranger", cpu="1"))
    made_at = []
    for second in range(0, 700, 5):
        if the_pause_pod(h)["status"]["phase"] != "Failed":
            made_at.append(second)
            await reject(h)
        await h.advance(5)
        assert (status(h)["phase"], status(h)["reason"]) == ("Pending", "PausePodFailed")
    assert (made_at, h.bindings) == ([0, 10, 30, 70, 150, 310, 610], {})
    assert status(h)["message"].endswith("failed on node n1: TopologyAffinityError: no zone")


@pytest.mark.parametrize("restart", [False, True])
async def test_a_hold_leaves_each_node_that_rejects_its_pause_pod(restart):
    h = await started(kept(task(nodes=["n1", "n2", "n3"])), nodes=nodes(3))
    if restart:
        h.cluster.disconnect()
    await reject(h)
    if restart:
        await h.restart()
    assert (held_on(h), cpus(h)) == (["n2"], {"n2": 4})
    await h.advance(10)
    await reject(h)
    await h.advance(20)
    assert (the_pause_pod(h)["spec"]["nodeName"], status(h)["reason"]) == ("n3", "AllPlaced")


async def test_a_rejected_hold_takes_room_that_comes_free_and_its_siblings_stay():
    h = await started(kept(task(replicas=2), minAvailable=1), foreign(node="n3"), nodes=nodes(3))

    async def reject_on_n1():
        (pod,) = [pod for pod in pause_pods(h) if pod["spec"]["nodeName"] == "n1"]
        await h.submit(pod | {"status": {"phase": "Failed", "reason": "UnexpectedAdmissionError"}})
        await h.advance(20)

    await reject_on_n1()
    assert held_on(h) == ["n1", "n2"]
    await h.delete(foreign())
    await reject_on_n1()
    assert held_on(h) == sorted(pod["spec"]["nodeName"] for pod in pause_pods(h)) == ["n2", "n3"]


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("is_seen_running", [False, True])
async def test_it_is_available_again_once_a_pause_pod_stays(restart, is_seen_running):
    h = await started(kept())
    await reject(h)
    if restart:
        await h.restart()
    await h.advance(10)
    assert (the_pause_pod(h)["status"]["phase"], status(h)["phase"]) == ("Pending", "Pending")
    name = the_pause_pod(h)["metadata"]["name"]
    await (set_phase(h, name, "Running") if is_seen_running else h.advance(30))
    assert status(h)["reason"] == "AllPlaced"


async def test_a_replacement_that_the_api_server_refuses_makes_it_pending():
    h = await started(kept())
    refuse(h, "create", "Pod", 403)
    await h.delete(the_pause_pod(h))
    assert (status(h)["phase"], status(h)["reason"]) == ("Pending", "PausePodFailed")


async def test_reserve_only_claims_it():
    h = await started(kept(), plugins=[Obstacle])
    before = the_pause_pod(h)
    hold_at_permit(h)
    await h.submit(owner())
    assert (len(h.handle.waiting_pods), the_pause_pod(h)) == (1, before)
    await release_from_permit(h, allow=False)
    assert (the_pause_pod(h), cpus(h), warnings(h)) == (before, {"n1": 4}, [])


async def test_the_claim_is_recorded_then_the_pod_deleted_then_the_owner_bound():
    h = await started(kept(), make_pod("stranger", cpu="1"))
    uid, delete, seen = the_pause_pod(h)["metadata"]["uid"], h.cluster.delete, []

    async def watch_delete(kind, name, namespace, **options):
        seen.append((status(h)["holds"][0]["claimedBy"][0]["name"], options, h.bindings))
        await delete(kind, name, namespace, **options)

    h.cluster.delete = watch_delete
    await h.submit(owner())
    assert seen == [("owner", {"uid": uid, "grace_seconds": 0}, {})]
    assert (h.bindings, pause_pods(h), warnings(h)) == ({"owner": "n1"}, [], [])


async def linger(h, finalizers):
    pod = the_pause_pod(h)
    pod["metadata"]["finalizers"] = finalizers
    await h.submit(pod)


async def test_an_owner_is_not_bound_while_the_pause_pod_lingers():
    h = await started(kept())
    await linger(h, ["example.com/slow"])
    await h.submit(owner(), make_pod("stranger", cpu="1"))
    await h.advance(30)
    assert "did not go in 30 seconds" in h.message("owner")
    await h.advance(5)
    assert h.bindings == {}

    await h.delete(the_pause_pod(h))
    assert h.bindings == {"owner": "n1"}


async def test_a_restart_in_the_gap_makes_the_pause_pod_again():
    h = await started(kept())
    before = the_pause_pod(h)
    await linger(h, ["example.com/slow"])
    await h.submit(owner())
    assert status(h)["holds"][0]["claimedBy"]
    h.cluster.disconnect()
    h.cluster.remove(before)
    h.cluster.remove(owner())
    await h.restart()
    assert the_pause_pod(h)["metadata"]["name"] == before["metadata"]["name"]
    assert ("claimedBy" in status(h)["holds"][0], cpus(h)) == (False, {"n1": 4})


async def test_another_scheduler_that_takes_the_gap_is_reported():
    h = await started(kept())
    delete = h.cluster.delete

    async def delete_and_be_overtaken(*args, **options):
        await delete(*args, **options)
        h.cluster.apply(foreign())

    h.cluster.delete = delete_and_be_overtaken
    await h.submit(owner())
    assert (h.bindings, pause_pods(h)) == ({}, [])
    assert [reason for reason, _ in warnings(h)] == ["HoldOverrun"]

    await h.delete(owner(), foreign())
    assert len(pause_pods(h)) == 1


@pytest.mark.parametrize(("verb", "kind"), [("delete", "Pod"), ("update", "Reservation")])
async def test_a_refused_hand_over_is_rolled_back_and_retried(verb, kind):
    h = await started(kept())
    before, mend = the_pause_pod(h), refuse(h, verb, kind)
    await h.submit(owner())
    assert (the_pause_pod(h), cpus(h), h.bindings) == (before, {"n1": 4}, {})
    assert "refused" in h.message("owner")
    mend()
    await h.advance(1)
    assert h.bindings == {"owner": "n1"}


async def test_a_refused_pause_pod_is_reported_and_retried_while_memory_holds_the_room():
    h = await started()
    mend = refuse(h, "create", "Pod", 403)
    await h.submit(kept(), make_pod("stranger", cpu="1"))
    await h.advance(100)
    assert (status(h)["phase"], status(h)["reason"], h.bindings) == (
        "Pending",
        "PausePodFailed",
        {},
    )
    assert warnings(h) == [
        ("PausePodFailed", f'pause pod "{status(h)["holds"][0]["name"]}": refused')
    ]
    mend()
    await h.advance(30)
    assert (status(h)["phase"], len(pause_pods(h))) == ("Available", 1)


async def test_a_create_whose_reply_is_lost_makes_one_pod():
    h = await started()
    create = h.cluster.create

    async def lose_the_reply(kind, obj):
        await create(kind, obj)
        raise ApiError(0, "no reply")

    h.cluster.create = lose_the_reply
    await h.submit(kept())
    await h.advance(1)
    assert (status(h)["reason"], len(pause_pods(h)), cpus(h)) == ("AllPlaced", 1, {"n1": 4})


@pytest.mark.parametrize("fate", ["deleted", "Failed"])
async def test_a_lost_pause_pod_is_replaced_ever_more_slowly(fate):
    h = await started(kept(), make_pod("stranger", cpu="1"))
    for delay in (0, 1, 3):
        old = the_pause_pod(h)
        name = old["metadata"]["name"]
        await (h.delete(old) if fate == "deleted" else set_phase(h, name, fate))
        running = [pod for pod in pause_pods(h) if pod["status"]["phase"] != "Failed"]
        assert bool(running) == (delay == 0)
        await h.advance(delay)
        assert the_pause_pod(h)["metadata"]["uid"] != old["metadata"]["uid"]
    assert (h.bindings, status(h)["phase"]) == ({}, "Available")


async def test_draining_a_node_moves_the_hold():
    h = await started(kept(task(nodes=["n1"])), nodes=nodes(2))
    await h.submit(make_node("n1", cpu="4", unschedulable=True))
    await h.delete(the_pause_pod(h))
    assert (held_on(h), the_pause_pod(h)["spec"]["nodeName"]) == (["n2"], "n2")


async def test_a_pod_that_only_has_the_name_is_never_deleted():
    h = await started(reservation(task(cpu="2")))
    name = status(h)["holds"][0]["name"]
    await h.submit(foreign(name, cpu="1"))
    await edit(h, holdWith="Pod")
    assert f'another pod has the name "{name}"' in status(h)["message"]
    await h.submit(owner(cpu="2"))
    await h.delete(reservation())
    assert (h.bindings, cpus(h)) == ({"owner": "n1"}, {"n1": 3})


async def test_a_reusable_holds_pause_pod_keeps_what_is_left():
    h = await started(kept(allocateOnce=False))
    await h.submit(owner(cpu="1"))
    assert resources_of(the_pause_pod(h))["requests"] == {"cpu": "3"}
    await h.delete(owner())
    assert resources_of(the_pause_pod(h))["requests"] == {"cpu": "4"}


async def test_hold_with_can_be_changed():
    h = await started(reservation(), make_pod("stranger", cpu="1"))
    await edit(h, holdWith="Pod")
    assert len(pause_pods(h)) == 1
    await edit(h, holdWith="Memory")
    assert (pause_pods(h), cpus(h), h.bindings) == ([], {"n1": 4}, {})


async def test_the_pause_pod_of_one_deleted_during_downtime_goes_at_start():
    h = await started(kept())
    h.cluster.disconnect()
    h.cluster.remove(kept())
    await h.restart()
    assert pause_pods(h) == []
