"""How many nodes an extender is sent."""

import pytest

from moorage.backend.clock import VirtualClock
from moorage.memory import MemoryCluster
from moorage.runtime import Driver, Scheduler
from moorage.testing import make_node, make_pod
from tests.unit.config.support import resolve


@pytest.mark.parametrize(
    ("accepted", "percentage", "sizes", "is_bound"),
    [
        pytest.param(None, 0, [144], True, id="kube-scheduler's sample"),
        pytest.param("n299", 0, [144, 300], True, id="all, once the sample is refused"),
        pytest.param("none", 0, [144, 300], False, id="and no more"),
        pytest.param("n299", 50, [150], False, id="never more than the percentage"),
        pytest.param(None, 100, [300], True, id="all, if that is asked for"),
    ],
)
async def test_sample(serve, connect, accepted, percentage, sizes, is_bound):
    def only_accepted(request):
        return {"NodeNames": [name for name in request["NodeNames"] if accepted in (None, name)]}

    server, clock = serve(filter=only_accepted), VirtualClock()
    cluster = MemoryCluster(clock)
    for obj in (*(make_node(f"n{i:03}") for i in range(300)), make_pod()):
        cluster.apply(obj)
    config = resolve(
        f"profiles: [{{schedulerName: moorage}}]\npercentageOfNodesToScore: {percentage}"
    )
    extenders = connect(server.entry(nodeCacheCapable=True))
    await Driver(Scheduler(config, cluster, clock, extenders=extenders), clock).settle()
    assert [len(request["NodeNames"]) for _, request in server.requests] == sizes
    assert bool(cluster.bindings) is is_bound
