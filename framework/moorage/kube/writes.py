"""Kept-alive connections for writes, with replies parsed by llhttp.

Every pod costs a Binding and an Event, and aiohttp spends more on those two requests than the
scheduling cycle does on 5,000 nodes. A write needs none of what that pays for: no redirects,
cookies, compression or streaming.
"""

import asyncio
import ssl
import time
from collections.abc import Callable
from typing import NamedTuple, cast

import httptools
from yarl import URL

from moorage.kube.credentials import Access

_CONNECT_SECONDS = 10
_REPLY_SECONDS = 30
_IDLE_SECONDS = 15  # Well under the time after which a server or load balancer hangs up.

Fence = Callable[[], None]
"""Raises `ApiError` if this process may not write now."""


class Reply(NamedTuple):
    status: int
    retry_after: str
    body: bytes


class _Connection(asyncio.Protocol):
    """One request at a time. The `on_` methods are the parser's callbacks."""

    def __init__(self) -> None:
        self.idle_since = 0.0
        self.reusable = True
        self._aborted = False
        self._parser = httptools.HttpResponseParser(self)
        self._reply: asyncio.Future[Reply] | None = None
        self._retry_after = ""
        self._body: list[bytes] = []

    def send(self, request: bytes) -> asyncio.Future[Reply]:
        self._reply = asyncio.get_running_loop().create_future()
        if self._aborted:
            self._reply.set_exception(ConnectionError("the connection was closed"))
        else:
            self._transport.write(request)
        return self._reply

    def fail(self, error: OSError) -> None:
        self.reusable = False
        if not self._aborted:
            self._aborted = True
            self._transport.abort()
        if self._reply and not self._reply.done():
            self._reply.set_exception(error)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self.fail(ConnectionError(str(exc or "the connection was closed")))
        # The parser refers back to us, and the transport's buffers must not wait for a collection.
        del self._parser, self._transport

    def data_received(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.fail(ConnectionError("the reply is not HTTP"))

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() == b"retry-after":
            self._retry_after = value.decode("latin-1")

    def on_body(self, chunk: bytes) -> None:
        self._body.append(chunk)

    def on_message_complete(self) -> None:
        reply = Reply(self._parser.get_status_code(), self._retry_after, b"".join(self._body))
        self._retry_after, self._body = "", []
        if self._reply is None or self._reply.done():
            self.fail(ConnectionError("a reply that nobody asked for"))
        elif reply.status >= 200:
            self.reusable = self._parser.should_keep_alive()
            self._reply.set_result(reply)


class Writes:
    """The connections for one `Access`. It cannot go through a proxy."""

    def __init__(self, access: Access, headers: dict[str, str]) -> None:
        self.access = access
        self._url = url = URL(access.server, encoded=True)
        self._prefix = url.raw_path.rstrip("/")
        fields = [("Host", url.host_port_subcomponent), *headers.items(), *access.headers]
        lines = [f"{name}: {value}" for name, value in fields]
        self._fields = "".join(f"{line}\r\n" for line in lines)
        self._printable = all(line.isprintable() for line in lines)
        self._idle: list[_Connection] = []
        self._closed = False

    async def send(
        self, method: str, path: str, body: bytes, media: str, fence: Fence | None
    ) -> Reply:
        """Raises OSError if no reply came. Nothing is ever sent twice."""
        head = (
            f"{method} {self._prefix}{path} HTTP/1.1\r\n{self._fields}"
            f"Content-Type: {media}\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        if (connection := self._reuse()) is None:
            if fence:
                fence()  # A process that may not write need not connect either.
            connection = await self._connect()
        timer = asyncio.get_running_loop().call_later(_REPLY_SECONDS, self._time_out, connection)
        try:
            if fence:
                fence()  # With no await between this and the socket.
            reply = await connection.send(head.encode() + body)
        except BaseException:
            connection.fail(ConnectionAbortedError())
            raise
        finally:
            timer.cancel()
        connection.idle_since = time.monotonic()
        self._idle.append(connection)
        if self._closed:
            self._drop_idle()
        return reply

    def close(self) -> None:
        """Requests that are under way still get their replies."""
        self._closed = True
        self._drop_idle()

    def _reuse(self) -> _Connection | None:
        while self._idle:
            connection = self._idle.pop()
            if connection.reusable and time.monotonic() - connection.idle_since < _IDLE_SECONDS:
                return connection
            connection.fail(ConnectionAbortedError())
        return None

    async def _connect(self) -> _Connection:
        if not self._printable:
            raise ConnectionError("the credentials have a control character in them")
        url, access = self._url, self.access
        secure = url.scheme == "https"
        tls = cast(ssl.SSLContext, access.tls) if secure else None
        name = (access.tls_server_name or url.raw_host) if secure else None
        async with asyncio.timeout(_CONNECT_SECONDS):
            _, connection = await asyncio.get_running_loop().create_connection(
                _Connection, url.raw_host or "", url.port or 0, ssl=tls, server_hostname=name
            )
        return connection

    def _time_out(self, connection: _Connection) -> None:
        connection.fail(TimeoutError())
        self._drop_idle()  # Whatever silenced one has probably silenced them all.

    def _drop_idle(self) -> None:
        while self._idle:
            self._idle.pop().fail(ConnectionAbortedError())
