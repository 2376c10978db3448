"""Builders, and a stand-in for the executors, that the sandbox tests share."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from moorage.testing import make_pod

API = "sandbox.opensandbox.io/v1alpha1"
TEMPLATE = "scheduling.moorage.dev/task-template"
TASK = "scheduling.moorage.dev/task"
INDEX = "batch-sandbox.sandbox.opensandbox.io/pod-index"
RUN = json.dumps({"spec": {"process": {"command": ["run"]}}})


def sandbox(replicas, template=RUN, name="job", **spec):
    annotations = {} if template is None else {TEMPLATE: template}
    return {
        "apiVersion": API,
        "kind": "BatchSandbox",
        "metadata": {"name": name, "namespace": "default", "annotations": annotations},
        "spec": {"replicas": replicas, **spec},
    }


def replica(owner, suffix, **kwargs):
    """A pod of the stored BatchSandbox `owner`, as OpenSandbox's controller makes it."""
    name, uid = owner["metadata"]["name"], owner["metadata"]["uid"]
    reference = {"apiVersion": API, "kind": "BatchSandbox", "name": name, "uid": uid}
    labels = {INDEX: str(suffix)} if isinstance(suffix, int) else {}
    metadata = {"ownerReferences": [reference | {"controller": True}], **kwargs.pop("metadata", {})}
    return make_pod(f"{name}-{suffix}", labels=labels, metadata=metadata, **kwargs)


def shards(count):
    return [{"spec": {"process": {"args": [f"shard-{i}"]}}} for i in range(count)]


class Executor(ThreadingHTTPServer):
    """One pod's executor. `reply` is a (status, headers, body) that overrides every answer.

    With a `refusal`, it cannot start a task, and answers with that body.
    """

    def __init__(self, address, port):
        super().__init__((address, port), _Handler)
        self.tasks, self.posts, self.paths, self.reply = [], [], [], None
        self.refusal = None

    def finish(self, exit_code):
        self.tasks = [
            t | {"processStatus": {"terminated": {"exitCode": exit_code}}} for t in self.tasks
        ]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._answer("/getTasks")

    def do_POST(self):
        tasks = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.posts.append(tasks)
        if self.server.refusal:
            self._answer("/setTasks", (500, {}, self.server.refusal))
            return
        self.server.tasks = [task | {"processStatus": {"running": {}}} for task in tasks]
        self._answer("/setTasks")

    def _answer(self, path, reply=None):
        self.server.paths.append(self.path)
        usual = (200 if self.path == path else 404), {}, json.dumps(self.server.tasks).encode()
        status, headers, body = reply or self.server.reply or usual
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def executors(count):
    """Executors on 127.0.0.1, 127.0.0.2 and so on, all on one free port."""
    servers = [Executor("127.0.0.1", 0)]
    servers += [Executor(f"127.0.0.{i + 1}", servers[0].server_port) for i in range(1, count)]
    for server in servers:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    try:
        yield servers
    finally:
        for server in servers:
            server.shutdown()
            server.server_close()
