"""Ctrl-C and SIGTERM, turned into a request to stop and report."""

import signal
from typing import Any, Self

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interruption:
    """Within `with`, notes the first signal. A second one acts as usual, in case a plugin hangs."""

    def __init__(self) -> None:
        self._signal = 0
        self._handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        self._handlers = {number: signal.signal(number, self._note) for number in _SIGNALS}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def came(self) -> bool:
        return bool(self._signal)

    def exit_if_it_came(self) -> None:
        """With the code that a shell gives to a program killed by that signal."""
        if self._signal:
            raise SystemExit(128 + self._signal)

    def _note(self, number: int, _: object) -> None:
        self._signal = number
        self.__exit__()
