"""Dear cycles and cheap ones. A pod's annotation says how far its PreFilter moves the clock."""

import pytest

from moorage import Plugin, Status, hookimpl
from moorage.testing import Harness, make_node, make_pod
from tests.unit.engine.test_stalls import replica


class Costly(Plugin):
    @hookimpl
    def pre_filter(self, pod):
        self.tried.append(pod.name)
        self.clock.move_to(self.clock.now() + float(pod.annotations["seconds"]))
        return Status.unresolvable("no") if "fails" in pod.annotations else None


def costs(seconds, **more):
    return {"annotations": {"seconds": str(seconds), **more}}


def gang(name, size, seconds, **fields):
    joins = {"scheduling.moorage.dev/gang": name, "scheduling.moorage.dev/gang-min-members": size}
    return [make_pod(f"{name}{i}", **costs(seconds, **joins), **fields) for i in range(int(size))]


async def order_of(*pods):
    harness = Harness(Costly, "Coscheduling", nodes=[make_node(pods=1000)])
    plugin = harness.plugin("Costly")
    plugin.clock, plugin.tried = harness.clock, []
    await harness.submit(*pods)
    return plugin.tried


@pytest.mark.parametrize(
    "dear",
    [
        pytest.param(lambda i: make_pod(f"d{i}", priority=9, **costs(1)), id="urgent"),
        pytest.param(lambda i: make_pod(f"d{i}", priority=9, **costs(1, fails="")), id="failing"),
        pytest.param(lambda i: make_pod(f"d{i}", **costs(1)), id="only older"),
        pytest.param(
            lambda i: replica(f"d{i}", f"job{i}", priority=9 + i, cpu="1m", **costs(1)),
            id="each of its own job and priority",
        ),
        pytest.param(
            lambda i: make_pod(f"d{i}", priority=9, labels={"sort": str(i % 3)}, **costs(1)),
            id="of three sorts",
        ),
    ],
)
async def test_a_small_pod_does_not_wait_for_all_the_dear_ones(dear):
    tried = await order_of(*map(dear, range(40)), make_pod("small", **costs(0)))
    assert tried.index("small") == 2
    assert len(set(tried)) == 41


async def test_a_small_pod_waits_a_second_for_hopeless_ones_though_each_is_brief():
    hopeless = [make_pod(f"h{i}", priority=9, **costs(1 / 64, fails="")) for i in range(200)]
    tried = await order_of(*hopeless, make_pod("small", **costs(0)))
    assert tried.index("small") == 64


async def test_cheaper_pods_keep_their_own_order_and_get_no_more_than_half_the_time():
    dear = [make_pod(f"dear{i}", priority=99, **costs(0.5)) for i in range(3)]
    small = [make_pod(f"small{i}", priority=i, **costs(1 / 32)) for i in range(50)]
    tried = await order_of(*dear, *small)
    assert tried.index("dear2") == 2 + 32
    assert [name for name in tried if "small" in name] == [f"small{i}" for i in range(49, -1, -1)]


@pytest.mark.parametrize(
    "seconds",
    [
        pytest.param([0.04] * 60, id="ordinary cycles"),
        pytest.param([20, 0, 0, 0], id="one pause"),
        pytest.param([0.06, 0.04, 0.04] * 30, id="a dear cycle now and then"),
    ],
)
async def test_the_order_holds(seconds):
    urgent = [make_pod(f"u{i}", priority=9, **costs(each)) for i, each in enumerate(seconds)]
    tried = await order_of(make_pod("small", **costs(0)), *urgent)
    assert tried[-1] == "small"


async def test_priority_decides_once_every_sort_has_proved_as_dear():
    sorts = [("high", 9), ("low", 0)]
    pods = [make_pod(f"{n}{i}", priority=p, **costs(1)) for n, p in sorts for i in range(12)]
    tried = await order_of(*pods)
    assert tried[-10:] == [f"low{i}" for i in range(2, 12)]


async def test_a_dear_search_lets_a_small_pod_and_a_small_group_by():
    small = [make_pod("small", **costs(0)), *gang("pair", "2", 0)]
    tried = await order_of(*gang("large", "30", 1, priority=9), *small)
    assert tried[2:7].count("small") == 1
    assert tried[:10].count("pair1") == 2, "it was planned, and has had its cycle"
    assert tried.count("large29") == 2
