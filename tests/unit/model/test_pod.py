from moorage import Pod, controller_of
from moorage.model.pod import annotations_differ, compact, placed_on

JOB = {"kind": "Job", "name": "train", "controller": True}


def pod_with(**metadata):
    return Pod({"metadata": {"name": "web", **metadata}, "spec": {"priority": 7}})


def test_the_controller_is_the_owner_that_says_so():
    other = {"kind": "ConfigMap", "name": "notes"}
    assert pod_with(ownerReferences=[other, JOB]).controller == JOB
    assert controller_of({"metadata": {"ownerReferences": [other]}}) is None


def test_a_placed_pod_is_a_copy_that_derives_afresh():
    def node_of(pod):
        return pod.spec.get("nodeName")

    pod = pod_with()
    assert pod.derived(node_of) is None
    placed = placed_on(pod, "n1")
    assert (placed.node_name, placed.derived(node_of), placed.priority) == ("n1", "n1", 7)
    assert (pod.node_name, pod.spec) == ("", {"priority": 7})


def test_compacted_pods_annotations_can_be_compared():
    old = pod_with(annotations={"a": "1", "b": "2"})
    compact(old)
    assert not annotations_differ(old, pod_with(annotations={"b": "2", "a": "1"}))
    assert annotations_differ(old, pod_with(annotations={"a": "1"}))


def test_times_are_numbers_and_a_declared_end_counts_from_the_start():
    metadata = {"name": "job", "creationTimestamp": "1970-01-01T00:01:00Z"}
    pending = {"metadata": metadata, "spec": {"activeDeadlineSeconds": 30}}
    running = Pod(pending | {"status": {"startTime": "1970-01-01T00:02:00Z"}})

    assert (running.created_at, running.started_at, running.declared_end(500)) == (60, 120, 150)
    assert (Pod(pending).started_at, Pod(pending).declared_end(500)) == (None, 530)
    assert Pod({"metadata": metadata}).declared_end(500) == float("inf")
