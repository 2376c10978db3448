import pytest

from moorage import Pod
from moorage.testing import make_pod

MI = 2**20


def container(cpu, name="main", **rest):
    return {"name": name, "resources": {"requests": {"cpu": cpu}}, **rest}


def sidecar(cpu):
    return container(cpu, "side", restartPolicy="Always")


def resized(cpu, *conditions):
    report = {"name": "main", "resources": {"requests": {"cpu": cpu}}}
    return {"containerStatuses": [report], "conditions": list(conditions)}


INFEASIBLE = {"type": "PodResizePending", "reason": "Infeasible"}


@pytest.mark.parametrize(
    ("fields", "millicores"),
    [
        pytest.param({"initContainers": [container(3)]}, 3000, id="a larger init container"),
        pytest.param({"initContainers": [sidecar(2)]}, 3000, id="a sidecar adds"),
        pytest.param({"initContainers": [sidecar(1), container(3)]}, 4000, id="sidecar first"),
        pytest.param({"initContainers": [container(3), sidecar(1)]}, 3000, id="sidecar last"),
        pytest.param({"overhead": {"cpu": "250m"}}, 1250, id="overhead"),
        pytest.param({"status": resized(2)}, 2000, id="shrinking keeps the old size"),
        pytest.param({"status": resized("500m")}, 1000, id="growing takes the new size"),
        pytest.param({"status": resized("500m", INFEASIBLE)}, 500, id="an infeasible resize"),
    ],
)
def test_requests(fields, millicores):
    assert Pod(make_pod(cpu=1, **fields)).requests == {"cpu": millicores}


def test_a_missing_request_is_assumed_for_scores_but_a_zero_is_not():
    assert Pod(make_pod(cpu=0)).nonzero_requests == {"cpu": 0, "memory": 200 * MI}


def held(actuated, allocated, *conditions):
    return {
        "resources": {"requests": {"cpu": actuated, "memory": "1Gi"}},
        "allocatedResources": {"cpu": allocated, "memory": "1Gi"},
        "conditions": list(conditions),
    }


@pytest.mark.parametrize(
    ("wanted", "status", "millicores"),
    [
        pytest.param(1, held(7, 1), 7000, id="shrinking keeps the old size"),
        pytest.param(1, held(2, 3), 3000, id="what is allocated counts"),
        pytest.param(5, held(2, 2), 5000, id="growing takes the new size"),
        pytest.param(100, held(2, 2, INFEASIBLE), 2000, id="an infeasible resize"),
        pytest.param(1, {"allocatedResources": {"cpu": 3}}, 1000, id="no report yet"),
    ],
)
def test_a_pod_level_resize(wanted, status, millicores):
    raw = make_pod(memory="1Mi", status=status)
    raw["spec"]["resources"] = {"requests": {"cpu": wanted}}
    assert Pod(raw).requests == {"cpu": millicores, "memory": MI}


def test_pod_level_requests_replace_the_containers():
    raw = make_pod()
    raw["spec"]["resources"] = {"requests": {"cpu": "4"}}
    pod = Pod(raw)
    assert pod.requests == {"cpu": 4000}
    assert pod.nonzero_requests == {"cpu": 4000, "memory": 200 * MI}
    assert pod.nonzero_container_requests == {"cpu": 100, "memory": 200 * MI}
