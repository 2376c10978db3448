"""Builders and probes that the gang tests share."""

from moorage import Plugin, hookimpl
from moorage.testing import Harness, make_node, make_pod

LABEL = "scheduling.x-k8s.io/pod-group"
GANG = "scheduling.moorage.dev/gang"
SIZE = "scheduling.moorage.dev/gang-min-members"
SIG = "scheduling.x-k8s.io/v1alpha1"
VOLCANO = "scheduling.volcano.sh/v1beta1"


def nodes(count, cpu="1", **kwargs):
    return [make_node(f"n{i}", cpu=cpu, **kwargs) for i in range(count)]


def pod_group(name, min_member, api=SIG, namespace="default", **spec):
    return {
        "apiVersion": api,
        "kind": "PodGroup",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"minMember": min_member, **spec},
    }


def member(gang, index, cpu="1", labels=None, **kwargs):
    """A member of a scheduling.x-k8s.io PodGroup."""
    return make_pod(f"{gang}-{index}", cpu=cpu, labels={LABEL: gang, **(labels or {})}, **kwargs)


def volcano_member(gang, index, task="worker", cpu="1", **kwargs):
    annotations = {"scheduling.k8s.io/group-name": gang, "volcano.sh/task-spec": task}
    return make_pod(f"{gang}-{index}", cpu=cpu, annotations=annotations, **kwargs)


def native_group(name, min_count, version="v1beta1", **spec):
    """With a `min_count` of None, a `basic` one."""
    policy = {"basic": {}} if min_count is None else {"gang": {"minCount": min_count}}
    return {
        "apiVersion": f"scheduling.k8s.io/{version}",
        "kind": "PodGroup",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"schedulingPolicy": policy, **spec},
    }


def native_member(gang, index, cpu="1", **kwargs):
    return make_pod(f"{gang}-{index}", cpu=cpu, schedulingGroup={"podGroupName": gang}, **kwargs)


def annotated(gang, index, size, cpu="1", **kwargs):
    return make_pod(f"{gang}-{index}", cpu=cpu, annotations={GANG: gang, SIZE: str(size)}, **kwargs)


def gang(name, size, count=None, group=None, **kwargs):
    """A PodGroup of `size`, and `count` members."""
    members = [member(name, i, **kwargs) for i in range(size if count is None else count)]
    return [pod_group(name, size, **(group or {})), *members]


def filler(node, cpu="1", name=None, **kwargs):
    return make_pod(name or f"on-{node}", cpu=cpu, node=node, **kwargs)


class Cycles(Plugin):
    """Notes each pod that takes room, and each attempt that fails."""

    def __init__(self):
        self.reserved, self.failed = [], []

    @hookimpl
    def reserve(self, pod):
        self.reserved.append(pod.name)

    @hookimpl
    def attempt_failed(self, pod):
        self.failed.append(pod.name)


def harness(*plugins, args=None, **kwargs):
    return Harness("Coscheduling", Cycles, *plugins, args={"Coscheduling": args or {}}, **kwargs)


def holding(h):
    """The names of the pods that hold room without being bound."""
    return {placement.pod.name for placement in h.handle.ledger.values() if placement.assumed}


def names(h):
    """The pods that exist and are not terminating."""
    pods = h.cluster.objects("Pod")
    return {p["metadata"]["name"] for p in pods if "deletionTimestamp" not in p["metadata"]}


def nominations(h):
    nominated = {pod.name: h.handle.nominated_node(pod) for pod in h.handle.pods.values()}
    return {name: node for name, node in nominated.items() if node}


def set_phase(h, name, phase):
    pod = h.cluster.find("Pod", name, "default")
    h.cluster.apply({**pod, "status": {**pod.get("status", {}), "phase": phase}})
