"""Validators for the parts of resource.k8s.io's objects."""

from typing import Any

from moorage.offline.manifests.pod_schema import (
    CONDITIONS,
    LONG,
    MAPPING,
    NODE_SELECTOR,
    TOLERATIONS,
    WORDS,
)
from moorage.offline.manifests.validators import (
    flag,
    integer,
    list_of,
    map_of,
    one_of,
    quantity,
    record,
    text,
    timestamp,
    word,
)

_SELECTORS = list_of(record(cel=record(expression=text, needs="expression"), needs="cel"))
_TAINT = record(
    "timeAdded",
    key=word,
    value=word,
    effect=one_of("None NoSchedule NoExecute"),
    needs="key effect",
)
_COUNTERS = map_of(record(value=quantity, needs="value"))
_PLACE: dict[str, Any] = {"nodeName": word, "nodeSelector": NODE_SELECTOR, "allNodes": flag}
_VALUES = {"int": integer(-(2**63), 2**63 - 1), "bool": flag, "string": text, "version": word}
_ATTRIBUTE: dict[str, Any] = _VALUES | {f"{kind}s": list_of(one) for kind, one in _VALUES.items()}
_POLICY = record(
    default=quantity,
    validValues=list_of(quantity),
    validRange=record(min=quantity, max=quantity, step=quantity, needs="min"),
)
_DEVICE = record(
    "nodeAllocatableResources nodeAllocatableResourceMappings",
    name=word,
    attributes=map_of(record(**_ATTRIBUTE)),
    capacity=map_of(record(value=quantity, requestPolicy=_POLICY, needs="value")),
    allowMultipleAllocations=flag,
    consumesCounters=list_of(
        record("compatibilityGroups", counterSet=word, counters=_COUNTERS, needs="counterSet")
    ),
    taints=list_of(_TAINT),
    bindsToNode=flag,
    bindingConditions=WORDS,
    bindingFailureConditions=WORDS,
    needs="name",
    **_PLACE,
)
_WISH: dict[str, Any] = {
    "others": "derivedAttributes",
    "deviceClassName": word,
    "selectors": _SELECTORS,
    "allocationMode": one_of("ExactCount All"),
    "count": LONG,
    "tolerations": TOLERATIONS,
    "capacity": record(requests=map_of(quantity)),
    "needs": "deviceClassName",
}
_ID: dict[str, Any] = {"driver": word, "pool": word, "device": word}
_RESULT = record(
    shareID=word,
    consumedCapacity=map_of(quantity),
    bindingConditions=WORDS,
    bindingFailureConditions=WORDS,
    needs="driver pool device",
    partial=True,
    **_ID,
)

DEVICE_CLASS = record("config", selectors=_SELECTORS, extendedResourceName=word)
SLICE = record(
    "partitionTypeAttribute skipNodeOperations",
    driver=word,
    pool=record(name=word, generation=LONG, resourceSliceCount=LONG, needs="name"),
    perDeviceNodeSelection=flag,
    sharedCounters=list_of(record(name=word, counters=_COUNTERS, needs="name")),
    devices=list_of(_DEVICE),
    needs="driver pool",
    **_PLACE,
)
TAINT_RULE = record(
    deviceSelector=record(deviceClassName=word, selectors=_SELECTORS, **_ID),
    taint=_TAINT,
    needs="taint",
)
DEVICE_CLAIM = record(
    devices=record(
        config=list_of(MAPPING),
        requests=list_of(
            record(
                name=word,
                exactly=record(adminAccess=flag, **_WISH),
                firstAvailable=list_of(record(name=word, **_WISH)),
                needs="name",
            )
        ),
        constraints=list_of(record(requests=WORDS, matchAttribute=word, distinctAttribute=word)),
    )
)
DEVICE_CLAIM_STATUS = record(
    allocation=record(
        devices=record("config", results=list_of(_RESULT)),
        nodeSelector=NODE_SELECTOR,
        allocationTimestamp=timestamp,
        partial=True,
    ),
    reservedFor=list_of(MAPPING),
    devices=list_of(record(conditions=CONDITIONS, partial=True, **_ID)),
)
