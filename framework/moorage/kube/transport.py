"""HTTP to the API server: authentication, fencing, waiting out a 429, and errors."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version

import aiohttp
import msgspec
from aiohttp.abc import AbstractStreamWriter
from yarl import URL

from moorage.kube.credentials import Access, Credentials
from moorage.model.errors import ApiError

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

Fence = Callable[[], None]
"""Raises `ApiError` if this process may not write now."""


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
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            headers={"Accept": JSON, "User-Agent": f"moorage/{version('moorage')}"},
            # Unpacking gzip would cost the scheduler's thread more than the bytes cost the wire.
            skip_auto_headers=("Accept-Encoding",),
            cookie_jar=aiohttp.DummyCookieJar(),
            read_bufsize=2**18,
        )

    async def close(self) -> None:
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
        reply = await self.open(method, path, body, media=media, fence=fence, timeout=timeout)
        try:
            return await reply.read()
        except NETWORK_ERRORS as error:
            raise self.no_reply(error) from error

    async def open(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        media: str = JSON,
        fence: Fence | None = None,
        timeout: aiohttp.ClientTimeout,
    ) -> aiohttp.ClientResponse:
        """A successful reply, not read yet. Only what surely had no effect is sent again."""
        data = None if body is None else msgspec.json.encode(body)
        retries_left = _MAX_RETRIES
        while True:
            access = self.credentials.access
            if time.monotonic() > access.stale_at:
                self._refresh()
            try:
                reply = await self._session.request(
                    method,
                    URL(access.server + path, encoded=True),
                    data=None if data is None else _payload(data, media, fence),
                    headers=access.headers,
                    ssl=access.tls,
                    server_hostname=access.tls_server_name,
                    proxy=access.proxy,
                    timeout=timeout,
                    allow_redirects=False,
                )
                REPLIES[str(reply.status), method, access.host] += 1
                if reply.status < 300:
                    return reply
                refusal = _refusal(reply, await reply.read())
            except NETWORK_ERRORS as error:
                REPLIES["<error>", method, access.host] += 1
                raise self.no_reply(error) from error
            if not (retries_left and await self._prepare_retry(reply, access)):
                raise refusal
            retries_left -= 1

    def no_reply(self, error: BaseException) -> ApiError:
        if isinstance(error, aiohttp.ClientResponseError):
            why = f"{error.status} {error.message}"  # Its text has the proxy's URL and password.
        else:
            why = str(error) or ("timed out" if isinstance(error, TimeoutError) else repr(error))
        return ApiError(0, f"no reply from {self.credentials.access.server}: {why}")

    async def _prepare_retry(self, reply: aiohttp.ClientResponse, used: Access) -> bool:
        if reply.status == 401:
            return await asyncio.shield(self._refresh()) != used
        asked = reply.headers.get("Retry-After", "")
        if reply.status == 429 or (asked and reply.status >= 500 and reply.method == "GET"):
            seconds = min(int(asked), _MAX_RETRY_AFTER_SECONDS) if asked.isdecimal() else 1
            log.debug(
                "%s %s: %d, waiting %d s", reply.method, reply.url.path, reply.status, seconds
            )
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


def _refusal(reply: aiohttp.ClientResponse, body: bytes) -> ApiError:
    with suppress(ValueError, KeyError, TypeError):
        status = msgspec.json.decode(body)
        message = status["message"]
        return ApiError(reply.status, message, status.get("reason", ""), status.get("details"))
    # Not the API server's own Status: a load balancer's page, or a path that nothing serves.
    text = " ".join(body[:200].decode(errors="replace").split()) or reply.reason
    return ApiError(reply.status, f"{reply.method} {reply.url.path}: {reply.status} {text}")
