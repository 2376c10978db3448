"""A plain filter with a signature."""

from moorage import NodeInfo, Plugin, Pod, Signature, Status, hookimpl

NEEDS = "example.com/min-driver"
HAS = "example.com/driver"
TOO_OLD = Status.unresolvable("node(s) had too old a driver")
MALFORMED = Status.unresolvable(f"the annotation {NEEDS} is not a version such as 550.54")


def version(text: str) -> tuple[int, ...]:
    """Comparable, with 550 equal to 550.0; empty if `text` is no version."""
    parts = text.split(".")
    if not all(part.isdecimal() and len(part) < 10 for part in parts):
        return ()
    return (*map(int, parts), *[0] * (4 - len(parts)))


class DriverVersion(Plugin):
    """Keep a pod off the nodes whose driver is older than it needs."""

    @hookimpl
    def pre_filter(self, pod: Pod) -> Status | None:
        return None if NEEDS in pod.annotations else Status.skip()

    @hookimpl
    def signature(self, pod: Pod) -> Signature:
        # Each node is then asked once for each version that pods need, until the node changes.
        return Signature(pod.annotations.get(NEEDS), reads_pods=False)

    @hookimpl
    def filter(self, pod: Pod, node: NodeInfo) -> Status | None:
        needed = version(pod.annotations.get(NEEDS, "0"))
        if not needed:
            return MALFORMED
        return None if version(node.labels.get(HAS, "0")) >= needed else TOO_OLD
