"""A profile: its plugin instances, and their hooks in running order."""

import inspect
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, NamedTuple

from moorage.config.resolved import ProfileConfig
from moorage.model.errors import InputError
from moorage.model.status import Code, Status
from moorage.plugin.base import Plugin, instantiate
from moorage.plugin.handle import Handle
from moorage.plugin.state import CycleState
from moorage.plugin.triggers import Trigger
from moorage.runtime.calls import Call, Calls
from moorage.runtime.failures import describe
from moorage.runtime.forms import Rule
from moorage.table.rejections import Rejections
from moorage.telemetry.observer import Timing

Step = tuple[str, Call]
"""A plugin's name, and its hook."""


class Steps(NamedTuple):
    """The hooks of one attempt. Each takes the CycleState first."""

    pre_filter: list[Step]
    filter: list[Step]
    post_filter: list[Step]
    pre_score: list[Step]
    score: list[Step]
    reserve: list[Step]
    unreserve: list[Step]
    permit: list[Step]
    pre_bind: list[Step]
    bind: list[Step]
    post_bind: list[Step]


class Profile:
    def __init__(
        self,
        config: ProfileConfig,
        handle_for: Callable[[str, str], Handle],
        on_stale: Callable[[str], None] | None,
    ) -> None:
        self.name = config.name
        self.config = config
        self.plugins: dict[str, Plugin] = {}
        self.triggers: dict[str, list[Trigger]] = {}
        self._calls: dict[str, Calls] = {}
        for name in config.plugins:
            self._start(name, handle_for(config.name, name))
        self.rules = {name: Rule(calls, on_stale) for name, calls in self._calls.items()}
        points = config.points
        filters = [(n, self.rules[n]) for n in points["filter"] if self.rules[n].filters]
        scorers = [(n, self.rules[n]) for n in points["score"] if self.rules[n].scores]
        self.steps = Steps(
            pre_filter=self._hooks("pre_filter", points["preFilter"]),
            filter=[(name, rule.filter) for name, rule in filters],
            post_filter=self._hooks("post_filter", points["postFilter"]),
            pre_score=self._hooks("pre_score", points["preScore"]),
            score=[(name, rule.score) for name, rule in scorers],
            reserve=self._hooks("reserve", points["reserve"]),
            unreserve=self._hooks("unreserve", reversed(points["reserve"])),
            permit=self._hooks("permit", points["permit"]),
            pre_bind=self._hooks("pre_bind", points["preBind"]),
            bind=self._hooks("bind", points["bind"]),
            post_bind=self._hooks("post_bind", points["postBind"]),
        )
        self.timed_steps = Steps(
            *(
                [(name, _timed(hook.title().replace("_", ""), name, call)) for name, call in steps]
                for hook, steps in self.steps._asdict().items()
            )
        )
        self.pre_enqueue = self._hooks("pre_enqueue", points["preEnqueue"])
        self.queue_sort = self._hooks("queue_sort", points["queueSort"])
        self.choose_nodes = self._hooks("choose_nodes", self.plugins)
        self.spare_victim = self._hooks("spare_victim", self.plugins)
        self.review_preemption = self._hooks("review_preemption", self.plugins)
        self.attempt_failed = self._hooks("attempt_failed", self.plugins)
        self.slow_filters = {name for name, rule in filters if rule.filters_slowly}
        self.scores_slowly = any(rule.scores_slowly for _, rule in scorers)

    def _start(self, name: str, handle: Handle) -> None:
        try:
            plugin = instantiate(self.config.plugins[name], name, self.config.args[name], handle)
            self.plugins[name] = plugin
            self._calls[name] = calls = Calls(plugin)
            if (ask := calls.get("triggers")) and (declared := ask()) is not None:
                self.triggers[name] = list(declared)
                for trigger in self.triggers[name]:
                    if not isinstance(trigger, Trigger):
                        raise TypeError("triggers must return a list of Trigger")
                    if trigger.source in (handle.pods, handle.ledger):
                        raise TypeError("for pods, give a Trigger a Source such as PLACED_POD")
        except Exception as error:
            frame = inspect.trace(0)[-1]
            raise InputError(
                f"profile {self.name!r}: plugin {name!r} failed to start: {describe(error)} "
                f"({frame.filename}, line {frame.lineno})"
            ) from error

    def _hooks(self, hook: str, names: Iterable[str]) -> list[Step]:
        return [(name, call) for name in names if (call := self._calls[name].get(hook))]


def _timed(point: str, plugin: str, call: Call) -> Call:
    def note(state: CycleState, start: int, result: object) -> None:
        status = result.code.value if isinstance(result, Status) else "Success"
        if isinstance(result, Rejections) and result.mask is not None and result.mask.all():
            status = Code.UNSCHEDULABLE.value
        state._timings.append(Timing(point, plugin, status, start, time.time_ns()))

    async def finish(state: CycleState, start: int, pending: Awaitable[Any]) -> Any:
        result: Any = Status.error()
        try:
            result = await pending
            return result
        finally:
            note(state, start, result)

    def timed(state: CycleState, *args: Any) -> Any:
        start = time.time_ns()
        try:
            result = call(state, *args)
        except Exception:
            note(state, start, Status.error())
            raise
        if inspect.iscoroutine(result):
            return finish(state, start, result)
        note(state, start, result)
        return result

    return timed
