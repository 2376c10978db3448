import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from examples.dataset_cache import DATASET, DatasetCache
from moorage.testing import Harness, check_plugin, make_node, make_pod

NODES = [make_node("n1"), make_node("n2")]
TRAINER = make_pod("trainer", labels={DATASET: "faces"})


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(self.server.report).encode())


@pytest.fixture
def service():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.report = {"faces": {"n1": 10, "n2": 60}}
        server.args = {"url": f"http://127.0.0.1:{server.server_port}"}
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


async def started(service):
    harness = Harness(DatasetCache, nodes=NODES, args={"DatasetCache": service.args})
    await harness.settle()
    return harness


async def test_a_pod_is_pending_until_its_dataset_is_cached(service):
    harness = await started(service)
    await harness.submit(TRAINER, make_pod("web"))
    await harness.advance(seconds=20)
    assert list(harness.bindings) == ["web"]
    assert harness.message("trainer") == "dataset faces is not cached yet"

    service.report["faces"]["n2"] = 100
    await harness.advance(seconds=10)
    assert harness.bindings["trainer"] == "n2"


async def test_scores_follow_the_service_and_outlast_a_bad_reply(service, caplog):
    harness = await started(service)
    service.report = {"faces": {"n1": 900}}
    await harness.advance(seconds=10)
    assert harness.scores(TRAINER, "DatasetCache") == {"n1": 10, "n2": 60}
    assert "Keeping the last report" in caplog.text

    service.report = {"faces": {"n1": 90}}
    await harness.advance(seconds=10)
    assert harness.scores(TRAINER, "DatasetCache") == {"n1": 90, "n2": 0}


def test_the_first_decision_has_the_report(service):
    harness = Harness(DatasetCache, nodes=NODES, args={"DatasetCache": service.args})
    assert harness.scores(TRAINER, "DatasetCache") == {"n1": 10, "n2": 60}


def test_conformance(service):
    check_plugin(DatasetCache, pods=[TRAINER], nodes=NODES, args=service.args)
