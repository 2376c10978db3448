"""Records on a pod that the scheduler is stuck on it, for the next scheduler to read."""

import asyncio
import logging
import time
from collections.abc import Callable

from moorage.kube import KubeCluster
from moorage.kube.paths import object_path
from moorage.kube.transport import STRATEGIC_PATCH, Transport
from moorage.model.errors import ApiError
from moorage.model.objects import POD
from moorage.model.pod import Pod
from moorage.runtime import stalled_condition

log = logging.getLogger("moorage")

# Short, so that a request which hangs leaves time for another before the term ends.
_TIMEOUT_SECONDS = 3


def record_stall(cluster: KubeCluster, is_ours: Callable[[Pod], object], pod: Pod, by: str) -> bool:
    """Runs on the watchdog's thread, with a connection of its own. False if it should run again."""
    if pod.placeholder or not is_ours(pod):
        return True
    try:
        asyncio.run(_patch(cluster, pod, f"scheduling got stuck in {by} on pod {pod.key}"))
    except ApiError as error:
        log.warning("Cannot record that scheduling is stuck on %s: %s", pod.key, error)
        return 400 <= error.status < 500 or error.reason == "NotLeader"
    log.error("Recorded on %s that scheduling is stuck on it, so it is not tried again", pod.key)
    return True


async def _patch(cluster: KubeCluster, pod: Pod, message: str) -> None:
    path = object_path(POD, pod.name, pod.namespace, "status")
    status = {"conditions": [stalled_condition(message, time.time())]}
    patch = {"metadata": {"uid": pod.uid}, "status": status}
    transport = Transport(cluster.credentials)
    try:
        await transport.call(
            "PATCH",
            path,
            patch,
            media=STRATEGIC_PATCH,
            fence=cluster.fence,
            timeout=_TIMEOUT_SECONDS,
        )
    finally:
        await transport.close()
