"""Who has claimed what. Claims are made and moved between cycles, and are kept only in memory."""

from bisect import bisect_right
from collections.abc import Iterator
from math import inf

from moorage import Group, Handle, NodeInfo, Placement, Pod, Timer, backoff
from moorage_quota.claim import Claim
from moorage_quota.forecast import Forecasts
from moorage_quota.line import Lines, Waiter
from moorage_quota.remarks import tell_place, tell_start
from moorage_quota.teams import Teams
from moorage_quota.units import JobKey

# So many jobs that can claim nothing are looked at in one go, and the rest a second later.
_MOST_TRIES = 16
# A job whose room has been free for this long waits for something else, and gives the room up.
_PATIENCE_SECONDS = 60
_PACE_SECONDS = 60


class Claims:
    """One for the process. The first in each line has a claim, and the oldest picks first."""

    def __init__(self, handle: Handle) -> None:
        self._handle, self._teams, self._lines = handle, handle.shared(Teams), Lines(handle)
        self.wait_seconds = 0
        self.held: list[Claim] = []
        self._claims: dict[JobKey, Claim] = {}
        """Also those that are crowded out, and have no room."""
        self._forecasts = Forecasts(handle)
        self._latest: dict[str, tuple[float, tuple[int, ...]]] = {}
        """By team, when its latest claim was made, and the job's size."""
        self._alarm: tuple[float, Timer] | None = None
        self._told_at = -inf
        self._has_started = False
        handle.pods.subscribe(self._on_pod)
        handle.groups.subscribe(self._on_group)
        handle.ledger.subscribe(self._on_placement)
        handle.node_store.subscribe(self._on_node)
        self._review_in(0)

    def note_failure(self, pod: Pod) -> None:
        waiter = self._lines.waiter_for(pod)
        if _can_start(waiter) and not _is_booked(pod):
            if self._lines.join(waiter):
                self._review_in(waiter.since + self.wait_seconds - self._handle.now())
            if not any(claim.waiter is waiter for claim in self.held):
                tell_place(self._handle, waiter, self._lines.place_of(waiter))

    def binding(self, pod: Pod) -> list[Claim]:
        """The claims that the pod has to respect."""
        if not self.held or self._handle.nominated_node(pod) or _is_booked(pod):
            return []
        waiter, claims = self._lines.waiter_for(pod), []
        for claim in self.held:
            if claim.waiter.key == waiter.key:
                break  # Later claims give way to it.
            if not self._goes_first(waiter, claim.waiter):
                claims.append(claim)
        return claims

    def _goes_first(self, job: Waiter, claimant: Waiter) -> bool:
        if job.team == claimant.team:
            return job < claimant
        if self._teams.is_guaranteed(job.pod, claimant.pod):
            return True
        if not (job.team and claimant.team):
            return job < claimant
        # A claim keeps smaller jobs from overtaking. It does not change the fair order of equals.
        return job.size >= claimant.size and self._teams.goes_before(job.pod, claimant.pod)

    # Making and moving claims

    def _review(self) -> None:
        self._alarm = None
        if not self._has_started:
            self._has_started = True
            for pod in filter(self._was_turned_away, list(self._handle.pods.values())):
                self.note_failure(pod)
        before = {claim.waiter.key: claim.room for claim in self.held}
        self._claim_in_turn()
        rooms = {claim.waiter.key: claim.room for claim in self.held}
        if any(rooms.get(key) != room for key, room in before.items()):
            self._handle.retry_rejected()
        if (now := self._handle.now()) >= self._told_at + _PACE_SECONDS:
            self._told_at = now
            for line in self._lines.of_team.values():
                for place, waiter in enumerate(line, 1):
                    if waiter.told_place != place and waiter.key not in rooms:
                        tell_place(self._handle, waiter, place)

    def _claim_in_turn(self) -> None:
        known, self._claims, self.held = self._claims, {}, []
        nominated = {pod.node_name for pod in self._handle.nominees.values()}
        lines = {team: self._candidates(line) for team, line in self._lines.of_team.items()}
        heads = [head for line in lines.values() if (head := next(line, None))]
        claimed: set[str] = set()
        failures = 0
        while heads and failures < _MOST_TRIES:
            heads.remove(waiter := min(heads, key=lambda head: head.rank[1:]))
            if (claim := known.get(waiter.key) or self._new_claim(waiter)) is None:
                continue
            has_rivals = min(self._lines.sizes) < waiter.size
            claim.move(claimed | (nominated - claim.room.keys()), has_rivals=has_rivals)
            if claim.room and self._is_in_use(claim):
                self._claims[waiter.key] = claim
                self.held.append(claim)
                claimed.update(claim.room)
                tell_start(self._handle, waiter, claim.moment)
            elif claim.is_crowded_out:
                self._claims[waiter.key] = claim
            else:
                failures, waiter.failed_claims = failures + 1, waiter.failed_claims + 1
                waiter.claims_from = self._handle.now() + backoff(waiter.failed_claims, 1, 3600)
                self._latest.pop(waiter.team, None)
                heads += filter(None, [next(lines[waiter.team], None)])
        if failures == _MOST_TRIES:
            self._review_in(1)

    def _candidates(self, line: list[Waiter]) -> Iterator[Waiter]:
        """Those that may claim, in order."""
        now, handle, at, refusals = self._handle.now(), self._handle, 0, 0
        while at < len(line) and refusals < _MOST_TRIES:
            waiter, at = line[at], at + 1
            if (left := waiter.since + self.wait_seconds - now) > 0:
                self._review_in(left)
                # The rest of this priority are younger still.
                at = bisect_right(line, waiter.rank[0], at, key=lambda each: each.rank[0])
            elif waiter.claims_from > now or not _can_start(waiter):
                continue
            elif self._teams.refuses(waiter.pod):
                refusals += 1
            elif not any(p.uid in handle.nominees or p.uid in handle.ledger for p in waiter.pods):
                yield waiter

    def _new_claim(self, waiter: Waiter) -> Claim | None:
        """While a line of like jobs moves fast, most would start before a claim was of use."""
        now, pace = self._handle.now(), min(_PACE_SECONDS, self.wait_seconds)
        made_at, size = self._latest.get(waiter.team, (-inf, ()))
        if waiter.size <= size and now < made_at + pace:
            self._review_in(made_at + pace - now)
            return None
        self._latest[waiter.team] = now, waiter.size
        return Claim(self._handle, self._forecasts, waiter)

    def _is_in_use(self, claim: Claim) -> bool:
        """Wakes the job once its room is free. False if it has not taken that room in time."""
        now = self._handle.now()
        if claim.moment:
            claim.free_since = None
            return True
        if claim.free_since is None:
            claim.free_since = now
            self._handle.activate(claim.pods[:1])
        if (left := claim.free_since + _PATIENCE_SECONDS - now) > 0:
            self._review_in(left)
        return left > 0

    def _review_in(self, seconds: float) -> None:
        due = self._handle.now() + max(seconds, 0)
        if self._alarm is None or due < self._alarm[0]:
            if self._alarm:
                self._alarm[1].cancel()
            self._alarm = due, self._handle.call_later(max(seconds, 0), self._review)

    # Changes

    def _was_turned_away(self, pod: Pod) -> bool:
        if pod.node_name or pod.terminating or pod.finished or not self._handle.profile_of(pod):
            return False
        conditions = pod.status.get("conditions") or ()
        return pod.placeholder or any(each.get("reason") == "Unschedulable" for each in conditions)

    def _leave(self, key: JobKey) -> None:
        self._lines.leave(key)
        if not self._lines.waiters:  # Changes are not followed while nobody waits.
            self._forecasts.clear()
        self._review_in(0)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old and old.uid in self._lines.waiters and (not new or new.terminating or new.finished):
            self._leave(old.uid)

    def _on_group(self, old: Group | None, new: Group | None) -> None:
        if (group := new or old) and (waiter := self._lines.waiters.get(group)):
            claim = self._claims.get(group)
            if not (new and new.pending and new.shortfall()):
                self._leave(group)
            elif claim and claim.is_outdated():
                self._claims[group] = Claim(self._handle, self._forecasts, waiter)
                self._review_in(0)

    def _on_placement(self, old: Placement | None, new: Placement | None) -> None:
        placement = new or old
        if placement is None or not self._lines.waiters:
            return
        if placement.pod.uid in self._lines.waiters:
            self._leave(placement.pod.uid)
        if old is None or new is None or new.pod.terminating:
            name = placement.pod.node_name
            self._forecasts.note_change(name)
            for claim in self._claims.values():
                claim.note_change(name)
            if old or any(name in claim.room for claim in self.held):
                self._review_in(0)

    def _on_node(self, old: NodeInfo | None, new: NodeInfo | None) -> None:
        if self._lines.waiters and not (old and new and _essence(old) == _essence(new)):
            self.held, self._claims, self._latest = [], {}, {}
            self._forecasts.clear()
            for waiter in self._lines.waiters.values():
                waiter.claims_from = 0
            self._review_in(0)
            self._handle.retry_rejected()


def _can_start(waiter: Waiter) -> bool:
    return not (waiter.group and waiter.group.shortfall(waiter.group.pending))


def _is_booked(pod: Pod) -> bool:
    """A timed Reservation drains its own nodes, and no claim may make it late."""
    return pod.placeholder and "scheduling.moorage.dev/start-time" in pod.annotations


def _essence(node: NodeInfo) -> object:
    return node.labels, node.taints, node.unschedulable, node.allocatable
