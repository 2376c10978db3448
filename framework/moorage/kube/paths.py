"""The API server's URL paths."""

from urllib.parse import quote

from moorage.model.errors import ApiError
from moorage.model.objects import Kind


def group_path(kind: Kind) -> str:
    return f"/{'apis' if kind.group else 'api'}/{quote(kind.api_version)}"


def collection_path(kind: Kind, namespace: str = "") -> str:
    """A kind's objects in one namespace, or in all of them."""
    scope = f"/namespaces/{segment(namespace)}" if namespace and kind.namespaced else ""
    return f"{group_path(kind)}{scope}/{segment(kind.plural)}"


def object_path(kind: Kind, name: str, namespace: str, subresource: str = "") -> str:
    path = f"{collection_path(kind, namespace or 'default')}/{segment(name)}"
    return f"{path}/{segment(subresource)}" if subresource else path


def segment(name: str) -> str:
    # These would address the collection, and a DELETE would empty it.
    if name in ("", ".", "..") or "/" in name:
        raise ApiError(400, f"{name!r} is not a valid name", "BadRequest")
    return quote(name, safe="")


def resource_name(kind: Kind) -> str:
    """As RBAC and kubectl name it: `pods`, `replicasets.apps`."""
    return f"{kind.plural}.{kind.group}" if kind.group else kind.plural
