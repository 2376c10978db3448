"""Builders for the topology tests. A node has a GPU for each pod that it has room for."""

from collections import Counter

from moorage.testing import make_node, make_pod
from plugins.gang.tests.gangs import GANG, SIZE

GPU = "nvidia.com/gpu"
HOST = "kubernetes.io/hostname"
KUEUE, KAI = "kueue.x-k8s.io/", "kai.scheduler/"
INDEX = "batch.kubernetes.io/job-completion-index"


def required(level):
    return {KUEUE + "podset-required-topology": level}


def preferred(level):
    return {KUEUE + "podset-preferred-topology": level}


def slices(size, level):
    return {KUEUE + "podset-slice-size": str(size), KUEUE + "podset-slice-required-topology": level}


def gpu_node(name, gpus=1, **labels):
    return make_node(name, cpu="64", resources={GPU: gpus}, labels=labels)


def rack(name, *gpus, **labels):
    """Nodes such as r1-0 and r1-1, with so many GPUs each."""
    return [gpu_node(f"{name}-{i}", n, rack=name, **labels) for i, n in enumerate(gpus)]


def racks(*sizes, first=1, **labels):
    """Racks r1, r2 and so on, of so many one-GPU nodes."""
    named = enumerate(sizes, first)
    return [node for i, size in named for node in rack(f"r{i}", *[1] * size, **labels)]


def worker(name, rank, annotations, gpus=1, labels=None, **kwargs):
    labels = {INDEX: str(rank), **(labels or {})}
    resources = {GPU: gpus} if gpus else None
    return make_pod(
        f"{name}-{rank}", resources=resources, labels=labels, annotations=annotations, **kwargs
    )


def job(size, wish, name="a", count=None, **kwargs):
    """`count` ranked members of a gang of `size`."""
    annotations = {GANG: name, SIZE: str(size), **wish}
    return [worker(name, rank, annotations, **kwargs) for rank in range(count or size)]


def busy(node, gpus=1, name=None, **kwargs):
    return make_pod(name or f"on-{node}", resources={GPU: gpus}, node=node, **kwargs)


def topology(*levels, name="default", api="kueue.x-k8s.io/v1beta2"):
    spec = {"levels": [{"nodeLabel": level} for level in levels]}
    return {"apiVersion": api, "kind": "Topology", "metadata": {"name": name}, "spec": spec}


def hyper_node(name, tier, *members, kind="HyperNode", **spec):
    """A member is a name, or a selector."""
    selectors = [{"exactMatch": {"name": m}} if isinstance(m, str) else m for m in members]
    spec |= {"tier": tier, "members": [{"type": kind, "selector": one} for one in selectors]}
    api = "topology.volcano.sh/v1alpha1"
    return {"apiVersion": api, "kind": "HyperNode", "metadata": {"name": name}, "spec": spec}


def by_rank(h, name="a"):
    """The nodes of the bound members."""
    own = {pod: node for pod, node in h.bindings.items() if pod.rpartition("-")[0] == name}
    return [own[pod] for pod in sorted(own, key=lambda pod: int(pod.rpartition("-")[2]))]


def racks_of(h, name="a"):
    return [node.rpartition("-")[0] for node in by_rank(h, name)]


def per_rack(h, name="a"):
    return Counter(racks_of(h, name))
