"""Fixtures that pytest finds by itself. Every pytest run imports this, so it imports late."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

from moorage.testing.async_tests import pytest_pyfunc_call as pytest_pyfunc_call

if TYPE_CHECKING:
    from moorage.testing.control_plane import ControlPlane
    from moorage.testing.live import Live

_LOG_TAIL = 8000


@pytest.fixture(scope="session")
def control_plane() -> Iterator[ControlPlane]:
    """A real etcd and kube-apiserver, shared by the session."""
    from moorage.testing.control_plane import ControlPlane

    with ControlPlane() as plane:
        yield plane


@pytest.fixture
def live(control_plane: ControlPlane) -> Iterator[Live]:
    """The session's API server, emptied after the test. A failure shows each process's log."""
    from moorage.testing.live import Live

    cluster = Live(control_plane)
    yield cluster
    for process in cluster.processes:
        # pytest shows what was printed only for a test that failed.
        print(f"Log of {process.name} (pid {process.pid}):\n{process.log()[-_LOG_TAIL:]}")
    cluster.close()
