"""The cookbook's plugins that ask a service, on the real API server."""

import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from moorage.testing import Harness, make_node, make_pod
from tests.docs.cookbook import blocks_of, plugin_file
from tests.e2e.test_telemetry import Https, attributes, collector  # noqa: F401
from tests.unit.offline.support import answer, bound, make, moorage, simulated, write_config

COUNTED = """
from opentelemetry import metrics, trace

JUDGED = metrics.get_meter(__name__).create_counter("load_aware_judged")


class Counted(LoadAware):
    @hookimpl
    def pre_filter(self):
        JUDGED.add(1)
        trace.get_current_span().set_attribute("load.highest", max(self.load.values()))

    @hookimpl
    def stop(self):
        print("Counted has stopped", flush=True)
"""
NODES = [make_node(name) for name in ("n1", "n2", "n3")]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.asked.set()
        self.server.answers.wait()
        reply = self.server.reply
        self.send_response(200 if reply else 503)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_POST = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


@pytest.fixture
def service():
    """It keeps every request waiting until `answers` is set."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.answers = threading.Event(), threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.answers.set()
        server.shutdown()


def profile(name, **args):
    return {
        "schedulerName": "moorage",
        "plugins": {"multiPoint": {"enabled": [{"name": name, "weight": 5}]}},
        "pluginConfig": [{"name": name, "args": args}],
    }


@pytest.fixture
def load_aware(service, tmp_path):
    """Its file, and a profile that enables it."""
    (path := tmp_path / "load.py").write_text(blocks_of("outside-data")[0] + COUNTED)
    service.reply = {"n1": 99, "n2": 70, "n3": 10}
    return path, profile("Counted", url=service.url, refreshSeconds=0.1)


def test_a_backlog_is_placed_by_outside_data_and_alike_in_every_command(
    live,
    service,
    load_aware,
    collector,  # noqa: F811
    tmp_path,
):
    path, own = load_aware
    backlog = [make_pod(f"p{number}", cpu="100m") for number in range(10)]
    created, https = live.create(*NODES, *backlog)[3:], Https(live)
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}"}
    process = live.start_moorage({"profiles": [own]}, f"--plugin={path}", *https.flags, env=env)

    live.until(service.asked.is_set)
    ready = https.get("/readyz")
    assert (ready.status, ready.data) == (500, b"waiting for Counted to start")
    assert not any(map(live.node_of, created))
    service.answers.set()
    placed = {pod["metadata"]["name"]: live.wait_bound(pod) for pod in created}
    assert set(placed.values()) == {"n3"}
    assert https.is_ready()
    assert https.value("load_aware_judged", "_total") == 10

    service.reply, healthy = None, service.reply
    restarts = "scheduler_plugin_task_restarts"
    live.until(lambda: https.value(restarts, "_total", plugin="Counted") >= 1)
    service.reply = healthy
    assert process.terminate() == 0
    assert process.log().count("Counted has stopped") == 1
    assert [attributes(s).get("load.highest") for s in collector.spans].count(99) == 10

    config = write_config(tmp_path / "config.yaml", own)
    flags = f"--plugin={path}", f"--config={config}"
    assert bound(simulated(NODES + backlog, *flags)) == placed
    live.create(make_pod("next"))
    kubeconfig = f"--kubeconfig={live.control_plane.kubeconfig}"
    (on_the_cluster,) = json.loads(moorage("explain", kubeconfig, "-ojson", *flags).stdout)["pods"]
    for pod in (on_the_cluster, *answer("explain", NODES + backlog, *flags)["pods"]):
        assert list(pod["rejected"]) == ["n1"]
        assert max(pod["feasible"], key=lambda node: pod["feasible"][node]["total"]) == "n3"

    exec(path.read_text(), names := {"__name__": "load"})
    harness = Harness(names["Counted"], nodes=NODES, objects=backlog, config={"profiles": [own]})
    asyncio.run(harness.settle())
    assert harness.bindings == placed


def test_a_standby_takes_over_with_fresh_data_and_a_failed_start_is_named(
    live, service, load_aware
):
    path, own = load_aware
    service.answers.set()
    live.create(*NODES)
    election = {"resourceName": "moorage", "retryPeriod": "200ms"}
    config = {"profiles": [own], "leaderElection": election}
    leader = live.start_moorage({**config, "profiles": [{"schedulerName": "other"}]})
    live.until(lambda: "Scheduling for" in leader.log())
    https = Https(live)
    standby = live.start_moorage(config, f"--plugin={path}", *https.flags)
    live.until(https.is_ready)

    service.reply = {"n1": 10, "n2": 70, "n3": 99}
    for _ in range(2):  # The second request follows the first one's answer.
        service.asked.clear()
        live.until(service.asked.is_set)
    service.answers.clear()  # Now it has only what it fetched as a standby.
    (pod,) = live.create(make_pod())
    assert "Scheduling for" not in standby.log()
    assert leader.terminate() == 0
    assert live.wait_bound(pod) == "n1"

    service.reply = None
    service.answers.set()
    broken = live.start_moorage(config, f"--plugin={path}")
    assert broken.wait() == 2
    assert "plugin 'Counted' failed to start: ClientResponseError: 503" in broken.log()


def test_a_pod_waits_for_a_model_while_others_are_bound(live, service, tmp_path):
    path, service.reply = plugin_file("remote-model", tmp_path), {"n2": 80}
    *_, asking, plain = live.create(
        *NODES, make_pod("asking", labels={"example.com/model": "v1"}), make_pod("plain")
    )
    config = {"profiles": [profile("ModelScore", url=service.url)]}
    process = live.start_moorage(config, f"--plugin={path}")
    assert live.wait_bound(plain)
    conditions = live.until(lambda: live.get(asking)["status"].get("conditions"))
    assert "no answer within its prefetch_timeout of 2s" in conditions[0]["message"]
    service.answers.set()
    assert live.wait_bound(asking) == "n2"
    assert process.terminate() == 0
    assert "Unclosed" not in process.log()


READER = """
from moorage import Kind, Plugin, Status, hookimpl

MAP = Kind("v1", "ConfigMap")


class Reader(Plugin):
    def __init__(self):
        self.watched = self.handle.watch(MAP, namespace="default", name="watched")

    @hookimpl
    async def start(self):
        maps = [*self.watched.values(), await self.handle.api.get(MAP, "live", "default")]
        maps += await self.handle.api.list(MAP, "default")
        await self.handle.api.create(MAP, {"metadata": {"name": "written"}})
        self.found = " ".join(each["data"]["from"] for each in maps)

    @hookimpl
    def pre_enqueue(self):
        return Status.pending(self.found)
"""


def test_explain_lets_a_plugin_read_the_live_cluster_and_a_snapshot_has_what_it_watches(
    live, tmp_path
):
    def config_map(name, source):
        return make("v1", "ConfigMap", name, {"namespace": "default"}, data={"from": source})

    live.create(*(config_map(name, name) for name in ("live", "overlaid", "watched")), make_node())
    (path := tmp_path / "reader.py").write_text(READER)
    flags = f"--plugin={path}", f"--kubeconfig={live.control_plane.kubeconfig}"
    (pod,) = answer("explain", [make_pod(), config_map("overlaid", "file")], *flags)["pods"]
    assert pod["message"] == "watched live live file watched"
    assert not live.get(config_map("written", ""))
    saved = moorage("snapshot", *flags).stdout
    assert "watched" in saved
    assert "overlaid" not in saved
