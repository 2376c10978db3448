"""Fixtures that build on `live`, which comes from moorage's pytest plugin."""

from contextlib import closing

import pytest


@pytest.fixture(scope="session")
def gated_plane():
    from tests.parity.device_features import gated_control_plane

    with gated_control_plane() as plane:
        yield plane


@pytest.fixture
def gated(gated_plane):
    """`live`, on an API server with the device features turned on."""
    from moorage.testing import Live

    with closing(Live(gated_plane)) as live:
        yield live


@pytest.fixture
def proxy(live):
    from tests.e2e.proxy import Proxy

    with Proxy(live.control_plane) as running:
        yield running


@pytest.fixture
def rig(live, proxy):
    from tests.e2e.rig import Rig

    return Rig(live, proxy)
