"""The one way to call a hook: its result is checked, and any fault becomes a PluginError."""

import logging
from collections.abc import Awaitable, Callable, Hashable, Mapping, Set, Sized
from inspect import isawaitable
from typing import Any, NamedTuple

import numpy as np

from moorage.model.errors import PLUGIN_FAULTS, is_being_cancelled
from moorage.model.pod import Pod
from moorage.model.preemption import Preemption
from moorage.model.status import Code, Status
from moorage.plugin.groups import Membership, Quorum
from moorage.plugin.specs import ASYNC_HOOKS, point_of
from moorage.runtime.profile.calls import Call
from moorage.runtime.profile.faults import (
    BadResultError,
    PluginError,
    describe,
    is_mistake,
    trim_traceback,
)
from moorage.table.nodes import Nodes
from moorage.telemetry.observer import Fault, Observer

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
    group_topology: list[Hook]
    pre_filter: list[Hook]
    filter: list[Hook]
    post_filter: list[Hook]
    rank_victim: list[Hook]
    offer_victims: list[Hook]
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
    prefetch_key: list[Hook]
    prefetch: list[Hook]


class _Allowed(NamedTuple):
    """What a hook may return besides None: a Status with one of `codes`, or one of `types`.

    `check(result, *args)` says whether the latter is well formed. `advice` puts it all in words.
    """

    advice: str = "None"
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


def _has_layouts(result: object, *_: object) -> bool:
    return hasattr(result, "layouts")


def _answers_all(result: Sized, pods: Sized) -> bool:
    return len(result) == len(pods)


_REJECT = (Code.UNSCHEDULABLE, Code.UNRESOLVABLE, Code.PENDING)
_GO_ON = 'None to go on, or a rejection such as Status.unschedulable("why")'
_ANYTHING = _Allowed("", tuple(Code), (object,))
_ALLOWED = {
    "start": _Allowed(),
    "prefetch_key": _Allowed("a key such as pod.uid, or None", (), (object,), _is_hashable),
    "prefetch": _Allowed(
        "a list with one answer for each pod, or None", (), (list, tuple, np.ndarray), _answers_all
    ),
    "pre_enqueue": _Allowed(
        'None to let the pod in, or Status.unresolvable("why") to keep it out',
        (*_REJECT, Code.WAIT, Code.SKIP_BIND),
    ),
    "sub_queue": _Allowed("a name, or None", (), (object,), _is_hashable),
    "choose_sub_queue": _Allowed("a key of heads", (), (object,), _is_a_head),
    "membership": _Allowed("a Membership, or None", (), (Membership,)),
    "quorum": _Allowed("a Quorum, or a rejection", _REJECT, (Quorum,)),
    "group_topology": _Allowed(
        "a Topology, a rejection, or None", _REJECT, (object,), _has_layouts
    ),
    "pre_filter": _Allowed(
        f"a set of node names, Status.skip(), {_GO_ON}", (Code.SKIP, *_REJECT), (Set,)
    ),
    "post_filter": _Allowed(
        "a Preemption, a list of them, a rejection, or None",
        (Code.SKIP, *_REJECT),
        (Preemption, list, tuple),
        _are_plans,
    ),
    "rank_victim": _Allowed("an integer, or None", (), (int, np.integer)),
    "offer_victims": _Allowed("costs by UID, or None", (), (Mapping,)),
    "review_preemption": _Allowed(f"another Preemption, {_GO_ON}", _REJECT, (Preemption,)),
    "choose_nodes": _Allowed("a boolean for each node, or None", (), (object,), _is_mask),
    "pre_score": _Allowed("None, or Status.skip() to give no score", (Code.SKIP,)),
    "try_reserve": _Allowed(),
    "try_release": _Allowed(),
    "reserve": _Allowed(_GO_ON, _REJECT),
    "permit": _Allowed(f"Status.wait(seconds), {_GO_ON}", (Code.WAIT, *_REJECT)),
    "pre_bind": _Allowed(_GO_ON, (Code.SKIP, Code.SKIP_BIND, *_REJECT)),
    "bind": _Allowed("None once it is bound, Status.skip(), or a rejection", (Code.SKIP, *_REJECT)),
}
# These only tell a plugin what has happened. A fault changes nothing, and is logged.
_NOTICES = ("unreserve", "post_bind", "attempt_failed", "post_preemption")


class Site(NamedTuple):
    """One plugin's hook, and who hears of its faults."""

    hook: str
    plugin: str
    observer: Observer

    def fields(self, args: tuple[Any, ...]) -> dict[str, str]:
        """A call with `args`, as the fields of a log line."""
        fields = {"plugin": self.plugin, "extension_point": point_of(self.hook)}
        for arg in reversed(args):  # A victim comes after the pod.
            if isinstance(arg, Pod):
                fields["pod"] = arg.key
            elif isinstance(arg, str):
                fields["node"] = arg
        return fields

    def fail(self, error: BaseException, args: tuple[Any, ...]) -> None:
        plugin, point, fields = self.plugin, point_of(self.hook), self.fields(args)
        pod = fields.get("pod", "")
        if not isinstance(error, PluginError):  # Else it is that of a hook which this one ran.
            trim_traceback(error)
            fault = Fault(plugin, point, pod, describe(error), error, is_mistake(point, error))
            self.observer.hook_failed(fault)
        if self.hook not in _NOTICES:
            raise PluginError(point, plugin, error) from error
        log.exception('%s of plugin "%s" failed for %s', point, plugin, pod, extra=fields)


def guarded(site: Site, call: Call) -> Call:
    """`call`, raising nothing but PluginError. For a hook that may be async, a coroutine."""
    advice, codes, types, check = allowed = _ALLOWED.get(site.hook, _ANYTHING)
    # Nearly every result is one of these, and a cycle has dozens.
    usual, takes_anything = Status.skip() if Code.SKIP in codes else None, allowed is _ANYTHING

    def checked(result: Any, args: tuple[Any, ...]) -> Any:
        if isinstance(result, Status):
            if result.code is Code.WAIT:
                float(result.timeout)  # Raises here, where the plugin is named.
            if result.code in codes:
                return result
        elif isinstance(result, types) and (check is None or check(result, *args)):
            return result
        raise BadResultError(result, advice)

    def plain(*args: Any) -> Any:
        try:
            result = call(*args)
            if result is None or result is usual or takes_anything:
                return result
            return checked(result, args)
        except PLUGIN_FAULTS as error:
            site.fail(error, args)

    async def awaited(*args: Any) -> Any:
        try:
            result: Awaitable[Any] | Any = call(*args)
            if result is not None and type(result) is not Status and isawaitable(result):
                result = await result
            return result if result is None else checked(result, args)
        except PLUGIN_FAULTS as error:
            if is_being_cancelled():
                raise  # The attempt was cut short, which is no fault of the plugin's.
            site.fail(error, args)

    return awaited if site.hook in ASYNC_HOOKS else plain
