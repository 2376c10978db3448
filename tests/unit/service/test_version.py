import logging
from types import SimpleNamespace

import pytest

from moorage.net.endpoint import Endpoint
from moorage.net.tls import Tls
from moorage.service.process import say_where


@pytest.mark.parametrize(
    ("reported", "warned"),
    [("v1.9.0", False), ("v1.37.99-eks-1", False), ("v1.38.0-gke.1", True), ("", False)],
)
async def test_only_a_server_newer_than_we_know_is_warned_of(caplog, reported, warned):
    async def version():
        return reported

    access = SimpleNamespace(endpoint=Endpoint("https://ann:hunter2@api.test/k8s", Tls()))
    credentials = SimpleNamespace(access=access, context="", source="the pod's service account")
    with caplog.at_level(logging.INFO):
        await say_where(SimpleNamespace(credentials=credentials, version=version))
    assert f"Connected to https://api.test/k8s, Kubernetes {reported}" in caplog.text
    assert ("is newer than 1.37" in caplog.text) is warned
