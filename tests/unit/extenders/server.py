"""An extender on loopback whose verbs are functions from a request's JSON to a reply's."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class ExtenderServer(ThreadingHTTPServer):
    """A verb may also return an int, for that HTTP status, or bytes, for that body."""

    def __init__(self, tls=None, **verbs):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.verbs = verbs
        self.requests = []
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}/ext/"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients that time out or are killed hang up."""

    def entry(self, **fields):
        """Its entry in a config's `extenders`."""
        verbs = {f"{verb}Verb": verb for verb in self.verbs}
        return {"urlPrefix": self.url, "weight": 1, **verbs, **fields}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        verb = self.path.removeprefix("/ext/")
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((verb, request))
        reply = self.server.verbs[verb](request)
        self.send_response(reply if isinstance(reply, int) else 200)
        self.end_headers()
        self.wfile.write(reply if isinstance(reply, bytes) else json.dumps(reply).encode())

    def log_message(self, *_):
        pass
