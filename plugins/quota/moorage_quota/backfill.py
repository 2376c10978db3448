"""Backfill: the hooks that keep claimed room from pods that would not be gone in time."""

import numpy as np

from moorage import (
    Change,
    Code,
    Mask,
    Nodes,
    Plugin,
    Pod,
    Rejections,
    Source,
    Status,
    Trigger,
    hookimpl,
)
from moorage_quota.args import BackfillArgs
from moorage_quota.claim import Claim
from moorage_quota.claims import Claims

_CLAIMED = "node(s) were claimed for a job that has waited longer"


class Backfill(Plugin):
    """Let the job that is first in line gather its room, and lend that to shorter pods."""

    args: BackfillArgs

    def __init__(self) -> None:
        self._claims = self.handle.shared(Claims)
        self._claims.wait_seconds = max(self._claims.wait_seconds, self.args.wait_seconds)

    @hookimpl
    def pre_filter(self) -> Status | None:
        return None if self._claims.held else Status.skip()

    @hookimpl
    def filter_nodes(self, pod: Pod, nodes: Nodes) -> Rejections:
        lacks = tuple(name for name, amount in pod.requests.items() if amount)
        status = Status(Code.UNSCHEDULABLE, (_CLAIMED,), lacks=lacks, until=self._open_to)
        return Rejections.where(self._claimed(pod, nodes), status)

    @hookimpl
    def choose_nodes(self, pod: Pod, nodes: Nodes) -> Mask | None:
        """Claimed room is used last, since most pods end well before they say."""
        own = self.handle.group_of(pod) or pod.uid
        claimed = {n for claim in self._claims.held if claim.waiter.key != own for n in claim.room}
        return np.array([name not in claimed for name in nodes.names], bool)

    @hookimpl
    def attempt_failed(self, pod: Pod, status: Status) -> None:
        if status.is_rejection and pod.uid in self.handle.pods:
            self._claims.note_failure(pod)

    @hookimpl
    def triggers(self) -> list[Trigger]:
        """A claim that moves or ends has its pods tried again."""
        return [Trigger(Source.PLACED_POD, Change.DELETE | Change.SCALE_DOWN)]

    def _open_to(self, pod: Pod) -> Mask:
        return ~self._claimed(pod, self.handle.nodes)

    def _claimed(self, pod: Pod, nodes: Nodes) -> Mask:
        end, names = pod.declared_end(self.handle.now()), nodes.names
        claimed = np.zeros(len(names), bool)
        present = set(names)
        if any(not present.isdisjoint(claim.room) for claim in self._claims.held):
            claims = [claim for claim in self._claims.binding(pod) if end > claim.lent_until]
            claim_on: dict[str, Claim] = {name: claim for claim in claims for name in claim.room}
            for row, name in enumerate(names if claim_on else ()):
                if name in claim_on:
                    claimed[row] = claim_on[name].is_delayed_by(pod, nodes[row])
        return claimed
