"""Writes events.k8s.io/v1 Events in the background, behind the Bindings."""

import asyncio
import logging
import math
import socket
from collections import deque
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass

from cachetools import TTLCache

from moorage.backend.clock import Clock, Timer, sleep
from moorage.backend.cluster import Event
from moorage.kube.paths import segment
from moorage.kube.transport import MERGE_PATCH
from moorage.model.errors import ApiError
from moorage.model.names import is_dns_subdomain
from moorage.model.objects import Obj, format_time
from moorage.net.client import JSON
from moorage.plugin.retry import backoff

log = logging.getLogger("moorage")

_MAX_DELAY_SECONDS = 20
_BURST_SECONDS = 0.01  # between two Bindings, under which more are probably waiting
_LULL_SECONDS = 0.1
_WRITERS = 32
_ATTEMPTS = 8
_SERIES_SECONDS = 360  # of silence end a series, as in client-go
_SERIES_WRITE_SECONDS = 30
_MAX_NOTE_BYTES = 1024

Send = Callable[[str, str, Obj, str], Awaitable[object]]
"""Takes the method, the path, the body and its media type."""


@dataclass(slots=True)
class _Series:
    event: Event
    first_ns: int
    last_ns: int
    count: int = 1
    written: int = 0
    due: bool = True  # A write is queued, under way, or waiting for its timer.


class EventWriter:
    """While pods are bound back to back, events are postponed until a lull or until overdue."""

    def __init__(self, send: Send, clock: Clock, capacity: int = 20_000) -> None:
        self._capacity = capacity
        self._send = send
        self._clock = clock
        self._host = socket.gethostname()
        self._queue: deque[tuple[float, _Series]] = deque()
        self._recent: TTLCache[Hashable, _Series] = TTLCache(capacity, _SERIES_SECONDS, clock.now)
        self._writers: set[asyncio.Task[None]] = set()
        self._writing = 0
        self._timer: Timer | None = None
        self._last_ns = 0
        self._bound_at = self._burst_at = self._warned_at = -math.inf
        self._closing = False

    def record(self, event: Event) -> None:
        if self._closing:
            return
        now = self._clock.now()
        # The time names the Event, so no two may share one.
        self._last_ns = stamp = max(int(now * 1e9), self._last_ns + 1)
        series = _Series(event, stamp, stamp)
        if event.reason == "Scheduled":  # One for each Binding, and it never repeats.
            if now - self._bound_at < _BURST_SECONDS:
                self._burst_at = now
            self._bound_at = now
        else:
            key = (*event[:5], _identity(event.regarding), _identity(event.related or {}))
            first = self._recent[key] = self._recent.get(key, series)
            if first is not series:
                first.count += 1
                first.last_ns = stamp
                if not first.due:
                    self._enqueue_repeat(first)
                return
        self._enqueue(series)

    async def close(self, flush_seconds: float) -> None:
        self._closing = True
        if flush_seconds:
            for series in self._recent.values():
                if 1 < series.written < series.count:
                    self._queue.append((0, series))
            self._dispatch()
            if self._writers:
                await asyncio.wait(self._writers, timeout=flush_seconds)
        self._queue.clear()
        for writer in self._writers:
            writer.cancel()
        await asyncio.gather(*self._writers, return_exceptions=True)

    def _enqueue_repeat(self, series: _Series) -> None:
        series.due = True
        if self._closing:
            self._queue.append((0, series))  # It repeated while its last write was under way.
        elif series.written < 2:
            self._enqueue(series)
        else:
            self._clock.call_later(_SERIES_WRITE_SECONDS, lambda: self._enqueue(series))

    def _enqueue(self, series: _Series) -> None:
        if self._closing:
            return
        if len(self._queue) >= self._capacity:
            series.due = False
            self._warn("too many are waiting to be written")
            return
        self._queue.append((self._clock.now(), series))
        if self._timer is None:
            self._dispatch()

    def _may_write(self) -> bool:
        if not self._queue:
            return False
        now = self._clock.now()
        return (
            abs(now - self._burst_at) >= _LULL_SECONDS  # The clock may have been set back.
            or now - self._queue[0][0] > _MAX_DELAY_SECONDS
            or len(self._queue) > self._capacity // 2
            or self._closing
        )

    def _dispatch(self) -> None:
        """Start writers if events may go now, and look again later if any may be left over."""
        self._timer = None
        if self._may_write():
            for _ in range(min(len(self._queue), _WRITERS - self._writing)):
                self._writing += 1
                writer = asyncio.create_task(self._drain())
                self._writers.add(writer)
                writer.add_done_callback(self._writers.discard)
        if self._queue and not self._closing:
            self._timer = self._clock.call_later(_LULL_SECONDS, self._dispatch)

    async def _drain(self) -> None:
        try:
            while self._may_write():
                _, series = self._queue.popleft()
                written = await self._write_patiently(series)
                series.due = False
                if written and series.count > series.written:
                    self._enqueue_repeat(series)
        finally:
            self._writing -= 1

    async def _write_patiently(self, series: _Series) -> bool:
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                await self._write(series)
                return True
            except Exception as error:
                transient = isinstance(error, ApiError) and error.is_transient
                if not transient or attempt == _ATTEMPTS or self._closing:
                    self._warn(str(error))
                    break
            await sleep(self._clock, backoff(attempt, first=1, longest=5))
        return False

    async def _write(self, series: _Series) -> None:
        event, count = series.event, series.count
        namespace = event.regarding.get("namespace") or "default"
        path = f"/apis/events.k8s.io/v1/namespaces/{segment(namespace)}/events"
        name = _event_name(event.regarding.get("name", ""), series.first_ns)
        repeats: Obj = {}
        if count > 1:
            repeats["series"] = {"count": count, "lastObservedTime": micro_time(series.last_ns)}
        if series.written:
            try:
                await self._send("PATCH", f"{path}/{name}", repeats, MERGE_PATCH)
                series.written = count
                return
            except ApiError as error:
                if error.status != 404:  # It has expired, so create it again.
                    raise
        body = {
            "apiVersion": "events.k8s.io/v1",
            "kind": "Event",
            "metadata": {"name": name, "namespace": namespace},
            "eventTime": micro_time(series.first_ns),
            "reportingController": event.reporter,
            "reportingInstance": f"{event.reporter}-{self._host}"[:128],
            "type": event.type,
            "reason": event.reason,
            "action": event.action,
            "note": _cut(event.note),
            "regarding": event.regarding,
            "related": event.related,
            **repeats,
        }
        try:
            await self._send("POST", path, body, JSON)
        except ApiError as error:
            if error.status != 409:  # An earlier attempt got through, and its reply was lost.
                raise
            count = 1
        series.written = count

    def _warn(self, why: str) -> None:
        if self._clock.now() - self._warned_at > 30:
            self._warned_at = self._clock.now()
            log.warning("Dropping events: %s", why)


def micro_time(nanoseconds: int) -> str:
    """A time since the epoch as the API's MicroTime."""
    seconds, rest = divmod(nanoseconds, 10**9)
    return f"{format_time(seconds)[:-1]}.{rest // 1000:06}Z"


def _identity(reference: Obj) -> Hashable:
    return tuple(map(reference.get, ("kind", "namespace", "name", "uid")))


def _event_name(regarding: str, nanoseconds: int) -> str:
    stem = regarding[:230].rstrip(".-")
    return f"{stem if is_dns_subdomain(stem) else 'event'}.{nanoseconds:x}"


def _cut(note: str) -> str:
    encoded = note.encode(errors="replace")
    if len(encoded) > _MAX_NOTE_BYTES:
        return encoded[: _MAX_NOTE_BYTES - 4].decode(errors="ignore") + " ..."
    return encoded.decode()
