"""The scheduler, set up as every offline command has it."""

from moorage.config import Config
from moorage.model.pod import Pod
from moorage.offline.cluster import OfflineCluster
from moorage.runtime import Scheduler
from moorage.telemetry.observer import Observer
from moorage.wording import counted


async def synced_scheduler(
    config: Config, cluster: OfflineCluster, seed: int = 0, observer: Observer | None = None
) -> Scheduler:
    lone = len(config.profiles) == 1
    scheduler = Scheduler(
        config, cluster, cluster.clock, seed=seed, observer=observer, take_all_pods=lone
    )
    scheduler.start()
    await scheduler.synced()
    return scheduler


def config_notes(config: Config) -> list[str]:
    notes = list(config.warnings)
    if config.extenders:
        notes.append(
            f"offline commands call no extender: the config's "
            f"{counted(len(config.extenders), 'extender')} had no say in this result"
        )
    return notes


def awaits_a_node(pod: Pod) -> bool:
    return not (pod.node_name or pod.finished or pod.terminating or pod.placeholder)


def why_not_taken(scheduler: Scheduler, pod: Pod) -> str:
    """Empty if a profile takes the pod."""
    if scheduler.profile_of(pod):
        return ""
    names = [profile.name for profile in scheduler.config.profiles]
    return (
        f'no profile takes this pod: its schedulerName is "{pod.scheduler_name}", '
        f"and the profiles are {', '.join(names)}"
    )
