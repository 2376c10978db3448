"""Hand-overs that wait for a step which a work queue takes."""

import asyncio


class Waiters:
    """Each is told what went wrong, or an empty string."""

    def __init__(self) -> None:
        self._futures: list[asyncio.Future[str]] = []

    def __bool__(self) -> bool:
        return not all(future.done() for future in self._futures)

    def add(self) -> asyncio.Future[str]:
        self._futures.append(asyncio.get_running_loop().create_future())
        return self._futures[-1]

    def release(self, problem: str = "") -> None:
        while self._futures:
            if not (future := self._futures.pop(0)).done():
                future.set_result(problem)
