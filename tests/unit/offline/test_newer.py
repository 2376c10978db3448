"""What Kubernetes 1.35 to 1.37 put in a dump."""

import pytest

from moorage.testing import make_node, make_pod
from tests.unit.offline.support import answer, bound, make, pending, refusal, run, simulated


def graded(name, sla):
    return make_node(name, taints=[{"key": "sla", "value": sla, "effect": "NoSchedule"}])


def tolerant(value):
    return make_pod(tolerations=[{"key": "sla", "operator": "Gt", "value": value}])


def test_a_toleration_compares_numbers():
    outcome = simulated([graded("same", "900"), graded("better", "950"), tolerant("900")])
    assert bound(outcome) == {"pod": "better"}


def test_a_bound_that_is_no_number_is_refused():
    assert "tolerations[0].value: must be a whole number" in refusal([make_node(), tolerant("09")])


def test_a_pod_keeps_its_room_until_its_resize_is_applied():
    held = {"resources": {"requests": {"cpu": "7"}}, "allocatedResources": {"cpu": "1"}}
    shrinking = make_pod("shrinking", node="n1", status=held)
    shrinking["spec"]["resources"] = {"requests": {"cpu": "1"}}
    outcome = simulated([make_node(cpu=8), shrinking, make_pod(cpu=6)])
    assert "Insufficient cpu" in pending(outcome)["pod"]


@pytest.mark.parametrize(
    "field",
    [{"schedulingGroup": {"podGroupName": "g"}}, {"workloadRef": {"name": "w", "podGroup": "g"}}],
)
def test_without_coscheduling_a_pod_of_a_native_group_waits_and_says_why(field):
    objects = [make_node(), make_pod(**field), make_pod("there", node="n1", **field)]
    why = f"spec.{next(iter(field))}, which no plugin of its profile reads; enable Coscheduling"
    assert why in pending(simulated(objects))["pod"]
    assert why in str(answer("explain", objects))


def test_newer_fields_load_without_a_note():
    container = {
        "name": "main",
        "restartPolicy": "Never",
        "restartPolicyRules": [{"action": "RestartAllContainers", "exitCodes": {}}],
        "volumeMounts": [{"name": "v", "mountPath": "/v", "bindMountOptions": ["noexec"]}],
    }
    features = ["RestartAllContainersOnContainerExits", "VolumeBindMountOptions"]
    objects = [
        make_node(status={"declaredFeatures": features}, podPreemptionPolicy={}),
        make("storage.k8s.io/v1", "CSIDriver", "d", spec={"preventPodSchedulingIfMissing": True}),
        make_pod(containers=[container], evictionResponders=[]),
    ]
    result = run("simulate", objects)
    assert (result.exit_code, result.stderr) == (0, "")
