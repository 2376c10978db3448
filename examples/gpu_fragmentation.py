"""A columnar score that cuts GPU fragmentation."""

from collections.abc import Mapping

import numpy as np

from moorage import MAX_SCORE, Args, Column, Nodes, Plugin, Pod, hookimpl


class GpuFragmentationArgs(Args):
    resource: str = "nvidia.com/gpu"


class GpuFragmentation(Plugin):
    """Keep whole machines free for large jobs, and free GPUs usable.

    A node loses points if the pod would take only part of an untouched GPU machine, and for
    each further percent of its GPUs that would be left without their share of CPU or memory.
    """

    args: GpuFragmentationArgs

    @hookimpl
    def score_nodes(self, pod: Pod, nodes: Nodes) -> Column:
        gpu = self.args.resource
        wanted = pod.requests.get(gpu, 0)
        splits = (wanted > 0) & (nodes.requested(gpu) == 0) & (nodes.allocatable(gpu) > wanted)
        starves = np.maximum(self._starved(nodes, pod.requests) - self._starved(nodes, {}), 0)
        scores: Column = np.maximum(MAX_SCORE - 25 * splits - 2 * starves, 0)
        return scores

    def _starved(self, nodes: Nodes, plus: Mapping[str, int]) -> Column:
        """By how many percentage points more of its GPUs are free than of its CPU or memory."""
        gpus, cpu, memory = (
            np.maximum(nodes.allocatable(name) - nodes.requested(name, plus.get(name, 0)), 0)
            * 100
            // np.maximum(nodes.allocatable(name), 1)
            for name in (self.args.resource, "cpu", "memory")
        )
        starved: Column = np.maximum(gpus - np.minimum(cpu, memory), 0)
        return starved
