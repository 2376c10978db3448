"""PrioritySort."""

from moorage import Plugin, QueuedPod, hookimpl


class PrioritySort(Plugin):
    """Try higher priorities first, and then the pod that has waited longest."""

    @hookimpl
    def queue_sort(self, pod: QueuedPod) -> tuple[int, float]:
        return -pod.priority, pod.queued_at
