"""One extender, behind the real kube-scheduler and behind moorage."""

import threading

import pytest

from moorage.testing import make_node, make_pod
from tests.unit.extenders.server import ExtenderServer

LICENCE = "example.com/licence"
MANAGED = [{"name": LICENCE, "ignoredByScheduler": True}]


def offered(request):
    return request["NodeNames"] or [n["metadata"]["name"] for n in request["Nodes"]["items"]]


def wish(request, key):
    return request["Pod"]["metadata"].get("annotations", {}).get(key, "").split()


def filter_verb(request):
    kept = [name for name in offered(request) if name not in wish(request, "avoid")]
    return {
        "nodenames": kept,
        "nodes": {"items": [{"metadata": {"name": name}} for name in kept]},
        "failedNodes": {name: "no licence here" for name in offered(request) if name not in kept},
    }


def prioritize_verb(request):
    likes = wish(request, "like")
    return [{"host": n, "score": 10 - 5 * likes.index(n)} for n in offered(request) if n in likes]


def preempt_verb(request):
    [name] = wish(request, "like")
    victims = (request["NodeNameToMetaVictims"] or request["NodeNameToVictims"])[name]["Pods"]
    pods = [{"UID": pod.get("UID") or pod["metadata"]["uid"]} for pod in victims]
    return {"NodeNameToMetaVictims": {name: {"Pods": pods}}}


def bind_verb(live):
    def bind(request):
        name, uid = request["PodName"], request["PodUID"]
        path = f"/api/v1/namespaces/{request['PodNamespace']}/pods/{name}/binding"
        metadata = {"name": name, "uid": uid, "annotations": {"bound-by": "extender"}}
        live.control_plane.call(
            "POST", path, {"metadata": metadata, "target": {"name": request["Node"]}}
        )
        return {}

    return bind


def licensed(name, annotations=None, **spec):
    return make_pod(name, resources={LICENCE: 1}, annotations=annotations, **spec)


def outcomes(live, scheduler):
    """Run one story, and clear up after it."""
    seen = {}
    wishes = {
        "liked": {"like": "n3"},
        "second-choice": {"like": "n3 n2", "avoid": "n3"},
        "only-one-left": {"avoid": "n2 n3"},
    }
    for name, annotations in wishes.items():
        [pod] = live.create(licensed(name, annotations, schedulerName=scheduler))
        seen[name] = live.wait_bound(pod), live.get(pod)["metadata"]["annotations"]["bound-by"]

    [pod] = live.create(licensed("refused", {"avoid": "n1 n2 n3"}, schedulerName=scheduler))
    seen["refused"] = live.wait_unschedulable(pod).partition(". ")[0].rstrip(".")

    # The extender would refuse every node, were it asked.
    [pod] = live.create(
        make_pod(
            "unmanaged",
            annotations={"avoid": "n1 n2 n3"},
            nodeSelector={"kubernetes.io/hostname": "n2"},
            schedulerName=scheduler,
        )
    )
    seen["unmanaged"] = (
        live.wait_bound(pod),
        live.get(pod)["metadata"]["annotations"].get("bound-by"),
    )

    # Left to itself, preemption would choose n1, whose pod matters least.
    fillers = [
        make_pod(f"filler-{n}", cpu=8, node=f"n{n}", priority=n, terminationGracePeriodSeconds=0)
        for n in (1, 2, 3)
    ]
    live.create(*fillers)
    live.wait_unschedulable(*live.create(make_pod("probe", cpu=9, schedulerName=scheduler)))
    [pod] = live.create(
        licensed("urgent", {"like": "n3"}, cpu=8, priority=9, schedulerName=scheduler)
    )
    seen["urgent"] = live.wait_bound(pod), [live.get(filler) is None for filler in fillers]

    for pod in live.list("v1", "Pod"):
        live.delete(pod)
    return seen


@pytest.mark.parametrize("node_cache_capable", [False, True])
def test_an_extender_decides_the_same_behind_both_schedulers(live, node_cache_capable):
    live.create(*(make_node(f"n{n}") for n in (1, 2, 3)))
    with ExtenderServer(
        filter=filter_verb, prioritize=prioritize_verb, preempt=preempt_verb, bind=bind_verb(live)
    ) as server:
        entry = server.entry(
            weight=5, managedResources=MANAGED, nodeCacheCapable=node_cache_capable
        )
        live.start_kube_scheduler({"extenders": [entry]})
        live.start_moorage({"extenders": [entry]})
        theirs = outcomes(live, "default-scheduler")
        their_requests = {(verb, *request) for verb, request in server.requests}
        server.requests.clear()
        ours = outcomes(live, "moorage")

    assert ours == theirs
    assert {(verb, *request) for verb, request in server.requests} == their_requests
    assert ours == {
        "liked": ("n3", "extender"),
        "second-choice": ("n2", "extender"),
        "only-one-left": ("n1", "extender"),
        "refused": "0/3 nodes are available: 3 no licence here",
        "unmanaged": ("n2", None),
        "urgent": ("n3", [False, False, True]),
    }


WAITS_FOR_A_LABEL = """
from moorage import Plugin, hookimpl

class WaitsForLabel(Plugin):
    @hookimpl
    async def pre_bind(self, pod, node_name):
        while pod.name == "first" and "go" not in self.handle.node(node_name).labels:
            await self.handle.sleep(0.02)
"""


def test_watches_and_bindings_go_on_while_an_extender_is_slow(live, tmp_path):
    asked, release = threading.Event(), threading.Event()

    def slow_filter(request):
        if request["Pod"]["metadata"]["name"] == "slow":
            asked.set()
            release.wait(120)
        return filter_verb(request)

    (plugin := tmp_path / "waits.py").write_text(WAITS_FOR_A_LABEL)
    node, first, slow = make_node(), licensed("first"), licensed("slow")
    live.create(node, first)
    with ExtenderServer(filter=slow_filter) as server:
        config = {
            "extenders": [server.entry(managedResources=MANAGED, httpTimeout="2m")],
            "profiles": [{"plugins": {"preBind": {"enabled": [{"name": "WaitsForLabel"}]}}}],
        }
        live.start_moorage(config, "--plugin", plugin)
        live.until(lambda: server.requests)
        live.create(slow)
        live.until(asked.is_set)
        assert live.node_of(first) is None

        live.patch(node, {"metadata": {"labels": {"go": "now"}}})
        assert live.wait_bound(first) == "n1"
        assert live.node_of(slow) is None

        release.set()
        assert live.wait_bound(slow) == "n1"
