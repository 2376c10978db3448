"""HTTP to the API server: authentication, waiting out a 429, and errors."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from http.client import responses

import msgspec

from moorage.kube.credentials import Access, Credentials
from moorage.kube.dry_run import withheld
from moorage.model.errors import ApiError
from moorage.net.client import JSON, Fence, HttpClient, Reply, Stream

log = logging.getLogger("moorage")

MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"

REPLIES: Counter[tuple[str, ...]] = Counter()
"""Requests by status code or `<error>`, method and host. Other threads must read a `dict` of it."""

_SILENCE_SECONDS = 10
_MAX_RETRIES = 10
_MAX_RETRY_AFTER_SECONDS = 60


class Transport:
    """Belongs to one event loop. Only what surely had no effect is sent again."""

    def __init__(self, credentials: Credentials) -> None:
        self.credentials = credentials
        self._refreshing: asyncio.Future[Access] | None = None
        self._http = HttpClient()

    async def close(self) -> None:
        await self._http.close()

    async def call(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        media: str = JSON,
        fence: Fence | None = None,
        timeout: float | None = 30,
    ) -> bytes:
        """The body of a successful reply, not decoded. Anything else raises `ApiError`."""
        if self.credentials.dry_run and (pretended := withheld(method, path, body)):
            return pretended
        data = None if body is None else msgspec.json.encode(body)
        retries, moved = 0, ""
        while True:
            access = self._access()
            endpoint, path = access.endpoint.redirected(moved) if moved else (access.endpoint, path)
            try:
                reply = await self._http.request(
                    endpoint, method, path, data, media=media, fence=fence, timeout=timeout
                )
            except OSError as error:
                raise self._count_failure(method, access, error) from error
            if _count_reply(method, access, reply):
                return reply.body
            await self._prepare_retry(method, path, reply, access, retries := retries + 1)
            moved = reply.location or moved

    async def stream(self, path: str, silence: float, headers: Mapping[str, str]) -> Stream:
        """The successful reply to a GET, not read yet."""
        retries, moved = 0, ""
        while True:
            access = self._access()
            endpoint, path = access.endpoint.redirected(moved) if moved else (access.endpoint, path)
            try:
                head, stream = await self._http.stream(
                    endpoint.with_headers(headers), path, silence
                )
            except OSError as error:
                raise self._count_failure("GET", access, error) from error
            if _count_reply("GET", access, head):
                return stream
            await self._prepare_retry("GET", path, head, access, retries := retries + 1)
            moved = head.location or moved

    async def status_as(self, token: str, path: str) -> int:
        """The status of a GET by the bearer of this token, or by nobody, with nothing of ours."""
        ours = self._access().endpoint
        headers = (("Authorization", f"Bearer {token}"),) if token else ()
        theirs = replace(ours, headers=headers, tls=replace(ours.tls, identity=b""))
        try:
            head, stream = await self._http.stream(theirs, path, _SILENCE_SECONDS)
        except OSError as error:
            raise self.no_reply(error) from error
        stream.close()
        return head.status

    def no_reply(self, error: BaseException) -> ApiError:
        why = str(error) or ("timed out" if isinstance(error, TimeoutError) else repr(error))
        return ApiError(0, f"no reply from {self.credentials.access.endpoint.shown_url}: {why}")

    def _access(self) -> Access:
        access = self.credentials.access
        if time.monotonic() > access.stale_at:
            self._refresh()
        return access

    def _count_failure(self, method: str, access: Access, error: OSError) -> ApiError:
        REPLIES["<error>", method, access.endpoint.host] += 1
        return self.no_reply(error)

    async def _prepare_retry(
        self, method: str, path: str, reply: Reply, used: Access, retry: int
    ) -> None:
        """Return when the request may be sent again, or raise its refusal."""
        if retry <= _MAX_RETRIES:
            if reply.status == 401 and await asyncio.shield(self._refresh()) != used:
                return
            # Other redirects ask for a GET, whose success would pass for the write's.
            same_request = method == "GET" or reply.status in (307, 308)
            if reply.location and same_request and used.endpoint.is_same_host(reply.location):
                return
            asked = reply.retry_after
            if reply.status == 429 or (asked and reply.status >= 500 and method == "GET"):
                seconds = min(asked or 1, _MAX_RETRY_AFTER_SECONDS)
                log.debug("%s %s: %d, waiting %d s", method, path, reply.status, seconds)
                await asyncio.sleep(seconds)
                return
        raise _refusal(method, path, reply)

    def _refresh(self) -> asyncio.Future[Access]:
        if self._refreshing is None or self._refreshing.done():
            loop = asyncio.get_running_loop()
            self._refreshing = loop.run_in_executor(None, self.credentials.refresh)
        return self._refreshing


def _count_reply(method: str, access: Access, reply: Reply) -> bool:
    """Whether it is a success."""
    REPLIES[str(reply.status), method, access.endpoint.host] += 1
    return reply.status < 300


def _refusal(method: str, path: str, reply: Reply) -> ApiError:
    with suppress(ValueError, KeyError, TypeError):
        status = msgspec.json.decode(reply.body)
        message = status["message"]
        return ApiError(reply.status, message, status.get("reason", ""), status.get("details"))
    # Not the API server's own Status: a load balancer's page, or a path that nothing serves.
    text = " ".join(reply.body[:200].decode(errors="replace").split())
    text = text or responses.get(reply.status, "")
    if reply.location:
        text = f"redirected to {reply.location.partition('?')[0]}, which is not followed"
    return ApiError(reply.status, f"{method} {path.partition('?')[0]}: {reply.status} {text}")
