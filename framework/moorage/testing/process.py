"""Child processes for tests, and waiting for what they do."""

import os
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


class Process:
    """A running program, with its stdout and stderr in one log."""

    def __init__(
        self, argv: Sequence[str | Path], log_path: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self.name = Path(argv[0]).name
        self._log_path = log_path
        self._stopped = False
        # Where setpriv exists, a test run that is killed takes its children with it.
        tether = ["setpriv", "--pdeathsig=KILL"] if shutil.which("setpriv") else []
        with log_path.open("ab") as out:
            self._child = subprocess.Popen(
                [*tether, *argv],
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=out,
                env={**os.environ, **(env or {})},
            )

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def returncode(self) -> int | None:
        """None while it runs."""
        return self._child.poll()

    def log(self) -> str:
        return self._log_path.read_text(errors="replace")

    def send_signal(self, number: int) -> None:
        self._child.send_signal(number)

    def wait(self, timeout: float = 60) -> int:
        """Wait for it to exit by itself, and return its exit code."""
        self._stopped = True
        return self._child.wait(timeout)

    def terminate(self) -> int:
        """Send SIGTERM, and return its exit code."""
        self._child.terminate()
        return self.wait()

    def kill(self) -> None:
        self._child.kill()
        self.wait()

    def check(self) -> None:
        """Fail if it has exited although nobody stopped it or waited for that."""
        if not self._stopped and self.returncode is not None:
            raise AssertionError(
                f"{self.name} exited with code {self.returncode}:\n{self.log()[-3000:]}"
            )


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        port: int = listener.getsockname()[1]
        return port


def until(condition: Callable[[], T | None], timeout: float = 60, what: str = "") -> T:
    """Poll until `condition()` is truthy, and return its value."""
    deadline = time.monotonic() + timeout
    pause = 0.01
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout:g} s for {what or 'a condition'}; got {value!r}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)
    return value
