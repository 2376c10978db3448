"""What plugins need of RBAC."""

from collections.abc import Iterable
from typing import NamedTuple

from moorage.model.names import is_dns_label
from moorage.model.objects import Kind

READS = ("get", "list", "watch")
VERBS = (*READS, "create", "update", "patch", "delete", "deletecollection")


class Right(NamedTuple):
    """One verb on one resource, such as `pods/status`. An empty namespace or name means any."""

    group: str
    resource: str
    verb: str
    namespace: str = ""
    name: str = ""

    def __str__(self) -> str:
        """Such as `patch widgets.example.com/status in default`."""
        plural, slash, subresource = self.resource.partition("/")
        what = f"{plural}.{self.group}" if self.group else plural
        return f"{self.verb} {what}{slash}{subresource}{self.namespace and f' in {self.namespace}'}"


def rights_to(
    kind: Kind, verbs: Iterable[str], subresource: str = "", namespace: str = "", name: str = ""
) -> list[Right]:
    if not isinstance(kind, Kind):
        raise TypeError(f'{kind!r} is not a Kind. Write one such as Kind("v1", "ConfigMap")')
    verbs = list(verbs)
    if not verbs or any(verb not in VERBS for verb in verbs):
        raise ValueError(
            f"{verbs} are not verbs on {kind.plural}. Give one or more of {', '.join(VERBS)}, "
            "each as an argument of its own"
        )
    if namespace and not is_dns_label(namespace):
        raise ValueError(f"{namespace!r} cannot be the name of a namespace")
    resource = f"{kind.plural}/{subresource}" if subresource else kind.plural
    namespace = namespace if kind.namespaced else ""
    return [Right(kind.group, resource, verb, namespace, name) for verb in verbs]
