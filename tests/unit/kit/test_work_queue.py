"""When a WorkQueue runs each key, on the scheduler's own clock."""

import asyncio

import pytest

from moorage import ApiError, WorkQueue, backoff
from moorage.testing import Harness


class Rig:
    """A queue whose work takes `seconds`, and raises each of `faults` once."""

    def __init__(self, seconds=0, faults=(), **options):
        self.harness = Harness(defaults=False)
        self.advance = self.harness.advance
        self.handle = self.harness.handle
        self.queue = WorkQueue(self.handle, self.work, **options)
        self.runs, self.seconds, self.faults = [], seconds, list(faults)
        self.start = self.handle.now()

    async def work(self, key):
        self.runs.append((key, self.handle.now() - self.start))
        if self.seconds:
            await self.handle.sleep(self.seconds)
        if self.faults and (fault := self.faults.pop(0)):
            raise fault

    def add(self, keys):
        for key in keys:
            self.queue.add(key)


async def test_nothing_runs_before_the_process_leads_and_adds_share_a_run():
    rig = Rig()
    rig.add("abab")
    await asyncio.sleep(0)
    assert rig.runs == []
    await rig.advance(100)
    assert rig.runs == [("a", 0), ("b", 0)]


async def test_a_key_added_while_it_runs_runs_once_more_and_never_twice_at_once():
    rig = Rig(seconds=5, workers=2)
    rig.add("a")
    await rig.advance(1)
    rig.add("aa")
    await rig.advance(100)
    assert rig.runs == [("a", 0), ("a", 5)]


async def test_no_more_keys_run_than_there_are_workers():
    rig = Rig(seconds=5, workers=2)
    rig.add("abcde")
    await rig.advance(100)
    assert rig.runs == [("a", 0), ("b", 0), ("c", 5), ("d", 5), ("e", 10)]


@pytest.mark.parametrize(
    "fault", [ApiError(500, "oh no"), SystemExit("oh no"), asyncio.CancelledError("oh no")]
)
async def test_failures_are_logged_and_back_off_until_one_run_succeeds(fault, caplog):
    rig = Rig(faults=[fault] * 4 + [None, fault], longest_backoff=5)
    rig.add("a")
    await rig.advance(100)
    rig.add("a")
    await rig.advance(100)
    assert [at for _, at in rig.runs] == [0, 1, 3, 7, 12, 100, 101]
    assert "Rig.work failed for a" in caplog.text
    assert "oh no" in caplog.text


async def test_an_add_cuts_a_back_off_short_but_not_the_interval():
    rig = Rig(faults=[ValueError()], first_backoff=30, interval=4)
    rig.add("a")
    await rig.advance(1)
    rig.add("ab")
    await rig.advance(100)
    assert rig.runs == [("a", 0), ("b", 1), ("a", 4)]


async def test_the_interval_runs_from_the_end_of_a_run_and_holds_for_retries():
    rig = Rig(seconds=2, faults=[ValueError()], interval=10)
    rig.add("a")
    await rig.advance(13)
    rig.add("a")
    await rig.advance(100)
    assert rig.runs == [("a", 0), ("a", 12), ("a", 24)]


async def test_an_alarm_only_moves_earlier_and_outlasts_other_runs():
    rig = Rig(faults=[ValueError()])
    for after in (20, 10, 30, 0):
        rig.queue.add("a", after=after)
    await rig.advance(100)
    assert rig.runs == [("a", 0), ("a", 1), ("a", 10)]


async def test_a_discarded_key_does_not_run_whatever_it_waited_for():
    rig = Rig(seconds=2, faults=[ValueError(), ValueError()], first_backoff=30)
    rig.add(["backing off", "running", "ready"])
    rig.queue.add("alarm", after=10)
    await rig.advance(3)
    rig.add(["running"])
    for key in ("backing off", "running", "ready", "alarm", "unknown"):
        rig.queue.discard(key)
    await rig.advance(100)
    rig.add(["running"])
    await rig.advance(100)
    assert rig.runs == [("backing off", 0), ("running", 2), ("running", 103)]


async def test_waiting_for_a_run_ends_with_that_run():
    rig, ended = Rig(seconds=5, faults=[ValueError()]), {}

    async def wait(key):
        await rig.queue.wait_for_run(key)
        ended[key] = rig.handle.now() - rig.start

    rig.add("ab")
    await rig.advance(1)
    rig.handle.spawn(lambda: wait("a"))
    rig.handle.spawn(lambda: wait("b"))
    await rig.advance(100)
    assert ended == {"a": 5, "b": 1}


async def test_an_idle_queue_has_no_timers():
    rig = Rig(interval=1, workers=8)
    await rig.harness.settle()
    due = rig.harness.clock.next_due()
    rig.add(range(2000))
    await rig.harness.settle()
    assert [key for key, _ in rig.runs] == list(range(2000))
    assert rig.harness.clock.next_due() == due


async def test_work_stops_with_the_scheduler(caplog):
    rig = Rig(seconds=5)
    rig.add("ab")
    await rig.advance(1)
    await rig.harness.restart()
    await rig.advance(100)
    assert (rig.runs, "failed" in caplog.text) == ([("a", 0)], False)


@pytest.mark.parametrize("options", [{"workers": 0}, {"first_backoff": 0}])
def test_a_queue_that_would_stall_or_spin_is_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Rig(**options)


def test_backoff_doubles_up_to_the_longest():
    assert [backoff(n, 0.5, 3) for n in (0, 1, 2, 3, 4, 10**6)] == [0, 0.5, 1, 2, 3, 3]


def test_which_errors_are_transient():
    statuses = [0, 400, 401, 403, 404, 408, 409, 410, 422, 429, 500, 503]
    assert [s for s in statuses if ApiError(s, "").is_transient] == [0, 401, 408, 429, 500, 503]
