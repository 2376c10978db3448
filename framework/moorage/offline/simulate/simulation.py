"""`simulate`: the pending pods scheduled until nothing can change."""

from collections.abc import Callable

from moorage.config import Config
from moorage.model.objects import POD, key_of
from moorage.model.pod import Pod
from moorage.offline.cluster import OfflineCluster
from moorage.offline.controllers.volumes import VolumeController
from moorage.offline.manifests import Manifests
from moorage.offline.scheduler import awaits_a_node, config_notes, synced_scheduler, why_not_taken
from moorage.offline.simulate.history import History
from moorage.offline.simulate.outcome import Outcome, Pending, Placeholder, Victim, WarningEvent
from moorage.offline.simulate.replay import Replay
from moorage.offline.simulate.usage import measure
from moorage.runtime import Driver, Scheduler
from moorage.telemetry.observer import Observer
from moorage.wording import counted, some_of

Progress = Callable[[int, int], object]
"""Hears how many pods have been bound, and of how many."""


class _Preemptions(Observer):
    def __init__(self) -> None:
        self.by_victim: dict[str, tuple[Pod, Pod]] = {}

    def pod_preempted(self, victim: Pod, preemptor: Pod) -> None:
        self.by_victim[victim.uid] = victim, preemptor


async def simulate(
    manifests: Manifests,
    config: Config,
    *,
    seed: int = 0,
    replay: bool = False,
    progress: Progress = lambda bound, total: None,
) -> Outcome:
    cluster = OfflineCluster(manifests, replay=replay)
    volumes = VolumeController(cluster)
    preemptions = _Preemptions()
    scheduler = await synced_scheduler(config, cluster, seed, preemptions)
    notes = config_notes(config) + cluster.notes()
    total = sum(map(awaits_a_node, scheduler.pods.values())) + len(cluster.arrivals)
    history = History(scheduler, cluster, lambda: progress(len(cluster.bindings), total))
    progress(0, total)

    driver = Driver(scheduler, cluster.clock)
    try:
        await (Replay(cluster).run(driver) if replay else driver.run_to_rest())
        present = {pod["metadata"]["uid"] for pod in cluster.stored(POD).values()}
        pending = scheduler.pending()
        messages = {pod.uid: message for pod, message, _ in pending}
        reasons = {pod.uid: tuple(causes) for pod, _, causes in pending}
        return Outcome(
            bound=[bound for bound in history.bound if bound.pod.uid in present],
            pending=[
                Pending(
                    pod.key,
                    why_not_taken(scheduler, pod) or messages.get(pod.uid, ""),
                    reasons.get(pod.uid, ()),
                )
                for pod in filter(awaits_a_node, scheduler.pods.values())
            ],
            preempted=[
                Victim(victim.key, victim.node_name, by.key)
                for victim, by in preemptions.by_victim.values()
                # One that waited at Permit only went back to the queue.
                if not victim.placeholder and _was_evicted(scheduler, victim)
            ],
            placements=list(history.stays.values()),
            placeholders=_placeholders(scheduler, messages),
            warnings=_warnings(cluster),
            usage=measure(history, list(scheduler.nodes), replay=replay),
            replay=replay,
            notes=notes + volumes.notes() + _untaken(scheduler),
        )
    finally:
        await driver.stop()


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
