"""A columnar score that cuts GPU fragmentation."""

import numpy as np

from moorage import MAX_SCORE, Args, Column, Nodes, Plugin, Pod, hookimpl


class GpuFragmentationArgs(Args):
    resource: str = "nvidia.com/gpu"


class GpuFragmentation(Plugin):
    """Keep whole machines free for large jobs, and free GPUs usable.

    A node loses points for the GPUs that the pod would leave idle on it, and more for those that
    it would leave without their share of CPU or memory. So GPU pods fill started machines first,
    and other pods prefer machines with no GPU to spare.
    """

    args: GpuFragmentationArgs

    @hookimpl
    def score_nodes(self, pod: Pod, nodes: Nodes) -> Column:
        def percent_left(resource: str) -> Column:
            total = nodes.allocatable(resource)
            left = total - nodes.requested(resource, plus=pod.requests.get(resource, 0))
            percent: Column = np.maximum(left, 0) * MAX_SCORE // np.maximum(total, 1)
            return percent

        idle = percent_left(self.args.resource)
        starved = np.maximum(idle - np.minimum(percent_left("cpu"), percent_left("memory")), 0)
        scores: Column = MAX_SCORE - (idle + 3 * starved) // 4
        return scores
