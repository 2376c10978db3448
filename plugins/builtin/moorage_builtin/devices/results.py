"""From the devices that were picked to a claim's `status.allocation`."""

from collections.abc import Mapping
from uuid import NAMESPACE_OID, uuid5

from moorage import Obj
from moorage_builtin.devices.capacity import format_amount
from moorage_builtin.devices.objects import Claim, DeviceClass, Option
from moorage_builtin.devices.search import Pick
from moorage_builtin.devices.slices import Device


def allocation_of(
    claim: Claim, picks: list[Pick], classes: Mapping[str, DeviceClass], node_name: str
) -> Obj:
    """`picks` may have those of the pod's other claims too."""
    options = [option for request in claim.demand.requests for option in request]
    picks = [pick for option in options for pick in picks if pick[:2] == (claim.key, option)]
    devices = {"results": [_result(claim, pick) for pick in picks]}
    if config := _config(claim, list(dict.fromkeys(pick.option for pick in picks)), classes):
        devices["config"] = config
    allocation: Obj = {"devices": devices}
    if term := _node_term([pick.candidate.device for pick in picks], node_name):
        allocation["nodeSelector"] = {"nodeSelectorTerms": [term]}
    return allocation


def _result(claim: Claim, pick: Pick) -> Obj:
    option, device = pick.option, pick.candidate.device
    driver, pool, name = device.id
    share = device.is_shared and uuid5(NAMESPACE_OID, f"{claim.uid} {option.name} {device.id}")
    fields = {
        "request": option.name,
        "driver": driver,
        "pool": pool,
        "device": name,
        "adminAccess": option.admin_access,
        # The eviction controller reads them here, not in the request.
        "tolerations": _wish(claim, option).get("tolerations"),
        "shareID": share and str(share),
        "consumedCapacity": {n: format_amount(amount) for n, amount in pick.candidate.consumed},
    }
    return {field: value for field, value in fields.items() if value} | device.binding


def _wish(claim: Claim, option: Option) -> Obj:
    """The option as the claim has it."""
    name, _, choice = option.name.partition("/")
    request = next(one for one in claim.raw["spec"]["devices"]["requests"] if one["name"] == name)
    choices = (one for one in request.get("firstAvailable") or () if one["name"] == choice)
    wish: Obj = request.get("exactly") or next(choices)
    return wish


def _config(claim: Claim, chosen: list[Option], classes: Mapping[str, DeviceClass]) -> list[Obj]:
    requests_by_class: dict[str, list[str]] = {}
    for option in chosen:
        requests_by_class.setdefault(option.class_name, []).append(option.name)
    config: list[Obj] = [
        {"source": "FromClass", "requests": requests, **entry}
        for class_name, requests in requests_by_class.items()
        for entry in classes[class_name].config
    ]
    for entry in ((claim.raw.get("spec") or {}).get("devices") or {}).get("config") or ():
        names = entry.get("requests")
        if not names or any(option.is_among(names) for option in chosen):
            config.append({"source": "FromClaim", **entry})
    return config


def _node_term(devices: list[Device], node_name: str) -> Obj:
    """The node selector term for the nodes that can use all of these; empty for any node."""
    term: Obj = {}
    for device in devices:
        if device.place.node_name or device.binds_to_node:
            name = {"key": "metadata.name", "operator": "In", "values": [node_name]}
            return {"matchFields": [name]}
        for only_term in (device.place.selector or {}).get("nodeSelectorTerms") or ():
            for field, requirements in only_term.items():
                known = term.setdefault(field, [])
                known += [requirement for requirement in requirements if requirement not in known]
    return term
