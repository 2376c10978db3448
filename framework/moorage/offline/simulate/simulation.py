"""`simulate`: the pending pods scheduled until nothing can change."""

import asyncio
from collections.abc import Callable, Coroutine

from moorage.config import Config
from moorage.model.objects import POD, key_of
from moorage.model.pod import Pod
from moorage.offline.cluster import OfflineCluster
from moorage.offline.controllers.volumes import VolumeController
from moorage.offline.manifests import Manifests
from moorage.offline.probes import Probes
from moorage.offline.scheduler import awaits_a_node, config_notes, synced_scheduler, why_not_taken
from moorage.offline.simulate.history import History
from moorage.offline.simulate.job_figures import JobFigures
from moorage.offline.simulate.jobs import jobs_of
from moorage.offline.simulate.outcome import Outcome, Pending, Placeholder, Victim, WarningEvent
from moorage.offline.simulate.owners import Owners
from moorage.offline.simulate.replay import Replay
from moorage.offline.simulate.timers import PluginTimers
from moorage.offline.simulate.usage import measure
from moorage.runtime import Driver, Scheduler
from moorage.wording import counted, some_of

Progress = Callable[[int, int], object]
"""Hears how many pods have been bound, and of how many."""

_POLL_SECONDS = 0.1


class _Observer(Probes):
    def __init__(self, *, timed: bool) -> None:
        super().__init__(timed=timed)
        self.by_victim: dict[str, tuple[Pod, Pod]] = {}

    def pod_preempted(self, victim: Pod, preemptor: Pod) -> None:
        self.by_victim[victim.uid] = victim, preemptor


async def simulate(
    manifests: Manifests,
    config: Config,
    *,
    seed: int = 0,
    replay: bool = False,
    until: float | None = None,
    timed: bool = False,
    progress: Progress = lambda bound, total: None,
    should_stop: Callable[[], bool] = lambda: False,
) -> Outcome:
    """Once `should_stop` says so, the outcome is that of the run so far.

    `until` is the most seconds that a replay lasts.
    """
    observer = _Observer(timed=timed)
    cluster = OfflineCluster(manifests, replay=replay)
    volumes = VolumeController(cluster)
    scheduler = await synced_scheduler(config, cluster, seed, observer)
    total = sum(map(awaits_a_node, scheduler.pods.values())) + cluster.pods_to_come
    owners = Owners(cluster, manifests)
    history = History(scheduler, cluster, owners, lambda: progress(len(cluster.bindings), total))
    progress(0, total)

    driver = Driver(scheduler, cluster.clock)
    try:
        timers = PluginTimers(scheduler)
        if not replay:
            run = driver.run_to_rest()
        elif until is None:
            run = Replay(cluster).run(driver, timers)
        else:
            run = Replay(cluster).run_for(until, driver, scheduler)
        interrupted = not await _ran_to_its_end(run, should_stop)
        cut_short = interrupted or (until is not None and bool(cluster.agenda))
        notes = config_notes(config) + cluster.notes() + driver.notes
        if interrupted:
            notes.append("the run was interrupted, and this is only what it had come to")
        elif cut_short:
            notes.append("--until ended the replay while more was to arrive or finish")
        else:
            notes += timers.notes(replay=replay)
        usage, placed = measure(history, replay=replay), history.lives.placed
        jobs = jobs_of(history.lives, usage, played_out=replay and not cut_short)
        notes += cluster.controller_notes() + volumes.notes() + history.lives.notes()
        present = {pod["metadata"]["uid"] for pod in cluster.stored(POD).values()}
        pending = scheduler.pending()
        messages = {pod.uid: message for pod, message, _ in pending}
        reasons = {pod.uid: tuple(causes) for pod, _, causes in pending}
        return Outcome(
            bound=[
                life
                for life in placed
                if life.queued
                and life.end not in ("preempted", "lost")
                and (life.pod.uid in present or not life.cut_short)
            ],
            pending=[
                Pending(
                    pod.key,
                    why_not_taken(scheduler, pod) or messages.get(pod.uid) or "not tried yet",
                    reasons.get(pod.uid, ()),
                )
                for pod in filter(awaits_a_node, scheduler.pods.values())
            ],
            preempted=[
                Victim(victim.key, victim.node_name, by.key)
                for victim, by in observer.by_victim.values()
                # One that waited at Permit only went back to the queue.
                if not victim.placeholder and _was_evicted(scheduler, victim)
            ],
            placements=placed,
            placeholders=_placeholders(scheduler, messages),
            warnings=_warnings(cluster),
            usage=usage,
            jobs=JobFigures(jobs, usage),
            replay=replay,
            interrupted=interrupted,
            notes=notes + _untaken(scheduler) + list(map(str, observer.failures.values())),
            failures=list(observer.failures.values()),
            time_spent=observer.time_spent() if timed else None,
        )
    finally:
        await driver.stop()


async def _ran_to_its_end(
    run: Coroutine[None, None, None], should_stop: Callable[[], bool]
) -> bool:
    task = asyncio.create_task(run)
    while not task.done():
        if should_stop():
            task.cancel()
        await asyncio.wait([task], timeout=_POLL_SECONDS)
    if not task.cancelled():
        task.result()
    return not task.cancelled()


def _untaken(scheduler: Scheduler) -> list[str]:
    waiting = filter(awaits_a_node, scheduler.pods.values())
    names = [pod.scheduler_name for pod in waiting if not scheduler.profile_of(pod)]
    if not names:
        return []
    return [
        f"no profile has the schedulerName of {counted(len(names), 'pod')}: {some_of({*names})}"
    ]


def _was_evicted(scheduler: Scheduler, victim: Pod) -> bool:
    now = scheduler.pods.get(victim.uid)
    return now is None or now.terminating


def _placeholders(scheduler: Scheduler, messages: dict[str, str]) -> list[Placeholder]:
    landed = {
        uid: Placeholder(entry.pod.key, entry.pod.node_name)
        for uid, entry in scheduler.ledger.items()
        if entry.origin == "placeholder" and not entry.assumed
    }
    return [*landed.values()] + [
        Placeholder(pod.key, None, messages.get(uid, ""))
        for uid, pod in scheduler.pods.items()
        if pod.placeholder and uid not in landed
    ]


def _warnings(cluster: OfflineCluster) -> list[WarningEvent]:
    """Each once, and without those that the pending and the preempted pods repeat."""
    repeated = ("FailedScheduling", "Preempted")
    events = (e for e in cluster.events if e.type == "Warning" and e.reason not in repeated)
    return list(
        dict.fromkeys(
            WarningEvent(
                f"{e.regarding['kind']} {key_of({'metadata': e.regarding})}", e.reason, e.note
            )
            for e in events
        )
    )
