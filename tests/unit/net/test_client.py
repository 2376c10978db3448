"""The HTTP client, against a scripted server on loopback."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from moorage import ApiError
from moorage.net.client import HttpClient, Reply
from moorage.net.endpoint import Endpoint
from moorage.net.tls import Tls

CREATED = b"HTTP/1.1 201 Created\r\nContent-Length: 2\r\n\r\n{}"
OPENED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
HANG_UP = None


class Server:
    """Answers each request with the next reply, and keeps each connection's requests."""

    def __init__(self, replies):
        self.replies = list(replies)
        self.connections = []
        self.client = HttpClient()

    async def serve(self, reader, writer):
        self.writer = writer
        self.connections.append(requests := [])
        while request := await reader.read(4096):
            requests.append(request)
            if (reply := self.replies.pop(0)) is HANG_UP:
                break
            writer.write(reply)
        writer.close()

    @property
    def requests(self):
        return [request for connection in self.connections for request in connection]

    async def send(self, method="POST", timeout=60, **options):
        body = None if method == "GET" else b"{}"
        return await self.client.request(
            self.endpoint, method, "/a", body, timeout=timeout, **options
        )


@asynccontextmanager
async def serving(*replies, **options):
    server = Server(replies)
    listener = await asyncio.start_server(server.serve, "127.0.0.1")
    url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}/prefix/"
    server.endpoint = Endpoint(url, Tls(), (("Authorization", "Bearer secret"),), **options)
    yield server
    await server.client.close()
    listener.close()


async def test_a_connection_is_reused_unless_the_server_ends_it():
    chunked = b"HTTP/1.1 429 x\r\nRetry-After: 3\r\nConnection: close\r\n"
    chunked += b"Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n1\r\nb\r\n0\r\n\r\n"
    async with serving(CREATED, chunked, CREATED) as server:
        replies = [await server.send() for _ in range(3)]
    assert replies == [Reply(201, 0, b"{}"), Reply(429, 3, b"ab"), Reply(201, 0, b"{}")]
    assert [len(requests) for requests in server.connections] == [2, 1]
    assert server.requests[0].startswith(b"POST /prefix/a HTTP/1.1\r\n")
    assert b"\r\nAuthorization: Bearer secret\r\n" in server.requests[0]


async def test_a_request_inherits_nothing_from_the_last():
    methods = ["PATCH", "GET", "DELETE", "POST", "PUT", "GET"]
    async with serving(*[CREATED] * len(methods)) as server:
        for method in methods:
            await server.send(method, media=f"type/{method}")
    for method, request in zip(methods, server.requests, strict=True):
        assert request.startswith(f"{method} ".encode())
        assert request.endswith(b"{}") == (b"type/" in request) == (method != "GET")
        assert method == "GET" or f"Content-Type: type/{method}\r\n".encode() in request


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE"])
@pytest.mark.parametrize(
    ("reply", "raised"),
    [
        pytest.param(HANG_UP, ConnectionError, id="hung up"),
        pytest.param(b"not HTTP\r\n\r\n", ConnectionError, id="not HTTP"),
        pytest.param(CREATED[:-1], TimeoutError, id="never finished"),
    ],
)
async def test_a_write_without_a_whole_reply_fails_and_is_not_sent_again(method, reply, raised):
    async with serving(CREATED, reply, CREATED) as server:
        await server.send()
        with pytest.raises(raised):
            await server.send(method, timeout=0.2 if raised is TimeoutError else 60)
        assert (await server.send()).status == 201
    assert len(server.requests) == 3


async def test_a_read_is_sent_again_when_a_kept_connection_closes():
    async with serving(CREATED, HANG_UP, CREATED) as server:
        assert [(await server.send("GET")).status for _ in range(2)] == [201, 201]


@pytest.mark.parametrize("questions_passed", [0, 1])
async def test_nothing_passes_a_fence_that_closes_before_the_connection_opens(questions_passed):
    passes = [True] * questions_passed

    def fence():
        if not passes:
            raise ApiError(503, "not the leader")
        passes.pop()

    async with serving(CREATED) as server:
        with pytest.raises(ApiError, match="not the leader"):
            await server.send("DELETE", fence=fence)
        await server.send("GET")
    assert [request[:3] for request in server.requests] == [b"GET"]
    assert len(server.connections) <= 1 + questions_passed


@pytest.mark.parametrize(("follow", "status"), [(False, 307), (True, 201)])
async def test_a_redirect_is_followed_only_on_request(follow, status):
    moved = b"HTTP/1.1 307 x\r\nLocation: /b\r\nContent-Length: 0\r\n\r\n"
    async with serving(moved, CREATED, follow_redirects=follow) as server:
        assert (await server.send()).status == status
    assert all(request.endswith(b"{}") for request in server.requests)


async def test_the_environment_names_no_proxy(monkeypatch):
    async with serving(CREATED) as proxy, serving(CREATED) as server:
        monkeypatch.setenv("http_proxy", f"http://{proxy.endpoint.host}")
        monkeypatch.setenv("no_proxy", "")
        await server.send()
    assert (len(server.requests), proxy.requests) == (1, [])


def test_a_token_cannot_add_a_header():
    with pytest.raises(ValueError, match="Authorization header must be one line"):
        Endpoint("https://localhost", Tls(), (("Authorization", "a\r\nImpersonate-User: b"),))


@pytest.mark.parametrize("ending", ["whole", "cut", "closed by us"])
async def test_a_stream_is_read_as_it_comes_and_a_cut_is_not_an_end(ending):
    async with serving(OPENED) as server:
        head, stream = await server.client.stream(server.endpoint, "/a", 60)
        server.writer.write(b"1\r\na\r\n")
        assert (head.status, await stream.read()) == (200, b"a")

        rest = asyncio.create_task(stream.read())
        if ending == "cut":
            server.writer.close()
            with pytest.raises(ConnectionError):
                await rest
        else:
            if ending == "whole":
                server.writer.write(b"0\r\n\r\n")
            else:
                asyncio.get_running_loop().call_soon(stream.close)
            assert await rest == b""
        stream.close()


async def test_a_silent_stream_times_out():
    async with serving(b"") as server:
        with pytest.raises(TimeoutError):
            await server.client.stream(server.endpoint, "/a", 0.01)


async def test_a_refused_stream_comes_with_its_body():
    async with serving(CREATED, b"HTTP/1.1 403 x\r\nContent-Length: 2\r\n\r\nno") as server:
        await server.send()
        head, _ = await server.client.stream(server.endpoint, "/a", 60)
    assert head == Reply(403, 0, b"no")
