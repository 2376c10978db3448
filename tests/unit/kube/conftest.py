import asyncio

import pytest

from moorage.backend.clock import VirtualClock


@pytest.fixture
def clock():
    return VirtualClock()


@pytest.fixture
def advance(clock):
    """Moves the clock, with a few turns of the loop on each side for the tasks that are ready."""

    async def advance(seconds=0):
        for moment in (clock.now(), clock.now() + seconds):
            clock.move_to(moment)
            for _ in range(3):
                await asyncio.sleep(0)

    return advance
