"""With the same files and environment, the real kubectl and moorage send the same request."""

import asyncio
import json
import os
import pty
import socket
import sys
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pycurl
import pytest
from kubernetes.client import CoreApi

from moorage import ApiError
from moorage.kube import connect
from moorage.kube.credentials import Credentials
from moorage.kube.transport import Transport
from moorage.model.errors import InputError
from moorage.net.endpoint import Endpoint
from moorage.testing.binaries import binary
from tests.unit.net.chain import intermediate_authority

EXEC_VERSION = "client.authentication.k8s.io/v1"
PLUGIN = f"""#!{sys.executable}
import hashlib, json, os, sys
print("Log in at example.test", file=sys.stderr)
asked = json.loads(os.environ["KUBERNETES_EXEC_INFO"])
given = [asked, sys.argv[1:], os.getcwd(), os.environ["TENANT"], sys.stdin.isatty()]
token = hashlib.sha256(json.dumps(given, sort_keys=True).encode()).hexdigest()
token += "-typed" if asked["spec"]["interactive"] else ""
expiry = "2999-01-01T00:00:00.123456789Z"
print(json.dumps(asked | dict(status=dict(token=token, expirationTimestamp=expiry))))
"""


class Handler(BaseHTTPRequestHandler):
    """Answers /api, redirects /STATUS/HOST/..., and notes who asked for what."""

    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        who = [(name.lower(), value) for name, value in self.headers.items()]
        who = sorted(h for h in who if h[0].startswith(("authorization", "impersonate-")))
        self.server.seen.append((self.command, self.path.partition("?")[0].rstrip("/"), who))
        status, _, moved = self.path[1:].partition("/")
        self.send_response(int(status) if status.isdigit() else 200)
        if status.isdigit():
            host, _, path = moved.partition("/")
            self.send_header("Location", f"https://{host}:{self.server.server_port}/{path}")
        body = b'{"kind": "APIVersions", "versions": [], "serverAddressByClientCIDRs": []}'
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


class Scene:
    def __init__(self, folder, stack, monkeypatch):
        self.folder, self._stack, self._monkeypatch = folder, stack, monkeypatch
        self.authority, context = intermediate_authority(folder)
        self.seen = []
        self.port = self.serve(context)
        self.url = f"https://127.0.0.1:{self.port}"

    def serve(self, tls=None):
        server = self._stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.seen = self.seen
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        self._stack.callback(server.shutdown)
        return server.server_port

    def file(self, name, user=None, cluster=None, current=None):
        cluster = {"server": self.url, "certificate-authority": "middle.crt", **(cluster or {})}
        document = {
            "current-context": name if current is None else current,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": user or {"token": name}}],
        }
        (self.folder / name).write_text(json.dumps(document))
        return name

    def use(self, *names):
        paths = os.pathsep.join(str(self.folder / name) for name in names)
        self._monkeypatch.setenv("KUBECONFIG", paths)

    async def agreed_request(self, stdin=asyncio.subprocess.DEVNULL):
        """The last request of kubectl, moorage and `kubernetes_client()`, which must be equal."""
        argv = binary("kubectl"), "get", "--raw=/api"
        assert await (await asyncio.create_subprocess_exec(*argv, stdin=stdin)).wait() == 0
        theirs = self.seen.pop()
        async with connect(None) as cluster:
            assert self.seen.pop() == theirs
            CoreApi(cluster.kubernetes_client()).get_api_versions()
            assert self.seen.pop() == theirs
        return theirs

    async def agreed_token(self, **options):
        return dict((await self.agreed_request(**options))[2])["authorization"].split()[1]

    def exec_user(self, **fields):
        (self.folder / "login").write_text(PLUGIN)
        (self.folder / "login").chmod(0o700)
        plugin = {"apiVersion": EXEC_VERSION, "command": "./login", "args": ["a b"]}
        plugin |= {"env": [{"name": "TENANT", "value": "t"}], "interactiveMode": "IfAvailable"}
        return {"exec": plugin | fields}


@pytest.fixture
def scene(tmp_path, monkeypatch):
    """Its authority is an intermediate, so every test here also shows that one is trusted."""
    with ExitStack() as stack:
        yield Scene(tmp_path, stack, monkeypatch)


async def test_the_first_current_context_wins(scene):
    (scene.folder / "empty").write_text("# nothing yet\n")
    unset = scene.file("unset", current="")
    scene.use("absent", "empty", unset, scene.file("dev"), scene.file("prod"))
    assert await scene.agreed_token() == "dev"
    scene.use(scene.file("chooser", current="prod"), "dev", "prod", unset)
    assert await scene.agreed_token() == "prod"


async def test_every_field_of_impersonation_is_sent(scene):
    extra = {"example.com/scope": ["read", "write"]}
    user = {"as": "ann", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": extra}
    scene.use(scene.file("config", {"token": "t", **user}))
    assert len((await scene.agreed_request())[2]) == 7


async def test_an_exec_plugin_is_told_the_same_and_its_prompt_shows(scene, capfd):
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "x"}}
    user = scene.exec_user(provideClusterInfo=True)
    scene.use(scene.file("config", user, {"extensions": [extension]}))
    assert len(await scene.agreed_token()) == 64
    assert capfd.readouterr().err.count("Log in at example.test") == 2

    scene.use(scene.file("config", {"token": "static", **user}))
    assert await scene.agreed_token() == "static"


@pytest.mark.parametrize(("mode", "typed"), [("IfAvailable", True), ("Never", False)])
async def test_an_exec_plugin_gets_the_terminal(scene, monkeypatch, mode, typed):
    scene.use(scene.file("config", scene.exec_user(interactiveMode=mode)))
    keyboard, terminal = pty.openpty()
    with open(keyboard), open(terminal) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        assert (await scene.agreed_token(stdin=stdin)).endswith("-typed") is typed


@pytest.mark.parametrize(
    ("fields", "told"),
    [
        ({"command": "absent-login", "installHint": "Ask IT"}, "not installed. Ask IT"),
        ({"interactiveMode": "Always"}, "not a terminal"),
        ({"command": "false"}, "exited with 1"),
        ({"command": "echo", "args": ["hunter2"]}, "did not print an ExecCredential.$"),
    ],
)
def test_an_exec_plugin_that_fails_says_how(scene, fields, told):
    scene.use(scene.file("config", scene.exec_user(**fields)))
    with pytest.raises(InputError, match=told):
        Credentials(None)


async def test_a_server_without_a_scheme_is_plain_http_and_gets_no_token(scene):
    scene.use(scene.file("config", cluster={"server": f"127.0.0.1:{scene.serve()}"}))
    assert await scene.agreed_request() == ("GET", "/api", [])


async def test_redirects_are_followed_on_the_same_host_and_never_change_a_write(scene):
    scene.use(scene.file("config"))
    transport = Transport(Credentials(None))
    await transport.call("GET", "/302/127.0.0.1/a")
    await transport.call("POST", "/307/127.0.0.1/b", {})
    (await transport.stream("/308/127.0.0.1/c", 60, {})).close()
    token = [("authorization", "Bearer config")]
    assert scene.seen[1::2] == [("GET", "/a", token), ("POST", "/b", token), ("GET", "/c", token)]
    for method, path in [("POST", "/302/127.0.0.1/d"), ("GET", "/307/localhost/d")]:
        with pytest.raises(ApiError, match=r"redirected to https://.*/d, which is not followed"):
            await transport.call(method, path)
    await transport.close()


async def test_a_socks_proxy_is_given_the_servers_name(scene):
    asked = []

    async def pipe(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)
        writer.close()

    async def socks(reader, writer):
        await reader.read(64)
        writer.write(b"\5\0")
        asked.append((await reader.read(300))[5:-2])
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", scene.port)
        writer.write(b"\5\0\0\1" + bytes(6))
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

    async with await asyncio.start_server(socks, "127.0.0.1", 0) as proxy:
        cluster = {"server": "https://cluster.invalid", "tls-server-name": "127.0.0.1"}
        cluster["proxy-url"] = f"socks5://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        scene.use(scene.file("config", cluster=cluster))
        async with connect(None):
            assert asked == [b"cluster.invalid"]


async def test_a_write_goes_to_the_second_address_if_the_first_is_silent(scene, monkeypatch):
    configure = Endpoint.configure

    def with_two_addresses(endpoint, curl):
        configure(endpoint, curl)
        curl.setopt(pycurl.RESOLVE, [f"localhost:{port}:127.0.0.2,127.0.0.1"])

    port = scene.serve()
    monkeypatch.setattr(Endpoint, "configure", with_two_addresses)
    scene.use(scene.file("config", cluster={"server": f"http://localhost:{port}"}))
    # Once its backlog is full, a listener drops every further attempt to connect.
    with (
        socket.create_server(("127.0.0.2", port), backlog=0),
        socket.create_connection(("127.0.0.2", port)),
    ):
        with pytest.raises(TimeoutError):
            socket.create_connection(("127.0.0.2", port), timeout=0.2)
        transport = Transport(Credentials(None))
        await transport.call("POST", "/lease", {}, timeout=5)
        await transport.close()
    assert scene.seen[0][:2] == ("POST", "/lease")
