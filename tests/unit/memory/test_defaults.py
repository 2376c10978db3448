import copy

import pytest

from moorage import Pod, default_pod
from moorage.testing import make_pod

CLASSES = {
    "usual": {"metadata": {"name": "usual"}, "value": 5, "globalDefault": True},
    "polite": {"metadata": {"name": "polite"}, "value": 90, "preemptionPolicy": "Never"},
}
SANDBOX = {
    "overhead": {"podFixed": {"cpu": "250m"}},
    "scheduling": {"nodeSelector": {"vm": "yes"}, "tolerations": [{"key": "vm"}]},
}


def defaulted(**fields):
    return default_pod(make_pod(**fields), CLASSES, {"sandbox": SANDBOX})


@pytest.mark.parametrize(
    ("spec", "priority", "policy"),
    [
        pytest.param({}, 5, "PreemptLowerPriority", id="the global default"),
        pytest.param({"priorityClassName": "polite"}, 90, "Never", id="a named class"),
        pytest.param(
            {"priorityClassName": "system-node-critical"},
            2_000_001_000,
            "PreemptLowerPriority",
            id="a system class",
        ),
        pytest.param(
            {"priority": 7, "priorityClassName": "gone"}, 7, "PreemptLowerPriority", id="as given"
        ),
    ],
)
def test_priority(spec, priority, policy):
    spec = defaulted(**spec)["spec"]
    assert (spec["priority"], spec["preemptionPolicy"]) == (priority, policy)


@pytest.mark.parametrize(
    ("resources", "cpu"),
    [
        pytest.param({"limits": {"cpu": 4}}, 1000, id="containers' requests come first"),
        pytest.param({"requests": {"cpu": 3}, "limits": {"cpu": 4}}, 3000, id="a request stays"),
    ],
)
def test_pod_level_requests(resources, cpu):
    pod = make_pod(cpu="1")
    pod["spec"]["resources"] = resources | {"limits": resources["limits"] | {"memory": "1Gi"}}
    assert Pod(default_pod(pod, {}, {})).requests == {"cpu": cpu, "memory": 2**30}


def test_a_runtime_class_adds_overhead_selector_and_tolerations():
    pod = defaulted(cpu="1", runtimeClassName="sandbox", nodeSelector={"disk": "ssd"})
    assert Pod(pod).requests == {"cpu": 1250}
    assert pod["spec"]["nodeSelector"] == {"disk": "ssd", "vm": "yes"}
    assert {"key": "vm"} in pod["spec"]["tolerations"]


def test_defaulting_leaves_its_input_alone_and_can_be_repeated():
    term = {"topologyKey": "zone", "labelSelector": {}, "mismatchLabelKeys": ["rev", "absent"]}
    rules = {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
    pod = make_pod(labels={"rev": "2"}, runtimeClassName="sandbox", affinity={"podAffinity": rules})
    before = copy.deepcopy(pod)
    once = default_pod(pod, CLASSES, {"sandbox": SANDBOX})
    assert pod == before
    assert default_pod(once, CLASSES, {"sandbox": SANDBOX}) == once
    selector = Pod(once).affinity_terms[0].labels
    assert (selector.matches({"rev": "1"}), selector.matches({"rev": "2"})) == (True, False)


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"priorityClassName": "polit"}, r"spec.priorityClassName: .* Did you mean 'polite'"),
        ({"runtimeClassName": "kata"}, "spec.runtimeClassName: no RuntimeClass"),
        ({"runtimeClassName": "sandbox", "nodeSelector": {"vm": "no"}}, "spec.nodeSelector"),
        ({"cpu": "lots"}, r"spec.containers\[0\].resources.requests: 'lots'"),
        ({"cpu": "-1"}, "cannot be negative"),
        ({"containers": "main"}, "shape of a pod"),
    ],
)
def test_what_the_api_server_would_refuse(fields, problem):
    with pytest.raises(ValueError, match=problem):
        defaulted(**fields)
