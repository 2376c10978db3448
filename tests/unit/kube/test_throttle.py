import asyncio

from moorage.kube.throttle import Throttle


async def test_a_burst_then_the_rate_then_a_burst_again(clock, advance):
    bucket = Throttle(qps=2, burst=2, clock=clock)

    async def passed_each_half_second(callers):
        waits, counts = [asyncio.create_task(bucket.wait()) for _ in range(callers)], []
        for seconds in (0, 0.5, 0.5):
            await advance(seconds)
            counts.append(sum(wait.done() for wait in waits))
        return counts

    assert await passed_each_half_second(4) == [2, 3, 4]
    await advance(100)
    assert await passed_each_half_second(3) == [2, 3, 3]


async def test_a_clock_that_is_set_back_costs_no_tokens(clock, advance):
    bucket = Throttle(qps=2, burst=2, clock=clock)
    clock.now = lambda: 0
    wait = asyncio.create_task(bucket.wait())
    await advance()
    assert wait.done()


async def test_no_qps_is_no_limit(clock, advance):
    bucket = Throttle(qps=0, burst=0, clock=clock)
    waits = asyncio.gather(*(bucket.wait() for _ in range(1000)))
    await advance()
    assert waits.done()
