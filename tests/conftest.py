"""Fixtures for breaking the link to the API server. `live` comes from moorage's pytest plugin."""

import pytest


@pytest.fixture
def proxy(live):
    from tests.e2e.proxy import Proxy

    with Proxy(live.control_plane) as running:
        yield running


@pytest.fixture
def rig(live, proxy):
    from tests.e2e.rig import Rig

    return Rig(live, proxy)
