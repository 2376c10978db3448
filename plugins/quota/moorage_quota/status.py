"""Each queue's use, in its object's status and in metrics."""

from collections.abc import Callable, Iterator
from functools import partial

from opentelemetry import metrics

from moorage import ApiError, Handle, Kind, Obj, Store, WorkQueue, format_quantity
from moorage_quota.book import Book
from moorage_quota.queues import KINDS, VOLCANO_QUEUE, Queue
from moorage_quota.tree import Branch
from moorage_quota.usage import share

_GAUGES = {
    "used": "What is charged to the queue and its children",
    "guaranteed": "What the queue is guaranteed",
    "limit": "The most that the queue may use",
    "share": "The largest part of the cluster that the queue borrows, divided by its weight",
}
# Offline only a test reads a status, and a long replay would spend a tenth of its time on them.
_MOST_UPDATES_OFFLINE = 300
# Two writers that disagree must not keep the API server busy.
_CORRECTION_SECONDS = 10
_meter = metrics.get_meter("moorage_quota")


class StatusWriter:
    """One for the process. It reads the book at most once a second."""

    def __init__(self, handle: Handle) -> None:
        self._handle, self._book = handle, handle.shared(Book)
        self._statuses: dict[Kind, Store[Obj]] = {}
        """Empty unless it writes them."""
        self._written: dict[str, dict[str, str]] = {}
        self._readings: list[tuple[Queue, dict[str, int], float]] = []
        """Replaced whole, since metrics are collected on another thread."""
        self._updates: WorkQueue[None] = WorkQueue(handle, self._update, interval=1)
        self._updates_done = 0
        self._book.on_change.append(self._on_change)
        for name, description in _GAUGES.items():
            observe: Callable[..., Iterator[metrics.Observation]] = partial(self._observe, name)
            _meter.create_observable_gauge(f"moorage_queue_{name}", [observe], "", description)

    def start(self, *, writes: bool) -> None:
        for kind in KINDS if writes and not self._statuses else ():
            self._handle.needs(kind, "patch", subresource="status")
            self._statuses[kind] = self._handle.watch(kind, _status)
            self._statuses[kind].subscribe(self._on_status)
        self._updates.add(None)

    def _on_change(self) -> None:
        if self._handle.live or self._updates_done < _MOST_UPDATES_OFFLINE:
            self._updates.add(None)

    def _on_status(self, _: Obj | None, new: Obj | None) -> None:
        if new and self._written.get(new["uid"], new["used"]) != new["used"]:
            self._updates.add(None, after=_CORRECTION_SECONDS)

    async def _update(self, _: None) -> None:
        self._updates_done += 1
        branches = self._book.tree.branches
        self._readings = [(b.queue, _used(b), share(self._book, b, {})) for b in branches]
        self._written = {b.queue.uid: w for b in branches if (w := self._written.get(b.queue.uid))}
        errors = []
        for queue, used, _share in self._readings if self._statuses else ():
            try:
                await self._write(queue, {n: format_quantity(n, used[n]) for n in used})
            except ApiError as error:
                errors += [] if error.status == 404 else [error]
        if errors:
            raise errors[0]

    async def _write(self, queue: Queue, used: dict[str, str]) -> None:
        """The watch may lag behind our own last write, so both have to agree."""
        key = f"{queue.namespace}/{queue.name}".lstrip("/")
        seen = (self._statuses[queue.kind].get(key) or {}).get("used", {})
        written = self._written.get(queue.uid, seen)
        if not used == seen == written:
            patch = {"status": {_field(queue.kind.name): dict.fromkeys(seen | written) | used}}
            where = queue.kind, queue.name, queue.namespace
            await self._handle.api.patch(*where, patch=patch, subresource="status")
        self._written[queue.uid] = used

    def _observe(self, gauge: str, _: object) -> Iterator[metrics.Observation]:
        for queue, used, its_share in self._readings:
            labels = {"kind": queue.kind.name, "namespace": queue.namespace, "queue": queue.name}
            if gauge == "share":
                yield metrics.Observation(its_share, labels)
                continue
            for name, amount in (used if gauge == "used" else getattr(queue, gauge)).items():
                value = amount / 1000 if name == "cpu" else amount
                yield metrics.Observation(value, labels | {"resource": name})


def _field(kind: str) -> str:
    return "allocated" if kind == VOLCANO_QUEUE.name else "used"


def _status(obj: Obj) -> Obj:
    status = obj.get("status")
    used = status.get(_field(obj["kind"])) if isinstance(status, dict) else None
    return {"uid": obj["metadata"].get("uid", ""), "used": used if isinstance(used, dict) else {}}


def _used(branch: Branch) -> dict[str, int]:
    """Of the resources that the queue names, and of cpu and memory."""
    names = {"cpu", "memory", *branch.queue.guaranteed, *branch.queue.limit}
    return {name: branch.used[name] for name in names}
