"""On a real API server, with the real CRDs and only the shipped RBAC."""

from pathlib import Path

from moorage.testing import make_pod
from plugins.numa.tests.topologies import (
    PLUGIN,
    ZONES,
    binding,
    cnr,
    exclusive,
    guaranteed,
    node,
    nrt,
)

HERE = Path(__file__).parent
NRT_CRD = HERE / "crds/topology.node.k8s.io_noderesourcetopologies.yaml"
CNR_CRD = HERE / "crds/node.katalyst.kubewharf.io_customnoderesources.yaml"
CONFIG = {
    "apiVersion": "kubescheduler.config.k8s.io/v1",
    "kind": "KubeSchedulerConfiguration",
    "leaderElection": {"leaderElect": False},
    "profiles": [
        {"schedulerName": "moorage", "plugins": {"multiPoint": {"enabled": [{"name": PLUGIN}]}}}
    ],
}


def start(live):
    return live.start_moorage(CONFIG, rbac=[HERE.parent / "deploy/rbac.yaml"])


def create(live, build, name, cpus, node_name):
    """The pod as stored, which has the API server's own UID."""
    pod = build(name, cpus, nodeSelector={"kubernetes.io/hostname": node_name})
    del pod["metadata"]["uid"]
    live.create(pod)
    return live.get(pod)


def zones_of(live, pod):
    live.wait_bound(pod)
    return live.get(pod)["metadata"]["annotations"][ZONES]


def test_charges_survive_kill_9_and_end_with_the_report(live):
    live.create_from(NRT_CRD)
    live.create_from(CNR_CRD)
    live.create(node("stock"), nrt(8, 4, name="stock", pods=[]))
    live.create(node("katalyst"), cnr(8, 4, name="katalyst"))
    scheduler = start(live)

    pinned = create(live, guaranteed, "pinned", 3, "stock")
    whole = create(live, exclusive, "whole", 1, "katalyst")
    assert (zones_of(live, pinned), zones_of(live, whole)) == ("0", "0")

    scheduler.kill()
    large = [
        create(live, guaranteed, "large-1", 8, "stock"),
        create(live, binding, "large-2", 7, "katalyst"),
    ]
    start(live)
    for pod in large:
        assert "cannot align container" in live.wait_unschedulable(pod)

    # Both nodes chose the other zone.
    stock = nrt(8, (4, 1), name="stock", pods=["pinned"])
    live.patch(stock, {"zones": stock["zones"], "attributes": stock["attributes"]})
    katalyst = cnr(8, 4, name="katalyst", given=[(whole, 1, 4)])
    live.patch(katalyst, {"status": katalyst["status"]}, subresource="status")
    assert [zones_of(live, pod) for pod in large] == ["0", "0"]

    waiting = create(live, exclusive, "waiting", 4, "katalyst")
    assert "cannot align container" in live.wait_unschedulable(waiting)
    live.delete(whole)
    assert zones_of(live, waiting) == "1"


def test_crds_installed_later_are_picked_up_and_bad_input_is_named(live):
    live.create(node("stock"), node("katalyst"))
    start(live)
    early = create(live, guaranteed, "early", 64, "stock")
    assert live.wait_bound(early) == "stock"
    live.delete(early)

    live.create_from(NRT_CRD)
    live.create_from(CNR_CRD)
    broken = [nrt(4, (4, -1), name="stock"), cnr(4, "lots", name="katalyst")]
    live.create(*broken)
    for report, cause in zip(broken, ["is negative", "is not a quantity"], strict=True):
        [event] = live.until(lambda report=report: live.events(report))
        assert (event["type"], event["reason"]) == ("Warning", "InvalidTopology")
        assert cause in event["note"]

    burst = [create(live, guaranteed, f"burst-{n}", 3, "stock") for n in range(3)]
    for pod in burst:
        assert "invalid node topology data" in live.wait_unschedulable(pod)
    live.create(plain := make_pod("plain", cpu=1))
    assert live.wait_bound(plain)

    live.patch(broken[0], {"zones": nrt(4, 4)["zones"]})
    live.until(lambda: sum(bool(live.node_of(pod)) for pod in burst) == 2)
    [left] = [pod for pod in burst if not live.node_of(pod)]
    live.until(lambda: "cannot align container" in live.wait_unschedulable(left))

    def garbled(name, cpus, **more):
        return binding(name, cpus, enhancement='{"numa_binding": true}', **more)

    pod = create(live, garbled, "garbled", 1, "stock")
    assert "memory_enhancement is malformed" in live.until(lambda: live.events(pod))[0]["note"]
