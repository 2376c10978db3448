"""Requests and streams over libcurl, on the running event loop."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import pycurl

from moorage.net.endpoint import Endpoint

JSON = "application/json"

Fence = Callable[[], None]
"""Raises if this process may not write now."""

_KEPT_CONNECTIONS = 128
_STALL_SECONDS = 30


class UntrustedError(ConnectionError):
    """The server's certificate did not pass, so trying again will not help."""


class Reply(NamedTuple):
    """`retry_after` is in seconds, and 0 if the server named none. `location` is a redirect's."""

    status: int
    retry_after: int
    body: bytes
    location: str = ""


class _Transfer:
    """A libcurl handle for one method and type of body. It carries one request at a time."""

    def __init__(self, endpoint: Endpoint, method: str, media: str) -> None:
        self.endpoint = endpoint
        self.chunks: list[bytes] = []
        self.curl = pycurl.Curl()
        self._timeout: float | None = 0
        self._fence: Fence | None = None
        self._is_write, self._sent = method != "GET", False
        self._stopped_by: Exception | None = None
        endpoint.configure(self.curl)
        self.curl.setopt(pycurl.CUSTOMREQUEST, None if method in ("GET", "POST") else method)
        self.curl.setopt(pycurl.HTTPHEADER, endpoint.header_lines(media))
        self.curl.setopt(pycurl.WRITEFUNCTION, self.chunks.append)
        self.curl.setopt(pycurl.PREREQFUNCTION, self._before_sending)
        if endpoint.follow_redirects:
            self.curl.setopt(pycurl.HEADERFUNCTION, self._answered)

    def prepare(
        self, path: str, body: bytes | None, fence: Fence | None, timeout: float | None
    ) -> None:
        curl = self.curl
        self._fence, self._sent = fence, False
        if timeout != self._timeout:
            self._timeout = timeout
            curl.setopt(pycurl.TIMEOUT_MS, math.ceil((timeout or 0) * 1000))
            curl.setopt(pycurl.LOW_SPEED_LIMIT, 1 if timeout is None else 0)
            curl.setopt(pycurl.LOW_SPEED_TIME, _STALL_SECONDS if timeout is None else 0)
        curl.setopt(pycurl.URL, (self.endpoint.curl_url + path).encode())
        if self._is_write:
            curl.setopt(pycurl.POSTFIELDS, body or b"")

    @property
    def status(self) -> int:
        return int(self.curl.getinfo(pycurl.RESPONSE_CODE))

    def take_body(self) -> bytes:
        body = b"".join(self.chunks)
        self.chunks.clear()
        return body

    def take_reply(self) -> Reply:
        status, info = self.status, self.curl.getinfo
        location = info(pycurl.REDIRECT_URL) if 300 <= status < 400 else None
        return Reply(status, info(pycurl.RETRY_AFTER), self.take_body(), location or "")

    def ended_by_hanging_up(self, error: BaseException) -> bool:
        """A body of no stated length may end without TLS's close_notify, which Go allows too.

        If it was cut short instead, it is not JSON, and the caller will find that.
        """
        return bool(
            error.args[0] == pycurl.E_RECV_ERROR
            and self.chunks
            and self.curl.getinfo(pycurl.CONTENT_LENGTH_DOWNLOAD_T) < 0
        )

    def failure(self, error: BaseException) -> Exception:
        if self._stopped_by:
            return self._stopped_by
        code, message = error.args
        if self.endpoint.proxy:
            message = message.replace(self.endpoint.proxy, "the proxy")  # It may hold a password.
        if code == pycurl.E_PEER_FAILED_VERIFICATION:
            return UntrustedError(f"certificate verify failed: {message}")
        return (TimeoutError if code == pycurl.E_OPERATION_TIMEDOUT else ConnectionError)(message)

    def abandon(self, multi: pycurl.AsyncCurlMulti) -> None:
        with suppress(RuntimeError):  # It has ended already.
            multi.remove_handle(self.curl)
        self.curl.close()

    def _before_sending(self, *_: object) -> int:
        """libcurl has a connection, and sends the request as soon as this returns."""
        try:
            # When a kept connection closes without a reply, libcurl starts over on a new one.
            if self._sent and self._is_write:
                raise ConnectionError("the connection was closed")
            if self._fence:
                self._fence()
        except Exception as error:
            self._stopped_by = error
            return int(pycurl.PREREQFUNC_ABORT)
        self._sent = True
        return int(pycurl.PREREQFUNC_OK)

    def _answered(self, _header: bytes) -> None:
        self._sent = False


class Stream:
    """A reply that is read as it comes. Waiting raises TimeoutError after `silence` seconds."""

    def __init__(self, multi: pycurl.AsyncCurlMulti, transfer: _Transfer, silence: float) -> None:
        self.etag = ""
        self._multi = multi
        self._transfer = transfer
        self._silence = silence
        self._news = asyncio.Event()
        transfer.curl.setopt(pycurl.HEADERFUNCTION, self._header)
        transfer.curl.setopt(pycurl.WRITEFUNCTION, self._received)
        self._ended = multi.add_handle(transfer.curl)
        self._ended.add_done_callback(lambda _: self._news.set())

    async def head(self) -> Reply:
        """The status. A refusal comes with its body, and a success leaves that to `read`."""
        transfer = self._transfer
        while not 200 <= transfer.status < 300:
            if not await self._wait():
                return transfer.take_reply()
        return Reply(transfer.status, 0, b"")

    async def read(self) -> bytes:
        """All that has come since the last call; empty at the end, or once closed."""
        while not self._transfer.chunks and await self._wait():
            pass
        return self._transfer.take_body()

    def close(self) -> None:
        self._transfer.abandon(self._multi)
        if not self._ended.cancelled():
            self._ended.exception()  # Or asyncio would log a failure that nobody read.

    def _header(self, line: bytes) -> None:
        name, _, value = line.decode("latin-1").partition(":")
        if name.lower() == "etag" and value.strip().isprintable():
            self.etag = value.strip()
        self._news.set()

    def _received(self, chunk: bytes) -> None:
        self._transfer.chunks.append(chunk)
        self._news.set()

    async def _wait(self) -> bool:
        """For any news. False if the reply has ended."""
        if self._ended.done():
            if not self._ended.cancelled() and (error := self._ended.exception()):
                raise self._transfer.failure(error)
            return False
        self._news.clear()
        async with asyncio.timeout(self._silence):
            await self._news.wait()
        return True


class HttpClient:
    """Keeps connections alive, and belongs to one event loop. No reply is an OSError."""

    def __init__(self) -> None:
        self._multi = pycurl.AsyncCurlMulti()
        self._multi.setopt(pycurl.M_MAXCONNECTS, _KEPT_CONNECTIONS)
        self._idle: dict[tuple[str, str], list[_Transfer]] = defaultdict(list)

    async def request(
        self,
        endpoint: Endpoint,
        method: str,
        path: str,
        body: bytes | None = None,
        *,
        media: str = JSON,
        fence: Fence | None = None,
        timeout: float | None,
    ) -> Reply:
        """Only a GET is ever sent twice. `fence` has the last word, after any wait to connect.

        With no `timeout`, a reply may take as long as it keeps coming.
        """
        if fence:
            fence()  # A process that may not write need not connect either.
        form = method, "" if body is None else media
        transfer = self._transfer_to(endpoint, form)
        try:
            transfer.prepare(path, body, fence, timeout)
            await self._multi.add_handle(transfer.curl)
        except pycurl.error as error:
            if not transfer.ended_by_hanging_up(error):
                transfer.abandon(self._multi)
                raise transfer.failure(error) from None
        except BaseException:
            transfer.abandon(self._multi)
            raise
        self._idle[form].append(transfer)
        return transfer.take_reply()

    async def stream(self, endpoint: Endpoint, path: str, silence: float) -> tuple[Reply, Stream]:
        """The head of the reply to a GET, and a stream that the caller must close if it is 2xx."""
        self._check_open()
        # A used one would report its last status until it starts.
        transfer = _Transfer(endpoint, "GET", "")
        transfer.prepare(path, None, None, timeout=0)
        stream = Stream(self._multi, transfer, silence)
        try:
            head = await stream.head()
        except BaseException:
            stream.close()
            raise
        if head.status >= 300:
            stream.close()
        return head, stream

    async def close(self) -> None:
        await self._multi.aclose()
        while self._idle:
            for transfer in self._idle.popitem()[1]:
                transfer.curl.close()

    def _check_open(self) -> None:
        if self._multi.closed:
            raise ConnectionError("the client is closed")

    def _transfer_to(self, endpoint: Endpoint, form: tuple[str, str]) -> _Transfer:
        self._check_open()
        idle = self._idle[form]
        while idle:
            transfer = idle.pop()
            if transfer.endpoint is endpoint:
                return transfer
            transfer.curl.close()
        return _Transfer(endpoint, *form)
