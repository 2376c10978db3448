"""Volumes on a real API server, with kube-controller-manager binding the claims."""

from moorage.testing import make_pod
from plugins.builtin.tests.volumes.builders import (
    DRIVER,
    SELECTED_NODE,
    ZONE,
    claim,
    pod_with,
    pod_with_scratch,
    storage_class,
    volume,
    zoned_nodes,
)


def test_claims_are_bound_to_local_volumes_or_handed_to_a_provisioner(live):
    in_b = [{"matchLabelExpressions": [{"key": ZONE, "values": ["b"]}]}]
    live.create(
        *zoned_nodes(),
        storage_class(),
        storage_class("dynamic", DRIVER, allowedTopologies=in_b),
        volume("small", on="n1", local={"path": "/mnt/small"}),
        volume("large", on="n2", size="5Gi", local={"path": "/mnt/large"}),
    )
    data, rival, fresh = live.create(
        claim("data", size="2Gi"),
        claim("rival", size="2Gi"),
        claim("fresh", storageClassName="dynamic"),
    )
    live.start_controller_manager()
    live.start_moorage()

    def selected_node():
        return live.get(fresh)["metadata"].get("annotations", {}).get(SELECTED_NODE)

    (waiter,) = live.create(pod_with("waiter", "fresh"))
    assert live.until(selected_node) == "n2"

    # While that pod waits for its provisioner, others are bound.
    web, db, late, job = live.create(
        make_pod("web"), pod_with("db", "data"), pod_with("late", "rival"), pod_with_scratch("job")
    )
    assert live.wait_bound(web)
    assert live.wait_bound(db) == "n2"
    assert live.get(data)["spec"]["volumeName"] == "large"
    assert live.wait_bound(job) == "n1"
    assert live.get(claim("job-scratch"))["spec"]["volumeName"] == "small"
    assert "didn't find available persistent volumes to bind" in live.wait_unschedulable(late)
    assert "volumeName" not in live.get(rival)["spec"]
    assert live.node_of(waiter) is None

    # The provisioner first gives up, as it does when a zone is full, and then delivers.
    live.patch(fresh, {"metadata": {"annotations": {SELECTED_NODE: None}}})
    assert 'provisioning failed for PVC "fresh"' in live.wait_unschedulable(waiter)
    node = live.until(selected_node)
    reference = {key: fresh["metadata"][key] for key in ("namespace", "name", "uid")}
    made = volume("made", on=node, storageClassName="dynamic", claimRef=reference)
    live.create(made | {"status": {}})
    assert live.wait_bound(waiter) == "n2"
    assert live.get(fresh)["spec"]["volumeName"] == "made"
