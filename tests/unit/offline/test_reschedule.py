import pytest

from moorage.testing import make_node, make_pod
from plugins.builtin.tests.devices.builders import (
    DRIVER,
    device_class,
    pod_claiming,
    resource_claim,
    resource_slice,
)
from tests.unit.offline.support import answer, bound, owned_by, packing_config, simulated

SMALL, LARGE = make_node("small", cpu=2), make_node("large", cpu=16)
RUNNING = {"phase": "Running", "startTime": "2026-01-01T00:00:00Z"}


def test_a_running_pod_is_placed_afresh_only_when_asked():
    cluster = [SMALL, LARGE, make_pod("web", cpu=1, node="small", status=RUNNING)]
    assert bound(simulated(cluster)) == {}
    assert bound(simulated(cluster, "--reschedule")) == {"web": "large"}
    assert bound(simulated(cluster, "--reschedule", "--replay")) == {"web": "large"}


@pytest.mark.parametrize(
    "fields",
    [
        pytest.param({"metadata": owned_by("DaemonSet", "agent")}, id="a DaemonSet's"),
        pytest.param({"metadata": owned_by("Node", "small")}, id="static"),
        pytest.param({"annotations": {"kubernetes.io/config.mirror": "1"}}, id="a mirror"),
        pytest.param({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}, id="terminating"),
        pytest.param({"status": {"phase": "Succeeded"}}, id="finished"),
    ],
)
def test_some_pods_stay(fields):
    cluster = [SMALL, LARGE, make_pod("stays", cpu=1, node="small", **fields)]
    assert simulated(cluster, "--reschedule") == simulated(cluster)


def test_a_pod_gives_back_its_device():
    claim = resource_claim("train")
    device = {"request": "r0", "driver": DRIVER, "pool": "small", "device": "d0"}
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["small"]}]}
    claim["status"] = {
        "allocation": {
            "devices": {"results": [device]},
            "nodeSelector": {"nodeSelectorTerms": [term]},
        },
        "reservedFor": [{"resource": "pods", "name": "train", "uid": "1"}],
    }
    pod = pod_claiming("train", cpu=1, node="small", metadata={"uid": "1"})
    devices = [device_class(), resource_slice("small", 1), resource_slice("large", 1), claim]
    assert bound(simulated([SMALL, LARGE, *devices, pod], "--reschedule")) == {"train": "large"}


def test_every_column_of_a_comparison_starts_from_empty_nodes(tmp_path):
    pods = [make_pod(name, cpu=2, node="n1", status=RUNNING) for name in "ab"]
    flags = "--reschedule", "--config", packing_config(tmp_path)
    runs = answer("compare", [make_node("n1"), make_node("n2"), *pods], *flags)["runs"]
    assert [(len(bound(run)), len({*bound(run).values()})) for run in runs] == [(2, 2), (2, 1)]
