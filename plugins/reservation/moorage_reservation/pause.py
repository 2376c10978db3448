"""Creating and deleting pause pods. Each is known by its `namespace/name`, which is its hold's."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from moorage import ApiError, Handle, Obj, Placement, Pod, WorkQueue, backoff
from moorage_reservation.names import PAUSE_FOR, PAUSE_KEEPS, POD, RESERVATION
from moorage_reservation.waiters import Waiters

_WORKERS = 8
_WATCH_SECONDS = 5
# As for a container that keeps crashing.
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 10, 300
# A kubelet that has not refused a pod by now has taken it.
_ADMISSION_SECONDS = 30


class Wish(NamedTuple):
    """What a hold on `node` asks for: a pod like `manifest`, or none."""

    node: str = ""
    manifest: Obj | None = None
    is_claimed: bool = False
    """An owner's attempt may yet be rolled back, so the pod stays until it is cleared."""
    is_overrun: bool = False
    """The kubelet would refuse a new pod."""


class _Failure(NamedTuple):
    """A kubelet rejected or evicted the pause pod `uid`. That stands until another has started."""

    uid: str
    node: str
    message: str
    replaced_at: float | None = None


@dataclass(slots=True)
class _Progress:
    wish: Wish
    problem: str = ""
    failure: _Failure | None = None
    may_exist_unseen: bool = False
    deleted_uid: str = ""
    losses: int = 0
    create_after: float = 0
    clearing: Waiters = field(default_factory=Waiters)


class PausePods:
    """A pause pod stands for its hold only while it is the right size, in the right place and
    unclaimed. At any other time a placeholder does.

    `on_change(key)` hears when that, or a problem, may have changed, and `on_failed(key)` of each
    pod that a kubelet has rejected or evicted. `is_stray(pod)` says whether one that no hold has
    asked about is ours to delete.
    """

    def __init__(
        self,
        handle: Handle,
        on_change: Callable[[str], None],
        on_failed: Callable[[str], None],
        is_stray: Callable[[Pod], bool],
    ) -> None:
        self._handle, self._is_stray = handle, is_stray
        self._on_change, self._on_failed = on_change, on_failed
        self._by_key = handle.ledger.index(_pause_pod_key)
        self._offered = handle.ledger.index(_pods_offered)
        self._failed = handle.pods.index(_key_if_failed)
        self._progress: dict[str, _Progress] = {}
        self._queue = WorkQueue(handle, self._reconcile, workers=_WORKERS, longest_backoff=30)
        self.counted_twice: dict[str, Pod] = {}
        """Those whose room is in the ledger a second time, as consumers or a placeholder."""

    def get(self, key: str) -> Pod | None:
        return next((placement.pod for placement in self._by_key[key]), None)

    def standing_for(self, key: str) -> Pod | None:
        pod, progress = self.get(key), self._progress[key]
        node, manifest = progress.wish[:2]
        if not (pod and manifest) or pod.terminating or pod.uid == progress.deleted_uid:
            return None
        wanted = node, manifest["metadata"]["annotations"][PAUSE_KEEPS]
        is_right = (pod.node_name, pod.annotations.get(PAUSE_KEEPS)) == wanted
        # While an attempt that was offered it lasts, other plugins take it for gone.
        return pod if is_right and key not in self._offered else None

    def may_exist(self, key: str) -> bool:
        progress = self._progress.get(key)
        return bool(self.get(key) or (progress and progress.may_exist_unseen))

    def problem_of(self, key: str) -> str:
        progress = self._progress[key]
        failure, wish = progress.failure, progress.wish
        stands = failure and wish.manifest and failure.node == wish.node
        return progress.problem or (failure.message if failure and stands else "")

    def ask(self, key: str, wish: Wish) -> None:
        progress = self._progress.get(key) or self._progress.setdefault(key, _Progress(Wish()))
        before, progress.wish = progress.wish, wish
        pod = self.get(key)
        if pod and pod.node_name == wish.node and not self.standing_for(key):
            self.counted_twice[key] = pod
        else:
            self.counted_twice.pop(key, None)
        if not wish.is_claimed:
            progress.clearing.release()
        if wish != before and (pod or wish.manifest or progress.problem):
            self._queue.add(key)

    def clear(self, key: str) -> asyncio.Future[str]:
        """For a claimed hold. It ends once the pod is gone, or with why it is not."""
        self._queue.add(key)
        return self._progress[key].clearing.add()

    def forget(self, key: str) -> None:
        self.ask(key, Wish())
        self._progress.pop(key, None)

    def ledger_changed(self, old: Placement | None, new: Placement | None) -> None:
        was, now = (_pause_pod_key(each) if each else [] for each in (old, new))
        if now and (progress := self._progress.get(now[0])):
            progress.problem, progress.may_exist_unseen, progress.create_after = "", False, 0
        elif old and was:
            self._note_loss(old.pod)
        offered = [key for each in (old, new) if each for key in _pods_offered(each)]
        for key in dict.fromkeys(was + now + offered):
            self._queue.add(key)
            self._on_change(key)

    def _note_loss(self, pod: Pod) -> None:
        """Whoever removed it may do so again; do not fight them at full speed."""
        progress = self._progress.get(pod.key)
        if progress and pod.uid != progress.deleted_uid and pod.node_name == progress.wish.node:
            progress.create_after = self._handle.now() + backoff(progress.losses, 1, 60)
            progress.losses += 1

    async def _reconcile(self, key: str) -> None:
        progress, pod = self._progress.get(key), self.get(key)
        if progress is None:
            # The garbage collector would take its time.
            if pod and not pod.terminating and self._is_stray(pod):
                await self._delete(pod)
            return
        before = progress.problem, progress.failure
        self._follow_failure(key, progress, pod)
        try:
            await self._take_next_step(key, progress, pod)
            progress.problem = ""
        except ApiError as error:
            progress.problem = f'pause pod "{key.partition("/")[2]}": {error}'
            progress.clearing.release(progress.problem)
            raise
        finally:
            if (progress.problem, progress.failure) != before:
                self._on_change(key)

    def _follow_failure(self, key: str, progress: _Progress, pod: Pod | None) -> None:
        now, failure = self._handle.now(), progress.failure
        failed = next((p for p in self._failed[key] if p.node_name == progress.wish.node), None)
        if failed and not (failure and failure.uid == failed.uid):
            why = ": ".join(filter(None, map(failed.status.get, ("reason", "message"))))
            message = f'pause pod "{failed.name}" failed on node {failed.node_name}: {why}'
            progress.failure = _Failure(failed.uid, failed.node_name, message)
            wait = backoff(max(progress.losses, 1), _FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS)
            progress.create_after = now + wait
            self._on_failed(key)
        elif failure and pod and pod.uid != failure.uid:
            since = now if failure.replaced_at is None else failure.replaced_at
            if pod.phase == "Running" or now >= since + _ADMISSION_SECONDS:
                progress.failure = None
            else:
                progress.failure = failure._replace(replaced_at=since)
                self._queue.add(key, after=since + _ADMISSION_SECONDS - now)

    async def _take_next_step(self, key: str, progress: _Progress, pod: Pod | None) -> None:
        wish = progress.wish
        if pod:
            can_wait = wish.is_claimed or key in self._offered or pod.terminating
            may_stay = self.standing_for(key) or (can_wait and not progress.clearing)
            if not may_stay and pod.uid != progress.deleted_uid:
                await self._take_down(pod, progress)
        elif progress.clearing:
            found = await self._read(key) if progress.may_exist_unseen else None
            if found and _is_pause_pod(found):
                await self._take_down(found, progress)
            progress.may_exist_unseen = False
            progress.clearing.release()
        elif wish.manifest and not wish.is_overrun:
            await self._create(key, progress, wish.manifest)

    async def _create(self, key: str, progress: _Progress, manifest: Obj) -> None:
        if (wait := progress.create_after - self._handle.now()) > 0:
            self._queue.add(key, after=wait)
            return
        may_have_existed, progress.may_exist_unseen = progress.may_exist_unseen, True
        try:
            await self._handle.api.create(POD, manifest)
        except ApiError as error:
            if error.reason != "AlreadyExists":
                progress.may_exist_unseen &= may_have_existed or error.is_transient
                raise
            if await self._free_the_name(key, progress):
                self._queue.add(key)
                return
        if progress.may_exist_unseen:
            progress.create_after = self._handle.now() + _WATCH_SECONDS
            self._queue.add(key, after=_WATCH_SECONDS)

    async def _free_the_name(self, key: str, progress: _Progress) -> bool:
        """Delete a pause pod that has ended, and so is in no ledger. True if the name is free."""
        found = await self._read(key)
        if found and not _is_pause_pod(found):
            raise ApiError(409, f'another pod has the name "{found.name}"; delete it')
        if found and found.finished:
            await self._take_down(found, progress)
        return not found or (found.finished and not found.metadata.get("finalizers"))

    async def _take_down(self, pod: Pod, progress: _Progress) -> None:
        """A placeholder takes over first, so that the room is never free."""
        progress.deleted_uid = pod.uid
        self._on_change(pod.key)
        try:
            await self._delete(pod)
        except ApiError:
            progress.deleted_uid = ""
            self._on_change(pod.key)
            raise

    async def _read(self, key: str) -> Pod | None:
        namespace, _, name = key.partition("/")
        try:
            return Pod(await self._handle.api.get(POD, name, namespace))
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    async def _delete(self, pod: Pod) -> None:
        api = self._handle.api
        try:
            await api.delete(POD, pod.name, pod.namespace, uid=pod.uid, grace_seconds=0)
        except ApiError as error:
            if error.status not in (404, 409):  # Either way, that pod is gone.
                raise


def _is_pause_pod(pod: Pod) -> bool:
    return PAUSE_FOR in pod.labels and any(
        (owner.get("kind"), owner.get("uid")) == (RESERVATION.name, pod.labels[PAUSE_FOR])
        for owner in pod.metadata.get("ownerReferences") or ()
    )


def _pause_pod_key(placement: Placement) -> list[str]:
    return [placement.pod.key] if _is_pause_pod(placement.pod) and not placement.assumed else []


def _key_if_failed(pod: Pod) -> list[str]:
    """A kubelet gives a reason when it rejects or evicts a pod."""
    is_ours = pod.phase == "Failed" and _is_pause_pod(pod)
    return [pod.key] if is_ours and pod.status.get("reason") else []


def _pods_offered(placement: Placement) -> list[str]:
    return [held.key for held in placement.holds if _is_pause_pod(held)]
