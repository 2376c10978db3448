"""ImageLocality."""

import numpy as np

from moorage import MAX_SCORE, Column, NodeInfo, Nodes, Plugin, Pod, hookimpl

_MIB = 2**20
_WORTHLESS_BELOW = 23 * _MIB
_FULL_SCORE_PER_CONTAINER = 1000 * _MIB
_ABSENT = -1


class ImageLocality(Plugin):
    """Prefer nodes that already have the pod's images."""

    @hookimpl
    def score_nodes(self, pod: Pod, nodes: Nodes) -> Column | int:
        cluster = nodes.cluster
        if not np.count_nonzero(cluster.column(_has_images, dtype=bool)):
            return 0
        images = _images_of(pod)
        worths = [_worth(image, cluster) for image in images]
        if sum(map(abs, worths)) <= _WORTHLESS_BELOW:
            return 0
        saved = np.zeros(len(nodes), np.int64)
        for image, worth in zip(images, worths, strict=True):
            saved += (nodes.lookup(_sizes, image, _ABSENT) != _ABSENT) * worth
        span = _FULL_SCORE_PER_CONTAINER * len(images) - _WORTHLESS_BELOW
        scores: Column = (saved - _WORTHLESS_BELOW).clip(0, span) * MAX_SCORE // span
        return scores


def _worth(image: str, cluster: Nodes) -> int:
    """The image's size, scaled by how widespread it is, so that pods do not pile on one node."""
    sizes = cluster.lookup(_sizes, image, _ABSENT)
    present = (sizes != _ABSENT).nonzero()[0]
    if not len(sizes := sizes[present]):
        return 0
    size = sizes[0]
    if np.count_nonzero(sizes != size):
        # Nodes disagree. kube-scheduler believes the first that it hears from, which at start-up
        # is the first by name.
        size = sizes[cluster.column(_name, dtype=object)[present].argmin()]
    return int(float(size) * (len(present) / len(cluster)))


def _images_of(pod: Pod) -> list[str]:
    containers = [*(pod.spec.get("initContainers") or ()), *(pod.spec.get("containers") or ())]
    names = [container.get("image") or "" for container in containers]
    return [name if name.rfind(":") > name.rfind("/") else f"{name}:latest" for name in names]


def _has_images(node: NodeInfo) -> bool:
    return bool(node.status.get("images"))


def _sizes(node: NodeInfo) -> dict[str, int]:
    # Reversed, so that the first entry for a name wins.
    return {
        name: int(held.get("sizeBytes") or 0)
        for held in reversed(node.status.get("images") or ())
        for name in held.get("names") or ()
    }


def _name(node: NodeInfo) -> str:
    return node.name
