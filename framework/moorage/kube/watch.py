"""Keeps one sink up to date: list, watch, and recover from whatever interrupts them."""

import asyncio
import logging
import math
import random
import time
from collections.abc import Awaitable, Callable
from urllib.parse import urlencode

import msgspec

from moorage.backend.cluster import Sink
from moorage.kube.decoding import UNDECODABLE, decode_change, decode_watched
from moorage.kube.discovery import Discovery, is_unserved
from moorage.kube.listing import Page, pages, unpaged_if_expired
from moorage.kube.paths import collection_path, resource_name, selectors_of
from moorage.kube.transport import Transport
from moorage.model.errors import ApiError, InputError
from moorage.model.objects import Kind, Obj, OptionalKind, key_of
from moorage.model.scope import EVERYTHING, Scope
from moorage.net.client import Stream
from moorage.plugin.retry import backoff

log = logging.getLogger("moorage")

_FIRST_PAUSE_SECONDS = 0.2
_MAX_PAUSE_SECONDS = 4
_PATIENCE_SECONDS = 10
_REPLAY_SECONDS = 0.1  # for a resumed watch to deliver what was missed, or its 410
_START_UP_REFUSALS = 4  # A role that was applied a moment ago may not be in force yet.


class Watch:
    """The server is asked to end each watch request within `period` seconds, so one that stays
    silent for longer is on a dead connection. After a failure it awaits `before_resuming`."""

    def __init__(
        self,
        transport: Transport,
        discovery: Discovery,
        kind: Kind,
        scope: Scope,
        asker: str,
        sink: Sink,
        period: float,
        page_size: int,
        before_resuming: Callable[[], Awaitable[None]] | None,
    ) -> None:
        self.current = asyncio.Event()
        self._before_resuming = before_resuming
        self._transport = transport
        self._discovery = discovery
        self.kind, self.scope = kind, scope
        self._is_optional = isinstance(kind, OptionalKind)
        self._resource = resource_name(kind) + (f" in {scope.namespace}" if scope.namespace else "")
        self._asker = asker and f" (for {asker})"
        self._sink = sink
        self._period = period
        self._page_size = page_size
        self._version = ""  # Empty until listed, and again once the server has forgotten it.
        self._served = True
        self._forbidden = False
        self._started = False
        self._failures = 0
        self._stream: Stream | None = None
        self._catching_up: asyncio.Event | None = None

    async def run(self) -> None:
        """Runs until cancelled. Raises `InputError` if it is forbidden from the start."""
        while True:
            verb = "watch" if self._version else "list"
            try:
                if self._version:
                    await self._watch()
                else:
                    await unpaged_if_expired(self._list, self._page_size)
                    if self.scope.poll_seconds:
                        self._version, self._started, self._failures = "", True, 0
                        await asyncio.sleep(self.scope.poll_seconds)
            except ApiError as error:
                self.current.clear()
                await self._recover(verb, error)
                if self._before_resuming:
                    await self._before_resuming()

    async def catch_up(self) -> None:
        """Return once the sink has had what happened before this call."""
        if self._served and not (self._forbidden or self.scope.poll_seconds):
            self._catching_up = caught_up = self._catching_up or asyncio.Event()
            stream, self._stream = self._stream, None
            if stream:
                stream.close()
            await caught_up.wait()

    async def _list(self, page_size: int) -> None:
        keys: set[str] = set()

        def put(obj: Obj) -> None:
            keys.add(key_of(obj))
            self._sink.put(obj)

        # Scheduling waits from a list's first page to its last, which for these it must not.
        at_once = self._is_optional or self.scope.poll_seconds
        timeout = _PATIENCE_SECONDS if at_once else None
        unread: list[Page] = []
        async for page in pages(self._transport, self.kind, page_size, self.scope, timeout):
            unread.append(page)
            while unread and not (at_once and page.metadata.next_page):
                self._sink.relisting()
                for obj in unread.pop(0).objects(self.kind, decode_watched):
                    self._deliver(put, obj)
        self._version = page.metadata.version or "0"
        self._listed(keys, served=True)

    async def _watch(self) -> None:
        # A short watch on a new connection replays all that the sink has missed, and then ends.
        caught_up = self._catching_up
        seconds = 1 if caught_up else math.ceil(self._period * random.uniform(0.75, 1))
        query = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": seconds,
            **selectors_of(self.scope),
        }
        silence = seconds + max(1, self._period / 4)
        began = time.monotonic()
        path = f"{collection_path(self.kind, self.scope.namespace)}?{urlencode(query)}"
        stream = await self._transport.stream(path, silence, {})
        self._started = True
        replayed = asyncio.get_running_loop().call_later(_REPLAY_SECONDS, self.current.set)
        try:
            if self._catching_up is not caught_up:
                return
            self._stream = None if caught_up else stream
            await self._read(stream)
            if self._catching_up is not caught_up:  # `catch_up` has closed it.
                return
        except OSError as error:
            raise self._transport.no_reply(error) from error
        finally:
            replayed.cancel()
            stream.close()
            if time.monotonic() - began > 1:
                self._failures = 0
        if caught_up:
            self._catching_up = None
            caught_up.set()
        elif time.monotonic() - began < 1:
            await self._pause()

    async def _read(self, stream: Stream) -> None:
        rest = b""
        while chunk := await stream.read():
            *lines, rest = (rest + chunk).split(b"\n")
            for line in lines:
                if line:
                    self._apply(line)

    def _apply(self, line: bytes) -> None:
        try:
            change = decode_change(line)
            if change.type == "ERROR":
                why = msgspec.json.decode(change.object)
                raise ApiError(why.get("code", 500), why.get("message", "the watch failed"))
            obj = decode_watched(self.kind, change.object)
            self._version = obj["metadata"]["resourceVersion"]
        except UNDECODABLE as error:
            log.error("Skipping a %s that cannot be decoded: %r", self.kind.name, error)
            return
        if change.type != "BOOKMARK":
            self._deliver(self._sink.drop if change.type == "DELETED" else self._sink.put, obj)

    def _deliver(self, deliver: Callable[[Obj], None], obj: Obj) -> None:
        try:
            deliver(obj)
        except Exception:
            log.exception("Skipping %s %r", self.kind.name, obj["metadata"].get("name"))

    def _listed(self, keys: set[str], *, served: bool) -> None:
        if served != self._served:
            state = "is served now" if served else "is not served; waiting for it"
            log.info("%s %s %s", self.kind.api_version, self.kind.name, state)
        self._served, self._forbidden = served, False
        self._sink.listed(keys, served=served)
        self.current.set()

    def _do_without(self, refusal: ApiError) -> None:
        if not self._forbidden:
            what = self._resource + self._asker
            log.warning("Cannot list %s, so pods that need them wait: %s", what, refusal)
        self._forbidden = True
        self._sink.forbidden()
        self.current.set()

    async def _recover(self, verb: str, error: ApiError) -> None:
        resource = self._resource
        if error.status not in (0, 401, 403, 429, 502, 503):
            self._version = ""
        still_absent = error.status == 404 and not self._served
        is_absent = still_absent or await is_unserved(self._transport, self.kind, error)
        if is_absent or (error.status == 403 and self._is_optional):
            self._version = ""
            if verb == "list":
                self._started = True
                if not is_absent:
                    self._do_without(error)
                elif self._served or self._forbidden:
                    self._listed(set(), served=False)
                self._give_up_catching_up()
                await self._discovery.wait_for(self.kind)
                return
        elif self._is_optional and verb == "list":
            self._do_without(error)
            self._give_up_catching_up()
        elif error.status == 405 and verb == "watch" and self._asker:
            log.warning("Cannot watch %s%s: give watch a poll_seconds", resource, self._asker)
        elif error.status == 400 and self.scope != EVERYTHING and not self._started:
            raise InputError(f"cannot {verb} {resource}{self._asker}: {error}. Mend its watch.")
        elif error.status == 410:
            log.info("Listing %s again: %s", resource, error)
        elif error.status in (401, 403) and not self._started:
            if self._failures >= _START_UP_REFUSALS:
                raise InputError(
                    f"cannot {verb} {resource}{self._asker}: {error}. Grant that to the user of "
                    f"{self._transport.credentials.source}. moorage's roles are in "
                    "config/deploy/rbac.yaml, and `moorage rbac` prints those of further plugins."
                )
        else:
            log.warning("Cannot %s %s, will try again: %s", verb, resource + self._asker, error)
        await self._pause()

    def _give_up_catching_up(self) -> None:
        if self._catching_up:
            self._catching_up.set()
            self._catching_up = None

    async def _pause(self) -> None:
        self._failures += 1
        seconds = backoff(self._failures, _FIRST_PAUSE_SECONDS, _MAX_PAUSE_SECONDS)
        await asyncio.sleep(seconds * random.uniform(0.5, 1))
