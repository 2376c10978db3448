"""Metrics, traces, logs and the HTTPS routes of `moorage run`."""

import json
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import urllib3
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from moorage.testing import make_node, make_pod
from moorage.testing.process import free_port

SECRET = "hunter2-do-not-show"
STABLE = [
    "scheduler_schedule_attempts",
    "scheduler_scheduling_attempt_duration_seconds",
    "scheduler_framework_extension_point_duration_seconds",
    "scheduler_pending_pods",
    "scheduler_queue_incoming_pods",
    "scheduler_pod_scheduling_attempts",
    "scheduler_pod_scheduling_sli_duration_seconds",
    "scheduler_preemption_attempts",
    "scheduler_preemption_victims",
    "scheduler_plugin_execution_duration_seconds",
]
PLUGIN = """
import time
from moorage import Plugin, hookimpl

class Moody(Plugin):
    def __init__(self):
        hold = {"metadata": {"name": "hold", "uid": "hold"}, "spec": {"nodeName": "n1"}}
        self.handle.put_placeholder(hold)

    @hookimpl
    def pre_filter(self, pod):
        if pod.name == "stuck":
            time.sleep(3600)
        if pod.name == "broken":
            raise ValueError(pod.annotations["note"])
"""


class Https:
    def __init__(self, live):
        self.port = free_port()
        self.token = live.control_plane.token
        self.flags = f"--secure-port={self.port}", "--bind-address=127.0.0.1"
        plane = live.control_plane
        self.flags += f"--tls-cert-file={plane.certificate}", f"--tls-private-key-file={plane.key}"
        self._http = urllib3.PoolManager(ca_certs=str(plane.certificate), retries=False, timeout=30)

    def get(self, path, token=None):
        token = self.token if token is None else token
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return self._http.request("GET", f"https://127.0.0.1:{self.port}{path}", headers=headers)

    def is_ready(self):
        with suppress(urllib3.exceptions.HTTPError):
            return self.get("/readyz", token="").status == 200

    def metrics(self):
        families = text_string_to_metric_families(self.get("/metrics").data.decode())
        return {family.name: family for family in families}

    def value(self, family, suffix="", **labels):
        samples = self.metrics()[family].samples
        return sum(
            s.value
            for s in samples
            if s.name == family + suffix and labels.items() <= s.labels.items()
        )


@pytest.fixture
def plugin_flag(tmp_path):
    (tmp_path / "moody.py").write_text(PLUGIN)
    return f"--plugin={tmp_path / 'moody.py'}"


@pytest.fixture
def collector():
    """An OTLP receiver. Its `spans` gain an entry for each span that it is sent."""

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            server.bodies.append(body)
            for by_resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                server.resource = attributes(by_resource.resource)
                server.spans += [span for scope in by_resource.scope_spans for span in scope.spans]
            self.send_response(200)
            self.end_headers()

    server = ThreadingHTTPServer(("127.0.0.1", 0), Receiver)
    server.spans, server.bodies = [], []
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def attributes(holder):
    return {a.key: a.value.string_value or a.value.int_value for a in holder.attributes}


def with_secret(pod):
    pod["spec"]["containers"][0]["env"] = [{"name": "PASSWORD", "value": SECRET}]
    return pod


def shape(family):
    """What a dashboard relies on: the type, the label names and the buckets."""
    labels = {name for sample in family.samples for name in sample.labels}
    return family.type, labels, {s.labels["le"] for s in family.samples if "le" in s.labels}


def test_metrics_have_kube_schedulers_names_labels_and_buckets(live):
    ours, theirs = Https(live), Https(live)
    kubeconfig = live.control_plane.kubeconfig
    reviews = (
        f"--authentication-kubeconfig={kubeconfig}",
        f"--authorization-kubeconfig={kubeconfig}",
    )
    live.start_kube_scheduler(None, *theirs.flags, *reviews, "--authentication-skip-lookup")
    live.start_moorage(None, *ours.flags)
    for name in ("default-scheduler", "moorage"):
        mine = {"schedulerName": name, "nodeSelector": {"for": name}}
        live.create(*(make_node(f"{name}-{i}", cpu=1, labels={"for": name}) for i in (1, 2)))
        live.create(*(make_pod(f"{name}-{i}", cpu=1, node=f"{name}-{i}") for i in (1, 2)))
        # Timings are sampled, so there must be enough attempts for one to be.
        small = live.create(*(make_pod(f"{name}-small-{i}", **mine) for i in range(150)))
        live.wait_bound(small[-1])
        live.wait_unschedulable(*live.create(make_pod(f"{name}-urgent", cpu=1, priority=9, **mine)))
    live.until(lambda: theirs.is_ready() and set(STABLE) <= theirs.metrics().keys())

    found, wanted = ours.metrics(), theirs.metrics()
    assert {name: shape(found[name]) for name in STABLE} == {n: shape(wanted[n]) for n in STABLE}
    attempts = "scheduler_schedule_attempts", "_total"
    live.until(lambda: ours.value(*attempts, result="scheduled", profile="moorage") == 150)
    assert ours.value(*attempts, result="error") == 0
    assert ours.value("scheduler_pending_pods", queue="unschedulable") == 1
    assert ours.value("scheduler_preemption_victims", "_sum") == 1
    assert ours.value("rest_client_requests", "_total", code="201", method="POST") >= 150
    assert ours.value("leader_election_master_status") == 1
    for each in (ours, theirs):
        added = {"queue": "active", "event": "UnschedulablePodAdd"}
        assert each.value("scheduler_queue_incoming_pods", "_total", **added) == 151
        assert each.value("scheduler_pod_scheduling_sli_duration_seconds", "_count") == 150


def test_health_is_open_and_the_rest_needs_an_allowed_token(live, plugin_flag):
    https = Https(live)
    profile = {
        "plugins": {"multiPoint": {"enabled": [{"name": "Moody"}]}},
        "pluginConfig": [{"name": "Moody", "args": {"password": SECRET, "retries": 3}}],
    }
    live.create(make_node(), make_pod("theirs", node="n1", cpu=1, schedulerName="other"))
    process = live.start_moorage(
        {"profiles": [profile]}, *https.flags, plugin_flag, "--stall-timeout=3", "-v=10"
    )
    live.wait_bound(*live.create(with_secret(make_pod("web", cpu=2))))
    live.wait_unschedulable(*live.create(with_secret(make_pod("big", cpu=99))))

    for path in ("/healthz", "/livez", "/readyz"):
        assert https.get(path, token="").data == b"ok"
    unprivileged = live.service_account_token()
    routes = ["/metrics", "/configz", "/debug/queue", "/debug/nodes", "/debug/pods/default/web"]
    for path in routes:
        statuses = [https.get(path, token).status for token in ("", "wrong", unprivileged, None)]
        assert statuses == [401, 401, 403, 200], path
        assert SECRET not in https.get(path).data.decode()

    (shown,) = https.get("/configz").json()["componentconfig"]["profiles"]
    assert shown["pluginConfig"]["Moody"] == {"password": "(hidden)", "retries": 3}
    (queued,) = https.get("/debug/queue").json()["pods"]
    assert (queued["pod"], queued["waitsFor"]) == ("default/big", ["NodeResourcesFit"])
    node = https.get("/debug/nodes/n1").json()
    holders = [[each["pod"] for each in node[kind]] for kind in ("own", "foreign", "placeholder")]
    assert holders == [["default/web"], ["default/theirs"], ["default/hold"]]
    assert node["requested"] == {"cpu": 3000, "pods": 3}
    assert https.get("/debug/pods/default/web").json()["node"] == "n1"
    assert "Insufficient cpu" in https.get("/debug/pods/default/big").json()["message"]
    assert https.get("/debug/pods/default/unknown").status == 404

    live.create(make_pod("stuck"))
    live.until(lambda: https.get("/livez", token="").status == 500)
    for secret in (SECRET, https.token, unprivileged):
        assert secret not in process.log()


def test_each_attempt_is_a_trace_and_logs_can_be_json(live, collector, plugin_flag):
    env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}",
        "OTEL_RESOURCE_ATTRIBUTES": "k8s.cluster.name=test",
        "OTEL_BSP_SCHEDULE_DELAY": "600000",  # So that it is the shutdown that sends them.
    }
    live.create(make_node("n1"), make_node("n2"))
    process = live.start_moorage(None, plugin_flag, "--logging-format=json", env=env)
    live.wait_bound(*live.create(with_secret(make_pod("web", cpu=1))))
    live.wait_unschedulable(*live.create(make_pod("broken", annotations={"note": "a\nb"})))
    assert process.terminate() == 0

    def children(parent):
        return {
            span.name: span for span in collector.spans if span.parent_span_id == parent.span_id
        }

    roots = {attributes(s)["k8s.pod.name"]: s for s in collector.spans if not s.parent_span_id}
    points = children(roots["web"])
    assert {"PreFilter", "Filter", "PreScore", "Score", "Reserve", "Bind"} <= points.keys()
    assert "NodeResourcesFit" in children(points["Filter"])
    assert list(children(points["Bind"])) == ["DefaultBinder"]
    assert attributes(roots["web"])["moorage.result"] == "scheduled"
    culprit = children(children(roots["broken"])["PreFilter"])["Moody"]
    assert culprit.status.code == culprit.status.STATUS_CODE_ERROR
    assert {
        "service.name": "moorage",
        "k8s.cluster.name": "test",
    }.items() <= collector.resource.items()
    assert not any(SECRET.encode() in body for body in collector.bodies)

    lines = [json.loads(line) for line in process.log().splitlines()]
    error = next(line for line in lines if line["level"] == "error")
    assert error["msg"].endswith('plugin "Moody": ValueError: a\nb')


OWN = """
import asyncio, logging
import prometheus_client
from opentelemetry import metrics, trace
from moorage import Plugin, hookimpl

log = logging.getLogger(__name__)
PLAIN = prometheus_client.Counter("own_plain_total", "")
OPEN = metrics.get_meter("own").create_counter("own_open")

class Own(Plugin):
    @hookimpl
    def pre_filter(self, pod):
        PLAIN.inc()
        OPEN.add(1)
        trace.get_current_span().set_attribute("own.pod", pod.name)

    @hookimpl
    async def pre_bind(self, pod):
        await asyncio.sleep(0.05)
        with trace.get_tracer("own").start_as_current_span(f"mount {pod.name}"):
            log.debug("Mounting", extra={"volumes": 2})
"""


def test_a_plugins_own_counters_spans_and_log_lines_come_out(live, collector, tmp_path):
    (path := tmp_path / "own.py").write_text(OWN)
    https, env = (
        Https(live),
        {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}"},
    )
    _, *pods = live.create(make_node("n1"), make_pod("a"), make_pod("b"))
    flags = f"--plugin={path}", "--logging-format=json", "-v=4"
    process = live.start_moorage(None, *https.flags, *flags, env=env)
    for pod in pods:
        live.wait_bound(pod)
    assert (https.value("own_plain", "_total"), https.value("own_open", "_total")) == (2, 2)
    assert process.terminate() == 0

    by_id = {span.span_id: span for span in collector.spans}

    def lineage(span):
        """The names up to the root's, and the root's pod."""
        parent = by_id.get(span.parent_span_id)
        return [span.name, *(lineage(parent) if parent else [attributes(span)["k8s.pod.name"]])]

    lines = [json.loads(line) for line in process.log().splitlines()]
    for name in "ab":
        (marked,) = (s for s in collector.spans if attributes(s).get("own.pod") == name)
        assert lineage(marked) == ["Own", "PreFilter", "Schedule", name]
        (own,) = (span for span in collector.spans if span.name == f"mount {name}")
        assert lineage(own)[1:] == ["Own", "PreBind", "Schedule", name]
        (line,) = (x for x in lines if x["msg"] == "Mounting" and x["pod"] == f"default/{name}")
        fields = [line[key] for key in ("logger", "plugin", "extension_point", "node", "volumes")]
        assert fields == ["own", "Own", "PreBind", "n1", 2]


def test_it_serves_with_its_own_certificate_and_names_a_port_that_is_taken(live):
    port = free_port()
    with socket.create_server(("127.0.0.1", port)):
        refused = live.start_moorage(None, f"--secure-port={port}", "--bind-address=127.0.0.1")
        assert refused.wait() == 2
    assert f"cannot listen on 127.0.0.1, port {port}" in refused.log()

    process = live.start_moorage(None, f"--secure-port={port}", "--bind-address=127.0.0.1")
    live.until(lambda: "Scheduling for" in process.log())
    unverified = urllib3.PoolManager(cert_reqs="CERT_NONE")
    with pytest.warns(urllib3.exceptions.InsecureRequestWarning):
        assert unverified.request("GET", f"https://127.0.0.1:{port}/readyz").status == 200
