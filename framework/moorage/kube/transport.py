"""HTTP to the API server: authentication, fencing, waiting out a 429, and errors."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from http.client import responses
from importlib.metadata import version
from typing import TypeVar

import aiohttp
import msgspec
from aiohttp.abc import AbstractStreamWriter
from yarl import URL

from moorage.kube.credentials import Access, Credentials
from moorage.kube.writes import Fence, Reply, Writes
from moorage.model.errors import ApiError

T = TypeVar("T")

log = logging.getLogger("moorage")

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
NETWORK_ERRORS = (aiohttp.ClientError, OSError)

REPLIES: Counter[tuple[str, ...]] = Counter()
"""Requests by status code or `<error>`, method and host. Other threads must read a `dict` of it."""

_TIMEOUT = aiohttp.ClientTimeout(total=30, sock_connect=10)
_MAX_RETRIES = 10
_MAX_RETRY_AFTER_SECONDS = 60

_HEADERS = {"Accept": JSON, "User-Agent": f"moorage/{version('moorage')}"}


class _FencedBody(aiohttp.BytesPayload):
    """Asks the fence at the last moment: after any wait for a connection, with no await between
    the question and the socket. aiohttp holds the headers back to send them with the body."""

    fence: Fence

    async def write_with_length(
        self, writer: AbstractStreamWriter, content_length: int | None
    ) -> None:
        self.fence()
        await super().write_with_length(writer, content_length)


class Transport:
    """Belongs to the event loop that creates it."""

    def __init__(self, credentials: Credentials) -> None:
        self.credentials = credentials
        self._refreshing: asyncio.Future[Access] | None = None
        self._writes = Writes(credentials.access, _HEADERS)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            headers=_HEADERS,
            # Unpacking gzip would cost the scheduler's thread more than the bytes cost the wire.
            skip_auto_headers=("Accept-Encoding",),
            cookie_jar=aiohttp.DummyCookieJar(),
            read_bufsize=2**18,
        )

    async def close(self) -> None:
        self._writes.close()
        await self._session.close()

    async def call(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        media: str = JSON,
        fence: Fence | None = None,
        timeout: aiohttp.ClientTimeout = _TIMEOUT,
    ) -> bytes:
        """The body of a successful reply, not decoded. Anything else raises `ApiError`."""
        data = None if body is None else msgspec.json.encode(body)

        async def send(access: Access) -> tuple[Reply, None]:
            if data is not None and access.proxy is None:
                return await self._writes_for(access).send(method, path, data, media, fence), None
            payload = None if data is None else _payload(data, media, fence)
            response = await self._request(access, method, path, payload, timeout)
            return _reply(response, await response.read()), None

        return (await self._patiently(method, path, send))[0].body

    async def stream(self, path: str, timeout: aiohttp.ClientTimeout) -> aiohttp.ClientResponse:
        """The successful reply to a GET, not read yet."""

        async def send(access: Access) -> tuple[Reply, aiohttp.ClientResponse]:
            response = await self._request(access, "GET", path, None, timeout)
            refusal = b"" if response.status < 300 else await response.read()
            return _reply(response, refusal), response

        return (await self._patiently("GET", path, send))[1]

    async def _patiently(
        self, method: str, path: str, send: Callable[[Access], Awaitable[tuple[Reply, T]]]
    ) -> tuple[Reply, T]:
        """Only what surely had no effect is sent again."""
        retries_left = _MAX_RETRIES
        while True:
            access = self.credentials.access
            if time.monotonic() > access.stale_at:
                self._refresh()
            try:
                reply, _ = answer = await send(access)
            except NETWORK_ERRORS as error:
                REPLIES["<error>", method, access.host] += 1
                raise self.no_reply(error) from error
            REPLIES[str(reply.status), method, access.host] += 1
            if reply.status < 300:
                return answer
            if not (retries_left and await self._prepare_retry(method, path, reply, access)):
                raise _refusal(method, path, reply)
            retries_left -= 1

    async def _request(
        self,
        access: Access,
        method: str,
        path: str,
        payload: aiohttp.BytesPayload | None,
        timeout: aiohttp.ClientTimeout,
    ) -> aiohttp.ClientResponse:
        return await self._session.request(
            method,
            URL(access.server + path, encoded=True),
            data=payload,
            headers=access.headers,
            ssl=access.tls,
            server_hostname=access.tls_server_name,
            proxy=access.proxy,
            timeout=timeout,
            allow_redirects=False,
        )

    def _writes_for(self, access: Access) -> Writes:
        if access is not self._writes.access and access != self._writes.access:
            self._writes.close()
            self._writes = Writes(access, _HEADERS)
        return self._writes

    def no_reply(self, error: BaseException) -> ApiError:
        if isinstance(error, aiohttp.ClientResponseError):
            why = f"{error.status} {error.message}"  # Its text has the proxy's URL and password.
        else:
            why = str(error) or ("timed out" if isinstance(error, TimeoutError) else repr(error))
        return ApiError(0, f"no reply from {self.credentials.access.server}: {why}")

    async def _prepare_retry(self, method: str, path: str, reply: Reply, used: Access) -> bool:
        if reply.status == 401:
            return await asyncio.shield(self._refresh()) != used
        asked = reply.retry_after
        if reply.status == 429 or (asked and reply.status >= 500 and method == "GET"):
            seconds = min(int(asked), _MAX_RETRY_AFTER_SECONDS) if asked.isdecimal() else 1
            log.debug("%s %s: %d, waiting %d s", method, path, reply.status, seconds)
            await asyncio.sleep(seconds)
            return True
        return False

    def _refresh(self) -> asyncio.Future[Access]:
        if self._refreshing is None or self._refreshing.done():
            loop = asyncio.get_running_loop()
            self._refreshing = loop.run_in_executor(None, self.credentials.refresh)
        return self._refreshing


def _payload(data: bytes, media: str, fence: Fence | None) -> aiohttp.BytesPayload:
    if fence is None:
        return aiohttp.BytesPayload(data, content_type=media)
    fence()
    payload = _FencedBody(data, content_type=media)
    payload.fence = fence
    return payload


def _reply(response: aiohttp.ClientResponse, body: bytes) -> Reply:
    return Reply(response.status, response.headers.get("Retry-After", ""), body)


def _refusal(method: str, path: str, reply: Reply) -> ApiError:
    with suppress(ValueError, KeyError, TypeError):
        status = msgspec.json.decode(reply.body)
        message = status["message"]
        return ApiError(reply.status, message, status.get("reason", ""), status.get("details"))
    # Not the API server's own Status: a load balancer's page, or a path that nothing serves.
    text = " ".join(reply.body[:200].decode(errors="replace").split())
    text = text or responses.get(reply.status, "")
    return ApiError(reply.status, f"{method} {path.partition('?')[0]}: {reply.status} {text}")
