"""Who has claimed what. Claims are made and moved between cycles, and are kept only in memory."""

from collections.abc import Iterator
from math import inf

from moorage import Group, Handle, NodeInfo, Placement, Pod, Timer, backoff, format_time
from moorage_quota.claim import Claim
from moorage_quota.forecast import UNDECLARED
from moorage_quota.line import Lines, Waiter
from moorage_quota.teams import Teams
from moorage_quota.units import JobKey, size

# So many jobs that can claim nothing are looked at in one go, and the rest a second later.
_MOST_TRIES = 16
# A job whose room has been free for this long waits for something else, and gives the room up.
_PATIENCE_SECONDS = 60
_TELLING_SECONDS = 60
_EXACT_PLACES = 3


class Claims:
    """One for the process. The first in each line has a claim, and the oldest picks first."""

    def __init__(self, handle: Handle) -> None:
        self._handle, self._teams, self._lines = handle, handle.shared(Teams), Lines(handle)
        self.wait_seconds = 0
        self.held: list[Claim] = []
        self._claims: dict[JobKey, Claim] = {}
        self._told_starts: dict[JobKey, float] = {}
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
        if _can_start(waiter):
            if self._lines.join(waiter):
                self._review_in(waiter.since + self.wait_seconds - self._handle.now())
            if waiter.key not in self._claims:
                self._tell_place(waiter, self._lines.place_of(waiter))

    def binding(self, pod: Pod) -> list[Claim]:
        """The claims that the pod has to respect."""
        if not self.held or self._handle.nominated_node(pod):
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
        return _bulk(job) >= _bulk(claimant) and self._teams.goes_before(job.pod, claimant.pod)

    # Making and moving claims

    def _review(self) -> None:
        self._alarm, now = None, self._handle.now()
        if not self._has_started:
            self._has_started = True
            for pod in filter(self._was_turned_away, list(self._handle.pods.values())):
                self.note_failure(pod)
        before = {claim.waiter.key: claim.room for claim in self.held}
        known, self._claims, self.held = self._claims, {}, []
        taken = {pod.node_name for pod in self._handle.nominees.values()}
        lines = {team: self._candidates(line) for team, line in self._lines.of_team.items()}
        heads = [head for line in lines.values() if (head := next(line, None))]
        tries = 0
        while heads and tries < _MOST_TRIES:
            heads.remove(waiter := min(heads, key=lambda head: head.rank[1:]))
            claim = known.get(waiter.key) or Claim(self._handle, waiter)
            claim.move(taken - claim.room.keys() | {n for c in self.held for n in c.room})
            if claim.room and self._is_in_use(claim):
                self._claims[waiter.key] = claim
                self.held.append(claim)
                self._tell_start(claim)
                continue
            tries, waiter.failed_claims = tries + 1, waiter.failed_claims + 1
            waiter.claims_from = now + backoff(waiter.failed_claims, 1, 3600)
            heads += filter(None, [next(lines[waiter.team], None)])
        if tries == _MOST_TRIES:
            self._review_in(1)
        for key in known.keys() - self._claims.keys():
            self._told_starts.pop(key, None)
            if waiter_left := self._lines.waiters.get(key):
                waiter_left.told_place = 0
                self._tell_place(waiter_left, self._lines.place_of(waiter_left))
        if any(key not in self._claims or self._claims[key].room != before[key] for key in before):
            self._handle.retry_rejected()
        if now >= self._told_at + _TELLING_SECONDS:
            self._tell_places()

    def _candidates(self, line: list[Waiter]) -> Iterator[Waiter]:
        """Those that may claim, in order. Nobody claims behind a job that has yet to wait."""
        now, handle = self._handle.now(), self._handle
        for waiter in line:
            if waiter.claims_from > now or not _can_start(waiter):
                continue
            if (left := waiter.since + self.wait_seconds - now) > 0:
                self._review_in(left)
                continue
            is_starting = any(
                p.uid in handle.nominees or p.uid in handle.ledger for p in waiter.pods
            )
            if not (is_starting or self._teams.refuses(waiter.pod)):
                yield waiter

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

    # Telling

    def _tell_places(self) -> None:
        self._told_at = self._handle.now()
        for line in self._lines.of_team.values():
            for place, waiter in enumerate(line, 1):
                if waiter.told_place != place and waiter.key not in self._claims:
                    self._tell_place(waiter, place)

    def _tell_place(self, waiter: Waiter, place: int) -> None:
        """Each telling is a write for each pod, so far from the front only a large move is told."""
        told = waiter.told_place
        if place != told and (place <= _EXACT_PLACES or not told / 2 < place < told * 2):
            waiter.told_place = place
            self._remark(waiter, f"It is number {place} in line")

    def _tell_start(self, claim: Claim) -> None:
        """A promise is told again if it is broken, or if the wait has halved."""
        key, now = claim.waiter.key, self._handle.now()
        start, told = claim.moment if claim.moment < UNDECLARED else inf, self._told_starts.get(key)
        if start and (told is None or start > told or start - now < (told - now) / 2):
            self._told_starts[key] = start
            when = "once pods that declare no end have ended"
            if start < inf:
                when = f"by {format_time(start)} at the latest"
            self._remark(
                claim.waiter, "It is first in line", f", has claimed room, and will start {when}"
            )

    def _remark(self, waiter: Waiter, place: str, rest: str = "") -> None:
        sentence = f"{place}{' in ' * bool(waiter.team)}{waiter.team}{rest}."
        for pod in waiter.pods:
            self._handle.set_remark(pod, sentence)

    # Changes

    def _was_turned_away(self, pod: Pod) -> bool:
        if pod.node_name or pod.terminating or pod.finished or not self._handle.profile_of(pod):
            return False
        conditions = pod.status.get("conditions") or ()
        return pod.placeholder or any(each.get("reason") == "Unschedulable" for each in conditions)

    def _leave(self, key: JobKey) -> None:
        self._lines.leave(key)
        self._review_in(0)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old and old.uid in self._lines.waiters and (not new or new.terminating or new.finished):
            self._leave(old.uid)

    def _on_group(self, old: Group | None, new: Group | None) -> None:
        if (group := new or old) and (waiter := self._lines.waiters.get(group)):
            claim = self._claims.get(group)
            if not (new and new.pending and new.shortfall()):
                self._leave(group)
            elif claim and any(pod.uid not in new.members for pod in claim.pods):
                self._claims[group] = Claim(self._handle, waiter)
                self._review_in(0)

    def _on_placement(self, old: Placement | None, new: Placement | None) -> None:
        placement = new or old
        if placement is None or not self._lines.waiters:
            return
        if placement.pod.uid in self._lines.waiters:
            self._leave(placement.pod.uid)
        if old is None or new is None or new.pod.terminating:
            name = placement.pod.node_name
            for claim in self._claims.values():
                claim.note_change(name)
            if old or any(name in claim.room for claim in self.held):
                self._review_in(0)

    def _on_node(self, old: NodeInfo | None, new: NodeInfo | None) -> None:
        if self._lines.waiters and not (old and new and _essence(old) == _essence(new)):
            self.held, self._claims = [], {}
            for waiter in self._lines.waiters.values():
                waiter.claims_from = 0
            self._review_in(0)
            self._handle.retry_rejected()


def _can_start(waiter: Waiter) -> bool:
    return not (waiter.group and waiter.group.shortfall(waiter.group.pending))


def _bulk(waiter: Waiter) -> tuple[int, ...]:
    return tuple(amount * len(waiter.pods) for amount in size(waiter.pod))


def _essence(node: NodeInfo) -> object:
    return node.labels, node.taints, node.unschedulable, node.allocatable
