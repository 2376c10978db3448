"""Whatever comes and goes, a job starts by the time that Backfill gave it."""

import asyncio
import re

from hypothesis import given, settings
from hypothesis import strategies as st

from moorage import parse_time
from plugins.quota.tests.support import HOUR, Shared, gang, nodes, pod

STEP = HOUR // 6
JOBS = st.fixed_dictionaries(
    {
        "after": st.integers(0, 2),
        "runs": st.integers(1, 8),
        "spare": st.sampled_from([0, 0, 1, 9]),
        "count": st.sampled_from([1, 1, 1, 2, 4]),
        "size": st.sampled_from([1, 2, 3, 4]),
        "within": st.sampled_from([None, "rack"]),
        "restart": st.sampled_from([False] * 7 + [True]),
    }
)


@settings(max_examples=10, derandomize=True, deadline=None, database=None)
@given(jobs=st.lists(JOBS, min_size=10, max_size=20))
def test_a_promised_start_is_kept(jobs):
    asyncio.run(play(jobs))


async def play(jobs):
    h = Shared(nodes(4, 4, 4, 4, rack=2), plugins=("Coscheduling", "Backfill"))
    waiting, ends, promised = {}, {}, {}

    async def step():
        await h.advance(STEP)
        for name in [name for name in ends if ends[name] <= h.clock.now()]:
            del ends[name]
            for each in list(h.running(name)):
                h.cluster.remove(h.find(each))
        await h.settle()
        look()

    def look():
        for name in list(waiting):
            if h.running(name):
                ends[name] = h.clock.now() + waiting.pop(name) * STEP
            elif when := re.search(r"by (\S+) at the latest", h.why(f"{name}0")):
                promised.setdefault(name, parse_time(when[1]))
                assert h.clock.now() < promised[name], name

    for number, job in enumerate(jobs):
        for _ in range(job["after"]):
            await step()
        name, limit = (
            f"a-{number:02}",
            {"activeDeadlineSeconds": (job["runs"] + job["spare"]) * STEP},
        )
        within = job["within"] if job["count"] <= 2 else None
        if job["count"] == 1:
            await h.submit(pod(f"{name}-0", job["size"], **limit))
        else:
            await h.submit(*gang(name, job["count"], job["size"], within=within, **limit))
        waiting[f"{name}-"] = job["runs"]
        if job["restart"]:
            await h.restart()
        look()
    for _ in range(10 * len(jobs)):
        if waiting:
            await step()
    assert not waiting
