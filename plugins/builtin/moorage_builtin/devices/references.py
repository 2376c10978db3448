"""From a pod's `spec.resourceClaims` to the claims themselves."""

from typing import NamedTuple

from moorage import Pod, Status
from moorage_builtin.devices.inventory import Inventory
from moorage_builtin.devices.objects import Claim
from moorage_builtin.ownership import not_owner


class Reference(NamedTuple):
    """A claim's key, or with an empty key the reason why there is none."""

    key: str
    generated: bool = False
    problem: str = ""


def read_references(pod: Pod) -> tuple[Reference, ...]:
    entries = pod.spec.get("resourceClaims")
    if not entries:
        return ()
    statuses = pod.status.get("resourceClaimStatuses") or ()
    generated = {status.get("name"): status.get("resourceClaimName") for status in statuses}
    references = []
    for entry in entries:
        if name := entry.get("resourceClaimName"):
            references.append(Reference(f"{pod.namespace}/{name}"))
        elif not entry.get("resourceClaimTemplateName"):
            problem = f'pod "{pod.key}", spec.resourceClaim "{entry.get("name")}": unsupported API'
            references.append(Reference("", problem=problem))
        elif pod.placeholder:
            problem = "devices from a ResourceClaimTemplate cannot be held for a future pod"
            references.append(Reference("", problem=problem))
        elif entry.get("name") not in generated:
            problem = f'pod "{pod.key}": ResourceClaim not created yet'
            references.append(Reference("", problem=problem))
        # A status without a name is the controller's word that no claim is needed.
        elif name := generated[entry.get("name")]:
            references.append(Reference(f"{pod.namespace}/{name}", generated=True))
    return tuple(references)


def claims_of(pod: Pod, inventory: Inventory) -> list[Claim] | Status:
    """The pod's claims, each once, or why it cannot have them yet."""
    claims = {}
    for key, generated, problem in pod.derived(read_references):
        if problem:
            return Status.unresolvable(problem)
        claim = inventory.claim(key)
        if claim is None:
            flaw = inventory.claims.malformed.get(key)
            return Status.unresolvable(
                f'ResourceClaim "{key}" is malformed: {flaw}'
                if flaw
                else f'could not find ResourceClaim "{key}"'
            )
        if claim.terminating:
            return Status.unresolvable(f'resourceclaim "{key.partition("/")[2]}" is being deleted')
        if generated and claim.owner_uid != pod.uid:
            return Status.unresolvable(not_owner("ResourceClaim", key, pod))
        claims[key] = claim
    return list(claims.values())
