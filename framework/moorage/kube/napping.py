"""Lets replies gather while the API server is the bottleneck, as a network card does packets."""

import asyncio
import time

_SECONDS = 0.012
_TURNS_FIRST = 3  # of the loop, for the replies in hand to free their slots for new requests


class Napper:
    """Waking for each reply finds the CPU's caches cold, which costs more than the reply does.

    The nap blocks the loop on purpose: an awaited one would end at the next reply.
    """

    def __init__(self) -> None:
        self._due = False

    def nap_soon(self) -> None:
        if not self._due:
            self._due = True
            self._nap(_TURNS_FIRST)

    def _nap(self, turns: int) -> None:
        if turns:
            asyncio.get_running_loop().call_soon(self._nap, turns - 1)
        else:
            time.sleep(_SECONDS)
            self._due = False
