"""The life of one hold's pause pod."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from moorage import Api, ApiError, Pod
from moorage_reservation.names import PAUSE_KEEPS, POD
from moorage_reservation.pause_pod import is_pause_pod, keeps, pause_pod

if TYPE_CHECKING:
    from moorage_reservation.hold import Hold

_WATCH_SECONDS = 5
_MAX_DELAY_SECONDS = 60


class PauseKeeper:
    """The pause pod is the hold's ledger entry only while it is the right size, in the right
    place and unclaimed. At any other time a placeholder covers for it.
    """

    def __init__(self, hold: Hold) -> None:
        self._hold = hold
        self.problem = ""
        self.hand_overs: dict[str, asyncio.Future[str]] = {}
        self.discounted_by: set[str] = set()
        """Attempts that were offered the pause pod. While one lasts, plugins take it for gone."""
        self._may_exist_unseen = False
        self._deleted_uid = ""
        self._losses = 0
        self._create_after = 0.0

    @property
    def pod(self) -> Pod | None:
        return self._hold.booking.book.pause_pods.get(self._hold.key)

    @property
    def is_in_the_way(self) -> bool:
        """Whether a consumer has to wait for a hand-over before it binds."""
        return self._hold.booking.spec.with_pods or self._may_exist_unseen or bool(self.pod)

    @property
    def has_work(self) -> bool:
        return bool(self.problem or self.hand_overs) or self.is_in_the_way

    @property
    def is_wanted(self) -> bool:
        hold = self._hold
        idle = hold.is_open and hold.needs_entry and not hold.claimants
        return hold.booking.spec.with_pods and idle

    def review(self) -> Pod | None:
        """The pause pod if it can stand for the hold. Otherwise note that it counts for nothing."""
        hold, pod = self._hold, self.pod
        for uid in [uid for uid in self.hand_overs if uid not in hold.consumers]:
            _settle(self.hand_overs.pop(uid), "the attempt was rolled back")
        covered = hold.booking.book.covered
        covered.pop(hold.key, None)
        if pod is None or pod.node_name != hold.node:
            return None
        going = pod.terminating or pod.uid == self._deleted_uid or self.discounted_by
        if self.is_wanted and not going and pod.annotations.get(PAUSE_KEEPS) == keeps(hold):
            return pod
        covered[hold.key] = pod
        return None

    def seen(self) -> None:
        self.problem, self._may_exist_unseen, self._create_after = "", False, 0

    def gone(self, pod: Pod) -> None:
        hold, handle = self._hold, self._hold.booking.handle
        if pod.uid == self._deleted_uid or pod.node_name != hold.node:
            return
        # Whoever removed it may do so again; do not fight them at full speed.
        self._create_after = handle.now() + min(2**self._losses - 1, _MAX_DELAY_SECONDS)
        self._losses += 1
        node = handle.node(hold.node)
        if node and hold.booking.book.leading and self.is_wanted and not hold.consumers:
            evicts = [taint for taint in node.taints if taint.effect == "NoExecute"]
            if node.unschedulable or not all(map(pod.tolerates, evicts)):
                hold.vacate(f"{hold.booking} was drained from its node")

    def ask_to_hand_over(self, pod: Pod) -> asyncio.Future[str]:
        """Ends once the claim is in the status and the pause pod is gone, or with why not."""
        future = self.hand_overs[pod.uid] = asyncio.get_running_loop().create_future()
        self._hold.booking.writer.wake()
        return future

    def let_go(self, why: str) -> None:
        self._hold.booking.book.covered.pop(self._hold.key, None)
        self.refuse_hand_overs(why)
        self.problem = ""

    def refuse_hand_overs(self, why: str) -> None:
        for future in self.hand_overs.values():
            _settle(future, why)

    async def reconcile(self, recorded_claims: set[str]) -> None:
        """Take the next step towards the pause pod that the hold should have. Raises ApiError."""
        hold, pod = self._hold, self.pod
        due = [f for uid, f in self.hand_overs.items() if uid in recorded_claims and not f.done()]
        if pod is not None:
            can_wait = hold.claimants or self.discounted_by or pod.terminating
            may_stay = pod is hold.entry or (can_wait and not due)
            if not may_stay and pod.uid != self._deleted_uid:
                await self._delete(pod)
        elif due:
            if self._may_exist_unseen:
                await self._clear_name(even_if_running=True)
                self._may_exist_unseen = False
            for future in due:
                _settle(future, "")
        elif self.is_wanted and not hold.overrun:  # The kubelet would only refuse it.
            await self._create()

    async def _delete(self, pod: Pod) -> None:
        self._deleted_uid = pod.uid
        self._hold.refresh()
        try:
            await delete_now(self._hold.booking.handle.api, pod.namespace, pod.name, pod.uid)
        except ApiError:
            self._deleted_uid = ""
            self._hold.booking.refresh(self._hold)
            raise

    async def _create(self) -> None:
        booking = self._hold.booking
        handle = booking.handle
        if handle.now() < self._create_after:
            booking.writer.wake_at(self._create_after)
            return
        self._may_exist_unseen = True
        try:
            await handle.api.create(POD, pause_pod(self._hold))
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise
            if await self._clear_name(even_if_running=False):
                booking.writer.wake()
                return
        if self._may_exist_unseen:
            self._create_after = handle.now() + _WATCH_SECONDS
            booking.writer.wake_at(self._create_after)

    async def _clear_name(self, *, even_if_running: bool) -> bool:
        """Delete a pause pod that the ledger does not show. Returns whether the name is free."""
        hold = self._hold
        api, namespace = hold.booking.handle.api, hold.booking.stored.namespace
        try:
            found = Pod(await api.get(POD, hold.name, namespace))
        except ApiError as error:
            if error.status != 404:
                raise
            return True
        if not is_pause_pod(found.metadata):
            if even_if_running:
                return False
            raise ApiError(409, f'another pod has the name "{hold.name}"; delete it')
        if not (even_if_running or found.finished):
            return False
        self._deleted_uid = found.uid
        await delete_now(api, namespace, found.name, found.uid)
        return not found.metadata.get("finalizers")


async def delete_now(api: Api, namespace: str, name: str, uid: str) -> None:
    try:
        await api.delete(POD, name, namespace, uid=uid, grace_seconds=0)
    except ApiError as error:
        if error.status not in (404, 409):  # Either way, that pod is gone.
            raise


def _settle(future: asyncio.Future[str], problem: str) -> None:
    if not future.done():
        future.set_result(problem)
