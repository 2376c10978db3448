"""One suite, two backends: whatever the engine relies on must hold for both."""

import pytest

from moorage.backend.clock import VirtualClock
from moorage.kube import connect
from moorage.memory import MemoryCluster


@pytest.fixture(params=["memory", "kube"])
def kubeconfig(request):
    if request.param == "kube":
        return request.getfixturevalue("live").control_plane.kubeconfig
    return None


@pytest.fixture
async def cluster(kubeconfig):
    if kubeconfig:
        async with connect(kubeconfig) as connected:
            yield connected
    else:
        memory = MemoryCluster(VirtualClock())
        memory.termination_seconds = float("inf")  # The real one has no kubelet either.
        yield memory
