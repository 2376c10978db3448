"""What the engine needs from an API server, real or in memory."""

from collections.abc import Mapping, Set
from typing import Any, NamedTuple, Protocol

from moorage.model.objects import Kind, Obj
from moorage.model.scope import EVERYTHING, Scope


class Api(Protocol):
    """`handle.api`: calls that work both in a cluster and offline. A refusal raises `ApiError`."""

    async def get(self, kind: Kind, name: str, namespace: str = "") -> Obj:
        """`await api.get(Kind("v1", "ConfigMap"), "limits", "ops")`. A missing object is a 404."""

    async def list(self, kind: Kind, namespace: str = "", *, label_selector: str = "") -> list[Obj]:
        """The objects in one namespace, or in all of them."""

    async def create(self, kind: Kind, obj: Obj) -> Obj:
        """Returns the object as it was stored. A name that is taken is a 409."""

    async def update(self, kind: Kind, obj: Obj, *, subresource: str = "") -> Obj:
        """Replace the object. A stale `resourceVersion` in it is a 409."""

    async def patch(
        self,
        kind: Kind,
        name: str,
        namespace: str = "",
        *,
        patch: Obj,
        subresource: str = "",
        strategic: bool = False,
    ) -> Obj:
        """Apply a JSON merge patch. If `strategic`, `status.conditions` merge by their type."""

    async def delete(
        self,
        kind: Kind,
        name: str,
        namespace: str = "",
        *,
        uid: str = "",
        grace_seconds: int | None = None,
    ) -> None:
        """Delete the object; with `uid`, only if it is still that one (else 409)."""


class Sink(Protocol):
    """Receives one kind's objects, with `apiVersion` and `kind` and without `managedFields`.

    It may keep what it is given, so the backend never changes an object that it has passed on.
    """

    def put(self, obj: Obj) -> None:
        """The object was listed, added or changed."""

    def drop(self, obj: Obj) -> None:
        """The object was deleted."""

    def relisting(self) -> None:
        """Until `listed`, only part of what was missed has been `put`."""

    def listed(self, keys: Set[str], *, served: bool) -> None:
        """A whole list has been `put`: any object whose `key_of` is not in `keys` is gone."""

    def forbidden(self) -> None:
        """In place of `listed`, for an `OptionalKind`: there may be objects that we cannot see."""


class Event(NamedTuple):
    """A Kubernetes Event. `regarding` and `related` are object references."""

    reporter: str
    type: str
    reason: str
    action: str
    note: str
    regarding: Obj
    related: Obj | None = None


class Cluster(Api, Protocol):
    """A backend."""

    live: bool

    def watch(self, kind: Kind, sink: Sink, scope: Scope = EVERYTHING, asker: str = "") -> None:
        """Feed `sink` until the backend is closed; a kind that is not served yet is awaited.

        An object that leaves the scope is dropped. `asker` names the plugins in messages.
        """

    async def bind(
        self, namespace: str, name: str, uid: str, node_name: str, annotations: Mapping[str, str]
    ) -> None:
        """Create the Binding. It is not retried if it may have taken effect."""

    def record(self, event: Event) -> None:
        """Write an event in the background. It may be dropped, and never raises."""

    def kubernetes_client(self) -> Any:
        """A configured `kubernetes.client.ApiClient`, or None offline."""
