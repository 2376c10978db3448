"""A plugin's way into the scheduler."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from random import Random
from typing import Any, Protocol, TypeVar, overload

from moorage.backend.clock import Timer
from moorage.backend.cluster import Api
from moorage.model.node import NodeInfo
from moorage.model.objects import Kind, Obj
from moorage.model.pod import Pod
from moorage.model.preemption import Preemption
from moorage.model.status import Status
from moorage.plugin.groups import Group
from moorage.plugin.records import Placement
from moorage.plugin.state import CycleState
from moorage.plugin.store import Store
from moorage.plugin.what_if import WhatIf
from moorage.table.nodes import Nodes

T = TypeVar("T")


class Handle(Protocol):
    """`self.handle`. It works the same in a cluster and offline, from the scheduler's thread."""

    @property
    def profile(self) -> str:
        """The `schedulerName` that this plugin instance serves."""

    @property
    def live(self) -> bool:
        """False in `simulate`, `explain` and the test harness."""

    @property
    def dry_run(self) -> bool:
        """True in `moorage run --dry-run`, which leads but calls no hook from Reserve on.

        A write through `api` or `kubernetes_client` is not sent, and gets its own body as its
        reply. Any other way in which you change the world is yours to leave out.
        """

    @property
    def leading(self) -> bool:
        """Whether this process schedules and writes. A standby only watches."""

    @property
    def random(self) -> Random:
        """Seeded offline, so that a run can be repeated."""

    def profile_of(self, pod: Pod) -> str | None:
        """The profile of this process that takes the pod, or None if it is not ours."""

    def shared(self, factory: Callable[["Handle"], T]) -> T:
        """The process's one `factory(handle)`, for charges and claims that profiles must share.

        Its handle acts for every plugin that shares it, and has the first one's profile.
        """

    # The cluster as the scheduler knows it. To a hook that runs in a what-if, `nodes`, `node`
    # and `ledger` show that what-if.

    @property
    def nodes(self) -> Nodes:
        """Every node, with no views."""

    def node(self, name: str) -> NodeInfo | None: ...

    def judged_node(self, state: CycleState, node_name: str) -> NodeInfo:
        """For `reserve` and `try_reserve`: the node as Filter saw it for this attempt's pod.

        It has the nominated pods that this one must leave room for, and neither the pod itself
        nor the holds that were offered to it. `node` has it as it is.
        """

    @property
    def node_store(self) -> Store[NodeInfo]:
        """By name, every node: subscribe to hear of each change to a Node."""

    @property
    def pods(self) -> Store[Pod]:
        """By UID, every pod as last watched (pending, bound or finished), and placeholders."""

    @property
    def ledger(self) -> Store[Placement]:
        """By UID, every pod that holds room. An attempt's pod enters before its first Reserve
        and, if rolled back, leaves after its last Unreserve."""

    @overload
    def watch(
        self,
        kind: Kind,
        *,
        namespace: str = "",
        name: str = "",
        label_selector: str = "",
        poll_seconds: float | None = None,
    ) -> Store[Obj]: ...
    @overload
    def watch(
        self,
        kind: Kind,
        parse: Callable[[Obj], T],
        *,
        namespace: str = "",
        name: str = "",
        label_selector: str = "",
        poll_seconds: float | None = None,
    ) -> Store[T]: ...
    def watch(
        self,
        kind: Kind,
        parse: Callable[[Obj], Any] | None = None,
        *,
        namespace: str = "",
        name: str = "",
        label_selector: str = "",
        poll_seconds: float | None = None,
    ) -> Store[Any]:
        """A kind's objects, listed before the first cycle if you ask in `__init__`.

        The store keeps only what `parse` returns, and an update that parses to an equal value
        is no change. If `parse` raises, the object is left out, noted in `malformed` and given
        a Warning event. Equal arguments give the same store. A CRD may be installed later.
        For whichever of several versions is served, watch each, the one that you prefer first.

        `namespace`, `name` and `label_selector` (as in `kubectl -l`) narrow it at the server, and
        the first two narrow the rights that it needs. With `poll_seconds` it is listed that often,
        for an API that has no watch, such as metrics.k8s.io. Nothing is scheduled until it has
        been listed once, unless `kind` is an `OptionalKind`. In a cluster it needs RBAC: a `Kind`
        that is forbidden stops the scheduler at start-up.
        """

    def invalidate(self, node_name: str | None = None) -> None:
        """Forget the answers kept under this plugin's signatures, for one node or for all."""

    # Groups

    @property
    def groups(self) -> Store[Group]:
        """By `kind/key`, every group that has a member.

        Subscribers hear of each change to a group's members or message, with the same object as
        `old` and `new`.
        """

    def group_of(self, pod: Pod) -> Group | None: ...

    def regroup(self, group: Group) -> None:
        """Ask `quorum` again, and try the group again if it waits."""

    # What-ifs and preemption

    def what_if(self) -> WhatIf:
        """A fork of the cluster or, for a hook that runs in a what-if, of that one."""

    def find_victims(
        self, state: CycleState, pod: Pod, nodes: Nodes, enough: int
    ) -> list[Preemption] | Status:
        """For `post_filter`: on each node, the fewest victims that make room; or why none do.

        The search stops at `enough` plans, once one of them breaks no disruption budget. After
        nodes with 60,000 pods in all, any plan will do.
        """

    def run_filters(
        self, pod: Pod, nodes: Iterable[NodeInfo], state: CycleState | None = None
    ) -> list[Status | None]:
        """Each node's or view's verdict from the pod's profile, with nominated pods counted.

        Pass the attempt's `state` for the attempt's own pod; without it, PreFilter runs first.
        A node that was made with `NodeInfo(...)`, or has since been deleted, is a ValueError.
        """

    def evictable(self, state: CycleState, pod: Pod, victims: Iterable[Pod]) -> list[Pod]:
        """Those of `victims` that no plugin spares, whatever their priority.

        Static pods, landed placeholders and the pod's own group are always spared.
        """

    def nominated_node(self, pod: Pod) -> str | None:
        """The node on which room is being kept for a pending pod."""

    @property
    def nominees(self) -> Mapping[str, Pod]:
        """By UID, every pending pod for which room is being kept, as it would be once bound."""

    @property
    def evicting(self) -> Mapping[str, Pod]:
        """By UID, the victims of plans under way, which may not show as terminating yet."""

    def nominate(self, pod: Pod, node_name: str | None) -> None:
        """Keep room for a pending pod from pods of no higher priority. None gives it up."""

    async def evict(self, victim: Pod, preemptor: Pod) -> None:
        """Mark a pod as preempted and delete it; one that waits at Permit is rejected instead."""

    # The queue and Permit

    def activate(self, pods: Iterable[Pod]) -> None:
        """Try these pending pods now, whatever they wait for. PreEnqueue still applies."""

    def retry_rejected(self) -> None:
        """Try again the pods that this plugin turned away, each once its `Status.until` passes."""

    def set_remark(self, pod: Pod, sentence: str) -> None:
        """End a pending pod's message with this sentence, from now until another replaces it."""

    def resort(self, pods: Iterable[Pod]) -> None:
        """Ask `queue_sort` again for these pods' keys."""

    @property
    def waiting_pods(self) -> Mapping[str, Pod]:
        """By UID, the pods of all profiles that wait at Permit."""

    def allow(self, pod: Pod) -> None:
        """End this plugin's wait for the pod. It binds once no plugin makes it wait."""

    def reject(self, pod: Pod, reason: str) -> None:
        """Roll back a pod that waits at Permit, as unschedulable by this plugin."""

    def put_placeholder(self, pod: Obj) -> Pod:
        """Add or replace, by `metadata.uid`, a pod that exists only in this process.

        Without `spec.nodeName` it is queued for its `schedulerName`, and lands when a PreBind
        returns `skip_bind`. With one, it holds room there at once: use that to restore a hold
        after a restart or a rollback, and to shrink one that a pod has drawn on.
        """

    def withdraw_placeholder(self, uid: str) -> None:
        """Remove a placeholder, be it queued, waiting at Permit or landed."""

    # Writing

    @property
    def api(self) -> Api: ...

    def needs(self, kind: Kind, *verbs: str, subresource: str = "", namespace: str = "") -> None:
        """In `__init__`, declare an API call: `needs(WIDGET, "patch", subresource="status")`.

        `moorage rbac` prints the rules for them, and `moorage run` warns at start-up of any that
        it lacks. Watches, Bindings, evictions and events need no declaring.
        """

    def kubernetes_client(self) -> Any:
        """A configured `kubernetes.client.ApiClient`, or None offline. Its calls block."""

    async def bind(self, state: CycleState, pod: Pod, node_name: str) -> None:
        """Create the Binding, with `state.binding_annotations`. Raises unless the pod is bound."""

    def record_event(
        self, regarding: Pod | Obj, reason: str, note: str, *, warning: bool = False
    ) -> None:
        """Write a Kubernetes Event. Only the leader does, and repeats become a series."""

    # Time and background work

    def now(self) -> float:
        """Seconds since the epoch, on the injected clock."""

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Timer:
        """Call back between cycles, once this process leads. With 0, once the stores are synced."""

    def spawn(self, work: Callable[[], Awaitable[object]]) -> None:
        """Run `work()` in the background while this process leads; from `start`, on a standby too.

        If it raises, that is logged and counted, and it is called again after a second, doubling
        to a minute. No decision waits for it: fetch in `start` what the first one needs.
        """

    async def sleep(self, seconds: float) -> None:
        """In place of `asyncio.sleep`, so that the virtual clock can move offline and in tests."""

    async def wait_for(self, awaitable: Awaitable[T], timeout: float | None = None) -> T:
        """Await something that the scheduler will bring about, such as a watched change.

        Raises TimeoutError after `timeout` seconds. Offline, the clock can move on meanwhile.
        """
