"""What types cannot say: which fields go together, and what an unknown one is a slip for."""

from collections.abc import Callable

from moorage.model.names import is_extended_resource
from moorage.model.objects import EMPTY, Obj
from moorage.model.quantity import thousandths
from moorage.model.schema.types import fields_of
from moorage.model.schema.values import FieldError, Reading
from moorage.model.taints import is_int64
from moorage.wording import nearest

_NATIVE_RESOURCES = ("cpu", "memory", "ephemeral-storage", "pods", "storage")
_OF_A_POD = (
    "nodeSelector nodeName affinity tolerations topologySpreadConstraints priorityClassName "
    "schedulerName schedulingGates runtimeClassName containers initContainers volumes"
)
# Fields that change a decision, and where they go. Elsewhere they are a slip of the indentation.
_HOMES = {
    **dict.fromkeys(_OF_A_POD.split(), "a pod's spec"),
    **dict.fromkeys(["nodeAffinity", "podAffinity", "podAntiAffinity"], "affinity"),
    **dict.fromkeys(["requests", "limits"], "resources"),
    **dict.fromkeys(["cpu", "memory"], "resources.requests, or a node's status.allocatable"),
    **dict.fromkeys(["labels", "annotations", "namespace"], "metadata"),
    **dict.fromkeys(["allocatable", "capacity"], "a node's status"),
    **dict.fromkeys(["taints", "unschedulable"], "a node's spec"),
    **dict.fromkeys(["matchLabels", "matchExpressions"], "a selector"),
    "resources": "a container",
    "hostPort": "a container's ports",
    "replicas": "a workload's spec",
}
# Endings of types in which a field that we do not know is unlikely to bear on a decision.
_OPEN = ("Object", "Status", "Condition", "Result", "Mount", "ServiceSpec", "CSIDriverSpec")


def judge_unknown(name: str, type_name: str, reading: Reading) -> None:
    if reading.types_only:
        return
    names = tuple(fields_of(type_name))
    is_open = type_name.endswith(_OPEN) and type_name != "NodeStatus"
    if name in _HOMES and not (reading.dumped or is_open):
        raise FieldError(f"does not belong here, but under {_HOMES[name]}; check the indentation")
    meant = nearest(name, names, 0.9 if reading.dumped or is_open else 0.8)
    # A newer API may add `versions` beside `version`, but never a name in another letter case.
    if meant and (not reading.dumped or nearest(name, names, 1)):
        raise FieldError(f"is not a known field. Did you mean {meant!r}?")
    if meant or not is_open:
        reading.unknown.append(f"field {name!r}" + (f" (not {meant!r})" if meant else ""))


def check_resource_name(name: str) -> None:
    is_plain = name in _NATIVE_RESOURCES or "/" in name
    if not is_plain and (meant := nearest(name, _NATIVE_RESOURCES)):
        raise FieldError(f"is not a resource. Did you mean {meant!r}?")


def _devices_are_whole(resources: Obj) -> None:
    for field in ("requests", "limits"):
        for name, amount in resources.get(field, EMPTY).items():
            if "/" in name and thousandths(amount) % 1000 and is_extended_resource(name):
                raise FieldError(f"must be a whole number, but is {amount}", f".{field}.{name}")


def _pod_level_is_native(spec: Obj) -> None:
    for field in ("requests", "limits"):
        for name in spec.get("resources", EMPTY).get(field, ()):
            if name not in ("cpu", "memory") and not name.startswith("hugepages-"):
                raise FieldError(
                    "cannot be set for a whole pod; move it to a container",
                    f".resources.{field}.{name}",
                )


def _values_fit_operator(expression: Obj) -> None:
    operator, values = expression["operator"], expression.get("values", [])
    if operator in ("In", "NotIn") and not values:
        raise FieldError(f"is required with the operator {operator}", ".values")
    if operator in ("Exists", "DoesNotExist") and values:
        raise FieldError(f"must be left out with the operator {operator}", ".values")
    if operator in ("Gt", "Lt") and len(values) != 1:
        raise FieldError(f"must be one number with the operator {operator}", ".values")


def _compares_no_numbers(expression: Obj) -> None:
    if expression["operator"] in ("Gt", "Lt"):
        raise FieldError("must be In, NotIn, Exists or DoesNotExist here", ".operator")
    _values_fit_operator(expression)


def _fields_are_the_name(term: Obj) -> None:
    for index, field in enumerate(term.get("matchFields", ())):
        if field["key"] != "metadata.name" or field["operator"] not in ("In", "NotIn"):
            problem = "must have the key metadata.name, and the operator In or NotIn"
            raise FieldError(problem, f".matchFields[{index}]")


def _toleration_is_whole(toleration: Obj) -> None:
    if not toleration.get("key") and toleration.get("operator") != "Exists":
        raise FieldError("must be Exists when there is no key", ".operator")
    if toleration.get("value") and toleration.get("operator") == "Exists":
        raise FieldError("must be left out with the operator Exists", ".value")
    if toleration.get("operator") in ("Gt", "Lt") and not is_int64(toleration.get("value", "")):
        raise FieldError("must be a whole number with no leading zero, for Gt and Lt", ".value")


def _keys_have_a_selector(term: Obj) -> None:
    for field in ("matchLabelKeys", "mismatchLabelKeys"):
        if term.get(field) and "labelSelector" not in term:
            raise FieldError(f"is required with {field}; {{}} selects every pod", ".labelSelector")


def _at_most_one(*fields: str) -> Callable[[Obj], None]:
    def rule(value: Obj) -> None:
        given = [f for f in fields if value.get(f, "") != "" and value[f] is not False]
        if len(given) > 1:
            raise FieldError(f"cannot be set together with {given[0]}; remove one", f".{given[1]}")

    return rule


def _asks_one_way(request: Obj) -> None:
    if ("exactly" in request) == bool(request.get("firstAvailable")):
        raise FieldError("needs either exactly or firstAvailable, with deviceClassName under it")


RULES: dict[str, Callable[[Obj], None]] = {
    "PodSpec": _pod_level_is_native,
    "ResourceRequirements": _devices_are_whole,
    "LabelSelectorRequirement": _compares_no_numbers,
    "NodeSelectorTerm": _fields_are_the_name,
    "NodeSelectorRequirement": _values_fit_operator,
    "Toleration": _toleration_is_whole,
    "DeviceToleration": _toleration_is_whole,
    "PodAffinityTerm": _keys_have_a_selector,
    "TopologySpreadConstraint": _keys_have_a_selector,
    "PodResourceClaim": _at_most_one("resourceClaimName", "resourceClaimTemplateName"),
    "PodDisruptionBudgetSpec": _at_most_one("minAvailable", "maxUnavailable"),
    "DeviceRequest": _asks_one_way,
    "DeviceConstraint": _at_most_one("matchAttribute", "distinctAttribute"),
    "ResourceSliceSpec": _at_most_one(
        "nodeName", "nodeSelector", "allNodes", "perDeviceNodeSelection"
    ),
}
