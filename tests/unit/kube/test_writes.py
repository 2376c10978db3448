"""The connections that carry writes, against a scripted server on loopback."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from moorage import ApiError
from moorage.kube import writes
from moorage.kube.credentials import Access
from moorage.kube.writes import Reply, Writes

CREATED = b"HTTP/1.1 201 Created\r\nContent-Length: 2\r\n\r\n{}"


@asynccontextmanager
async def serving(*replies, token="secret"):
    """Yields a function that sends a write, and each connection's requests. None hangs up."""
    left, connections = list(replies), []

    async def serve(reader, writer):
        connections.append(requests := [])
        while request := await reader.read(4096):
            requests.append(request)
            if (reply := left.pop(0)) is None:
                break
            writer.write(reply)
        writer.close()

    server = await asyncio.start_server(serve, "127.0.0.1")
    url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/prefix"
    headers = (("Authorization", f"Bearer {token}"),)
    pool = Writes(Access(url, "", headers, True, None, None, None, 0, 0), {})
    yield lambda fence=None: pool.send("POST", "/a", b"{}", "application/json", fence), connections
    pool.close()
    server.close()


async def test_a_connection_is_reused_unless_the_server_ends_it():
    chunked = b"HTTP/1.1 429 x\r\nRetry-After: 3\r\nConnection: close\r\n"
    chunked += b"Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n1\r\nb\r\n0\r\n\r\n"
    async with serving(CREATED, chunked, CREATED) as (send, connections):
        replies = [await send() for _ in range(3)]
    assert replies == [Reply(201, "", b"{}"), Reply(429, "3", b"ab"), Reply(201, "", b"{}")]
    assert [len(requests) for requests in connections] == [2, 1]
    assert connections[0][0].startswith(b"POST /prefix/a HTTP/1.1\r\n")
    assert b"\r\nAuthorization: Bearer secret\r\n" in connections[0][0]


@pytest.mark.parametrize("reply", [None, b"not HTTP\r\n\r\n", CREATED[:-1]])
async def test_a_write_without_a_whole_reply_fails_and_is_not_sent_again(reply, monkeypatch):
    monkeypatch.setattr(writes, "_REPLY_SECONDS", 0.5)
    async with serving(reply) as (send, connections):
        with pytest.raises((ConnectionError, TimeoutError)):
            await send()
    assert [len(requests) for requests in connections] == [1]


async def test_nothing_passes_a_closed_fence():
    def fence():
        raise ApiError(503, "not the leader")

    async with serving() as (send, connections):
        with pytest.raises(ApiError):
            await send(fence)
    assert not any(connections)


async def test_a_token_cannot_add_a_header():
    async with serving(token="a\r\nImpersonate-User: b") as (send, connections):
        with pytest.raises(ConnectionError, match="control character"):
            await send()
    assert connections == []
