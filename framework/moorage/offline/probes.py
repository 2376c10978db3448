"""What the offline commands and the harness learn by watching hooks: faults, and time."""

import time
from collections.abc import Callable, Coroutine, Generator, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from inspect import iscoroutine
from itertools import count
from types import coroutine
from typing import Any

import msgspec

from moorage.config.defaults import DEFAULT_NAMES
from moorage.model.objects import NEVER_CHANGE, Obj
from moorage.model.pod import Pod
from moorage.plugin.specs import point_of
from moorage.telemetry.observer import Fault, Observer, origin_of, report_slip
from moorage.wording import counted

Call = Callable[..., Any]
_Block = Callable[[], AbstractContextManager[None]]

# Comparing pods costs more than most hooks do, and a hook that changes them shows it early.
_CALLS_CHECKED = 1000
_encode = msgspec.json.Encoder(enc_hook=str).encode


@dataclass
class Failures:
    """The `first` of some faults that are alike."""

    first: Fault
    count: int = 0
    pods: set[str] = field(default_factory=set)

    def __str__(self) -> str:
        plugin, point, _, message, error, _ = self.first
        if error is None:
            return f'plugin "{plugin}" has a mistake at {point}: {message}'
        pods = f", for {counted(len(self.pods), 'pod')}" if self.pods else ""
        return f'plugin "{plugin}" failed {counted(self.count, "time")} at {point}{pods}: {message}'

    def as_json(self) -> Obj:
        return {
            "plugin": self.first.plugin,
            "extensionPoint": self.first.point,
            "count": self.count,
            "pods": sorted(self.pods),
            "message": self.first.message,
        }


@dataclass
class HookTime:
    """Real seconds, without those of the hooks that it ran, or that it spent awaiting."""

    plugin: str
    hook: str
    calls: int = 0
    seconds: float = 0


@dataclass
class TimeSpent:
    """The whole run's real seconds, and its hooks', the slowest first."""

    seconds: float
    hooks: list[HookTime]


class Probes(Observer):
    """Counts faults, finds the hooks that change a pod and, if `timed`, times every hook."""

    def __init__(self, *, timed: bool = False) -> None:
        self.failures: dict[Hashable, Failures] = {}
        self._times: dict[tuple[str, str], HookTime] = {}
        self._started = time.perf_counter()
        self._timed = timed
        self._charged = 0.0

    def hook_failed(self, fault: Fault) -> None:
        origin = fault.message if fault.error is None else origin_of(fault.error)
        kind = fault.plugin, fault.point, fault.is_mistake, origin
        failures = self.failures.setdefault(kind, Failures(fault))
        failures.count += 1
        if fault.pod:
            failures.pods.add(fault.pod)

    def around(self, plugin: str, hook: str, call: Call) -> Call:
        if self._timed:
            call = self._timing(
                self._times.setdefault((plugin, hook), HookTime(plugin, hook)), call
            )
        return call if plugin in DEFAULT_NAMES else self._checking(plugin, hook, call)

    def time_spent(self) -> TimeSpent:
        hooks = [replace(each) for each in self._times.values() if each.calls]
        hooks.sort(key=lambda each: -each.seconds)
        return TimeSpent(time.perf_counter() - self._started, hooks)

    def _timing(self, total: HookTime, call: Call) -> Call:
        @contextmanager
        def clocked() -> Iterator[None]:
            charged, start = self._charged, time.perf_counter()
            try:
                yield
            finally:
                own = time.perf_counter() - start - (self._charged - charged)
                total.seconds += own
                self._charged += own

        def timed(*args: Any) -> Any:
            total.calls += 1
            return _within(clocked, call, args)

        return timed

    def _checking(self, plugin: str, hook: str, call: Call) -> Call:
        def report(pod: Pod, part: str) -> None:
            problem = f"it changed pod.{part}. {NEVER_CHANGE}"
            report_slip(self, Fault(plugin, point_of(hook), pod.key, problem))

        calls = count()

        def checked(*args: Any) -> Any:
            if next(calls) < _CALLS_CHECKED and (pods := [a for a in args if isinstance(a, Pod)]):
                return _within(partial(_Compared, pods, report), call, args)
            return call(*args)

        return checked


class _Compared:
    """Reports the first part of each pod that the block changed."""

    def __init__(self, pods: list[Pod], report: Callable[[Pod, str], None]) -> None:
        self._report = report
        self._before = [(pod, _contents(pod), vars(pod).copy()) for pod in pods]

    def __enter__(self) -> None:
        pass

    def __exit__(self, failure: object, *_: object) -> None:
        for pod, contents, fields in () if failure else self._before:
            is_alike, now = _contents(pod) == contents, vars(pod)
            if is_alike and now == fields:
                continue
            was = {name: value for name, value in fields.items() if name[0] != "_"}
            if not is_alike:
                was, now = was | _parts(contents), now | _parts(_contents(pod))
            if changed := [name for name, value in was.items() if now.get(name) != value]:
                self._report(pod, changed[0])


def _contents(pod: Pod) -> bytes:
    raw = pod.raw
    return _encode((pod.labels, raw.get("metadata"), raw.get("spec"), raw.get("status")))


def _parts(contents: bytes) -> dict[str, bytes]:
    labels, metadata, spec, status = (part or {} for part in msgspec.json.decode(contents))
    parts = {"labels": labels, "annotations": metadata.get("annotations") or {}}
    parts |= {"metadata": metadata, "spec": spec, "status": status}
    return {name: _encode(part) for name, part in parts.items()}


def _within(block: _Block, call: Call, args: tuple[Any, ...]) -> Any:
    """Each stretch in which the hook runs is in a `block` of its own: others run as it awaits."""
    with block():
        result = call(*args)
    return _awaited_within(block, result) if iscoroutine(result) else result


async def _awaited_within(block: _Block, pending: Coroutine[Any, Any, Any]) -> Any:
    @coroutine
    def steps() -> Generator[Any, Any, Any]:
        step = partial(pending.send, None)
        while True:
            with block():
                try:
                    awaited = step()
                except StopIteration as end:
                    return end.value
            try:
                step = partial(pending.send, (yield awaited))
            except BaseException as error:
                step = partial(pending.throw, error)

    return await steps()
