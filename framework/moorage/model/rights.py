"""What plugins need of RBAC."""

from collections.abc import Iterable
from typing import NamedTuple

from moorage.model.objects import Kind

_VERBS = ("get", "list", "watch", "create", "update", "patch", "delete", "deletecollection")


class Right(NamedTuple):
    """One verb on one resource, such as `pods/status`. An empty namespace or name means any."""

    group: str
    resource: str
    verb: str
    namespace: str = ""
    name: str = ""


def rights_to(
    kind: Kind, verbs: Iterable[str], subresource: str = "", namespace: str = "", name: str = ""
) -> list[Right]:
    if not isinstance(kind, Kind):
        raise TypeError(f'{kind!r} is not a Kind. Write one such as Kind("v1", "ConfigMap")')
    verbs = list(verbs)
    if not verbs or any(verb not in _VERBS for verb in verbs):
        raise ValueError(
            f"{verbs} are not verbs on {kind.plural}. Give one or more of {', '.join(_VERBS)}, "
            "each as an argument of its own"
        )
    resource = f"{kind.plural}/{subresource}" if subresource else kind.plural
    namespace = namespace if kind.namespaced else ""
    return [Right(kind.group, resource, verb, namespace, name) for verb in verbs]
