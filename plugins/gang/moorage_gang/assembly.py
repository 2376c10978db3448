"""Brings each gang to a quorum, or makes it give its room back."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from functools import partial

from moorage import Code, CycleState, Handle, Pod, Status
from moorage_gang.args import CoschedulingArgs
from moorage_gang.changes import Changes
from moorage_gang.directory import Directory
from moorage_gang.gang import Attempt, Gang, Round, Stall, Standing, shape_of
from moorage_gang.homes import Homes
from moorage_gang.resources import nodes_with_holds
from moorage_gang.status import StatusWriter
from moorage_gang.topology import depends_on_neighbours

_DEFAULT_TIMEOUT = 60
_LONGEST_TIMEOUT = 15 * 60 - 1  # So that our timer comes before the framework's longest wait.
_LONGEST_BACKOFF = 10
_FLUSH_SECONDS = 5 * 60  # When the queue retries a pod for no other reason.
_UNPROMPTED_RETRIES = 3
_MAX_SHAPES = 8


class Note(Enum):
    """Keys of what a member's cycle leaves in its state for `Assembly.failed`."""

    CHECKED = auto()
    """PreFilter ran, so Permit need not repeat its checks."""
    TURNED_AWAY = auto()
    """The failure is our doing, and says nothing new."""
    SHORT_OF = auto()
    """The message of a failed minResources check."""
    PLAN = auto()
    """A `Preemption` that we passed, and the node that it gives each member."""


class Assembly:
    """One for the process: get it with `handle.shared(Assembly)`."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self.directory = handle.shared(Directory)
        self.changes = Changes(handle, self._stirred)
        self._status = handle.shared(StatusWriter)
        self._homes = Homes(handle, self._retry)
        self.is_imagining = False
        self.directory.subscribe(self._on_gang)

    @contextmanager
    def imagining(self) -> Iterator[None]:
        """A what-if runs PreFilter for other members, which must not be turned away there."""
        before, self.is_imagining = self.is_imagining, True
        try:
            yield
        finally:
            self.is_imagining = before

    # What members' cycles ask and report

    def refusal(self, gang: Gang, pod: Pod) -> str | None:
        """Why a member of a gang without a quorum should not look for a node now."""
        if obstacle := self.directory.malformed(gang) or gang.obstacle():
            return obstacle
        if stall := gang.stall:
            now = self._handle.now()
            has_news = pod.uid in stall.awaited or now >= stall.since + _FLUSH_SECONDS
            return None if has_news and now >= stall.not_before else stall.message
        if gang.attempt and pod.uid in gang.misfits:
            return _cannot_start(gang, gang.attempt.cause)
        return None

    def arrive(self, gang: Gang, state: CycleState, pod: Pod, args: CoschedulingArgs) -> float:
        """Count a member that has found room, and return for how long it may wait."""
        attempt = self._attempt(gang, args)
        attempt.round.progressed = bool(gang.misfits)
        gang.waiters[pod.uid] = state
        gang.misfits.discard(pod.uid)
        gang.recount(pod.uid)
        # The pod is not waiting yet, so nothing here may allow or reject it.
        if gang.has_quorum(Standing.WAITING):
            self._admit_soon(gang, attempt)
        elif gang.misfits:
            self._handle.call_later(0, partial(self._advance, gang))
        else:
            self._call(gang, attempt)
        return attempt.deadline - self._handle.now() + 1

    def failed(
        self, gang: Gang, state: CycleState, pod: Pod, status: Status, args: CoschedulingArgs
    ) -> None:
        uid = pod.uid
        if uid in gang.admitted:
            return
        was_parked, gang.parked = gang.parked, True
        if Note.TURNED_AWAY in state:
            self._homes.renew(gang, pod)
            if gang.stall and uid in gang.stall.awaited:
                self.changes.stir(gang)
            self._advance(gang)
            return
        lost_its_room = gang.waiters.pop(uid, None) is not None
        gang.recount(uid)
        if gang.has_quorum(Standing.WAITING):
            gang.parked = was_parked
            self._advance(gang)
            return
        was_lingering = lost_its_room and gang.attempt is None
        attempt = self._attempt(gang, args)
        if short_of := state.get(Note.SHORT_OF):
            self._give_up(gang, attempt, short_of)
            return
        attempt.cause = f"pod {pod.name}: {status.message}"
        attempt.tried.add(uid)
        gang.misfits.add(uid)
        gang.recount(uid)
        self.changes.listen(gang, in_arrivals=depends_on_neighbours(pod))
        plan, homes = state.get(Note.PLAN, (None, {}))
        if plan and self._handle.nominated_node(pod) == plan.node_name:
            self._homes.adopt(gang, plan, homes)
            gang.stirred = not gang.victims
            self._give_up(gang, attempt, f"{gang.name} waits for preempted pods to leave")
        elif lost_its_room or status.code is Code.ERROR:
            # No trigger will announce that a preemptor or a fault has passed.
            gang.stirred |= gang.failures < _UNPROMPTED_RETRIES and not was_lingering
            if gang.has_quorum(Standing.WAITING, Standing.PENDING) and not was_lingering:
                self._advance(gang)
            else:
                stall = self._give_up(gang, attempt, _cannot_start(gang, attempt.cause))
                if status.code is Code.ERROR:
                    stall.awaited.add(uid)
        else:
            self._note_misfit(gang, attempt.round, state, pod)
            self._advance(gang)

    def _note_misfit(self, gang: Gang, this_round: Round, state: CycleState, pod: Pod) -> None:
        shape = pod.derived(shape_of)
        this_round.planned |= Note.PLAN in state
        this_round.hopeful |= this_round.planned or depends_on_neighbours(pod)
        this_round.failed_shapes.add(shape)
        if gang.awkward_shape is None:
            gang.awkward_shape = shape
            # Smaller members may have taken the only nodes that suit it.
            waiting = gang.having(Standing.WAITING)
            gang.stirred |= any(member.pod.derived(shape_of) != shape for member in waiting)

    # The course of an attempt

    def _attempt(self, gang: Gang, args: CoschedulingArgs) -> Attempt:
        if gang.attempt is None:
            self._end_stall(gang)
            own = gang.rules.timeout if gang.rules else 0
            seconds = own or args.permit_waiting_time_seconds or _DEFAULT_TIMEOUT
            seconds = min(seconds, _LONGEST_TIMEOUT)
            timer = self._handle.call_later(seconds, partial(self._time_out, gang, seconds))
            gang.attempt = Attempt(args, self._handle.now() + seconds, timer)
        return gang.attempt

    def _advance(self, gang: Gang) -> None:
        """Take the next step, if there is one, after any change to a gang."""
        attempt = gang.attempt
        if not (attempt or gang.parked or gang.stall):
            return
        if gang.has_quorum(Standing.WAITING):
            if attempt:
                self._admit_soon(gang, attempt)
            else:
                self._start(gang)
        elif attempt is None:
            if not gang.members:
                self._reset(gang)
            elif gang.obstacle():
                self._homes.clear(gang)
            elif gang.parked and not gang.stall:
                self._wake(gang)
        elif obstacle := gang.obstacle():
            self._give_up(gang, attempt, obstacle)
        else:
            self._continue(gang, attempt)

    def _continue(self, gang: Gang, attempt: Attempt) -> None:
        this_round = attempt.round
        can_do_without_misfits = gang.has_quorum(Standing.WAITING, Standing.PENDING)
        if this_round.hopeful and not can_do_without_misfits:
            self._sweep(gang, this_round)
        if can_do_without_misfits or (this_round.hopeful and gang.count(Standing.PENDING)):
            self._call(gang, attempt)
        elif this_round.hopeful and this_round.progressed:
            attempt.round = Round()
            _forget_misfits(gang)
            self._call(gang, attempt)
        else:
            message = _cannot_start(gang, attempt.cause)
            self._give_up(gang, attempt, message, keep_room=_is_nearly_whole(gang, attempt))

    def _sweep(self, gang: Gang, this_round: Round) -> None:
        """Spare a cycle for each member that is like one which failed, unless it owns a hold."""
        shapes = this_round.failed_shapes
        if this_round.swept_shapes == len(shapes):
            return
        this_round.swept_shapes = len(shapes)
        held = nodes_with_holds(self._handle)
        with self.imagining():
            for pod in [member.pod for member in gang.having(Standing.PENDING)]:
                is_alike = len(shapes) > _MAX_SHAPES or pod.derived(shape_of) in shapes
                if is_alike and not (held and None in self._handle.run_filters(pod, held)):
                    gang.misfits.add(pod.uid)
                    gang.recount(pod.uid)

    def _call(self, gang: Gang, attempt: Attempt) -> None:
        """Bring the untried members to the front of the queue, once in each round."""
        if not attempt.round.called:
            attempt.round.called = True
            untried = [member.pod for member in gang.having(Standing.PENDING)]
            self._handle.resort(untried)
            self._handle.activate(untried)

    def _admit_soon(self, gang: Gang, attempt: Attempt) -> None:
        """Not at once: a Permit plugin after this one may yet reject the last member."""
        if not attempt.admitting:
            attempt.admitting = True
            self._handle.call_later(0, partial(self._admit, gang, attempt))

    def _admit(self, gang: Gang, attempt: Attempt) -> None:
        attempt.admitting = False
        if gang.attempt is not attempt:
            return
        for uid in gang.waiters:
            placement = self._handle.ledger.get(uid)
            if placement and self._handle.node(placement.pod.node_name) is None:
                self._handle.reject(placement.pod, "its node was deleted")
        # A waiter that was rejected a moment ago is not rolled back yet.
        all_wait = all(uid in self._handle.waiting_pods for uid in gang.waiters)
        if all_wait and gang.has_quorum(Standing.WAITING):
            self._start(gang)

    def _start(self, gang: Gang) -> None:
        waiting = [member.pod for member in gang.having(Standing.WAITING)]
        self._reset(gang)
        for pod in waiting:
            del gang.waiters[pod.uid]
            gang.admitted.add(pod.uid)
            gang.recount(pod.uid)
        for pod in waiting:
            self._handle.allow(pod)
        if gang.parked:
            self._wake(gang)

    def _time_out(self, gang: Gang, seconds: int) -> None:
        if (attempt := gang.attempt) and not gang.has_quorum(Standing.WAITING):
            absent = gang.having(Standing.PENDING)
            cause = f"timed out after {seconds}s"
            if absent:
                cause += f" waiting for pod {absent[0].pod.name}"
            stall = self._give_up(gang, attempt, _cannot_start(gang, cause))
            stall.awaited.update(member.pod.uid for member in absent)

    # Giving up, and trying again

    def _give_up(
        self, gang: Gang, attempt: Attempt, message: str, *, keep_room: bool = False
    ) -> Stall:
        now, args = self._handle.now(), attempt.args
        released = {} if keep_room else dict(gang.waiters)
        if self._homes.keep_or_clear(gang):
            gang.stirred |= gang.failures < _UNPROMPTED_RETRIES
        backoff = min(2 ** (gang.failures - 1), _LONGEST_BACKOFF) if gang.failures else 0
        backoff = max(backoff, args.pod_group_backoff_seconds or args.denied_seconds)
        # Room that we give back wakes the misfits, and then their return is no news.
        stall = Stall(message, now, now + backoff, set() if released else attempt.tried)
        attempt.timer.cancel()
        gang.attempt, gang.stall, gang.parked = None, stall, True
        gang.failures, gang.failed_at = gang.failures + 1, now
        _forget_misfits(gang)
        for uid, state in released.items():
            state[Note.TURNED_AWAY] = True
            del gang.waiters[uid]
            gang.recount(uid)
        for uid in released:
            self._handle.reject(gang.members[uid].pod, message)
        self._status.update(gang)
        if gang.stirred:
            self._stirred(gang)
        else:
            self.changes.listen(gang)
        return stall

    def _stirred(self, gang: Gang) -> None:
        gang.stirred = True
        if (stall := gang.stall) and stall.timer is None:
            seconds = max(stall.not_before - self._handle.now(), 0)
            stall.timer = self._handle.call_later(seconds, partial(self._retry, gang))

    def _retry(self, gang: Gang) -> None:
        self._end_stall(gang)
        if gang.waiters:
            self._wake(gang)
        else:
            self._advance(gang)

    def _wake(self, gang: Gang) -> None:
        gang.parked = False
        self._handle.activate(gang.unplaced())

    def _end_stall(self, gang: Gang) -> None:
        if gang.stall and gang.stall.timer:
            gang.stall.timer.cancel()
        gang.stall, gang.stirred = None, False
        self.changes.forget(gang)

    def _reset(self, gang: Gang) -> None:
        if gang.attempt:
            gang.attempt.timer.cancel()
        self._end_stall(gang)
        self._homes.forget(gang)
        _forget_misfits(gang)
        gang.attempt, gang.awkward_shape, gang.failures = None, None, 0

    def _on_gang(self, gang: Gang, edited: bool) -> None:
        if edited:
            self.changes.stir(gang)
        self._advance(gang)


def _forget_misfits(gang: Gang) -> None:
    misfits, gang.misfits = gang.misfits, set()
    for uid in misfits:
        gang.recount(uid)


def _cannot_start(gang: Gang, cause: str) -> str:
    found = gang.rules and gang.rules.shortfall(gang.by_task(Standing.WAITING))
    return f"{gang.name} found room for {found}; {cause.rstrip('.')}"


def _is_nearly_whole(gang: Gang, attempt: Attempt) -> bool:
    wanted = gang.rules.min_members if gang.rules else 0
    missing = wanted - gang.by_task(Standing.WAITING).total()
    return 0 < missing * 100 <= wanted * attempt.args.pod_group_reject_percentage
