"""The one way to call a hook: its result is checked, and any fault becomes a PluginError."""

import logging
from collections.abc import Awaitable, Callable, Hashable, Mapping, Set
from inspect import isawaitable
from typing import Any, NamedTuple

import numpy as np

from moorage.model.errors import PLUGIN_FAULTS, is_being_cancelled
from moorage.model.pod import Pod
from moorage.model.preemption import Preemption
from moorage.model.status import Code, Status
from moorage.plugin.groups import Membership, Quorum
from moorage.plugin.specs import ASYNC_HOOKS
from moorage.runtime.profile.calls import Call
from moorage.runtime.profile.faults import BadResultError, PluginError
from moorage.table.nodes import Nodes

log = logging.getLogger("moorage")

Hook = tuple[str, Call]
"""A plugin's name, and a call that takes all of the spec's arguments."""


class Hooks(NamedTuple):
    """A profile's hooks in running order. `filter` and `score` take all the nodes at once."""

    pre_enqueue: list[Hook]
    queue_sort: list[Hook]
    sub_queue: list[Hook]
    choose_sub_queue: list[Hook]
    membership: list[Hook]
    quorum: list[Hook]
    pre_filter: list[Hook]
    filter: list[Hook]
    post_filter: list[Hook]
    rank_victim: list[Hook]
    spare_victim: list[Hook]
    review_preemption: list[Hook]
    post_preemption: list[Hook]
    choose_nodes: list[Hook]
    pre_score: list[Hook]
    score: list[Hook]
    try_reserve: list[Hook]
    try_release: list[Hook]
    reserve: list[Hook]
    unreserve: list[Hook]
    permit: list[Hook]
    pre_bind: list[Hook]
    bind: list[Hook]
    post_bind: list[Hook]
    attempt_failed: list[Hook]
    start: list[Hook]
    stop: list[Hook]


class _Allowed(NamedTuple):
    """What a hook may return besides None: a Status with one of `codes`, or one of `types`.

    `check(result, *args)` says whether the latter is well formed.
    """

    codes: tuple[Code, ...] = ()
    types: tuple[type, ...] = ()
    check: Callable[..., bool] | None = None


def _are_plans(result: Any, *_: object) -> bool:
    return isinstance(result, Preemption) or all(isinstance(p, Preemption) for p in result)


def _is_mask(result: Any, _: object, __: Pod, nodes: Nodes) -> bool:
    mask = np.asarray(result)
    return mask.dtype.kind == "b" and mask.shape == (len(nodes),)


def _is_a_head(result: Hashable, heads: Mapping[Hashable, Pod]) -> bool:
    return result in heads


def _is_hashable(result: Hashable, _: Pod) -> bool:
    return hash(result) is not None


_REJECT = (Code.UNSCHEDULABLE, Code.UNRESOLVABLE, Code.PENDING)
_ANYTHING = _Allowed(tuple(Code), (object,))
_ALLOWED = {
    "pre_enqueue": _Allowed(tuple(code for code in Code if code is not Code.ERROR)),
    "sub_queue": _Allowed((), (object,), _is_hashable),
    "choose_sub_queue": _Allowed((), (object,), _is_a_head),
    "membership": _Allowed((), (Membership,)),
    "quorum": _Allowed(_REJECT, (Quorum,)),
    "pre_filter": _Allowed((Code.SKIP, *_REJECT), (Set,)),
    "post_filter": _Allowed((Code.SKIP, *_REJECT), (Preemption, list, tuple), _are_plans),
    "rank_victim": _Allowed((), (int, np.integer)),
    "review_preemption": _Allowed(_REJECT, (Preemption,)),
    "choose_nodes": _Allowed((), (object,), _is_mask),
    "pre_score": _Allowed((Code.SKIP,)),
    "start": _Allowed(),
    "try_reserve": _Allowed(),
    "try_release": _Allowed(),
    "reserve": _Allowed(_REJECT),
    "permit": _Allowed((Code.WAIT, *_REJECT)),
    "pre_bind": _Allowed((Code.SKIP, Code.SKIP_BIND, *_REJECT)),
    "bind": _Allowed((Code.SKIP, *_REJECT)),
}
# These only tell a plugin what has happened. A fault changes nothing, and is logged.
_NOTICES = ("unreserve", "post_bind", "attempt_failed", "post_preemption")


def point_of(hook: str) -> str:
    """The hook's name in messages and metrics: `PreFilter`."""
    return hook.title().replace("_", "")


def guarded(hook: str, plugin: str, call: Call) -> Call:
    """`call`, raising nothing but PluginError. For a hook that may be async, a coroutine."""
    codes, types, check = allowed = _ALLOWED.get(hook, _ANYTHING)
    # Nearly every result is one of these, and a cycle has dozens.
    usual, takes_anything = Status.skip() if Code.SKIP in codes else None, allowed is _ANYTHING

    def fail(error: BaseException, args: tuple[Any, ...]) -> None:
        if hook not in _NOTICES:
            raise PluginError(point_of(hook), plugin, error) from error
        pod = next(arg for arg in args if isinstance(arg, Pod))
        log.exception('%s of plugin "%s" failed for %s', point_of(hook), plugin, pod.key)

    def checked(result: Any, args: tuple[Any, ...]) -> Any:
        if isinstance(result, Status):
            if result.code is Code.WAIT:
                float(result.timeout)  # Raises here, where the plugin is named.
            if result.code in codes:
                return result
        elif isinstance(result, types) and (check is None or check(result, *args)):
            return result
        raise BadResultError(result)

    def plain(*args: Any) -> Any:
        try:
            result = call(*args)
            if result is None or result is usual or takes_anything:
                return result
            return checked(result, args)
        except PLUGIN_FAULTS as error:
            fail(error, args)

    async def awaited(*args: Any) -> Any:
        try:
            result: Awaitable[Any] | Any = call(*args)
            if result is not None and type(result) is not Status and isawaitable(result):
                result = await result
            return result if result is None else checked(result, args)
        except PLUGIN_FAULTS as error:
            if is_being_cancelled():
                raise  # The attempt was cut short, which is no fault of the plugin's.
            fail(error, args)

    return awaited if hook in ASYNC_HOOKS else plain
