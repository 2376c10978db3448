"""A hook is implemented by a method marked `@hookimpl` that takes any of its arguments.

None means success. A Status that a hook's text does not mention is an error, and so is an
exception: it fails this attempt alone, which is rolled back and retried after a back-off.
Only `start`, `stop`, `prefetch`, `pre_bind`, `bind` and `post_bind` may be `async`; every queued
pod waits for the others.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from typing import Any

import pluggy

from moorage.model.node import NodeInfo
from moorage.model.pod import Pod
from moorage.model.preemption import Preemption
from moorage.model.status import Status
from moorage.plugin.groups import Group, Membership, Quorum
from moorage.plugin.records import QueuedPod, Signature
from moorage.plugin.state import CycleState
from moorage.plugin.topology import Topology
from moorage.plugin.triggers import Trigger
from moorage.plugin.what_if import WhatIf
from moorage.table.arrays import Column, Mask
from moorage.table.nodes import Nodes
from moorage.table.rejections import Rejections

PROJECT = "moorage"
MAX_SCORE = 100
"""The best score, after normalising and before the plugin's weight."""

hookimpl = pluggy.HookimplMarker(PROJECT)
"""Marks a plugin's method as the hook of its name."""
hookspec = pluggy.HookspecMarker(PROJECT)(firstresult=True)

POINTS: Mapping[str, tuple[str, ...]] = {
    "preEnqueue": ("pre_enqueue",),
    "queueSort": ("queue_sort",),
    "preFilter": ("pre_filter",),
    "filter": ("filter", "filter_nodes"),
    "postFilter": ("post_filter",),
    "preScore": ("pre_score",),
    "score": ("score", "score_nodes"),
    "reserve": ("reserve", "unreserve"),
    "permit": ("permit",),
    "preBind": ("pre_bind",),
    "bind": ("bind",),
    "postBind": ("post_bind",),
}
"""The extension points that a config can list, and the hooks that put a plugin at each."""

ASYNC_HOOKS = ("start", "stop", "prefetch", "pre_bind", "bind", "post_bind")


def point_of(hook: str) -> str:
    """The hook's name in messages and metrics: `PreFilter`."""
    return hook.title().replace("_", "")


@hookspec
def start() -> None:
    """Get ready: fetch the first data, load a model, open a session. It may be `async`.

    It is awaited once, after the watches are listed and before the first decision, in every
    command and in the harness. `/readyz` waits for it. If it raises, or takes more than the
    plugin's `start_timeout`, the command ends with an error that names the plugin.

    A standby runs it too, so write nothing here. What it passes to `handle.spawn` begins at once,
    leader or not, so that a standby takes over with fresh data.
    """


@hookspec
def stop() -> None:
    """Close what `start` opened. It may be `async`, and has five seconds.

    It runs after the last decision, once the plugin's tasks are cancelled, and in reverse order.
    It does not run if this plugin's `start` failed or was not reached. An exception is logged.
    """


@hookspec
def pre_enqueue(pod: Pod) -> Status | None:
    """Decide whether `pod` may enter the active queue.

    A rejection gates it, until one of this plugin's triggers fires or the pod itself changes.
    None lets it in; Skip is an error.
    """


@hookspec
def prefetch_key(pod: Pod) -> Hashable | None:
    """Say whether the pod needs `prefetch`, and with which others. None lets it go without.

    Pods with equal keys that wait together share a call: return `pod.uid` for a call each, or a
    constant for one batch. A key has one call at a time, and up to 64 keys have theirs at once.
    It is asked after PreEnqueue and in cycles, so it must depend on the pod alone.
    """


@hookspec
def prefetch(pods: Sequence[Pod]) -> Sequence[Any] | None:
    """Await something for pending pods before their cycles, while other pods are scheduled.

    Return an answer for each pod, in order. From PreFilter on, your hooks find it in
    `state[self]`. Until it has come the pod is not judged: not in its group's plan, nor in a
    what-if, which refuses it. `explain` and the harness wait for it.

    An answer that is a Status keeps its pod pending for that reason. An exception does so for
    all, as does a call that takes more than the plugin's `prefetch_timeout`. They are asked about
    again after a second, doubling to a minute. Any other answer stands until the pod is edited,
    or is retried after this plugin rejected it on some node. The cluster moves while you await.
    """


@hookspec
def queue_sort(pod: QueuedPod) -> Any:
    """Return a sort key; the lowest goes first, and equal keys go in the order they were queued.

    It is asked each time the pod enters the queue, and again after `handle.resort`. With several
    such plugins, each breaks the ties of the one before.
    """


@hookspec
def sub_queue(pod: Pod) -> Hashable | None:
    """Name the pod's sub-queue, such as its team. `queue_sort` orders the pods within one.

    It is asked whenever `queue_sort` is. None is a sub-queue like any other. One plugin in the
    process may have this hook, and it needs `choose_sub_queue` too.
    """


@hookspec
def choose_sub_queue(heads: Mapping[Hashable, Pod]) -> Hashable | None:
    """Say whose turn it is, given the first pod of each sub-queue that has one ready.

    It is asked before every cycle for which there is a choice, so the answer may move with each
    Binding and nothing needs a re-sort.
    """


@hookspec
def membership(pod: Pod) -> Membership | None:
    """Say which group the pod is in. It is asked of every version of every pod, bound ones too.

    A group starts whole. It is planned in a what-if before any member takes room, its members
    then take their own cycles and wait at Permit, and all bind once there is a quorum. Later
    members bind alone. The first plugin to claim a pod has it.
    """


@hookspec
def quorum(group: Group) -> Quorum | Status:
    """Say what one of this plugin's groups needs to start.

    A Quorum is kept until a member joins, leaves, ends or is edited, or `handle.regroup` is
    called. A rejection keeps the members pending until then, or until one of this plugin's
    triggers fires.
    """


@hookspec
def group_topology(group: Group, quorum: Quorum) -> Topology | Status | None:
    """Give a topology to another plugin's group whose `quorum` has none. The first answer counts.

    It is asked in the same profile, whenever `quorum` is, and a rejection counts as that hook's.
    """


@hookspec
def pre_filter(state: CycleState, pod: Pod) -> Status | Set[str] | None:
    """Look at the pod once, before any node.

    Return a set of node names to have only those considered. Skip drops this plugin's filter,
    `add_pod`, `remove_pod` and `choose_nodes` for the attempt. Unschedulable and unresolvable
    fail every node and lead to PostFilter; pending does so without PostFilter.
    """


@hookspec
def add_pod(state: CycleState, pod: Pod, other: Pod, node: NodeInfo) -> Status | None:
    """Update `state` for a view or a what-if in which `other` was added to `node`.

    Needed only if `pre_filter` stored something that depends on placed pods. It makes this
    plugin's filter run row by row on views, each with a clone of `state`. In a what-if, this
    plugin's `pre_filter` and filter see the real cluster through the handle, and it hears of the
    changes on every node in between.
    """


@hookspec
def remove_pod(state: CycleState, pod: Pod, other: Pod, node: NodeInfo) -> Status | None:
    """Update `state` for a view or a what-if in which `other` was removed from `node`."""


@hookspec
def signature(state: CycleState, pod: Pod) -> Signature | None:
    """Say what `filter` and `score` read from the pod, so that their answers can be kept.

    They are then asked again only about nodes that changed. Return None to make no promise for
    this pod. If outside data changes the answers, call `handle.invalidate`. The columnar hooks
    take no signature: working on all rows costs them less than finding the changed ones.
    """


@hookspec
def filter(state: CycleState, pod: Pod, node: NodeInfo) -> Status | None:
    """Decide whether `pod` may run on `node`.

    Runs in profile order. The first rejection decides the node, and later plugins are not asked
    about it. Only nodes rejected as unschedulable are open to preemption.

    `node` may be a view with victims removed or nominated pods added, so trust it over the
    handle, and change nothing.
    """


@hookspec
def filter_nodes(state: CycleState, pod: Pod, nodes: Nodes) -> Rejections | Status | None:
    """`filter` for all remaining nodes at once; write one or the other. A Status is for all."""


@hookspec
def post_filter(
    state: CycleState, pod: Pod, nodes: Nodes, rejections: Mapping[str, Status]
) -> Status | Preemption | Sequence[Preemption] | None:
    """React to a pod that fits nowhere. It fails this attempt whatever you return.

    `rejections` has every node's status by name, and `nodes` the nodes where eviction might
    help. Return plans to have the least harmful one carried out; `explain` only shows it.
    Unschedulable passes on to the next plugin. Unresolvable, or None, ends the chain. If the
    chain ends in a rejection, the pod loses its nomination; pending ends it and keeps that.

    A plan may have victims on any node. It is carried out only if the pod then passes the other
    plugins' filters. For a group's member this runs in the group's what-if, and the plans are
    carried out only if the whole group can then start.
    """


@hookspec
def rank_victim(state: CycleState, pod: Pod, victim: Pod) -> int | None:
    """Give the priority that `victim` counts as having against `pod`; None leaves its own.

    It may be evicted if that is below the pod's priority, and the lowest go first.
    """


@hookspec
def offer_victims(state: CycleState, pod: Pod) -> Mapping[str, float] | None:
    """Name, by UID, placed pods that may go for `pod` whatever their priority, each with a cost.

    They go before any other victim, and the plan whose costs add up to the least is taken. This
    is also asked between cycles, to see if a waiting pod is worth one, so a plugin that has this
    hook must evict nobody else but lower priorities. In its profile, room that is nominated for
    a pod which `spare_victim` spares is kept from higher priorities too. A group that they would
    leave short of its quorum goes whole, or not at all.
    """


@hookspec
def spare_victim(state: CycleState, pod: Pod, victim: Pod) -> bool | None:
    """Return True to keep `victim` from being evicted for `pod`."""


@hookspec
def review_preemption(state: CycleState, pod: Pod, plan: Preemption) -> Status | Preemption | None:
    """Pass a plan (None), replace it, perhaps with more victims on any node, or refuse it.

    After unschedulable the next best plan is reviewed; after unresolvable none is.
    """


@hookspec
def post_preemption(pod: Pod, plan: Preemption, error: Status | None) -> None:
    """Learn that the victims of a plan for `pod` or its group are leaving, or why some are not."""


@hookspec
def choose_nodes(state: CycleState, pod: Pod, nodes: Nodes) -> Mask | None:
    """Prefer some feasible nodes whatever their scores; only those are scored.

    None, or a mask with no True, leaves all. Every node is filtered, never a sample, unless
    this plugin's `pre_filter` skipped.
    """


@hookspec
def pre_score(state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
    """Look at the feasible nodes together. Skip drops this plugin's score for the attempt.

    Nothing is scored when only one node is feasible.
    """


@hookspec
def score(state: CycleState, pod: Pod, node: NodeInfo) -> int | Status | None:
    """Rate a feasible node with an integer that is 0 to 100 after `normalize_score`.

    None counts as 0, and is reported once as a likely mistake.
    """


@hookspec
def score_nodes(state: CycleState, pod: Pod, nodes: Nodes) -> Column | int | Status | None:
    """`score` for all feasible nodes at once; write one or the other. An int is for all."""


@hookspec
def normalize_score(
    state: CycleState, pod: Pod, nodes: Nodes, scores: Column
) -> Column | int | Status | None:
    """Bring this plugin's scores, one per row of `nodes`, into 0 to 100.

    Return the new scores, or change `scores` in place and return None.
    """


@hookspec
def reserve(state: CycleState, pod: Pod, node_name: str) -> Status | None:
    """Claim, in memory, what the pod will use. It already holds its room in the ledger.

    To choose a part of the node, such as a device, read `handle.judged_node(state, node_name)`.
    A rejection rolls the attempt back, and the pod waits for this plugin's triggers.
    """


@hookspec
def try_reserve(state: CycleState, pod: Pod, node_name: str) -> None:
    """Stand in for `reserve` when a what-if places the pod.

    Needed only if `reserve` takes something that later pods could want and the ledger does not
    show, such as a volume. Note it in `state.what_if.notes`, and change nothing real. A hold that
    the pod drew on has already shrunk by the pod's requests.
    """


@hookspec
def try_release(what_if: WhatIf, pod: Pod) -> None:
    """Learn that a what-if has taken a placed pod of any profile off its node.

    Needed only if the pod's room would not come free but go back to something of yours, such as
    a hold. Put that into `what_if`, and change nothing real. The handle shows the what-if.
    """


@hookspec
def unreserve(state: CycleState, pod: Pod, node_name: str) -> None:
    """Undo `reserve` when the attempt fails at Reserve or later.

    Runs in reverse order, also for plugins whose `reserve` was never reached, so it must do
    nothing when there is nothing to undo, and be safe to repeat.
    """


@hookspec
def permit(state: CycleState, pod: Pod, node_name: str) -> Status | None:
    """Let the pod bind, reject it, or make it wait for `handle.allow` or `handle.reject`.

    A waiting pod keeps its room and delays no other. A wait that times out is a rejection.
    """


@hookspec
def pre_bind(state: CycleState, pod: Pod, node_name: str) -> Status | None:
    """Prepare for the Binding, while later pods are scheduled.

    Skip is success. With `skip_bind` the other PreBinds and PostBind run but no Bind does, and
    the room stays held: for good by a placeholder, and for 30 seconds by a pod that is not seen
    bound. Pending rolls back quietly until a trigger or a change to the pod retries it at once;
    unschedulable does the same with a back-off.
    """


@hookspec
def bind(state: CycleState, pod: Pod, node_name: str) -> Status | None:
    """Bind the pod, or skip to leave it to the next plugin. A rejection is as at PreBind."""


@hookspec
def post_bind(state: CycleState, pod: Pod, node_name: str) -> None:
    """Learn that the pod is bound. An exception is logged and changes nothing."""


@hookspec
def attempt_failed(state: CycleState, pod: Pod, status: Status) -> None:
    """Learn that an attempt failed at any point, after its rollback and before it is requeued."""


@hookspec
def triggers() -> Iterable[Trigger] | None:
    """Name, once at start-up, the changes that may help a pod that this plugin turned away.

    Without this hook every `Change` does, from every source but other pending pods. Any pod is
    retried after five minutes.
    """
