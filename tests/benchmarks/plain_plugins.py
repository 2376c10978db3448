"""A third party's plain Filter and Score, without a signature and with one."""

from moorage import Plugin, Signature, Status, hookimpl

DRAINING = Status.unschedulable("node(s) were in a pool that is draining")


class Unsigned(Plugin):
    @hookimpl
    def filter(self, pod, node):
        return DRAINING if node.labels.get("draining") == pod.labels["app"] else None

    @hookimpl
    def score(self, pod, node):
        return 100 if node.labels["pool"] == pod.labels.get("pool", "p0") else 50


class Signed(Unsigned):
    @hookimpl
    def signature(self, pod):
        return Signature((pod.labels["app"], pod.labels.get("pool")), reads_pods=False)
