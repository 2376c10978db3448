"""The API server's URL paths."""

import re
from urllib.parse import quote

from moorage.model.errors import ApiError
from moorage.model.objects import Kind
from moorage.model.scope import Scope

_NEEDS_NO_QUOTING = re.compile(r"[a-z0-9][-.a-z0-9]*")


def group_path(kind: Kind) -> str:
    return f"/{'apis' if kind.group else 'api'}/{quote(kind.api_version)}"


def collection_path(kind: Kind, namespace: str = "") -> str:
    """A kind's objects in one namespace, or in all of them."""
    scope = f"/namespaces/{segment(namespace)}" if namespace and kind.namespaced else ""
    return f"{group_path(kind)}{scope}/{segment(kind.plural)}"


def selectors_of(scope: Scope) -> dict[str, str]:
    """The query parameters that narrow a list or a watch."""
    name = re.sub(r"[\\,=]", r"\\\g<0>", scope.name)
    query = {
        "labelSelector": scope.label_selector,
        "fieldSelector": name and f"metadata.name={name}",
    }
    return {parameter: value for parameter, value in query.items() if value}


def object_path(kind: Kind, name: str, namespace: str, subresource: str = "") -> str:
    path = f"{collection_path(kind, namespace or 'default')}/{segment(name)}"
    return f"{path}/{segment(subresource)}" if subresource else path


def segment(name: str) -> str:
    if _NEEDS_NO_QUOTING.fullmatch(name):
        return name
    # These would address the collection, and a DELETE would empty it.
    if name in ("", ".", "..") or "/" in name:
        raise ApiError(400, f"{name!r} is not a valid name", "BadRequest")
    return quote(name, safe="")


def resource_name(kind: Kind) -> str:
    """As RBAC and kubectl name it: `pods`, `replicasets.apps`."""
    return f"{kind.plural}.{kind.group}" if kind.group else kind.plural
