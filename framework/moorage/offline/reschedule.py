"""`--reschedule`: the input's bound pods, made pending again."""

from moorage.model.objects import EMPTY, POD, Obj
from moorage.model.pod import Pod
from moorage.offline.manifests import Manifests
from moorage.offline.manifests.schema import KNOWN

_MIRROR = "kubernetes.io/config.mirror"


def unbind_pods(manifests: Manifests) -> None:
    """They give back their devices too. A volume stays where its data is."""
    moved = set()
    for pod in filter(_may_move, (manifest.obj for manifest in manifests.of(POD))):
        del pod["spec"]["nodeName"]
        claims = (pod.get("status") or EMPTY).get("resourceClaimStatuses")
        pod["status"] = {"phase": "Pending"} | ({"resourceClaimStatuses": claims} if claims else {})
        moved.add((pod["metadata"]["namespace"], pod["metadata"].get("name")))
    for manifest in manifests.of(KNOWN["ResourceClaim"].kind):
        claim, namespace = manifest.obj, manifest.obj["metadata"]["namespace"]
        users = (claim.get("status") or EMPTY).get("reservedFor") or []
        staying = [user for user in users if (namespace, user.get("name")) not in moved]
        if staying != users:
            claim["status"] = claim["status"] | {"reservedFor": staying} if staying else {}


def _may_move(obj: Obj) -> bool:
    """Not a pod that belongs to its node, is on its way out, or only marks room that is held."""
    if not obj["spec"].get("nodeName"):
        return False
    pod = Pod(obj | {"metadata": {"name": "", **obj["metadata"]}})  # It may have a generateName.
    is_the_nodes = pod.stays_with_node or _MIRROR in pod.annotations
    return not (is_the_nodes or pod.finished or pod.terminating or pod.is_hold)
