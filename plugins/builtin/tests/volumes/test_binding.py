"""VolumeBinding, with the test playing the PersistentVolume controller."""

import pytest

from moorage.testing import Harness, make_node, make_pod
from plugins.builtin.tests.volumes.builders import (
    BOUND,
    DRIVER,
    SELECTED_NODE,
    TWO_PROFILES,
    ZONE,
    Hold,
    Land,
    bound_pair,
    claim,
    make,
    owned_by,
    pod_with,
    pod_with_scratch,
    storage_class,
    volume,
    zoned_nodes,
)

NO_VOLUME = "node(s) didn't find available persistent volumes to bind"


def cluster(*objects, **options):
    return Harness(Hold, nodes=zoned_nodes(), objects=[storage_class(), *objects], **options)


def taken_volumes(harness):
    volumes = harness.cluster.objects("PersistentVolume")
    refs = {one["metadata"]["name"]: one["spec"].get("claimRef") for one in volumes}
    return {name: ref["name"] for name, ref in refs.items() if ref}


def stored_claim(harness, name="data"):
    return harness.cluster.find("PersistentVolumeClaim", name, "default")


async def complete(harness, name, volume_name):
    now = stored_claim(harness, name)
    annotations = now["metadata"].get("annotations", {}) | BOUND
    metadata = now["metadata"] | {"annotations": annotations}
    spec = now["spec"] | {"volumeName": volume_name}
    await harness.submit(now | {"metadata": metadata, "spec": spec})


async def test_pod_takes_the_smallest_volume_and_binds_once_its_claim_does():
    volumes = [volume(f"pv{size}", on="n2", size=f"{size}Gi") for size in (1, 3, 9)]
    harness = cluster(*volumes, claim(size="2Gi"))
    await harness.submit(pod_with("db", "data"))
    assert (taken_volumes(harness), harness.bindings) == ({"pv3": "data"}, {})
    written = harness.cluster.find("PersistentVolume", "pv3")
    assert written["spec"]["claimRef"]["uid"] == stored_claim(harness)["metadata"]["uid"]
    assert written["metadata"]["annotations"] == {"pv.kubernetes.io/bound-by-controller": "yes"}

    await harness.submit(make_pod("web"))
    assert list(harness.bindings) == ["web"]

    await complete(harness, "data", "pv3")
    assert harness.bindings["db"] == "n2"


async def test_two_claims_of_one_pod_get_two_volumes():
    volumes = [volume("a", on="n1"), volume("b", on="n2"), volume("c", on="n2", size="5Gi")]
    harness = cluster(*volumes, claim("one"), claim("two"))
    await harness.submit(pod_with("db", "one", "two"))
    assert taken_volumes(harness) == {"b": "one", "c": "two"}


async def test_promised_volume_is_kept_from_other_profiles_until_the_rollback():
    harness = cluster(volume("pv", on="n1"), claim("one"), claim("two"), config=TWO_PROFILES)
    await harness.submit(pod_with("first", "one", labels={"hold": ""}))
    await harness.submit(pod_with("second", "two", schedulerName="other"))
    assert taken_volumes(harness) == {}
    assert f"2 {NO_VOLUME}" in harness.message("second")

    await harness.delete(pod_with("first", "one"))
    await harness.advance(1)
    assert taken_volumes(harness) == {"pv": "two"}


@pytest.mark.parametrize("class_name", ["local", "dynamic"])
async def test_pods_that_share_an_unbound_claim_go_to_one_node(class_name):
    objects = [volume("n1", on="n1"), volume("n2", on="n2"), storage_class("dynamic", DRIVER)]
    harness = cluster(*objects, claim(storageClassName=class_name))
    await harness.submit(*[pod_with(f"p{n}", "data", cpu=1) for n in range(3)])
    selected = stored_claim(harness)["metadata"].get("annotations", {}).get(SELECTED_NODE)
    (node,) = [selected] if class_name == "dynamic" else taken_volumes(harness)
    await complete(harness, "data", node)
    assert harness.bindings == {"p0": node, "p1": node, "p2": node}


async def test_volume_that_another_party_took_meanwhile_is_not_overwritten():
    harness = cluster(volume("pv", on="n1"), claim())
    await harness.submit(pod_with("db", "data", labels={"hold": ""}))
    await harness.submit(volume("pv", on="n1", claimRef={"namespace": "x", "name": "theirs"}))
    (waiting,) = harness.handle.waiting_pods.values()
    harness.plugin("Hold").handle.allow(waiting)
    await harness.advance(2)
    assert taken_volumes(harness) == {"pv": "theirs"}
    assert NO_VOLUME in harness.message("db")


async def test_restart_carries_on_with_the_volume_that_was_written():
    harness = cluster(volume("a", on="n1"), volume("b", on="n2"), claim())
    await harness.submit(pod_with("db", "data"))
    (name,) = taken_volumes(harness)
    await harness.restart()
    await complete(harness, "data", name)
    assert taken_volumes(harness) == {name: "data"}
    assert harness.bindings == {"db": {"a": "n1", "b": "n2"}[name]}


async def test_pending_pod_is_retried_when_a_volume_appears():
    harness = cluster(claim())
    await harness.submit(pod_with("db", "data"))
    assert harness.message("db").startswith(f"0/2 nodes are available: 2 {NO_VOLUME}.")
    await harness.submit(volume("pv", on="n1"))
    await harness.advance(1)
    assert taken_volumes(harness) == {"pv": "data"}


def provisioned(*objects, **options):
    in_b = [{"matchLabelExpressions": [{"key": ZONE, "values": ["b"]}]}]
    dynamic = storage_class("dynamic", DRIVER, allowedTopologies=in_b)
    return cluster(dynamic, claim(storageClassName="dynamic"), *objects, **options)


async def test_claim_is_handed_to_the_provisioner_and_the_pod_waits_for_the_volume():
    harness = provisioned()
    await harness.submit(pod_with("db", "data"))
    assert stored_claim(harness)["metadata"]["annotations"] == {SELECTED_NODE: "n2"}
    await complete(harness, "data", "made")
    assert harness.bindings == {}
    await harness.submit(volume("made", on="n2", claimRef={"namespace": "default", "name": "data"}))
    assert harness.bindings == {"db": "n2"}


async def test_provisioner_that_gives_up_fails_the_attempt_which_is_then_retried():
    harness = provisioned()
    await harness.submit(pod_with("db", "data"))
    await harness.submit(claim(storageClassName="dynamic"))
    assert 'provisioning failed for PVC "data"' in harness.message("db")
    await harness.advance(2)
    assert stored_claim(harness)["metadata"]["annotations"] == {SELECTED_NODE: "n2"}


async def test_volume_made_out_of_the_nodes_reach_does_not_bind_the_pod():
    harness = provisioned(volume("made", on="n1", phase="Bound"))
    await harness.submit(pod_with("db", "data"))
    await complete(harness, "data", "made")
    assert 'node affinity doesn\'t match node "n2"' in harness.message("db")
    await harness.advance(2)
    assert harness.bindings == {"db": "n1"}


async def test_wait_ends_at_the_bind_timeout():
    harness = provisioned(args={"VolumeBinding": {"bindTimeoutSeconds": 30}})
    await harness.submit(pod_with("db", "data"))
    await harness.advance(29)
    assert "waits at PreBind" in harness.message("db")
    await harness.advance(1)
    assert "binding volumes: context deadline exceeded" in harness.message("db")


async def test_wait_ends_when_the_node_goes():
    harness = provisioned()
    await harness.submit(pod_with("db", "data"))
    await harness.delete(make_node("n2"))
    await harness.advance(2)
    assert 'node "n2" does not exist any more' in harness.message("db")


async def test_provisioning_waits_for_enough_capacity():
    def capacity(size):
        place = {"nodeTopology": {"matchLabels": {ZONE: "b"}}, "storageClassName": "dynamic"}
        return make("CSIStorageCapacity", "b", metadata={"namespace": "x"}, capacity=size, **place)

    driver = make("CSIDriver", DRIVER, spec={"storageCapacity": True})
    harness = provisioned(driver, capacity("1023Mi"))
    await harness.submit(pod_with("db", "data"))
    assert "1 node(s) did not have enough free storage" in harness.message("db")
    await harness.submit(capacity("1Gi"))
    await harness.advance(1)
    assert stored_claim(harness)["metadata"]["annotations"] == {SELECTED_NODE: "n2"}


async def test_ephemeral_volume_needs_a_claim_that_the_pod_owns():
    harness = cluster(volume("pv", on="n2"))
    pod = harness.cluster.apply(pod_with_scratch("job"))
    await harness.settle()
    assert "waiting for ephemeral volume controller" in harness.message("job")

    await harness.submit(claim("job-scratch"))
    await harness.advance(1)
    assert "was not created for pod default/job (pod is not owner)" in harness.message("job")

    await harness.submit(claim("job-scratch", metadata=owned_by(pod)))
    await harness.advance(2)
    await complete(harness, "job-scratch", "pv")
    assert harness.bindings == {"job": "n2"}


@pytest.mark.parametrize(
    ("objects", "reason"),
    [
        pytest.param([], 'persistentvolumeclaim "data" not found', id="missing"),
        pytest.param(
            [claim(storageClassName="")],
            "pod has unbound immediate PersistentVolumeClaims",
            id="no class",
        ),
        pytest.param(
            [claim(metadata={"deletionTimestamp": "2030-01-01T00:00:00Z", "finalizers": ["a/b"]})],
            'persistentvolumeclaim "data" is being deleted',
            id="terminating",
        ),
        pytest.param(
            [claim(size="a lot")],
            "persistentvolumeclaim \"data\" is malformed: 'a lot' is not a quantity",
            id="malformed",
        ),
    ],
)
def test_unusable_claim_is_named(objects, reason):
    assert reason in cluster(*objects).explain(pod_with("db", "data")).message


async def test_placeholder_is_judged_but_nothing_is_written_for_it():
    objects = [storage_class(), volume("pv", on="n2"), claim()]
    harness = Harness(Land, nodes=zoned_nodes(), objects=objects)
    hold = pod_with("hold", "data", metadata={"uid": "hold"})
    hold["spec"]["volumes"] += pod_with_scratch("hold")["spec"]["volumes"]
    harness.handle.put_placeholder(hold)
    await harness.settle()
    assert harness.handle.ledger["hold"].pod.node_name == "n2"
    assert taken_volumes(harness) == {}


def test_filters_work_without_their_pre_filters():
    config = {"profiles": [{"plugins": {"preFilter": {"disabled": [{"name": "*"}]}}}]}
    harness = cluster(*bound_pair("data", on="n2"), config=config)
    assert list(harness.explain(pod_with("db", "data")).feasible) == ["n2"]
    assert len(harness.explain(make_pod()).feasible) == 2


def test_it_may_be_listed_at_score_and_scores_nothing():
    listed = {"enabled": [{"name": "VolumeBinding"}]}
    config = {"profiles": [{"plugins": {"preScore": listed, "score": listed}}]}
    assert cluster(config=config).scores(make_pod(), "VolumeBinding") == {"n1": 0, "n2": 0}


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ({"bindTimeoutSeconds": -1}, "bindTimeoutSeconds should not be a negative value"),
        ({"shape": [{"utilization": 0, "score": 0}]}, "StorageCapacityScoring"),
    ],
)
def test_bad_args_are_refused(args, words):
    with pytest.raises(Exception, match=words):
        cluster(args={"VolumeBinding": args})
